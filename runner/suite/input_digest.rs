use std::hash::Hash;

use crate::model::Digest;

/// All that decides what a test or a setup does on a given cluster.
#[derive(Debug, Clone, Copy)]
pub struct InputDigest {
    pub content: Digest,
    /// The digest of where the steps are written, which only a failure shows.
    pub places: Digest,
}

impl InputDigest {
    pub fn of(content: impl Hash) -> Self {
        Self { content: Digest::of(content), places: Digest::of(()) }
    }

    /// Combines `parts`. Gives `None` if any part is `None`.
    pub fn all(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let pair = |part: Option<Self>| part.map(|part| (part.content, part.places));
        let (contents, places): (Vec<_>, Vec<_>) = parts.into_iter().map(pair).collect::<Option<_>>()?;
        Some(Self { content: Digest::of(contents), places: Digest::of(places) })
    }
}
