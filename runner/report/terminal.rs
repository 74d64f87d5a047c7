//! What a run prints when it ends: the problems, the table, and last the headline.

use std::collections::{HashMap, HashSet};

use console::{Alignment, Style, measure_text_width, pad_str};
use itertools::Itertools;
use lazy_regex::regex_captures;

use super::{
    calls::concerns,
    counted,
    explain::{Detail, describe, group_problems, rerun},
    headline::Headline,
    loops::loops,
    one_line,
    profiles::{ProfileGrid, ProfileRow},
    terms::Terms,
    text::{
        REUSED, caveats, change_title, installs_on, label, prefixed, reuse_mark, reuses, scenarios_on, symbol,
        upgraded_from,
    },
};
use crate::{
    model::Column,
    results::{Cell, Results, Row, Section, Status, Tally, first_few, untested_minors, works_on},
};

/// A longer table leaves out the rows that work everywhere.
const FULL_TABLE_ROWS: usize = 20;
/// More problems would scroll the first out of sight. The reports have them all.
const BRIEF_ITEMS: usize = 10;
const FULL_ITEMS: usize = 100;
/// Before those with one cause are joined.
const MOST_GROUPS: usize = 500;
const WIDEST_BRIEF_LINE: usize = 400;

pub fn closing(results: &Results, detail: Detail) -> String {
    let mut lines = problems(results, detail);
    lines.extend(remarks(results, detail));
    let label = Style::new().yellow().apply_to("API call");
    let calls = concerns(results).iter().map(|line| format!("{label}: {line}")).collect();
    lines.extend(limited(calls, "more such call", detail));
    let label = Style::new().yellow().apply_to("hot loop");
    lines.extend(limited(loops(results).iter().map(|line| format!("{label}: {line}")).collect(), "more loop", detail));
    lines.extend(table(results));
    let tally = Tally::of(&results.results);
    let terms = Terms::of(&results.sections());
    let legend = tally.statuses().map(|status| format!("{} {}", styled(status), terms.meaning(status)));
    let reused = (tally.reused > 0).then(|| format!("{REUSED} reused"));
    lines.extend([String::new(), legend.chain(reused).join("   ")]);
    lines.extend(caveats(results).into_iter().chain(reuses(results)));
    lines.extend(match &results.shard {
        Some(info) => Some(format!("this is shard {} alone", info.shard)),
        None => untested_minors(&results.columns(), &results.columns()).map(|minors| format!("not tested: {minors}")),
    });
    lines.join("\n")
}

pub fn problems_as_text(results: &Results, detail: Detail) -> String {
    problems(results, detail).into_iter().map(|line| line + "\n").collect()
}

/// What changes at each release, where each input to `check` installs, and the headline.
pub fn last_lines(results: &Results) -> Vec<String> {
    let (columns, sections, headline) = (results.columns(), results.sections(), Headline::of(results));
    let terms = Terms::of(&sections);
    let mut lines = Vec::new();
    for change in results.version_changes().iter().filter(|_| headline.is_about_changes()) {
        lines.push(format!("{}: {}", change_title(change, &columns), terms.summarize(change)));
    }
    for section in &sections {
        let (name, from) = (one_line(&section.name), prefixed(", from ", section.from.as_deref().map(one_line)));
        lines.extend(installs_on(section, &columns).map(|text| format!("input {name} {text}{from}")));
        lines.extend(scenarios_on(section).map(|text| format!("input {name}: {text}")));
    }
    let says_more =
        sections.len() > 1 || !headline.limits.is_empty() || columns.iter().any(|column| column.profile.is_some());
    if results.shard.is_none() && (!terms.is_check() || says_more) {
        lines.push(Style::new().bold().apply_to(one_line(&headline.to_string())).to_string());
    }
    lines
}

/// A warning or a note, and the versions that have it. Rows with the same remark share a line.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Remark<'a> {
    is_warning: bool,
    text: &'a str,
    versions: String,
}

