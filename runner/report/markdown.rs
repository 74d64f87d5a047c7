//! `compatibility.md`. It holds no times, so that it changes only when a result does.

use std::collections::BTreeSet;

use super::{
    calls::{self, ApiRow, Use},
    local_paths::without_local_paths,
    one_line,
    removed::RemovedApi,
    terms::Terms,
    text::{REUSED, caveats, installs_on, reuse_mark, symbol},
    verdict::{Verdict, extent, span},
};
use crate::{
    model::Column,
    results::{Cell, Results, Section, Status, Tally, untested_minors},
};

pub(super) fn render(results: &Results) -> String {
    let results = &without_local_paths(results);
    let (columns, sections, verdict) = (results.columns(), results.sections(), Verdict::of(results));
    let mut blocks = vec!["# Kubernetes compatibility".to_owned(), verdict_line(&verdict), introduction(results)];
    let warns = results.results.iter().any(|cell| !cell.warnings.is_empty());
    let legend: Vec<_> = Tally::of(&results.results)
        .statuses()
        .map(|status| format!("{} {}", symbol(status), Terms::of(&sections).meaning(status)))
        .chain(warns.then(|| "⚠ has a warning".to_owned()))
        .chain(results.results.iter().any(Cell::is_reused).then(|| format!("{REUSED} reused")))
        .collect();
    blocks.extend((!legend.is_empty()).then(|| legend.join(" · ")));
    blocks.extend(version_changes(results, &verdict).map(|list| format!("## What changes at each release\n\n{list}")));
    for section in sections {
        blocks.push(format!("## {}", escape(section.suite)));
        blocks.extend(section.description.into_iter().flat_map(|text| text.split("\n\n")).map(paragraph));
        blocks.extend(installs_on(&section, &columns).map(|verdict| format!("It {}.", escape(&verdict))));
        blocks.extend(table(&section, &columns));
    }
    blocks.extend(api_calls(results, &columns));
    blocks.join("\n\n") + "\n"
}

fn api_calls(results: &Results, columns: &[&Column]) -> Vec<String> {
    let rows = calls::api_rows(results);
    if rows.is_empty() {
        return Vec::new();
    }
    let mut lines = head("API", columns, "verbs");
    for ApiRow { api, verbs, uses } in rows {
        let marks = uses.into_iter().map(|found| found.map(Use::symbol).unwrap_or_default().to_owned());
        lines.push(line([escape(&api)].into_iter().chain(marks).chain([escape(&verbs)]).collect()));
    }
    let concerns: Vec<String> = calls::concerns(results).iter().map(|text| format!("- {}", escape(text))).collect();
    let blocks = ["## API calls", calls::INTRODUCTION, &concerns.join("\n"), calls::LEGEND, &lines.join("\n")];
    blocks.into_iter().filter(|block| !block.is_empty()).map(str::to_owned).collect()
}

pub(super) fn verdict_line(verdict: &Verdict) -> String {
    let notes: String = verdict.notes.iter().map(|note| format!(" {}", escape(note))).collect();
    format!("**{}.**{notes}", escape(&verdict.headline()))
}

