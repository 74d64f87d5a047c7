use std::sync::Arc;

use crate::{
    host::{Interrupt, StopSignal},
    input::{Abort, InputError},
    model::{Fault, FaultKind},
    report::{one_line, print_error, print_input_error},
    results::{Status, Tally},
};

pub(super) const HELP: &str = "\
Exit codes:
  0  all as expected
  1  a test failed, or passed where it was marked a known failure
  2  bad usage or input
  3  a download or a cluster failed
  4  nothing ran, an input could not be tested, or a test was too unstable for faults
  129, 130, 143  interrupted; the reports are still written";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    TestsFailed = 1,
    BadInput = 2,
    Infrastructure = 3,
    NothingRan = 4,
    HungUp = 129,
    Interrupted = 130,
    Terminated = 143,
}

/// Why a command could not do its job.
pub(super) enum CliError {
    Abort(Abort),
    /// These inputs to `check` cannot be used.
    Unusable(Vec<Arc<InputError>>),
    /// Neither the input nor the infrastructure is at fault, but the command cannot go on.
    Message(Exit, String),
}

pub(super) type CliResult<T = Exit> = Result<T, CliError>;

impl Exit {
    pub(super) fn of(tally: &Tally) -> Self {
        if tally.has(Status::Error) {
            Self::Infrastructure
        } else if tally.statuses().any(Status::needs_attention) {
            Self::TestsFailed
        } else if tally.statuses().all(|status| status == Status::Skipped) {
            Self::NothingRan
        } else {
            Self::Success
        }
    }
}

impl From<StopSignal> for Exit {
    fn from(signal: StopSignal) -> Self {
        match signal {
            StopSignal::HangUp => Self::HungUp,
            StopSignal::Interrupt => Self::Interrupted,
            StopSignal::Terminate => Self::Terminated,
        }
    }
}

impl CliError {
    pub fn nothing_to_run() -> Self {
        Self::Message(Exit::NothingRan, "nothing ran: there are no tests, or none matches --filter".into())
    }

    pub fn report(self) -> Exit {
        match self {
            Self::Abort(Abort::Input(error)) => {
                print_input_error(&error);
                Exit::BadInput
            }
            Self::Unusable(errors) => {
                errors.iter().for_each(|error| print_input_error(error));
                Exit::BadInput
            }
            Self::Abort(Abort::Fault(fault)) if fault.kind == FaultKind::Interrupted => {
                Interrupt::signal().map_or(Exit::Interrupted, Exit::from)
            }
            Self::Abort(Abort::Fault(Fault { message, log, .. })) => {
                print_error(format_args!("{message}\n{}", log.unwrap_or_default()));
                Exit::Infrastructure
            }
            Self::Message(exit, message) => {
                print_error(one_line(&message));
                exit
            }
        }
    }
}

impl<E: Into<Abort>> From<E> for CliError {
    fn from(error: E) -> Self {
        Self::Abort(error.into())
    }
}
