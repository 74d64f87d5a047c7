//! The `settles` step: a started process stops writing.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use serde_json::Value;

use super::{StepResult, restart::started};
use crate::{
    audit::{Rewrites, WrittenObject},
    host::Instant,
    judge::Rule,
    model::Timeout,
    results::first_few,
    session::{Failure, Session, StepError, StepState},
};

const DEFAULT_QUIET: Duration = Duration::from_secs(3);

const POLL: Duration = Duration::from_millis(100);
/// These change with every write.
const BOOKKEEPING: [&str; 3] = ["metadata.resourceVersion", "metadata.generation", "metadata.managedFields"];

/// Successive readings of one object.
struct Readings {
    object: WrittenObject,
    last: Option<Value>,
    /// How often each field has changed.
    changes: BTreeMap<String, usize>,
}

pub(super) async fn wait(name: &str, quiet: Option<Timeout>, session: &Session, state: &mut StepState) -> StepResult {
    state.activity = format!("settles {name}");
    let Some(recorder) = &session.testbed.recorder else {
        let reason = "`settles` reads the audit log, which only a native cluster with no audit flags of yours has";
        return Err(StepError::Skipped(Rule::Lacking.skip(reason)));
    };
    let process = started(name, session)?;
    if !process.is_running() {
        return Err(Failure::new("it is stopped").into());
    }
    let quiet = quiet.map_or(DEFAULT_QUIET, |time| time.0);
    let (began, mut last_busy) = (recorder.mark(), Instant::now());
    let mut readings: Option<Readings> = None;
    let mut seen = began;
    loop {
        tokio::time::sleep(POLL).await;
        let mut writes = session.writes_since(began);
        writes.retain(|write| write.caller.processes().contains(&name));
        let retries = session.retries(name);
        if let Some(last) = writes.last().filter(|last| last.mark > seen) {
            (seen, last_busy) = (last.mark, Instant::now());
            let Some(busiest) = Rewrites::busiest(&writes, last_busy) else { continue };
            let kept = readings.take().filter(|readings| readings.object == busiest.object);
            let readings = readings.insert(kept.unwrap_or_else(|| Readings::of(busiest.object.clone())));
            readings.read(session).await?;
            // The rate differs from run to run, so it stays out of the message, which a committed table may hold.
            let hints = vec![format!("it writes {} {}", busiest.object, busiest.as_loop().rate())];
            state.last_failure = Some(Box::new(Failure { message: readings.describe(), hints, ..Failure::default() }));
        } else if retries.is_none() && !process.is_known_by_readiness() {
            last_busy = Instant::now();
            state.last_failure = Some(Failure::new("it has not made any API call"));
        } else if let Some(cause) = retries.into_iter().flatten().map(|retry| retry.cause).min() {
            last_busy = Instant::now();
            state.last_failure = Some(Failure::new(cause));
        } else if last_busy.elapsed() >= quiet {
            return Ok(());
        }
    }
}

impl Readings {
    fn of(object: WrittenObject) -> Self {
        Self { object, last: None, changes: BTreeMap::new() }
    }

    async fn read(&mut self, session: &Session) -> StepResult {
        if self.object.name.is_none() {
            return Ok(());
        }
        let response = session.api().get(self.object.path()).await?;
        if response.is_success() {
            self.add(response.body());
        }
        Ok(())
    }

    fn add(&mut self, object: Value) {
        let operations = self.last.iter().flat_map(|last| json_patch::diff(last, &object).0);
        let field = |operation: json_patch::PatchOperation| {
            operation.path().tokens().map(|part| part.decoded().into_owned()).join(".")
        };
        for field in operations
            .map(field)
            .filter(|field| !BOOKKEEPING.iter().any(|own| field.starts_with(own)))
        {
            *self.changes.entry(field).or_default() += 1;
        }
        self.last = Some(object);
    }

    fn describe(&self) -> String {
        let fields = self.changes.iter().filter(|(_, count)| **count > 1).map(|(field, _)| field).collect_vec();
        let effect = match (&self.last, &fields[..]) {
            (None, _) => String::new(),
            (_, []) => ", with no lasting change to it".to_owned(),
            _ => format!(", and changing {}", first_few(fields, ", ")),
        };
        format!("it keeps writing {}{effect}", self.object)
    }
}