fn remarks(results: &Results, detail: Detail) -> Vec<String> {
    let sections = results.sections();
    let mut order = Vec::new();
    let mut rows: HashMap<Remark<'_>, Vec<String>> = HashMap::new();
    for row in sections.iter().flat_map(|section| &section.rows) {
        let cells = || row.cells.iter().flatten();
        let texts = cells().flat_map(|cell| cell.remarks().map(move |text| (cell, text)));
        for (cell, text) in texts.unique_by(|(_, text)| *text) {
            let versions = works_on(cells().map(|cell| (&cell.column, cell.remarks().any(|other| other == text))));
            // The server's words for one cause, where only the places differ.
            let cause =
                regex_captures!(r"^(the server dropped \S+) in \d+ places", text).filter(|_| detail == Detail::Brief);
            let (whole, text) = (text, cause.map_or(&**text, |(_, cause)| cause));
            let remark = Remark { is_warning: cell.warnings.contains(whole), text, versions };
            order.extend((!rows.contains_key(&remark)).then(|| remark.clone()));
            let name = if sections.len() > 1 { format!("{}/{}", cell.suite, row.test) } else { row.test.to_owned() };
            rows.entry(remark).or_default().push(one_line(&name));
        }
    }
    order.sort_by_key(|remark| !remark.is_warning);
    let line = |remark: &Remark<'_>| {
        let label = match remark.is_warning {
            true => Style::new().yellow().apply_to("warning"),
            false => Style::new().apply_to("note"),
        };
        let names = match rows.get(remark).map_or(&[][..], Vec::as_slice) {
            [first, rest @ ..] if rest.len() > 1 && detail == Detail::Brief => {
                format!("{first} and {} more", rest.len())
            }
            all => all.join(", "),
        };
        format!("{label}: {names} on {}: {}", remark.versions, one_line(remark.text))
    };
    limited(order.iter().map(line).collect(), "more remark", detail)
}

