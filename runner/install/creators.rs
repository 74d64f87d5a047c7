//! Finds the object of the input that would create a missing dependency if containers ran. The input must spell out the
//! dependency's exact name. No I/O.

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::Value;

use super::{
    dependency::{Dependency, DependencyKind},
    inventory::{Inventory, pod_spec, pod_spec_pointer},
    permissions::Permissions,
};
use crate::{
    cluster::{MissingPart, MissingRef},
    model::Object,
};

/// The kinds for which a well-known operator creates a Secret, and the fields that name it. The first one set counts.
const SECRET_REQUESTS: [(&str, &str, &[&str]); 6] = [
    ("cert-manager.io", "Certificate", &["/spec/secretName"]),
    ("external-secrets.io", "ExternalSecret", &["/spec/target/name", "/metadata/name"]),
    ("bitnami.com", "SealedSecret", &["/spec/template/metadata/name", "/metadata/name"]),
    ("secrets.hashicorp.com", "VaultStaticSecret", &["/spec/destination/name"]),
    ("secrets.hashicorp.com", "VaultDynamicSecret", &["/spec/destination/name"]),
    ("", "Service", &["/metadata/annotations/service.beta.openshift.io~1serving-cert-secret-name"]),
];
/// With one of these annotations, cert-manager creates the Secrets of an Ingress.
const ISSUERS: [&str; 3] = ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme"];

impl Inventory {
    /// What would create or fill in a ConfigMap or a Secret that a Pod in `namespace` needs.
    pub fn creator_of(&self, missing: &MissingRef, namespace: &str) -> Option<String> {
        let dependency = Dependency::of(missing);
        let mut declared = self.declared.iter().filter(|object| dependency.is(object));
        let is_declared =
            declared.any(|object| object.namespace().is_none_or(|workload_namespace| workload_namespace == namespace));
        let by_request = || {
            let may_request = |header: &Object| header.is_custom() || ["Ingress", "Service"].contains(&header.kind());
            let mut candidates = self.objects(may_request).filter(|_| dependency.kind == DependencyKind::Secret);
            let (request, _) = candidates.find(|(object, workload_namespace)| {
                *workload_namespace == namespace
                    && requests_secret(object, &missing.name)
                    && has_keys(object, &missing.keys)
            })?;
            Some(request.to_string())
        };
        let by_workload = |verbs, key: Option<&str>| {
            self.find_workload(|workload, workload_namespace| {
                !PodSpec::deserialize(pod_spec(workload))
                    .is_ok_and(|spec| workload_namespace == namespace && missing.is_required_by(&spec))
                    && self.writes(workload, workload_namespace, verbs, &dependency, namespace)
                    && key.is_none_or(|key| self.mentions(workload, workload_namespace, key))
            })
        };
        self.user_as_creator(&dependency).or_else(|| match &missing.missing_part {
            // The input's own object comes too late, or has been deleted as a hook.
            MissingPart::Object if is_declared => None,
            MissingPart::Object => by_request().or_else(|| by_workload(&["create"], None)),
            MissingPart::AllKeys => by_request().or_else(|| by_workload(&["update", "patch"], None)),
            MissingPart::Key(key) => by_workload(&["update", "patch"], Some(key)),
        })
    }

    pub fn creator_of_service(&self, service: &Dependency, namespace: &str) -> Option<String> {
        self.user_as_creator(service).or_else(|| {
            self.find_workload(|workload, workload_namespace| {
                self.writes(workload, workload_namespace, &["create"], service, namespace)
            })
        })
    }

    pub fn creator_of_crd(&self, group: &str, plural: &str) -> Option<String> {
        let name = format!("{plural}.{group}");
        self.find_workload(|workload, workload_namespace| {
            let (api, crds) = ("apiextensions.k8s.io", "customresourcedefinitions");
            let permissions = Permissions::of(self, workload, workload_namespace, None);
            permissions.allow(&["create"], api, crds, &name)
                && (permissions.spell_out(group, plural, None)
                    || permissions.spell_out(api, crds, Some(&name))
                    || self.mentions(workload, workload_namespace, &name))
        })
    }

    /// The CSIDriver or the workload that provides the provisioner or the scheduler of that name.
    pub fn provider_of(&self, name: &str) -> Option<String> {
        let provides = |workload: &Object, workload_namespace: &str| {
            pod_spec(workload)["schedulerName"] != name
                && (workload.name() == Some(name) || self.mentions(workload, workload_namespace, name))
        };
        let driver = self.named("CSIDriver", name).next().map(|(driver, _)| driver.to_string());
        driver.or_else(|| self.find_workload(provides))
    }

