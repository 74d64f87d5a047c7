//! The answer that every report leads or ends with.

use std::{collections::BTreeSet, fmt};

use super::{
    counted, one_line,
    terms::{INSTALLS, Terms},
    text::{label, verb_of},
};
use crate::{
    model::Column,
    results::{Claim, Results, Score, Section, Skips, VersionChange, works_on},
};

pub(super) struct Verdict {
    pub kind: Kind,
    /// The headline, up to its versions.
    pub opening: String,
    pub versions: Option<String>,
    /// What qualifies the headline.
    pub limits: Vec<String>,
    /// Sentences that follow it.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Unknown,
    Works {
        /// Most was skipped, or a whole input, or some Pods do not start.
        is_weak: bool,
    },
    /// Every version has known failures, so "works on" would say nothing.
    AsExpected(Expected),
    Nowhere,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expected {
    Everywhere,
    /// The other versions have errors, or ran nothing.
    WhereKnown,
    NotEverywhere,
}

impl Verdict {
    pub fn of(results: &Results) -> Self {
        let (sections, scores) = (results.sections(), results.scores());
        let terms = Terms::of(&sections);
        let plain = |kind, opening| Self { kind, opening, versions: None, limits: Vec::new(), notes: Vec::new() };
        if let Some(info) = &results.shard {
            return plain(Kind::Unknown, format!("This is shard {} alone, not the whole table", info.shard));
        }
        let input = match &sections[..] {
            [only] if only.install => Some(one_line(only.suite)),
            _ => None,
        };
        let verb = sections.first().map_or("installs", verb_of);
        let nothing_installs = || {
            let installs =
                |section: &Section<'_>| matches!(section.scores(&results.columns()).claim(), Claim::Works { .. });
            terms == INSTALLS && !sections.iter().any(installs)
        };
        let mut verdict = match scores.claim() {
            Claim::NotTested => {
                let untested = BTreeSet::from_iter(results.untested_inputs().into_iter().map(|cell| &cell.suite));
                let opening = match untested.len() {
                    count if count > 0 && sections.len() > 1 => {
                        format!(
                            "No version is known to install every input: {count} of {} could not be tested",
                            sections.len()
                        )
                    }
                    _ => "Nothing is known to work or to fail".into(),
                };
                return plain(Kind::Unknown, opening);
            }
            Claim::Works { range, skips } => {
                let claimed = || {
                    scores
                        .columns()
                        .iter()
                        .map(|(_, score)| score)
                        .filter(|score| score.works() == Some(true))
                };
                let leaves_inputs_out = claimed().any(|score| score.marked_inputs > 0);
                let opening = match (input, skips) {
                    (Some(input), _) => format!("{input} {verb} on"),
                    _ if leaves_inputs_out => "The inputs that were tried install on".into(),
                    _ if terms == INSTALLS => "Every input installs on".into(),
                    (_, Some(_)) => "The tests that ran work on".into(),
                    _ => "Every test works on".into(),
                };
                let is_weak = leaves_inputs_out
                    || skips.is_some_and(Skips::are_most)
                    || claimed().any(|score| score.pods_blocked > 0);
                let kind = Kind::Works { is_weak };
                Self { versions: Some(range), ..plain(kind, opening) }
            }
            Claim::Nowhere if scores.has_known_failures_everywhere() && !nothing_installs() => {
                as_expected(scores.columns(), &sections)
            }
            Claim::Nowhere => plain(
                Kind::Nowhere,
                match input {
                    Some(input) => format!("{input} {verb} on none of the versions tested"),
                    None if terms == INSTALLS => "No version is known to install every input".into(),
                    None => "No version is known to pass every test".into(),
                },
            ),
        };
        verdict.qualify(scores.columns(), terms);
        verdict
    }

