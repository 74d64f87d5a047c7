//! The record of API calls, laid out for the reports.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{one_line, removed::RemovedApi};
use crate::results::{ApiCall, Concern, Endpoint, Results, works_on};

pub(super) const INTRODUCTION: &str = "What the commands and processes asked of each server, from its audit log.";
pub(super) const LEGEND: &str = "✓ called · ⚠ deprecated · ✗ not served · ⊘ denied by RBAC";

/// One API on every column.
pub(super) struct ApiRow {
    pub api: String,
    pub verbs: String,
    /// `None` where it was not called.
    pub uses: Vec<Option<Use>>,
}

/// The worst that happened to a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Use {
    Called,
    Deprecated,
    NotServed,
    Denied,
}

impl Use {
    fn of(call: &ApiCall) -> Self {
        match call {
            ApiCall { denied: true, .. } => Self::Denied,
            ApiCall { not_served: true, .. } => Self::NotServed,
            ApiCall { deprecated: true, .. } => Self::Deprecated,
            _ => Self::Called,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Called => "✓",
            Self::Deprecated => "⚠",
            Self::NotServed => "✗",
            Self::Denied => "⊘",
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
        let verbs: BTreeSet<&str> = calls.iter().map(|(_, call)| &*call.verb).collect();
        let worst = |index| calls.iter().filter(|(column, _)| *column == index).map(|(_, call)| Use::of(call)).max();
        ApiRow {
            api: one_line(&endpoint.to_string()),
            verbs: one_line(&Vec::from_iter(verbs).join(", ")),
            uses: (0..results.clusters.len()).map(worst).collect(),
        }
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
                let removal = removal.map(|api| format!(": {api}")).unwrap_or_default();
                seen.entry((concern, call.describe(concern) + &removal)).or_default().insert(index);
            }
        }
    }
    let on = |has: &dyn Fn(usize) -> bool| {
        works_on(results.columns().into_iter().enumerate().map(|(index, column)| (column, has(index))))
    };
    let mut lines: Vec<String> = seen
        .iter()
        .map(|((_, text), columns)| format!("on {}, {}", on(&|index| columns.contains(&index)), one_line(text)))
        .collect();
    if results.clusters.iter().any(|cluster| cluster.record.truncated) {
        let versions = on(&|index| results.clusters.get(index).is_some_and(|cluster| cluster.record.truncated));
        lines.push(format!("on {versions}, there were too many different calls to record them all"));
    }
    lines
}
