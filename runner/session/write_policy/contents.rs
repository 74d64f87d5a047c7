//! The kinds whose safety on a shared cluster depends on what the object says.

use k8s_openapi::{
    api::{
        core::v1::{Container, PersistentVolume, PodAffinityTerm, PodSpec, ServiceSpec},
        rbac::v1::{ClusterRole, ClusterRoleBinding, Subject},
        scheduling::v1::PriorityClass,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    api::Resource,
    model::Fault,
    session::{NAMESPACES, Session},
};

/// Names that RFC 2606 keeps from real use.
const RESERVED_DOMAINS: [&str; 6] = ["example", "invalid", "test", "example.com", "example.net", "example.org"];
/// Capabilities that stay within the Pod: those of the baseline Pod Security Standard, and those that sidecars need.
const CONFINED_CAPABILITIES: [&str; 16] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
    "IPC_LOCK",
    "NET_ADMIN",
    "NET_RAW",
];
const UNREADABLE: Hazard = Some("what it would affect cannot be found out");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// With the JSON pointer to the Pod spec.
    Pods(&'static str),
    Claim,
    Service,
    Ingress,
    Class,
    Crd,
    ClusterRole,
    Binding,
}

type Hazard = Option<&'static str>;

/// What all versions of Ingress share.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IngressSpec {
    #[serde(alias = "backend")]
    default_backend: Option<Value>,
    #[serde(default)]
    rules: Vec<IngressRule>,
}

#[derive(Deserialize)]
struct IngressRule {
    #[serde(default)]
    host: String,
}

impl Check {
    /// What could go wrong, if anything. `object` is as the server would store it.
    pub async fn hazard(self, session: &Session, object: &Value) -> Result<Hazard, Fault> {
        match self {
            Self::Pods(pointer) => of_pods(session, object, pointer).await,
            Self::Claim if object["status"]["phase"] == "Bound" => Ok(None),
            Self::Claim => of_claims(session).await,
            Self::Service => Ok(of_service(object)),
            Self::Ingress => Ok(of_ingress(object)),
            Self::Class => Ok(of_class(object)),
            Self::Crd => Ok(of_crd(object)),
            Self::ClusterRole => of_cluster_role(session, object).await,
            Self::Binding => of_binding(session, part(object, "/subjects").unwrap_or_default()).await,
        }
    }
}

async fn of_pods(session: &Session, object: &Value, pointer: &str) -> Result<Hazard, Fault> {
    let Some(spec) = part::<PodSpec>(object, pointer) else { return Ok(UNREADABLE) };
    if reaches_node(&spec) {
        return Ok(Some("its Pods would be privileged, or use a node's own network, processes or files"));
    }
    let anti_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    let terms = anti_affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
    let spans_namespaces = |term: &PodAffinityTerm| term.namespaces.is_some() || term.namespace_selector.is_some();
    if terms.into_iter().flatten().any(spans_namespaces) {
        return Ok(Some("its Pods would keep those of other namespaces off their nodes"));
    }
    if let Some(name) = spec.priority_class_name.as_deref().filter(|name| !name.is_empty()) {
        let class = get(session, Resource::item_in("/apis/scheduling.k8s.io/v1/priorityclasses", name)).await?;
        let cannot_preempt = |class: PriorityClass| {
            class.value <= Some(0)
                || class.global_default == Some(true)
                || class.preemption_policy.as_deref() == Some("Never")
        };
        if !part(&class, "").is_some_and(cannot_preempt) {
            return Ok(Some("its Pods' priority could evict other people's"));
        }
    }
    let has_claim_templates = object.pointer("/spec/volumeClaimTemplates/0").is_some();
    let has_claims = has_claim_templates || spec.volumes.iter().flatten().any(|volume| volume.ephemeral.is_some());
    if has_claims { of_claims(session).await } else { Ok(None) }
}

