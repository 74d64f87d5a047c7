use std::str::FromStr;

use regex::Regex;

use crate::model::{Problem, from_text};

/// `PATH` or `KIND:PATH`, in which `*` stands for anything. A rule covers what is below the path too.
#[derive(Debug, Clone)]
pub struct Ignore {
    kind: Option<String>,
    path: Regex,
}

impl Ignore {
    pub fn covers(&self, kind: &str, path: &str) -> bool {
        self.kind.as_ref().is_none_or(|own| own == kind) && self.path.is_match(path)
    }
}

impl FromStr for Ignore {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let kind = text.split_once(':').filter(|(kind, _)| kind.chars().all(char::is_alphanumeric));
        let path = kind.map_or(text, |(_, path)| path).trim_start_matches('.');
        let pattern = Regex::new(&format!(r"^{}($|[.\[])", regex::escape(path).replace(r"\*", ".*")));
        let Some(path) = pattern.ok().filter(|_| !path.is_empty()) else {
            let hint = "write a path as diff prints it, or KIND:PATH";
            return Err(Problem::new(format!("`{text}` is not a rule")).hint(hint));
        };
        Ok(Self { kind: kind.map(|(kind, _)| kind.to_owned()), path })
    }
}

from_text!(Ignore, {"type": "string", "examples": ["metadata.managedFields", "Service:spec.ipFamil*"]});
