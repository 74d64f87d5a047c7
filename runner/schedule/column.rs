//! One column's life: fetch, boot, test, stop; and a new cluster if one is lost with tests still to run.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Event, PlannedColumn, Run, plan::Job, round::Round, verdict};
use crate::{
    cluster::{Cluster, Site},
    config::ServerVersion,
    diff::Transcript,
    fault::{Doing, Fault},
    host::Scratch,
    results::{Cell, ClusterInfo, Column, Entry, Status, Tally},
    steps::{Features, Finding, Folders, Session, Stage, Stopped},
    suite::{Body, Requirement},
};

const FINAL_CLEAN_UP_LIMIT: Duration = Duration::from_secs(300);

/// The cells of one column, as they come in.
pub(super) struct Sheet<'a> {
    pub run: &'a Run,
    planned: &'a PlannedColumn,
    column: Column,
    cells: BTreeMap<usize, Entry>,
    logs: Option<PathBuf>,
    /// Whether the cluster in use holds a failed test's objects, for the user to look at.
    is_kept: bool,
    /// How many are left.
    retries: u8,
}

/// Gives one entry for each job, by its index.
pub(super) async fn run(run: &Run, planned: &PlannedColumn, jobs: &[Job]) -> (ClusterInfo, BTreeMap<usize, Entry>) {
    let mut sheet = Sheet {
        run,
        planned,
        column: planned.column.clone(),
        cells: BTreeMap::new(),
        logs: None,
        is_kept: false,
        retries: run.retries,
    };
    let mut waiting = VecDeque::new();
    for job in jobs {
        match planned.skips(job, &run.plan.setup) {
            Some(reason) => sheet.record(job, Err(Stopped::Skipped(reason)), Duration::ZERO),
            None => waiting.push_back(job.clone()),
        }
    }
    // Exclusive tests go first, so that nothing has to be cleaned up for them.
    waiting.make_contiguous().sort_by(|a, b| (a.tenant(), !a.test.exclusive).cmp(&(b.tenant(), !b.test.exclusive)));

    if let Err(fault) = sheet.work_through(waiting).await {
        if !run.interrupt.is_cancelled() {
            run.events.send(Event::Broken { column: sheet.column.clone(), cause: fault.message.clone() });
        }
        for job in jobs {
            if !sheet.cells.contains_key(&job.index) {
                sheet.record(job, Err(Stopped::Fault(fault.clone())), Duration::ZERO);
            }
        }
    }
    let Sheet { column, mut cells, logs, .. } = sheet;
    run.events.send(Event::Done { column: column.clone(), tally: Tally::of(cells.values().flat_map(Entry::cells)) });
    // Cells recorded before the server gave its version take that too.
    cells.values_mut().for_each(|entry| entry.each_cell(|cell| cell.column = column.clone()));
    (ClusterInfo { column, logs: logs.map(|folder| folder.display().to_string()) }, cells)
}

