use std::str::FromStr;

use derive_more::Display;
use lazy_regex::{regex_captures, regex_find};

use super::{Problem, from_text, to_text};

/// A Kubernetes minor release: `Minor(30)` is 1.30.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("1.{_0}")]
pub struct Minor(pub u16);

/// An exact Kubernetes release, such as 1.30.3 or 1.38.0-beta.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{minor}.{patch}{stage}")]
pub struct Version {
    pub minor: Minor,
    pub patch: u16,
    stage: Stage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
enum Stage {
    #[display("-alpha.{_0}")]
    Alpha(u16),
    #[display("-beta.{_0}")]
    Beta(u16),
    #[display("-rc.{_0}")]
    Candidate(u16),
    #[display("")]
    Stable,
}

/// A version as a user names it: `1.30`, `v1.30`, `1.30.x`, `1.30.3`, `v1.30.3+k3s1`, `1.38.0-rc.1` or `next`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub enum VersionSpec {
    Minor(Minor),
    Exact(Version),
    /// The newest pre-release of the coming minor.
    #[display("next")]
    Next,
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
        Self { minor: Minor(minor), patch, stage: Stage::Stable }
    }

    pub fn is_prerelease(self) -> bool {
        self.stage != Stage::Stable
    }

    pub fn before(self, minor: u16) -> bool {
        self.minor < Minor(minor)
    }
}

impl VersionSpec {
    /// The first and the last version that it covers. A release covers its pre-releases, which already behave like it.
    /// `None` for `next`, which only a source can tell.
    pub fn span(self) -> Option<(Version, Version)> {
        let earliest = |version| Version { stage: Stage::Alpha(0), ..version };
        match self {
            Self::Minor(Minor(minor)) => Some((earliest(Version::new(minor, 0)), Version::new(minor, u16::MAX))),
            Self::Exact(version) if version.is_prerelease() => Some((version, version)),
            Self::Exact(version) => Some((earliest(version), version)),
            Self::Next => None,
        }
    }

    pub fn minor(self) -> Option<Minor> {
        self.span().map(|(first, _)| first.minor)
    }

    pub fn matches(self, version: Version) -> bool {
        self.span()
            .map_or(version.is_prerelease(), |(first, last)| (first..=last).contains(&version))
    }
}

impl FromStr for VersionSpec {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let spec = || {
            let (_, minor, patch, stage, number) = regex_captures!(
                r"^[vV]*1\.(\d+)(?:\.[xX*]|\.(\d+)(?:-(alpha|beta|rc)\.(\d+))?)?(?:\+[A-Za-z0-9.]*)?$",
                text.trim()
            )?;
            let minor = Minor(minor.parse().ok()?);
            let stage = match stage {
                _ if patch.is_empty() => return Some(Self::Minor(minor)),
                "alpha" => Stage::Alpha(number.parse().ok()?),
                "beta" => Stage::Beta(number.parse().ok()?),
                "rc" => Stage::Candidate(number.parse().ok()?),
                _ => Stage::Stable,
            };
            Some(Self::Exact(Version { minor, patch: patch.parse().ok()?, stage }))
        };
        spec().or((text.trim() == "next").then_some(Self::Next)).ok_or_else(|| {
            Problem::new(format!("`{text}` is not a Kubernetes version"))
                .hint("write a minor such as 1.30, a release such as 1.30.3 or 1.38.0-beta.0, or next")
        })
    }
}

impl FromStr for Version {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.parse()? {
            VersionSpec::Exact(version) => Ok(version),
            VersionSpec::Minor(_) | VersionSpec::Next => Err(Problem::new(format!("`{text}` has no patch number"))),
        }
    }
}

impl FromStr for ServerVersion {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let release = regex_find!(r"^[^+-]*(-(alpha|beta|rc)\.\d+)?", text).unwrap_or_default();
        let (release, suffix) = text.split_at(release.len());
        Ok(Self { release: release.parse()?, suffix: suffix.to_owned() })
    }
}

impl From<Version> for ServerVersion {
    fn from(release: Version) -> Self {
        Self { release, suffix: String::new() }
    }
}

from_text!(Version, {"type": "string", "examples": ["1.34.3"]});
from_text!(VersionSpec, {"type": ["string", "number"], "examples": ["1.34", "1.34.3", "next"]});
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
        for text in ["", "1", "30", "2.0", "1.30.3.1", "1.x", "1.31-rc.1", "1.31.0-rc", "1.31.0-0", "1.30.3+a 1.31"] {
            assert!(text.parse::<VersionSpec>().is_err(), "{text}");
        }
    }

    #[test]
    fn prereleases_sort_before_their_release_and_keep_their_text() {
        let texts = ["1.37.9", "1.38.0-alpha.2", "1.38.0-alpha.10", "1.38.0-beta.0", "1.38.0-rc.1", "1.38.0", "1.38.1"];
        let versions = texts.map(|text| text.parse::<Version>().unwrap());
        assert!(versions.is_sorted_by(|a, b| a < b));
        assert_eq!(versions.map(|version| version.to_string()), texts);
    }

    #[test]
    fn a_vendors_suffix_is_no_prerelease() {
        for (text, release) in [
            ("v1.30.3-eks-a1b2", "1.30.3"),
            ("v1.30.3-gke.1200", "1.30.3"),
            ("v1.38.0-rc.0+k3s1", "1.38.0-rc.0"),
            ("v1.38.0-alpha.1.234+abc", "1.38.0-alpha.1"),
        ] {
            let version: ServerVersion = text.parse().unwrap();
            assert_eq!((version.release.to_string(), format!("v{version}")), (release.into(), text.into()));
        }
    }
}