    pub fn user_as_creator(&self, dependency: &Dependency) -> Option<String> {
        self.assumed.contains(dependency).then(|| "you, by --assume-present".to_owned())
    }

    /// `matches` gets each workload with its own namespace.
    fn find_workload(&self, matches: impl Fn(&Object, &str) -> bool) -> Option<String> {
        let mut workloads = self.objects(|header| pod_spec_pointer(header).is_some());
        let (workload, _) = workloads.find(|(workload, workload_namespace)| matches(workload, workload_namespace))?;
        Some(workload.to_string())
    }

    /// Whether `workload` may write the core object `target` in `namespace`, and its roles or its settings name that object.
    fn writes(
        &self,
        workload: &Object,
        workload_namespace: &str,
        verbs: &[&str],
        target: &Dependency,
        namespace: &str,
    ) -> bool {
        let (resource, name) = (target.kind.keyword() + "s", &target.name);
        let permissions = Permissions::of(self, workload, workload_namespace, Some(namespace));
        permissions.allow(verbs, "", &resource, name)
            && (permissions.spell_out("", &resource, Some(name)) || self.mentions(workload, workload_namespace, name))
    }

    /// Whether `name` is a whole word in a container's command or plain variables, or in a ConfigMap that it reads.
    fn mentions(&self, workload: &Object, workload_namespace: &str, name: &str) -> bool {
        let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
        let spec = pod_spec(workload);
        let (mut texts, mut maps) = (Vec::new(), Vec::new());
        maps.extend(items(&spec["volumes"]).iter().map(|volume| volume["configMap"]["name"].clone()));
        for container in [items(&spec["initContainers"]), items(&spec["containers"])].concat() {
            texts.extend([items(&container["command"]), items(&container["args"])].concat());
            texts.extend(items(&container["env"]).iter().map(|variable| variable["value"].clone()));
            maps.extend(items(&container["envFrom"]).iter().map(|source| source["configMapRef"]["name"].clone()));
        }
        let maps = maps.iter().filter_map(Value::as_str).flat_map(|name| self.named("ConfigMap", name));
        for (map, _) in maps.filter(|(_, namespace)| *namespace == workload_namespace) {
            texts.extend(map.value()["data"].as_object().into_iter().flat_map(|data| data.values().cloned()));
        }
        texts.iter().filter_map(Value::as_str).any(|text| has_word(text, name))
    }
}

/// `name` may follow a namespace and a slash. A part of a path or a URL names no object.
fn has_word(text: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "-._".contains(c);
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let is_separator = |c: char| c.is_whitespace() || "=,:'\"".contains(c);
        let lead = before.rsplit(is_separator).next().unwrap_or_default();
        !before.ends_with(is_in_name) && !lead.starts_with('/') && !after.starts_with(|c| is_in_name(c) || c == '/')
    })
}

/// False if `request` lists the keys of its Secret, and one of `wanted` is not among them.
fn has_keys(request: &Object, wanted: &[String]) -> bool {
    let spec = &request.value()["spec"];
    let has_only_pem = spec["keystores"].is_null() && spec["additionalOutputFormats"].is_null();
    let has = |key: &String| match request.kind() {
        "SealedSecret" => spec["encryptedData"].get(key).or(spec["template"]["data"].get(key)).is_some(),
        "ExternalSecret" if spec["dataFrom"].is_null() && spec["target"]["template"].is_null() => {
            spec["data"].as_array().is_none_or(|all| all.iter().any(|one| one["secretKey"] == **key))
        }
        "Certificate" | "Ingress" | "Service" if has_only_pem => ["tls.crt", "tls.key", "ca.crt"].contains(&&**key),
        _ => true,
    };
    wanted.iter().all(has)
}

fn requests_secret(object: &Object, name: &str) -> bool {
    let value = object.value();
    if object.kind() == "Ingress" {
        let mut hosts = value["spec"]["tls"].as_array().into_iter().flatten();
        return ISSUERS.iter().any(|key| object.annotation(key).is_some())
            && hosts.any(|tls| tls["secretName"] == name);
    }
    let workload_namespace = (object.group(), object.kind());
    let request = SECRET_REQUESTS.iter().find(|(group, kind, _)| (*group, *kind) == workload_namespace);
    request.and_then(|(.., fields)| fields.iter().find_map(|field| value.pointer(field)?.as_str())) == Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Document, Manifest};

    const RBAC: &str = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: r, namespace: a}";
    const CREATES: &str = "{apiGroups: [''], resources: [secrets], verbs: [create, patch]}";

    fn inventory(objects: &str) -> Inventory {
        let mut inventory = Inventory::default();
        for manifest in Manifest::all_in(&Document::new("a", objects)).unwrap() {
            inventory.add_stored(&manifest.object().unwrap());
            inventory.declared.push(manifest.header);
        }
        inventory
    }

    fn operator(container: &str, rules: &str) -> String {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: op, namespace: a}}, spec: {{template: {{spec: {{containers: [{{name: c, {container}}}]}}}}}}}}
