//! The page's tables. Cells are written here, as markup with none of a user's text in it: the template would take
//! seconds over a large table.

use itertools::Itertools;
use minijinja::{Value, context, value::Serde};
use serde::Serialize;

use super::{changes::Baseline, column_id, encoded};
use crate::{
    model::Column,
    report::{
        calls::{self, ApiRow, CallOutcome, INTRODUCTION, LEGEND},
        one_line,
        overview::{Mark, Overview},
        profiles::{ProfileGrid, ProfileRow},
        terms::{Terms, introduce},
        text::{REUSED, label, printable, symbol, upgraded_from},
    },
    results::{Results, Row, Section, untested_minors},
};

/// A column, or the untested minors between two.
#[derive(Default, Serialize)]
pub(super) struct Heading {
    /// Empty for a gap.
    id: String,
    name: String,
    label: String,
    from: Option<String>,
    minor: String,
    patch: String,
    qualifiers: String,
    #[serde(skip)]
    column: Option<usize>,
}

pub(super) struct Grid<'a> {
    columns: &'a [&'a Column],
    overview: &'a Overview,
    baseline: Option<&'a Baseline<'a>>,
    pub headings: Vec<Heading>,
    profiles: ProfileGrid,
    /// Without the profiles, which are rows there.
    pub overview_headings: Vec<Heading>,
}

