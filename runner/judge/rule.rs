use std::fmt;

use serde::{Deserialize, Serialize};

use super::Status;

/// What gave a cell its status. `docs/results.md` has a line for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    AsExpected,
    AssumedPresent,
    PassedOnRetry,
    NotAsExpected,
    TimedOut,
    PodsRefused,
    NotReady,
    HookRefused,
    TestsMissing,
    KnownFailure,
    StaleMark,
    Marked,
    MarkedTestFailed,
    Lacking,
    NoProfile,
    SharedCluster,
    NotExercised,
    Unstable,
    NotRun,
    NothingToTest,
    UnusableInput,
    EmptyInput,
    NoNodes,
    NeedsContainer,
    Infrastructure,
}

/// Why something was not tried, or does not count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skip {
    pub rule: Rule,
    pub reason: String,
}

impl Rule {
    pub fn status(self) -> Status {
        match self {
            Self::AsExpected | Self::AssumedPresent => Status::Passed,
            Self::PassedOnRetry => Status::Flaky,
            Self::NotAsExpected
            | Self::TimedOut
            | Self::PodsRefused
            | Self::NotReady
            | Self::HookRefused
            | Self::TestsMissing => Status::Failed,
            Self::KnownFailure => Status::KnownFailure,
            Self::StaleMark => Status::UnexpectedPass,
            Self::Marked
            | Self::MarkedTestFailed
            | Self::Lacking
            | Self::NoProfile
            | Self::SharedCluster
            | Self::NotExercised
            | Self::Unstable
            | Self::NotRun
            | Self::NothingToTest
            | Self::UnusableInput
            | Self::EmptyInput => Status::Skipped,
            Self::NoNodes | Self::NeedsContainer | Self::Infrastructure => Status::Error,
        }
    }

    pub fn skip(self, reason: impl Into<String>) -> Skip {
        Skip { rule: self, reason: reason.into() }
    }

    /// Whether an input that this rule skips as a whole counts as untested, so that the run cannot say that all install.
    pub fn leaves_input_untested(self) -> bool {
        self.status() == Status::Skipped && !matches!(self, Self::Marked | Self::NoProfile | Self::NothingToTest)
    }
}

impl Skip {
    /// Puts `context` and a colon before the reason.
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { reason: format!("{context}: {}", self.reason), ..self }
    }
}
