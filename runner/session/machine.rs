//! Tells when a user's command failed for something that the machine lacks.

use std::ffi::OsStr;

use crate::{
    host::{Captured, NotStarted},
    model::{Fault, Shortage},
};

/// kubematrix promises these, so their absence is not the test's doing.
const PROMISED: [&str; 2] = ["kubectl", "helm"];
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

fn lack_of(program: &str) -> Fault {
    Fault::unavailable(format!("there is no {program}; put one on PATH, or run `kubematrix fetch` with a network"))
}
