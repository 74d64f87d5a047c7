use std::{fmt::Display, time::Duration};

use itertools::Itertools;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{judge::Evidence, secrets};

const MOST_ITEMS: usize = 5;
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_VALUE_BYTES: usize = 1 << 10;

/// The first few of `items`, and how many more there are.
pub fn first_few(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MOST_ITEMS).join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}{more} more"),
    }
}

#[derive(Debug, Clone)]
pub struct FailureReport {
    pub message: String,
    pub step: StepFailure,
    pub denials: Vec<String>,
    pub log: Option<String>,
    /// How long the step waited, if a stalled server could have caused the failure.
    pub waited: Option<Duration>,
    pub evidence: Vec<Evidence>,
    pub hints: Vec<String>,
}

/// The step that failed, and what it saw.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepFailure {
    pub file: String,
    pub line: usize,
    #[serde(flatten, deserialize_with = "super::migrate::exchange")]
    pub exchange: Option<Exchange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

/// A request and the server's answer, or a command and its output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(default, skip_serializing_if = "Peer::is_server")]
    pub peer: Peer,
    pub request: String,
    pub answer: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Peer {
    #[default]
    Server,
    Command,
    /// A started process. The request is the path of its log.
    Process,
}

/// One place where an object is not as expected. The values are JSON text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("{path} is {}, expected {expected}", actual.as_deref().unwrap_or("missing"))]
pub struct Difference {
    pub path: String,
    pub expected: String,
    /// `None` if the field is missing.
    pub actual: Option<String>,
}

impl Exchange {
    pub fn command(command: String, output: String) -> Self {
        Self { peer: Peer::Command, request: command, answer: output }
    }
}

impl Peer {
    fn is_server(&self) -> bool {
        *self == Self::Server
    }
}

impl FailureReport {
    pub fn append_log(&mut self, text: &str) {
        self.log = Some(self.log.take().map_or_else(|| text.to_owned(), |log| format!("{log}\n{text}")));
    }
}

impl Difference {
    pub fn new(path: &str, expected: &Value, actual: Option<&Value>) -> Self {
        let text = |value: &Value| clip_to(&value.to_string(), MAX_VALUE_BYTES);
        Self { path: path.to_owned(), expected: text(expected), actual: actual.map(text) }
    }
}

/// Keeps the start and the end of a long text, and says how much is left out.
pub fn clip(text: &str) -> String {
    clip_to(text.trim_end(), MAX_TEXT_BYTES)
}

fn clip_to(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    // A secret that is cut in two could no longer be recognised.
    let text = &secrets::redact(text);
    if text.len() <= limit {
        return text.clone();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}[… {} bytes left out …]{}", &text[..head], tail - head, &text[tail..])
}
