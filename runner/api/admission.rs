//! Asks the server what its authorizer and its admission policies say by now.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use serde_json::json;

use super::{Actor, Api, Request};
use crate::{
    host::{Backoff, random_name},
    model::Fault,
};

pub const NAMESPACES: &str = "/api/v1/namespaces";
pub const MUTATING_WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
/// The server reads its mutating policies anew every second, apart from the validating ones.
pub const MUTATING_POLICY_REFRESH: Duration = Duration::from_millis(1500);

/// A dummy policy. The server loads all policies together, so once this one is in force, the earlier ones are too.
pub struct PolicyProbe {
    name: String,
    /// They create the policy and its binding.
    pub requests: [Request; 2],
}

impl PolicyProbe {
    pub fn new(api_version: &str) -> Self {
        let name = random_name("kubematrix-probe-");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "resourceNames": [name], "operations": ["CREATE"]});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
        let binding = json!({"policyName": name, "validationActions": ["Warn"]});
        let parts = [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)];
        let requests = parts.map(|(plural, spec)| {
            Request::post(format!("/apis/{api_version}/{plural}"), &json!({"metadata": {"name": name}, "spec": spec}))
        });
        Self { name, requests }
    }

    pub async fn until_in_force(&self, api: &Api) -> Result<(), Fault> {
        let trial = Request::post(NAMESPACES, &json!({"metadata": {"name": self.name}})).dry_run();
        let mut backoff = Backoff::up_to(Duration::from_millis(50));
        loop {
            let response = api.send(&trial).await?;
            // A refusal comes from an earlier policy, which is then in force.
            if !response.is_success() || response.warnings.iter().any(|warning| warning.contains(&self.name)) {
                return Ok(());
            }
            backoff.pause().await;
        }
    }
}

impl Api {
    pub async fn allows(&self, Actor { user, groups }: &Actor, action: &ResourceAttributes) -> Result<bool, Fault> {
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": action}});
        let response = self
            .send(&Request::post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review))
            .await?;
        let review: SubjectAccessReview = response.decode("ask the authorizer")?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
