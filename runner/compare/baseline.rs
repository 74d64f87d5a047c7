//! What has changed since an earlier run.

use std::collections::{HashMap, HashSet};

use crate::{
    judge::Rule,
    model::Column,
    results::{Cell, Results, Status},
};

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    /// Cells that stopped working, new failures in a suite that worked or lost rows, and inputs that are now untested.
    pub regressions: Vec<&'a Cell>,
    pub fixes: Vec<&'a Cell>,
    pub new_versions: Vec<NewVersion<'a>>,
    /// Cells that worked, and now have no verdict.
    pub lost: usize,
}

#[derive(Debug)]
pub struct NewVersion<'a> {
    pub column: &'a Column,
    /// The baseline's patch release that `column` was compared with.
    pub replaces: Option<&'a Column>,
}

/// One suite's cells on one column in both runs, by the row's name, without fillers.
#[derive(Default)]
struct SuiteOnColumn<'a> {
    before: HashMap<&'a str, &'a Cell>,
    now: HashMap<&'a str, &'a Cell>,
}

impl<'a> Comparison<'a> {
    pub fn of(now: &'a Results, earlier: &'a Results) -> Self {
        let mut comparison = Self::default();
        let mut pairs: HashMap<(&str, &Column), SuiteOnColumn<'_>> = HashMap::new();
        let mut counterparts = HashMap::new();
        for column in now.columns() {
            let similar = earlier.columns().into_iter().filter(|old| differ_only_in_patch(old, column));
            let old = similar.max_by_key(|old| (*old == column, *old < column, *old));
            if old != Some(column) {
                comparison.new_versions.push(NewVersion { column, replaces: old });
            }
            counterparts.insert(column, old);
            for cell in earlier.results.iter().filter(|cell| Some(&cell.column) == old && !cell.is_filler) {
                pairs.entry((&cell.suite, column)).or_default().before.insert(&cell.test, cell);
            }
        }
        let cells = || now.results.iter().filter(|cell| !cell.is_filler);
        for cell in cells() {
            pairs.entry((&cell.suite, &cell.column)).or_default().now.insert(&cell.test, cell);
        }

        let summaries: HashMap<_, _> = pairs.iter().map(|(key, pair)| (*key, pair.summary())).collect();
        let mut with_verdict = HashSet::new();
        for cell in cells() {
            let key = (&*cell.suite, &cell.column);
            let (Some(pair), Some(summary)) = (pairs.get(&key), summaries.get(&key)) else { continue };
            let old = pair.before.get(&*cell.test).map(|old| old.status);
            match (old.and_then(Status::works), cell.status.works()) {
                (Some(false), Some(true)) => comparison.fixes.push(cell),
                (_, Some(false)) if summary.is_regression(cell, old, now) => comparison.regressions.push(cell),
                _ => {}
            }
            if cell.status.works().is_some() {
                with_verdict.insert((&cell.suite, &cell.test, counterparts.get(&cell.column).copied().flatten()));
            }
        }
        let was_untested = |old: &&Cell| old.rule.is_some_and(Rule::leaves_input_untested) && earlier.is_own_row(old);
        for cell in now.untested_inputs() {
            let Some(SuiteOnColumn { before, .. }) = pairs.get(&(&*cell.suite, &cell.column)) else { continue };
            if before.values().any(|old| old.status.works() == Some(true)) && !before.values().any(was_untested) {
                comparison.regressions.push(cell);
            }
        }
        let is_lost = |old: &&Cell| !with_verdict.contains(&(&old.suite, &old.test, Some(&old.column)));
        let worked = earlier.results.iter().filter(|old| old.status.works() == Some(true));
        comparison.lost = worked.filter(is_lost).count();
        comparison
    }
}

/// What a failure in a suite is judged against.
struct SuiteSummary {
    /// Some row worked, and none failed unexpectedly.
    worked: bool,
    /// A row that worked has no verdict now.
    lost_rows: bool,
    /// Rows were lost, and only one row has a verdict now.
    lost_all_rows: bool,
    /// No more failing rows have appeared than have gone, so they may be the same under new names.
    failures_are_renamed: bool,
}

impl SuiteOnColumn<'_> {
    fn summary(&self) -> SuiteSummary {
        let working = || self.before.values().filter(|old| old.status.works() == Some(true));
        let has_verdict = |cell: &&Cell| cell.status.works().is_some();
        let lost_rows = working().any(|old| !self.now.get(&*old.test).is_some_and(has_verdict));
        let failures_only_in = |these: &HashMap<&str, &Cell>, others: &HashMap<&str, &Cell>| {
            let failures = these.iter().filter(|(_, cell)| cell.status == Status::Failed);
            failures.filter(|(row, _)| !others.contains_key(*row)).count()
        };
        let new_failures = failures_only_in(&self.now, &self.before);
        SuiteSummary {
            failures_are_renamed: new_failures <= failures_only_in(&self.before, &self.now),
            worked: working().next().is_some() && self.before.values().all(|old| old.status != Status::Failed),
            lost_rows,
            lost_all_rows: lost_rows && self.now.values().copied().filter(has_verdict).count() == 1,
        }
    }
}

