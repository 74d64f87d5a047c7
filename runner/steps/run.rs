//! The `run` step.

use std::{
    collections::BTreeMap, fmt, os::unix::process::ExitStatusExt, path::PathBuf, process::ExitStatus, sync::Arc,
};

use itertools::Itertools;
use serde_json::Value;
use tokio::process::Command;

use super::{Saved, Step, StepResult, script::interpolate};
use crate::{
    expression::{Scope, Text, Texts},
    host::{Captured, describe_exit, random_name},
    input::{paths_in_script, paths_in_words},
    matching::{Answer, Expect, Lists},
    results::{Exchange, clip},
    session::{Failure, Session, Source, StepError, StepState, machine},
};

pub struct UserCommand {
    pub line: CommandLine,
    pub dir: PathBuf,
    pub env: Texts,
}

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

impl UserCommand {
    pub(super) async fn run(&self, step: &Step, session: &Session, state: &mut StepState) -> StepResult<Saved> {
        let mut process = self.prepare(session, &session.scope, &[]).await?;
        if let Some(actor) = step.actor(session)? {
            let kubeconfig = session.testbed.dirs.scratch.join(random_name("kubeconfig-"));
            session.access_as(&actor).await?.write(&kubeconfig, session.namespace.name())?;
            process.env("KUBECONFIG", kubeconfig);
        }
        let shown = self.line.to_string();
        state.activity = CommandOutput::activity(&shown);
        let captured = session.capture(&process, state.limit.deadline, None).await?;
        CommandOutput { shown, captured }.judge(&step.expect, step.lists, &session.scope, state)
    }

    /// `more` follows the command's own arguments. A script gets them at its end, unless it places `$@` itself.
    pub(super) async fn prepare(&self, session: &Session, scope: &Scope, more: &[String]) -> StepResult<Command> {
        let render = |text: &Text| text.render(scope);
        let (words, values) = match &self.line {
            CommandLine::Shell(text) => {
                let (mut script, values) = interpolate(text, scope)?;
                if !more.is_empty() && !script.contains("$@") {
                    script = format!("{} \"$@\"", script.trim_end());
                }
                (vec!["/bin/sh".into(), "-ec".into(), script, "sh".into()], values)
            }
            CommandLine::Words(texts) => (texts.iter().map(render).try_collect()?, BTreeMap::new()),
        };
        let (program, arguments) = words.split_first().ok_or_else(|| Failure::new("there is no program to run"))?;
        let mut process = session.environment(session.namespace.name()).await?.command(program);
        process.current_dir(&self.dir).args(arguments).args(more).envs(values);
        for (name, value) in &self.env {
            process.env(name, render(value)?);
        }
        Ok(process)
    }

    /// The files and directories that the command line names.
    pub fn named_paths(&self) -> Vec<PathBuf> {
        match &self.line {
            CommandLine::Shell(text) => paths_in_script(&text.to_string(), &self.dir),
            CommandLine::Words(words) => paths_in_words(words.iter().map(ToString::to_string), &self.dir),
        }
    }
}

impl CommandLine {
    pub fn texts(&self) -> &[Text] {
        match self {
            Self::Shell(text) => std::slice::from_ref(text),
            Self::Words(words) => words,
        }
    }
}

impl CommandOutput {
    /// How a failure's message names the step.
    pub fn activity(shown: &str) -> String {
        format!("run `{}`", shown.lines().next().unwrap_or_default())
    }

    /// Gives the standard output, as JSON if that is a mapping or a list.
    pub fn judge(&self, expect: &Expect, lists: Lists, scope: &Scope, state: &mut StepState) -> StepResult<Saved> {
        let Some(status) = self.captured.status else {
            let still_running = || self.attach_to(Failure::new("it was still running"));
            state.last_failure.get_or_insert_with(still_running);
            return Err(StepError::TimedOut);
        };
        if self.captured.truncated && expect.reads_output() {
            return Err(self.attach_to(Failure::new("its output is too long to be checked")).into());
        }
        let answer = self.answer(status);
        let Err(mismatch) = expect.judge(&answer, lists, scope) else { return Ok(answer.body) };
        Err(self.attach_to(mismatch.into()).into())
    }

    fn answer(&self, status: ExitStatus) -> Answer {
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
            message: self.captured.text().trim().to_owned(),
            warnings: Vec::new(),
            body: Arc::new(body),
            raw: self.captured.stdout.clone().into(),
        }
    }

    fn attach_to(&self, mut failure: Box<Failure>) -> Box<Failure> {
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
