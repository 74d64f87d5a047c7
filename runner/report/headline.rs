//! The sentence that every report leads or ends with, such as "Every test works on 1.21–1.25."

use std::{collections::BTreeSet, fmt};

use super::{
    counted, one_line,
    terms::{INSTALLS, Terms},
    text::verb_of,
};
use crate::results::{Results, Score, Scores, Section, Skips, WorksOn, works_on};

#[derive(Default)]
pub(super) struct Headline {
    pub conclusion: Conclusion,
    /// The words before `versions`.
    pub opening: String,
    pub versions: Option<String>,
    /// What qualifies the sentence, such as "2 warnings".
    pub limits: Vec<String>,
    /// Further sentences.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Conclusion {
    #[default]
    Unknown,
    Works {
        /// Half the rows or a whole input were skipped, or some Pods do not start.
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

impl Headline {
    pub fn of(results: &Results) -> Self {
        let plain = |conclusion, opening| Self { conclusion, opening, ..Self::default() };
        if let Some(info) = &results.shard {
            return plain(Conclusion::Unknown, format!("This is shard {} alone, not the whole table", info.shard));
        }
        let (sections, scores) = (results.sections(), results.scores());
        let terms = Terms::of(&sections);
        let only_input = match &sections[..] {
            [only] if only.install => Some(format!("{} {}", one_line(&only.name), verb_of(only))),
            _ => None,
        };
        let installs =
            |input: &Section<'_>| input.scores(&results.columns()).iter().any(|(_, score)| score.is_working());
        let nothing_installs = terms == INSTALLS && !sections.iter().any(installs);
        let all_have_known_failures =
            scores.iter().all(|(_, score)| score.known_failures > 0 || score.works().is_none());
        let mut headline = match scores.works_on() {
            WorksOn::NotTested => {
                let untested = BTreeSet::from_iter(results.untested_inputs().into_iter().map(|cell| &cell.suite));
                let opening = match (untested.len(), sections.len()) {
                    (count @ 1.., all @ 2..) => {
                        format!("No version is known to install every input: {count} of {all} could not be tested")
                    }
                    _ => "Nothing is known to work or to fail".into(),
                };
                return plain(Conclusion::Unknown, opening);
            }
            WorksOn::Versions { range, skips } => {
                let working = scores.matching(Score::is_working);
                let leaves_inputs_out = working.iter().any(|score| score.marked_inputs > 0);
                let opening = match (only_input, skips) {
                    (Some(input), _) => format!("{input} on"),
                    _ if leaves_inputs_out => "The inputs that were tried install on".into(),
                    _ if terms == INSTALLS => "Every input installs on".into(),
                    (_, Some(_)) => "The tests that ran work on".into(),
                    _ => "Every test works on".into(),
                };
                let has_blocked_pods = working.iter().any(|score| score.pods_blocked > 0);
                let is_weak = leaves_inputs_out || has_blocked_pods || skips.is_some_and(Skips::are_half_or_more);
                Self { versions: Some(range), ..plain(Conclusion::Works { is_weak }, opening) }
            }
            WorksOn::Nowhere if all_have_known_failures && !nothing_installs => as_expected(&scores, &sections),
            WorksOn::Nowhere => {
                let opening = match only_input {
                    Some(input) => format!("{input} on none of the versions tested"),
                    None if terms == INSTALLS => "No version is known to install every input".into(),
                    None => "No version is known to pass every test".into(),
                };
                plain(Conclusion::Nowhere, opening)
            }
        };
        headline.add_limits_and_notes(&scores, terms);
        headline
    }

    fn add_limits_and_notes(&mut self, scores: &Scores<'_>, terms: Terms) {
        let is_claimed = if self.is_about_changes() { Score::is_as_expected } else { Score::is_working };
        let claimed = scores.matching(is_claimed);
        if let Some(skips) = Skips::most_of(&claimed) {
            self.limits.push(format!("{} {}s skipped", skips.fraction(), terms.row));
        }
        let warnings = BTreeSet::from_iter(claimed.iter().map(|score| score.warnings));
        if let Some(&most) = warnings.last().filter(|most| **most > 0) {
            let up_to = if warnings.len() > 1 { "up to " } else { "" };
            self.limits.push(format!("{up_to}{}", counted(most, "warning")));
            let clean = scores.versions_where(|score| is_claimed(score) && score.warnings == 0);
            self.notes.extend(clean.map(|versions| format!("No warnings on {versions}.")));
        }
        if let Some(versions) = scores.versions_where(|score| is_claimed(score) && score.pods_blocked > 0) {
            self.limits.push(format!("Pods that do not start on {versions}"));
        }

        let note = |opening: &str, applies: fn(Score) -> bool| {
            scores.versions_where(applies).map(|versions| format!("{opening} on {versions}."))
        };
        let unexpected_passes = note("Unexpected passes", |score| score.unexpected > score.unexpected_failures());
        let others = match self.conclusion {
            Conclusion::AsExpected(_) => [
                note("Not as expected", |score| score.unexpected > 0),
                note("Nothing ran", |score| score.rows() == score.skipped),
            ],
            Conclusion::Works { .. } => [note("Failures", |score| score.broken > 0), unexpected_passes],
            Conclusion::Unknown | Conclusion::Nowhere => [None, unexpected_passes],
        };
        let idle = scores
            .iter()
            .filter(|(column, _)| column.profile.is_some())
            .map(|(column, score)| (*column, score.rows() == score.skipped));
        if !self.is_about_changes() && idle.clone().any(|(_, is_idle)| is_idle) {
            self.notes.push(format!("Nothing ran on {}.", works_on(idle)));
        }
        let unknown = note("Some results are unknown", |score| score.unknown > 0);
        self.notes.splice(..0, others.into_iter().flatten().chain(unknown));
    }

    /// The words after `versions`.
    pub fn ending(&self) -> String {
        if self.limits.is_empty() { String::new() } else { format!(", with {}", self.limits.join(" and ")) }
    }

    pub fn sentence(&self) -> String {
        let versions = self.versions.as_ref().map(|versions| format!(" {versions}"));
        format!("{}{}{}", self.opening, versions.unwrap_or_default(), self.ending())
    }

    pub fn is_about_changes(&self) -> bool {
        matches!(self.conclusion, Conclusion::AsExpected(_))
    }

    pub fn is_good_news(&self) -> bool {
        matches!(self.conclusion, Conclusion::Works { .. } | Conclusion::AsExpected(Expected::Everywhere))
    }
}

impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.sentence())?;
        self.notes.iter().try_for_each(|note| write!(f, " {note}"))
    }
}

