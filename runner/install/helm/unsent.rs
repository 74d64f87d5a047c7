//! The objects of a chart that helm has not sent: those after a refusal, hooks that did not run, and `crds/` in an upgrade.

use serde_json::json;

use super::{
    Operation,
    install::{Part, Role},
    run::HelmCommand,
};
use crate::{
    api::Request,
    install::{Installer, Row, direct::WriteMode, row::UnrunHook},
    model::Fault,
};

impl Installer<'_> {
    /// Gets the server's verdict on what helm did not send.
    pub(super) async fn send_the_rest(&mut self, run: &HelmCommand<'_>, parts: &mut [Part]) -> Result<(), Fault> {
        let strict = run.chart.helm.version.major >= 4;
        if parts.iter().any(|part| !part.is_decided && part.role == Role::Template) {
            self.session.namespace.ensure_other(&self.session.testbed, run.namespace).await?;
        }
        parts.sort_by_key(|part| !matches!(part.role, Role::Template | Role::Crd));
        for Part { row, role, .. } in parts.iter_mut().filter(|part| !part.is_decided) {
            match role {
                Role::Crd if run.operation == Operation::Upgrade => self.compare_left_crd(row).await?,
                Role::Template | Role::Crd => {
                    self.send(row, WriteMode::Apply { strict }).await?;
                    self.settle(row).await?;
                }
                // Other objects may need it, and it harms nobody here.
                Role::Hook if !run.runs_hooks && !self.session.testbed.capabilities.is_shared() => {
                    self.send(row, WriteMode::Apply { strict }).await?;
                    if row.manifest.header.is_workload() {
                        row.warn("with no nodes, this hook was created after the release, and not run".to_owned());
                    }
                }
                Role::Hook | Role::OtherHook => {
                    row.unrun_hook = Some(UnrunHook { is_due: *role == Role::Hook, strict });
                    if *role == Role::Hook && !run.runs_hooks {
                        self.inventory.add_unrun(row);
                    }
                }
            }
        }
        Ok(())
    }

    /// `helm upgrade` does not touch `crds/`.
    async fn compare_left_crd(&mut self, row: &mut Row) -> Result<(), Fault> {
        let Ok(object) = row.manifest.object() else { return Ok(()) };
        let path = self
            .session
            .api()
            .locate(&object, &row.namespace)
            .await?
            .item(object.name().unwrap_or_default());
        let stored = self.session.api().get(&path).await?;
        if !stored.is_success() {
            row.note("helm upgrade does not install what is new in crds/; users must apply it themselves");
            return Ok(());
        }
        let stored = stored.body();
        let mut wanted = object.into_value();
        json_patch::merge(
            &mut wanted,
            &json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}}),
        );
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
