//! Other programs, run for their output. Their failure is a fault that names the command.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;
use tokio::process::Command;

use super::{Captured, Instant, Process, describe_exit, log::tail};
use crate::model::{Fault, FaultContext, FaultKind};

/// Makes a Go program collect garbage a quarter as often. That spares helm a third of its CPU time, and a server a
/// tenth.
pub const REDUCED_GO_GC: (&str, &str) = ("GOGC", "400");

/// The first program of that name on PATH.
pub fn find_program(name: &str) -> Option<PathBuf> {
    which::which(name).ok().and_then(|path| std::path::absolute(path).ok())
}

/// Quotes a path for a flag of kubectl or helm that takes a list, which they read as CSV.
pub fn csv_quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('"', "\"\""))
}

/// Gives what the command prints.
pub async fn run_tool(command: &mut Command, limit: Duration) -> Result<String, Fault> {
    let captured = run_captured(command, limit).await?;
    require_tool_success(command, &captured)?;
    if captured.truncated {
        return Err(Fault::bad_reply(format!("`{}` printed more than 16 MiB", short_name(command))));
    }
    Ok(String::from_utf8_lossy(&captured.stdout).into_owned())
}

/// Keeps all that the command prints in `log`.
pub async fn run_logged(command: &mut Command, limit: Duration, log: &Path) -> Result<(), Fault> {
    let captured = run_captured(command, limit).await?;
    std::fs::write(log, [&captured.stdout[..], &captured.stderr].concat())
        .doing(format_args!("write {}", log.display()))?;
    require_tool_success(command, &captured)
}

/// Fails only if the command cannot be started.
pub async fn run_captured(command: &mut Command, limit: Duration) -> Result<Captured, Fault> {
    let captured = Process::capture(command, Instant::now() + limit).await;
    captured.doing(format_args!("run `{}`", short_name(command)))
}

/// A fault, unless the command succeeded.
pub fn require_tool_success(command: &Command, captured: &Captured) -> Result<(), Fault> {
    if captured.status.is_some_and(|status| status.success()) {
        return Ok(());
    }
    if let Some(shortage) = captured.shortage {
        return Err(shortage.fault().context(format_args!("`{}` failed", short_name(command))));
    }
    let errors = String::from_utf8_lossy(&captured.stderr);
    let cause = failure_line(&errors).map(|line| format!(": {line}")).unwrap_or_default();
    let how = captured.status.map_or_else(|| "did not end in time".to_owned(), describe_exit);
    let log = (errors.trim().contains('\n')).then(|| tail(&errors));
    let kind = match captured.status {
        None => FaultKind::Timeout,
        // 128 is git's code for any error, and stands for no signal.
        Some(status) if captured.is_complete() || status.code() == Some(128) => FaultKind::Exited,
        Some(_) => FaultKind::Killed,
    };
    Err(Fault::new(kind, format!("`{}` {how}{cause}", short_name(command))).with_log(log))
}

/// The line in which a program says what went wrong.
pub fn failure_line(errors: &str) -> Option<&str> {
    let mut lines = errors.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_error = |line: &&str| ["ERROR:", "Error", "error"].iter().any(|start| line.starts_with(start));
    lines.clone().find(is_error).or(lines.next_back())
}

/// The program and its words up to the first flag.
fn short_name(command: &Command) -> String {
    let command = command.as_std();
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    words.take_while(|word| !word.starts_with('-')).join(" ")
}
