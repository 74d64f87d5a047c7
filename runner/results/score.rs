//! Counts how the rows of each column came out, and says from that on which versions they work.

use derive_more::{Deref, Display};

use super::{Results, Section, Status, works_on};
use crate::{judge::Rule, model::Column};

/// How the rows of one column came out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    pub working: usize,
    pub broken: usize,
    pub unknown: usize,
    pub skipped: usize,
    /// Known failures also count as `broken`.
    pub known_failures: usize,
    /// Unexpected failures and unexpected passes.
    pub unexpected: usize,
    pub warnings: usize,
    /// Workloads whose Pods do not start.
    pub pods_blocked: usize,
    /// Passes that say what they did not exercise.
    pub partial: usize,
    pub flaky: usize,
    /// Inputs that the user has marked as not for this version.
    pub marked_inputs: usize,
}

#[derive(Deref)]
pub struct Scores<'a>(Vec<(&'a Column, Score)>);

/// The versions on which a suite, or a whole run, works.
#[derive(Debug, PartialEq, Eq, Display)]
pub enum WorksOn {
    #[display("not tested")]
    NotTested,
    #[display("{}", if *is_certain { "none" } else { "none known" })]
    Nowhere { is_certain: bool },
    #[display("{range}{}", skips.map(|skips| format!(" ({skips})")).unwrap_or_default())]
    Versions { range: String, skips: Option<Skips> },
}

/// The most rows that were skipped on any one of some columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{} skipped", self.fraction())]
pub struct Skips {
    count: usize,
    total: usize,
    /// Whether some of the columns had fewer.
    varies: bool,
}

impl Results {
    /// Over all suites.
    pub fn scores(&self) -> Scores<'_> {
        Scores::of(&self.sections(), &self.columns())
    }
}

impl Section<'_> {
    pub fn scores<'a>(&self, columns: &[&'a Column]) -> Scores<'a> {
        Scores::of(std::slice::from_ref(self), columns)
    }

    pub fn score(&self, column: usize) -> Score {
        Score::default().with(self, column)
    }
}

impl<'a> Scores<'a> {
    fn of(sections: &[Section<'_>], columns: &[&'a Column]) -> Self {
        let total = |index| sections.iter().fold(Score::default(), |sum, section| sum.with(section, index));
        Self(columns.iter().enumerate().map(|(index, column)| (*column, total(index))).collect())
    }

    /// For each column with a verdict, whether all that ran works there.
    pub fn verdicts(&self) -> Vec<(&'a Column, bool)> {
        self.iter().filter_map(|(column, score)| Some((*column, score.works()?))).collect()
    }

    pub fn matching(&self, predicate: impl Fn(Score) -> bool) -> Vec<Score> {
        self.iter().map(|(_, score)| *score).filter(|score| predicate(*score)).collect()
    }

    /// Such as "1.21–1.25". `None` if no column matches.
    pub fn versions_where(&self, predicate: impl Fn(Score) -> bool) -> Option<String> {
        let verdicts = self.iter().map(|(column, score)| (*column, predicate(*score)));
        verdicts.clone().any(|(_, matches)| matches).then(|| works_on(verdicts))
    }

    pub fn works_on(&self) -> WorksOn {
        match &self.matching(Score::is_working)[..] {
            [] if self.verdicts().is_empty() => WorksOn::NotTested,
            [] => WorksOn::Nowhere { is_certain: self.matching(Score::is_unknown).is_empty() },
            working => WorksOn::Versions { range: works_on(self.verdicts()), skips: Skips::most_of(working) },
        }
    }
}

impl Skips {
    pub fn most_of(scores: &[Score]) -> Option<Self> {
        let most = scores.iter().max_by_key(|score| score.skipped).filter(|most| most.skipped > 0)?;
        let varies = scores.iter().any(|score| score.skipped != most.skipped);
        Some(Self { count: most.skipped, total: most.rows(), varies })
    }

    /// "2 of 3", or "up to 2 of 3".
    pub fn fraction(self) -> String {
        format!("{}{} of {}", if self.varies { "up to " } else { "" }, self.count, self.total)
    }

    pub fn are_half_or_more(self) -> bool {
        2 * self.count >= self.total
    }
}

