//! `--deny`: rows that are derived from the record of API calls, and so can be derived again after a merge.

use std::collections::BTreeSet;

use super::{ApiCall, Cell, ClusterInfo, Concern, Endpoint, Results, Status, SuiteInfo, TestInfo, clip};
use crate::{
    judge::Rule,
    model::{Column, is_custom_group},
};

const SUITE: &str = "(API calls)";

impl Results {
    /// Adds a row for each of `concerns`, and derives the earlier `--deny` rows again.
    pub fn deny(&mut self, concerns: impl IntoIterator<Item = Concern>) {
        self.deny.extend(concerns);
        let denied = self.remove_deny_rows();
        if denied.is_empty() {
            return;
        }
        let test = |concern: &Concern| TestInfo { name: row_name(*concern).to_owned(), description: None };
        let tests = denied.iter().map(test).collect();
        self.suites.push(SuiteInfo { name: SUITE.to_owned(), tests, ..SuiteInfo::default() });
        let ran = self.results.iter().filter(|cell| cell.status != Status::Skipped);
        let tested: BTreeSet<Column> = ran.map(|cell| cell.column.clone()).collect();
        for concern in &denied {
            let cell = |cluster: &ClusterInfo| cell(cluster, *concern, tested.contains(&cluster.column));
            self.results.extend(self.clusters.iter().map(cell));
        }
        self.deny = denied;
    }

    pub fn is_derived(&self, suite: &SuiteInfo) -> bool {
        !self.deny.is_empty() && suite.name == SUITE
    }

    /// Removes the `--deny` rows, and returns their concerns.
    pub(super) fn remove_deny_rows(&mut self) -> BTreeSet<Concern> {
        if !self.deny.is_empty() {
            self.suites.retain(|suite| suite.name != SUITE);
            self.results.retain(|cell| cell.suite != SUITE);
        }
        std::mem::take(&mut self.deny)
    }
}

fn row_name(concern: Concern) -> &'static str {
    match concern {
        Concern::Deprecated => "no call is to a deprecated API",
        Concern::Forbidden => "no call is forbidden",
        Concern::Unserved => "no call is to an API that is not served",
    }
}

fn cell(ClusterInfo { column, record, .. }: &ClusterInfo, concern: Concern, is_tested: bool) -> Cell {
    let offending = record.calls.iter().filter(|call| call.has(concern));
    let causes: BTreeSet<String> = offending.map(|call| call.describe(concern)).collect();
    let skipped = |reason: &str| (Rule::NothingToTest, Some(reason.to_owned()));
    let mut unserved = record.calls.iter().filter(|call| call.has(Concern::Unserved));
    let is_built_in =
        |call: &ApiCall| matches!(&call.endpoint, Endpoint::Resource { group, .. } if !is_custom_group(group));
    let (rule, message) = match concern {
        _ if !causes.is_empty() => (Rule::NotAsExpected, Some(clip(&Vec::from_iter(causes).join(";\n")))),
        _ if record.is_empty() => skipped(
            "no call was recorded; that needs a command or a process, and a native cluster with no audit flags of yours",
        ),
        _ if !is_tested => skipped("no test ran"),
        _ if record.truncated => skipped("the record of calls is not complete"),
        Concern::Deprecated if column.version.release.before(19) => {
            skipped("before 1.19, a server does not say what is deprecated")
        }
        // A server that has removed an API no longer calls it deprecated.
        Concern::Deprecated if let Some(call) = unserved.clone().find(|call| is_built_in(call)) => {
            skipped(&call.describe(Concern::Unserved))
        }
        _ => (
            Rule::AsExpected,
            unserved.next().map(|call| format!("not exercised: {}", call.describe(Concern::Unserved))),
        ),
    };
    Cell { message, ..Cell::by_rule(SUITE, row_name(concern), column, rule) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::{call, grid};

    #[test]
    fn a_clean_record_is_no_evidence_where_no_test_ran() {
        let mut results = grid(&["1.30.0", "1.31.0"], &[("a", "PS")]);
        results.clusters.iter_mut().for_each(|cluster| cluster.record.add(call("get", "pods")));
        results.deny([Concern::Forbidden]);
        let derived = results.results.iter().filter(|cell| cell.suite == SUITE);
        assert_eq!(derived.map(|cell| cell.status).collect::<Vec<_>>(), [Status::Passed, Status::Skipped]);
    }
}
