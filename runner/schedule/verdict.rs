//! From how a test ended to what its cell says.

use std::time::Duration;

use super::plan::Job;
use crate::{
    results::{Cell, Column, Status, clip},
    steps::Stopped,
};

pub(super) enum Ending {
    Skipped(String),
    Ran(Result<(), Stopped>, Duration),
}

pub(super) fn cell(job: &Job, column: &Column, ending: Ending) -> Cell {
    let mut cell = Cell {
        suite: job.suite.name.clone(),
        test: job.test.name.clone(),
        column: column.clone(),
        status: Status::Skipped,
        message: None,
        reason: None,
        duration_ms: 0,
        step: None,
        log: None,
        rerun: None,
    };
    let (outcome, took) = match ending {
        Ending::Skipped(reason) => return Cell { message: Some(reason), ..cell },
        Ending::Ran(outcome, took) => (outcome, took),
    };
    cell.duration_ms = took.as_millis().try_into().unwrap_or(u64::MAX);
    let mut known = job.test.known_failures.iter().filter(|known| known.applies_to(column.version.release)).peekable();
    match (outcome, known.peek().copied()) {
        (Ok(()), None) => Cell { status: Status::Passed, ..cell },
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
                ..cell
            }
        }
    }
}
