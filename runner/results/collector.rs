//! Folds the events of one run into its results.

use std::collections::BTreeMap;

use super::{
    Cell, ClusterInfo, Entries, Entry, Event, FORMAT, Fingerprints, Results, RunInfo, ShardInfo, Transcript,
    rows::line_up,
};

#[derive(Default)]
pub struct Collector {
    run: Option<RunInfo>,
    /// `entries` and `clusters` are keyed by the column's position in the plan.
    entries: BTreeMap<usize, Entries>,
    clusters: BTreeMap<usize, ClusterInfo>,
    fingerprints: BTreeMap<(usize, usize), Fingerprints>,
    /// By job, row and column.
    faults: BTreeMap<(usize, String, usize), Cell>,
    transcripts: Vec<Transcript>,
}

pub struct Collected {
    pub results: Results,
    /// Empty unless the run was asked to record answers.
    pub transcripts: Vec<Transcript>,
}

impl Collector {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::RunStarted(run) => self.run = Some(run.clone()),
            Event::JobFinished { column, job, entry } => {
                self.entries.entry(*column).or_default().record(*job, entry.clone());
            }
            Event::FaultFinished { column, job, cell } => {
                self.faults.insert((*job, cell.test.clone(), *column), Cell::clone(cell));
            }
            Event::CleanupWarnings { column, job, warnings } => {
                self.entries.entry(*column).or_default().warn(*job, warnings)
            }
            Event::Recorded(transcript) => self.transcripts.push(transcript.clone()),
            Event::Fingerprinted(all) => self.fingerprints.clone_from(all),
            Event::ColumnFinished { column, cluster, .. } => {
                self.clusters.insert(*column, cluster.clone());
            }
            _ => {}
        }
    }

    /// Secrets are hidden only here, since one that a later column learns may show in an earlier one's cell.
    pub fn finish(mut self) -> Collected {
        let mut by_job: BTreeMap<usize, Vec<Entry>> = BTreeMap::new();
        for (column, cluster) in &self.clusters {
            for (job, mut entry) in self.entries.remove(column).unwrap_or_default().0 {
                entry.each_cell(|cell| cell.column = cluster.column.clone());
                entry.redact();
                if let Some(fingerprints) = self.fingerprints.get(&(*column, job)) {
                    entry.set_fingerprint(*fingerprints);
                }
                by_job.entry(job).or_default().push(entry);
            }
        }
        let faults = self.faults.into_iter().filter_map(|((.., column), mut cell)| {
            cell.redact();
            Some(Cell { column: self.clusters.get(&column)?.column.clone(), ..cell })
        });
        let cells = by_job.values().flat_map(|entries| line_up(entries)).chain(faults).collect();
        let clusters = self.clusters.into_values().collect();
        let mut results = Results { format: FORMAT, clusters, results: cells, ..Results::default() };
        if let Some(RunInfo { started_at, suites, shard, jobs_finding_rows, unreachable_sources, .. }) = self.run {
            let open = by_job.into_iter().filter(|(job, _)| jobs_finding_rows.contains(job));
            let entries: Vec<Entry> = open.flat_map(|(_, all)| all).collect();
            results.row_lists = entries.iter().filter_map(Entry::row_list).collect();
            results.shard = shard.map(|shard| ShardInfo { entries, ..shard });
            results.started_at = Some(started_at);
            results.suites = suites;
            results.unreachable_sources = unreachable_sources;
        }
        Collected { results, transcripts: self.transcripts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{
        Status, Tally,
        sample::{cell, column, shown},
    };

    fn finished(column: usize, job: usize, status: Status) -> Event {
        let cell = cell(&format!("t{job}"), ["1.20.0", "1.21.0"][column], status);
        Event::JobFinished { column, job, entry: Entry::Rows(vec![(cell, false).into()]) }
    }

    fn column_finished(index: usize, version: &str) -> Event {
        let cluster = ClusterInfo::new(column(version));
        Event::ColumnFinished { column: index, cluster, tally: Tally::default() }
    }

    #[test]
    fn cells_come_in_the_plans_order_with_their_last_attempt_and_the_servers_version() {
        let events = [
            finished(1, 1, Status::Failed),
            finished(1, 0, Status::Skipped),
            finished(0, 1, Status::Failed),
            finished(1, 1, Status::Passed),
            column_finished(1, "1.21.0+k3s1"),
            finished(0, 0, Status::Passed),
            column_finished(0, "1.20.0"),
        ];
        let mut collector = Collector::default();
        events.iter().for_each(|event| collector.apply(event));
        let cells = collector.finish().results.results;
        let expected = ["t0 1.20.0 passed", "t0 1.21.0+k3s1 skipped", "t1 1.20.0 failed", "t1 1.21.0+k3s1 flaky"];
        assert_eq!(shown(&cells), expected);
    }
}
