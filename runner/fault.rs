//! Failures of the infrastructure. They say nothing about compatibility.

use std::{
    error::Error,
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use serde::{Deserialize, Serialize};

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 256 << 10;
const TAIL_LINE_CHARS: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    /// The end of the log of whatever failed.
    pub log: Option<String>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), log: None }
    }

    #[must_use]
    pub fn with_log(self, path: &Path) -> Self {
        Self { log: read_end(path).map(|text| tail(&text)).filter(|tail| !tail.is_empty()), ..self }
    }
}

/// Says what was being done when an error happened.
pub trait Doing<T> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Fault>;
}

impl<T, E: Error> Doing<T> for Result<T, E> {
    fn doing(self, what: impl fmt::Display) -> Result<T, Fault> {
        self.map_err(|error| Fault::new(format!("cannot {what}: {}", causes(&error))))
    }
}

/// An error and its sources on one line, without the repetition that wrappers add.
pub fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn read_end(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last lines of a log. A Go program prints its usage or every stack after the cause, so then they begin there.
pub fn tail(log: &str) -> String {
    let log = crate::secrets::redact(log);
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_cause = |line: &&str| {
        ["panic: ", "fatal error: ", "Error: ", "flag provided"].iter().any(|start| line.starts_with(start))
    };
    let last = lines.len().saturating_sub(TAIL_LINES);
    let start = lines.iter().rposition(is_cause).map_or(last, |cause| cause.min(last));
    let shown = lines.iter().skip(start).take(TAIL_LINES).take_while(|line| **line != "Usage:");
    shown.map(|line| line.chars().take(TAIL_LINE_CHARS).collect::<String>()).collect::<Vec<_>>().join("\n")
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
