//! Follows one cluster's audit log while the cluster runs.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio_util::task::AbortOnDropHandle;

use super::{
    AuditIncident, LastCall, LogPosition, Retry, Write,
    recording::{Recording, finalized},
    tail::Tail,
};
use crate::{
    api::Api,
    host::{Backoff, Instant, SERVER_TIMEOUT, timeout},
    results::{CallRecord, Grant},
};

const READ_INTERVAL: Duration = Duration::from_millis(100);
/// A watch is marked as deprecated only when it ends, a moment after its client has.
const WATCH_END_LIMIT: Duration = Duration::from_secs(1);

pub struct Recorder {
    state: Arc<State>,
    _reading: AbortOnDropHandle<()>,
}

struct State {
    log: Mutex<(Tail, Recording)>,
    /// Locked while writes are examined, which must be in their order.
    api: tokio::sync::Mutex<Api>,
}

impl Recorder {
    pub fn start(dirs: Vec<PathBuf>, api: Api) -> Self {
        let state = Arc::new(State { log: Mutex::new((Tail::from_end(dirs), Recording::default())), api: api.into() });
        let shared = state.clone();
        let reading = tokio::spawn(async move {
            loop {
                tokio::time::sleep(READ_INTERVAL).await;
                shared.examine_writes().await;
            }
        });
        Self { state, _reading: AbortOnDropHandle::new(reading) }
    }

    pub fn writes_since(&self, mark: LogPosition) -> Vec<Arc<Write>> {
        catch_up(&self.state).writes.since(mark)
    }

    /// `None` if the process has made no call at all.
    pub fn retries(&self, session: &str, process: &str) -> Option<Vec<Retry>> {
        catch_up(&self.state).retries.pending(session, process)
    }

    /// Call this before objects are cleaned up, since a patched one must be read.
    pub async fn examine_writes(&self) {
        self.state.examine_writes().await;
    }

    pub fn mark(&self) -> LogPosition {
        catch_up(&self.state).now
    }

    pub fn incidents(&self) -> Vec<(LogPosition, AuditIncident)> {
        catch_up(&self.state).incidents.iter().cloned().collect()
    }

    pub fn last_call(&self, session: &str) -> Option<LastCall> {
        catch_up(&self.state).last_calls.get(session).cloned()
    }

    /// A token carries no group of ours, so the recorder must be told which process has it.
    pub fn note_account(&self, user: &str, session: &str, process: &str, grants: Vec<Grant>) {
        let mut recording = catch_up(&self.state);
        let account = recording.accounts.entry(user.to_owned()).or_default();
        account.processes.insert(process.to_owned());
        account.sessions.push(session.to_owned());
        recording.record.grants.extend(grants);
    }

    pub fn note_upgrade(&self) {
        catch_up(&self.state).served.begin_new_version();
    }

    /// For when all commands and processes have ended. `api` is asked what a 404 meant.
    pub async fn finish(&self, api: &Api) -> CallRecord {
        let deadline = Instant::now() + WATCH_END_LIMIT;
        let mut backoff = Backoff::up_to(Duration::from_millis(50));
        while !catch_up(&self.state).open_watches.is_empty() && Instant::now() < deadline {
            backoff.pause().await;
        }
        self.examine_writes().await;
        let Recording { record, served, .. } = std::mem::take(&mut *catch_up(&self.state));
        finalized(record, &served.into_unserved(api).await)
    }
}

impl State {
    async fn examine_writes(&self) {
        let api = self.api.lock().await;
        let mut writes = std::mem::take(&mut catch_up(self).unexamined);
        // A loop patches faster than its object can be read, and each reading would be the same.
        let mut patched = BTreeSet::new();
        writes.retain(|write| write.content.is_some() || patched.insert((write.object.clone(), write.call.clone())));
        let examine = async {
            for mut write in writes {
                let owners = write.complete(&api).await;
                let Recording { known, record, .. } = &mut self.log.lock().1;
                let needs = known.needs_of(write, &owners, record);
                record.imply(needs);
            }
        };
        let _ = timeout(SERVER_TIMEOUT.get(), examine).await;
    }
}

/// Reads the log to its end.
fn catch_up(state: &State) -> MappedMutexGuard<'_, Recording> {
    MutexGuard::map(state.log.lock(), |(tail, recording)| {
        tail.each_new_line(|line| serde_json::from_slice(line).into_iter().for_each(|event| recording.add(event)));
        recording
    })
}
