//! A quota or an admission policy takes effect a moment after it is written. No later verdict may depend on that moment.

use std::time::Duration;

use super::{Installer, Row};
use crate::{
    api::{MUTATING_POLICY_REFRESH, PolicyProbe},
    host::{Backoff, timeout},
    model::Fault,
};

const LIMIT: Duration = Duration::from_secs(120);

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
                tokio::time::sleep(MUTATING_POLICY_REFRESH).await;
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

    async fn send_policy_probe(&self, api_version: &str) -> Result<(), Fault> {
        let probe = PolicyProbe::new(api_version);
        for create in probe.requests.clone() {
            if self.try_write(create).await.is_none() {
                return Ok(());
            }
        }
        probe.until_in_force(self.session.api()).await
    }
}
