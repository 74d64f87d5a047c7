//! The `run` step.

use std::{
    env,
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tokio::process;

use super::{
    Folders, Session,
    expect::Answer,
    miss::{Halt, Miss},
    shell,
};
use crate::{
    expression::{Scope, expand_variables},
    fault::{Doing, Fault},
    host::{Captured, Process, describe_exit, file_name_for},
    results::{Exchange, clip},
    suite::{Action, Command, CommandLine, KuttlManner, Step},
};

impl Session {
    pub(super) async fn command(&mut self, step: &Step, command: &Command) -> Result<Arc<Value>, Halt> {
        let (mut process, shown) = self.prepare(command, &self.scope)?;
        self.doing = format!("run `{}`", shown.lines().next().unwrap_or_default());
        let program = process.as_std().get_program().to_string_lossy().into_owned();
        let is = |flag: fn(&KuttlManner) -> bool| command.kuttl.as_ref().is_some_and(flag);
        if is(|manner| manner.background) {
            let name = shown.split_whitespace().next().and_then(|word| word.rsplit('/').next()).unwrap_or_default();
            let log = format!("{}-{}-{}", file_name_for(name), self.namespace.id(), self.processes.len());
            self.supervise(name, (!is(|manner| manner.quiet)).then_some(&log), process, false)?;
            return Ok(Arc::default());
        }
        let unstarted = |cause| Miss::new(format!("cannot start `{program}`: {cause}"));
        let linger = command.kuttl.is_some() && matches!(step.action, Action::Run(_));
        let mut running = Process::piped(&mut process).map_err(unstarted)?;
        let captured = running.finish(self.deadline, linger).await.map_err(unstarted)?;
        self.lingering.extend(linger.then_some(running));
        if is(|manner| manner.tolerant) {
            return Ok(Arc::default());
        }
        let output = if is(|manner| manner.quiet) { String::new() } else { captured.text() };
        let Captured { status, stdout, truncated, .. } = captured;
        let text = String::from_utf8_lossy(&stdout).into_owned();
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
        let manner = command.kuttl.as_ref();
        let (words, env) = match &command.line {
            CommandLine::Shell(text) => {
                let script = shell::script(text, scope)?;
                (vec!["/bin/sh".into(), "-ec".into(), script.text], script.env)
            }
            CommandLine::Words(texts) => {
                (texts.iter().map(|text| text.render(scope)).collect::<Result<Vec<_>, _>>()?, Vec::new())
            }
            CommandLine::Expanded { text, namespaced } => (self.expand(text, *namespaced, manner)?, Vec::new()),
        };
        let (program, arguments) = words.split_first().ok_or_else(|| Miss::new("there is no program to run"))?;
        let mut process = self.command_for(program, &command.folder, self.namespace.name(), manner)?;
        process.args(arguments).envs(env);
        for (name, value) in &command.env {
            process.env(name, value.render(scope)?);
        }
        Ok((process, command.line.to_string()))
    }

    fn expand(&self, text: &str, namespaced: bool, manner: Option<&KuttlManner>) -> Result<Vec<String>, Halt> {
        let own = self.environment(self.namespace.name(), manner)?;
        let value_of = |name: &str| {
            let value = own.iter().find(|(other, _)| *other == name).map(|(_, value)| value.clone());
            value.or_else(|| env::var_os(name)).map(|value| value.to_string_lossy().into_owned())
        };
        let words = shell_words::split(&expand_variables(text, value_of));
        let mut words = words.map_err(|cause| Miss::new(format!("cannot split it into words: {cause}")))?;
        let mut flags = words.iter().take_while(|word| *word != "--");
        if namespaced && !flags.any(|word| word.starts_with("-n") || word.split('=').next() == Some("--namespace")) {
            words.extend(["--namespace".into(), self.namespace.name().into()]);
        }
        Ok(words)
    }

    /// A command with the cluster in its environment.
    pub(super) fn command_for(
        &self,
        program: &str,
        folder: &Path,
        namespace: &str,
        manner: Option<&KuttlManner>,
    ) -> Result<process::Command, Fault> {
        let mut command = process::Command::new(program);
        command.current_dir(folder).envs(self.environment(namespace, manner)?);
        Ok(command)
    }

    /// It is written for the session's first command.
    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.stage.folders.scratch.join(format!("{}.kubeconfig", self.namespace.id()))
    }

    fn environment(&self, namespace: &str, manner: Option<&KuttlManner>) -> Result<[(&str, OsString); 5], Fault> {
        let Folders { scratch, programs, .. } = &self.stage.folders;
        let kubeconfig = self.kubeconfig();
        if !kubeconfig.exists() {
            self.stage.watch_secrets();
            self.stage.api().access.write(&kubeconfig, if manner.is_some() { "default" } else { namespace })?;
        }
        let inherited = env::var_os("PATH").unwrap_or_default();
        let first = manner.map(|manner| manner.bin.clone()).into_iter().chain([programs.clone()]);
        Ok([
            ("PATH", env::join_paths(first.chain(env::split_paths(&inherited))).doing("extend PATH")?),
            ("KUBECONFIG", kubeconfig.into()),
            ("NAMESPACE", namespace.into()),
            // kubectl would leave a folder in the user's home for each cluster's port.
            ("KUBECACHEDIR", scratch.join("kubectl").into()),
            ("KUBEMATRIX_VERSION", self.stage.version().to_string().into()),
        ])
    }
}
