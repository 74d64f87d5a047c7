//! A quota or an admission policy takes effect a moment after it is written. No later verdict may depend on that moment.

use std::time::Duration;

use serde_json::json;

use super::{Installer, Row};
use crate::{
    api::{Request, Resource},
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
            let of_kind = rows
                .iter()
                .filter(move |row| row.manifest.header.kind() == kind && !row.manifest.header.is_custom());
            of_kind.filter_map(|row| Some((&row.manifest.header, &row.stored.as_ref()?.path)))
        };
        let wait = async {
            for (_, path) in stored("ResourceQuota").filter(|_| self.session.testbed.capabilities.has_controllers()) {
                self.until_counted(path).await?;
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

    /// Admission goes by a quota's status.
    async fn until_counted(&self, path: &str) -> Result<(), Fault> {
        let mut backoff = Backoff::default();
        loop {
            let quota = self.session.api().get(path).await?.body();
            if quota["status"]["hard"] == quota["spec"]["hard"] {
                return Ok(());
            }
            backoff.pause().await;
        }
    }

    /// The server takes up all policies together, so a new one that is in force shows that those before it are.
    async fn send_policy_probe(&self, api_version: &str) -> Result<(), Fault> {
        let name = random_name("kubematrix-probe-");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "resourceNames": [name], "operations": ["CREATE"]});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
        let binding = json!({"policyName": name, "validationActions": ["Warn"]});
        for (resource, spec) in
            [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)]
        {
            let collection = Resource::item_in(&format!("/apis/{api_version}"), resource);
            let created = self
                .session
                .call(Request::post(collection, &json!({"metadata": {"name": name}, "spec": spec})))
                .await;
            if !created.is_ok_and(|call| call.response.is_success()) {
                return Ok(());
            }
        }
        let trial = Request::post(NAMESPACES, &json!({"metadata": {"name": name}})).dry_run();
        let mut backoff = Backoff::default();
        loop {
            let response = self.session.api().send(&trial).await?;
            // If the input's own policy refuses it, that is in force.
            if !response.is_success() || response.warnings.iter().any(|warning| warning.contains(&name)) {
                return Ok(());
            }
            backoff.pause().await;
        }
    }
}
