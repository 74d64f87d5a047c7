//! Log files: their last lines for a report, and their redaction.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::Path,
    time::SystemTime,
};

use crate::secrets;

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 256 << 10;
const TAIL_LINE_CHARS: usize = 400;
const LARGEST_LOG_BYTES: u64 = 256 << 20;

/// The last lines of a log file, if it has any.
pub fn log_tail(path: &Path) -> Option<String> {
    read_end(path).map(|text| tail(&text)).filter(|tail| !tail.is_empty())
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
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_cause = |line: &&str| {
        ["panic: ", "fatal error: ", "Error: ", "flag provided"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let last = lines.len().saturating_sub(TAIL_LINES);
    let start = lines.iter().rposition(is_cause).map_or(last, |cause| cause.min(last));
    let shown = lines.iter().skip(start).take(TAIL_LINES).take_while(|line| **line != "Usage:");
    shown
        .map(|line| line.chars().take(TAIL_LINE_CHARS).collect::<String>())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Redacts the text files under `dir` that have been written since `since`.
pub fn redact_logs(dir: &Path, since: SystemTime) {
    let is_ours = |about: &fs::Metadata| {
        about.is_file() && about.len() <= LARGEST_LOG_BYTES && about.modified().is_ok_and(|time| time >= since)
    };
    for file in walkdir::WalkDir::new(dir)
        .into_iter()
        .flatten()
        .filter(|file| file.path().symlink_metadata().is_ok_and(|about| is_ours(&about)))
    {
        let Ok(bytes) = fs::read(file.path()) else { continue };
        let text = String::from_utf8_lossy(&bytes);
        let redacted = secrets::redact(&text);
        if redacted != text && !bytes.contains(&0) && fs::write(file.path(), redacted).is_err() {
            let _ = fs::remove_file(file.path());
        }
    }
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