fn as_expected(scores: &Scores<'_>, sections: &[Section<'_>]) -> Headline {
    let expected = scores.matching(Score::is_as_expected).len();
    let releases = BTreeSet::from_iter(scores.iter().map(|(column, _)| column.version.release));
    let all = counted(scores.len(), if releases.len() == scores.len() { "version" } else { "cluster" });
    let versions = match &scores[..] {
        [(only, _)] if expected == 1 => works_on([(*only, true)]),
        _ if expected == scores.len() => all,
        _ => format!("{expected} of {all}"),
    };
    let terms = Terms::of(sections);
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let differing = rows().filter(|row| row.differs()).count();
    let failing = rows().filter(|row| row.fails_everywhere()).count();
    let never_working = rows().filter(|row| row.fails() && !row.differs()).count() - failing;
    let wherever = if scores.len() == 1 { "there" } else { "on all of them" };
    let notes = [
        (differing > 0).then(|| format!("{} between them.", terms.counted(differing, "differ"))),
        (failing > 0).then(|| format!("{} {wherever}.", terms.counted(failing, "fail"))),
        (never_working > 0).then(|| format!("{} wherever tested.", terms.counted(never_working, "fail"))),
    ];
    Headline {
        conclusion: Conclusion::AsExpected(match scores.iter().any(|(_, score)| score.unexpected > 0) {
            true => Expected::NotEverywhere,
            false if expected == scores.len() => Expected::Everywhere,
            false => Expected::WhereKnown,
        }),
        opening: "As expected on".into(),
        versions: Some(versions),
        limits: Vec::new(),
        notes: notes.into_iter().flatten().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Status, sample::grid};

    const VERSIONS: [&str; 3] = ["1.20.0", "1.21.0", "1.22.0"];

    fn said(rows: &[(&str, &str)]) -> String {
        Headline::of(&grid(&VERSIONS, rows)).to_string()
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
        let cases = [("PPP", Expected::Everywhere), ("PEP", Expected::WhereKnown), ("PFP", Expected::NotEverywhere)];
        for (letters, expected) in cases {
            let results = grid(&VERSIONS, &[("a", "KKK"), ("b", letters)]);
            assert!(Headline::of(&results).conclusion == Conclusion::AsExpected(expected));
        }
    }

    #[test]
    fn a_profile_under_which_nothing_ran_is_named() {
        let mut results = grid(&VERSIONS[..2], &[("a", "PS")]);
        let profile = Some(crate::model::ProfileId { name: "gke".into(), label: "like GKE".into() });
        results.clusters[1].column.profile.clone_from(&profile);
        results.results[1].column.profile = profile;
        assert_eq!(Headline::of(&results).to_string(), "Every test works on 1.20. Nothing ran on 1.21 (like GKE).");
    }

    #[test]
    fn an_unexpected_pass_is_named() {
        let mut results = grid(&VERSIONS, &[("a", "PPP")]);
        results.results[2].status = Status::UnexpectedPass;
        assert_eq!(Headline::of(&results).to_string(), "Every test works on 1.20–1.22. Unexpected passes on 1.22.");
    }

    #[test]
    fn an_input_that_installs_nowhere_or_whose_pods_do_not_start_says_so() {
        let mut results = grid(&VERSIONS, &[("a", "KKK")]);
        results.suites[0].install = true;
        assert_eq!(Headline::of(&results).to_string(), "s installs on none of the versions tested.");
        results.results[2].status = Status::Passed;
        results.results[2].pods_blocked = true;
        let headline = Headline::of(&results);
        assert_eq!(headline.sentence(), "s installs on 1.22, with Pods that do not start on 1.22");
        assert!(headline.conclusion == Conclusion::Works { is_weak: true });
    }

    #[test]
    fn a_claim_counts_its_warnings() {
        let mut results = grid(&VERSIONS, &[("a", "PPF")]);
        results.suites[0].install = true;
        results.results[1].warnings = vec!["one".into(), "two".into()];
        assert_eq!(
            Headline::of(&results).to_string(),
            "s installs on 1.20–1.21, with up to 2 warnings. Failures on 1.22. No warnings on 1.20."
        );
    }
}