    fn qualify(&mut self, columns: &[(&Column, Score)], terms: Terms) {
        let kind = self.kind;
        let is_claimed = |score: Score| match kind {
            Kind::AsExpected(_) => score.is_as_expected(),
            _ => score.works() == Some(true),
        };
        let claimed = Vec::from_iter(columns.iter().map(|(_, score)| *score).filter(|score| is_claimed(*score)));
        let on = |holds: &dyn Fn(Score) -> bool| {
            let verdicts = columns.iter().map(|(column, score)| (*column, holds(*score)));
            verdicts.clone().any(|(_, holds)| holds).then(|| works_on(verdicts))
        };
        self.limits.extend(Skips::most_of(&claimed).map(|skips| skips.of(terms.row)));
        let warnings = BTreeSet::from_iter(claimed.iter().map(|score| score.warnings));
        if let Some(&most) = warnings.last().filter(|most| **most > 0) {
            self.limits
                .push(format!("{}{}", if warnings.len() > 1 { "up to " } else { "" }, counted(most, "warning")));
            let clean = on(&|score| is_claimed(score) && score.warnings == 0);
            self.notes.extend(clean.map(|versions| format!("No warnings on {versions}.")));
        }
        let blocked = on(&|score| is_claimed(score) && score.pods_blocked > 0);
        self.limits
            .extend(blocked.map(|versions| format!("Pods that do not start on {versions}")));

        let note =
            |opening: &str, holds: fn(Score) -> bool| on(&holds).map(|versions| format!("{opening} on {versions}."));
        let unexpected_passes = || note("Unexpected passes", |score| score.surprises > score.unexpected_failures());
        let others = match kind {
            Kind::AsExpected(_) => [
                note("Not as expected", |score| score.surprises > 0),
                note("Nothing ran", |score| score.rows() == score.skipped),
            ],
            Kind::Works { .. } => [note("Failures", |score| score.broken > 0), unexpected_passes()],
            Kind::Unknown | Kind::Nowhere => [None, unexpected_passes()],
        };
        let unknown = note("Some results are unknown", |score| score.unknown > 0);
        self.notes.splice(..0, others.into_iter().flatten().chain(unknown));
    }

    /// What follows the versions in the headline.
    pub fn ending(&self) -> String {
        if self.limits.is_empty() { String::new() } else { format!(", with {}", self.limits.join(" and ")) }
    }

    pub fn headline(&self) -> String {
        let versions = self.versions.as_ref().map(|versions| format!(" {versions}"));
        format!("{}{}{}", self.opening, versions.unwrap_or_default(), self.ending())
    }

    pub fn is_about_changes(&self) -> bool {
        matches!(self.kind, Kind::AsExpected(_))
    }

    pub fn is_good_news(&self) -> bool {
        matches!(self.kind, Kind::Works { .. } | Kind::AsExpected(Expected::Everywhere))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.headline())?;
        self.notes.iter().try_for_each(|note| write!(f, " {note}"))
    }
}

