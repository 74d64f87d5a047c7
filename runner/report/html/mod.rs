//! `index.html`: one file, whose table reads without its script.

mod changes;
mod details;
mod grid;

use itertools::Itertools;
use minijinja::{AutoEscape, Environment, context, value::Serde};

use self::{changes::Baseline, grid::Grid};
use super::{
    files::ReportInput,
    headline::Headline,
    local_paths::without_local_paths,
    loops::loops,
    overview::Overview,
    terms::title,
    text::{REUSED, caveats, providers, reuses, symbol},
};
use crate::{
    model::{Column, Fault, FaultContext},
    results::{Cell, MOST_UNFOLDED, Row, Section, Tally, untested_minors},
};

const SCRIPT: &str =
    concat!(include_str!("table.js"), include_str!("filters.js"), include_str!("cell.js"), include_str!("history.js"));

pub(super) fn render(report: &ReportInput<'_>) -> Result<String, Fault> {
    let results = &without_local_paths(report.results);
    let (columns, mut sections, headline) = (results.columns(), results.sections(), Headline::of(results));
    let title = title(&sections);
    sections.iter_mut().for_each(Section::lead_with_failures);
    if sections.len() > MOST_UNFOLDED {
        sections.sort_by_key(|section| !section.rows.iter().any(Row::fails));
    }
    let overview = Overview::new(&sections, &headline);
    let terms = overview.terms;
    let baseline = report.comparison.map(|comparison| Baseline::new(comparison, report.results, results));
    let grid = Grid::new(&columns, &overview, baseline.as_ref());
    let tally = Tally::of(&results.results);
    let legend = tally.statuses().map(|status| (status, symbol(status), terms.meaning(status)));
    let page = context! {
    title,
    opening => &headline.opening,
    versions => headline.versions.as_deref(),
    is_good_news => headline.is_good_news(),
    ending => headline.ending(),
    notes => headline.notes.clone(),
    terms => Serde(terms),
    untested => untested_minors(&columns, &columns).filter(|_| results.shard.is_none()),
    started_at => results.started_at.as_deref().and_then(|time| time.get(..10)),
    tally => tally.to_string(),
    providers => providers(&columns),
    caveats => [caveats(results), reuses(results)].concat(),
    headings => Serde(&grid.headings),
    overview_headings => Serde(&grid.overview_headings),
    last_heading => overview.last_heading(),
    overview_legend => overview.legend(&sections, columns.len()),
    warnings => grid.warnings(results),
    reuse_mark => (tally.reused > 0).then_some(REUSED),
    has_notes => results.results.iter().any(Cell::has_note),
    has_turns => sections.iter().flat_map(|section| &section.rows).any(Row::differs),
    has_gaps => sections.iter().flat_map(|section| &section.rows).any(|row| row.cells.contains(&None)),
    legend => Serde(legend.collect_vec()),
    version_changes => headline.is_about_changes().then(|| changes::at_each_release(results, terms)),
    baseline => baseline.as_ref().map(|baseline| baseline.view.clone()),
    suites => sections.iter().zip(1..).map(|(section, number)| grid.suite(section, number)).collect_vec(),
    loops => loops(results),
    calls => grid.api_calls(results),
    style => include_str!("page.css"),
    narrow_style => include_str!("narrow.css"),
    script => SCRIPT,
    // With no `<` in the JSON, nothing can end the element that holds it.
    details => details::as_json(&sections, terms, report).replace('<', "\\u003c"),
    };
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.render_str(include_str!("page.html"), page).doing("write index.html")
}

/// A column's id in the page's links. Merged runs may have one version both with and without simulated nodes.
fn column_id(column: &Column, all: &[&Column]) -> String {
    let has_twin = all.iter().any(|other| *other != column && other.id() == column.id());
    match column.simulated_nodes.filter(|_| has_twin) {
        Some(count) => format!("{}-nodes-{count}", column.id()),
        None => column.id(),
    }
}

/// Percent-encodes a part of a URL. The result is safe in an attribute too.
fn encoded(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-');
    percent_encoding::utf8_percent_encode(text, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    #[test]
    fn the_page_lists_what_changes_at_each_release() {
        let results = &grid(&["1.20.0", "1.21.0"], &[("a", "PK"), ("b", "KP")]);
        let page = render(&ReportInput { results, comparison: None, dir: "".as_ref() }).unwrap();
        assert!(page.contains("1.20.0 → 1.21.0</a> 1 test stops working, 1 test starts working"), "{page}");
    }
}