impl SuiteSummary {
    /// `cell` does not work. `old` is what its row said in the baseline, if it was there.
    fn is_regression(&self, cell: &Cell, old: Option<Status>, now: &Results) -> bool {
        let is_unexpected = cell.status == Status::Failed;
        match old {
            Some(Status::Passed | Status::Flaky | Status::UnexpectedPass) => true,
            None if self.failures_are_renamed && !self.lost_all_rows && !now.is_own_row(cell) => false,
            None | Some(Status::Skipped) => is_unexpected && (self.worked || self.lost_rows),
            // A command that failed before too, but now fails before it reports any test.
            Some(Status::Failed | Status::KnownFailure) => self.lost_all_rows && now.is_own_row(cell),
            Some(Status::Error) => false,
        }
    }
}

fn differ_only_in_patch(a: &Column, b: &Column) -> bool {
    let minors = |column: &Column| (column.upgraded_from.map(|from| from.minor), column.version.release.minor);
    let profile = |column: &Column| column.profile.as_ref().map(|profile| profile.name.clone());
    (minors(a), a.provider, &a.name, profile(a)) == (minors(b), b.provider, &b.name, profile(b))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    fn names(cells: &[&Cell]) -> Vec<String> {
        cells.iter().map(|cell| format!("{} {}", cell.test, cell.column)).collect()
    }

    #[test]
    fn only_a_change_of_verdict_is_a_regression_or_a_fix() {
        let earlier =
            grid(&["1.30.0"], &[("breaks", "P"), ("marked", "P"), ("mended", "K"), ("still", "F"), ("unknown", "E")]);
        let now =
            grid(&["1.30.0"], &[("breaks", "F"), ("marked", "K"), ("mended", "P"), ("still", "F"), ("unknown", "P")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!(names(&comparison.regressions), ["breaks 1.30.0", "marked 1.30.0"]);
        assert_eq!(names(&comparison.fixes), ["mended 1.30.0"]);
        assert_eq!((comparison.lost, comparison.new_versions.len()), (0, 0));
    }

    #[test]
    fn a_new_patch_is_compared_with_the_one_before_it_and_a_new_minor_with_nothing() {
        let earlier = grid(&["1.30.0", "1.30.2", "1.30.9"], &[("t", "FPF")]);
        let now = grid(&["1.30.3", "1.31.0"], &[("t", "FF")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!(names(&comparison.regressions), ["t 1.30.3"]);
        let replaced: Vec<_> = comparison.new_versions.iter().map(|new| new.replaces.map(Column::id)).collect();
        assert_eq!(replaced, [Some("1.30.2".to_owned()), None]);
    }

    #[test]
    fn a_pass_that_no_longer_has_a_verdict_is_counted_as_lost() {
        let earlier = grid(&["1.30.0"], &[("a", "P"), ("b", "P"), ("c", "P"), ("d", "F")]);
        let now = grid(&["1.30.0"], &[("a", "E"), ("b", "S"), ("d", "E")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!((comparison.lost, comparison.regressions.len()), (3, 0));
    }

    fn regressions(earlier: &[(&str, &str)], now: &[(&str, &str)]) -> Vec<String> {
        let (earlier, now) = (grid(&["1.30.0"], earlier), grid(&["1.30.0"], now));
        Comparison::of(&now, &earlier).regressions.iter().map(|cell| cell.test.clone()).collect()
    }

    #[test]
    fn a_new_failure_is_a_regression_in_a_suite_that_worked_or_that_lost_rows() {
        assert_eq!(regressions(&[("a", "P")], &[("a", "P"), ("new", "F")]), ["new"]);
        assert_eq!(regressions(&[("a", "P"), ("b", "K"), ("c", "S")], &[("a", "P"), ("b", "K"), ("c", "F")]), ["c"]);
        assert_eq!(regressions(&[("a", "P"), ("b", "F")], &[("crash", "F")]), ["crash"]);
    }

    #[test]
    fn a_removed_a_renamed_and_a_newly_marked_test_are_no_regressions() {
        let none: [&str; 0] = [];
        assert_eq!(regressions(&[("a", "P"), ("b", "P")], &[("a", "P")]), none);
        assert_eq!(regressions(&[("a", "P"), ("b", "F")], &[("b", "F")]), none);
        assert_eq!(regressions(&[("a", "P")], &[("renamed", "P")]), none);
        assert_eq!(regressions(&[("a", "P"), ("b", "F")], &[("a", "P"), ("renamed", "F")]), none);
        assert_eq!(regressions(&[("a", "P"), ("gone", "P"), ("b", "F")], &[("a", "P"), ("renamed", "F")]), none);
        assert_eq!(regressions(&[("a", "P")], &[("a", "P"), ("new", "K")]), none);
        assert_eq!(regressions(&[("a", "P"), ("b", "E")], &[("a", "P"), ("b", "F")]), none);
    }

    #[test]
    fn a_command_that_always_failed_regresses_when_it_stops_reporting_tests() {
        let earlier = grid(&["1.30.0"], &[("a", "P"), ("command", "F")]);
        let mut now = grid(&["1.30.0"], &[("command", "F")]);
        now.suites[0].finds_rows = true;
        now.suites[0].tests = vec![crate::results::TestInfo { name: "command".into(), description: None }];
        assert_eq!(names(&Comparison::of(&now, &earlier).regressions), ["command 1.30.0"]);
    }
}
