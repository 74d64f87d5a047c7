//! The `run` step.

use std::{env, os::unix::process::ExitStatusExt, path::Path, sync::Arc};

use serde_json::Value;
use tokio::process;

use super::{
    Folders, Session,
    expect::Answer,
    miss::{Halt, Miss},
    shell,
};
use crate::{
    expression::Scope,
    fault::{Doing, Fault},
    host::{Captured, Process, describe_exit},
    results::{Exchange, clip},
    suite::{Command, CommandLine, Step},
};

impl Session {
    pub(super) async fn command(&mut self, step: &Step, command: &Command) -> Result<Arc<Value>, Halt> {
        let (mut process, shown) = self.prepare(command, &self.scope)?;
        self.doing = format!("run `{}`", shown.lines().next().unwrap_or_default());
        let program = process.as_std().get_program().to_string_lossy().into_owned();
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

    /// Also gives the command as it was written.
    pub(super) fn prepare(&self, command: &Command, scope: &Scope) -> Result<(process::Command, String), Halt> {
        let (words, env, shown) = match &command.line {
            CommandLine::Shell(text) => {
                let script = shell::script(text, scope)?;
                (vec!["/bin/sh".into(), "-ec".into(), script.text], script.env, text.to_string())
            }
            CommandLine::Words(texts) => {
                let words = texts.iter().map(|text| text.render(scope)).collect::<Result<Vec<_>, _>>()?;
                (words, Vec::new(), shell_words::join(texts.iter().map(ToString::to_string)))
            }
        };
        let (program, arguments) = words.split_first().ok_or_else(|| Miss::new("there is no program to run"))?;
        let mut process = self.command_for(program, &command.folder, self.namespace.name())?;
        process.args(arguments).envs(env);
        for (name, value) in &command.env {
            process.env(name, value.render(scope)?);
        }
        Ok((process, shown))
    }

    /// A command with the cluster in its environment.
    pub(super) fn command_for(&self, program: &str, folder: &Path, namespace: &str) -> Result<process::Command, Fault> {
        let Folders { scratch, programs, .. } = &self.stage.folders;
        let kubeconfig = scratch.join(format!("{}.kubeconfig", self.namespace.name()));
        self.stage.api().access.write(&kubeconfig, namespace)?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths([programs.clone()].into_iter().chain(env::split_paths(&inherited))).doing("extend PATH")?;
        let mut command = process::Command::new(program);
        command.current_dir(folder).env("PATH", path).env("KUBECONFIG", kubeconfig).env("NAMESPACE", namespace);
        // kubectl would leave a folder in the user's home for each cluster's port.
        command.env("KUBECACHEDIR", scratch.join("kubectl"));
        command.env("KUBEMATRIX_VERSION", self.stage.version.release.to_string());
        Ok(command)
    }
}
