//! The JSON from which the page's script shows a cell's details.

use std::{fs, path::Path};

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::encoded;
use crate::{
    input::LOG_DIR_MARK,
    report::{cause::plain_cause, files::ReportInput, removed::RemovedApi, terms::Terms},
    results::{Cell, ClusterInfo, Section, Status, Tally},
};

const MAX_LOGS: usize = 200;

#[derive(Serialize)]
struct Details {
    #[serde(flatten)]
    cell: Cell,
    writes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
}

/// `meanings` is by section. `rows` is by row, and then by column. `logs` has the URLs of each column's logs, relative to the page.
pub(super) fn as_json(sections: &[Section<'_>], terms: Terms, report: &ReportInput<'_>) -> String {
    let tally = Tally::of(&report.results.results);
    let meanings = |section| {
        tally
            .statuses()
            .map(|status| (status, Terms::of([section]).meaning(status)))
            .collect_vec()
    };
    let meanings = sections.iter().map(meanings).collect_vec();
    let logs = report
        .results
        .clusters
        .iter()
        .map(|cluster| logs_beside(report.dir, cluster).unwrap_or_default());
    let rows = sections.iter().flat_map(|section| &section.rows);
    let rows = rows.map(|row| row.cells.iter().map(|cell| cell.and_then(details)).collect_vec());
    json!({"terms": terms, "meanings": meanings, "logs": logs.collect_vec(), "rows": rows.collect_vec()}).to_string()
}

/// A plain pass has no details.
fn details(cell: &Cell) -> Option<Details> {
    let has_details =
        cell.status != Status::Passed || cell.is_reused() || cell.remarks().next().is_some() || !cell.writes.is_empty();
    let removals = RemovedApi::explaining(cell).into_iter().map(ToString::to_string);
    has_details.then(|| Details {
        cell: Cell { hints: removals.chain(cell.hints.clone()).collect(), writes: Vec::new(), ..cell.clone() },
        cause: cell.message.as_deref().and_then(plain_cause),
        writes: cell.writes.iter().map(ToString::to_string).collect(),
    })
}

/// Only logs under the page's directory are published with it. Each file is linked, since Pages lists no directory.
fn logs_beside(page_dir: &Path, cluster: &ClusterInfo) -> Option<Vec<String>> {
    let dir = Path::new(cluster.logs.as_ref()?).canonicalize().ok()?;
    let inside = dir.strip_prefix(page_dir.canonicalize().ok()?).ok()?;
    let entries = fs::read_dir(&dir).ok()?.flatten();
    let files = entries.filter(|entry| entry.path().is_file() && entry.file_name() != LOG_DIR_MARK);
    let url = |path: &Path| path.iter().map(|part| encoded(&part.to_string_lossy())).join("/");
    Some(files.map(|entry| url(&inside.join(entry.file_name()))).sorted().take(MAX_LOGS).collect())
}
