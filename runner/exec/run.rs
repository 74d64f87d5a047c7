//! Runs a user's test command, and turns its JUnit files into findings.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use async_trait::async_trait;
use tokio::process::Command;

use super::{
    Exec, envtest,
    junit::{Case, CaseResult, Report, read_junit},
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

/// How the command ended.
struct Ended {
    /// What was wrong with that, if anything.
    problem: Option<String>,
    timed_out: bool,
    /// Whether it ran to its end, so that its reports are complete.
    is_complete: bool,
    machine_fault: Option<Fault>,
    output: String,
}

/// What the JUnit files say.
struct Reports {
    findings: Vec<RowResult>,
    /// What is wrong with a file, if anything is.
    unreadable: Option<String>,
    /// Whether a file counts more tests than it has.
    is_partial: bool,
}

#[async_trait]
impl Body for Exec {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        if let Some(reason) = envtest::lack(&self.env, &session.testbed) {
            return Err(NotPassed::Skipped(Rule::Lacking.skip(reason)));
        }
        let findings = session.processes.while_alive(self.findings(name, session)).await;
        session.processes.check_alive()?;
        findings.unwrap_or(Ok(Vec::new())).map_err(NotPassed::Fault)
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn starts_processes(&self) -> bool {
        true
    }

    fn named_paths(&self) -> Vec<PathBuf> {
        match self.words.last() {
            Some(script) if self.is_script => paths_in_script(script, &self.dir),
            _ => paths_in_words(self.words.clone(), &self.dir),
        }
    }
}

impl Exec {
    /// The finding named `own_row` is for the command itself.
    async fn findings(&self, own_row: &str, session: &Session) -> Result<Vec<RowResult>, Fault> {
        let [log, out] = session.testbed.dirs.logs.new_log_with_out(&self.name)?;
        let command = self.command(session, &out.path).await?;

        let _guard = match &self.turn {
            Some(lock) => Some(lock.lock().await),
            None => None,
        };
        let earlier = report_files(self, &out.path);
        let began = Instant::now();
        let Ended { problem, timed_out, is_complete, machine_fault, output } =
            self.wait(session, &command, &log.path).await;

        let mut files = report_files(self, &out.path);
        files.retain(|path, written| earlier.get(path) != Some(written));
        let Reports { mut findings, unreadable, is_partial } = read_all(self, files.keys(), &out);
        let has_failure = findings
            .iter()
            .any(|finding| matches!(finding.outcome, Err(NotPassed::Failed(_) | NotPassed::Fault(_))));
        let is_explained = is_complete && has_failure && unreadable.is_none() && !is_partial;
        let machine_fault = machine_fault
            .filter(|_| !is_explained)
            .map(|fault| fault.context(&self.name).with_log(log_tail(&log.path)));
        let missing = (files.is_empty() && !self.junit.is_empty()).then(|| {
            "it wrote no JUnit file that matches; write them to $KUBEMATRIX_OUT, or begin the pattern with ./"
                .to_owned()
        });
        let problem = [problem, unreadable]
            .into_iter()
            .flatten()
            .reduce(|ending, report| format!("{ending}, and {report}"));
        let outcome = match (machine_fault, problem.or(missing)) {
            (Some(fault), _) if findings.is_empty() => return Err(fault),
            (Some(fault), _) => Err(NotPassed::Fault(fault)),
            (None, Some(problem)) => {
                let mut failure = self.failure(problem, &output);
                failure.timed_out = timed_out;
                Err(failure.at(&Place::whole(log.published.display())))
            }
            (None, None) if findings.is_empty() && !self.junit.is_empty() => {
                Err(NotPassed::Skipped(Rule::NotRun.skip("it ran no tests")))
            }
            (None, None) => Ok(()),
        };
        let incidental = is_explained || (outcome.is_ok() && !findings.is_empty());
        findings.push(RowResult { incidental, ..RowResult::new(own_row, outcome, began.elapsed()) });
        // Any failure of a command may have been a time-out, so a stall of the server puts each in doubt.
        for finding in &mut findings {
            let Err(NotPassed::Failed(failure)) = &mut finding.outcome else { continue };
            failure.waited = Some(began.elapsed().max(SHORTEST_WAIT));
        }
        Ok(findings)
    }

    fn failure(&self, message: String, output: &str) -> Box<Failure> {
        Failure::new(message).with_exchange(Exchange::command(self.shown.clone(), clip(output)))
    }

    async fn command(&self, session: &Session, out: &Path) -> Result<Command, Fault> {
        let version = session.testbed.version().to_string();
        let mut words = self.words.iter().map(|word| match self.is_script {
            true => word.clone(),
            false => word.replace("{version}", &version).replace("{out}", &out.to_string_lossy()),
        });
        let mut environment = session.environment("default").await?;
        environment.set("NAMESPACE", "default");
        environment.set("KUBEMATRIX_OUT", out);
        envtest::prepare(&mut environment, &session.testbed)?;
        let mut command = environment.command(words.next().unwrap_or_default());
        command.current_dir(&self.dir).args(words).envs(&self.env);
        Ok(command)
    }

    async fn wait(&self, session: &Session, command: &Command, log: &Path) -> Ended {
        let _ = session.testbed.command_log.set(log.to_owned());
        let captured = match session
            .testbed
            .commands
            .capture(command, Limit::after(self.timeout).deadline, Some(log))
            .await
        {
            Ok(captured) => captured,
            Err(cause) => {
                let problem = Some(format!("cannot start it: {cause}"));
                let machine_fault = machine::fault_of_start(command.as_std().get_program(), &cause);
                return Ended { problem, timed_out: false, is_complete: false, machine_fault, output: String::new() };
            }
        };
        let problem = match captured.status {
            None => Some(format!("timed out after {}", self.timeout)),
            Some(status) => (!status.success()).then(|| describe_exit(status)),
        };
        let output = captured.text();
        Ended {
            machine_fault: machine::fault_of_exit(&captured)
                .or_else(|| problem.as_ref().and(envtest::fault_in(&output, &self.dir))),
            problem,
            timed_out: captured.status.is_none(),
            is_complete: captured.is_complete(),
            output,
        }
    }
}

/// The files that match, each with the time at which it was last written.
fn report_files(exec: &Exec, out: &Path) -> BTreeMap<PathBuf, Option<SystemTime>> {
    let matches = exec.junit.iter().filter_map(|pattern| {
        let base = if pattern.is_shared() { &exec.dir } else { out };
        let whole = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&pattern.0);
        glob::glob(&whole.to_string_lossy()).ok()
    });
    let files = matches.flatten().flatten().filter(|path| path.is_file());
    files
        .map(|path| (path.clone(), path.metadata().and_then(|about| about.modified()).ok()))
        .collect()
}

