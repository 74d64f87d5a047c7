use std::{env::consts, fs, path::PathBuf, str::FromStr};

use lazy_regex::regex_is_match;

use crate::model::Problem;

/// What programs are built for, as Go and the Kubernetes downloads name it: `linux-amd64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display("{os}-{arch}")]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

/// Each platform with its directory in a conda channel.
const PLATFORMS: [(Platform, &str); 6] = [
    (Platform { os: "linux", arch: "amd64" }, "linux-64"),
    (Platform { os: "linux", arch: "arm64" }, "linux-aarch64"),
    (Platform { os: "linux", arch: "ppc64le" }, "linux-ppc64le"),
    (Platform { os: "linux", arch: "s390x" }, "linux-s390x"),
    (Platform { os: "darwin", arch: "amd64" }, "osx-64"),
    (Platform { os: "darwin", arch: "arm64" }, "osx-arm64"),
];

impl Platform {
    pub fn current() -> Self {
        let os = if consts::OS == "macos" { "darwin" } else { consts::OS };
        let arch = match consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            other => other,
        };
        Self { os, arch }
    }

    pub fn is_macos(self) -> bool {
        self.os == "darwin"
    }

    /// Whether this is the running machine, and it has no glibc loader where programs look for one. Alpine has none or
    /// musl's there, and NixOS a stub.
    pub(super) fn lacks_glibc_here(self) -> bool {
        let loader = match (self.os, self.arch) {
            _ if self != Self::current() => return false,
            ("linux", "amd64") => "/lib64/ld-linux-x86-64.so.2",
            ("linux", "arm64") => "/lib/ld-linux-aarch64.so.1",
            _ => return false,
        };
        let is_glibc = |target: PathBuf| regex_is_match!(r"/ld-(linux|2\.)[^/]*$", &target.to_string_lossy());
        !fs::canonicalize(loader).is_ok_and(is_glibc)
    }

    pub(super) fn conda_subdir(self) -> Option<&'static str> {
        PLATFORMS.into_iter().find_map(|(platform, subdir)| (platform == self).then_some(subdir))
    }
}

impl FromStr for Platform {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let all = PLATFORMS.map(|(platform, _)| platform);
        all.into_iter()
            .find(|platform| platform.to_string() == text)
            .ok_or_else(|| Problem::unknown("platform", text, &all.map(|platform| platform.to_string())))
    }
}
