//! Wording and symbols that all reports share.

use std::fmt::Display;

use itertools::Itertools;

use super::terms::Terms;
use crate::{
    model::Column,
    results::{
        Cell, Results, Score, Section, Skips, Status, VersionChange, WorksOn, first_few, untested_minors, works_on,
    },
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

/// "installs on 1.21–1.24, 1.32–1.34; not tested: 1.26–1.28", for an input to `check`.
pub(super) fn installs_on(section: &Section<'_>, columns: &[&Column]) -> Option<String> {
    let scores = section.install.then(|| section.scores(columns))?;
    let verdicts = scores.verdicts();
    let tested: Vec<&Column> = verdicts.iter().map(|(column, _)| *column).collect();
    let untested = prefixed("; not tested: ", untested_minors(columns, &tested));
    let blocked = scores.versions_where(|score| score.is_working() && score.pods_blocked > 0);
    let blocked = prefixed(", but its Pods do not start on ", blocked);
    let helm = section.helm.as_ref().map(|version| format!(" (helm {version})")).unwrap_or_default();
    let Terms { work, works: verb, .. } = Terms::of([section]);
    Some(match scores.works_on() {
        WorksOn::NotTested => "was not tested on any version".to_owned(),
        _ if columns.iter().all(|column| column.upgraded_from.is_some()) => {
            let survival = |(column, works): &(&Column, bool)| {
                let column = Column { simulated_nodes: None, ..Column::clone(column) };
                format!("{} {column}", if *works { "survives" } else { "does not survive" })
            };
            let skips = prefixed("; ", Skips::most_of(&scores.matching(Score::is_working)));
            format!("{}{skips}{blocked}{helm}", verdicts.iter().map(survival).join("; "))
        }
        WorksOn::Nowhere { .. } => {
            format!("does not {work} on {}{untested}{helm}", scores.versions_where(|score| score.broken > 0)?)
        }
        versions => format!("{verb} on {versions}{blocked}{untested}{helm}"),
    })
}

/// "render fails on 1.34; reapply, second pass on 1.33–1.34", for the scenarios of an input to `check`.
pub(super) fn scenarios_on(section: &Section<'_>) -> Option<String> {
    section.rows.first()?.cells.iter().flatten().next()?.scenario?;
    let mut claims: Vec<(&str, String, Vec<&str>)> = Vec::new();
    for (verb, works) in [("fail", false), ("pass", true)] {
        for row in &section.rows {
            let verdicts = row.cells.iter().flatten().map(|cell| (&cell.column, cell.status.works() == Some(works)));
            let Some(versions) = verdicts.clone().any(|(_, holds)| holds).then(|| works_on(verdicts)) else { continue };
            match claims.iter_mut().find(|claim| (claim.0, &claim.1) == (verb, &versions)) {
                Some((.., names)) => names.push(row.test),
                None => claims.push((verb, versions, vec![row.test])),
            }
        }
    }
    let claim = |(verb, versions, names): (&str, String, Vec<&str>)| {
        let ending = if names.len() > 1 {
            ""
        } else if verb == "pass" {
            "es"
        } else {
            "s"
        };
        format!("{} {verb}{ending} on {versions}", names.join(", "))
    };
    Some(if claims.is_empty() { "no scenario was tested".to_owned() } else { claims.into_iter().map(claim).join("; ") })
}

/// "1.21.2 → 1.22.4".
pub(super) fn change_title(change: &VersionChange<'_>, columns: &[&Column]) -> String {
    format!("{} → {}", one_line(&change.from.versions()), label(change.to, columns))
}

/// "kind and native".
pub(super) fn providers(columns: &[&Column]) -> String {
    columns.iter().map(|column| column.provider.to_string()).sorted().dedup().join(" and ")
}

/// Empty for `None`.
pub(super) fn prefixed(prefix: &str, text: Option<impl Display>) -> String {
    text.map(|text| format!("{prefix}{text}")).unwrap_or_default()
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

/// Disarms workflow commands: GitHub obeys `##[` anywhere in a line of a log, and `::` at its start.
pub fn inert(text: &str) -> String {
    let line = |line: &str| if line.trim_start().starts_with("::") { format!("> {line}") } else { line.to_owned() };
    text.split('\n').map(line).join("\n").replace("##[", "##\\[")
}

/// A column's name, with only what tells it from the others. The caveats say the rest.
pub(super) fn label(column: &Column, all: &[&Column]) -> String {
    one_line(&[vec![column.versions()], column.captions(all)].concat().join(" "))
}

/// "1.33.4→", for a column that was upgraded.
pub(super) fn upgraded_from(column: &Column) -> Option<String> {
    column.versions().rsplit_once('→').map(|(from, _)| format!("{from}→"))
}

pub fn one_line(text: &str) -> String {
    printable(text).trim().replace(['\n', '\t'], " ")
}

/// Follows the symbol of a cell that was reused.
pub(super) const REUSED: &str = "↺";
/// This sentence has no count, so that it can be cut out when a committed table is compared.
pub(super) const REUSE_CAVEAT: &str =
    "Results were reused from an earlier run where nothing that decides them had changed.";

/// A sentence for each earlier run that cells were taken from. It has times, so it is not for a committed table.
pub(super) fn reuses(results: &Results) -> Vec<String> {
    let reused = results
        .results
        .iter()
        .filter_map(|cell| Some((cell.reused_from.as_deref()?, &cell.suite)));
    let sentence = |(time, suites): (&str, Vec<&String>)| {
        format!(
            "Reused from the run of {}: {}.",
            one_line(time),
            first_few(suites.into_iter().unique().map(|name| one_line(name)), ", ")
        )
    };
    reused.into_group_map().into_iter().sorted().map(sentence).collect()
}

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
    let sources = results.unreachable_sources.iter().map(|name| one_line(name)).join(" or ");
    let unreachable = (!sources.is_empty())
        .then(|| format!("Newer releases were not looked up: there was no answer from the {sources} source."));
    let reused = results.results.iter().any(Cell::is_reused).then_some(REUSE_CAVEAT);
    let has_profiles = columns.iter().any(|column| column.profile.is_some());
    let profiles = has_profiles
        .then_some("Profiles imitate other kinds of cluster on a plain control plane: none is the real thing.");
    simulated
        .into_iter()
        .chain(profiles)
        .chain(reused)
        .map(str::to_owned)
        .chain(unreachable)
        .collect()
}
