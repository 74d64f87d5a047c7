//! A list of our own steps, as a test or as a setup.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;

use super::{Body, InputDigest, Setup, UpgradeRole};
use crate::{
    host::Instant,
    model::{Digest, Timeout, Version},
    session::{NotPassed, RowResult, Session},
    steps::{Action, InstallStep, Step, run_steps},
};

#[derive(Clone, Default)]
pub struct Steps {
    pub steps: Vec<Step>,
    /// A limit on all of them together.
    pub timeout: Option<Timeout>,
    /// Of all that they were read from. `None` if they read the environment too.
    pub source: Option<Digest>,
}

impl Steps {
    /// `None` if there are no steps.
    pub fn setup(steps: Vec<Step>, source: Option<Digest>) -> Option<Arc<dyn Setup>> {
        if steps.is_empty() { None } else { Some(Arc::new(Self { steps, timeout: None, source })) }
    }

    fn own_recipe(&self) -> Option<InputDigest> {
        if self.runs_programs() {
            return None;
        }
        let installs: Vec<Digest> = self.installs().into_iter().map(InstallStep::digest).collect::<Option<_>>()?;
        let places = Digest::of(Vec::from_iter(self.steps.iter().map(|step| &step.place)));
        Some(InputDigest { content: Digest::of((self.source?, installs)), places })
    }

    fn installs(&self) -> Vec<&InstallStep> {
        let mut installs = Vec::new();
        for step in &self.steps {
            if let Action::Install(install) = &step.action {
                installs.push(&**install);
            }
        }
        installs
    }

    fn paths_in_commands(&self) -> Vec<PathBuf> {
        let paths = |step: &Step| match &step.action {
            Action::Run(command) => command.named_paths(),
            Action::Start(start) => start.command.named_paths(),
            _ => Vec::new(),
        };
        self.steps.iter().flat_map(paths).collect()
    }

    fn runs_programs(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Run(_) | Action::Start(_)))
    }

    fn has_run_step(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Run(_)))
    }
}

#[async_trait]
impl Body for Steps {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        let began = Instant::now();
        session.namespace.ensure_labels(&session.testbed).await?;
        let outcome = run_steps(session, &self.steps, self.timeout).await;
        Ok(vec![RowResult::new(name, outcome, began.elapsed())])
    }

    fn runs_commands(&self) -> bool {
        self.has_run_step()
    }

    fn install_steps(&self) -> Vec<&InstallStep> {
        self.installs()
    }

    fn named_paths(&self) -> Vec<PathBuf> {
        self.paths_in_commands()
    }

    fn starts_processes(&self) -> bool {
        self.runs_programs()
    }

    fn input_digest(&self) -> Option<InputDigest> {
        self.own_recipe()
    }

    fn reads_history(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(&step.action, Action::Request(request) if request.reads_history()))
    }

    fn has_work_for(&self, version: Version) -> bool {
        self.steps.iter().any(|step| step.is_for(version) && !step.is_final)
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        let role = self.steps.iter().find_map(|step| match &step.action {
            Action::Upgrade { from } => Some(UpgradeRole::Needs { from: from.as_ref() }),
            _ => None,
        });
        role.unwrap_or(UpgradeRole::After)
    }
}

#[async_trait]
impl Setup for Steps {
    async fn run(&self, session: &mut Session) -> Result<(), NotPassed> {
        session.namespace.ensure_labels(&session.testbed).await?;
        run_steps(session, &self.steps, self.timeout).await
    }

    fn runs_commands(&self) -> bool {
        self.has_run_step()
    }

    fn install_steps(&self) -> Vec<&InstallStep> {
        self.installs()
    }

    fn named_paths(&self) -> Vec<PathBuf> {
        self.paths_in_commands()
    }

    fn starts_processes(&self) -> bool {
        self.runs_programs()
    }

    fn input_digest(&self) -> Option<InputDigest> {
        self.own_recipe()
    }

    fn only_installs_crds(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(&step.action, Action::Objects(objects) if objects.only_installs_crds()))
    }
}
