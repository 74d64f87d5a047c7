//! A quota or an admission policy takes effect a moment after it is written. No later verdict may depend on that moment.

use std::time::Duration;

use serde_json::json;

use super::{Installer, Row};
use crate::{
    api::Request,
    host::{Backoff, random_name, timeout},
    model::Fault,
    session::NAMESPACES,
};

const LIMIT: Duration = Duration::from_secs(120);
/// The server reads its mutating policies anew every second, apart from the validating ones.
const MUTATING_REFRESH: Duration = Duration::from_millis(1500);

impl Installer<'_> {
    pub(super) async fn until_admission_is_current(&self, rows: &[Row]) -> Result<(), Fault> {
        let stored = |kind: &'static str| {
            let all = rows.iter().filter_map(|row| Some((&row.manifest.header, row.stored_at.as_ref()?)));
            all.filter(move |(header, _)| header.kind() == kind && !header.is_custom())
        };
        let wait = async {
            for (_, path) in stored("ResourceQuota").filter(|_| self.capabilities.has_controllers()) {
                self.until_quota_is_enforced(path).await?;
            }
            if let Some((binding, _)) = stored("ValidatingAdmissionPolicyBinding").next() {
                self.send_policy_probe(binding.api_version()).await?;
            }
            if stored("MutatingAdmissionPolicyBinding").next().is_some() {
                tokio::time::sleep(MUTATING_REFRESH).await;
            }
            Ok(())
        };
        timeout(LIMIT, wait)
            .await
            .map_err(|_| Fault::timeout("a quota or an admission policy did not take effect in time"))?
    }

    /// Admission enforces a quota's status, which its controller fills in.
    async fn until_quota_is_enforced(&self, path: &str) -> Result<(), Fault> {
        let mut backoff = Backoff::default();
        loop {
            let quota = self.session.api().get(path).await?.body();
            if quota["status"]["hard"] == quota["spec"]["hard"] {
                return Ok(());
            }
            backoff.pause().await;
        }
    }

    /// The server loads all policies together, so once a probe policy is in force, the earlier ones are too.
    async fn send_policy_probe(&self, api_version: &str) -> Result<(), Fault> {
        let name = random_name("kubematrix-probe-");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "resourceNames": [name], "operations": ["CREATE"]});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
        let binding = json!({"policyName": name, "validationActions": ["Warn"]});
        let parts = [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)];
        for (plural, spec) in parts {
            let collection = format!("/apis/{api_version}/{plural}");
            let create = Request::post(collection, &json!({"metadata": {"name": name}, "spec": spec}));
            if self.try_write(create).await.is_none() {
                return Ok(());
            }
        }
        let trial = Request::post(NAMESPACES, &json!({"metadata": {"name": name}})).dry_run();
        let mut backoff = Backoff::default();
        loop {
            let response = self.session.api().send(&trial).await?;
            // A refusal comes from the input's own policy, which is then in force.
            if !response.is_success() || response.warnings.iter().any(|warning| warning.contains(&name)) {
                return Ok(());
            }
            backoff.pause().await;
        }
    }
}
