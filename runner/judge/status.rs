use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum Status {
    Passed,
    /// The test passed after failing.
    Flaky,
    #[display("known failure")]
    KnownFailure,
    Skipped,
    Failed,
    #[display("unexpected pass")]
    UnexpectedPass,
    /// The infrastructure's fault, which says nothing about compatibility.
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
