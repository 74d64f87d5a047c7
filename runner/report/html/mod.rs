//! `index.html`: one file, whose table reads without its script.

use std::collections::BTreeSet;

use minijinja::{AutoEscape, Environment, Value};
use serde::Serialize;

use super::{
    calls::{self, ApiRow, Use},
    one_line,
    text::{has_partial_mark, meaning, printable, score_mark, symbol},
};
use crate::{
    model::{Column, Doing, Fault},
    results::{Cell, Claim, Results, Row, Section, Status, Tally, untested_minors},
};

const WRITE: &str = "write index.html";

#[derive(Serialize)]
struct Page<'a> {
    supported: Option<String>,
    /// What qualifies `supported`.
    skips: Option<String>,
    has_verdict: bool,
    has_partial_mark: bool,
    untested: Option<String>,
    shard: Option<String>,
    started_at: Option<&'a str>,
    tally: String,
    providers: String,
    caveats: Vec<String>,
    headings: Vec<Heading>,
    legend: Vec<(Status, &'static str, &'static str)>,
    suites: Vec<SuiteView>,
    calls: Option<CallsView>,
    style: &'static str,
    script: &'static str,
    /// JSON for the script.
    details: String,
}

/// A column, or the untested minors between two.
#[derive(Default, Serialize)]
struct Heading {
    /// Empty for a gap.
    id: String,
    name: String,
    from: Option<String>,
    minor: String,
    patch: String,
    qualifiers: String,
    #[serde(skip)]
    column: Option<usize>,
}

#[derive(Serialize)]
struct SuiteView {
    name: String,
    paragraphs: Vec<String>,
    works_on: String,
    scores: String,
    rows: Vec<RowView>,
}

#[derive(Serialize)]
struct RowView {
    name: String,
    works_on: String,
    differs: bool,
    fails: bool,
    /// Markup with none of a user's text in it. The template would take seconds over each cell of a large table.
    cells: String,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct CallsView {
    introduction: &'static str,
    legend: &'static str,
    concerns: Vec<String>,
    rows: Vec<ApiView>,
}

#[derive(Serialize)]
struct ApiView {
    name: String,
    verbs: String,
    /// Markup with none of a user's text in it.
    cells: String,
}

/// What a cell opens to.
#[derive(Serialize)]
struct Details<'a> {
    meaning: Vec<(Status, &'static str)>,
    logs: Vec<Option<&'a str>>,
    /// By row, and then by column. A plain pass has none.
    rows: Vec<Vec<Option<&'a Cell>>>,
}

pub(super) fn render(results: &Results) -> Result<String, Fault> {
    let columns = results.columns();
    let sections = results.sections();
    let headings = headings(&columns);
    let tally = Tally::of(&results.results);
    let telling = |cell: &&Cell| cell.status != Status::Passed || cell.remarks().next().is_some();
    let rows = sections.iter().flat_map(|section| &section.rows);
    let details = Details {
        meaning: tally.statuses().map(|status| (status, meaning(status))).collect(),
        logs: results.clusters.iter().map(|cluster| cluster.logs.as_deref()).collect(),
        rows: rows.map(|row| row.cells.iter().map(|cell| cell.filter(telling)).collect()).collect(),
    };
    let providers: BTreeSet<String> = columns.iter().map(|column| column.provider.to_string()).collect();
    let claim = results.scores().claim();
    let (supported, skips) = match &claim {
        Claim::Works { range, skips } => (Some(range.clone()), skips.map(|skips| skips.to_string())),
        Claim::NotTested | Claim::Nowhere => (None, None),
    };
    let page = Page {
        supported,
        skips,
        has_verdict: claim != Claim::NotTested,
        has_partial_mark: has_partial_mark(&sections, columns.len()),
        untested: untested_minors(&columns, &columns),
        shard: results.shard.as_ref().map(|info| info.shard.to_string()),
        started_at: results.started_at.as_deref().and_then(|time| time.get(..10)),
        tally: tally.to_string(),
        providers: Vec::from_iter(providers).join(" and "),
        caveats: super::text::caveats(results),
        legend: tally.statuses().map(|status| (status, symbol(status), meaning(status))).collect(),
        suites: sections.iter().map(|section| suite(section, &columns, &headings)).collect(),
        calls: api_calls(results, &headings),
        headings,
        style: include_str!("page.css"),
        script: include_str!("page.js"),
        // With no `<` in it, nothing can end the element that holds it.
        details: serde_json::to_string(&details).doing(WRITE)?.replace('<', "\\u003c"),
    };
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates
        .render_str(include_str!("page.html"), Value::from(minijinja::value::Serde(&page)))
        .doing(WRITE)
}

fn headings(columns: &[&Column]) -> Vec<Heading> {
    let mut headings = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let pair = &columns[index.saturating_sub(1)..=index];
        if let Some(gap) = untested_minors(pair, pair).filter(|_| column.upgraded_from.is_none()) {
            headings.push(Heading { name: format!("{gap}: not tested"), minor: gap, ..Heading::default() });
        }
        let minor = column.version.release.minor.to_string();

        headings.push(Heading {
            id: column.id(),
            name: one_line(&format!("{} ({})", column, column.provider)),
            from: column.versions().rsplit_once('→').map(|(from, _)| format!("{from}→")),
            patch: one_line(column.version.to_string().trim_start_matches(&minor)),
            minor,
            qualifiers: column.captions(columns).join(" "),
            column: Some(index),
        });
    }
    headings
}

