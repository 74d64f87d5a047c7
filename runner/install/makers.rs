//! Tells whether a container that does not run here would have made an object. No I/O.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::PodSpec,
    rbac::v1::{PolicyRule, RoleRef, Subject},
};
use serde::Deserialize;
use serde_json::Value;

use super::Row;
use crate::{
    cluster::Lack,
    input::Manifest,
    model::{Object, Place},
    session::Stopped,
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Their objects often share a workload's name, or refer to a Secret, but make none.
const MAKE_NO_SECRETS: [&str; 6] = ["networking.", "autoscaling.", "keda.sh", "traefik.", "cilium.io", "monitoring."];

#[derive(Default, Clone)]
pub(super) struct Present {
    /// Each with the namespace that it is in, if it has one.
    stored: Vec<(Manifest, String)>,
    /// Those that were skipped, and would be there on a cluster of the user's own.
    pub withheld: Vec<Arc<Object>>,
    /// All that the inputs have, whether it is on the cluster now or not.
    pub declared: Vec<Arc<Object>>,
}

/// What a workload must be allowed to write.
struct Wanted<'a> {
    group: &'a str,
    resource: &'a str,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    role_ref: RoleRef,
    subjects: Vec<Subject>,
}

impl Present {
    pub fn add<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) {
        for row in rows {
            self.declared.push(row.manifest.header.clone());
            if matches!(row.finding.outcome, Err(Stopped::Skipped(_))) {
                self.withheld.push(row.manifest.header.clone());
            }
            self.stored
                .extend(row.stored.is_some().then(|| (row.manifest.clone(), row.object_namespace().to_owned())));
        }
    }

    /// For a hook that a real install would have run.
    pub fn add_unrun(&mut self, row: &Row) {
        self.withheld.push(row.manifest.header.clone());
        self.stored.push((row.manifest.clone(), row.object_namespace().to_owned()));
    }

    pub fn is_withheld(&self, kind: &str, name: &str) -> bool {
        self.withheld.iter().any(|object| (object.kind(), object.name()) == (kind, Some(name)))
    }

    pub fn is_token(&self, secret: &str) -> bool {
        let mut named = self.objects(|header| (header.kind(), header.name()) == ("Secret", Some(secret)));
        named.any(|(object, _)| object.value()["type"] == "kubernetes.io/service-account-token")
    }

    pub fn add_stored(&mut self, object: &Object) {
        let namespace = object.namespace().unwrap_or_default().to_owned();
        self.stored.push((Manifest::of(object, Place::whole("")), namespace));
    }

    pub fn api_service_of(&self, api_version: &str) -> Option<Object> {
        let (group, version) = api_version.split_once('/')?;
        let name = format!("{version}.{group}");
        let mut named = self.objects(|header| header.kind() == "APIService" && header.name() == Some(&name));
        named
            .find(|(object, _)| object.value()["spec"]["service"].is_object())
            .map(|(object, _)| object)
    }

    pub fn maker_of_crd(&self, custom: &Object) -> Option<String> {
        let wanted = Wanted {
            group: "apiextensions.k8s.io",
            resource: "customresourcedefinitions",
            namespace: None,
            name: None,
        };
        // Many operators may write CRDs, so it must also have to do with that group.
        let names_group = |rule: &PolicyRule| rule.api_groups.iter().flatten().any(|group| group == custom.group());
        let knows_group = |(role, _): (Object, &str)| rules(&role).iter().any(names_group);
        let mut roles = self.objects(|header| header.group() == RBAC && header.kind().ends_with("Role"));
        let is_related = roles.any(knows_group);
        let mut workloads = self.objects(Object::is_workload);
        let maker = workloads
            .find(|(one, namespace)| (is_related || one.kind() == "Job") && self.may_write(one, namespace, &wanted));
        maker.map(|(workload, _)| workload.to_string())
    }

    /// What would make the ConfigMap or Secret that a Pod lacks.
    pub fn maker_of(&self, lack: &Lack, namespace: &str) -> Option<String> {
        // An input's own object that is missing comes too late, or has been deleted as a hook.
        let is_it = |object: &Arc<Object>| {
            (object.kind(), object.name()) == (lack.kind(), Some(&lack.name))
                && object.namespace().is_none_or(|own| own == namespace)
        };
        if !lack.exists && self.declared.iter().any(is_it) {
            return None;
        }
        let wanted = Wanted { group: "", resource: &lack.resource, namespace: Some(namespace), name: Some(&lack.name) };
        let asks_for_it = |(object, own): &(Object, &str)| {
            *own == namespace && lack.resource == "secrets" && requests_secret(object, &lack.name)
        };
        let by_request = self
            .objects(|header| header.is_custom() || ["Ingress", "Service"].contains(&header.kind()))
            .find(asks_for_it);
        let could_make_it = |(workload, own): &(Object, &str)| {
            let spec = pod_spec(workload);
            let is_told_to = workload.kind() == "Job" && is_in_command(spec, lack);
            let can_start = !PodSpec::deserialize(spec).is_ok_and(|spec| lack.stops(&spec));
            can_start && (is_told_to || self.may_write(workload, own, &wanted))
        };
        let workloads: Vec<_> = self
            .objects(|header| header.is_workload() || header.kind() == "CronJob")
            .filter(could_make_it)
            .collect();
        let likeliest = workloads
            .into_iter()
            .min_by_key(|(workload, _)| (!is_in_command(pod_spec(workload), lack), workload.kind() != "Job"));
        by_request.or(likeliest).map(|(object, _)| object.to_string())
    }

    fn objects(&self, is_wanted: impl Fn(&Object) -> bool) -> impl Iterator<Item = (Object, &str)> {
        let wanted = self.stored.iter().filter(move |(manifest, _)| is_wanted(&manifest.header));
        wanted.filter_map(|(manifest, namespace)| Some((manifest.object().ok()?, &**namespace)))
    }

    /// By the roles among these objects, since a hook's are gone from the cluster once it has run.
    fn may_write(&self, workload: &Object, namespace: &str, wanted: &Wanted<'_>) -> bool {
        let spec = pod_spec(workload);
        let account = ["serviceAccountName", "serviceAccount"]
            .iter()
            .find_map(|key| spec[key].as_str().filter(|name| !name.is_empty()));
        self.objects(|header| header.group() == RBAC && header.kind().ends_with("Binding"))
            .any(|(object, own)| {
                let Ok(Binding { role_ref, subjects }) = Binding::deserialize(object.value()) else { return false };
                let is_it = |subject: &Subject| {
                    subject.kind == "ServiceAccount"
                        && subject.name == account.unwrap_or("default")
                        && subject.namespace.as_deref().unwrap_or(own) == namespace
                };
                (object.kind() == "ClusterRoleBinding" || wanted.namespace == Some(own))
                    && subjects.iter().any(is_it)
                    && self.grants(&role_ref, own, wanted)
            })
    }

    fn grants(&self, role: &RoleRef, namespace: &str, wanted: &Wanted<'_>) -> bool {
        let is_cluster_role = role.kind == "ClusterRole";
        let built_in: &[&str] =
            if wanted.group.is_empty() { &["cluster-admin", "admin", "edit"] } else { &["cluster-admin"] };
        let allows = |rule: &PolicyRule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            lists(&rule.api_groups, wanted.group)
                && lists(&rule.resources, wanted.resource)
                && rule.verbs.iter().any(|verb| ["*", "create", "update", "patch"].contains(&&**verb))
                && (names.is_empty() || wanted.name.is_none_or(|name| names.iter().any(|one| one == name)))
        };
        let mut named = self.objects(|header| header.kind() == role.kind && header.name() == Some(&role.name));
        (is_cluster_role && built_in.contains(&&*role.name))
            || named.any(|(object, own)| {
                let is_aggregated = object.value()["aggregationRule"].is_object();
                (is_cluster_role || own == namespace) && (is_aggregated || rules(&object).iter().any(allows))
            })
    }
}

