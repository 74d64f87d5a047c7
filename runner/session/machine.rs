//! Tells when a user's command failed for something that the machine lacks.

use std::ffi::OsStr;

use crate::{
    host::{Captured, NotStarted},
    model::{Fault, Shortage},
};

const KUBECTL: &str = "kubectl";
/// A shell's exit code for a program that is not there.
const NOT_FOUND: i32 = 127;

pub fn fault_of_start(program: &OsStr, cause: &NotStarted) -> Option<Fault> {
    let cause = match cause {
        NotStarted::Command(cause) => cause,
        NotStarted::Fault(fault) => return Some(fault.clone()),
    };
    let lacks_kubectl = program == KUBECTL && cause.kind() == std::io::ErrorKind::NotFound;
    Shortage::behind(cause).map(Shortage::fault).or_else(|| lacks_kubectl.then(no_kubectl))
}

pub fn fault_of_exit(captured: &Captured) -> Option<Fault> {
    let says_so =
        |line: &str| ["kubectl: not found", "kubectl: command not found"].iter().any(|end| line.ends_with(end));
    let lacks_kubectl =
        captured.status.and_then(|status| status.code()) == Some(NOT_FOUND) && captured.text().lines().any(says_so);
    captured.shortage.map(Shortage::fault).or_else(|| lacks_kubectl.then(no_kubectl))
}

/// kubematrix promises one, so its absence is not the test's doing.
fn no_kubectl() -> Fault {
    Fault::unavailable("there is no kubectl; put one on PATH, or run `kubematrix fetch` with a network")
}
