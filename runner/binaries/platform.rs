use std::{env::consts, str::FromStr};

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