impl<'a> Grid<'a> {
    pub fn new(columns: &'a [&'a Column], overview: &'a Overview, baseline: Option<&'a Baseline<'a>>) -> Self {
        let profiles = ProfileGrid::of(columns);
        let overview_headings = headings(&profiles.versions());
        Self { columns, overview, baseline, headings: headings(columns), profiles, overview_headings }
    }

    pub fn suite(&self, section: &Section<'_>, number: usize) -> Value {
        let score = |index, id: &str| {
            let score = section.score(index);
            let (class, filter) = match score.works() {
                _ if score.unexpected_failures() > 0 => ("failed", "&amp;fails=on"),
                _ if score.unexpected > 0 => ("unexpected-pass", "&amp;fails=on"),
                _ if score.unknown > 0 => ("error", ""),
                Some(false) => ("known-failure", "&amp;fails=on"),
                Some(true) => match self.overview.kind_of(score) {
                    Mark::NoPods => ("warning", "&amp;warns=on"),
                    Mark::Works => ("passed", ""),
                    _ => ("partly", ""),
                },
                None => ("skipped", ""),
            };
            let mark = self.overview.mark(score).replace('\u{a0}', " ");
            format!("<td class={class}><a href=\"?version={}{filter}#suite-{number}\">{mark}</a></td>", encoded(id))
        };
        let overview_row = |profile: &ProfileRow| {
            let (part, versions) = profile.part_of(section, &self.profiles);
            let last_cell = self.overview.last_cell(&part, &versions);
            context! { name => one_line(&profile.name(section)), scores => self.across_versions(profile, score), last_cell }
        };
        context! { name => one_line(&section.name),
            terms => Serde(Terms::of([section])),
            paragraphs => section.description.iter().flat_map(|text| text.split("\n\n")).map(printable).chain(introduce(section)).collect_vec(),
            is_long => section.is_long(),
            overview => self.profiles.profiles.iter().map(overview_row).collect_vec(),
            rows => section.rows.iter().map(|row| self.row(row)).collect_vec(),
        }
    }

    /// A row for each profile that has any.
    pub fn warnings(&self, results: &Results) -> Vec<Value> {
        let scores = results.scores();
        let cell = |index: usize, id: &str| match scores[index].1.warnings {
            0 => "<td class=skipped>0</td>".to_owned(),
            count => format!("<td class=warning><a href=\"?version={}&amp;warns=on\">⚠ {count}</a></td>", encoded(id)),
        };
        let warns = |profile: &&ProfileRow| profile.columns.iter().flatten().any(|index| scores[*index].1.warnings > 0);
        let row = |profile: &ProfileRow| context! { label => profile.label.as_deref(), cells => self.across_versions(profile, cell) };
        self.profiles.profiles.iter().filter(warns).map(row).collect()
    }

    fn row(&self, row: &Row<'_>) -> Value {
        let mut last = None;
        let cell = |index: usize, _: &str| {
            let Some(cell) = row.cells[index] else { return "<td class=skipped>·</td>".to_owned() };
            let works = cell.status.works();
            let turn = if works.is_some() && last.is_some() && works != last { " turn" } else { "" };
            last = works.or(last);
            let changed = self.baseline.is_some_and(|baseline| baseline.changed.contains(&cell.key()));
            let class = cell.status.to_string().replace(' ', "-");
            let remark = match cell.warnings.len() {
                0 if cell.has_note() => "<sup>i</sup>",
                0 => "",
                _ => "<b class=warning>⚠</b>",
            };
            let changed = if changed { " changed" } else { "" };
            let reused = if cell.is_reused() { format!("<small>{REUSED}</small>") } else { String::new() };
            format!("<td class=\"{class}{turn}{changed}\">{}{reused}{remark}</td>", symbol(cell.status))
        };
        let cells = row.cells.iter().flatten();
        let notes =
            cells.flat_map(|cell| cell.reason.as_ref().or(cell.message.as_ref()).into_iter().chain(&cell.warnings));
        context! {
            name => one_line(row.test),
            is_plain => row.is_plain(),
            description => row.description.map(one_line),
            works_on => row.works_on(),
            cells => self.across(cell),
            notes => notes.unique().map(|note| one_line(note)).collect_vec(),
        }
    }

    pub fn api_calls(&self, results: &Results) -> Option<Value> {
        let row = |ApiRow { api, verbs, outcomes }| {
            let cell = |index: usize, _: &str| match outcomes[index] {
                None => "<td></td>".to_owned(),
                Some(called @ CallOutcome::Called) => format!("<td class=passed>{called}</td>"),
                Some(outcome) => format!("<td class=known-failure>{outcome}</td>"),
            };
            context! { name => api, verbs, cells => self.across(cell) }
        };
        let rows = calls::api_rows(results).into_iter().map(row).collect_vec();
        let concerns = calls::concerns(results);
        (!rows.is_empty()).then(|| context! { introduction => INTRODUCTION, legend => LEGEND, concerns, rows })
    }

    /// As [`Self::across`], for a row of the overview.
    fn across_versions(&self, profile: &ProfileRow, cell: impl Fn(usize, &str) -> String) -> String {
        let under = |heading: &Heading| match heading.column.and_then(|version| profile.columns[version]) {
            Some(index) => cell(index, &column_id(self.columns[index], self.columns)),
            None => "<td class=gap></td>".to_owned(),
        };
        self.overview_headings.iter().map(under).collect()
    }

    /// The cells of one row, with those for gaps. `cell` gets each column's index and id.
    fn across(&self, mut cell: impl FnMut(usize, &str) -> String) -> String {
        let under = |heading: &Heading| match heading.column {
            Some(index) => cell(index, &heading.id),
            None => "<td class=gap></td>".to_owned(),
        };
        self.headings.iter().map(under).collect()
    }
}

fn headings(columns: &[&Column]) -> Vec<Heading> {
    let mut headings = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let pair = &columns[index.saturating_sub(1)..=index];
        if let Some(gap) = untested_minors(pair, pair).filter(|_| column.upgraded_from.is_none()) {
            headings.push(Heading { name: format!("{gap}: not tested"), minor: gap, ..Heading::default() });
        }
        let minor = column.version.release.minor.to_string();
        let nodes = if column.simulated_nodes.is_some() { ", simulated nodes" } else { "" };
        headings.push(Heading {
            id: column_id(column, columns),
            name: format!("{} ({}{nodes})", label(column, &[column]), column.provider),
            label: label(column, columns),
            from: upgraded_from(column),
            patch: one_line(column.version.to_string().trim_start_matches(&minor)),
            minor,
            qualifiers: column.captions(columns).join(" "),
            column: Some(index),
        });
    }
    headings
}
