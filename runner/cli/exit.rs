use std::io::{IsTerminal, Write};

use miette::{GraphicalReportHandler, GraphicalTheme};

use crate::{
    binaries::ResolveError,
    config::{InputError, Problem},
    fault::Fault,
    report::{inert, one_line},
    results::{Status, Tally},
};

pub(super) const HELP: &str = "\
Exit codes:
  0  all as expected
  1  a test failed, or passed where it was marked a known failure
  2  bad usage or input
  3  a download or a cluster failed
  4  nothing ran
  130, 143  interrupted; the reports are still written";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    TestsFailed = 1,
    BadInput = 2,
    Infrastructure = 3,
    NothingRan = 4,
    Interrupted = 130,
    Terminated = 143,
}

/// Why a command could not do its job.
pub(super) enum Stop {
    Input(Box<InputError>),
    Fault(Fault),
    Signal(Exit),
    /// The clusters worked, but their answers leave nothing to go on with.
    Verdict(Exit, String),
}

pub(super) type Outcome<T = Exit> = Result<T, Stop>;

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

impl Stop {
    pub fn nothing_to_run() -> Self {
        Self::Verdict(Exit::NothingRan, "nothing ran: there are no tests, or none matches --filter".into())
    }

    pub fn report(self) -> Exit {
        let (text, exit) = match self {
            Self::Input(error) => (diagnostic(&error), Exit::BadInput),
            Self::Fault(Fault { message, log }) => {
                let log = log.map(|log| format!("\n{log}")).unwrap_or_default();
                (format!("error: {message}{log}"), Exit::Infrastructure)
            }
            Self::Verdict(exit, message) => (format!("error: {}", one_line(&message)), exit),
            Self::Signal(exit) => return exit,
        };
        let _ = writeln!(std::io::stderr(), "{}", inert(text.trim_end()));
        exit
    }
}

fn diagnostic(error: &InputError) -> String {
    let colour = std::io::stderr().is_terminal() && console::colors_enabled_stderr();
    let mut theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    theme.characters.error = "error:".into();
    let mut text = String::new();
    match GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).render_report(&mut text, error) {
        Ok(()) => text.trim_start().to_owned(),
        Err(_) => format!("error: {error}"),
    }
}

impl From<Box<InputError>> for Stop {
    fn from(error: Box<InputError>) -> Self {
        Self::Input(error)
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Input(problem.into())
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<ResolveError> for Stop {
    fn from(error: ResolveError) -> Self {
        match error {
            ResolveError::Input(error) => Self::Input(error),
            ResolveError::Fault(fault) => Self::Fault(fault),
        }
    }
}
