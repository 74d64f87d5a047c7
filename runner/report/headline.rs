//! The sentence that every report leads or ends with, such as "Every test works on 1.21–1.25."

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;

use super::{
    counted,
    terms::{INSTALLS, Terms},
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
        if let Some(info) = &results.shard {
            return Self::unknown(format!("This is shard {} alone, not the whole table", info.shard));
        }
        let (sections, scores) = (results.sections(), results.scores());
        let failing = failing(&sections, results);
        let mut headline = match scores.works_on() {
            WorksOn::NotTested => return Self::unknown(why_no_verdict(results, &sections)),
            WorksOn::Versions { range, skips } => Self { versions: Some(range), ..working(results, &sections, skips) },
            WorksOn::Nowhere { .. } if fails_as_expected(results, &sections) => as_expected(&scores, &sections),
            WorksOn::Nowhere { .. } => Self {
                conclusion: Conclusion::Nowhere,
                opening: Terms::claim(&failing, false),
                versions: scores.versions_where(|score| score.broken > 0),
                ..Self::default()
            },
        };
        headline.notes.extend(failures_by_kind(&failing, results, headline.is_about_changes()));
        headline.notes.extend(what_still_works(&sections, &failing, results));
        headline.notes.extend(
            results
                .has_unstable_tests()
                .then(|| "Some tests are too unstable to judge their faults.".into()),
        );
        headline.add_limits_and_notes(&scores, Terms::of(&sections), &failing);
        headline
    }

    fn unknown(opening: String) -> Self {
        Self { opening, ..Self::default() }
    }

    fn add_limits_and_notes(&mut self, scores: &Scores<'_>, terms: Terms, failing: &[&Section<'_>]) {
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
            Conclusion::Works { .. } => {
                let versions = scores.versions_where(|score| score.broken > 0);
                [versions.map(|versions| format!("{} {versions}.", Terms::claim(failing, false))), unexpected_passes]
            }
            Conclusion::Unknown | Conclusion::Nowhere => [None, unexpected_passes],
        };
        let idle = scores
            .iter()
            .filter(|(column, _)| column.profile.is_some())
            .map(|(column, score)| (*column, score.rows() == score.skipped));
        if !self.is_about_changes() && idle.clone().any(|(_, is_idle)| is_idle) {
            self.notes.push(format!("Nothing ran on {}.", works_on(idle)));
        }
        self.notes
            .extend(note("Some parts were not exercised", |score| score.is_working() && score.partial > 0));
        self.notes.extend(note("Some results are flaky", |score| score.flaky > 0));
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

