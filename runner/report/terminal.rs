//! What a run prints when it ends: each problem in full, and then the table.

use std::collections::HashSet;

use console::{Alignment, Style, measure_text_width, pad_str};

use super::{
    calls::concerns,
    counted,
    explain::{findings, group_problems, rerun},
    one_line,
    text::{caveats, installs_on, meaning, symbol},
};
use crate::{
    model::Column,
    results::{Results, Row, Section, Status, Tally, untested_minors, works_on},
};

/// A longer table leaves out the rows that work everywhere.
const FULL_TABLE_ROWS: usize = 20;
/// More would scroll the first out of sight. The reports have them all.
const EXPLAINED_PROBLEMS: usize = 25;
const WIDEST_LINE: usize = 600;

pub fn closing(results: &Results) -> String {
    let mut lines = problems(results);
    lines.extend(remarks(results));
    lines.extend(api_calls(results));
    lines.extend(table(results));
    let tally = Tally::of(&results.results);
    let legend: Vec<_> = tally.statuses().map(|status| format!("{} {}", styled(status), meaning(status))).collect();
    lines.extend([String::new(), legend.join("   ")]);
    lines.extend(caveats(results));
    let untested =
        untested_minors(&results.columns(), &results.columns()).map(|minors| format!("not tested: {minors}"));
    lines.extend(
        results
            .shard
            .as_ref()
            .map(|info| format!("this is shard {} alone", info.shard))
            .or(untested),
    );
    lines.join("\n")
}

/// The last word on each input to `check`.
pub fn verdicts(results: &Results) -> Vec<String> {
    let line = |section: &Section<'_>| {
        Some(format!("input {} {}", one_line(section.suite), installs_on(section, &results.columns())?))
    };
    results.sections().iter().filter_map(line).collect()
}

/// Each warning or note once, with the versions that it is for.
fn remarks(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    let sections = results.sections();
    for row in sections.iter().flat_map(|section| &section.rows) {
        let cells = || row.cells.iter().flatten();
        let mut seen = HashSet::new();
        for (cell, remark) in cells()
            .flat_map(|cell| cell.remarks().map(move |remark| (cell, remark)))
            .filter(|(_, remark)| seen.insert(*remark))
        {
            let versions = works_on(cells().map(|cell| (&cell.column, cell.remarks().any(|other| other == remark))));
            let kind = if cell.warnings.contains(remark) {
                Style::new().yellow().apply_to("warning")
            } else {
                Style::new().apply_to("note")
            };
            let name = if sections.len() > 1 { format!("{}/{}", cell.suite, row.test) } else { row.test.to_owned() };
            lines.push(format!("{kind}: {} on {versions}: {}", one_line(&name), one_line(remark)));
        }
    }
    lines.extend((!lines.is_empty()).then(String::new));
    lines
}

fn api_calls(results: &Results) -> Vec<String> {
    let all = concerns(results);
    let label = Style::new().yellow().apply_to("API call");
    let mut lines: Vec<String> = all.iter().take(EXPLAINED_PROBLEMS).map(|line| format!("{label}: {line}")).collect();
    let left = all.len() - lines.len();
    lines.extend((left > 0).then(|| format!("{}: see index.html", counted(left, "more such call"))));
    lines.extend((!lines.is_empty()).then(String::new));
    lines
}

pub(super) fn style(status: Status) -> Style {
    match status {
        Status::Passed => Style::new().green(),
        Status::KnownFailure | Status::Flaky => Style::new().yellow(),
        Status::Skipped => Style::new().dim(),
        Status::Failed | Status::UnexpectedPass => Style::new().red().bold(),
        Status::Error => Style::new().magenta().bold(),
    }
}

fn styled(status: Status) -> String {
    style(status).apply_to(symbol(status)).to_string()
}

