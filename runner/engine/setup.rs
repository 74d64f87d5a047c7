//! Runs the matrix file's setup and the suites' setups on a new cluster, and starts its controllers.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use futures::future::try_join_all;

use super::{batch::BatchRun, queue::Batch};
use crate::{
    host::SERVER_TIMEOUT,
    host::timeout,
    model::{Fault, ProviderKind},
    plan::Job,
    session::{Naming, NotPassed, Session, SessionKind, Testbed},
    suite::Suite,
};

/// The session of a setup, if there was one, or why the tests that need it cannot run.
type SetupResult = Result<Option<Arc<Session>>, NotPassed>;

/// The setup for each suite, by the suite's name.
pub(super) type Setups = BTreeMap<String, SetupResult>;

impl BatchRun<'_, '_> {
    /// Setups that only install CRDs run before the controllers start, so that the controllers know the new kinds.
    pub async fn run_setups(&self, batch: &Batch) -> Result<Setups, Fault> {
        let shared = self.column.run.plan.setup.steps.as_deref();
        let suites: BTreeMap<&str, &Suite> = batch.waiting.iter().map(|job| (&*job.suite.name, &*job.suite)).collect();
        let is_early =
            |suite: &&Suite| shared.is_none() && suite.setup.as_ref().is_none_or(|setup| setup.only_installs_crds());
        let (early, late): (Vec<&Suite>, Vec<&Suite>) = suites.into_values().partition(is_early);

        let mut setups = self.run_suite_setups(&early, &Ok(None)).await?;
        match setups.values().any(installed_crds) {
            true => self.testbed.resync_controllers().await?,
            false => self.testbed.start_controllers().await?,
        }
        let base = self.run_setup(None, &Ok(None), batch.waiting.front()).await?;
        let late = self.run_suite_setups(&late, &base).await?;
        if installed_crds(&base) || late.values().any(installed_crds) {
            self.testbed.resync_controllers().await?;
        }
        setups.extend(late);
        Ok(setups)
    }

    /// Only on a native cluster does envtest start its own servers.
    async fn needs_processes(&self, job: &Job) -> bool {
        self.column.planned.column.provider != ProviderKind::Native || !job.test.body.has_own_control_plane().await
    }

    async fn run_suite_setups(&self, suites: &[&Suite], base: &SetupResult) -> Result<Setups, Fault> {
        let runs = suites.iter().map(|suite| self.run_setup(Some(suite), base, None));
        Ok(suites.iter().map(|suite| suite.name.clone()).zip(try_join_all(runs).await?).collect())
    }

    /// Runs the setup of `suite`, or else that of the matrix file. A command or an input to `check` is alone in its batch,
    /// so the `first` job tells how much of that is needed.
    async fn run_setup(
        &self,
        suite: Option<&Suite>,
        base: &SetupResult,
        first: Option<&Job>,
    ) -> Result<SetupResult, Fault> {
        let (kind, name, setup) = match suite {
            Some(suite) => (SessionKind::Suite, &*suite.name, &suite.setup),
            None => (SessionKind::Cluster, "matrix.yaml", &self.column.run.plan.setup.steps),
        };
        let (Ok(parent), Some(setup)) = (base, setup) else { return Ok(base.clone()) };
        let namespace =
            suite.and_then(|suite| suite.namespace.as_deref().or(suite.isolation.as_ref().map(|_| "default")));
        let naming = namespace.map_or(Naming::Fresh, Naming::Shared);
        let mut session = open_session(&self.testbed, kind, naming, parent.as_deref()).await?;
        if let Some(job) = first {
            session.starts_processes = self.needs_processes(job).await;
            session.checked_path = job.test.body.checked_path().map(Path::to_owned);
        }
        let mut outcome = setup.set_up(&mut session).await;
        session.learn_secrets().await;
        session.add_context(outcome.as_mut().err());
        self.column.report_answers(name, "(setup)", &mut session);
        let waited = outcome.as_ref().err().and_then(NotPassed::waited);
        if waited.is_some() {
            // The health check is about to probe the controllers, which start only after an early setup.
            self.testbed.start_controllers().await?;
        }
        if let Some(stall) = self.health.confirm(&self.testbed, waited, false).await? {
            return Ok(Err(NotPassed::Fault(stall)));
        }
        if let Err(NotPassed::Failed(failure)) = &mut outcome {
            failure.message.insert_str(0, "setup: ");
        }
        Ok(outcome.map(|()| Some(Arc::new(session))))
    }
}

pub(super) async fn open_session(
    testbed: &Arc<Testbed>,
    kind: SessionKind,
    naming: Naming<'_>,
    setup: Option<&Session>,
) -> Result<Session, Fault> {
    let opened = timeout(2 * SERVER_TIMEOUT.get(), Session::open(testbed.clone(), kind, naming, setup)).await;
    opened.unwrap_or_else(|_| Err(Fault::timeout("the apiserver did not create the test's namespace in time")))
}

fn installed_crds(setup: &SetupResult) -> bool {
    matches!(setup, Ok(Some(session)) if session.new_kinds.installed)
}
