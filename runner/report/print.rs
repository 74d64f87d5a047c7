//! Standard output and standard error. Unlike `println!`, these let a reader such as `head` close the pipe.

use std::{
    fmt,
    io::{IsTerminal, Write},
};

use miette::{GraphicalReportHandler, GraphicalTheme};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt::layer, prelude::*};

use super::inert;
use crate::input::InputError;

/// For our own text, and for formats such as JSON that must stay as they are.
pub fn print_line(text: impl fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// For lines that hold a user's or a server's text, so that no CI system takes them for commands.
pub fn print_text(text: impl fmt::Display) {
    print_line(inert(&text.to_string()));
}

pub fn print_error(text: impl fmt::Display) {
    to_stderr(format!("error: {text}").trim_end());
}

/// For a command that has no run, and so no events.
pub fn print_warning(text: impl fmt::Display) {
    to_stderr(&format!("warning: {text}"));
}

/// For what a command says beside output that may be piped on.
pub fn print_note(text: impl fmt::Display) {
    to_stderr(&text.to_string());
}

/// Quotes the input's line, if that is known.
pub fn print_input_error(error: &InputError) {
    let colour = std::io::stderr().is_terminal() && console::colors_enabled_stderr();
    let mut theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    theme.characters.error = "error:".into();
    let mut text = String::new();
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    match handler.render_report(&mut text, error) {
        Ok(()) => to_stderr(text.trim()),
        Err(_) => print_error(error),
    }
}

pub(super) fn to_stderr(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", inert(text));
}

/// For `--verbose`: prints the runner's own `tracing` events, with secrets hidden.
pub fn log_decisions() {
    struct Redacted;
    impl Write for Redacted {
        /// The subscriber writes each event in one call.
        fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
            to_stderr(crate::secrets::redact(&String::from_utf8_lossy(event)).trim_end());
            Ok(event.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let lines = layer().without_time().with_target(false).with_writer(|| Redacted);
    let ours = Targets::new().with_target("kubematrix", Level::DEBUG);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
