use std::{fmt, ops::Deref, str::FromStr};

use super::{Problem, from_text};

const LONGEST: usize = 63;

/// A name that every apiserver takes for a Namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NamespaceName(String);

impl FromStr for NamespaceName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if (1..=LONGEST).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text {
            return Ok(Self(text.to_owned()));
        }
        Err(Problem::new(format!("`{text}` cannot name a namespace"))
            .hint(format!("use up to {LONGEST} lower-case letters and digits, with `-` only between them")))
    }
}

impl Deref for NamespaceName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NamespaceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

from_text!(NamespaceName, {"type": "string"});
