//! From how a test ended to what its cell says.

use std::time::Duration;

use crate::{
    model::Column,
    plan::Job,
    results::{Cell, Entry, FoundRow, Status, clip},
    session::{Finding, Stopped},
};

/// An `Err` is for the job as a whole, which then `took` that long.
pub(super) fn entry(job: &Job, column: &Column, outcome: Result<Vec<Finding>, Stopped>, took: Duration) -> Entry {
    let row = |finding: Finding| {
        let incidental = finding.incidental;
        let cell = cell(job, column, finding);
        FoundRow { incidental: incidental && cell.status != Status::UnexpectedPass, cell }
    };
    match outcome {
        Ok(findings) => {
            let mut rows: Vec<FoundRow> = findings.into_iter().map(row).collect();
            excuse_exit_code(&mut rows);
            Entry::Rows(rows)
        }
        Err(stopped) => Entry::Whole(Box::new(cell(job, column, Finding::new(&job.test.name, Err(stopped), took)))),
    }
}

/// A command fails if one of its tests does. If all those are marked, its own row must not bring the failure back.
fn excuse_exit_code(rows: &mut [FoundRow]) {
    if rows.iter().any(|row| !row.incidental && row.cell.status == Status::Failed) {
        return;
    }
    for FoundRow { cell, .. } in rows.iter_mut().filter(|row| row.incidental && row.cell.status == Status::Failed) {
        let message = Some("its exit code says nothing, since a marked test fails".to_owned());
        *cell = Cell { message, ..Cell::new(&cell.suite, &cell.test, &cell.column, Status::Skipped) };
    }
}

fn cell(job: &Job, column: &Column, finding: Finding) -> Cell {
    let Finding { name, outcome, took, warnings, note, flaky, known_failure, pods_blocked, .. } = finding;
    let mut cell = Cell { warnings, pods_blocked, ..Cell::new(&job.suite.name, &name, column, Status::Skipped) };
    cell.duration_ms = took.as_millis().try_into().unwrap_or(u64::MAX);
    let version = column.version.release;
    let marks = job.test.marks_of(&name);
    let outcome = match (outcome, marks.and_then(|marks| marks.skip_reason(version))) {
        (Ok(()) | Err(Stopped::Failed(_)), Some(reason)) => Err(Stopped::Skipped(reason)),
        (outcome, _) => outcome,
    };
    // A command that is known to fail may do so through any of its tests, while others pass.
    let marks = marks.or_else(|| job.test.row_marks.get(&job.test.name).filter(|_| outcome.is_err()));
    let known_failures = marks.map_or(&job.test.known_failures, |marks| &marks.known_failure.0);
    let mut known = known_failures.iter().filter(|known| known.applies_to(version)).peekable();
    match (outcome, known.peek().copied()) {
        (Ok(()), None) => Cell { status: if flaky { Status::Flaky } else { Status::Passed }, message: note, ..cell },
        (Ok(()), Some(known)) => Cell {
            status: Status::UnexpectedPass,
            message: Some(format!("passed, but is marked as a known failure here: {}", known.reason)),
            ..cell
        },
        (Err(Stopped::Skipped(reason)), _) => Cell { message: Some(reason), ..cell },
        (Err(Stopped::Fault(fault)), _) => {
            Cell { status: Status::Error, message: Some(fault.message), log: fault.log, ..cell }
        }
        (Err(Stopped::Failed(failure)), first) => {
            let explained = known.find(|known| known.explains(&failure.message));
            let reason = explained.map(|known| known.reason.clone()).or(known_failure);
            let message = match (&reason, first.and_then(|known| known.message.as_ref())) {
                (None, Some(pattern)) => {
                    format!("{} (not the known failure, which matches `{pattern}`)", failure.message)
                }
                _ => failure.message,
            };
            cell.warnings.extend(failure.caveat.filter(|_| reason.is_none()));
            Cell {
                status: if reason.is_some() { Status::KnownFailure } else { Status::Failed },
                message: Some(clip(&message)),
                reason,
                step: Some(failure.step),
                denials: failure.denials,
                log: failure.log,
                ..cell
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::{Fault, Place},
        results::sample::column,
        session::Miss,
        suite::{Suite, Test, sample},
    };

    fn verdict(marks: serde_json::Value, version: &str, outcome: Result<(), Stopped>) -> Cell {
        let marks = crate::input::Document::new("marks", &marks.to_string()).parse().unwrap().unwrap();
        let test = Test { known_failures: marks, ..sample::test("t") };
        let jobs = Job::all_of(&[Suite { tests: vec![test.into()], ..Suite::new("s".into()) }.into()]);
        cell(&jobs[0], &column(version), Finding::new("t", outcome, Duration::ZERO))
    }

    fn fails(message: &str) -> Result<(), Stopped> {
        Err(Miss::new(message).at(&Place::whole("s.yaml")))
    }

    #[test]
    fn a_mark_counts_on_its_versions_only() {
        let status =
            |version, outcome| verdict(json!([{"versions": ">=1.22", "reason": "gone"}]), version, outcome).status;
        assert_eq!([status("1.21.2", Ok(())), status("1.21.2", fails("404"))], [Status::Passed, Status::Failed]);
        assert_eq!(
            [status("1.22.0", Ok(())), status("1.22.0", fails("404"))],
            [Status::UnexpectedPass, Status::KnownFailure]
        );
    }

    #[test]
    fn a_mark_explains_only_the_failure_that_it_describes() {
        let marks = || json!([{"reason": "gone", "message": "404"}, {"reason": "invalid", "message": "422"}]);
        assert_eq!(verdict(marks(), "1.30.0", fails("got 422")).reason.as_deref(), Some("invalid"));
        let other = verdict(marks(), "1.30.0", fails("got 500"));
        assert_eq!(other.status, Status::Failed);
        assert_eq!(other.message.unwrap(), "got 500 (not the known failure, which matches `404`)");
    }

    #[test]
    fn a_mark_hides_no_fault_and_no_skip() {
        let status = |stopped| verdict(json!([{"reason": "any"}]), "1.30.0", Err(stopped)).status;
        assert_eq!(status(Stopped::Fault(Fault::exited("etcd was killed"))), Status::Error);
        assert_eq!(status(Stopped::Skipped("not ours".into())), Status::Skipped);
    }
}
