//! Runs `chainsaw test` for one test.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use http::StatusCode;
use tokio::process::Command;

use super::report::{Awaited, ChainsawOutcome, TestFailure};
use crate::{
    host::{Instant, describe_exit, random_name},
    judge::Rule,
    model::{Fault, FaultContext, Place, Timeout},
    results::{Exchange, clip},
    session::{
        Failure, Limit, NotPassed, PodHistory, RowResult, RunnableStep, Session, Source, StepError, StepState, Timing,
        machine, run_step,
    },
    suite::Body,
};

/// What the runs of one suite's tests share.
pub(super) struct Invocation {
    pub dir: PathBuf,
    pub args: Vec<OsString>,
}

pub(super) struct ChainsawTest {
    pub name: String,
    /// Relative to the invocation's directory.
    pub dir: PathBuf,
    pub place: Place,
    pub invocation: Arc<Invocation>,
}

#[async_trait]
impl Body for ChainsawTest {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        if session.tenant.is_some() {
            return Err(NotPassed::Skipped(
                Rule::Lacking.skip("Chainsaw makes its own namespaces, which a tenant may not"),
            ));
        }
        let began = Instant::now();
        // Chainsaw applies its own time-out to each operation.
        let outcome = run_step(session, self, Limit::after(Timeout::LONGEST)).await;
        Ok(vec![RowResult::new(name, outcome, began.elapsed())])
    }

    fn runs_commands(&self) -> bool {
        true
    }

    fn runs_chainsaw(&self) -> bool {
        true
    }
}

#[async_trait]
impl RunnableStep for ChainsawTest {
    fn place(&self) -> &Place {
        &self.place
    }

    fn timing(&self) -> Timing {
        Timing::SelfTimed
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError> {
        "chainsaw".clone_into(&mut state.activity);
        let report = session.testbed.dirs.scratch.join(random_name("chainsaw-") + ".json");
        let command = self.command(session, &report).await?;
        let log = session.testbed.dirs.logs.new_log(&format!("chainsaw-{}", self.name)).path;
        let (pods, _watching) = PodHistory::start(session);
        let captured = session.capture(&command, state.limit.deadline, Some(&log)).await?;
        // Chainsaw prints backspaces over the file name that Go's test runner puts before each line.
        let output = console::strip_ansi_codes(&captured.text()).replace('\u{8}', "");
        fs::write(&log, &output).doing(format_args!("write {}", log.display()))?;

        let Some(status) = captured.status else { return Err(StepError::TimedOut) };
        let failed = match ChainsawOutcome::read(&output, status.success(), &fs::read(&report).unwrap_or_default()) {
            Some(ChainsawOutcome::Passed) => return Ok(()),
            Some(ChainsawOutcome::NotRun) => {
                return Err(StepError::Skipped(Rule::NotRun.skip("Chainsaw did not run it")));
            }
            Some(ChainsawOutcome::Failed(failed)) => failed,
            None => {
                let (exit, last_line) = (describe_exit(status), captured.last_line().unwrap_or_default());
                let unusable =
                    Fault::exited(format!("chainsaw {exit} with no verdict on {}: {last_line}", self.place.file));
                return Err(machine::fault_of_exit(&captured).unwrap_or(unusable).with_log(Some(clip(&output))).into());
            }
        };
        state.activity.clone_from(&failed.operation);
        let exchange = Exchange::command(format!("chainsaw test {}", self.dir.display()), clip(&failed.output));
        let mut failure = to_failure(failed, session).await?.with_exchange(exchange);
        failure.pod_history = Some(pods);
        failure.machine_fault = machine::fault_of_exit(&captured);
        Err(failure.into())
    }
}

impl ChainsawTest {
    /// The name that Chainsaw gives the test with `--full-name`.
    pub fn full_name(&self) -> String {
        format!("{}[{}]", self.dir.display(), self.name)
    }

    async fn command(&self, session: &Session, report: &Path) -> Result<Command, Fault> {
        // Chainsaw also finds the tests in subdirectories. Go's test runner numbers a test's later scenarios.
        let levels: Vec<String> = self.full_name().split('/').map(regex::escape).collect();
        let only = format!(r"--include-test-regex=^chainsaw$/^{}(#\d+)?$", levels.join("$/^"));
        let mut command = session.environment("default").await?.command("chainsaw");
        command.current_dir(&self.invocation.dir).env_remove("PWD");
        command.arg("test").args(&self.invocation.args);
        command.args(["--no-color", "--fail-fast=false", "--full-name", "--exclude-test-regex=", &only]);
        command.args(["--report-format=JSON", "--report-path=", "--report-name"]).arg(report);
        command.args(session.testbed.rig().map(|_| "--skip-delete"));
        command.arg("--").arg(&self.dir);
        Ok(command)
    }
}

/// Records what Chainsaw waited for, so that a wait for a Pod that could never run does not count as a failure.
async fn to_failure(failed: TestFailure, session: &Session) -> Result<Box<Failure>, Fault> {
    let TestFailure { message, awaited, .. } = failed;
    let timed_out = matches!(awaited, Some(Awaited::Object { .. } | Awaited::Other));
    let mut failure = Box::new(Failure { message, timed_out, ..Failure::default() });
    match awaited {
        Some(Awaited::Object { object, fields }) => {
            let resource = session.api().locate(&object, "").await?;
            let path = object.name().map_or(resource.collection.clone(), |name| resource.item(name));
            let status = if fields.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
            failure.source = Source::Server { path, status };
            failure.expressions = fields;
        }
        Some(Awaited::Command) => failure.source = Source::Command,
        Some(Awaited::Other) | None => {}
    }
    Ok(failure)
}
