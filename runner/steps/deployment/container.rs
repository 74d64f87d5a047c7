//! What a kubelet would give one container of a Pod: variables, arguments and files. No I/O.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{
        ConfigMap, Container, DownwardAPIVolumeFile, EnvVarSource, KeyToPath, Pod, PodSpec, ResourceFieldSelector,
        Secret, Volume,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use lazy_regex::{regex_captures, regex_replace_all};

use crate::{host::Mount, model::Problem};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// What stands in for a node's resources, which a container with no limit is told of.
const NODE_CPUS: &str = "2";
const NODE_BYTES: &str = "8Gi";

pub type Files = BTreeMap<String, Vec<u8>>;

/// The data in a Pod's namespace, by the objects' names.
#[derive(Default)]
pub struct Sources {
    pub config_maps: BTreeMap<String, Files>,
    pub secrets: BTreeMap<String, Files>,
    /// The ServiceAccount's token, for projected volumes.
    pub token: String,
}

pub struct PodContainer {
    pub pod: Pod,
    pub spec: PodSpec,
    pub container: Container,
}

#[derive(Clone, Copy, derive_more::Display)]
enum Kind {
    ConfigMap,
    Secret,
}

impl Sources {
    pub fn add_config_map(&mut self, map: ConfigMap) {
        let name = map.name_any();
        let text = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let binary = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        self.config_maps.insert(name, text.chain(binary).collect());
    }

    pub fn add_secret(&mut self, secret: Secret) {
        let name = secret.name_any();
        let text = secret.string_data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let binary = secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        self.secrets.insert(name, binary.chain(text).collect());
    }

    /// All of an object's data, or with `items` those keys under their paths.
    fn files(
        &self,
        kind: Kind,
        name: &str,
        items: Option<&Vec<KeyToPath>>,
        optional: Option<bool>,
    ) -> Result<Files, Problem> {
        let all = match kind {
            Kind::ConfigMap => self.config_maps.get(name),
            Kind::Secret => self.secrets.get(name),
        };
        let missing = |what: String| if optional == Some(true) { Ok(()) } else { Err(Problem::new(what)) };
        let Some(all) = all else { return missing(format!("there is no {kind} {name}")).map(|()| Files::new()) };
        let Some(items) = items.filter(|items| !items.is_empty()) else { return Ok(all.clone()) };
        let mut files = Files::new();
        for KeyToPath { key, path, .. } in items {
            match all.get(key) {
                Some(content) => drop(files.insert(path.clone(), content.clone())),
                None => missing(format!("the {kind} {name} has no key {key}"))?,
            }
        }
        Ok(files)
    }

    fn value(&self, kind: Kind, name: &str, key: &str, optional: Option<bool>) -> Result<Option<String>, Problem> {
        let item = vec![KeyToPath { key: key.to_owned(), ..KeyToPath::default() }];
        let content = self.files(kind, name, Some(&item), optional)?.into_values().next();
        Ok(content.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

impl PodContainer {
    /// With no `name`, the Pod's only container or its default one.
    pub fn of(pod: Pod, name: Option<&str>) -> Result<Self, Problem> {
        let spec = pod.spec.clone().unwrap_or_default();
        let names = spec.containers.iter().map(|container| container.name.as_str()).collect_vec();
        let default = pod
            .annotations()
            .get(DEFAULT_CONTAINER)
            .map(String::as_str)
            .filter(|name| names.contains(name));
        let Some(name) = name.or(default).or(names.iter().copied().exactly_one().ok()) else {
            return Err(
                Problem::new(format!("it has the containers {}", names.join(", "))).hint("name one with `container`")
            );
        };
        let container = spec.containers.iter().find(|container| container.name == name).cloned();
        Ok(Self { container: container.ok_or_else(|| Problem::unknown("container", name, &names))?, pod, spec })
    }

    pub fn account(&self) -> &str {
        let named = [&self.spec.service_account_name, &self.spec.service_account].into_iter().flatten();
        named.map(String::as_str).find(|name| !name.is_empty()).unwrap_or("default")
    }

    pub fn port(&self, port: &IntOrString) -> Option<u16> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                self.container
                    .ports
                    .iter()
                    .flatten()
                    .find(|port| port.name.as_ref() == Some(name))?
                    .container_port
            }
        };
        number.try_into().ok()
    }

