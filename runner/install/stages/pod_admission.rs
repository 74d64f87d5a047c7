//! Does the server admit a Pod of each workload and CronJob?

use super::CACHE_LAG;
use crate::{
    api::Response,
    install::{
        Installer, Row,
        inventory::pod_spec_pointer,
        pods::{PodObserver, Workload, is_refused},
    },
    judge::ObjectEvidence,
    model::Fault,
};

impl Installer<'_> {
    /// Uses a dry run, since Pods may have got in just before a policy of the same install, and a CronJob has none yet.
    pub(super) async fn check_pod_admission(&self, rows: &mut [Row]) -> Result<(), Fault> {
        let api = self.session.api();
        let mut may_lag = self.may_admission_lag();
        for row in rows
            .iter_mut()
            .filter(|row| row.is_installed() && pod_spec_pointer(&row.manifest.header).is_some())
        {
            let is_cron_job = !row.manifest.header.is_workload();
            // An operator that really runs may yet bring what a workload's Pods need.
            let is_checked = is_cron_job || !self.capabilities.runs_containers();
            let Some(path) = row.stored_at.as_ref().filter(|_| is_checked) else { continue };
            let Some(workload) = Workload::read(api, path).await?.filter(Workload::makes_pods) else { continue };
            // A workload's own Pods count against a quota already. The server tells that cause in words alone.
            let counts =
                |trial: &Response| is_refused(trial) && (is_cron_job || !trial.message().contains("exceeded quota"));
            let mut trial = workload.try_pod(self.session, row.object_namespace()).await?;
            if counts(&trial) && std::mem::take(&mut may_lag) {
                tokio::time::sleep(CACHE_LAG).await;
                trial = workload.try_pod(self.session, row.object_namespace()).await?;
            }
            if counts(&trial) {
                let skipped = self.skipped_dependency_of(row).await?.map(ObjectEvidence::NeedsSkipped);
                self.apply_evidence(row, [skipped.unwrap_or_else(|| ObjectEvidence::PodsRefused(trial.message()))]);
            } else if (is_cron_job || row.manifest.header.kind() == "DaemonSet") && trial.is_success() {
                // No node here may suit a DaemonSet.
                let observer = PodObserver { session: self.session, inventory: &self.inventory, keeps_waiting: false };
                self.apply_evidence(row, observer.missing_references(trial.decode("read a Pod")?).await?);
            }
        }
        Ok(())
    }
}
