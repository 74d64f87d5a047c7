//! The page's lists of changes: from one release to the next, and since a baseline.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::{column_id, encoded};
use crate::{
    compare::Comparison,
    model::Column,
    report::{
        baseline, one_line,
        terms::Terms,
        verdict::{extent, span},
    },
    results::{Cell, Results},
};

#[derive(Serialize)]
pub(super) struct ChangeGroup {
    title: String,
    summary: String,
    /// To the table, with these alone.
    link: String,
    items: Vec<ChangeItem>,
}

#[derive(Serialize)]
struct ChangeItem {
    works: bool,
    name: String,
    link: String,
}

#[derive(Serialize)]
pub(super) struct BaselineView {
    summary: String,
    has_regressions: bool,
    items: Vec<ChangeItem>,
}

/// The cells that changed, as the page has them.
pub(super) struct Baseline<'a> {
    summary: String,
    changed: Vec<&'a Cell>,
    places: HashSet<Place<'a>>,
}

type Place<'a> = (&'a str, &'a str, &'a Column);

fn place(cell: &Cell) -> Place<'_> {
    (&cell.suite, &cell.test, &cell.column)
}

impl<'a> Baseline<'a> {
    /// `shown` is `compared` with its texts edited.
    pub fn new(comparison: &Comparison<'_>, compared: &Results, shown: &'a Results) -> Self {
        let shown: HashMap<_, _> = compared.results.iter().map(place).zip(&shown.results).collect();
        let changed = comparison.regressions.iter().chain(&comparison.fixes);
        let changed = Vec::from_iter(changed.filter_map(|cell| shown.get(&place(cell)).copied()));
        let summary = Vec::from_iter(baseline::changes(comparison).into_iter().map(|list| list.heading)).join(", ");
        Self { summary, places: changed.iter().map(|cell| place(cell)).collect(), changed }
    }

    pub fn has_changed(&self, cell: &Cell) -> bool {
        self.places.contains(&place(cell))
    }

    pub fn view(&self, all: &[&Column]) -> BaselineView {
        let rows = self.changed.chunk_by(|a, b| (a.row(), a.status.works()) == (b.row(), b.status.works()));
        let row = |cells: &[&Cell]| {
            let columns = Vec::from_iter(cells.iter().map(|cell| cell.column.to_string()));
            let first = item(cells.first()?, all);
            Some(ChangeItem { name: format!("{} on {}", first.name, columns.join(", ")), ..first })
        };
        let items = Vec::from_iter(rows.filter_map(row));
        BaselineView { summary: self.summary.clone(), has_regressions: items.iter().any(|item| !item.works), items }
    }
}

fn item(cell: &Cell, all: &[&Column]) -> ChangeItem {
    let [suite, test] = [&cell.suite, &cell.test].map(|name| one_line(name));
    let link = format!("#{}/{}/{}", encoded(&suite), encoded(&test), encoded(&column_id(&cell.column, all)));
    ChangeItem { works: cell.status.works() == Some(true), name: format!("{suite}: {test}"), link }
}

pub(super) fn at_each_release(results: &Results, terms: Terms) -> Vec<ChangeGroup> {
    let (version_changes, all) = (results.version_changes(), results.columns());
    let id = |column| encoded(&column_id(column, &all));
    let groups = version_changes.iter().map(|turn| ChangeGroup {
        title: span(turn, &all),
        summary: extent(turn, terms),
        link: format!("?from={}&to={}", id(turn.from), id(turn.to)),
        items: turn.stops.iter().chain(&turn.starts).map(|cell| item(cell, &all)).collect(),
    });
    groups.collect()
}
