//! What two versions answered differently.

use serde::Serialize;

use super::observe::Side;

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
    /// The first place where the change was seen.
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
    /// An API call that a command or a process made.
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
    /// The failure's message.
    pub message: String,
}

impl Diff {
    pub(super) fn new(from: &Side, to: &Side, compared: usize, changes: Vec<Change>) -> Self {
        let [from, to] = [from, to].map(|side| side.column.version.to_string());
        Self { from, to, compared, changes, verdicts: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.verdicts.is_empty()
    }
}

impl Change {
    pub(super) fn new(subject: Aspect, path: String, before: Option<String>, after: Option<String>) -> Self {
        let change = match (&before, &after) {
            (None, _) => Direction::Added,
            (_, None) => Direction::Removed,
            _ => Direction::Changed,
        };
        Self { change, subject, path, before, after, count: 1, kinds: Vec::new(), example: None }
    }

    /// Whether `before` and `after` are messages, and not the values of a field.
    pub fn is_message(&self) -> bool {
        self.subject != Aspect::Field || self.path == "message"
    }
}
