//! The objects of a chart that helm has not sent: those after a refusal, hooks that did not run, and `crds/` in an upgrade.

use http::Method;
use serde_json::json;

use super::{
    Operation,
    install::{Part, Role},
    run::Run,
};
use crate::{
    api::{Request, media},
    install::{Installer, Row, direct::Manner, withheld::is_needed},
    model::Fault,
    session::Stopped,
};

impl Installer<'_> {
    /// Gets the server's verdict on what helm did not send.
    pub(super) async fn send_the_rest(&mut self, run: &Run<'_>, parts: &mut [Part]) -> Result<(), Fault> {
        let strict = run.chart.helm.version.major >= 4;
        let hooks: Vec<_> = parts
            .iter()
            .filter(|part| !matches!(part.role, Role::Template | Role::Crd))
            .map(|part| part.row.manifest.header.clone())
            .collect();
        if parts.iter().any(|part| !part.is_decided && part.role == Role::Template) {
            self.session.namespace.ensure_other(&self.session.testbed, run.namespace).await?;
        }
        parts.sort_by_key(|part| !matches!(part.role, Role::Template | Role::Crd));
        for Part { row, role, .. } in parts.iter_mut().filter(|part| !part.is_decided) {
            match role {
                Role::Crd if run.operation == Operation::Upgrade => self.compare_left_crd(row).await?,
                Role::Template | Role::Crd => {
                    self.send(row, Manner::Apply { strict }).await?;
                    self.settle(row).await?;
                }
                // Other objects may need it, and it harms nobody here.
                Role::Hook if !run.runs_hooks && self.session.testbed.cluster.is_disposable() => {
                    self.send(row, Manner::Apply { strict }).await?;
                    if row.manifest.header.is_workload() {
                        row.warn("with no nodes, this hook was created after the release, and not run".to_owned());
                    }
                }
                Role::Hook | Role::OtherHook(_) => {
                    self.send(row, Manner::DryRun { strict }).await?;
                    let refusal = match &row.finding.outcome {
                        Err(Stopped::Failed(failure)) => Some(failure.message.clone()),
                        Ok(()) if *role != Role::Hook => self.refusal_of_pods(row).await?,
                        _ => None,
                    };
                    if *role == Role::Hook && !run.runs_hooks {
                        self.present.add_unrun(row);
                    }
                    let sibling =
                        refusal.as_ref().and_then(|message| hooks.iter().find(|hook| is_needed(message, hook)));
                    match (&*role, refusal, sibling) {
                        (_, _, Some(hook)) => {
                            row.finding.outcome = Ok(());
                            row.note(&format!("not exercised: this hook was not run, and it needs the hook {hook}"));
                        }
                        (Role::OtherHook(events), Some(message), None) => {
                            row.finding.outcome = Ok(());
                            row.lacks_crd = false;
                            row.warn(format!("this {events} hook would fail; as a dry run, it {message}"));
                        }
                        (Role::OtherHook(events), None, _) => {
                            row.note(&format!("a {events} hook: checked as a dry run only"))
                        }
                        (_, None, _) if !run.runs_hooks => {
                            row.warn("hooks are not run on an existing cluster: checked as a dry run only".to_owned())
                        }
                        _ => {}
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
        let stored = self.session.api().send(&Request::get(&path)).await?;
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
        let update = Request::new(Method::PUT, &path).json(media::JSON, &wanted);
        let trial = self.session.api().send(&update.clone().query("dryRun", "All")).await?;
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
