use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    /// It passed after failing.
    Flaky,
    KnownFailure,
    Skipped,
    Failed,
    UnexpectedPass,
    /// The infrastructure's fault. It says nothing about compatibility.
    Error,
}

impl Status {
    /// Whether the thing tested works, if the cell says either way.
    pub fn works(self) -> Option<bool> {
        match self {
            Self::Passed | Self::Flaky | Self::UnexpectedPass => Some(true),
            Self::Failed | Self::KnownFailure => Some(false),
            Self::Skipped | Self::Error => None,
        }
    }

    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Failed | Self::UnexpectedPass | Self::Error)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Passed => "passed",
            Self::Flaky => "flaky",
            Self::KnownFailure => "known failure",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::UnexpectedPass => "unexpected pass",
            Self::Error => "error",
        })
    }
}
