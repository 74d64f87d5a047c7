//! The list of what can be written to a shared cluster without affecting anyone else. What is not on it cannot.

use super::contents::Check;
use crate::api::{ResourcePath, ServedBy};

/// Subresources that act on their object alone, which is the run's own.
const SUBRESOURCES: [&str; 8] = ["status", "scale", "token", "eviction", "binding", "resize", "finalize", "proxy"];

const NETWORKING: [&str; 2] = ["networking.k8s.io", "networking.x-k8s.io"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    /// A namespace that the run created.
    OwnNamespace,
    OtherNamespace,
    /// A `kube-*` namespace, where a ConfigMap or a Secret can configure the cluster.
    SystemNamespace,
    Cluster,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Safety {
    Safe,
    Depends(Check),
    /// With what could go wrong.
    Unknown(&'static str),
}

pub(super) fn safety(address: &ResourcePath<'_>, location: Location, served_by: ServedBy) -> Safety {
    let known = match (address.subresource, location) {
        // Nodes take the traffic for the addresses in a Service's status.
        (Some("status"), _) if address.resource == "services" => None,
        (Some(subresource), _) => SUBRESOURCES.contains(&subresource).then_some(Safety::Safe),
        (None, Location::OwnNamespace) => in_own_namespace(address, served_by),
        (None, Location::OtherNamespace) => in_other_namespace(address).or_else(|| anywhere(address)),
        (None, Location::SystemNamespace) => anywhere(address),
        (None, Location::Cluster) => in_cluster(address),
    };
    known.unwrap_or(Safety::Unknown(match location {
        Location::OtherNamespace | Location::SystemNamespace => {
            "it could select, adopt or restrict what others have in its namespace"
        }
        Location::OwnNamespace | Location::Cluster => {
            "it is not known to leave other people's objects and requests alone"
        }
    }))
}

fn anywhere(address: &ResourcePath<'_>) -> Option<Safety> {
    match (address.group, address.resource) {
        ("" | "events.k8s.io", "events")
        | ("rbac.authorization.k8s.io", "roles")
        | ("authorization.k8s.io", "localsubjectaccessreviews") => Some(Safety::Safe),
        _ => None,
    }
}

fn in_other_namespace(address: &ResourcePath<'_>) -> Option<Safety> {
    match (address.group, address.resource) {
        ("", "configmaps" | "secrets" | "serviceaccounts") | ("coordination.k8s.io", "leases") => Some(Safety::Safe),
        ("rbac.authorization.k8s.io", "rolebindings") => Some(Safety::Depends(Check::Binding)),
        _ => None,
    }
}

fn in_own_namespace(address: &ResourcePath<'_>, served_by: ServedBy) -> Option<Safety> {
    Some(match (address.group, address.resource) {
        (
            "",
            "configmaps" | "secrets" | "serviceaccounts" | "endpoints" | "podtemplates" | "limitranges"
            | "resourcequotas",
        )
        | ("apps", "controllerrevisions")
        | ("coordination.k8s.io", "leases")
        | ("autoscaling", "horizontalpodautoscalers")
        | ("discovery.k8s.io", "endpointslices")
        | ("networking.k8s.io" | "extensions", "networkpolicies")
        | ("policy", "poddisruptionbudgets")
        | ("rbac.authorization.k8s.io", "rolebindings") => Safety::Safe,
        ("", "pods") => Safety::Depends(Check::Pods("/spec")),
        ("", "replicationcontrollers")
        | ("apps" | "extensions", "deployments" | "replicasets" | "daemonsets" | "statefulsets")
        | ("batch", "jobs") => Safety::Depends(Check::Pods("/spec/template/spec")),
        ("batch", "cronjobs") => Safety::Depends(Check::Pods("/spec/jobTemplate/spec/template/spec")),
        ("", "persistentvolumeclaims") => Safety::Depends(Check::Claim),
        ("", "services") => Safety::Depends(Check::Service),
        ("networking.k8s.io" | "extensions", "ingresses") => Safety::Depends(Check::Ingress),
        // An operator's own resources, which are what people come to test. Gateway API's routes claim host names.
        (group, _) if served_by == ServedBy::Extension && !NETWORKING.iter().any(|end| group.ends_with(end)) => {
            Safety::Safe
        }
        _ => return anywhere(address),
    })
}

fn in_cluster(address: &ResourcePath<'_>) -> Option<Safety> {
    Some(match (address.group, address.resource) {
        ("", "namespaces")
        | ("node.k8s.io", "runtimeclasses")
        | ("authentication.k8s.io", "tokenreviews" | "selfsubjectreviews")
        | ("authorization.k8s.io", "subjectaccessreviews" | "selfsubjectaccessreviews" | "selfsubjectrulesreviews") => {
            Safety::Safe
        }
        ("apiextensions.k8s.io", "customresourcedefinitions") if address.name.is_none() => Safety::Safe,
        ("apiextensions.k8s.io", "customresourcedefinitions") => Safety::Depends(Check::Crd),
        ("rbac.authorization.k8s.io", "clusterroles") => Safety::Depends(Check::ClusterRole),
        ("rbac.authorization.k8s.io", "clusterrolebindings") => Safety::Depends(Check::Binding),
        ("storage.k8s.io", "storageclasses")
        | ("networking.k8s.io", "ingressclasses")
        | ("scheduling.k8s.io", "priorityclasses") => Safety::Depends(Check::Class),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn safety_depends_on_the_resource_and_where_it_is() {
        let [safe, unknown] = [Some(Safety::Safe), None];
        let check = |check| Some(Safety::Depends(check));
        let of = |path: &str, location| {
            let served_by = if path.contains("example") { ServedBy::Extension } else { ServedBy::Kubernetes };
            let safety = safety(&ResourcePath::of(path).unwrap(), location, served_by);
            Some(safety).filter(|safety| !matches!(safety, Safety::Unknown(_)))
        };
        // In the run's own namespace, in another, and in kube-system.
        for (path, expected) in [
            ("/api/v1/events", [safe, safe, safe]),
            ("/api/v1/secrets", [safe, safe, unknown]),
            ("/api/v1/resourcequotas", [safe, unknown, unknown]),
            ("/api/v1/services", [check(Check::Service), unknown, unknown]),
            ("/apis/batch/v1/jobs", [check(Check::Pods("/spec/template/spec")), unknown, unknown]),
            ("/apis/rbac.authorization.k8s.io/v1/rolebindings", [safe, check(Check::Binding), unknown]),
            ("/apis/example.com/v1/widgets", [safe, unknown, unknown]),
            ("/apis/example.networking.k8s.io/v1/httproutes", [unknown; 3]),
            ("/api/v1/pods/a/status", [safe; 3]),
            ("/api/v1/pods/a/ephemeralcontainers", [unknown; 3]),
            ("/api/v1/services/a/status", [unknown; 3]),
        ] {
            let locations = [Location::OwnNamespace, Location::OtherNamespace, Location::SystemNamespace];
            assert_eq!(locations.map(|location| of(path, location)), expected, "{path}");
        }
        for (path, expected) in [
            ("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", safe),
            ("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/a", check(Check::Crd)),
            ("/apis/storage.k8s.io/v1/storageclasses", check(Check::Class)),
            ("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", unknown),
            ("/apis/example.com/v1/widgets", unknown),
        ] {
            assert_eq!(of(path, Location::Cluster), expected, "{path}");
        }
    }
}
