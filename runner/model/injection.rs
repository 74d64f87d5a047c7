//! A fault that `--faults` puts in a controller's way. `Fault` is for trouble that nobody asked for.

use std::{num::NonZero, str::FromStr};

use derive_more::Display;
use lazy_regex::regex_captures;
use serde::{Deserialize, Serialize};

use super::{Problem, from_text, to_text};

/// The likeliest to find a bug comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display(rename_all = "lowercase")]
pub enum InjectionKind {
    Crash,
    Stale,
    Expire,
    Lost,
    Conflict,
    Throttle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum WriteVerb {
    Delete,
    Create,
    Update,
    Patch,
}

/// Displays as its SPEC. For `expire` it names a change that a watch shows, and otherwise a write of the process.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[display("{kind}:{verb}:{resource}:{occurrence}")]
pub struct Injection {
    pub kind: InjectionKind,
    pub verb: WriteVerb,
    /// With any subresource.
    pub resource: String,
    pub occurrence: NonZero<u32>,
}

/// An [`Injection`] as users write it.
#[derive(Debug, Clone)]
pub struct InjectionSpec(pub Injection);

/// One kind, `all` or `none`.
#[derive(Debug, Clone)]
pub struct InjectionKinds(pub Vec<InjectionKind>);

impl InjectionKind {
    pub const ALL: [Self; 6] = [Self::Crash, Self::Conflict, Self::Lost, Self::Throttle, Self::Expire, Self::Stale];
}

impl FromStr for InjectionKind {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        one_of("kind of fault", text, &Self::ALL)
    }
}

impl FromStr for InjectionKinds {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        Ok(Self(match text {
            "all" => InjectionKind::ALL.into(),
            "none" => Vec::new(),
            _ => vec![text.parse()?],
        }))
    }
}

impl FromStr for InjectionSpec {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        use WriteVerb::{Create, Delete, Patch, Update};
        let invalid = || {
            Problem::new(format!("`{text}` is not a fault"))
                .hint("write KIND:VERB:RESOURCE:N, such as crash:delete:statefulsets:1")
        };
        let (_, kind, verb, resource, number) =
            regex_captures!(r"^(\w+):(\w+):([a-z0-9-]+(?:/[a-z]+)?)(?::(\d+))?$", text).ok_or_else(invalid)?;
        let kind = kind.parse()?;
        let verbs: &[WriteVerb] = match kind {
            InjectionKind::Expire => &[Create, Update, Delete],
            InjectionKind::Conflict => &[Update, Patch],
            _ => &[Create, Update, Patch, Delete],
        };
        let occurrence = if number.is_empty() { NonZero::<u32>::MIN } else { number.parse().map_err(|_| invalid())? };
        Ok(Self(Injection {
            kind,
            verb: one_of(&format!("verb for {kind}"), verb, verbs)?,
            resource: resource.to_owned(),
            occurrence,
        }))
    }
}

fn one_of<T: Copy + ToString>(what: &str, text: &str, all: &[T]) -> Result<T, Problem> {
    let found = all.iter().copied().find(|one| one.to_string() == text);
    found.ok_or_else(|| Problem::unknown(what, text, &Vec::from_iter(all.iter().map(T::to_string))))
}

from_text!(InjectionKind, {"enum": InjectionKind::ALL});
to_text!(InjectionKind);
from_text!(InjectionKinds, {"enum": ["all", "none", "crash", "conflict", "lost", "throttle", "expire", "stale"]});
from_text!(InjectionSpec, {"type": "string", "examples": ["crash:delete:statefulsets:1"]});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_reads_as_it_is_shown_and_only_what_can_happen_is_one() {
        let read = |text: &str| text.parse::<InjectionSpec>().map(|spec| spec.0.to_string()).ok();
        assert_eq!(read("conflict:update:widgets/status:12").unwrap(), "conflict:update:widgets/status:12");
        assert_eq!(read("crash:delete:pods").unwrap(), "crash:delete:pods:1");
        for text in [
            "crash",
            "crash:get:pods",
            "conflict:create:pods",
            "expire:patch:pods",
            "crash:delete:pods:0",
            "boom:delete:pods",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
