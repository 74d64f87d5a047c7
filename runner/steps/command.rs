//! The `run` step.

use std::{os::unix::process::ExitStatusExt, sync::Arc};

use serde_json::Value;

use super::{
    Session,
    expect::Answer,
    miss::{Halt, Miss},
    shell,
};
use crate::{
    host::{Captured, Process, describe_exit},
    results::{Exchange, clip},
    suite::{Command, CommandLine, Step},
};

impl Session {
    pub(super) async fn command(&mut self, step: &Step, command: &Command) -> Result<Arc<Value>, Halt> {
        let (words, env, shown) = match &command.line {
            CommandLine::Shell(text) => {
                let script = shell::script(text, &self.scope)?;
                (vec!["/bin/sh".into(), "-ec".into(), script.text], script.env, text.to_string())
            }
            CommandLine::Words(texts) => {
                let words = texts.iter().map(|text| text.render(&self.scope)).collect::<Result<Vec<_>, _>>()?;
                (words, Vec::new(), shell_words::join(texts.iter().map(ToString::to_string)))
            }
        };
        self.doing = format!("run `{}`", shown.lines().next().unwrap_or_default());
        let (program, arguments) = words.split_first().ok_or_else(|| Miss::new("there is no program to run"))?;

        let kubeconfig = self.stage.scratch.join(format!("{}.kubeconfig", self.namespace.name()));
        self.stage.api().access.write(&kubeconfig, self.namespace.name())?;
        let mut process = tokio::process::Command::new(program);
        process.args(arguments).current_dir(&command.folder).envs(env);
        process.env("KUBECONFIG", kubeconfig).env("NAMESPACE", self.namespace.name());
        process.env("KUBEMATRIX_VERSION", self.stage.version.release.to_string());
        for (name, value) in &command.env {
            process.env(name, value.render(&self.scope)?);
        }

        let captured = Process::capture(&mut process, self.deadline).await;
        let Captured { status, stdout, stderr, truncated } =
            captured.map_err(|cause| Miss::new(format!("cannot start `{program}`: {cause}")))?;
        let text = String::from_utf8_lossy(&stdout).into_owned();
        let output = format!("{text}{}", String::from_utf8_lossy(&stderr));
        let ended = status.map_or_else(|| "was stopped".to_owned(), describe_exit);
        let shown_with = |mut miss: Box<Miss>| {
            miss.exchange = Some(Exchange { request: clip(&shown), answer: clip(&format!("{ended}\n{output}")) });
            miss
        };
        let Some(status) = status else {
            self.last_miss.get_or_insert_with(|| shown_with(Miss::new("it was still running")));
            return Err(Halt::OutOfTime);
        };
        if truncated && step.expect.reads_output() {
            return Err(shown_with(Miss::new("its output is too long to be checked")).into());
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        let last_line = output.lines().rfind(|line| !line.trim().is_empty());
        let answer = Answer {
            status: u16::try_from(code).unwrap_or(1),
            succeeded: status.success(),
            outcome: last_line.map_or_else(|| format!("exit code {code}"), |line| format!("exit code {code}: {line}")),
            message: output.trim().to_owned(),
            warnings: Vec::new(),
            body: Arc::new(match serde_json::from_str(&text) {
                Ok(structure @ (Value::Object(_) | Value::Array(_))) => structure,
                _ => text.trim_end().into(),
            }),
            raw: stdout.into(),
        };
        step.expect.judge(&answer, step.lists, &self.scope).map_err(shown_with)?;
        Ok(answer.body)
    }
}
