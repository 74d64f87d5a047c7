//! What two versions answered differently, and the search for the versions between which that began. No I/O.

mod answers;
mod apis;
mod bisect;
mod ignore;
mod mask;

pub use answers::compare_answers;
pub use apis::compare_apis;
pub use bisect::{Boundary, Failing, Search, Verdict};
pub use ignore::Ignore;
use serde::Serialize;

use crate::{
    api::{Request, Response},
    results::{Cell, Column},
};

/// One answer of a server.
#[derive(Debug, Clone)]
pub struct Observation {
    /// The step or the object that it was for.
    pub source: String,
    pub request: Request,
    pub response: Response,
}

/// The answers that one test got.
#[derive(Debug)]
pub struct Transcript {
    pub column: Column,
    pub suite: String,
    pub test: String,
    pub observations: Vec<Observation>,
}

/// All that was seen on one version.
pub struct Side {
    pub column: Column,
    pub cells: Vec<Cell>,
    pub transcripts: Vec<Transcript>,
}

#[derive(Debug, Serialize)]
pub struct Diff {
    pub from: String,
    pub to: String,
    /// How many pairs of answers, or of kinds, were compared.
    pub compared: usize,
    pub changes: Vec<Change>,
    pub verdicts: Vec<Turn>,
}

/// One difference, in however many answers it was seen.
#[derive(Debug, Serialize)]
pub struct Change {
    pub change: Direction,
    pub subject: Subject,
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
pub enum Subject {
    Api,
    Status,
    Warning,
    Field,
}

/// A test that works on one of the two versions only.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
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
    fn of<T>(before: Option<&T>, after: Option<&T>) -> Self {
        match (before, after) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Changed,
        }
    }
}