fn rules(role: &Object) -> Vec<PolicyRule> {
    Vec::deserialize(&role.value()["rules"]).unwrap_or_default()
}

fn lists(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted || item == "*")
}

fn pod_spec(workload: &Object) -> &Value {
    let places = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];
    places.iter().find_map(|place| workload.value().pointer(place)).unwrap_or(&Value::Null)
}

/// Whether a container's command, or one of its plain variables, has both the object's name and its kind.
fn is_in_command(pod_spec: &Value, lack: &Lack) -> bool {
    let Ok(spec) = PodSpec::deserialize(pod_spec) else { return false };
    spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(|container| {
        let command = container
            .command
            .iter()
            .chain(&container.args)
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let variables = container
            .env
            .iter()
            .flatten()
            .filter_map(|one| Some(format!("{}={}", one.name, one.value.as_ref()?)));
        variables.chain([command]).any(|text| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c));
            words.any(|word| word == lack.name) && text.to_lowercase().contains(&lack.kind().to_lowercase())
        })
    })
}

/// Whether an operator would answer `object` with a Secret of that name.
fn requests_secret(object: &Object, name: &str) -> bool {
    let spec = &object.value()["spec"];
    let annotations = || object.value()["metadata"]["annotations"].as_object().into_iter().flatten();
    match object.kind() {
        "Service" => annotations().any(|(key, value)| key.ends_with("secret-name") && value == name),
        "Ingress" => {
            let is_issued = |key: &str| key.starts_with("cert-manager.io/") || key.ends_with("/tls-acme");
            annotations().any(|(key, _)| is_issued(key)) && has_text(&spec["tls"], name)
        }
        _ if object.group() == "cert-manager.io" => object.kind() == "Certificate" && spec["secretName"] == name,
        _ if MAKE_NO_SECRETS.iter().any(|sign| object.group().contains(sign)) => false,
        _ => object.name().is_some_and(|own| name.contains(own)) || has_text(spec, name),
    }
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| has_text(field, text)),
        other => other == text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Document;

    const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {serviceAccountName: web, containers: [], volumes: [{name: a, secret: {secretName: tls}}]}}}}";

    fn maker(objects: &[&str]) -> Option<String> {
        let manifests = Manifest::all_in(&Document::new("a", &[&[WEB], objects].concat().join("\n---\n"))).unwrap();
        let namespace = |manifest: &Manifest| manifest.header.namespace().unwrap_or("a").to_owned();
        let stored = manifests.iter().map(|manifest| (manifest.clone(), namespace(manifest))).collect();
        let present = Present {
            stored,
            declared: manifests.iter().map(|one| one.header.clone()).collect(),
            ..Present::default()
        };
        present.maker_of(&Lack { resource: "secrets".into(), name: "tls".into(), exists: false }, "a")
    }

    #[test]
    fn a_workload_is_a_maker_if_its_account_may_write_that_secret_there() {
        let operator = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: op}, spec: {template: {spec: {serviceAccountName: op}}}}";
        let with = |account: &str, metadata: &str, rule: &str| {
            let head = format!("apiVersion: {RBAC}/v1, metadata: {metadata}");
            let role = format!("{{{head}, kind: Role, rules: [{{apiGroups: [''], {rule}}}]}}");
            let subject = format!("{{kind: ServiceAccount, name: {account}, namespace: a}}");
            let binding =
                format!("{{{head}, kind: RoleBinding, roleRef: {{kind: Role, name: r}}, subjects: [{subject}]}}");
            maker(&[operator, &role, &binding])
        };
        let creates = "resources: [secrets], verbs: [create]";
        assert_eq!(with("op", "{name: r}", creates).unwrap(), "Deployment op");
        assert_eq!(with("web", "{name: r}", creates), None);
        assert_eq!(with("op", "{name: r, namespace: b}", creates), None);
        assert_eq!(with("op", "{name: r}", "resources: [secrets], verbs: [get, list]"), None);
        assert_eq!(with("op", "{name: r}", "resources: [secrets], verbs: [update], resourceNames: [other]"), None);
    }

    #[test]
    fn so_is_a_job_or_a_custom_resource_that_names_it() {
        let job = |word| {
            format!(
                "{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {{template: {{spec: {{containers: [{{name: c, args: [{word}]}}]}}}}}}}}"
            )
        };
        let custom = |api, kind, name| {
            format!("{{apiVersion: {api}/v1, kind: {kind}, metadata: {{name: c}}, spec: {{secretName: {name}}}}}")
        };
        assert_eq!(maker(&[&job("--secret=tls")]).unwrap(), "Job j");
        assert_eq!(maker(&[&job("--host=tls")]), None);
        assert_eq!(maker(&[&job("--secret=tls"), "{apiVersion: v1, kind: Secret, metadata: {name: tls}}"]), None);
        assert_eq!(maker(&[&custom("cert-manager.io", "Certificate", "tls")]).unwrap(), "Certificate c");
        assert_eq!(maker(&[&job("--secret=tls-ca"), &custom("cert-manager.io", "Certificate", "other")]), None);
        assert_eq!(maker(&[&custom("monitoring.coreos.com", "ServiceMonitor", "tls")]), None);
    }
}
