//! `compatibility.md`. It holds no times, so that it changes only when a result does.

use itertools::Itertools;

use super::{
    calls::{self, ApiRow},
    cause::plain_cause,
    counted,
    headline::Headline,
    local_paths::without_local_paths,
    one_line,
    overview::Overview,
    profiles::ProfileGrid,
    removed::RemovedApi,
    terms::{Terms, introduce, title},
    text::{REUSED, caveats, change_title, installs_on, providers, reuse_mark, symbol},
};
use crate::{
    model::Column,
    results::{Cell, Results, Row, Section, Status, Tally, untested_minors},
};

pub(super) fn render(results: &Results) -> String {
    let results = &without_local_paths(results);
    let (columns, sections, headline) = (results.columns(), results.sections(), Headline::of(results));
    let title = format!("# {}", escape(&title(&sections)));
    let mut blocks = vec![title, headline_text(&headline), introduction(results)];
    let (terms, tally) = (Terms::of(&sections), Tally::of(&results.results));
    let warns = results.results.iter().any(|cell| !cell.warnings.is_empty());
    let meaning = |status| format!("{} {}", symbol(status), terms.meaning(status));
    let mut legend = tally.statuses().map(meaning).collect_vec();
    legend.extend(warns.then(|| "⚠ has a warning".to_owned()));
    legend.extend((tally.reused > 0).then(|| format!("{REUSED} reused")));
    if ProfileGrid::of(&columns).has_profiles() {
        let overview = Overview::new(&sections, &headline);
        blocks.extend([overview_table(&overview, &sections, &columns), overview.legend(&sections, columns.len())]);
    }
    blocks.extend((!legend.is_empty()).then(|| legend.join(" · ")));
    blocks.extend(version_changes(results, &headline).map(|list| format!("## What changes at each release\n\n{list}")));
    for mut section in sections {
        section.lead_with_failures();
        blocks.push(format!("## {}", escape(&section.name)));
        blocks.extend(section.description.iter().flat_map(|text| text.split("\n\n")).map(paragraph));
        blocks.extend(introduce(&section).as_deref().map(paragraph));
        blocks.extend(installs_on(&section, &columns).map(|text| format!("It {}.", escape(&text))));
        blocks.extend(table(&section, &columns));
    }
    blocks.extend(api_calls(results, &columns));
    blocks.join("\n\n") + "\n"
}