impl Score {
    /// Adds the cells that `section` has on `column`.
    fn with(mut self, section: &Section<'_>, column: usize) -> Self {
        let untested = section.untested(column).map(|cell| &cell.test);
        for cell in section.cells(column) {
            match cell.status.works() {
                Some(true) => self.working += 1,
                Some(false) => self.broken += 1,
                None if cell.status == Status::Error || untested == Some(&cell.test) => self.unknown += 1,
                None => self.skipped += usize::from(!cell.is_filler),
            }
            self.known_failures += usize::from(cell.status == Status::KnownFailure);
            self.unexpected += usize::from(matches!(cell.status, Status::Failed | Status::UnexpectedPass));
            self.partial += usize::from(cell.has_note());
            self.flaky += usize::from(cell.status == Status::Flaky);
            self.warnings += cell.warnings.len();
            self.pods_blocked += usize::from(cell.pods_blocked);
        }
        // Runs that were merged may not all have had every test. An input's objects may differ between versions.
        let present = section.cells(column).count();
        if present == 0 || !(section.install || section.faults) {
            self.unknown += section.rows.len() - present;
        }
        let is_marked = section.skipped_input(column).is_some_and(|cell| cell.rule == Some(Rule::Marked));
        self.marked_inputs += usize::from(is_marked);
        self
    }

    pub fn works(self) -> Option<bool> {
        (self.broken > 0 || (self.working > 0 && self.unknown == 0)).then_some(self.broken == 0)
    }

    pub fn is_working(self) -> bool {
        self.works() == Some(true)
    }

    pub fn is_unknown(self) -> bool {
        self.works().is_none() && self.unknown > 0
    }

    pub fn is_as_expected(self) -> bool {
        self.works().is_some() && self.unexpected + self.unknown == 0
    }

    pub fn unexpected_failures(self) -> usize {
        self.broken - self.known_failures
    }

    pub fn rows(self) -> usize {
        self.working + self.broken + self.unknown + self.skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    const VERSIONS: [&str; 5] = ["1.20.0", "1.21.0", "1.22.0", "1.23.0", "1.24.0"];

    fn verdicts(results: &Results) -> Vec<String> {
        let verdicts = results.scores().verdicts();
        verdicts.iter().map(|(column, works)| format!("{column} {works}")).collect()
    }

    #[test]
    fn one_failure_settles_a_column_and_an_error_leaves_it_open() {
        let results = grid(&VERSIONS, &[("a", "PPPES"), ("b", "PKEFS")]);
        assert_eq!(verdicts(&results), ["1.20.0 true", "1.21.0 false", "1.23.0 false"]);
    }

    #[test]
    fn a_missing_cell_leaves_a_suite_open_but_not_an_input_whose_objects_differ() {
        let mut results = grid(&VERSIONS[..3], &[("a", "PP."), ("b", "P..")]);
        assert_eq!(verdicts(&results), ["1.20.0 true"]);
        results.suites[0].install = true;
        assert_eq!(verdicts(&results), ["1.20.0 true", "1.21.0 true"]);
    }

    #[test]
    fn an_install_that_helm_could_not_finish_is_not_claimed() {
        let mut results = grid(&VERSIONS[..2], &[("it installs", "PS"), ("a", "PP"), ("b", "SS")]);
        results.suites[0].install = true;
        results.suites[0].tests = vec![crate::results::TestInfo { name: "it installs".into(), description: None }];
        results.migrate();
        assert_eq!(verdicts(&results), ["1.20.0 true"]);
    }

    #[test]
    fn a_claim_says_what_was_skipped_on_its_own_versions() {
        let claim = |rows: &[(&str, &str)]| grid(&VERSIONS[..2], rows).scores().works_on().to_string();
        assert_eq!(claim(&[("a", "PP"), ("b", "SS"), ("c", "SS")]), "1.20–1.21 (2 of 3 skipped)");
        assert_eq!(claim(&[("a", "PP"), ("b", "SP")]), "1.20–1.21 (up to 1 of 2 skipped)");
        assert_eq!(claim(&[("a", "FP"), ("b", "SP")]), "1.21");
        assert_eq!([claim(&[("a", "SE")]), claim(&[("a", "SF")])], ["not tested", "none"]);
    }
}