fn read_all<'a>(exec: &Exec, files: impl Iterator<Item = &'a PathBuf>, out: &LogPath) -> Reports {
    let mut reports = Reports { findings: Vec::new(), unreadable: None, is_partial: false };
    let mut rows = BTreeMap::new();
    for file in files {
        let report = fs::read(file).map_err(|cause| cause.to_string()).and_then(|bytes| read_junit(&bytes));
        let file = out.published_path(file);
        let Report { cases, is_partial } = report.unwrap_or_else(|cause| {
            reports.unreadable = Some(format!("{} is not JUnit: {cause}", file.display()));
            Report::default()
        });
        reports.is_partial |= is_partial;
        for Case { name, took, result } in cases {
            secrets::note_reported_name(&name);
            let passed_by = (result == CaseResult::Flaky).then_some(Rule::PassedOnRetry);
            let outcome = match result {
                CaseResult::Passed | CaseResult::Flaky => Ok(()),
                CaseResult::Skipped(reason) => Err(NotPassed::Skipped(Rule::NotRun.skip(reason))),
                CaseResult::Failed { message, details } => {
                    match envtest::fault_in(&format!("{message}\n{details}"), &exec.dir) {
                        Some(fault) => Err(NotPassed::Fault(fault.with_log(Some(clip(&details))))),
                        None => Err(exec.failure(message, &details).at(&Place::whole(file.display()))),
                    }
                }
            };
            let new = RowResult { passed_by, ..RowResult::new(&name, outcome, took) };
            let row = *rows.entry(name).or_insert(reports.findings.len());
            // Of two cases of one name the worse stands. Two failures both do, since a mark may explain only one.
            match (reports.findings.get_mut(row), &new.outcome) {
                (Some(_), Err(NotPassed::Skipped(_))) => {}
                (Some(old), _) if matches!(old.outcome, Err(NotPassed::Skipped(_))) => *old = new,
                (Some(_), Ok(())) => {}
                (Some(old), _) if old.outcome.is_ok() => *old = new,
                _ => reports.findings.push(new),
            }
        }
    }
    reports
}
