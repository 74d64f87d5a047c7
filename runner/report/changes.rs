//! The output of `diff` and `bisect`.

use console::{Style, truncate_str};
use itertools::Itertools;

use super::{counted, markdown::escape, one_line};
use crate::compare::{Bisection, Boundary, Change, Diff, Direction, VerdictChange};

const SHORT_VALUE: usize = 40;
const LONG_VALUE: usize = 200;
const KINDS_SHOWN: usize = 3;

pub fn diff_as_text(diff: &Diff) -> String {
    let mut lines = vec![heading(diff)];
    for change in &diff.changes {
        let (sign, style) = match change.change {
            Direction::Added => ("+", Style::new().green()),
            Direction::Removed => ("-", Style::new().red()),
            Direction::Changed => ("~", Style::new().yellow()),
        };
        let what = style.apply_to(format!("{sign} {}", one_line(&change.path)));
        let values = values(change);
        let values = if values.is_empty() { values } else { format!(": {values}") };
        let seen = seen_in(change).map(|seen| format!("  ({seen})")).unwrap_or_default();
        lines.push(format!("{what}{values}{}", Style::new().dim().apply_to(seen)));
    }
    if !diff.verdicts.is_empty() {
        lines.push(String::new());
    }
    for verdict in &diff.verdicts {
        lines.push(format!("{} {}/{}", marks(verdict), one_line(&verdict.suite), one_line(&verdict.test)));
        lines.push(format!("    ↳ {}", truncate_str(&one_line(&verdict.message), LONG_VALUE, "…")));
    }
    lines.join("\n")
}

pub fn diff_as_markdown(diff: &Diff) -> String {
    let mut blocks = vec![format!("## {}", escape(&heading(diff)))];
    let table = |head: &str, rows: Vec<[String; 4]>| {
        let lines = rows
            .iter()
            .map(|row| format!("| {} |", row.iter().map(|text| escape(text)).join(" | ")))
            .join("\n");
        (!rows.is_empty()).then(|| format!("{head}\n|---|---|---|---|\n{lines}"))
    };
    let change = |change: &Change| {
        let direction = format!("{:?}", change.change).to_lowercase();
        [direction, change.path.clone(), values(change), seen_in(change).unwrap_or_default()]
    };
    let verdict = |one: &VerdictChange| [marks(one), &one.suite, &one.test, &one.message].map(str::to_owned);
    blocks.extend(table("| change | what | value | seen in |", diff.changes.iter().map(change).collect()));
    blocks.extend(table("| verdict | suite | test | failure |", diff.verdicts.iter().map(verdict).collect()));
    blocks.join("\n\n")
}

pub fn boundary_as_text(Bisection { boundary, probes, fails_other_tests, .. }: &Bisection) -> String {
    let Boundary { last_good, first_bad, untested, good_again } = boundary;
    let mut lines = vec![match last_good < first_bad {
        true => format!("last good: {last_good}\nfirst bad: {first_bad}"),
        false => format!("last bad: {first_bad}\nfirst fixed: {last_good}"),
    }];
    let older = last_good.min(first_bad);
    let later = (last_good.minor != first_bad.minor).then(|| format!("any other {} after {older}", older.minor));
    let untested: Vec<String> = later.into_iter().chain(untested.iter().cloned()).collect();
    lines.extend((!untested.is_empty()).then(|| format!("not tested between them: {}", untested.join(", "))));
    let again = good_again.iter().join(", ");
    lines.push(match (&good_again[..], fails_other_tests) {
        ([], false) => format!("This is one boundary, from {}; there may be others.", counted(probes.len(), "probe")),
        ([], true) => format!("There are more boundaries: what fails on {first_bad} is not what fails at the bad end."),
        _ => format!("There are more boundaries: beyond {first_bad}, it works again on {again}."),
    });
    lines.join("\n")
}

fn heading(diff: &Diff) -> String {
    let found = match diff.changes.len() + diff.verdicts.len() {
        0 => "no differences".to_owned(),
        count => counted(count, "difference"),
    };
    format!("{} → {}: {found} in {}", diff.from, diff.to, counted(diff.compared, "comparison"))
}

fn marks(verdict: &VerdictChange) -> &'static str {
    if verdict.worked_before { "✓ → ✗" } else { "✗ → ✓" }
}

/// A large value is left to the JSON output.
fn values(change: &Change) -> String {
    let values: Vec<String> = change.before.iter().chain(&change.after).map(|value| one_line(value)).collect();
    if !change.is_message() && values.iter().any(|value| value.len() > SHORT_VALUE && value.starts_with(['{', '['])) {
        return String::new();
    }
    values.iter().map(|value| truncate_str(value, LONG_VALUE, "…")).join(" → ")
}

fn seen_in(change: &Change) -> Option<String> {
    let (shown, rest) = change.kinds.split_at(change.kinds.len().min(KINDS_SHOWN));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!shown.is_empty()).then(|| one_line(&format!("{}: {}{more}", counted(change.count, "answer"), shown.join(", "))))
}
