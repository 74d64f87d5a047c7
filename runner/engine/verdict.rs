//! Asks the judge about each of a test's rows, and writes the ruling into a cell.

use std::time::Duration;

use crate::{
    judge::{Evidence, KnownFailure, Marks, Outcome, Ruling, judge, judge_exit_code},
    model::{Capabilities, Column, Injection},
    plan::Job,
    results::{Cell, Entry, FoundRow, Status, SuiteInfo, clip},
    session::{NotPassed, RowResult},
    suite::Test,
};

/// An `Err` outcome is about the job as a whole, which `took` that long.
pub(super) fn entry(
    job: &Job,
    column: &Column,
    capabilities: Capabilities,
    outcome: Result<Vec<RowResult>, NotPassed>,
    took: Duration,
) -> Entry {
    let cell = |result| cell(job, None, column, capabilities, result);
    let results = match outcome {
        Ok(results) => results,
        Err(not_passed) => return Entry::Whole(Box::new(cell(RowResult::new(&job.test.name, Err(not_passed), took)))),
    };
    let row = |result: RowResult| {
        let incidental = result.incidental;
        let cell = cell(result);
        FoundRow { incidental: incidental && cell.status != Status::UnexpectedPass, cell }
    };
    let mut rows: Vec<FoundRow> = results.into_iter().map(row).collect();
    let shown = rows.iter().filter(|row| !row.incidental).map(|row| row.cell.status);
    if let Some(Ruling { rule, message, .. }) = judge_exit_code(shown, 0) {
        for FoundRow { cell, .. } in rows.iter_mut().filter(|row| row.incidental && row.cell.status == Status::Failed) {
            (cell.status, cell.rule, cell.message) = (rule.status(), Some(rule), message.clone());
        }
    }
    Entry::Rows(rows)
}

/// A row of `--faults`: one fault's, or with none, one about all the faults of the job.
pub(super) fn of_fault(
    job: &Job,
    fault: Option<&Injection>,
    column: &Column,
    capabilities: Capabilities,
    result: RowResult,
) -> Cell {
    let test =
        format!("{}: {}", job.test.name, fault.map_or_else(|| "faults not tried".to_owned(), ToString::to_string));
    let suite = SuiteInfo::of_faults(&job.suite.name).name;
    Cell { suite, test, fault: fault.cloned(), ..cell(job, fault, column, capabilities, result) }
}

fn cell(job: &Job, fault: Option<&Injection>, column: &Column, capabilities: Capabilities, result: RowResult) -> Cell {
    let RowResult { name, outcome, took, warnings, writes, note, passed_by, known_failure, pods_blocked, .. } = result;
    let marks = Marks { declared: known_failure, ..marks_of(&job.test, &name, fault, column, capabilities) };
    let observed = match &outcome {
        Ok(()) => Outcome::Passed(passed_by),
        Err(NotPassed::Failed(failure)) => Outcome::Failed { message: &failure.message, evidence: &failure.evidence },
        Err(NotPassed::Skipped(skip)) => Outcome::Skipped(skip),
        Err(NotPassed::Fault(_)) => Outcome::Fault,
    };
    let Ruling { rule, message, reason } = judge(observed, capabilities, &marks);
    let duration_ms = took.as_millis().try_into().unwrap_or(u64::MAX);
    let scenario = job.test.scenario;
    let cell = Cell {
        scenario,
        warnings,
        writes,
        pods_blocked,
        reason,
        duration_ms,
        ..Cell::by_rule(&job.suite.name, &name, column, rule)
    };
    match outcome {
        Err(NotPassed::Fault(fault)) => Cell { message: Some(fault.message), log: fault.log, ..cell },
        Err(NotPassed::Failed(failure)) if cell.status != Status::Skipped => Cell {
            message: Some(clip(&message.unwrap_or(failure.message))),
            hints: if cell.status == Status::Failed { failure.hints } else { Vec::new() },
            is_transient: failure.evidence.contains(&Evidence::TimedOut),
            step: Some(failure.step),
            denials: failure.denials,
            log: failure.log,
            ..cell
        },
        _ => Cell { message: message.or(note), ..cell },
    }
}

fn marks_of<'a>(
    test: &'a Test,
    row: &str,
    fault: Option<&Injection>,
    column: &Column,
    capabilities: Capabilities,
) -> Marks<'a> {
    let version = column.version.release;
    let own = test.marks_of(row);
    // A command that is known to fail may do so through any of its tests, while others pass.
    let inherited = test.row_marks.get(&test.name).filter(|_| own.is_none());
    let known = own.or(inherited).map_or(&test.known_failures, |marks| &marks.known_failure.0);
    let applies = |known: &&KnownFailure| {
        known.is_for(test.scenario) && known.is_for_fault(fault) && known.applies_to(version, column.profile.as_ref())
    };
    Marks {
        skip: own.and_then(|marks| marks.skip(version, capabilities)),
        known_failures: known.iter().filter(applies).collect(),
        may_pass: inherited.is_some() || test.body.shares_known_failures(),
        declared: None,
    }
}
