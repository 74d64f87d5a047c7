use std::{fmt, sync::Arc};

use derive_more::Display;

/// Where a step or an object is written.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("{file}:{line}")]
pub struct Place {
    pub file: Arc<str>,
    /// From 1, or 0 for the file as a whole.
    pub line: usize,
}

impl Place {
    pub fn whole(file: impl fmt::Display) -> Self {
        Self { file: file.to_string().into(), line: 0 }
    }
}
