//! Runs a user's test command, and turns its JUnit files into rows.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use async_trait::async_trait;
use tokio::process::Command;

use super::{
    DEFAULT_TIMEOUT, Exec, GoPackage, Script, envtest,
    junit::{Case, CaseResult, JunitFile, read_junit},
};
use crate::{
    host::{Instant, LogPath, describe_exit, log_tail},
    input::{paths_in_script, paths_in_words},
    judge::Rule,
    model::{Fault, Place},
    results::{Exchange, clip},
    secrets,
    session::{Failure, Limit, NotPassed, RowResult, SHORTEST_WAIT, Session, machine},
    suite::Body,
};

#[derive(Default)]
struct CommandEnd {
    /// Why the command did not succeed.
    problem: Option<String>,
    timed_out: bool,
    /// Whether the command ran to its end, so that its reports are complete.
    is_complete: bool,
    machine_fault: Option<Fault>,
    output: String,
}

/// What the JUnit files say.
#[derive(Default)]
struct JunitRows {
    rows: Vec<RowResult>,
    /// What is wrong with a file, if anything is.
    unreadable: Option<String>,
    /// Whether a file counts more tests than it has.
    is_partial: bool,
}

#[async_trait]
impl Body for Exec {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        if let Some(reason) = self.skip_reason(&session.testbed).await {
            return Err(NotPassed::Skipped(Rule::Lacking.skip(reason)));
        }
        let rows = session.processes.while_alive(self.run_command(name, session)).await;
        session.processes.check_alive()?;
        rows.unwrap_or(Ok(Vec::new())).map_err(NotPassed::Fault)
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn starts_processes(&self) -> bool {
        true
    }

    async fn has_own_control_plane(&self) -> bool {
        self.only_uses_envtest().await
    }

    fn named_paths(&self) -> Vec<PathBuf> {
        match &self.entry.run {
            Script::Shell(script) => paths_in_script(script, &self.dir),
            Script::Words(words) => paths_in_words(words.clone(), &self.dir),
        }
    }
}

impl Exec {
    /// The row named `own_row` is for the command itself.
    async fn run_command(&self, own_row: &str, session: &Session) -> Result<Vec<RowResult>, Fault> {
        let [log, out] = session.testbed.dirs.logs.new_log_with_out(&self.entry.name)?;
        let command = self.command(session, &out.path).await?;

        let _guard = if self.shares_files().await { Some(self.lock.lock().await) } else { None };
        let earlier = junit_files(self, &out.path);
        let began = Instant::now();
        let CommandEnd { problem, timed_out, is_complete, machine_fault, output } =
            self.wait(session, &command, &log.path).await;

        let mut files = junit_files(self, &out.path);
        files.retain(|path, written| earlier.get(path) != Some(written));
        let JunitRows { mut rows, unreadable, is_partial } = read_all(self, files.keys(), &out, self.go_tests().await);
        let has_failure = rows
            .iter()
            .any(|row| matches!(row.outcome, Err(NotPassed::Failed(_) | NotPassed::Fault(_))));
        // A failed test in complete reports explains why the command failed.
        let is_explained = is_complete && has_failure && unreadable.is_none() && !is_partial;
        let machine_fault = machine_fault
            .filter(|_| !is_explained)
            .map(|fault| fault.context(&self.entry.name).with_log(log_tail(&log.path)));
        let expects_junit = !self.entry.junit.0.is_empty();
        let missing = (files.is_empty() && expects_junit).then(|| {
            "it wrote no JUnit file that matches; write them to $KUBEMATRIX_OUT, or begin the pattern with ./"
                .to_owned()
        });
        let problem = [problem, unreadable].into_iter().flatten().reduce(|a, b| format!("{a}, and {b}"));
        let outcome = match (machine_fault, problem.or(missing)) {
            (Some(fault), _) if rows.is_empty() => return Err(fault),
            (Some(fault), _) => Err(NotPassed::Fault(fault)),
            (None, Some(problem)) => {
                let mut failure = self.failure(problem, &output);
                failure.timed_out = timed_out;
                Err(failure.at(&Place::whole(log.published.display())))
            }
            (None, None) if rows.is_empty() && expects_junit => {
                Err(NotPassed::Skipped(Rule::NotRun.skip("it ran no tests")))
            }
            (None, None) => Ok(()),
        };
        let incidental = is_explained || (outcome.is_ok() && !rows.is_empty());
        rows.push(RowResult { incidental, ..RowResult::new(own_row, outcome, began.elapsed()) });
        // Any failure of a command may have been a time-out, so a stall of the server puts each in doubt.
        for row in &mut rows {
            let Err(NotPassed::Failed(failure)) = &mut row.outcome else { continue };
            failure.waited = Some(began.elapsed().max(SHORTEST_WAIT));
        }
        Ok(rows)
    }

