//! The last lines of a log, for a report.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use crate::secrets;

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 256 << 10;
const TAIL_LINE_CHARS: usize = 400;

/// The last lines of a log file, if it has any.
pub fn log_tail(path: &Path) -> Option<String> {
    read_end(path).map(|text| tail(&text)).filter(|tail| !tail.is_empty())
}

/// The same for a process that is still running, where no earlier line is the cause of its end.
pub fn live_log_tail(path: &Path) -> Option<String> {
    let log = secrets::redact(&read_end(path)?);
    let lines = filled_lines(&log);
    Some(joined(lines.iter().skip(lines.len().saturating_sub(TAIL_LINES)))).filter(|tail| !tail.is_empty())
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
    let log = secrets::redact(log);
    let lines = filled_lines(&log);
    let last = lines.len().saturating_sub(TAIL_LINES);
    let start = lines
        .iter()
        .rposition(|line| is_cause_of_exit(line))
        .map_or(last, |cause| cause.min(last));
    joined(lines.iter().skip(start).take(TAIL_LINES).take_while(|line| **line != "Usage:"))
}

pub fn is_cause_of_exit(line: &str) -> bool {
    ["panic: ", "fatal error: ", "Error: ", "flag provided"]
        .iter()
        .any(|start| line.starts_with(start))
}

fn filled_lines(log: &str) -> Vec<&str> {
    log.lines().filter(|line| !line.trim().is_empty()).collect()
}

fn joined<'a>(lines: impl Iterator<Item = &'a &'a str>) -> String {
    lines
        .map(|line| line.chars().take(TAIL_LINE_CHARS).collect::<String>())
        .collect::<Vec<_>>()
        .join("\n")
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
