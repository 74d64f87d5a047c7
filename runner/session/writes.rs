//! What the started processes write on a test's behalf.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;

use super::{RowResult, Session};
use crate::{
    audit::{LOOP_TIME, LogPosition, Retry, Write, summarize},
    host::Instant,
};

/// A test often ends at its controller's first write, so a loop shows only if it is watched for a moment longer.
const AFTERMATH: Duration = Duration::from_millis(250);

impl Session {
    pub fn writes_since(&self, mark: LogPosition) -> Vec<Arc<Write>> {
        let mut writes = self.testbed.recorder.as_ref().map(|log| log.writes_since(mark)).unwrap_or_default();
        let verdicts = writes
            .iter()
            .map(|write| (write.sessions.clone(), write.object.namespace.clone()))
            .unique();
        let own = verdicts
            .filter(|(sessions, namespace)| self.may_have_caused(sessions, namespace.as_deref()))
            .collect_vec();
        writes.retain(|write| {
            own.iter()
                .any(|(sessions, namespace)| (sessions, namespace) == (&write.sessions, &write.object.namespace))
        });
        writes
    }

    /// `None` if the process has made no call at all.
    pub fn retries(&self, process: &str) -> Option<Vec<Retry>> {
        let recorder = self.testbed.recorder.as_ref()?;
        let mut sessions = self.setup_ids.iter().chain([&self.namespace.id]).rev();
        let mut retries = sessions.find_map(|id| recorder.retries(id, process))?;
        retries.retain(|retry| !self.is_another_tests(retry.object.namespace.as_deref()));
        Some(retries)
    }

    /// Puts each process's writes on the test's last row. Call this before the cleanup.
    pub async fn add_writes(&self, rows: &mut [RowResult]) {
        let processes = self.processes.vital_names();
        let (Some(recorder), Some(row), [_, ..]) = (&self.testbed.recorder, rows.last_mut(), &processes[..]) else {
            return;
        };
        let ended = Instant::now();
        loop {
            let mark = recorder.mark();
            tokio::time::sleep(AFTERMATH).await;
            if self.writes_since(mark).is_empty() || ended.elapsed() > 2 * LOOP_TIME {
                break;
            }
        }
        recorder.examine_writes().await;
        row.writes = summarize(&processes, &self.writes_since(self.audit_start), Instant::now());
        row.incidental &= row.outcome.is_err() || row.writes.iter().all(|writes| writes.hot_loop.is_none());
    }
}
