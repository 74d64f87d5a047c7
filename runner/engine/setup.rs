//! Runs the matrix file's setup and the suites' setups on a new cluster, and starts its controllers.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::try_join_all;

use super::{
    column::ColumnRun,
    health::{Health, REQUEST_LIMIT},
    queue::Batch,
};
use crate::{
    host::timeout,
    model::Fault,
    session::{Naming, NotPassed, Owner, Session, Testbed},
    suite::{Setup, Suite},
};

/// What the tests after a setup build on, if there was one; or why they cannot run.
type Prepared = Result<Option<Arc<Session>>, NotPassed>;

/// By the suite's name.
pub(super) struct Setups(BTreeMap<String, Prepared>);

pub(super) struct SetupRun<'a, 'run> {
    pub column: &'a ColumnRun<'run>,
    pub testbed: &'a Arc<Testbed>,
    pub health: &'a Health,
}

impl Setups {
    pub fn of(&self, suite: &Suite) -> Prepared {
        self.0.get(&suite.name).cloned().unwrap_or(Ok(None))
    }

    fn installed_kinds(&self) -> bool {
        self.0.values().any(installed_kinds)
    }
}

impl SetupRun<'_, '_> {
    /// Setups that only install CRDs go before the controllers start, so that those know the new kinds at once.
    pub async fn run(&self, batch: &Batch) -> Result<Setups, Fault> {
        let shared = self.column.run.plan.setup.steps.as_deref();
        let suites: BTreeMap<&str, &Suite> =
            batch.waiting().iter().map(|job| (&*job.suite.name, &*job.suite)).collect();
        let is_early =
            |suite: &&Suite| shared.is_none() && suite.setup.as_ref().is_none_or(|setup| setup.only_installs_crds());
        let (early, late): (Vec<&Suite>, Vec<&Suite>) = suites.into_values().partition(is_early);

        let mut setups = self.run_each(&early, &Ok(None)).await?;
        match setups.installed_kinds() {
            true => self.testbed.resync_controllers().await?,
            false => self.testbed.start_controllers().await?,
        }
        let base = self.run_one(None, shared, &Ok(None)).await?;
        let late = self.run_each(&late, &base).await?;
        if installed_kinds(&base) || late.installed_kinds() {
            self.testbed.resync_controllers().await?;
        }
        setups.0.extend(late.0);
        Ok(setups)
    }

    async fn run_each(&self, suites: &[&Suite], base: &Prepared) -> Result<Setups, Fault> {
        let runs = suites.iter().map(|suite| self.run_one(Some(suite), suite.setup.as_deref(), base));
        Ok(Setups(suites.iter().map(|suite| suite.name.clone()).zip(try_join_all(runs).await?).collect()))
    }

    /// With no `suite`, it is the matrix file's.
    async fn run_one(
        &self,
        suite: Option<&Suite>,
        setup: Option<&dyn Setup>,
        base: &Prepared,
    ) -> Result<Prepared, Fault> {
        let (Ok(parent), Some(setup)) = (base, setup) else { return Ok(base.clone()) };
        let owner = if suite.is_some() { Owner::Suite } else { Owner::Cluster };
        let namespace =
            suite.and_then(|suite| suite.namespace.as_deref().or(suite.isolation.as_ref().map(|_| "default")));
        let naming = namespace.map_or(Naming::Fresh, Naming::Shared);
        let mut session = open_session(self.testbed, owner, naming, parent.as_deref()).await?;
        let mut outcome = setup.run(&mut session).await;
        session.learn_secrets().await;
        session.add_context(outcome.as_mut().err());
        self.column
            .report_answers(suite.map_or("matrix.yaml", |suite| &suite.name), "(setup)", &mut session);
        let waited = outcome.as_ref().err().and_then(NotPassed::waited);
        if waited.is_some() {
            // The health check is about to probe the controllers, which start only after an early setup.
            self.testbed.start_controllers().await?;
        }
        if let Some(stall) = self.health.confirm(self.testbed, waited, false).await? {
            return Ok(Err(NotPassed::Fault(stall)));
        }
        Ok(match outcome {
            Ok(()) => Ok(Some(Arc::new(session))),
            Err(NotPassed::Failed(mut failure)) => {
                failure.message.insert_str(0, "setup: ");
                Err(NotPassed::Failed(failure))
            }
            Err(other) => Err(other),
        })
    }
}

pub(super) async fn open_session(
    testbed: &Arc<Testbed>,
    owner: Owner,
    naming: Naming<'_>,
    setup: Option<&Session>,
) -> Result<Session, Fault> {
    let opened = timeout(2 * REQUEST_LIMIT, Session::open(testbed.clone(), owner, naming, setup)).await;
    opened.unwrap_or_else(|_| Err(Fault::timeout("the apiserver did not create the test's namespace in time")))
}

fn installed_kinds(prepared: &Prepared) -> bool {
    matches!(prepared, Ok(Some(session)) if session.new_kinds.installed)
}
