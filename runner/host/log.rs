//! The last lines of a log, for a report.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use itertools::Itertools;

use crate::secrets;

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 256 << 10;
const TAIL_LINE_CHARS: usize = 400;

/// The last lines of a log file, if it has any.
pub fn log_tail(path: &Path) -> Option<String> {
    read_end(path).map(|text| tail(&text)).filter(|tail| !tail.is_empty())
}

/// Like [`log_tail`], for a process that is still running, so no earlier line can be the cause of its exit.
pub fn live_log_tail(path: &Path) -> Option<String> {
    Some(shown_lines(&read_end(path)?).iter().tail(TAIL_LINES).join("\n")).filter(|tail| !tail.is_empty())
}

fn read_end(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last lines of a log. A Go program prints its usage or its stacks after the cause, so start at the cause.
pub(super) fn tail(log: &str) -> String {
    let lines = shown_lines(log);
    let last = lines.len().saturating_sub(TAIL_LINES);
    let start = lines.iter().rposition(|line| is_cause_of_exit(line)).unwrap_or(last).min(last);
    lines[start..].iter().take(TAIL_LINES).take_while(|line| *line != "Usage:").join("\n")
}

pub fn is_cause_of_exit(line: &str) -> bool {
    let starts = ["panic: ", "fatal error: ", "Error: ", "flag provided"];
    starts.iter().any(|start| line.starts_with(start))
}

/// A log's lines, redacted and shortened, without the blank ones.
fn shown_lines(log: &str) -> Vec<String> {
    let shorten = |line: &str| line.chars().take(TAIL_LINE_CHARS).collect();
    secrets::redact(log).lines().filter(|line| !line.trim().is_empty()).map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_keeps_the_cause_of_a_crash() {
        let stacks = "goroutine\n".repeat(100);
        assert!(tail(&format!("start\npanic: slice bounds\n{stacks}")).starts_with("panic: slice bounds\ngoroutine"));
        assert_eq!(tail(&format!("{stacks}Error: unknown flag\nUsage:\n{stacks}")), "Error: unknown flag");
        assert!(tail(&format!("{stacks}last words\n")).ends_with("goroutine\nlast words"));
    }
}