fn problems(results: &Results) -> Vec<String> {
    let (groups, left) = group_problems(results, EXPLAINED_PROBLEMS);
    let mut lines = Vec::new();
    for group in groups {
        let first = group[0];
        let others: Vec<_> = group.iter().skip(1).map(|cell| cell.column.to_string()).collect();
        let also = match first.status {
            _ if others.is_empty() => String::new(),
            Status::Error => format!(" (and {} there)", counted(others.len(), "more test")),
            _ => format!(" (also on {})", others.join(", ")),
        };
        let status = style(first.status).apply_to(first.status.to_string().to_uppercase());
        lines.push(format!("{status} {}/{} on {}{also}", one_line(&first.suite), one_line(&first.test), first.column));
        let cut = |line: &str| format!("  {}", console::truncate_str(line, WIDEST_LINE, "…"));
        lines.extend(findings(results, first).lines().map(cut));
        // A command that is cut would no longer work.
        lines.extend(
            rerun(first.full_rerun.as_ref().or(first.rerun.as_ref()))
                .lines()
                .map(|line| format!("  {line}")),
        );
        lines.push(String::new());
    }
    if left > 0 {
        lines.extend([
            format!("{} with problems: see junit.xml or results.json", counted(left, "more cell")),
            String::new(),
        ]);
    }
    lines
}

/// The marks come before the names, so that a long name cannot push them out of line.
fn table(results: &Results) -> Vec<String> {
    let headings = headings(&results.columns());
    let width = |heading: &Vec<String>| heading.iter().map(|word| measure_text_width(word)).max().unwrap_or(0);
    let line = |cells: &mut dyn Iterator<Item = String>, name: &str| {
        let padded = cells
            .zip(&headings)
            .map(|(cell, heading)| pad_str(&cell, width(heading), Alignment::Center, None).into_owned());
        format!("{}  {name}", padded.collect::<Vec<_>>().join(" ")).trim_end().to_owned()
    };
    let height = headings.iter().map(Vec::len).max().unwrap_or(0);
    let mut lines: Vec<String> = (0..height)
        .map(|index| line(&mut headings.iter().map(|heading| heading.get(index).cloned().unwrap_or_default()), ""))
        .collect();

    let sections = results.sections();
    let brief = sections.iter().map(|section| section.rows.len()).sum::<usize>() > FULL_TABLE_ROWS;
    let is_dull =
        |row: &&Row<'_>| brief && row.cells.iter().all(|cell| cell.is_some_and(|cell| cell.status == Status::Passed));
    for section in &sections {
        lines.push(format!("suite {}", Style::new().bold().apply_to(one_line(section.suite))));
        let (dull, shown): (Vec<_>, Vec<_>) = section.rows.iter().partition(is_dull);
        for row in &shown {
            let mut marks = row
                .cells
                .iter()
                .map(|cell| cell.map_or_else(|| "·".to_owned(), |cell| styled(cell.status)));
            lines.push(line(&mut marks, &one_line(row.test)));
        }
        if !dull.is_empty() {
            let noun = if section.install { "object" } else { "test" };
            let name = counted(dull.len(), &if shown.is_empty() { noun.to_owned() } else { format!("more {noun}") });
            lines.push(line(&mut std::iter::repeat(styled(Status::Passed)), &format!("({name})")));
        }
    }
    lines
}

/// The words above each column. A patch number is shown where it is needed, or there is room.
fn headings(columns: &[&Column]) -> Vec<Vec<String>> {
    let minors: HashSet<_> = columns.iter().map(|column| column.version.release.minor).collect();
    let releases: HashSet<_> = columns.iter().map(|column| column.version.release).collect();
    let exact = columns.len() <= 6 || minors.len() < releases.len();

    let heading = |column: &&Column| {
        let release = column.version.release;
        let version = if exact { release.to_string() } else { release.minor.to_string() };

        let from = column
            .upgraded_from
            .map(|_| format!("{}→", column.versions().rsplit_once('→').unwrap_or_default().0));
        from.into_iter().chain([version]).chain(column.captions(columns)).collect()
    };
    columns.iter().map(heading).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn problems_then_the_table() {
        insta::assert_snapshot!(console::strip_ansi_codes(&closing(&sample::results())));
    }

    #[test]
    fn no_line_begins_with_a_users_text() {
        let shown = closing(&sample::with_text("::error::a\n::error::b\x1b[2J", 0));
        assert!(shown.contains("::error::b") && !shown.contains("\x1b[2J"));
        assert!(shown.lines().all(|line| !line.trim_start().starts_with("::")), "{shown}");
    }
}