fn reaches_node(spec: &PodSpec) -> bool {
    let reaches = |container: &Container| {
        let context = container.security_context.as_ref();
        let added = context.and_then(|context| context.capabilities.as_ref()?.add.as_ref());
        let is_confined = |name: &String| CONFINED_CAPABILITIES.contains(&name.trim_start_matches("CAP_"));
        context.is_some_and(|context| context.privileged == Some(true))
            || !added.into_iter().flatten().all(is_confined)
            || container.ports.iter().flatten().any(|port| port.host_port.is_some_and(|port| port != 0))
    };
    [spec.host_network, spec.host_pid, spec.host_ipc].contains(&Some(true))
        || spec.volumes.iter().flatten().any(|volume| volume.host_path.is_some())
        || spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(reaches)
}

/// A claim binds a volume that is free before a new one is made, and its deletion may then delete the data.
async fn of_claims(session: &Session) -> Result<Hazard, Fault> {
    let list = get(session, "/api/v1/persistentvolumes".into()).await?;
    let Some(volumes) = part::<Vec<PersistentVolume>>(&list, "/items") else { return Ok(UNREADABLE) };
    let is_at_risk = |volume: &PersistentVolume| {
        let claim = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref());
        // A volume that is reserved for a claim by name binds any claim of that name.
        let is_bindable = claim.is_none_or(|claim| {
            claim.uid.is_none()
                && claim.namespace.as_ref().is_some_and(|name| session.testbed.ledger.has_namespace(name))
        });
        is_bindable && !is_ours(session, &volume.metadata)
    };
    let could_bind = volumes.iter().any(is_at_risk);
    Ok(could_bind.then_some("its claim could bind a PersistentVolume that is someone else's"))
}

fn of_service(object: &Value) -> Hazard {
    let Some(spec) = part::<ServiceSpec>(object, "/spec") else { return UNREADABLE };
    let claims_address = spec.external_ips.iter().flatten().chain(&spec.load_balancer_ip).any(|ip| !ip.is_empty());
    claims_address.then_some("it would take the traffic for an address outside the cluster")
}

fn of_ingress(object: &Value) -> Hazard {
    let Some(spec) = part::<IngressSpec>(object, "/spec") else { return UNREADABLE };
    let is_reserved = |IngressRule { host }: &IngressRule| {
        !host.starts_with('*')
            && RESERVED_DOMAINS.iter().any(|domain| format!(".{host}").ends_with(&format!(".{domain}")))
    };
    (spec.default_backend.is_some() || !spec.rules.iter().all(is_reserved))
        .then_some("it could take other people's traffic, unless it is only for hosts such as a.example.com or a.test")
}

fn of_class(object: &Value) -> Hazard {
    let Some(metadata) = part::<ObjectMeta>(object, "/metadata") else { return UNREADABLE };
    let marks_default = |(key, value): (String, String)| key.ends_with("/is-default-class") && value == "true";
    (object["globalDefault"] == true || metadata.annotations.into_iter().flatten().any(marks_default))
        .then_some("it would become the default class for everyone")
}

fn of_crd(crd: &Value) -> Hazard {
    let is_converted_anew = crd["spec"]["conversion"]["strategy"] == "Webhook" && crd["metadata"]["generation"] != 1;
    is_converted_anew.then_some("its objects could not be deleted if its conversion webhook does not answer")
}

