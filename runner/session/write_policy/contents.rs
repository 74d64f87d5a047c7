//! The kinds whose safety on a shared cluster depends on what the object says.

use k8s_openapi::{
    api::{
        core::v1::{Container, PersistentVolume, PodSpec, ServiceSpec},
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
/// They end at the Pod's own namespaces: those of the baseline Pod Security Standard, and those that sidecars need.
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
const UNREADABLE: &str = "what it would affect cannot be found out";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// With the place of its Pod spec.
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
        let found = match self {
            Self::Pods(place) => match part::<PodSpec>(object, place) {
                Some(spec) => {
                    Some(of_pods(session, &spec, object.pointer("/spec/volumeClaimTemplates/0").is_some()).await?)
                }
                None => None,
            },
            Self::Claim if object["status"]["phase"] == "Bound" => Some(None),
            Self::Claim => Some(of_claims(session).await?),
            Self::Service => part(object, "/spec").map(|spec| of_service(&spec)),
            Self::Ingress => part(object, "/spec").map(|spec| of_ingress(&spec)),
            Self::Class => {
                part(object, "/metadata").map(|metadata| of_class(metadata, object["globalDefault"] == true))
            }
            Self::Crd => {
                let is_converted_anew =
                    object["spec"]["conversion"]["strategy"] == "Webhook" && object["metadata"]["generation"] != 1;
                Some(
                    is_converted_anew
                        .then_some("its objects could not be deleted if its conversion webhook does not answer"),
                )
            }
            Self::ClusterRole => match part(object, "/metadata") {
                Some(metadata) => Some(of_cluster_role(session, metadata).await?),
                None => None,
            },
            Self::Binding => Some(of_binding(session, part(object, "/subjects").unwrap_or_default()).await?),
        };
        Ok(found.unwrap_or(Some(UNREADABLE)))
    }
}

async fn of_pods(session: &Session, spec: &PodSpec, has_claim_templates: bool) -> Result<Hazard, Fault> {
    if reaches_node(spec) {
        return Ok(Some("its Pods would be privileged, or use a node's own network, processes or files"));
    }
    let anti_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    let terms = anti_affinity.and_then(|rules| rules.required_during_scheduling_ignored_during_execution.as_ref());
    if terms
        .into_iter()
        .flatten()
        .any(|term| term.namespaces.is_some() || term.namespace_selector.is_some())
    {
        return Ok(Some("its Pods would keep those of other namespaces off their nodes"));
    }
    if let Some(name) = spec.priority_class_name.as_deref().filter(|name| !name.is_empty()) {
        let class = get(session, Resource::item_in("/apis/scheduling.k8s.io/v1/priorityclasses", name)).await?;
        let is_meek = |class: PriorityClass| {
            class.value <= Some(0)
                || class.global_default == Some(true)
                || class.preemption_policy.as_deref() == Some("Never")
        };
        if !part(&class, "").is_some_and(is_meek) {
            return Ok(Some("its Pods' priority could evict other people's"));
        }
    }
    let has_claims = has_claim_templates || spec.volumes.iter().flatten().any(|volume| volume.ephemeral.is_some());
    if has_claims { of_claims(session).await } else { Ok(None) }
}

fn reaches_node(spec: &PodSpec) -> bool {
    let reaches = |container: &Container| {
        let context = container.security_context.as_ref();
        let mut added = context
            .into_iter()
            .flat_map(|context| context.capabilities.iter().flat_map(|all| all.add.iter().flatten()));
        context.is_some_and(|context| context.privileged == Some(true))
            || added.any(|capability| !CONFINED_CAPABILITIES.contains(&capability.trim_start_matches("CAP_")))
            || container.ports.iter().flatten().any(|port| port.host_port.is_some_and(|port| port != 0))
    };
    [spec.host_network, spec.host_pid, spec.host_ipc].contains(&Some(true))
        || spec.volumes.iter().flatten().any(|volume| volume.host_path.is_some())
        || spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(reaches)
}

/// A claim binds a volume that is free before a new one is made, and its deletion may then delete the data.
async fn of_claims(session: &Session) -> Result<Hazard, Fault> {
    let list = get(session, "/api/v1/persistentvolumes".into()).await?;
    let Some(volumes) = part::<Vec<PersistentVolume>>(&list, "/items") else { return Ok(Some(UNREADABLE)) };
    let is_at_risk = |volume: &PersistentVolume| {
        let claim = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref());
        // One that is reserved for a claim of some name takes any claim of that name.
        let is_within_reach = claim.is_none_or(|claim| {
            claim.uid.is_none()
                && claim.namespace.as_ref().is_some_and(|name| session.testbed.ledger.has_namespace(name))
        });
        is_within_reach && !is_ours(session, &volume.metadata)
    };
    Ok(volumes
        .iter()
        .any(is_at_risk)
        .then_some("its claim could bind a PersistentVolume that is someone else's"))
}

fn of_service(spec: &ServiceSpec) -> Hazard {
    let claims_address = spec.external_ips.iter().flatten().chain(&spec.load_balancer_ip).any(|ip| !ip.is_empty());
    claims_address.then_some("it would take the traffic for an address outside the cluster")
}

fn of_ingress(spec: &IngressSpec) -> Hazard {
    let is_reserved = |IngressRule { host }: &IngressRule| {
        !host.starts_with('*')
            && RESERVED_DOMAINS.iter().any(|domain| format!(".{host}").ends_with(&format!(".{domain}")))
    };
    (spec.default_backend.is_some() || !spec.rules.iter().all(is_reserved))
        .then_some("it could take other people's traffic, unless it is only for hosts such as a.example.com or a.test")
}

fn of_class(metadata: ObjectMeta, is_global_default: bool) -> Hazard {
    let is_mark = |(key, value): (String, String)| key.ends_with("/is-default-class") && value == "true";
    (is_global_default || metadata.annotations.into_iter().flatten().any(is_mark))
        .then_some("it would become the default class for everyone")
}

async fn of_cluster_role(session: &Session, metadata: ObjectMeta) -> Result<Hazard, Fault> {
    let list = get(session, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings".into()).await?;
    let Some(bindings) = part::<Vec<ClusterRoleBinding>>(&list, "/items") else { return Ok(Some(UNREADABLE)) };
    if bindings
        .iter()
        .any(|binding| Some(&binding.role_ref.name) == metadata.name.as_ref() && !is_ours(session, &binding.metadata))
    {
        return Ok(Some("someone else's binding names it, and would grant its rules"));
    }
    let labels = metadata.labels.unwrap_or_default();
    let list = get(session, "/apis/rbac.authorization.k8s.io/v1/clusterroles".into()).await?;
    let Some(roles) = part::<Vec<ClusterRole>>(&list, "/items") else { return Ok(Some(UNREADABLE)) };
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

fn part<T: DeserializeOwned>(object: &Value, place: &str) -> Option<T> {
    T::deserialize(object.pointer(place)?).ok()
}

fn is_ours(session: &Session, metadata: &ObjectMeta) -> bool {
    metadata.uid.as_ref().is_some_and(|uid| session.testbed.ledger.has_uid(uid))
}
