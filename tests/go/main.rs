//! Real Go tools, through kubematrix: controller-runtime, envtest, Ginkgo, gotestsum, Chainsaw and etcd. `.ci/go` builds them.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod chainsaw;
mod etcd;
mod faults;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/mirror.rs"]
mod mirror;
mod operator;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/project.rs"]
mod project;

const OLD: &str = "1.21.2";
const NEW: &str = "1.34.3";
const BOTH: &str = "1.21.2,1.34.3";

/// Each cell as `TEST: STATUS`, for one version.
fn verdicts(project: &project::Project, version: &str) -> Vec<String> {
    let cells = project.cells().into_iter().filter(|cell| cell.version == version);
    cells.map(|cell| format!("{}: {}", cell.test, cell.status)).collect()
}

fn installed(program: &str) -> std::path::PathBuf {
    which::which(program).unwrap_or_else(|_| panic!("{program} is not on PATH; run these tests with .ci/go"))
}

fn edit(project: &project::Project, file: &str, old: &str, new: &str) {
    let text = project.read(file);
    assert!(text.contains(old), "{file} lacks `{old}`:\n{text}");
    project.write(file, text.replace(old, new));
}