fn why_no_verdict(results: &Results, sections: &[Section<'_>]) -> String {
    let scores = results.scores();
    let total = |part: fn(&Score) -> usize| scores.iter().map(|(_, score)| part(score)).sum::<usize>();
    let untested = BTreeSet::from_iter(results.untested_inputs().into_iter().map(|cell| &cell.suite));
    match (untested.len(), sections.len(), total(|score| score.unknown)) {
        (count @ 1.., all @ 2.., _) => {
            format!("No version is known to install every input: {count} of {all} could not be tested")
        }
        (_, _, 0) => "Nothing was tested".into(),
        (_, _, unknown) => {
            let (unknown, passed) = (counted(unknown, Terms::of(sections).row), total(|score| score.working));
            format!("There is no verdict: {unknown} could not be run, and {passed} passed")
        }
    }
}

/// For results in which everything works on some version.
fn working(results: &Results, sections: &[Section<'_>], skips: Option<Skips>) -> Headline {
    let (terms, working) = (Terms::of(sections), results.scores().matching(Score::is_working));
    let has_verdicts = |section: &Section<'_>| !section.scores(&results.columns()).verdicts().is_empty();
    let leaves_inputs_out = working.iter().any(|score| score.marked_inputs > 0);
    let opening = match skips {
        _ if leaves_inputs_out && sections.len() > 1 => format!("The inputs that were tried {} on", terms.work),
        Some(_) if !terms.is_check() => "The tests that ran work on".into(),
        Some(_) if terms.is_about_passing() => "The checks that ran pass on".into(),
        None if results.has_fault_verdicts() => "Every test works, under faults too, on".into(),
        _ => Terms::claim(&sections.iter().collect_vec(), true),
    };
    let is_weak = leaves_inputs_out
        || results.has_unstable_tests()
        || sections.iter().any(|section| section.is_follow_up() && !has_verdicts(section))
        || working.iter().any(|score| score.pods_blocked > 0)
        || skips.is_some_and(Skips::are_half_or_more);
    Headline { conclusion: Conclusion::Works { is_weak }, opening, ..Headline::default() }
}

/// Whether known failures are why no version passes everything. An input that installs nowhere is the news even so.
fn fails_as_expected(results: &Results, sections: &[Section<'_>]) -> bool {
    let scores = results.scores();
    let installs = |input: &Section<'_>| input.scores(&results.columns()).iter().any(|(_, score)| score.is_working());
    scores.iter().all(|(_, score)| score.known_failures > 0 || score.works().is_none())
        && !scores.matching(Score::is_as_expected).is_empty()
        && (!Terms::of(sections).is_check() || sections.iter().any(installs))
}

fn failing<'a, 'b>(sections: &'a [Section<'b>], results: &Results) -> Vec<&'a Section<'b>> {
    let fails = |section: &&Section<'_>| (0..results.clusters.len()).any(|column| section.score(column).broken > 0);
    sections.iter().filter(fails).collect()
}

/// If installs, upgrades, scenarios or faults fail together, each gets a sentence. With `is_unsaid`, the
/// opening names no failure.
fn failures_by_kind(failing: &[&Section<'_>], results: &Results, is_unsaid: bool) -> Vec<String> {
    let terms = |section: &&Section<'_>| Terms::of([*section]);
    let kinds = failing.iter().map(terms).unique().collect_vec();
    let sentence = |kind: &Terms| {
        let own = failing.iter().copied().filter(|section| terms(section) == *kind).collect_vec();
        let fails = |index| own.iter().any(|section| section.score(index).broken > 0);
        let versions =
            works_on(results.columns().into_iter().enumerate().map(|(index, column)| (column, fails(index))));
        format!("{} {versions}.", Terms::claim(&own, false))
    };
    kinds
        .iter()
        .filter(|_| kinds.len() > 1 || (is_unsaid && failing.iter().any(|section| section.is_follow_up())))
        .map(sentence)
        .collect()
}

/// If only upgrades, scenarios or faults fail, the installs or the tests themselves get a sentence.
fn what_still_works(sections: &[Section<'_>], failing: &[&Section<'_>], results: &Results) -> Option<String> {
    let own = sections.iter().filter(|section| !section.is_follow_up()).collect_vec();
    let verdicts = results
        .columns()
        .into_iter()
        .enumerate()
        .map(|(index, column)| (column, own.iter().all(|section| section.score(index).is_working())));
    let applies = !failing.is_empty()
        && !own.is_empty()
        && failing.iter().all(|section| section.is_follow_up())
        && verdicts.clone().any(|(_, works)| works);
    let without = if Terms::of(own.iter().copied()) == INSTALLS {
        " as a new release"
    } else if failing.iter().any(|section| section.faults) {
        " with no fault"
    } else {
        ""
    };
    let scores = own
        .iter()
        .cartesian_product(0..results.clusters.len())
        .map(|(section, index)| section.score(index))
        .collect_vec();
    let limit = match scores.iter().any(|score| score.skipped + score.partial > 0) {
        _ if scores.iter().any(|score| score.pods_blocked > 0) => ", but some Pods do not start",
        true => ", apart from what was skipped or not exercised",
        false => "",
    };
    applies.then(|| format!("{} {}{without}{limit}.", Terms::claim(&own, true), works_on(verdicts)))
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
    use crate::results::{Status, SuiteInfo, sample::grid};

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
        assert_eq!(said(&[("a", "KPP")]), "Every test works on 1.21–1.22. Some tests fail on 1.20.");
        assert_eq!(said(&[("a", "KKF")]), "Some tests fail on 1.20–1.22.");
    }

    #[test]
    fn an_error_hides_neither_a_pass_nor_a_failure_and_is_no_failure_itself() {
        assert_eq!(said(&[("a", "P.."), ("b", "EEE")]), "There is no verdict: 5 tests could not be run, and 1 passed.");
        assert_eq!(
            said(&[("a", "FPP"), ("b", "PEE")]),
            "Some tests fail on 1.20. Some results are unknown on 1.21–1.22."
        );
        assert_eq!(said(&[("a", "KKK"), ("b", "FFF")]), "Some tests fail on 1.20–1.22.");
        assert_eq!(said(&[("a", "SSS")]), "Nothing was tested.");
        assert_eq!(grid(&VERSIONS, &[("a", "FEE")]).scores().works_on().to_string(), "none known");
    }

    #[test]
    fn an_upgrade_that_fails_is_called_one_with_both_its_ends() {
        let mut results = grid(&VERSIONS, &[("a", "PPP"), ("b", "FFF")]);
        results.suites[0].install = true;
        results.suites.push(SuiteInfo {
            name: "s (upgrade)".into(),
            upgrade: true,
            from: Some("git:v1".into()),
            ..results.suites[0].clone()
        });
        results.results[3..].iter_mut().for_each(|cell| cell.suite = "s (upgrade)".into());
        let expected = "The upgrade from git:v1 to s fails on 1.20–1.22. s installs on 1.20–1.22 as a new release.";
        assert_eq!(Headline::of(&results).to_string(), expected);
        results.results[0].pods_blocked = true;
        assert!(
            Headline::of(&results)
                .to_string()
                .ends_with("as a new release, but some Pods do not start.")
        );
        let mut untried = results.clone();
        untried.results[3..]
            .iter_mut()
            .for_each(|cell| (cell.status, cell.rule) = (Status::Skipped, Some(crate::judge::Rule::NothingToTest)));
        assert_eq!(Headline::of(&untried).opening, "The checks that ran pass on");
        results.results[0].status = Status::Failed;
        let notes = ["s does not install on 1.20.", "The upgrade from git:v1 to s fails on 1.20–1.22."];
        assert_eq!(Headline::of(&results).notes, notes);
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
        assert_eq!(Headline::of(&results).to_string(), "s does not install on 1.20–1.22.");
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
            "s installs on 1.20–1.21, with up to 2 warnings. s does not install on 1.22. No warnings on 1.20."
        );
    }
}