/// Makes a paragraph of `lines`. In brief it keeps more of them than of problems, which take several lines each.
fn limited(mut lines: Vec<String>, noun: &str, detail: Detail) -> Vec<String> {
    let left = lines.len().saturating_sub(3 * BRIEF_ITEMS);
    if left > 0 && detail == Detail::Brief {
        lines.truncate(3 * BRIEF_ITEMS);
        lines.push(format!("{}: see index.html, or pass --verbose", counted(left, noun)));
    }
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

fn problems<'a>(results: &'a Results, detail: Detail) -> Vec<String> {
    let (most, widest) =
        if detail == Detail::Brief { (BRIEF_ITEMS, WIDEST_BRIEF_LINE) } else { (FULL_ITEMS, usize::MAX) };
    let (groups, mut left) = group_problems(results, MOST_GROUPS);
    let mut causes: Vec<Vec<Vec<&Cell>>> = Vec::new();
    let is_input = |cell: &Cell| results.suites.iter().any(|suite| suite.install && suite.name == cell.suite);
    let key = |group: &[&'a Cell]| {
        group
            .iter()
            .map(|cell| (&cell.suite, &cell.column, cell.status, &cell.message))
            .collect_vec()
    };
    for group in groups {
        let is_shared = detail == Detail::Brief && is_input(group[0]);
        match causes.iter().position(|same| is_shared && key(&same[0]) == key(&group)) {
            Some(index) => causes[index].push(group),
            None if causes.len() < most => causes.push(vec![group]),
            None => left += group.len(),
        }
    }
    let columns = results.columns();
    let mut lines = Vec::new();
    for same in causes {
        let (group, first) = (&same[0], same[0][0]);
        let others: Vec<_> = group.iter().skip(1).map(|cell| label(&cell.column, &columns)).collect();
        let also = match first.status {
            _ if others.is_empty() => String::new(),
            Status::Error => format!(" (and {} there)", counted(others.len(), "more test")),
            _ => format!(" (also on {})", others.join(", ")),
        };
        let status = style(first.status).apply_to(first.status.to_string().to_uppercase());
        let [suite, test] = [&first.suite, &first.test].map(|name| one_line(name));
        lines.push(format!("{status} {suite}/{test} on {}{also}", label(&first.column, &columns)));
        let objects = first_few(same.iter().skip(1).map(|other| one_line(&other[0].test)), ", ");
        lines.extend((!objects.is_empty()).then(|| format!("  and       {objects}")));
        let cut = |line: &str| format!("  {}", without_middle(line, widest));
        lines.extend(describe(results, first, detail).lines().map(cut));
        // A command that is cut would no longer work.
        let command = rerun(first.full_rerun.as_ref().or(first.rerun.as_ref()));
        lines.extend(command.lines().map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    let more = (left > 0).then(|| format!("{} with problems: see index.html", counted(left, "more cell")));
    let hint =
        (detail == Detail::Brief && !lines.is_empty()).then(|| "--verbose and index.html show each in full".to_owned());
    let footer = Vec::from_iter(more.into_iter().chain(hint));
    lines.extend((!footer.is_empty()).then(|| footer.join("; ") + "\n"));
    lines
}

/// Keeps both ends, since a chain of errors has its subject first and its cause last.
fn without_middle(line: &str, widest: usize) -> String {
    let length = line.chars().count();
    if length <= widest {
        return line.to_owned();
    }
    let (start, end) = (line.chars().take(widest / 2), line.chars().skip(length - widest / 2));
    start.chain(" … ".chars()).chain(end).collect()
}

/// The marks come before the names, so that a long name cannot push them out of line.
fn table<'a>(results: &'a Results) -> Vec<String> {
    let grid = ProfileGrid::of(&results.columns());
    let headings = headings(&grid.versions());
    let width = |heading: &Vec<String>| heading.iter().map(|word| measure_text_width(word)).max().unwrap_or(0);
    let line = |cell: &dyn Fn(usize) -> String, name: &str| {
        let pad = |(index, heading)| pad_str(&cell(index), width(heading), Alignment::Center, None).into_owned();
        let marks = headings.iter().enumerate().map(pad).join(" ");
        format!("{marks}  {name}").trim_end().to_owned()
    };
    let height = headings.iter().map(Vec::len).max().unwrap_or(0);
    let heading_line = |index: usize| line(&|column| headings[column].get(index).cloned().unwrap_or_default(), "");
    let mut lines: Vec<String> = (0..height).map(heading_line).collect();

    let sections = results.sections();
    let brief = sections.iter().map(|section| section.rows.len()).sum::<usize>() > FULL_TABLE_ROWS;
    let mark = |cell: Option<&Cell>| cell.map_or_else(|| "·".into(), |cell| styled(cell.status) + reuse_mark(cell));
    for section in &sections {
        let is_pass = |cell: &Option<&Cell>| cell.map_or(section.faults, |cell| cell.status == Status::Passed);
        let is_folded = |row: &&Row<'_>| brief && row.cells.iter().all(is_pass);
        let Terms { suite, row: noun, .. } = Terms::of([section]);
        lines.push(format!("{suite} {}", Style::new().bold().apply_to(one_line(&section.name))));
        if grid.has_profiles() {
            for ProfileRow { label, columns } in &grid.profiles {
                let worst = |column: usize| section.cells(columns[column]?).max_by_key(|cell| severity(cell, section));
                lines.push(line(&|column| mark(worst(column)), &one_line(label.as_deref().unwrap_or_default())));
                let cell = |row: &Row<'a>, column: usize| row.cells[columns[column]?];
                for row in &section.rows {
                    let mut cells = (0..columns.len()).filter_map(|column| cell(row, column));
                    if cells.any(|cell| !matches!(cell.status, Status::Passed | Status::Skipped)) {
                        lines.push(line(&|column| mark(cell(row, column)), &format!("  {}", one_line(row.test))));
                    }
                }
            }
            continue;
        }
        let (folded, shown): (Vec<_>, Vec<_>) = section.rows.iter().partition(is_folded);
        for row in &shown {
            lines.push(line(&|column| mark(row.cells[column]), &one_line(row.test)));
        }
        if !folded.is_empty() {
            let name = counted(folded.len(), &if shown.is_empty() { noun.to_owned() } else { format!("more {noun}") });
            let reused =
                |column: usize| folded.iter().filter_map(|row| row.cells[column]).find(|cell| cell.is_reused());
            let mark = |column: usize| match folded.iter().any(|row| row.cells[column].is_some()) {
                true => styled(Status::Passed) + reused(column).map_or("", reuse_mark),
                false => mark(None),
            };
            lines.push(line(&mark, &format!("({name})")));
        }
    }
    lines
}

/// The cell that speaks for a section on one column has the highest. An input that was skipped as a whole gets no tick.
fn severity(cell: &Cell, section: &Section<'_>) -> u8 {
    match cell.status {
        Status::Skipped
            if section.install && !cell.is_filler && section.tests.iter().any(|own| own.name == cell.test) =>
        {
            2
        }
        Status::Skipped => 0,
        Status::Passed => 1,
        Status::Flaky => 3,
        Status::KnownFailure => 4,
        Status::UnexpectedPass => 5,
        Status::Error => 6,
        Status::Failed => 7,
    }
}

/// The words above each column. A patch number is shown where it is needed, or there is room.
fn headings(columns: &[&Column]) -> Vec<Vec<String>> {
    let minors: HashSet<_> = columns.iter().map(|column| column.version.release.minor).collect();
    let releases: HashSet<_> = columns.iter().map(|column| column.version.release).collect();
    let exact = columns.len() <= 6 || minors.len() < releases.len();

    let heading = |column: &&Column| {
        let release = column.version.release;
        let version = if exact || release.is_prerelease() { release.to_string() } else { release.minor.to_string() };
        [Vec::from_iter(upgraded_from(column)), vec![version], column.captions(columns)].concat()
    };
    columns.iter().map(heading).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        report::sample,
        results::{Exchange, sample::grid},
    };

    #[test]
    fn problems_then_the_table() {
        insta::assert_snapshot!(console::strip_ansi_codes(&closing(&sample::results(), Detail::Full)));
    }

    #[test]
    fn in_brief_a_failure_takes_a_few_lines_and_equal_warnings_take_one() {
        let mut results = sample::with_text("a", 0);
        let mut cell = results.results.remove(0);
        let output = (1..=900).map(|number| format!("line {number}")).join("\n");
        cell.step.as_mut().unwrap().exchange = Some(Exchange::command("make\ntest".into(), output));
        let warned = |name: &str| Cell {
            warnings: vec!["it is old".into()],
            ..Cell::new("a", name, &cell.column, Status::Passed)
        };
        results.results = vec![warned("b"), warned("c"), warned("d"), cell];
        insta::assert_snapshot!(console::strip_ansi_codes(&closing(&results, Detail::Brief)));
        assert!(closing(&results, Detail::Full).contains("| line 450\n"));
    }

    #[test]
    fn a_long_line_keeps_its_end() {
        let mut results = sample::with_text("a", 0);
        results.results[0].message = Some(format!("helm: {}the cause", "error calling include: ".repeat(90)));
        let shown = closing(&results, Detail::Brief);
        assert!(shown.contains("include: the cause\n") && shown.lines().all(|line| line.len() < 420), "{shown}");
    }

    #[test]
    fn one_input_with_warnings_ends_with_their_count() {
        let mut results = grid(&["1.21.0"], &[("a", "P")]);
        results.suites[0].install = true;
        assert_eq!(last_lines(&results), ["input s installs on 1.21"]);
        results.results[0].warnings = vec!["it is old".into()];
        assert!(last_lines(&results)[1].contains("s installs on 1.21, with 1 warning."));
    }

    #[test]
    fn no_line_begins_with_a_users_text() {
        let shown = closing(&sample::with_text("::error::a\n::error::b\x1b[2J", 0), Detail::Full);
        assert!(shown.contains("::error::b") && !shown.contains("\x1b[2J"));
        assert!(shown.lines().all(|line| !line.trim_start().starts_with("::")), "{shown}");
    }
}
