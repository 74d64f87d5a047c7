//! The objects of a chart that helm has not sent: those after a refusal, hooks that did not run, and `crds/` in an upgrade.

use serde_json::json;

use super::{
    HelmVerb,
    install::{ChartRow, HelmRole},
    run::HelmCommand,
};
use crate::{
    api::Request,
    install::{Installer, Row, direct::WriteMode, row::UnrunHook},
    model::Fault,
};

impl Installer<'_> {
    /// Gets the server's verdict on what helm did not send.
    pub(super) async fn send_unsent(&mut self, run: &HelmCommand<'_>, objects: &mut [ChartRow]) -> Result<(), Fault> {
        let strict = run.chart.helm.version.major >= 4;
        if objects.iter().any(|one| !one.is_decided && one.role == HelmRole::Template) {
            self.session.namespace.ensure_other(&self.session.testbed, run.namespace).await?;
        }
        objects.sort_by_key(|one| !matches!(one.role, HelmRole::Template | HelmRole::Crd));
        for ChartRow { row, role, .. } in objects.iter_mut().filter(|one| !one.is_decided) {
            match role {
                HelmRole::Crd if run.verb == HelmVerb::Upgrade => self.compare_stale_crd(row).await?,
                HelmRole::Template | HelmRole::Crd => {
                    self.send(row, WriteMode::Apply { strict }).await?;
                    self.until_usable(row).await?;
                }
                // Other objects may need the hook, and creating it harms nobody here.
                HelmRole::Hook if !run.runs_hooks && !self.capabilities.is_shared() => {
                    self.send(row, WriteMode::Apply { strict }).await?;
                    if row.manifest.header.is_workload() {
                        row.warn("with no nodes, this hook was created after the release, and not run".to_owned());
                    }
                }
                HelmRole::Hook | HelmRole::OtherHook => {
                    row.unrun_hook = Some(UnrunHook { runs_now: *role == HelmRole::Hook, strict });
                    if *role == HelmRole::Hook && !run.runs_hooks {
                        self.inventory.add_unrun(row);
                    }
                }
            }
        }
        Ok(())
    }

    /// `helm upgrade` does not touch `crds/`, so this notes what users must apply themselves.
    async fn compare_stale_crd(&mut self, row: &mut Row) -> Result<(), Fault> {
        let Ok(object) = row.manifest.object() else { return Ok(()) };
        let path = self.path_of(row).await?;
        let stored = self.session.api().get(&path).await?;
        if !stored.is_success() {
            row.note("helm upgrade does not install what is new in crds/; users must apply it themselves");
            return Ok(());
        }
        let stored = stored.body();
        let mut wanted = object.into_value();
        let version = &stored["metadata"]["resourceVersion"];
        json_patch::merge(&mut wanted, &json!({"metadata": {"resourceVersion": version}}));
        let update = Request::put(&path, &wanted);
        let trial = self.session.api().send(&update.clone().dry_run()).await?;
        if !trial.is_success() || trial.body()["spec"] != stored["spec"] {
            row.note("it has changed, and helm upgrade leaves what is in crds/ stale; users must apply it themselves");
            row.pending_update = trial.is_success().then_some(update);
        }
        if !trial.is_success() {
            row.warn(format!("applied over the stored one, it would get {trial}"));
        }
        Ok(())
    }
}
