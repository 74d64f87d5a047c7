//! The record of API calls, laid out for the reports.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{one_line, removed::RemovedApi, text::prefixed};
use crate::results::{ApiCall, Concern, Endpoint, Results, works_on};

pub(super) const INTRODUCTION: &str = "What the commands and processes asked of each server, from its audit log.";
pub(super) const LEGEND: &str = "✓ called · ⚠ deprecated · ✗ not served · ⊘ forbidden";

/// One API on every column.
pub(super) struct ApiRow {
    pub api: String,
    pub verbs: String,
    /// `None` where the API was not called.
    pub outcomes: Vec<Option<CallOutcome>>,
}

/// The worst that happened to a call. It is displayed as its symbol in `LEGEND`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub(super) enum CallOutcome {
    #[display("✓")]
    Called,
    #[display("⚠")]
    Deprecated,
    #[display("✗")]
    NotServed,
    #[display("⊘")]
    Denied,
}

impl CallOutcome {
    fn of(call: &ApiCall) -> Self {
        match call {
            ApiCall { denied: true, .. } => Self::Denied,
            ApiCall { not_served: true, .. } => Self::NotServed,
            ApiCall { deprecated: true, .. } => Self::Deprecated,
            _ => Self::Called,
        }
    }
}

pub(super) fn api_rows(results: &Results) -> Vec<ApiRow> {
    let mut by_endpoint: BTreeMap<&Endpoint, Vec<(usize, &ApiCall)>> = BTreeMap::new();
    for (index, cluster) in results.clusters.iter().enumerate() {
        for call in &cluster.record.calls {
            by_endpoint.entry(&call.endpoint).or_default().push((index, call));
        }
    }
    let row = |(endpoint, calls): (&Endpoint, Vec<(usize, &ApiCall)>)| {
        let verbs = calls.iter().map(|(_, call)| &call.verb).sorted().dedup().join(", ");
        let calls_on = |index| calls.iter().filter(move |(column, _)| *column == index);
        let worst = |index| calls_on(index).map(|(_, call)| CallOutcome::of(call)).max();
        let outcomes = (0..results.clusters.len()).map(worst).collect();
        ApiRow { api: one_line(&endpoint.to_string()), verbs: one_line(&verbs), outcomes }
    };
    by_endpoint.into_iter().map(row).collect()
}

/// A sentence for each call that is deprecated, denied or not served, which begins with the versions that it is for.
pub(super) fn concerns(results: &Results) -> Vec<String> {
    let mut seen: BTreeMap<(Concern, String), BTreeSet<usize>> = BTreeMap::new();
    for (index, cluster) in results.clusters.iter().enumerate() {
        for call in &cluster.record.calls {
            for concern in Concern::ALL.into_iter().filter(|concern| call.has(*concern)) {
                let removal = RemovedApi::at(&call.endpoint, &cluster.column).filter(|_| concern == Concern::Unserved);
                let text = call.describe(concern) + &prefixed(": ", removal);
                seen.entry((concern, text)).or_default().insert(index);
            }
        }
    }
    let line = |text: &str, indexes: &BTreeSet<usize>| {
        let columns = results.columns().into_iter().zip(0..);
        let versions = works_on(columns.map(|(column, index)| (column, indexes.contains(&index))));
        format!("on {versions}, {}", one_line(text))
    };
    let mut lines: Vec<String> = seen.iter().map(|((_, text), columns)| line(text, columns)).collect();
    let truncated = BTreeSet::from_iter(results.clusters.iter().positions(|cluster| cluster.record.truncated));
    if !truncated.is_empty() {
        lines.push(line("there were too many different calls to record them all", &truncated));
    }
    lines
}
