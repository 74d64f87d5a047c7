//! Results for tests, written as a grid.

use super::{ApiCall, Caller, Cell, ClusterInfo, Endpoint, Entry, FORMAT, FoundRow, Results, Status, SuiteInfo};
use crate::model::{Column, ProviderKind};

pub fn column(version: &str) -> Column {
    Column::new(version.parse().unwrap(), ProviderKind::Native, None)
}

pub fn cell(test: &str, version: &str, status: Status) -> Cell {
    Cell::new("s", test, &column(version), status)
}

/// Each row is a test's name, and a letter for each version: Passed, Failed, Known failure, Skipped, Error, or `.` for
/// no cell.
pub fn grid(versions: &[&str], rows: &[(&str, &str)]) -> Results {
    let status = |letter| match letter {
        'P' => Some(Status::Passed),
        'F' => Some(Status::Failed),
        'K' => Some(Status::KnownFailure),
        'S' => Some(Status::Skipped),
        'E' => Some(Status::Error),
        _ => None,
    };
    let mut cells = Vec::new();
    for (test, letters) in rows {
        let row = versions.iter().zip(letters.chars());
        cells.extend(row.filter_map(|(version, letter)| Some(cell(test, version, status(letter)?))));
    }
    Results {
        format: FORMAT,
        clusters: versions.iter().map(|version| ClusterInfo::new(column(version))).collect(),
        suites: vec![SuiteInfo { name: "s".into(), ..SuiteInfo::default() }],
        results: cells,
        ..Results::default()
    }
}

/// A successful call by a command to a resource of the core group.
pub fn call(verb: &str, resource: &str) -> ApiCall {
    ApiCall {
        endpoint: Endpoint::Resource { group: String::new(), version: "v1".into(), resource: resource.into() },
        verb: verb.into(),
        caller: Caller::default(),
        namespace: None,
        status: 200,
        denied: false,
        refusal: None,
        not_served: false,
        deprecated: false,
        removed_in: None,
    }
}

/// A row whose name begins with `(` is incidental.
pub fn rows(version: &str, rows: &[(&str, Status)]) -> Entry {
    let row = |(test, status): &(&str, Status)| FoundRow {
        cell: cell(test.trim_matches(['(', ')']), version, *status),
        incidental: test.starts_with('('),
    };
    Entry::Rows(rows.iter().map(row).collect())
}

pub fn shown<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Vec<String> {
    let show = |cell: &Cell| format!("{} {} {}", cell.test, cell.column, cell.status);
    cells.into_iter().map(show).collect()
}
