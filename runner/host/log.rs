//! Log files: their last lines for a report, and their redaction.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use memchr::memmem;
use tempfile::NamedTempFile;

use crate::secrets;

const TAIL_LINES: usize = 15;
const TAIL_BYTES: u64 = 256 << 10;
const TAIL_LINE_CHARS: usize = 400;
const CHUNK_BYTES: u64 = if cfg!(test) { 100 } else { 16 << 20 };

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

/// Redacts the files under `dir` that have been written since `since`. One that cannot be redacted is removed.
pub fn redact_logs(dir: &Path, since: SystemTime) {
    let since = since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
    for file in walkdir::WalkDir::new(dir).into_iter().flatten() {
        // Not the time of modification, which a copy may keep.
        let is_new = file
            .path()
            .symlink_metadata()
            .is_ok_and(|about| about.is_file() && about.ctime() >= since);
        if is_new && redact_file(file.path(), dir).is_err() {
            let _ = fs::remove_file(file.path());
        }
    }
}

/// `dir` is where the new file is written first.
fn redact_file(path: &Path, dir: &Path) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    let mut redacted = None;
    let mut unchanged = 0;
    while let Some(chunk) = next_chunk(&mut reader)? {
        match (secrets::redact_bytes(&chunk), &mut redacted) {
            (Cow::Borrowed(_), None) => unchanged += chunk.len() as u64,
            (bytes, None) => {
                let file = redacted.insert(NamedTempFile::new_in(dir)?);
                io::copy(&mut File::open(path)?.take(unchanged), file)?;
                file.write_all(&bytes)?;
            }
            (bytes, Some(file)) => file.write_all(&bytes)?,
        }
    }
    let Some(file) = redacted else { return Ok(()) };
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    Ok(file.persist(path).map(drop)?)
}

/// It ends with a line, and not inside a PEM block, unless that would double its size.
fn next_chunk(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    reader.take(CHUNK_BYTES).read_to_end(&mut chunk)?;
    let mut rest = reader.take(CHUNK_BYTES);
    rest.read_until(b'\n', &mut chunk)?;
    if memmem::rfind(&chunk, b"-----BEGIN") > memmem::rfind(&chunk, b"-----END") {
        let mut line = chunk.len();
        while rest.read_until(b'\n', &mut chunk)? > 0 && memmem::find(&chunk[line..], b"-----END").is_none() {
            line = chunk.len();
        }
    }
    Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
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

    #[test]
    fn a_secret_is_hidden_wherever_a_chunk_ends() {
        secrets::learn("across-chunks");
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("a.log");
        for before in (0..2 * CHUNK_BYTES as usize).map(|count| ".\n".repeat(count)) {
            let key = "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----";
            fs::write(&log, format!("{before}across-chunks\n{before}{key}\n{before}")).unwrap();
            redact_logs(dir.path(), UNIX_EPOCH);
            assert_eq!(fs::read_to_string(&log).unwrap(), format!("{before}[hidden]\n{before}[hidden]\n{before}"));
        }
    }
}
