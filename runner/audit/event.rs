//! One line of an audit log.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::StatusDetails;
use serde::Deserialize;

use super::{content::Content, policy::RUNNER_GROUP};
use crate::{
    results::{Endpoint, Refusal},
    secrets,
};

/// Every client reads these paths, and every user may.
const DISCOVERY: [&str; 3] = ["api", "apis", "openapi"];
const PUBLIC: [&str; 4] = ["version", "healthz", "livez", "readyz"];
/// As for a name in Kubernetes. A caller can put anything into a path.
const LONGEST_NAME: usize = 253;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuditEvent {
    #[serde(rename = "auditID")]
    pub audit_id: String,
    pub stage: AuditStage,
    #[serde(rename = "requestURI")]
    request_uri: String,
    pub verb: String,
    pub user: User,
    pub impersonated_user: Option<User>,
    #[serde(default)]
    user_agent: String,
    pub object_ref: Option<ObjectRef>,
    pub response_status: ResponseStatus,
    /// For a create or an update.
    pub request_object: Option<Content>,
    #[serde(default)]
    pub annotations: Annotations,
}

#[derive(PartialEq, Deserialize)]
pub(super) enum AuditStage {
    ResponseStarted,
    #[serde(other)]
    Ended,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub username: String,
    #[serde(default)]
    pub groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ObjectRef {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ResponseStatus {
    pub code: u16,
    /// A 404 has no reason if no handler took the request.
    pub reason: Option<String>,
    /// From 1.24, as are the `details`.
    message: Option<String>,
    details: Option<StatusDetails>,
}

#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: Option<String>,
    #[serde(rename = "k8s.io/deprecated")]
    pub deprecated: Option<String>,
    #[serde(rename = "k8s.io/removed-release")]
    pub removed_release: Option<String>,
}

impl AuditEvent {
    pub fn is_connection(&self) -> bool {
        self.object_ref
            .as_ref()
            .is_some_and(|object| ["exec", "attach", "portforward", "proxy"].contains(&&*object.subresource))
    }

    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&&*self.verb)
    }

    /// Whether Chainsaw itself sent the request, and not a test's command.
    pub fn is_from_chainsaw(&self) -> bool {
        self.user_agent.starts_with("chainsaw/")
    }

    /// `None` for a request that says nothing about the user's code.
    pub fn endpoint(&self) -> Option<Endpoint> {
        // With `--use-service-account-credentials`, each controller has a user of its own.
        if self.user_agent.starts_with("kube-controller-manager/")
            || self.user.groups.iter().any(|group| group == RUNNER_GROUP)
        {
            return None;
        }
        if let Some(ObjectRef { api_group, api_version, resource, subresource, .. }) = &self.object_ref {
            let resource = if subresource.is_empty() { resource.clone() } else { format!("{resource}/{subresource}") };
            return Some(Endpoint::Resource {
                group: truncated(api_group),
                version: truncated(api_version),
                resource: truncated(&resource),
            });
        }
        let first = self.path().split('/').nth(1)?;
        // A 404 from discovery is how a client learns that a group is missing.
        let is_missing_group = first == "apis" && self.response_status.code == 404;
        let is_routine = PUBLIC.contains(&first) || (DISCOVERY.contains(&first) && !is_missing_group);
        (!is_routine).then(|| self.as_path())
    }

    /// The path of a successful discovery request, which [`Self::endpoint`] leaves out.
    pub fn discovered_group(&self) -> Option<Endpoint> {
        (self.object_ref.is_none() && self.path().starts_with("/apis/") && self.response_status.code < 400)
            .then(|| self.as_path())
    }

    /// The namespace that RBAC goes by. The log also takes a namespace from the body of a cluster-scoped object.
    pub fn namespace(&self) -> Option<String> {
        let namespace = self.object_ref.as_ref()?.namespace.as_deref();
        namespace.filter(|_| self.path().contains("/namespaces/")).map(truncated)
    }

    fn as_path(&self) -> Endpoint {
        Endpoint::Path { path: truncated(&secrets::redact(self.path())) }
    }

    fn path(&self) -> &str {
        self.request_uri.split('?').next().unwrap_or_default().trim_end_matches('/')
    }

    pub fn is_dry_run(&self) -> bool {
        self.request_uri.contains("dryRun=")
    }

    /// For a 403 to a call that the authorizer had allowed. A refused impersonation never gets as far as a decision.
    pub fn refusal(&self) -> Option<Refusal> {
        if self.response_status.code != 403 || self.annotations.decision.as_deref() != Some("allow") {
            return None;
        }
        let message = self.response_status.message.as_deref().unwrap_or_default();
        let causes = [
            ("cannot set an ownerRef on a resource you can't delete", Refusal::OwnerChange),
            ("cannot set blockOwnerDeletion", Refusal::BlockOwnerDeletion),
            ("attempting to grant RBAC permissions not currently held", Refusal::Escalation),
        ];
        Some(
            causes
                .into_iter()
                .find(|(words, _)| message.contains(words))
                .map_or(Refusal::Admission, |(_, cause)| cause),
        )
    }

    /// Whether the call was refused because its namespace is being deleted. `None` if the log does not say.
    pub fn met_terminating_namespace(&self) -> Option<bool> {
        let mut causes = self.response_status.details.iter().flat_map(|details| details.causes.iter().flatten());
        let is_terminating = causes.any(|cause| cause.reason.as_deref() == Some("NamespaceTerminating"));
        self.response_status.message.is_some().then_some(is_terminating)
    }
}

impl User {
    /// `None` for a user whom RBAC does not limit.
    pub fn name_for_rbac(&self) -> Option<String> {
        let is_admin = self.groups.iter().any(|group| group == "system:masters");
        (!is_admin).then(|| truncated(&self.username))
    }
}

/// Whether only a real node could answer a request. A 4xx means that no node was involved, except for the 400 with
/// which the apiserver refuses to proxy to a simulated address.
pub fn needed_node(subresource: &str, status: u16) -> bool {
    match subresource {
        "proxy" => status == 400 || status >= 500,
        "log" | "exec" | "attach" | "portforward" => !(400..500).contains(&status),
        _ => false,
    }
}

pub(super) fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_NAME)].to_owned()
}