    fn failure(&self, message: String, output: &str) -> Box<Failure> {
        Failure::new(message).with_exchange(Exchange::command(self.shown.clone(), clip(output)))
    }

    async fn command(&self, session: &Session, out: &Path) -> Result<Command, Fault> {
        let version = session.testbed.version().to_string();
        let expand = |word: &String| word.replace("{version}", &version).replace("{out}", &out.to_string_lossy());
        let words = match &self.entry.run {
            Script::Shell(script) => vec!["/bin/sh".into(), "-ec".into(), script.clone()],
            Script::Words(words) => words.iter().map(expand).collect(),
        };
        let mut environment = session.environment("default").await?;
        environment.set("NAMESPACE", session.usable_namespace("default"));
        environment.set("KUBEMATRIX_OUT", out);
        envtest::prepare(&mut environment, &session.testbed)?;
        let mut command = environment.command(words.first().map_or("", String::as_str));
        command.current_dir(&self.dir).args(words.iter().skip(1)).envs(&self.entry.env);
        Ok(command)
    }

    async fn wait(&self, session: &Session, command: &Command, log: &Path) -> CommandEnd {
        let _ = session.testbed.command_log.set(log.to_owned());
        let timeout = self.entry.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let deadline = Limit::after(timeout).deadline;
        let captured = match session.testbed.commands.capture(command, deadline, Some(log)).await {
            Ok(captured) => captured,
            Err(cause) => {
                let problem = Some(format!("cannot start it: {cause}"));
                let machine_fault = machine::fault_of_start(command.as_std().get_program(), &cause);
                return CommandEnd { problem, machine_fault, ..CommandEnd::default() };
            }
        };
        let problem = match captured.status {
            None => Some(format!("timed out after {timeout}")),
            Some(status) => (!status.success()).then(|| describe_exit(status)),
        };
        let (output, packages) = (captured.text(), self.go_tests().await);
        CommandEnd {
            machine_fault: machine::fault_of_exit(&captured)
                .or_else(|| problem.as_ref().and(envtest::start_fault(&output, packages))),
            problem,
            timed_out: captured.status.is_none(),
            is_complete: captured.is_complete(),
            output,
        }
    }
}

/// The JUnit files that match the patterns, each with the time at which it was last written.
fn junit_files(exec: &Exec, out: &Path) -> BTreeMap<PathBuf, Option<SystemTime>> {
    let matches = exec.entry.junit.0.iter().filter_map(|pattern| {
        let base = if pattern.is_shared() { &exec.dir } else { out };
        let whole = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&pattern.0);
        glob::glob(&whole.to_string_lossy()).ok()
    });
    let files = matches.flatten().flatten().filter(|path| path.is_file());
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    files.map(|path| (path.clone(), modified(&path))).collect()
}

fn read_all<'a>(
    exec: &Exec,
    files: impl Iterator<Item = &'a PathBuf>,
    out: &LogPath,
    packages: &[GoPackage],
) -> JunitRows {
    let mut reports = JunitRows::default();
    let mut index_by_name = BTreeMap::new();
    for file in files {
        let report = fs::read(file).map_err(|cause| cause.to_string()).and_then(|bytes| read_junit(&bytes));
        let file = out.published_path(file);
        let JunitFile { cases, is_partial } = report.unwrap_or_else(|cause| {
            reports.unreadable = Some(format!("{} is not JUnit: {cause}", file.display()));
            JunitFile::default()
        });
        reports.is_partial |= is_partial;
        for Case { name, took, result } in cases {
            secrets::note_reported_name(&name);
            let passed_by = (result == CaseResult::Flaky).then_some(Rule::PassedOnRetry);
            let outcome = match result {
                CaseResult::Passed | CaseResult::Flaky => Ok(()),
                CaseResult::Skipped(reason) => Err(NotPassed::Skipped(Rule::NotRun.skip(reason))),
                CaseResult::Failed { message, details } => {
                    match envtest::start_fault(&format!("{message}\n{details}"), packages) {
                        Some(fault) => Err(NotPassed::Fault(fault.with_log(Some(clip(&details))))),
                        None => Err(exec.failure(message, &details).at(&Place::whole(file.display()))),
                    }
                }
            };
            let new = RowResult { passed_by, ..RowResult::new(&name, outcome, took) };
            let index = *index_by_name.entry(name).or_insert(reports.rows.len());
            // Of two cases with one name, the worse is kept. Two failures both are: a mark may explain only one.
            match (reports.rows.get_mut(index), &new.outcome) {
                (Some(_), Err(NotPassed::Skipped(_))) => {}
                (Some(old), _) if matches!(old.outcome, Err(NotPassed::Skipped(_))) => *old = new,
                (Some(_), Ok(())) => {}
                (Some(old), _) if old.outcome.is_ok() => *old = new,
                _ => reports.rows.push(new),
            }
        }
    }
    reports
}
