use std::str::FromStr;

use derive_more::Display;

use super::{Problem, from_text, to_text};

/// A Kubernetes minor release: `Minor(30)` is 1.30.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("1.{_0}")]
pub struct Minor(pub u16);

/// An exact Kubernetes release, such as 1.30.3.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{minor}.{patch}")]
pub struct Version {
    pub minor: Minor,
    pub patch: u16,
}

/// A version as a user names it: `1.30`, `v1.30`, `1.30.x`, `1.30.3` or `v1.30.3+k3s1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub enum VersionSpec {
    Minor(Minor),
    Exact(Version),
}

/// A version as a server reports it, without the `v`: `1.30.3`, or `1.30.3+k3s1` from a distribution.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{release}{suffix}")]
pub struct ServerVersion {
    pub release: Version,
    suffix: String,
}

impl Minor {
    /// The oldest release whose flags and APIs the runner knows.
    pub const OLDEST: Self = Self(17);
    /// The newest minor that is known to exist without asking a download source.
    pub const NEWEST_KNOWN: Self = Self(37);
}

impl Version {
    pub const fn new(minor: u16, patch: u16) -> Self {
        Self { minor: Minor(minor), patch }
    }

    pub fn before(self, minor: u16) -> bool {
        self.minor < Minor(minor)
    }
}

impl VersionSpec {
    pub fn first(self) -> Version {
        match self {
            Self::Minor(minor) => Version { minor, patch: 0 },
            Self::Exact(version) => version,
        }
    }

    pub fn last(self) -> Version {
        match self {
            Self::Minor(minor) => Version { minor, patch: u16::MAX },
            Self::Exact(version) => version,
        }
    }

    pub fn matches(self, version: Version) -> bool {
        (self.first()..=self.last()).contains(&version)
    }
}

impl FromStr for VersionSpec {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bare = text.trim().trim_start_matches(['v', 'V']);
        let (numbers, build) = bare.split_once('+').unwrap_or((bare, ""));
        let parts: Vec<&str> = numbers.split('.').collect();
        let spec = || match parts[..] {
            _ if !build.chars().all(|c| c.is_ascii_alphanumeric() || c == '.') => None,
            ["1", minor] | ["1", minor, "x" | "X" | "*"] => Some(Self::Minor(Minor(minor.parse().ok()?))),
            ["1", minor, patch] => Some(Self::Exact(Version::new(minor.parse().ok()?, patch.parse().ok()?))),
            _ => None,
        };
        spec().ok_or_else(|| {
            Problem::new(format!("`{text}` is not a Kubernetes version"))
                .hint("write a minor such as 1.30, or a patch release such as 1.30.3")
        })
    }
}

impl FromStr for Version {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.parse()? {
            VersionSpec::Exact(version) => Ok(version),
            VersionSpec::Minor(_) => Err(Problem::new(format!("`{text}` has no patch number"))),
        }
    }
}

impl FromStr for ServerVersion {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (release, suffix) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        Ok(Self { release: release.parse()?, suffix: suffix.to_owned() })
    }
}

impl From<Version> for ServerVersion {
    fn from(release: Version) -> Self {
        Self { release, suffix: String::new() }
    }
}

from_text!(Version, {"type": "string", "examples": ["1.34.3"]});
from_text!(VersionSpec, {"type": ["string", "number"], "examples": ["1.34", "1.34.3"]});
from_text!(ServerVersion, {"type": "string"});
to_text!(Version);
to_text!(ServerVersion);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_versions_as_people_type_them() {
        for text in ["1.30", "v1.30", "1.30.x", " 1.30 "] {
            assert_eq!(text.parse(), Ok(VersionSpec::Minor(Minor(30))), "{text}");
        }
        assert_eq!("v1.30.3+k3s1".parse(), Ok(VersionSpec::Exact(Version::new(30, 3))));
        for text in ["", "1", "30", "2.0", "1.30.3.1", "1.x", "1.31.0-alpha.1", "1.30.3+a 1.31"] {
            assert!(text.parse::<VersionSpec>().is_err(), "{text}");
        }
    }
}
