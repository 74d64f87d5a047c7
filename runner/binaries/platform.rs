use std::env::consts;

/// The operating system, as Go and the Kubernetes downloads name it.
pub fn os() -> &'static str {
    match consts::OS {
        "macos" => "darwin",
        other => other,
    }
}

pub fn arch() -> &'static str {
    match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

/// Such as `linux-amd64`.
pub fn name() -> String {
    format!("{}-{}", os(), arch())
}