impl Sheet<'_> {
    pub fn record(&mut self, job: &Job, outcome: Result<Vec<Finding>, Stopped>, took: Duration) {
        let finished = |mut cell: Cell| {
            if !matches!(cell.status, Status::Passed | Status::Skipped) {
                cell.rerun = Some(self.run.plan.rerun.command(self.planned, job));
            }
            cell
        };
        let row = |finding: Finding| (finding.incidental, finished(verdict::cell(job, &self.column, finding)));
        let entry = match outcome {
            Ok(findings) => {
                Entry::Rows(findings.into_iter().map(row).map(|(incidental, cell)| (cell, incidental)).collect())
            }
            Err(stopped) => Entry::Whole(Box::new(finished(verdict::whole(job, &self.column, stopped, took)))),
        };
        self.run.events.send(Event::Finished(entry.cells().into_iter().cloned().collect()));
        let entry = match self.cells.remove(&job.index) {
            Some(earlier) => entry.after(earlier),
            None => entry,
        };
        self.cells.insert(job.index, entry);
    }

    async fn work_through(&mut self, mut waiting: VecDeque<Job>) -> Result<(), Fault> {
        if waiting.is_empty() {
            return Ok(());
        }
        let run = self.run;
        let _turn = unless_interrupted(run, async {
            tokio::try_join!(self.planned.provider.prepare(), self.planned.fetch_kubectl(&run.store))?;
            Ok(run.limits.clusters.acquire().await)
        })
        .await?;
        let logs = run.logs.join(self.column.id());
        clear_logs(&logs)?;
        self.logs = Some(logs.clone());

        let all = waiting.clone();
        while let Some(first) = waiting.front() {
            let scratch = Scratch::new()?;
            let site = Site {
                scratch: scratch.path().to_owned(),
                logs: logs.clone(),
                bare: self.planned.is_bare_for(&first.suite),
            };
            let before = waiting.len();
            let outcome = self.use_cluster(&site, &mut waiting).await;
            let troubled = outcome.is_err()
                || self.cells.values().flat_map(Entry::cells).any(|cell| cell.status.needs_attention());
            let keep_logs = troubled && !run.interrupt.is_cancelled();
            if let Err(fault) = self.planned.provider.clear(&site, keep_logs).await {
                self.left_behind(&fault);
            }
            match outcome {
                Ok(()) => {}
                // Another cluster would fare no better.
                Err(fault) if waiting.len() == before || run.interrupt.is_cancelled() => return Err(fault),
                Err(fault) => run.events.send(Event::Broken { column: self.column.clone(), cause: fault.message }),
            }
            // On a new cluster, so that nothing of the first attempt can sway the next.
            if waiting.is_empty() && self.retries > 0 {
                self.retries -= 1;
                let went_wrong = |entry: &Entry| {
                    entry.cells().iter().any(|cell| matches!(cell.status, Status::Failed | Status::Error))
                };
                waiting.extend(all.iter().filter(|job| self.cells.get(&job.index).is_some_and(went_wrong)).cloned());
            }
        }
        Ok(())
    }

    async fn use_cluster(&mut self, site: &Site, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let run = self.run;
        let cluster = unless_interrupted(run, self.boot(site)).await?;
        let outcome = async {
            let stage = unless_interrupted(run, self.stage(cluster.clone(), site)).await?;
            let played = unless_interrupted(run, Round::new(self, stage.clone()).play(waiting)).await;
            let is_kept = std::mem::take(&mut self.is_kept) && played.is_ok() && self.retries == 0;
            if is_kept && cluster.hold().await {
                let id = self.column.id();
                run.events.send(Event::Notice(format!(
                    "{}: kept; `kubematrix shell {id}` opens it, and `down` ends it",
                    self.column
                )));
            } else if !is_kept && !cluster.is_disposable() {
                let cleaned = tokio::time::timeout(FINAL_CLEAN_UP_LIMIT, stage.clean_up()).await;
                let cleaned = cleaned.unwrap_or_else(|_| Err(Fault::new("some objects are still being deleted")));
                cleaned.unwrap_or_else(|fault| self.left_behind(&fault));
            }
            played
        }
        .await;
        cluster.stop().await;
        outcome
    }

    /// The cells are right all the same, so this is no error.
    fn left_behind(&self, fault: &Fault) {
        self.run.events.send(Event::Notice(format!("{}: warning: not everything was removed: {fault}", self.column)));
    }

    async fn boot(&self, site: &Site) -> Result<Arc<dyn Cluster>, Fault> {
        let Run { supply, limits, events, .. } = self.run;
        if let Some(lease) = supply.borrow(self.planned, site).await {
            events.send(Event::Ready { column: self.column.clone(), took: None });
            return Ok(Arc::new(lease));
        }
        let _turn = limits.boots.acquire().await;
        events.send(Event::Booting(self.column.clone()));
        let began = Instant::now();
        let cluster: Arc<dyn Cluster> = match supply.entrust(self.planned, site).await? {
            Some(lease) => Arc::new(lease),
            None => self.planned.provider.start(site).await?,
        };
        events.send(Event::Ready { column: self.column.clone(), took: Some(began.elapsed()) });
        Ok(cluster)
    }

    async fn stage(&mut self, cluster: Arc<dyn Cluster>, site: &Site) -> Result<Arc<Stage>, Fault> {
        let Column { upgraded_from, version: ServerVersion { release: last_version, .. }, .. } = self.column;
        let version = cluster.api().expect_version(upgraded_from.unwrap_or(last_version)).await?;
        if upgraded_from.is_none() {
            self.column.version = version.clone();
        }
        let has = |requirement| self.planned.provider.lacks(requirement).is_none();
        let features = Features {
            has_controllers: has(Requirement::Controllers) && !site.bare,
            has_pods: has(Requirement::Pods),
            is_bare: site.bare,
            last_version,
            records: self.run.transcripts.is_some(),
        };
        let programs = self.planned.link_programs(&self.run.store, &site.scratch).await?;
        let folders = Folders { scratch: site.scratch.clone(), logs: site.logs.clone(), programs };
        let boots = self.run.limits.boots.clone();
        Ok(Arc::new(Stage::new(cluster, version.release, features, folders, boots)))
    }

    /// Gives the session back, unless it is to be left as it is.
    pub fn unless_kept(&mut self, job: &Job, session: Session) -> Option<Session> {
        let cells = self.cells.get(&job.index).map(Entry::cells).unwrap_or_default();
        if !self.run.supply.keep || cells.iter().all(|cell| cell.status != Status::Failed) {
            return Some(session);
        }
        if matches!(job.test.body, Body::Steps(_)) {
            let (suite, test, namespace) = (&job.suite.name, &job.test.name, session.namespace());
            self.run
                .events
                .send(Event::Notice(format!("{}: {suite}/{test} is left in the namespace {namespace}", self.column)));
        }
        self.is_kept = true;
        None
    }

    pub fn transcribe(&self, suite: &str, test: &str, session: &mut Session) {
        if let Some(transcripts) = &self.run.transcripts {
            let (column, observations) = (self.column.clone(), std::mem::take(&mut session.transcript));
            let _ =
                transcripts.send(Transcript { column, suite: suite.to_owned(), test: test.to_owned(), observations });
        }
    }
}

async fn unless_interrupted<T>(run: &Run, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    run.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(Fault::new("the run was interrupted")))
}

/// Servers append to their logs, so those of an earlier run must go. Anything else in the folder is not ours.
fn clear_logs(folder: &Path) -> Result<(), Fault> {
    fs::create_dir_all(folder).doing(format_args!("create {}", folder.display()))?;
    for program in crate::binaries::Program::CONTROL_PLANE {
        let _ = fs::remove_file(folder.join(format!("{program}.log")));
    }
    Ok(())
}