/// What stops and starts working at each release, if that is what the results are about.
pub(super) fn version_changes(results: &Results, verdict: &Verdict) -> Option<String> {
    let terms = Terms::of(&results.sections());
    let mut lines = Vec::new();
    for turn in results.version_changes().iter().filter(|_| verdict.is_about_changes()) {
        lines.push(format!("- **{}**: {}", escape(&span(turn, &results.columns())), extent(turn, terms)));
        for (verb, cells) in [("stops", &turn.stops), ("starts", &turn.starts)] {
            lines.extend(
                cells
                    .iter()
                    .map(|cell| format!("  - {verb}: {} ({})", escape(&cell.test), escape(&cell.suite))),
            );
        }
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub(super) fn introduction(results: &Results) -> String {
    let columns = &results.columns();
    let providers: BTreeSet<String> = columns.iter().map(|column| column.provider.to_string()).collect();
    let providers = providers.into_iter().collect::<Vec<_>>().join(" and ");
    let untested = untested_minors(columns, columns)
        .map(|minors| format!(" Not tested: {minors}."))
        .unwrap_or_default();
    let caveats: String = caveats(results).iter().map(|note| format!(" {}", escape(note))).collect();
    format!("Tested by kubematrix on {providers} clusters.{caveats}{untested}")
}

pub(super) fn line(cells: Vec<String>) -> String {
    format!("| {} |", cells.join(" | "))
}

/// The first two lines of a table whose rows are each a `noun`.
pub(super) fn head(noun: &str, columns: &[&Column], last: &str) -> Vec<String> {
    let headings = columns.iter().map(|column| {
        let words = [column.versions()].into_iter().chain(column.captions(columns));
        words.map(|word| escape(&word)).collect::<Vec<_>>().join("<br>")
    });
    vec![
        line([noun.to_owned()].into_iter().chain(headings).chain([last.to_owned()]).collect()),
        format!("|---|{}---|", ":-:|".repeat(columns.len())),
    ]
}

/// The table, and the notes that its cells point to.
fn table(section: &Section<'_>, columns: &[&Column]) -> Vec<String> {
    let terms = Terms::of([section]);
    let mut lines = head(terms.row, columns, &terms.works_on());
    let mut notes: Vec<String> = Vec::new();
    for row in &section.rows {
        let cells = row.cells.iter().map(|cell| cell.map_or_else(String::new, |cell| mark(cell, &mut notes)));
        lines.push(line([escape(row.test)].into_iter().chain(cells).chain([escape(&row.works_on())]).collect()));
    }
    let notes: Vec<_> = notes.iter().zip(1..).map(|(note, number)| format!("{number}. {note}")).collect();
    [lines.join("\n"), notes.join("\n")]
        .into_iter()
        .filter(|block| !block.is_empty())
        .collect()
}

fn mark(cell: &Cell, notes: &mut Vec<String>) -> String {
    let cause = match (cell.status, &cell.reason, &cell.message) {
        (Status::Passed, ..) | (_, None, None) => None,
        (_, Some(reason), _) => Some(reason.clone()),
        (status, None, Some(message)) => {
            let removals: String = RemovedApi::behind(cell).iter().map(|api| format!(". {api}")).collect();
            Some(format!("{status}: {message}{removals}"))
        }
    };
    let parts = Vec::from_iter(cause.into_iter().chain(cell.remarks().cloned()));
    let symbol = [symbol(cell.status), reuse_mark(cell)].concat();
    if parts.is_empty() {
        return symbol;
    }
    let note = paragraph(&parts.join("; "));
    let index = notes.iter().position(|known| *known == note).unwrap_or_else(|| {
        notes.push(note);
        notes.len() - 1
    });
    let warning = if cell.warnings.is_empty() { "" } else { "⚠" };
    format!("{symbol}{warning}<sup>{}</sup>", index + 1)
}

/// Text that stays text inside a line.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        match character {
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Text that stays text at the start of a line too, where it could open a list or a quotation.
pub(super) fn paragraph(text: &str) -> String {
    let mut escaped = escape(text);
    let digits = escaped.find(|c: char| !c.is_ascii_digit()).unwrap_or(0);
    let opens = if digits == 0 { &["-", "+", ">", "="][..] } else { &[". ", ") "] };
    if opens.iter().any(|opening| escaped[digits..].starts_with(opening)) {
        escaped.insert(digits, '\\');
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn a_table_with_every_status() {
        insta::assert_snapshot!(render(&sample::results()));
    }

    #[test]
    fn markup_stays_text() {
        assert_eq!(escape("a|b\n<img> [x](y) *z* &lt; \x1b"), r"a\|b &lt;img> \[x\](y) \*z\* &amp;lt; \\u{1b}");
        assert_eq!([paragraph("- a"), paragraph("1. a"), paragraph("1.22 a")], [r"\- a", r"1\. a", "1.22 a"]);
    }
}
