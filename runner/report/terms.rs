//! What the rows of a table tested. Every report takes its words from here.

use itertools::Itertools;
use serde::Serialize;

use super::one_line;
use crate::results::{Section, Status, VersionChange, first_few};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Terms {
    pub suite: &'static str,
    pub row: &'static str,
    /// What a row does if it passes.
    pub work: &'static str,
    pub works: &'static str,
    pub working: &'static str,
}

const TESTS: Terms = Terms { suite: "suite", row: "test", work: "work", works: "works", working: "working" };
const FAULTS: Terms = Terms { row: "fault", work: "recover", works: "recovers", working: "recovering", ..TESTS };
pub(super) const INSTALLS: Terms =
    Terms { suite: "input", row: "object", work: "install", works: "installs", working: "installing" };
/// From an earlier release of the input.
const UPGRADES: Terms = Terms { work: "upgrade", works: "upgrades", working: "upgrading", ..INSTALLS };
/// An upgrade of the cluster.
const SURVIVES: Terms = Terms { work: "survive", works: "survives", working: "surviving", ..INSTALLS };
const SCENARIOS: Terms = Terms { row: "scenario", work: "pass", works: "passes", working: "passing", ..INSTALLS };
/// Several of the above.
const CHECKS: Terms = Terms { row: "check", ..SCENARIOS };

impl Terms {
    pub fn of<'a, 'b: 'a>(sections: impl IntoIterator<Item = &'a Section<'b>>) -> Self {
        let all = sections.into_iter().map(Self::of_one).collect_vec();
        match all.iter().all_equal_value() {
            Ok(terms) => *terms,
            Err(_) if !all.is_empty() && all.iter().all(|terms| terms.is_check()) => CHECKS,
            Err(_) => TESTS,
        }
    }

    fn of_one(section: &Section<'_>) -> Self {
        let cells = || section.rows.iter().flat_map(|row| row.cells.iter().flatten());
        match cells().map(|cell| cell.column.upgraded_from.is_some()).all_equal_value() {
            _ if section.faults => FAULTS,
            _ if section.has_scenarios() => SCENARIOS,
            _ if !section.install => TESTS,
            _ if section.upgrade => UPGRADES,
            Ok(false) => INSTALLS,
            Ok(true) => SURVIVES,
            Err(_) => Self { row: INSTALLS.row, ..CHECKS },
        }
    }

    pub fn is_check(self) -> bool {
        self.suite == INSTALLS.suite
    }

    /// Whether the rows have no one verb, such as "install".
    pub fn is_about_passing(self) -> bool {
        self.work == CHECKS.work
    }

    pub fn works_on(self) -> String {
        format!("{} on", self.works)
    }

    /// A headline's words before the versions on which all of `sections` work, or on which some fail.
    pub fn claim(sections: &[&Section<'_>], works: bool) -> String {
        let terms = Self::of(sections.iter().copied());
        let only = subjects(sections.iter().copied())
            .into_iter()
            .exactly_one()
            .ok()
            .filter(|_| terms.is_check());
        let (subject, plural) = match (&only, works) {
            (Some(name), _) => (name.as_str(), false),
            (None, true) => ("Every input", false),
            (None, false) => ("Some inputs", true),
        };
        let verb = |Self { work, works: does, .. }| match (works, plural) {
            (true, _) => does.to_owned(),
            (false, false) => format!("does not {work}"),
            (false, true) => format!("do not {work}"),
        };
        let from = sections
            .iter()
            .map(|section| section.from.as_deref().map(one_line))
            .all_equal_value()
            .ok()
            .flatten();
        match terms {
            TESTS if works => "Every test works on".to_owned(),
            TESTS => "Some tests fail on".to_owned(),
            FAULTS if works => "The controller recovers from every fault on".to_owned(),
            FAULTS => "The controller does not recover from some faults on".to_owned(),
            UPGRADES if let (Some(from), Some(to)) = (from, &only) => {
                format!("The upgrade from {from} to {to} {} on", if works { "works" } else { "fails" })
            }
            SURVIVES => format!("{subject} {} the cluster's upgrade", verb(terms)),
            _ if terms.is_about_passing() => {
                let row = if terms == SCENARIOS { terms.row } else { CHECKS.row };
                match works {
                    true => format!("{subject} passes every {row} on"),
                    false => format!("{subject} {} some {row}s on", if plural { "fail" } else { "fails" }),
                }
            }
            _ => format!("{subject} {} on", verb(terms)),
        }
    }

    /// "5 tests stop working, 1 test starts working".
    pub fn summarize(self, change: &VersionChange<'_>) -> String {
        let counts = [(change.stops.len(), "stop"), (change.starts.len(), "start")];
        let part = |(count, verb)| format!("{} {}", self.counted(count, verb), self.working);
        counts.into_iter().filter(|(count, _)| *count > 0).map(part).join(", ")
    }

    /// "1 test differs" or "2 tests differ".
    pub fn counted(self, count: usize, verb: &str) -> String {
        let Self { row, .. } = self;
        if count == 1 { format!("1 {row} {verb}s") } else { format!("{count} {row}s {verb}") }
    }

    pub fn meaning(self, status: Status) -> String {
        let Self { work, works, .. } = self;
        match status {
            Status::Passed => works.into(),
            Status::Flaky => format!("{works}, but not every time"),
            Status::KnownFailure => format!("does not {work}, as expected"),
            Status::Skipped => "skipped".into(),
            Status::Failed if self == TESTS => format!("does not {work}, unexpectedly"),
            Status::Failed => format!("does not {work}"),
            Status::UnexpectedPass => format!("{works}, unexpectedly"),
            Status::Error => "unknown, because the infrastructure failed".into(),
        }
    }
}

/// What the section's rows are, where its name does not say.
pub(super) fn introduce(section: &Section<'_>) -> Option<String> {
    let name = subjects([section]).concat();
    match Terms::of([section]) {
        UPGRADES => Some(format!(
            "The upgrade from {} to {name}.",
            section.from.as_deref().map_or("an earlier release".into(), one_line)
        )),
        SURVIVES => Some("Each object was installed, and the cluster was then upgraded.".into()),
        SCENARIOS => Some(format!("What happens to {name} after its first install.")),
        FAULTS => Some(format!(
            "The tests of {name}, run again with one fault each: KIND:VERB:RESOURCE:N hits the Nth such write or change."
        )),
        _ => None,
    }
}

/// "a, b: Kubernetes compatibility".
pub(super) fn title(sections: &[Section<'_>]) -> String {
    let names = subjects(sections).into_iter().filter(|name| !name.starts_with('('));
    format!("{}: Kubernetes compatibility", first_few(names, ", "))
        .trim_start_matches(": ")
        .to_owned()
}

/// The suites and inputs, each once: an upgrade, scenarios and faults belong to the one that they are named after.
fn subjects<'a, 'b: 'a>(sections: impl IntoIterator<Item = &'a Section<'b>>) -> Vec<String> {
    let name = |section: &Section<'_>| {
        one_line(
            section
                .name
                .rsplit_once(" (")
                .filter(|_| section.is_follow_up())
                .map_or(&section.name, |(name, _)| name),
        )
    };
    sections.into_iter().map(name).unique().collect()
}
