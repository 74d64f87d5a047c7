//! The server's answers to a test, which `diff` and `bisect` compare.

use crate::{api::Call, model::Column};

#[derive(Debug, Clone)]
pub struct Observation {
    /// The step or the object that the call was for, which is the same on every version.
    pub source: String,
    pub call: Call,
}

/// The answers that one test got.
#[derive(Debug, Clone)]
pub struct Transcript {
    pub column: Column,
    pub suite: String,
    pub test: String,
    pub observations: Vec<Observation>,
}
