//! `index.html`: one file, whose table reads without its script.

mod changes;
mod details;
mod grid;

use std::collections::BTreeSet;

use minijinja::{AutoEscape, Environment, Value};
use serde::Serialize;

use self::{
    changes::{Baseline, BaselineView, ChangeGroup},
    grid::{CallsView, Grid, Heading, SuiteView},
};
use super::{
    files::Report,
    local_paths::without_local_paths,
    overview::Overview,
    terms::Terms,
    text::{REUSED, caveats, symbol},
    verdict::Verdict,
};
use crate::{
    model::{Column, Fault, FaultContext},
    results::{Status, Tally, untested_minors},
};

const WRITE: &str = "write index.html";
const SCRIPT: &str =
    concat!(include_str!("table.js"), include_str!("filters.js"), include_str!("cell.js"), include_str!("history.js"));

#[derive(Serialize)]
struct Page<'a> {
    opening: &'a str,
    versions: Option<&'a str>,
    is_good_news: bool,
    ending: String,
    notes: &'a [String],
    terms: Terms,
    untested: Option<String>,
    started_at: Option<&'a str>,
    tally: String,
    providers: String,
    caveats: Vec<String>,
    headings: &'a [Heading],
    last_heading: String,
    overview_legend: String,
    /// The overview's last row, if there are any.
    warnings: Option<String>,
    has_notes: bool,
    /// Set if any cell has it.
    reuse_mark: Option<&'static str>,
    legend: Vec<(Status, &'static str, String)>,
    version_changes: Vec<ChangeGroup>,
    baseline: Option<BaselineView>,
    suites: Vec<SuiteView>,
    calls: Option<CallsView>,
    style: &'static str,
    narrow_style: &'static str,
    script: &'static str,
    /// JSON for the script.
    details: String,
}

pub(super) fn render(report: &Report<'_>) -> Result<String, Fault> {
    let results = &without_local_paths(report.results);
    let (columns, sections, verdict) = (results.columns(), results.sections(), Verdict::of(results));
    let overview = Overview::new(&sections, &verdict);
    let terms = overview.terms;
    let baseline = report.comparison.map(|comparison| Baseline::new(comparison, report.results, results));
    let grid = Grid::new(&columns, &overview, baseline.as_ref());
    let tally = Tally::of(&results.results);
    let providers: BTreeSet<String> = columns.iter().map(|column| column.provider.to_string()).collect();
    let page = Page {
        opening: &verdict.opening,
        versions: verdict.versions.as_deref(),
        is_good_news: verdict.is_good_news(),
        ending: verdict.ending(),
        notes: &verdict.notes,
        terms,
        untested: untested_minors(&columns, &columns).filter(|_| results.shard.is_none()),
        started_at: results.started_at.as_deref().and_then(|time| time.get(..10)),
        tally: tally.to_string(),
        providers: Vec::from_iter(providers).join(" and "),
        caveats: caveats(results),
        headings: &grid.headings,
        last_heading: overview.last_heading(),
        overview_legend: overview.legend(),
        warnings: grid.warnings(results),
        reuse_mark: (tally.reused > 0).then_some(REUSED),
        has_notes: results.results.iter().any(grid::has_note),
        legend: tally.statuses().map(|status| (status, symbol(status), terms.meaning(status))).collect(),
        version_changes: if verdict.is_about_changes() { changes::at_each_release(results, terms) } else { Vec::new() },
        baseline: baseline.as_ref().map(|baseline| baseline.view(&columns)),
        suites: sections.iter().zip(1..).map(|(section, number)| grid.suite(section, number)).collect(),
        calls: grid.api_calls(results),
        style: include_str!("page.css"),
        narrow_style: include_str!("narrow.css"),
        script: SCRIPT,
        // With no `<` in it, nothing can end the element that holds it.
        details: details::as_json(&sections, terms, report).doing(WRITE)?.replace('<', "\\u003c"),
    };
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates
        .render_str(include_str!("page.html"), Value::from(minijinja::value::Serde(&page)))
        .doing(WRITE)
}

/// What the page's links know a column by. Merged runs may have one version both with and without simulated nodes.
fn column_id(column: &Column, all: &[&Column]) -> String {
    let has_twin = all.iter().any(|other| *other != column && other.id() == column.id());
    match column.simulated_nodes.filter(|_| has_twin) {
        Some(count) => format!("{}-nodes-{count}", column.id()),
        None => column.id(),
    }
}

/// For a part of a URL. What it leaves is safe in an attribute too.
fn encoded(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-');
    percent_encoding::utf8_percent_encode(text, ESCAPED).to_string()
}
