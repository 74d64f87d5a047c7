//! One run of helm that changes a release, through the relay.

use std::time::Duration;

use super::{Chart, HelmVerb, error_of, watch::watch};
use crate::{
    api::Resource,
    host::Instant,
    install::{
        Installer, Row,
        pods::{PodsState, TrackedWorkload},
        relay::{ObjectKey, Relay, Webhooks, WriteLog},
    },
    judge::{Rule, Skip},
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
    pub verb: HelmVerb,
    /// A hook's Pod needs a node, and on an existing cluster it could wait for ever for something that was skipped.
    pub runs_hooks: bool,
    pub log: WriteLog,
    /// The workloads that helm has waited for.
    workloads: Vec<(ObjectKey, TrackedWorkload)>,
    pub ending: Ending,
    /// Warnings about the chart as a whole.
    pub warnings: Vec<String>,
}

/// How a run of helm ended. With `Stuck` and `NotExercised`, helm was stopped while it waited for that object.
/// `Stuck` means that a real cluster would keep helm waiting too.
pub(super) enum Ending {
    Succeeded,
    Failed { error: String, stderr: String, timed_out: bool },
    Stuck(ObjectKey, String),
    NotExercised(ObjectKey, Skip),
}

impl Installer<'_> {
    pub(super) async fn start_helm<'a>(
        &mut self,
        chart: &'a Chart,
        namespace: &'a str,
        verb: HelmVerb,
    ) -> Result<HelmCommand<'a>, Fault> {
        self.until_schemas_are_current().await?;
        let session = &*self.session;
        let runs_hooks = session.testbed.capabilities.runs_hooks();
        // Elsewhere helm would also wait for what only a running operator does.
        let deploys = matches!(verb, HelmVerb::Install | HelmVerb::Upgrade);
        let waits = deploys && self.options.wait && session.testbed.capabilities.runs_backends();
        let is_new = deploys && session.api().get(Resource::item_in(NAMESPACES, namespace)).await?.is_not_found();
        if deploys && !is_new {
            session.namespace.prepare_other(&session.testbed, namespace).await?;
        }
        let switches = [("--no-hooks", !runs_hooks), ("--wait", waits), ("--create-namespace", is_new)];
        let mut flags: Vec<String> =
            switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| (*flag).to_owned()).collect();
        flags.push(format!("--timeout={}ms", self.options.timeout.0.as_millis()));
        let command = if deploys { Chart::command } else { Chart::release_command };
        let mut helm = command(chart, &verb.to_string(), namespace, &flags);
        let relay = Relay::new(session, Webhooks::DisarmThoseWithService { assumed: &self.inventory.assumed });
        let (mut workloads, mut warnings) = (Vec::new(), Vec::new());
        let began = Instant::now();
        let run_to_end = async {
            let captured = relay.run(&mut helm, namespace, RUN_LIMIT).await?;
            let errors = chart.errors(&captured.stderr);
            let unknown = errors.lines().filter_map(|line| Some(&line[line.find("skipping unknown hook")?..]));
            warnings.extend(unknown.map(|said| format!("helm leaves an object out: {}", said.replace('"', ""))));
            let timed_out = began.elapsed() >= self.options.timeout.0;
            match captured.status.is_some_and(|status| status.success()) {
                true => Ok::<_, Fault>(Ending::Succeeded),
                false => Ok(Ending::Failed { error: error_of(&errors), stderr: clip(&errors), timed_out }),
            }
        };
        let ending = tokio::select! {
            ending = run_to_end => ending?,
            ending = watch(self, chart, verb, &relay, waits, &mut workloads) => ending?,
        };
        Ok(HelmCommand { chart, namespace, verb, runs_hooks, log: relay.log.into_inner(), workloads, ending, warnings })
    }
}

impl HelmCommand<'_> {
    pub fn failure(&self, message: String) -> Box<Failure> {
        let Ending::Failed { stderr, timed_out, .. } = &self.ending else { return Failure::new(message) };
        let request = format!("helm {} {} {}", self.verb, self.chart.release, self.chart.path.display());
        Box::new(Failure { message, timed_out: *timed_out, ..Failure::default() })
            .with_exchange(Exchange::command(request, stderr.clone()))
    }

    /// What the Pods that helm has waited for were assumed to have.
    pub fn assumptions(&self) -> impl Iterator<Item = &String> {
        self.workloads.iter().flat_map(|(_, tracked)| &tracked.assumptions)
    }

    /// Adds what was seen while helm waited for the row's object. Returns whether that wait is why helm did not succeed.
    pub fn explain_wait(&self, key: &ObjectKey, row: &mut Row) -> bool {
        let tracked = self.workloads.iter().rfind(|(own, _)| own == key).map(|(_, tracked)| tracked);
        for note in tracked.iter().flat_map(|tracked| &tracked.assumptions) {
            row.result.passed_by = Some(Rule::AssumedPresent);
            row.note(&format!("not exercised: {note}"));
        }
        match (&self.ending, tracked.map(|tracked| &tracked.state)) {
            (Ending::Stuck(own, reason), _) if own == key => {
                row.fail(Failure::new(format!("helm would wait for it in vain: {reason}")));
            }
            (Ending::NotExercised(own, skip), _) if own == key => row.skip(skip.clone()),
            (Ending::Failed { timed_out: true, .. }, Some(PodsState::Pending(reason))) => {
                row.fail(self.failure(format!("helm gave up waiting for it: {reason}")));
            }
            _ => return false,
        }
        true
    }
}
