//! Wording and symbols that all reports share.

use crate::results::Status;

pub(super) fn symbol(status: Status) -> &'static str {
    match status {
        Status::Passed => "✓",
        Status::KnownFailure => "✗",
        Status::Skipped => "–",
        Status::Failed => "✗!",
        Status::UnexpectedPass => "✓!",
        Status::Error => "?",
    }
}

pub(super) fn meaning(status: Status) -> &'static str {
    match status {
        Status::Passed => "works",
        Status::KnownFailure => "does not work, as expected",
        Status::Skipped => "skipped",
        Status::Failed => "does not work, unexpectedly",
        Status::UnexpectedPass => "works, unexpectedly",
        Status::Error => "unknown, because the infrastructure failed",
    }
}

/// "1 test" or "2 tests".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows control characters as escapes: a terminal would obey them, and XML cannot hold them.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\u{fffe}' | '\u{ffff}' => shown.extend(character.escape_unicode()),
            _ if character.is_control() => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

pub(super) fn one_line(text: &str) -> String {
    printable(text).trim().replace(['\n', '\t'], " ")
}
