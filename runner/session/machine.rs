//! Tells when a user's command failed because of the machine, or suggests so from the command's output.

use std::{ffi::OsStr, io::ErrorKind};

use crate::{
    host::{Captured, NotStarted},
    model::{Fault, Shortage},
};

/// The programs that kubematrix provides, whose absence is not the test's fault.
const PROVIDED: [&str; 3] = ["kubectl", "helm", "chainsaw"];
/// Each hint, with the lower-case phrases in which libc, shells and the usual clients report its cause.
const HINTS: [(&str, &[&str]); 6] = [
    (
        "if the machine ran out of file descriptors, raise `ulimit -Hn`, or lower --parallel and --jobs",
        &["too many open files"],
    ),
    (
        "if the machine ran out of memory or processes, lower --parallel and --jobs",
        &["cannot allocate memory", "out of memory", "cannot fork", "fork: re", "failed to create new os thread"],
    ),
    (
        "if it expects to be in a Pod, give its `start` step a `deployment`, or a `serviceAccount` and `inCluster: true`, or let it read KUBECONFIG",
        &[
            "in-cluster",
            "readenvironmentvariable(notpresent)",
            "service host/port is not set",
            "/var/run/secrets/kubernetes.io",
        ],
    ),
    (
        "the versions run side by side, so if a fixed port is taken, give its `start` step a `deployment`, or use a free one from `ports`",
        &["address already in use"],
    ),
    (
        "a process with a `deployment` reaches only the apiserver, so if it downloads what it needs, do that in `build`",
        &["network is unreachable"],
    ),
    ("if envtest's servers were too slow to start, lower --jobs", &["failed to start the controlplane"]),
];
/// A shell's exit code for a program that is not there.
const NOT_FOUND: i32 = 127;

pub fn fault_of_start(program: &OsStr, cause: &NotStarted) -> Option<Fault> {
    let cause = match cause {
        NotStarted::Command(cause) => cause,
        NotStarted::Fault(fault) => return Some(fault.clone()),
    };
    let missing = PROVIDED.into_iter().find(|name| program == *name && cause.kind() == ErrorKind::NotFound);
    Shortage::from_error(cause).map(Shortage::fault).or_else(|| missing.map(missing_program))
}

pub fn fault_of_exit(captured: &Captured) -> Option<Fault> {
    let is_missing = |name: &&str| {
        let ends = [format!("{name}: not found"), format!("{name}: command not found")];
        captured.status.and_then(|status| status.code()) == Some(NOT_FOUND)
            && captured.text().lines().any(|line| ends.iter().any(|end| line.ends_with(end)))
    };
    let shortage = captured.shortage.map(Shortage::fault);
    shortage.or_else(|| PROVIDED.into_iter().find(is_missing).map(missing_program))
}

pub(super) fn hint_from(output: &str) -> Option<String> {
    let output = output.to_lowercase();
    let (hint, _) = HINTS.into_iter().find(|(_, signs)| signs.iter().any(|sign| output.contains(sign)))?;
    Some(hint.to_owned())
}

pub fn missing_program(program: &str) -> Fault {
    Fault::unavailable(format!("there is no {program}; put one on PATH, or run `kubematrix fetch` with a network"))
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

    use nix::errno::Errno;

    use super::*;

    #[test]
    fn only_a_shortage_or_a_missing_tool_of_ours_is_a_fault() {
        let start = |name: &str, errno: Errno| fault_of_start(name.as_ref(), &NotStarted::Command(errno.into()));
        assert_eq!(start("helm", Errno::ENOENT), Some(missing_program("helm")));
        assert_eq!(start("make", Errno::EMFILE), Some(Shortage::OpenFiles.fault()));
        assert_eq!([start("make", Errno::ENOENT), start("helm", Errno::EACCES)], [None, None]);
        let exit = |code: i32, stderr: &str, shortage| {
            let status = Some(ExitStatus::from_raw(code << 8));
            fault_of_exit(&Captured { status, stdout: Vec::new(), stderr: stderr.into(), truncated: false, shortage })
        };
        assert_eq!(exit(127, "sh: 1: kubectl: not found", None), Some(missing_program("kubectl")));
        assert_eq!(exit(127, "bash: helm: command not found", None), Some(missing_program("helm")));
        assert_eq!(exit(1, "", Some(Shortage::Memory)), Some(Shortage::Memory.fault()));
        assert_eq!([exit(1, "kubectl: not found", None), exit(127, "jq: not found", None)], [None, None]);
    }

    #[test]
    fn output_gives_a_hint_in_any_case() {
        assert!(hint_from("accept: Too many open files").unwrap().contains("ulimit"));
        assert_eq!(hint_from("connection refused"), None);
    }
}
