//! From how a test ended to what its cell says.

use std::time::Duration;

use super::plan::Job;
use crate::{
    results::{Cell, Column, Status, clip},
    steps::{Finding, Stopped},
};

/// `stopped` is for the job as a whole.
pub(super) fn whole(job: &Job, column: &Column, stopped: Stopped, took: Duration) -> Cell {
    cell(job, column, Finding::new(&job.test.name, Err(stopped), took))
}

pub(super) fn cell(job: &Job, column: &Column, finding: Finding) -> Cell {
    let Finding { name, outcome, took, warnings, note, flaky, .. } = finding;
    let mut cell = Cell { warnings, ..Cell::new(&job.suite.name, &name, column, Status::Skipped) };
    cell.duration_ms = took.as_millis().try_into().unwrap_or(u64::MAX);
    let mut known = job.test.known_failures.iter().filter(|known| known.applies_to(column.version.release)).peekable();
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
            let message = match (explained, first.and_then(|known| known.message.as_ref())) {
                (None, Some(pattern)) => {
                    format!("{} (not the known failure, which matches `{pattern}`)", failure.message)
                }
                _ => failure.message,
            };
            Cell {
                status: if explained.is_some() { Status::KnownFailure } else { Status::Failed },
                message: Some(clip(&message)),
                reason: explained.map(|known| known.reason.clone()),
                step: Some(failure.step),
                log: failure.log,
                ..cell
            }
        }
    }
}
