//! Wording and symbols that all reports share.

use crate::{
    model::Column,
    results::{Cell, Claim, Results, Section, Status, untested_minors},
};

pub(super) fn symbol(status: Status) -> &'static str {
    match status {
        Status::Passed => "✓",
        Status::Flaky => "✓~",
        Status::KnownFailure => "✗",
        Status::Skipped => "–",
        Status::Failed => "✗!",
        Status::UnexpectedPass => "✓!",
        Status::Error => "?",
    }
}

pub(super) fn verb_of(input: &Section<'_>) -> &'static str {
    if input.upgrade { "upgrades" } else { "installs" }
}

/// "installs on 1.21–1.24, 1.32–1.34; not tested: 1.26–1.28", for an input to `check`.
pub(super) fn installs_on(section: &Section<'_>, columns: &[&Column]) -> Option<String> {
    let scores = section.install.then(|| section.scores(columns))?;
    let verdicts = scores.verdicts();
    let tested: Vec<&Column> = verdicts.iter().map(|(column, _)| *column).collect();
    let untested = untested_minors(columns, &tested)
        .map(|minors| format!("; not tested: {minors}"))
        .unwrap_or_default();
    let blocked = section
        .pods_blocked_on(columns)
        .map(|versions| format!(", but its Pods do not start on {versions}"));
    let blocked = blocked.unwrap_or_default();
    let helm = section.helm.map(|version| format!(" (helm {version})")).unwrap_or_default();
    let verb = verb_of(section);
    Some(match scores.claim() {
        Claim::NotTested => "was not tested on any version".to_owned(),
        claim if columns.iter().all(|column| column.upgraded_from.is_some()) => {
            let said = |(column, works): &(&Column, bool)| {
                let column = Column { simulated_nodes: None, ..Column::clone(column) };
                format!("{} {column}", if *works { "survives" } else { "does not survive" })
            };
            let mut parts: Vec<String> = verdicts.iter().map(said).collect();
            if let Claim::Works { skips: Some(skips), .. } = claim {
                parts.push(skips.to_string());
            }
            format!("{}{blocked}{helm}", parts.join("; "))
        }
        Claim::Nowhere => format!("{verb} on none of the versions tested{untested}{helm}"),
        claim => format!("{verb} on {claim}{blocked}{untested}{helm}"),
    })
}

/// "1 test" or "2 tests".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows control characters as escapes: a terminal would obey them, and XML cannot hold them.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\u{fffe}' | '\u{ffff}' => shown.extend(character.escape_unicode()),
            _ if character.is_control() => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

/// GitHub obeys `##[` anywhere in a line of a log, and `::` at its start.
pub fn inert(text: &str) -> String {
    let line = |line: &str| if line.trim_start().starts_with("::") { format!("> {line}") } else { line.to_owned() };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n").replace("##[", "##\\[")
}

/// A column, with only what tells it from the others. The caveats say the rest.
pub(super) fn label(column: &Column, all: &[&Column]) -> String {
    one_line(&[vec![column.versions()], column.captions(all)].concat().join(" "))
}

pub fn one_line(text: &str) -> String {
    printable(text).trim().replace(['\n', '\t'], " ")
}

/// Follows the symbol of a cell that was reused.
pub(super) const REUSED: &str = "↺";
/// It has no count, so that a committed table can be compared without it.
pub(super) const REUSE_CAVEAT: &str =
    "Results were reused from an earlier run where nothing that decides them had changed.";

pub(super) fn reuse_mark(cell: &Cell) -> &'static str {
    if cell.is_reused() { REUSED } else { "" }
}

/// What limits all the results, a sentence each.
pub(super) fn caveats(results: &Results) -> Vec<String> {
    let columns = results.columns();
    let simulated = match columns.iter().filter(|column| column.simulated_nodes.is_some()).count() {
        0 => None,
        all if all == columns.len() => Some("The nodes were simulated: no container ran."),
        _ => Some("In the columns marked so, the nodes were simulated: no container ran."),
    };
    let sources = Vec::from_iter(results.unreachable_sources.iter().map(|name| one_line(name))).join(" or ");
    let unreachable = (!sources.is_empty())
        .then(|| format!("Newer releases were not looked up: there was no answer from the {sources} source."));
    let reused = results.results.iter().any(Cell::is_reused).then_some(REUSE_CAVEAT);
    simulated.into_iter().chain(reused).map(str::to_owned).chain(unreachable).collect()
}
