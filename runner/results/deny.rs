//! `--deny`: rows that are derived from the record of API calls, and so can be derived again after a merge.

use std::collections::BTreeSet;

use super::{Cell, ClusterInfo, Concern, Results, Status, SuiteInfo, TestInfo, clip};

const SUITE: &str = "(API calls)";

impl Results {
    /// Adds a row for each of `concerns`, and brings those that it has up to date.
    pub fn deny(&mut self, concerns: impl IntoIterator<Item = Concern>) {
        self.deny.extend(concerns);
        let denied = self.deny.clone();
        self.drop_denials();
        if denied.is_empty() {
            return;
        }
        let test = |concern: &Concern| TestInfo { name: row_name(*concern).to_owned(), description: None };
        self.suites.push(SuiteInfo {
            name: SUITE.to_owned(),
            description: None,
            install: false,
            finds_rows: false,
            helm: None,
            tests: denied.iter().map(test).collect(),
        });
        for concern in &denied {
            self.results.extend(self.clusters.iter().map(|cluster| cell(cluster, *concern)));
        }
        self.deny = denied;
    }

    /// Takes out the derived rows, and gives what they were for.
    pub fn drop_denials(&mut self) -> BTreeSet<Concern> {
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
        Concern::Forbidden => "no call is denied by RBAC",
        Concern::Unserved => "no call is to an API that is not served",
    }
}

fn cell(ClusterInfo { column, record, .. }: &ClusterInfo, concern: Concern) -> Cell {
    let offending = record.calls.iter().filter(|call| call.has(concern));
    let causes: BTreeSet<String> = offending.map(|call| call.describe(concern)).collect();
    let skipped = |reason: &str| (Status::Skipped, Some(reason.to_owned()));
    let (status, message) = match concern {
        _ if !causes.is_empty() => (Status::Failed, Some(clip(&Vec::from_iter(causes).join(";\n")))),
        _ if record.is_empty() => skipped(
            "no call was recorded; that needs a command or a process, and a native cluster with no audit flags of yours",
        ),
        _ if record.truncated => skipped("the record of calls is not complete"),
        Concern::Deprecated if column.version.release.before(19) => {
            skipped("before 1.19, a server does not say what is deprecated")
        }
        _ => (Status::Passed, None),
    };
    Cell { message, ..Cell::new(SUITE, row_name(concern), column, status) }
}
