//! Tells when a user's command failed for something that the machine lacks, and guesses at it from the command's words.

use std::ffi::OsStr;

use crate::{
    host::{Captured, NotStarted},
    model::{Fault, Shortage},
};

/// kubematrix promises these, so their absence is not the test's doing.
const PROMISED: [&str; 3] = ["kubectl", "helm", "chainsaw"];
/// Each hint, with the words for its cause that libc, shells and the usual clients have, in lower case.
const HINTS: [(&str, &[&str]); 5] = [
    (
        "if the machine ran out of file descriptors, raise `ulimit -Hn`, or lower --parallel and --jobs",
        &["too many open files"],
    ),
    (
        "if the machine ran out of memory or processes, lower --parallel and --jobs",
        &["cannot allocate memory", "out of memory", "cannot fork", "fork: re", "failed to create new os thread"],
    ),
    (
        "if it expects to be in a Pod, give its `start` step a `serviceAccount` and `inCluster: true`, or let it read KUBECONFIG",
        &[
            "in-cluster",
            "readenvironmentvariable(notpresent)",
            "service host/port is not set",
            "/var/run/secrets/kubernetes.io",
        ],
    ),
    (
        "the versions run side by side, so if a fixed port is taken, use a free one from `ports`",
        &["address already in use"],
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
    let lacking = PROMISED
        .into_iter()
        .find(|name| program == *name && cause.kind() == std::io::ErrorKind::NotFound);
    Shortage::behind(cause).map(Shortage::fault).or_else(|| lacking.map(lack_of))
}

pub fn fault_of_exit(captured: &Captured) -> Option<Fault> {
    let is_lacking = |name: &&str| {
        let ends = [format!("{name}: not found"), format!("{name}: command not found")];
        captured.status.and_then(|status| status.code()) == Some(NOT_FOUND)
            && captured.text().lines().any(|line| ends.iter().any(|end| line.ends_with(end)))
    };
    captured
        .shortage
        .map(Shortage::fault)
        .or_else(|| PROMISED.into_iter().find(is_lacking).map(lack_of))
}

pub(super) fn hint_from(output: &str) -> Option<String> {
    let output = output.to_lowercase();
    HINTS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| output.contains(sign)))
        .map(|(hint, _)| (*hint).to_owned())
}

pub fn lack_of(program: &str) -> Fault {
    Fault::unavailable(format!("there is no {program}; put one on PATH, or run `kubematrix fetch` with a network"))
}
