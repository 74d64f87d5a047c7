//! A `command` or a `script` of a KUTTL file.

use std::path::PathBuf;

use tokio::process::Command;

use super::{file, variables::expand_variables};
use crate::{
    expression::Scope,
    host::{Captured, LogPath},
    matching::{Expect, Lists},
    session::{Background, Environment, Failure, Session, StepError, StepState},
    steps::{CommandOutput, StepResult},
};

pub(super) struct KuttlCommand {
    /// Has exactly one of `command` and `script`.
    pub written: file::Command,
    pub dir: PathBuf,
    /// The directory that goes first on PATH.
    pub bin: PathBuf,
}

impl KuttlCommand {
    fn is_script(&self) -> bool {
        self.written.command.trim().is_empty()
    }

    pub fn text(&self) -> &str {
        if self.is_script() { &self.written.script } else { &self.written.command }
    }

    /// Whatever the command leaves running goes on until the case ends.
    pub async fn run_as_step(&self, session: &mut Session, state: &mut StepState) -> StepResult {
        state.activity = CommandOutput::activity(self.text());
        let command = self.prepare(session).await?;
        if self.written.background {
            return self.start_in_background(&command, session).await;
        }
        let tree = session.testbed.commands.piped(&command).await;
        let tree = tree.map_err(|cause| StepError::cannot_start(&command, &cause))?;
        let captured = tree.capture_and_linger(state.limit.deadline).await;
        session.processes.let_linger(tree);
        if self.written.ignore_failure { Ok(()) } else { self.judge(captured, state) }
    }

    /// Runs the command as one of the checks of a TestAssert.
    pub async fn run_as_check(&self, session: &Session, state: &mut StepState) -> StepResult {
        self.judge(session.capture(&self.prepare(session).await?, state.limit.deadline, None).await?, state)
    }

    /// As in KUTTL, the command's kubeconfig does not name the case's namespace.
    pub async fn prepare(&self, session: &Session) -> StepResult<Command> {
        let mut environment = session.environment("default").await?;
        environment.prepend_path(&self.bin)?;
        let mut words = match self.is_script() {
            true => vec!["/bin/sh".into(), "-c".into(), self.text().into()],
            false => split(self.text(), &environment)?,
        };
        if self.written.namespaced && !names_namespace(&words) {
            words.extend(["--namespace".into(), session.namespace.name().into()]);
        }
        let (program, arguments) = words.split_first().ok_or_else(|| Failure::new("there is no program to run"))?;
        let mut command = environment.command(program);
        command.current_dir(&self.dir).args(arguments);
        Ok(command)
    }

    async fn start_in_background(&self, command: &Command, session: &mut Session) -> StepResult {
        let program = self.text().split_whitespace().next().unwrap_or_default();
        let name = program.rsplit('/').next().unwrap_or_default();
        let log = match self.written.skip_log_output {
            true => LogPath { path: "/dev/null".into(), published: "/dev/null".into() },
            false => session.testbed.dirs.logs.new_log(name),
        };
        let tree = session.testbed.commands.logged(command, &log.path).await;
        let tree = tree.map_err(|cause| StepError::cannot_start(command, &cause))?;
        session.processes.add(Background::optional(name.to_owned(), log, tree));
        Ok(())
    }

    fn judge(&self, mut captured: Captured, state: &mut StepState) -> StepResult {
        if self.written.skip_log_output {
            captured.stdout.clear();
            captured.stderr.clear();
        }
        let output = CommandOutput { shown: self.text().to_owned(), captured };
        output.judge(&Expect::default(), Lists::default(), &Scope::default(), state).map(drop)
    }
}

fn split(text: &str, environment: &Environment) -> Result<Vec<String>, Box<Failure>> {
    let value_of = |name: &str| environment.get(name).map(|value| value.to_string_lossy().into_owned());
    let words = shell_words::split(&expand_variables(text, value_of));
    words.map_err(|cause| Failure::new(format!("cannot split it into words: {cause}")))
}

fn names_namespace(words: &[String]) -> bool {
    let mut flags = words.iter().take_while(|word| *word != "--");
    flags.any(|word| word.starts_with("-n") || word.split('=').next() == Some("--namespace"))
}