    pub fn environment(&self, sources: &Sources) -> Result<BTreeMap<String, String>, Problem> {
        let mut environment = BTreeMap::new();
        for from in self.container.env_from.iter().flatten() {
            let map = from
                .config_map_ref
                .iter()
                .map(|map| sources.files(Kind::ConfigMap, &map.name, None, map.optional));
            let secret = from
                .secret_ref
                .iter()
                .map(|one| sources.files(Kind::Secret, &one.name, None, one.optional));
            for (key, bytes) in map.chain(secret).flatten_ok().collect::<Result<Vec<_>, _>>()? {
                let name = format!("{}{key}", from.prefix.as_deref().unwrap_or_default());
                environment.insert(name, String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        for variable in self.container.env.iter().flatten() {
            let value = match &variable.value_from {
                Some(source) => self.value_from(source, sources)?,
                None => Some(expand(variable.value.as_deref().unwrap_or_default(), &environment)),
            };
            environment.extend(value.map(|value| (variable.name.clone(), value)));
        }
        Ok(environment)
    }

    /// The words that follow the program.
    pub fn arguments(&self, environment: &BTreeMap<String, String>) -> Vec<String> {
        let words = self
            .container
            .command
            .iter()
            .flatten()
            .skip(1)
            .chain(self.container.args.iter().flatten());
        words.map(|word| expand(word, environment)).collect()
    }

    pub fn mounts(&self, sources: &Sources) -> Result<BTreeMap<PathBuf, Mount>, Problem> {
        let environment = self.environment(sources)?;
        let mut mounts = BTreeMap::new();
        for mount in self
            .container
            .volume_mounts
            .iter()
            .flatten()
            .sorted_by_key(|mount| Path::new(&mount.mount_path))
        {
            let volume = self.spec.volumes.iter().flatten().find(|volume| volume.name == mount.name);
            let files = volume.map(|volume| self.files_of(volume, sources)).transpose()?.unwrap_or_default();
            let expression = mount.sub_path_expr.as_ref().map(|text| expand(text, &environment));
            let sub_path = mount.sub_path.clone().or(expression).unwrap_or_default();
            let at = absolute(Path::new(&mount.mount_path));
            mounts.retain(|path: &PathBuf, _| !path.starts_with(&at));
            mounts.insert(at.clone(), Mount::Dir);
            for (name, content) in files {
                let Ok(below) = Path::new(&name).strip_prefix(&sub_path) else { continue };
                mounts.insert(absolute(&at.join(below)), Mount::File(content));
            }
        }
        Ok(mounts)
    }

    /// A volume that is not made from API objects starts empty.
    fn files_of(&self, volume: &Volume, sources: &Sources) -> Result<Files, Problem> {
        let mut files = Files::new();
        if let Some(map) = &volume.config_map {
            files.extend(sources.files(Kind::ConfigMap, &map.name, map.items.as_ref(), map.optional)?);
        }
        if let Some(secret) = &volume.secret {
            let name = secret.secret_name.as_deref().unwrap_or_default();
            files.extend(sources.files(Kind::Secret, name, secret.items.as_ref(), secret.optional)?);
        }
        let mut fields = volume.downward_api.iter().flat_map(|source| source.items.iter().flatten()).collect_vec();
        for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
            if let Some(map) = &source.config_map {
                files.extend(sources.files(Kind::ConfigMap, &map.name, map.items.as_ref(), map.optional)?);
            }
            if let Some(secret) = &source.secret {
                files.extend(sources.files(Kind::Secret, &secret.name, secret.items.as_ref(), secret.optional)?);
            }
            files.extend(
                source
                    .service_account_token
                    .iter()
                    .map(|token| (token.path.clone(), sources.token.clone().into())),
            );
            fields.extend(source.downward_api.iter().flat_map(|source| source.items.iter().flatten()));
        }
        for DownwardAPIVolumeFile { path, field_ref, resource_field_ref, .. } in fields.into_iter().cloned() {
            let source = EnvVarSource { field_ref, resource_field_ref, ..EnvVarSource::default() };
            files.insert(path, self.value_from(&source, sources)?.unwrap_or_default().into());
        }
        Ok(files)
    }

    /// `None` if an optional source is missing.
    fn value_from(&self, source: &EnvVarSource, sources: &Sources) -> Result<Option<String>, Problem> {
        match source {
            EnvVarSource { config_map_key_ref: Some(map), .. } => {
                sources.value(Kind::ConfigMap, &map.name, &map.key, map.optional)
            }
            EnvVarSource { secret_key_ref: Some(one), .. } => {
                sources.value(Kind::Secret, &one.name, &one.key, one.optional)
            }
            EnvVarSource { field_ref: Some(field), .. } => self.field(&field.field_path).map(Some),
            EnvVarSource { resource_field_ref: Some(resource), .. } => self.resource(resource).map(Some),
            _ => Err(Problem::new("a variable has a kind of `valueFrom` that kubematrix does not know")),
        }
    }

    fn field(&self, path: &str) -> Result<String, Problem> {
        let all = |map: &BTreeMap<String, String>| map.iter().map(|(key, value)| format!("{key}={value:?}")).join("\n");
        if let Some((_, map, key)) = regex_captures!(r"^metadata\.(labels|annotations)\['(.*)'\]$", path) {
            let map = if map == "labels" { self.pod.labels() } else { self.pod.annotations() };
            return Ok(map.get(key).cloned().unwrap_or_default());
        }
        Ok(match path {
            "metadata.name" => self.pod.name_any(),
            "metadata.namespace" => self.pod.namespace().unwrap_or_default(),
            "metadata.uid" => self.pod.uid().unwrap_or_default(),
            "metadata.labels" => all(self.pod.labels()),
            "metadata.annotations" => all(self.pod.annotations()),
            "spec.nodeName" => self.spec.node_name.clone().unwrap_or_else(|| "localhost".to_owned()),
            "spec.serviceAccountName" => self.account().to_owned(),
            "status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs" => "127.0.0.1".to_owned(),
            _ => return Err(Problem::new(format!("kubematrix does not know the field {path}"))),
        })
    }

    fn resource(
        &self,
        ResourceFieldSelector { container_name, divisor, resource }: &ResourceFieldSelector,
    ) -> Result<String, Problem> {
        let named = self
            .spec
            .containers
            .iter()
            .find(|container| Some(&container.name) == container_name.as_ref());
        let resources = named.unwrap_or(&self.container).resources.clone().unwrap_or_default();
        let (list, name) = resource.split_once('.').unwrap_or_default();
        let [limit, request] = [resources.limits, resources.requests].map(|list| Some(list?.remove(name)?.0));
        let amount = match list {
            "limits" => limit.unwrap_or_else(|| if name == "cpu" { NODE_CPUS } else { NODE_BYTES }.to_owned()),
            _ => request.or(limit).unwrap_or_else(|| "0".to_owned()),
        };
        let divisor = divisor
            .as_ref()
            .and_then(|divisor| thousandths(&divisor.0))
            .filter(|divisor| *divisor > 0);
        let amount = thousandths(&amount).ok_or_else(|| Problem::new(format!("cannot read {resource}: {amount}")))?;
        Ok(amount.div_ceil(divisor.unwrap_or(1000)).to_string())
    }
}

/// Replaces `$(NAME)` where the name is known, and `$$` with `$`.
fn expand(text: &str, environment: &BTreeMap<String, String>) -> String {
    let expanded = regex_replace_all!(r"\$\$|\$\(([^)]*)\)", text, |whole: &str, name: &str| match whole {
        "$$" => "$".to_owned(),
        _ => environment.get(name).map_or(whole, String::as_str).to_owned(),
    });
    expanded.into_owned()
}

/// A path from the root, which no `..` leads out of.
fn absolute(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::from("/"), |mut whole, part| {
        match part {
            Component::Normal(name) => whole.push(name),
            Component::ParentDir => drop(whole.pop()),
            _ => {}
        }
        whole
    })
}

/// A quantity such as `500m` or `1Gi`.
fn thousandths(quantity: &str) -> Option<u128> {
    let (_, number, suffix) = regex_captures!(r"^(.*\d\.?)([a-zA-Z]*)$", quantity)?;
    let power = |letter: &str| i32::try_from("KMGTPE".find(&letter.to_uppercase())? + 1).ok();
    let factor = match suffix {
        "m" => 0.001,
        "" => 1.0,
        _ if let Some(letter) = suffix.strip_suffix('i') => 1024_f64.powi(power(letter)?),
        _ => 1000_f64.powi(power(suffix)?),
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round() as u128)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Document;

    fn container(own: &str, volumes: &str) -> PodContainer {
        let pod = format!(
            "{{metadata: {{name: p, namespace: ns, labels: {{app: a}}}}, spec: {{containers: [{{name: c, {own}}}], volumes: [{volumes}]}}}}"
        );
        PodContainer::of(Document::new("pod", &pod).parse().unwrap().unwrap(), None).unwrap()
    }

    fn sources() -> Sources {
        let data = Files::from([("a".into(), b"1".into()), ("b".into(), b"2".into())]);
        Sources {
            config_maps: [("map".into(), data.clone())].into(),
            secrets: [("secret".into(), data)].into(),
            token: "t".into(),
        }
    }

    #[test]
    fn variables_come_from_every_source_and_expand_in_order() {
        let own = r#"command: [/op, --first], args: ['$(NS)', '$$(NS)', '$(unknown)'], resources: {limits: {cpu: 1500m, memory: 1Gi}},
            envFrom: [{prefix: M_, configMapRef: {name: map}}, {secretRef: {name: gone, optional: true}}],
            env: [{name: EARLY, value: '$(NS)-$(M_a)'}, {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}},
                  {name: M_b, valueFrom: {secretKeyRef: {name: secret, key: a}}},
                  {name: UNSET, valueFrom: {configMapKeyRef: {name: map, key: c, optional: true}}},
                  {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
                  {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: '0'}}},
                  {name: MIB, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: 1Mi}}}]"#;
        let container = container(own, "");
        let environment = container.environment(&sources()).unwrap();
        let shown = environment.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
        assert_eq!(shown, "APP=a CPUS=2 EARLY=$(NS)-1 MIB=1024 M_a=1 M_b=1 NS=ns");
        assert_eq!(container.arguments(&environment), ["--first", "ns", "$(NS)", "$(unknown)"]);
    }

    #[test]
    fn volumes_become_files_and_none_leaves_the_root() {
        let own = "volumeMounts: [{name: map, mountPath: /etc/op/b, subPath: a}, {name: map, mountPath: /etc/op/},
            {name: all, mountPath: ../../run}, {name: empty, mountPath: /data}]";
        let volumes = "{name: map, configMap: {name: map}}, {name: empty, emptyDir: {}}, {name: unused, secret: {secretName: gone}},
            {name: all, projected: {sources: [{secret: {name: secret, items: [{key: b, path: in/b}]}}, {serviceAccountToken: {path: token}}]}}";
        let show = |(path, mount): (PathBuf, Mount)| match mount {
            Mount::Dir => format!("{}/", path.display()),
            Mount::File(bytes) => format!("{}={}", path.display(), String::from_utf8(bytes).unwrap()),
        };
        let shown = container(own, volumes).mounts(&sources()).unwrap().into_iter().map(show).join(" ");
        assert_eq!(shown, "/data/ /etc/op/ /etc/op/a=1 /etc/op/b=1 /run/ /run/in/b=2 /run/token=t");
    }

    #[test]
    fn what_would_stop_a_kubelet_is_refused() {
        let cases = [
            ("envFrom: [{secretRef: {name: map}}]", "", "there is no Secret map"),
            (
                "env: [{name: A, valueFrom: {configMapKeyRef: {name: map, key: c}}}]",
                "",
                "the ConfigMap map has no key c",
            ),
            (
                "volumeMounts: [{name: v, mountPath: /v}]",
                "{name: v, configMap: {name: gone}}",
                "there is no ConfigMap gone",
            ),
        ];
        for (own, volumes, message) in cases {
            assert_eq!(container(own, volumes).mounts(&sources()).unwrap_err().message, message);
        }
    }
}
