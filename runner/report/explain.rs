//! Everything needed to act on one cell.

use std::fmt::Write;

use super::text::printable;
use crate::results::{Cell, Results, Status};

const LABEL_WIDTH: usize = 10;

/// Labelled lines. Each begins with our own text, so that none of a user's can pass for a CI command.
pub(super) fn explain(results: &Results, cell: &Cell) -> String {
    findings(results, cell) + &rerun(cell.rerun.as_ref())
}

pub(super) fn rerun(command: Option<&String>) -> String {
    labelled("rerun", command.map(String::as_str).unwrap_or_default())
}

/// All but the rerun command.
pub(super) fn findings(results: &Results, cell: &Cell) -> String {
    let mut text = String::new();
    let mut field = |label: &str, value: &str| text += &labelled(label, value);
    field("problem", cell.message.as_deref().unwrap_or_default());
    field("reason", cell.reason.as_deref().unwrap_or_default());
    if let Some(step) = &cell.step {
        match step.line {
            0 => field("file", &step.file),
            line => field("step", &format!("{}:{line}", step.file)),
        }
        if let Some(exchange) = &step.exchange {
            field("request", &exchange.request);
            field("answer", &exchange.answer);
        }
        for difference in &step.differences {
            field("field", &difference.path);
            field(" expected", &difference.expected);
            field(" actual", difference.actual.as_deref().unwrap_or("(missing)"));
        }
    }
    for attempt in &cell.attempts {
        field("attempt", &format!("{}: {}", attempt.status, attempt.message.as_deref().unwrap_or_default()));
    }
    field("denied", &cell.denials.join("\n"));
    field("log", cell.log.as_deref().unwrap_or_default());
    field("logs", results.logs(&cell.column).unwrap_or_default());
    text
}

fn labelled(label: &str, value: &str) -> String {
    let mut text = String::new();
    for (index, line) in printable(value).lines().enumerate() {
        let _ = writeln!(text, "{:LABEL_WIDTH$}{line}", if index == 0 { label } else { "        |" });
    }
    text
}

/// One group for a step that fails on many columns, and one for a fault that hits many tests. Also gives how many
/// cells are in none of the first `most`.
pub(super) fn group_problems(results: &Results, most: usize) -> (Vec<Vec<&Cell>>, usize) {
    let line = |cell: &Cell| cell.step.as_ref().map(|step| step.line);
    let alike = |a: &Cell, b: &Cell| match a.status {
        _ if a.status != b.status => false,
        Status::Error => a.column == b.column && a.message == b.message,
        _ => (&a.suite, &a.test, line(a)) == (&b.suite, &b.test, line(b)),
    };
    let mut left: Vec<&Cell> = results.results.iter().filter(|cell| cell.status.needs_attention()).collect();
    let mut groups = Vec::new();
    while let Some(&first) = left.first().filter(|_| groups.len() < most) {
        groups.push(left.extract_if(.., |cell| alike(first, cell)).collect());
    }
    (groups, left.len())
}
