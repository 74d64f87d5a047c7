//! One `helm install` or `helm upgrade`, through the relay.

use std::time::Duration;

use super::{
    Chart, Operation, error_of,
    watch::{Cause, Stop, Watch},
};
use crate::{
    api::Resource,
    host::Instant,
    install::{
        Installer, Row,
        pods::State,
        relay::{Ended, Key, Log, Relay, Webhooks},
    },
    judge::Rule,
    model::Fault,
    results::{Exchange, clip},
    session::{Failure, NAMESPACES},
};

/// helm's own time-out is for each hook, so this is only for a helm that hangs.
const RUN_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// One run of helm.
pub(super) struct HelmCommand<'a> {
    pub chart: &'a Chart,
    pub namespace: &'a str,
    pub operation: Operation,
    /// A hook's Pod needs a node, and on an existing cluster it could wait for ever for something that was skipped.
    pub runs_hooks: bool,
    pub log: Log,
    pub watch: Watch,
    pub ending: Ending,
    /// About the chart as a whole.
    pub warnings: Vec<String>,
}

pub(super) enum Ending {
    Succeeded,
    /// It `is_late` if its time limit had passed.
    Failed {
        error: String,
        stderr: String,
        is_late: bool,
    },
    Aborted(Stop),
}

impl Installer<'_> {
    pub(super) async fn start_helm<'a>(
        &mut self,
        chart: &'a Chart,
        namespace: &'a str,
        operation: Operation,
    ) -> Result<HelmCommand<'a>, Fault> {
        self.until_schemas_are_current().await?;
        let session = &*self.session;
        let runs_hooks = session.testbed.capabilities.runs_hooks();
        // Elsewhere helm would also wait for what only a running operator does.
        let waits = self.options.wait && session.testbed.capabilities.runs_backends();
        let existing = session.api().get(Resource::item_in(NAMESPACES, namespace)).await?;
        let is_new = existing.is_not_found();
        if !is_new {
            session.namespace.prepare_other(&session.testbed, namespace).await?;
        }
        let switches = [("--no-hooks", !runs_hooks), ("--wait", waits), ("--create-namespace", is_new)];
        let mut flags: Vec<String> =
            switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| (*flag).to_owned()).collect();
        flags.push(format!("--timeout={}ms", self.options.timeout.0.as_millis()));
        let mut helm = chart.command(operation.verb(), namespace, &flags);
        let relay = Relay::new(session);
        let mut watch = Watch::default();
        let mut warnings = Vec::new();
        let watcher = watch.run(self, chart, &relay, waits);
        let began = Instant::now();
        let ending = match relay
            .run(
                &mut helm,
                namespace,
                Webhooks::DisarmThoseWithService { assumed: &self.inventory.assumed },
                RUN_LIMIT,
                watcher,
            )
            .await?
        {
            Ended::Aborted(stop) => Ending::Aborted(stop),
            Ended::Exited(captured) => {
                let errors = chart.errors(&captured.stderr);
                let unknown = errors
                    .lines()
                    .filter_map(|line| line.find("skipping unknown hook").map(|start| &line[start..]));
                warnings.extend(unknown.map(|said| format!("helm leaves an object out: {}", said.replace('"', ""))));
                match captured.status.is_some_and(|status| status.success()) {
                    true => Ending::Succeeded,
                    false => Ending::Failed {
                        error: error_of(&errors),
                        stderr: clip(&errors),
                        is_late: began.elapsed() >= self.options.timeout.0,
                    },
                }
            }
        };
        Ok(HelmCommand { chart, namespace, operation, runs_hooks, log: relay.into_log(), watch, ending, warnings })
    }
}

impl HelmCommand<'_> {
    pub fn failure(&self, message: String) -> Box<Failure> {
        let Ending::Failed { stderr, is_late, .. } = &self.ending else { return Failure::new(message) };
        let request = format!("helm {} {} {}", self.operation.verb(), self.chart.release, self.chart.path.display());
        Box::new(Failure { message, timed_out: *is_late, ..Failure::default() })
            .with_exchange(Exchange::command(request, stderr.clone()))
    }

    /// Adds what was seen while helm waited for the row's object. Gives whether that wait is why helm did not succeed.
    pub fn explain_wait(&self, key: &Key, row: &mut Row) -> bool {
        let tracked = self.watch.workloads.iter().rfind(|(own, _)| own == key).map(|(_, tracked)| tracked);
        for note in tracked.iter().flat_map(|tracked| &tracked.notes) {
            row.finding.passed_by = Some(Rule::AssumedPresent);
            row.note(&format!("not exercised: {note}"));
        }
        match (&self.ending, tracked.map(|tracked| &tracked.state)) {
            (Ending::Aborted(Stop { key: own, cause: Cause::Never(reason) }), _) if own == key => {
                row.fail(Failure::new(format!("helm would wait for it in vain: {reason}")));
            }
            (Ending::Aborted(Stop { key: own, cause: Cause::NotExercised(reason) }), _) if own == key => {
                row.skip(reason.clone())
            }
            (Ending::Failed { is_late: true, .. }, Some(State::Pending(reason))) => {
                row.fail(self.failure(format!("helm gave up waiting for it: {reason}")));
            }
            _ => return false,
        }
        true
    }
}
