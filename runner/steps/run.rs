//! The `run` step.

use std::{
    collections::BTreeMap, fmt, os::unix::process::ExitStatusExt, path::PathBuf, process::ExitStatus, sync::Arc,
};

use serde_json::Value;

use super::{Step, script};
use crate::{
    expression::{Scope, Text},
    host::{Captured, describe_exit, random_name},
    input::{paths_in_script, paths_in_words},
    matching::{Answer, Expect, Lists},
    results::{Exchange, clip},
    session::{Failure, Session, Source, StepError, StepState, machine},
};

#[derive(Debug, Clone)]
pub struct Command {
    pub line: CommandLine,
    pub dir: PathBuf,
    pub env: BTreeMap<String, Text>,
}

#[derive(Debug, Clone)]
pub enum CommandLine {
    Shell(Text),
    Words(Vec<Text>),
}

/// A command that has ended, or whose time has run out.
pub struct CommandOutput {
    /// The command as it was written.
    pub shown: String,
    pub captured: Captured,
}

impl Command {
    pub(super) async fn run(
        &self,
        step: &Step,
        session: &Session,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        let mut process = self.prepare(session, &session.scope).await?;
        if let Some(actor) = step.actor(session)? {
            let kubeconfig = session.testbed.dirs.scratch.join(random_name("kubeconfig-"));
            session
                .access(None)
                .await?
                .acting_as(&actor)
                .write(&kubeconfig, session.namespace.name())?;
            process.env("KUBECONFIG", kubeconfig);
        }
        let shown = self.line.to_string();
        state.activity = CommandOutput::activity(&shown);
        let captured = session.capture(&process, state.limit.deadline, None).await?;
        CommandOutput { shown, captured }.judge(&step.expect, step.lists, &session.scope, state)
    }

    pub(super) async fn prepare(&self, session: &Session, scope: &Scope) -> Result<tokio::process::Command, StepError> {
        let (words, values) = match &self.line {
            CommandLine::Shell(text) => {
                let script = script::script(text, scope)?;
                (vec!["/bin/sh".into(), "-ec".into(), script.text], script.env)
            }
            CommandLine::Words(texts) => {
                let words = texts.iter().map(|text| text.render(scope));
                (words.collect::<Result<Vec<_>, _>>()?, Vec::new())
            }
        };
        let (program, arguments) = words.split_first().ok_or_else(|| Failure::new("there is no program to run"))?;
        let mut process = session.environment(session.namespace.name()).await?.command(program);
        process.current_dir(&self.dir).args(arguments).envs(values);
        for (name, value) in &self.env {
            process.env(name, value.render(scope)?);
        }
        Ok(process)
    }

    /// The files and directories that it names.
    pub fn named_paths(&self) -> Vec<PathBuf> {
        match &self.line {
            CommandLine::Shell(text) => paths_in_script(&text.to_string(), &self.dir),
            CommandLine::Words(words) => paths_in_words(words.iter().map(ToString::to_string), &self.dir),
        }
    }
}

impl CommandOutput {
    /// How a failure's message names the step.
    pub fn activity(shown: &str) -> String {
        format!("run `{}`", shown.lines().next().unwrap_or_default())
    }

    /// Gives its standard output, as JSON if it is a mapping or a list.
    pub fn judge(
        &self,
        expect: &Expect,
        lists: Lists,
        scope: &Scope,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        let Some(status) = self.captured.status else {
            state
                .last_failure
                .get_or_insert_with(|| self.shown_with(Failure::new("it was still running")));
            return Err(StepError::TimedOut);
        };
        if self.captured.truncated && expect.reads_output() {
            return Err(self.shown_with(Failure::new("its output is too long to be checked")).into());
        }
        let answer = self.answer(status);
        let Err(mismatch) = expect.judge(&answer, lists, scope) else { return Ok(answer.body) };
        Err(self.shown_with(mismatch.into()).into())
    }

    fn answer(&self, status: ExitStatus) -> Answer {
        let output = self.captured.text();
        let stdout = String::from_utf8_lossy(&self.captured.stdout);
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        let outcome = match self.captured.last_line() {
            Some(last_line) => format!("exit code {code}: {last_line}"),
            None => format!("exit code {code}"),
        };
        let body = match serde_json::from_str(&stdout) {
            Ok(structure @ (Value::Object(_) | Value::Array(_))) => structure,
            _ => stdout.trim_end().into(),
        };
        Answer {
            status: u16::try_from(code).unwrap_or(1),
            succeeded: status.success(),
            outcome,
            message: output.trim().to_owned(),
            warnings: Vec::new(),
            body: Arc::new(body),
            raw: self.captured.stdout.clone().into(),
        }
    }

    fn shown_with(&self, mut failure: Box<Failure>) -> Box<Failure> {
        failure.source = Source::Command;
        failure.machine_fault = machine::fault_of_exit(&self.captured);
        let ended = self.captured.status.map_or_else(|| "was stopped".to_owned(), describe_exit);
        let answer = clip(&format!("{ended}\n{}", self.captured.text()));
        failure.with_exchange(Exchange::command(clip(&self.shown), answer))
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(text) => text.fmt(f),
            Self::Words(words) => match &words[..] {
                [shell, flag, script] if shell.as_literal() == Some("/bin/sh") && flag.as_literal() == Some("-c") => {
                    script.fmt(f)
                }
                _ => f.write_str(&shell_words::join(words.iter().map(ToString::to_string))),
            },
        }
    }
}
