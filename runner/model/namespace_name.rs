use std::str::FromStr;

use derive_more::{Deref, Display};

use super::{Problem, from_text};

const MAX_LENGTH: usize = 63;

/// A name that every apiserver takes for a Namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, Deref)]
#[deref(forward)]
pub struct NamespaceName(String);

impl FromStr for NamespaceName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if (1..=MAX_LENGTH).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text {
            return Ok(Self(text.to_owned()));
        }
        Err(Problem::new(format!("`{text}` cannot name a namespace"))
            .hint(format!("use up to {MAX_LENGTH} lower-case letters and digits, with `-` only between them")))
    }
}

from_text!(NamespaceName, {"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"});
