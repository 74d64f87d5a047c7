//! Tells when a user's command failed for something that the machine lacks.

use std::ffi::OsStr;

use crate::{
    host::{Captured, NotStarted},
    model::{Fault, Shortage},
};

/// kubematrix promises these, so their absence is not the test's doing.
const PROMISED: [&str; 3] = ["kubectl", "helm", "chainsaw"];
/// How client-go, controller-runtime, kube-rs and the Python client say that they are not in a Pod.
const NOT_IN_POD: [&str; 5] = [
    "unable to load in-cluster configuration",
    "not running in-cluster",
    "ReadEnvironmentVariable(NotPresent)",
    "Service host/port is not set",
    "/var/run/secrets/kubernetes.io/serviceaccount",
];
/// A Go program logs a few frames of its stack after the cause.
const LAST_WORDS_LINES: usize = 8;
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

/// For a started process that has ended, by the end of its log.
pub(super) fn fault_in_last_words(log: &str) -> Option<Fault> {
    let last: Vec<&str> = log.lines().rev().take(LAST_WORDS_LINES).collect();
    let says = |words: &[&str]| last.iter().any(|line| words.iter().any(|words| line.contains(words)));
    if says(&NOT_IN_POD) {
        let remedy = "give its `start` step a `serviceAccount` and `inCluster: true`, or let it read KUBECONFIG";
        return Some(Fault::unavailable("it expects to be in a Pod").remedy(remedy));
    }
    let remedy = "the versions run side by side, so give it a free one from `ports`";
    says(&["address already in use", "Address already in use"])
        .then(|| Fault::unavailable("a port that it wants is taken").remedy(remedy))
}

fn lack_of(program: &str) -> Fault {
    Fault::unavailable(format!("there is no {program}; put one on PATH, or run `kubematrix fetch` with a network"))
}
