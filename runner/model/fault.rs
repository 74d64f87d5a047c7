//! Failures of the infrastructure. They say nothing about compatibility.

use std::{error::Error, fmt};

use serde::{Deserialize, Serialize};

use super::Shortage;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Fault {
    /// What code matches on. `message` is for people only.
    pub kind: FaultKind,
    pub message: String,
    /// The end of the log of whatever failed.
    pub log: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// An operation on a file, a socket or a process failed.
    Io,
    /// Something that the run needs is not there: a release, a program, an image or a container engine.
    Unavailable,
    /// A server ended by itself, or a tool ended with an error.
    Exited,
    /// A tool ended by a signal, or its wrapper could not start it.
    Killed,
    /// A server ended because another program has its port.
    PortInUse,
    /// The machine ran out of file descriptors, memory or processes.
    Shortage,
    Timeout,
    /// A server or a download site gave an answer that the runner cannot use.
    BadReply,
    Interrupted,
    /// A state that the code should have ruled out.
    Bug,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), log: None }
    }

    pub fn io(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Io, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Unavailable, message)
    }

    pub fn exited(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Exited, message)
    }

    pub fn timeout(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Timeout, message)
    }

    pub fn bad_reply(message: impl Into<String>) -> Self {
        Self::new(FaultKind::BadReply, message)
    }

    pub fn bug(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Bug, message)
    }

    pub fn interrupted() -> Self {
        Self::new(FaultKind::Interrupted, "the run was interrupted")
    }

    pub fn with_log(self, log: Option<String>) -> Self {
        Self { log, ..self }
    }

    /// Puts `context` and a colon before the message.
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    pub fn remedy(self, remedy: impl fmt::Display) -> Self {
        Self { message: format!("{}; {remedy}", self.message), ..self }
    }
}

/// Says what was being done when an error happened.
pub trait FaultContext<T> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Fault>;
}

impl<T, E: Error + 'static> FaultContext<T> for Result<T, E> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Fault> {
        self.map_err(|error| {
            let fault = Shortage::from_error(&error).map_or_else(|| Fault::io(causes(&error)), Shortage::fault);
            fault.context(format_args!("cannot {what}"))
        })
    }
}

/// An error and its sources on one line, without the repetition that wrappers add.
pub fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
