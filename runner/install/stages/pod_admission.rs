use std::time::Duration;

use super::Found;
use crate::{
    api::Response,
    install::{
        Installer, Row,
        inventory::pod_spec_place,
        pods::{Observer, Workload, is_refused},
    },
    judge::ObjectEvidence,
    model::Fault,
};

/// Admission reads some kinds from a cache, which may be just behind the install.
const CACHE_LAG: Duration = Duration::from_millis(500);

impl Installer<'_> {
    /// By a dry run, since Pods may have got in just before a policy of the same install did, and a CronJob has none yet.
    pub(super) async fn pod_admission(&self, rows: &[Row]) -> Result<Found, Fault> {
        let api = self.session.api();
        let mut found = Found::new();
        let mut has_waited = false;
        for (index, row) in rows.iter().enumerate() {
            let header = &row.manifest.header;
            let is_periodic = !header.is_workload();
            // An operator that really runs may yet bring what a workload's Pods need.
            let is_due = row.is_installed() && (is_periodic || !self.session.testbed.capabilities.runs_containers());
            let Some(stored) = row.stored.as_ref().filter(|_| is_due && pod_spec_place(header).is_some()) else {
                continue;
            };
            let Some(workload) = Workload::read(api, &stored.path).await?.filter(Workload::makes_pods) else {
                continue;
            };
            // A workload's own Pods count against a quota already. The server tells that cause in words alone.
            let counts =
                |trial: &Response| is_refused(trial) && (is_periodic || !trial.message().contains("exceeded quota"));
            let mut trial = workload.try_pod(api, row.object_namespace()).await?;
            if counts(&trial) && !std::mem::replace(&mut has_waited, true) {
                tokio::time::sleep(CACHE_LAG).await;
                trial = workload.try_pod(api, row.object_namespace()).await?;
            }
            if counts(&trial) {
                let withheld = self.withheld_need_of(row).await?.map(ObjectEvidence::NeedsWithheld);
                found.push((index, withheld.unwrap_or_else(|| ObjectEvidence::PodsRefused(trial.message()))));
            } else if (is_periodic || header.kind() == "DaemonSet") && trial.is_success() {
                // No node here may suit a DaemonSet.
                let observer = Observer { session: self.session, inventory: &self.inventory, is_patient: false };
                let lacks = observer.lacks_of(trial.decode("read a Pod")?).await?;
                found.extend(lacks.into_iter().map(|evidence| (index, evidence)));
            }
        }
        Ok(found)
    }
}