async fn of_cluster_role(session: &Session, object: &Value) -> Result<Hazard, Fault> {
    let Some(metadata) = part::<ObjectMeta>(object, "/metadata") else { return Ok(UNREADABLE) };
    let list = get(session, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings".into()).await?;
    let Some(bindings) = part::<Vec<ClusterRoleBinding>>(&list, "/items") else { return Ok(UNREADABLE) };
    let names_it = |binding: &&ClusterRoleBinding| Some(&binding.role_ref.name) == metadata.name.as_ref();
    if bindings.iter().filter(names_it).any(|binding| !is_ours(session, &binding.metadata)) {
        return Ok(Some("someone else's binding names it, and would grant its rules"));
    }
    let labels = metadata.labels.unwrap_or_default();
    let list = get(session, "/apis/rbac.authorization.k8s.io/v1/clusterroles".into()).await?;
    let Some(roles) = part::<Vec<ClusterRole>>(&list, "/items") else { return Ok(UNREADABLE) };
    let others = roles.into_iter().filter(|role| !is_ours(session, &role.metadata));
    let mut selectors = others.filter_map(|role| role.aggregation_rule?.cluster_role_selectors).flatten();
    let is_aggregated =
        selectors.any(|selector| Selector::try_from(selector).map_or(true, |selector| selector.matches(&labels)));
    Ok(is_aggregated.then_some("its rules would be added to a ClusterRole that is someone else's"))
}

async fn of_binding(session: &Session, subjects: Vec<Subject>) -> Result<Hazard, Fault> {
    if !session.may_grant_access {
        return Ok(Some("it would let the input's Pods act outside the run's namespaces"));
    }
    for Subject { kind, name, namespace, .. } in subjects {
        let namespace = namespace.filter(|_| kind == "ServiceAccount");
        let is_runs_own = match namespace {
            Some(namespace) if session.testbed.ledger.has_namespace(&namespace) => true,
            Some(namespace) if namespace.starts_with("kube-") => false,
            Some(namespace) => {
                let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, &namespace));
                let account = get(session, Resource::item_in(&accounts, &name)).await?;
                account["code"] == 404
                    || part(&account, "/metadata").is_some_and(|metadata| is_ours(session, &metadata))
            }
            None => false,
        };
        if !is_runs_own {
            return Ok(Some("it would grant access to someone other than the run's own ServiceAccounts"));
        }
    }
    Ok(None)
}

async fn get(session: &Session, path: String) -> Result<Value, Fault> {
    Ok(session.api().get(path).await?.body())
}

fn part<T: DeserializeOwned>(object: &Value, pointer: &str) -> Option<T> {
    T::deserialize(object.pointer(pointer)?).ok()
}

fn is_ours(session: &Session, metadata: &ObjectMeta) -> bool {
    metadata.uid.as_ref().is_some_and(|uid| session.testbed.ledger.has_uid(uid))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_must_keep_away_from_its_node() {
        let container = |context: Value| json!([{"securityContext": context}]);
        for (spec, is_hazard) in [
            (json!({"hostNetwork": false, "containers": [{"ports": [{"containerPort": 80, "hostPort": 0}]}]}), false),
            (json!({"containers": container(json!({"capabilities": {"add": ["CHOWN", "CAP_NET_ADMIN"]}}))}), false),
            (json!({"containers": container(json!({"capabilities": {"add": ["SYS_ADMIN"]}}))}), true),
            (json!({"initContainers": container(json!({"privileged": true}))}), true),
            (json!({"containers": [{"ports": [{"containerPort": 80, "hostPort": 80}]}]}), true),
            (json!({"volumes": [{"hostPath": {"path": "/"}}]}), true),
            (json!({"hostNetwork": true}), true),
            (json!({"hostPID": true}), true),
            (json!({"hostIPC": true}), true),
        ] {
            assert_eq!(reaches_node(&part(&spec, "").unwrap()), is_hazard, "{spec}");
        }
    }

    #[test]
    fn nothing_may_claim_an_address_a_real_host_or_the_default() {
        let service = |spec: Value| of_service(&json!({"spec": spec})).is_some();
        assert!(!service(json!({"type": "LoadBalancer", "loadBalancerIP": ""})));
        assert!(service(json!({"externalIPs": ["192.0.2.1"]})) && service(json!({"loadBalancerIP": "192.0.2.1"})));

        let ingress = |spec: Value| of_ingress(&json!({"spec": spec})).is_some();
        let host = |host: &&str| ingress(json!({"rules": [{"host": "a.test"}, {"host": host}]}));
        let hosts = ["example.com", "a.example.org", "notexample.com", "*.example.com", "test.io", ""];
        assert_eq!(Vec::from_iter(hosts.into_iter().filter(host)), hosts[2..]);
        assert!(ingress(json!({"defaultBackend": {}})) && ingress(json!({"backend": {}})));

        let key = "storageclass.kubernetes.io/is-default-class";
        let class = |value: &str| of_class(&json!({"metadata": {"annotations": {key: value}}})).is_some();
        assert!(class("true") && !class("false"));
        assert!(of_class(&json!({"metadata": {}, "globalDefault": true})).is_some());
        assert_eq!([of_service, of_ingress, of_class].map(|check| check(&json!({}))), [UNREADABLE; 3]);
    }
}
