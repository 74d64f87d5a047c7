//! What two versions answered differently.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub from: String,
    pub to: String,
    /// How many pairs of answers, or of kinds, were compared.
    pub compared: usize,
    pub changes: Vec<Change>,
    pub verdicts: Vec<VerdictChange>,
}

/// One difference, in however many answers it was seen.
#[derive(Debug, Serialize)]
pub struct Change {
    pub change: Direction,
    pub subject: Aspect,
    /// A field's path, with `[]` for any item of a list; or an API.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub count: usize,
    pub kinds: Vec<String>,
    /// The first place where it was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Removed,
    Added,
    Changed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    Api,
    /// One that a command or a process made.
    Call,
    Status,
    Warning,
    Field,
}

/// A test that works on one of the two versions only.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerdictChange {
    pub suite: String,
    pub test: String,
    pub worked_before: bool,
    /// That of the failure.
    pub message: String,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.verdicts.is_empty()
    }
}

impl Direction {
    pub(super) fn of<T>(before: Option<&T>, after: Option<&T>) -> Self {
        match (before, after) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Changed,
        }
    }
}