fn suite(section: &Section<'_>, columns: &[&Column], headings: &[Heading]) -> SuiteView {
    let score = |index| {
        let score = section.score(index);
        let class = score.works().map_or("skipped", |works| if works { "passed" } else { "known-failure" });
        format!("<td class={class}>{}</td>", score_mark(score).replace('\u{a0}', "<wbr>"))
    };
    SuiteView {
        name: one_line(section.suite),
        paragraphs: section.description.iter().flat_map(|text| text.split("\n\n")).map(printable).collect(),
        works_on: section.scores(columns).claim().to_string(),
        scores: across(headings, score),
        rows: section.rows.iter().map(|row| self::row(row, headings)).collect(),
    }
}

fn row(row: &Row<'_>, headings: &[Heading]) -> RowView {
    let mut last = None;
    let cell = |index: usize| {
        let Some(cell) = row.cells[index] else { return "<td class=skipped>·</td>".to_owned() };
        let works = cell.status.works();
        let turns = works.is_some() && last.is_some() && works != last;
        last = works.or(last);
        let class = cell.status.to_string().replace(' ', "-");
        let remark = if cell.remarks().next().is_some() { "*" } else { "" };
        format!("<td class=\"{class}{}\">{}{remark}</td>", if turns { " turn" } else { "" }, symbol(cell.status))
    };
    let cells = || row.cells.iter().flatten();
    let mut notes: Vec<String> = cells()
        .filter_map(|cell| cell.reason.as_ref().or(cell.message.as_ref()).or(cell.warnings.first()))
        .map(|note| one_line(note))
        .collect();
    notes.dedup();
    RowView {
        name: one_line(row.test),
        works_on: row.works_on(),
        differs: row.differs(),
        fails: cells().any(|cell| cell.status.works() == Some(false) || cell.status.needs_attention()),
        cells: across(headings, cell),
        notes,
    }
}

fn api_calls(results: &Results, headings: &[Heading]) -> Option<CallsView> {
    let row = |ApiRow { api, verbs, uses }| {
        let cell = |index: usize| {
            let Some(found) = uses.get(index).copied().flatten() else { return "<td></td>".to_owned() };
            format!(
                "<td class={}>{}</td>",
                if found == Use::Called { "passed" } else { "known-failure" },
                found.symbol()
            )
        };
        ApiView { name: api, verbs, cells: across(headings, cell) }
    };
    let rows: Vec<ApiView> = calls::api_rows(results).into_iter().map(row).collect();
    let concerns = calls::concerns(results);
    (!rows.is_empty()).then_some(CallsView { introduction: calls::INTRODUCTION, legend: calls::LEGEND, concerns, rows })
}

fn across(headings: &[Heading], mut cell: impl FnMut(usize) -> String) -> String {
    headings
        .iter()
        .map(|heading| heading.column.map_or_else(|| "<td class=gap></td>".to_owned(), &mut cell))
        .collect()
}
