//! What a cell opens to, for the page's script.

use std::{fs, path::Path};

use serde::Serialize;

use super::encoded;
use crate::{
    input::LOG_DIR_MARK,
    report::{files::Report, removed::RemovedApi, terms::Terms},
    results::{Cell, ClusterInfo, Section, Status, Tally},
};

const MOST_LOGS: usize = 200;

#[derive(Serialize)]
struct Details<'a> {
    terms: Terms,
    meaning: Vec<(Status, String)>,
    /// For each column, the URLs of its logs, from the page.
    logs: Vec<Vec<String>>,
    /// By row, and then by column. A plain pass has none.
    rows: Vec<Vec<Option<CellDetails<'a>>>>,
}

#[derive(Serialize)]
struct CellDetails<'a> {
    #[serde(flatten)]
    cell: &'a Cell,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints: Vec<String>,
}

pub(super) fn as_json(sections: &[Section<'_>], terms: Terms, report: &Report<'_>) -> serde_json::Result<String> {
    let rows = sections.iter().flat_map(|section| &section.rows);
    serde_json::to_string(&Details {
        terms,
        meaning: Tally::of(&report.results.results)
            .statuses()
            .map(|status| (status, terms.meaning(status)))
            .collect(),
        logs: report
            .results
            .clusters
            .iter()
            .map(|cluster| logs_beside(report.dir, cluster).unwrap_or_default())
            .collect(),
        rows: rows.map(|row| row.cells.iter().map(|cell| cell.and_then(details)).collect()).collect(),
    })
}

fn details(cell: &Cell) -> Option<CellDetails<'_>> {
    let hints = RemovedApi::behind(cell)
        .iter()
        .map(ToString::to_string)
        .chain(cell.hints.clone())
        .collect();
    (cell.status != Status::Passed || cell.is_reused() || cell.remarks().next().is_some())
        .then_some(CellDetails { cell, hints })
}

/// Only those in the page's own directory go where the page goes. Each file is linked, since Pages lists no directory.
fn logs_beside(page_dir: &Path, cluster: &ClusterInfo) -> Option<Vec<String>> {
    let dir = Path::new(cluster.logs.as_ref()?).canonicalize().ok()?;
    let inside = dir.strip_prefix(page_dir.canonicalize().ok()?).ok()?;
    let files = fs::read_dir(&dir)
        .ok()?
        .flatten()
        .filter(|entry| entry.path().is_file() && entry.file_name() != LOG_DIR_MARK);
    let url = |path: &Path| Vec::from_iter(path.iter().map(|part| encoded(&part.to_string_lossy()))).join("/");
    let mut urls = Vec::from_iter(files.map(|entry| url(&inside.join(entry.file_name()))));
    urls.sort();
    urls.truncate(MOST_LOGS);
    Some(urls)
}