/// A row for each suite, under each profile.
pub(super) fn overview_table(overview: &Overview, sections: &[Section<'_>], columns: &[&Column]) -> String {
    let grid = ProfileGrid::of(columns);
    let mut lines = head(overview.terms.suite, &grid.versions(), &overview.last_heading());
    for (section, profile) in sections.iter().cartesian_product(&grid.profiles) {
        let mark = |index: &Option<usize>| index.map(|index| overview.mark(section.score(index))).unwrap_or_default();
        let (part, versions) = profile.part_of(section, &grid);
        lines.push(named_line(
            &profile.name(section),
            profile.columns.iter().map(mark),
            &overview.last_cell(&part, &versions),
        ));
    }
    lines.join("\n")
}

fn api_calls(results: &Results, columns: &[&Column]) -> Vec<String> {
    let rows = calls::api_rows(results);
    if rows.is_empty() {
        return Vec::new();
    }
    let mut lines = head("API", columns, "verbs");
    for ApiRow { api, verbs, outcomes } in rows {
        let marks = outcomes.iter().map(|outcome| outcome.map_or_else(String::new, |found| found.to_string()));
        lines.push(named_line(&api, marks, &verbs));
    }
    let concerns = calls::concerns(results).iter().map(|text| format!("- {}", escape(text))).join("\n");
    let blocks = ["## API calls", calls::INTRODUCTION, &concerns, calls::LEGEND, &lines.join("\n")];
    blocks.into_iter().filter(|block| !block.is_empty()).map(str::to_owned).collect()
}

pub(super) fn headline_text(headline: &Headline) -> String {
    let notes: String = headline.notes.iter().map(|note| format!(" {}", escape(note))).collect();
    format!("**{}.**{notes}", escape(&headline.sentence()))
}

/// What stops and starts working at each release, if that is what the results are about.
pub(super) fn version_changes(results: &Results, headline: &Headline) -> Option<String> {
    let terms = Terms::of(&results.sections());
    let mut lines = Vec::new();
    for change in results.version_changes().iter().filter(|_| headline.is_about_changes()) {
        lines.push(format!("- **{}**: {}", escape(&change_title(change, &results.columns())), terms.summarize(change)));
        for (verb, cells) in [("stops", &change.stops), ("starts", &change.starts)] {
            let item = |cell: &&Cell| format!("  - {verb}: {} ({})", escape(&cell.test), escape(&cell.suite));
            lines.extend(cells.iter().map(item));
        }
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub(super) fn introduction(results: &Results) -> String {
    let columns = &results.columns();
    let untested = untested_minors(columns, columns).map(|minors| format!(" Not tested: {minors}."));
    let caveats: String = caveats(results).iter().map(|note| format!(" {}", escape(note))).collect();
    format!("Tested by kubematrix on {} clusters.{caveats}{}", providers(columns), untested.unwrap_or_default())
}

pub(super) fn line(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |", cells.into_iter().join(" | "))
}

/// A line of a table, with a mark for each column between two texts.
pub(super) fn named_line(name: &str, marks: impl Iterator<Item = String>, last: &str) -> String {
    line([escape(name)].into_iter().chain(marks).chain([escape(last)]))
}

/// The first two lines of a table whose rows are each a `noun`.
pub(super) fn head(noun: &str, columns: &[&Column], last: &str) -> Vec<String> {
    let headings = columns.iter().map(|column| {
        let words = [column.versions()].into_iter().chain(column.captions(columns));
        words.map(|word| escape(&word)).join("<br>")
    });
    vec![named_line(noun, headings, last), format!("|---|{}---|", ":-:|".repeat(columns.len()))]
}

/// The table, and the notes that its cells point to.
fn table(section: &Section<'_>, columns: &[&Column]) -> Vec<String> {
    let terms = Terms::of([section]);
    let mut notes: Vec<String> = Vec::new();
    let mut table = |rows: &[&Row<'_>]| {
        let mut lines = head(terms.row, columns, &terms.works_on());
        for row in rows {
            let cells = row.cells.iter().map(|cell| cell.map_or_else(String::new, |cell| mark(cell, &mut notes)));
            lines.push(named_line(row.test, cells, &row.works_on()));
        }
        (!rows.is_empty()).then(|| lines.join("\n"))
    };
    let (folded, shown): (Vec<_>, Vec<_>) = section.rows.iter().partition(|row| section.is_long() && row.is_plain());
    let summary = format!("{} with nothing to report", counted(folded.len(), terms.row));
    let (shown, folded) = (table(&shown), table(&folded).map(|table| details(&summary, &table)));
    let notes = notes.iter().zip(1..).map(|(note, number)| format!("{number}. {note}")).join("\n");
    [shown, Some(notes), folded]
        .into_iter()
        .flatten()
        .filter(|block| !block.is_empty())
        .collect()
}

pub(super) fn details(summary: &str, text: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{text}\n\n</details>")
}

fn mark(cell: &Cell, notes: &mut Vec<String>) -> String {
    let cause = match (cell.status, &cell.reason, &cell.message) {
        (Status::Passed, ..) | (_, None, None) => None,
        (_, Some(reason), _) => Some(reason.clone()),
        (status, None, Some(message)) => {
            let removals: String = RemovedApi::explaining(cell).iter().map(|api| format!(". {api}")).collect();
            Some(format!("{status}: {}{removals}", plain_cause(message).as_ref().unwrap_or(message)))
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
