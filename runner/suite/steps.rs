//! A list of our own steps, as a test or as a setup.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use super::{Body, InputDigest, Setup, UpgradeRole};
use crate::{
    host::Instant,
    model::{Digest, Timeout, Version},
    session::{NotPassed, RowResult, Session},
    steps::{Action, InstallStep, Step, UserCommand, run_steps},
};

#[derive(Default)]
pub struct Steps {
    pub steps: Vec<Step>,
    /// A limit on all the steps together.
    pub timeout: Option<Timeout>,
    /// The digest of all that the steps were read from. `None` if they read the environment too.
    pub digest: Option<Digest>,
}

impl Steps {
    /// `None` if there are no steps.
    pub fn setup(steps: Vec<Step>, digest: Option<Digest>) -> Option<Arc<dyn Setup>> {
        if steps.is_empty() { None } else { Some(Arc::new(Self { steps, timeout: None, digest })) }
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().map(|step| &step.action)
    }

    /// A `start` step rewrites what was installed before it, such as webhooks, so `input` could not be applied over that.
    fn without_input(&self, input: &Path) -> &[Step] {
        let Ok(input) = input.canonicalize() else { return &self.steps };
        let installs_input = |action: &Action| matches!(action, Action::Install(install) if install.source.path.canonicalize().is_ok_and(|path| path == input));
        let mut actions = self.actions();
        let install = actions
            .position(installs_input)
            .filter(|_| actions.any(|action| matches!(action, Action::Start(_))));
        &self.steps[..install.unwrap_or(self.steps.len())]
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
        self.actions().any(|action| matches!(action, Action::Run(_)))
    }

    fn install_steps(&self) -> Vec<&InstallStep> {
        let installs = self.actions().filter_map(|action| match action {
            Action::Install(install) => Some(&**install),
            _ => None,
        });
        installs.collect()
    }

    fn named_paths(&self) -> Vec<PathBuf> {
        let paths = |action: &Action| match action {
            Action::Run(command) => command.named_paths(),
            Action::Start(start) => {
                let commands = start.build.iter().map(|build| &build.command).chain([&start.command]);
                commands.flat_map(UserCommand::named_paths).collect()
            }
            _ => Vec::new(),
        };
        self.actions().flat_map(paths).collect()
    }

    fn starts_processes(&self) -> bool {
        self.actions().any(|action| matches!(action, Action::Run(_) | Action::Start(_)))
    }

    fn starts_controller(&self) -> bool {
        self.actions().any(|action| matches!(action, Action::Start(_)))
    }

    fn input_digest(&self) -> Option<InputDigest> {
        let digest = self.digest.filter(|_| !Body::starts_processes(self))?;
        let installs: Vec<_> = Body::install_steps(self).into_iter().map(InstallStep::digest).collect::<Option<_>>()?;
        let places = Digest::of(Vec::from_iter(self.steps.iter().map(|step| &step.place)));
        Some(InputDigest { content: Digest::of((digest, installs)), places })
    }

    fn reads_server_counters(&self) -> bool {
        self.actions()
            .any(|action| matches!(action, Action::Request(request) if request.reads_server_counters()))
    }

    fn has_work_for(&self, version: Version) -> bool {
        self.steps.iter().any(|step| step.is_for(version) && !step.is_final)
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        let role = self.actions().find_map(|action| match action {
            Action::Upgrade { from } => Some(UpgradeRole::Needs { from: from.as_ref() }),
            _ => None,
        });
        role.unwrap_or(UpgradeRole::After)
    }
}

#[async_trait]
impl Setup for Steps {
    async fn set_up(&self, session: &mut Session) -> Result<(), NotPassed> {
        session.namespace.ensure_labels(&session.testbed).await?;
        let steps = session.checked_path.as_deref().map_or(&self.steps[..], |input| self.without_input(input));
        run_steps(session, steps, self.timeout).await
    }

    fn only_installs_crds(&self) -> bool {
        self.actions()
            .all(|action| matches!(action, Action::Objects(step) if step.only_installs_crds()))
    }
}