fn as_expected(columns: &[(&Column, Score)], sections: &[Section<'_>]) -> Verdict {
    let expected = columns.iter().filter(|(_, score)| score.is_as_expected()).count();
    let releases = BTreeSet::from_iter(columns.iter().map(|(column, _)| column.version.release));
    let all = counted(columns.len(), if releases.len() == columns.len() { "version" } else { "cluster" });
    let versions = match columns {
        [(only, _)] if expected == 1 => works_on([(*only, true)]),
        _ if expected == columns.len() => all,
        _ => format!("{expected} of {all}"),
    };
    let terms = Terms::of(sections);
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let differing = rows().filter(|row| row.differs()).count();
    let failing = rows().filter(|row| row.fails_everywhere()).count();
    let never_working = rows().filter(|row| row.fails() && !row.differs()).count() - failing;
    let wherever = if columns.len() == 1 { "there" } else { "on all of them" };
    let notes = [
        (differing > 0).then(|| format!("{} between them.", terms.counted(differing, "differ"))),
        (failing > 0).then(|| format!("{} {wherever}.", terms.counted(failing, "fail"))),
        (never_working > 0).then(|| format!("{} wherever tested.", terms.counted(never_working, "fail"))),
    ];
    Verdict {
        kind: Kind::AsExpected(match columns.iter().any(|(_, score)| score.surprises > 0) {
            true => Expected::NotEverywhere,
            false if expected == columns.len() => Expected::Everywhere,
            false => Expected::WhereKnown,
        }),
        opening: "As expected on".into(),
        versions: Some(versions),
        limits: Vec::new(),
        notes: notes.into_iter().flatten().collect(),
    }
}

/// "1.21.2 → 1.22.4".
pub(super) fn span(turn: &VersionChange<'_>, columns: &[&Column]) -> String {
    format!("{} → {}", one_line(&turn.from.versions()), label(turn.to, columns))
}

/// "5 tests stop working, 1 test starts working".
pub(super) fn extent(turn: &VersionChange<'_>, terms: Terms) -> String {
    let parts = [(turn.stops.len(), "stop"), (turn.starts.len(), "start")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    Vec::from_iter(parts.map(|(count, verb)| terms.turning(count, verb))).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Status, sample::grid};

    const VERSIONS: [&str; 3] = ["1.20.0", "1.21.0", "1.22.0"];

    fn said(rows: &[(&str, &str)]) -> String {
        Verdict::of(&grid(&VERSIONS, rows)).to_string()
    }

    #[test]
    fn known_failures_on_every_version_lead_with_the_differences() {
        assert_eq!(said(&[("a", "PKK"), ("b", "KPP")]), "As expected on 3 versions. 2 tests differ between them.");
        assert_eq!(
            said(&[("a", "KKK"), ("b", "SSS")]),
            "As expected on 3 versions, with 1 of 2 tests skipped. 1 test fails on all of them."
        );
        assert_eq!(
            said(&[("a", "KKK"), ("b", "PEF")]),
            "As expected on 1 of 3 versions. Not as expected on 1.22. Some results are unknown on 1.21. \
             1 test differs between them. 1 test fails on all of them."
        );
        assert_eq!(said(&[("a", "KPP")]), "Every test works on 1.21–1.22. Failures on 1.20.");
        assert_eq!(said(&[("a", "KKF")]), "No version is known to pass every test.");
    }

    #[test]
    fn what_did_not_run_is_neither_a_failure_nor_a_surprise() {
        assert_eq!(
            said(&[("a", "KKS")]),
            "As expected on 2 of 3 versions. Nothing ran on 1.22. 1 test fails wherever tested."
        );
        for (letters, expected) in
            [("PPP", Expected::Everywhere), ("PEP", Expected::WhereKnown), ("PFP", Expected::NotEverywhere)]
        {
            assert!(Verdict::of(&grid(&VERSIONS, &[("a", "KKK"), ("b", letters)])).kind == Kind::AsExpected(expected));
        }
    }

    #[test]
    fn an_unexpected_pass_is_named() {
        let mut results = grid(&VERSIONS, &[("a", "PPP")]);
        results.results[2].status = Status::UnexpectedPass;
        assert_eq!(Verdict::of(&results).to_string(), "Every test works on 1.20–1.22. Unexpected passes on 1.22.");
    }

    #[test]
    fn an_input_that_installs_nowhere_or_whose_pods_do_not_start_says_so() {
        let mut results = grid(&VERSIONS, &[("a", "KKK")]);
        results.suites[0].install = true;
        assert_eq!(Verdict::of(&results).to_string(), "s installs on none of the versions tested.");
        results.results[2].status = Status::Passed;
        results.results[2].pods_blocked = true;
        let verdict = Verdict::of(&results);
        assert_eq!(verdict.headline(), "s installs on 1.22, with Pods that do not start on 1.22");
        assert!(verdict.kind == Kind::Works { is_weak: true });
    }

    #[test]
    fn a_claim_counts_its_warnings() {
        let mut results = grid(&VERSIONS, &[("a", "PPF")]);
        results.suites[0].install = true;
        results.results[1].warnings = vec!["one".into(), "two".into()];
        assert_eq!(
            Verdict::of(&results).to_string(),
            "s installs on 1.20–1.21, with up to 2 warnings. Failures on 1.22. No warnings on 1.20."
        );
    }
}
