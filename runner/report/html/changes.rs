//! The page's lists of changes: from one release to the next, and since a baseline.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use minijinja::{Value, context};

use super::{column_id, encoded};
use crate::{
    compare::Comparison,
    model::Column,
    report::{baseline, one_line, terms::Terms, text::change_title},
    results::{Cell, Results},
};

/// What has changed since the baseline.
pub(super) struct Baseline<'a> {
    /// The `Cell::key` of each regression and fix.
    pub changed: HashSet<(&'a str, &'a str, &'a Column)>,
    pub view: Value,
}

impl<'a> Baseline<'a> {
    /// `shown` is `compared` without local paths.
    pub fn new(comparison: &Comparison<'_>, compared: &Results, shown: &'a Results) -> Self {
        let as_shown: HashMap<_, _> = compared.results.iter().map(Cell::key).zip(&shown.results).collect();
        let changed = comparison.regressions.iter().chain(&comparison.fixes);
        let changed = changed.filter_map(|cell| as_shown.get(&cell.key()).copied()).collect_vec();
        let rows = changed.chunk_by(|a, b| (a.row(), a.status.works()) == (b.row(), b.status.works()));
        let row = |cells: &[&Cell]| {
            let on_columns = format!(" on {}", cells.iter().map(|cell| &cell.column).join(", "));
            item(cells[0], &on_columns, &shown.columns())
        };
        let view = context! {
            summary => baseline::changes(comparison).iter().map(|(heading, _)| heading).join(", "),
            has_regressions => changed.iter().any(|cell| cell.status.works() != Some(true)),
            items => rows.map(row).collect_vec(),
        };
        Self { changed: changed.into_iter().map(Cell::key).collect(), view }
    }
}

fn item(cell: &Cell, suffix: &str, all: &[&Column]) -> Value {
    let [suite, test] = [&cell.suite, &cell.test].map(|name| one_line(name));
    let link = format!("#{}/{}/{}", encoded(&suite), encoded(&test), encoded(&column_id(&cell.column, all)));
    context! { works => cell.status.works() == Some(true), name => format!("{suite}: {test}{suffix}"), link }
}

pub(super) fn at_each_release(results: &Results, terms: Terms) -> Vec<Value> {
    let all = results.columns();
    let id = |column| encoded(&column_id(column, &all));
    let groups = results.version_changes().into_iter().map(|change| {
        context! {
            title => change_title(&change, &all),
            summary => terms.summarize(&change),
            link => format!("?from={}&to={}", id(change.from), id(change.to)),
            items => change.stops.iter().chain(&change.starts).map(|cell| item(cell, "", &all)).collect_vec(),
        }
    });
    groups.collect()
}