---\n{{{RBAC}, kind: ClusterRole, rules: [{rules}]}}
---\n{{{RBAC}, kind: ClusterRoleBinding, roleRef: {{kind: ClusterRole, name: r}}, subjects: [{{kind: ServiceAccount, name: default}}]}}\n---\n"
        )
    }

    #[test]
    fn a_secret_has_a_creator_only_if_that_is_given_its_exact_name() {
        let custom = |api: &str, kind: &str, name: &str| {
            format!(
                "{{apiVersion: {api}/v1, kind: {kind}, metadata: {{name: tls, namespace: a}}, spec: {{secretName: {name}}}}}"
            )
        };
        let told = |word: &str| operator(&format!("args: ['{word}']"), CREATES);
        let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: a}, data: {a: 'secret: tls'}}";
        let key = || MissingPart::Key("ca".into());
        let only_for = |name: &str| CREATES.replace("verbs", &format!("resourceNames: [{name}], verbs"));
        let table = [
            (told("--secret=tls"), MissingPart::Object, true),
            (told("a/tls"), MissingPart::AllKeys, true),
            (told("--secret=tls-ca"), MissingPart::Object, false),
            (told("--file=/etc/tls/a https://tls --dir=/etc/tls"), MissingPart::Object, false),
            (custom("bitnami.com", "SealedSecret", "a, encryptedData: {tls.crt: x}"), MissingPart::Object, true),
            (custom("bitnami.com", "SealedSecret", "a, encryptedData: {tls.cert: x}"), MissingPart::Object, false),
            (told("--tls"), MissingPart::Object, false),
            (told("tls"), key(), false),
            (told("tls ca"), key(), true),
            (told("tls") + "{apiVersion: v1, kind: Secret, metadata: {name: tls}}", MissingPart::Object, false),
            (operator("env: [{name: A, value: tls}]", CREATES), MissingPart::Object, true),
            (operator("envFrom: [{configMapRef: {name: m}}]", CREATES) + settings, MissingPart::Object, true),
            (operator("image: i", CREATES) + settings, MissingPart::Object, false),
            (operator("args: [tls], envFrom: [{secretRef: {name: tls}}]", CREATES), MissingPart::Object, false),
            (operator("args: [tls]", &CREATES.replace("create", "get")), MissingPart::Object, false),
            (operator("image: i", &only_for("tls")), MissingPart::Object, true),
            (operator("args: [tls]", &only_for("b")), MissingPart::Object, false),
            (told("tls").replace("name: default", "name: other"), MissingPart::Object, false),
            (custom("cert-manager.io", "Certificate", "tls"), MissingPart::Object, true),
            (custom("cert-manager.io", "Certificate", "other"), MissingPart::Object, false),
            (custom("external-secrets.io", "ExternalSecret", "other"), MissingPart::Object, true),
            (custom("example.com", "Widget", "tls"), MissingPart::Object, false),
        ];
        for (line, (objects, missing_part, is_made)) in table.into_iter().enumerate() {
            let tls = MissingRef {
                resource: "secrets".into(),
                name: "tls".into(),
                missing_part,
                keys: vec!["tls.crt".into()],
            };
            assert_eq!(inventory(&objects).creator_of(&tls, "a").is_some(), is_made, "line {line}");
        }
    }

    #[test]
    fn a_crd_or_a_provisioner_has_a_creator_only_if_that_is_given_its_exact_name() {
        let writes = "{apiGroups: [apiextensions.k8s.io], resources: ['*'], verbs: [create]}";
        let watches = "{apiGroups: [example.com], resources: [widgets], verbs: [watch]}";
        let makes = |rules: &str, plural| {
            inventory(&operator("image: i", rules)).creator_of_crd("example.com", plural).is_some()
        };
        let both = format!("{writes}, {watches}");
        assert_eq!([makes(&both, "widgets"), makes(&both, "wigdets"), makes(watches, "widgets")], [true, false, false]);
        let driver = inventory(&operator("args: [--name=example.com/nfs]", ""));
        assert_eq!(["example.com/nfs", "example.com/nf"].map(|name| driver.provider_of(name).is_some()), [true, false]);
    }
}
