//! The one YAML reader. It reads scalars as kubectl does, and every error carries its place.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use derive_more::Deref;
use miette::NamedSource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_saphyr::{
    Budget, DuplicateKeyPolicy, Error, Location, Spanned, UserMessageFormatter,
    budget::{BudgetBreach, EnforcingPolicy, check_yaml_budget},
};

use super::{InputError, packed::Packed};
use crate::model::Problem;

const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_VALUES: usize = MAX_FILE_BYTES / 8;
/// The limit for a file that is parsed into a tree, such as a suite. This many events still fit in 2 GiB.
const MAX_TREE_EVENTS: usize = 1 << 23;
/// The limit for one mapping. With more, the parser's table of keys doubles to a size that does not fit in 2 GiB.
const MAX_KEYS: usize = 3_670_000;
const MAX_DEPTH: usize = 128;
const MAX_DOCUMENTS: usize = 100_000;
/// A longer line, as in minified JSON, would flood the terminal if it were quoted in an error.
const MAX_QUOTED_LINE: usize = 400;

/// How far from an error to look for a non-ASCII space that caused it.
const STRAY_SPACE_LINES: usize = 8;

/// A line and column, both from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        Self { line: location.line() as usize, column: location.column() as usize }
    }
}

/// A value and where it was written.
#[derive(Debug, Clone, Deref)]
pub struct Located<T> {
    #[deref]
    pub value: T,
    pub at: Position,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<T>::deserialize(deserializer)?;
        Ok(Self { value: spanned.value, at: spanned.referenced.into() })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// The text of one input file, under the name that errors and reports give it.
#[derive(Debug, Clone)]
pub struct Document {
    name: String,
    text: Arc<str>,
}

pub struct LenientParse<T> {
    pub documents: Vec<T>,
    pub first_duplicate: Option<Box<InputError>>,
}

impl Document {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Self, Box<InputError>> {
        let bytes = Self::read_bytes(path).map_err(|cause| InputError::unreadable(path, &cause))?;
        Self::from_bytes(path.display().to_string(), &bytes)
    }

    pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
        Self::read_limited(File::open(path)?)
    }

    pub fn read_limited(source: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(bytes)
    }

    pub fn from_bytes(name: String, bytes: &[u8]) -> Result<Self, Box<InputError>> {
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
            let problem = Problem::new(format!("line {line} is not {} text", encoding.name()));
            return Err(InputError::about(name, problem.hint("save the file as UTF-8")));
        }
        Ok(Self::new(name, &text))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Every document of the file that is not empty.
    pub fn parse_all<T: DeserializeOwned>(&self) -> Result<Vec<T>, Box<InputError>> {
        self.check_tree_size()?;
        self.parse_with(DuplicateKeyPolicy::Error).map_err(|error| self.explain(&error))
    }

    /// Like [`Self::parse_all`], but of two equal keys the last one wins.
    pub fn parse_all_leniently<T: DeserializeOwned>(&self) -> Result<Vec<T>, Box<InputError>> {
        self.check_tree_size()?;
        self.parse_with(DuplicateKeyPolicy::LastWins).map_err(|error| self.explain(&error))
    }

    /// Every document as JSON text. The size limit of a tree does not apply.
    pub(super) fn pack_all(&self) -> Result<Vec<Located<Packed>>, Box<InputError>> {
        self.parse_with(DuplicateKeyPolicy::Error).map_err(|error| self.explain(&error))
    }

    /// Like [`Self::pack_all`], but of two equal keys the last one wins, as in kubectl.
    pub(super) fn pack_all_leniently(&self) -> Result<LenientParse<Located<Packed>>, Box<InputError>> {
        match self.parse_with(DuplicateKeyPolicy::Error) {
            Ok(documents) => Ok(LenientParse { documents, first_duplicate: None }),
            Err(duplicate @ Error::DuplicateMappingKey { .. }) => {
                let documents = self.parse_with(DuplicateKeyPolicy::LastWins).map_err(|error| self.explain(&error))?;
                Ok(LenientParse { documents, first_duplicate: Some(self.explain(&duplicate)) })
            }
            Err(other) => Err(self.explain(&other)),
        }
    }

    /// Counts events before a tree is built, which is much quicker and takes no memory.
    fn check_tree_size(&self) -> Result<(), Box<InputError>> {
        // `{a,a}` has the most events for its length.
        if self.text.len() < MAX_TREE_EVENTS / 2 {
            return Ok(());
        }
        let mut budget = budget();
        budget.max_events = MAX_TREE_EVENTS;
        let report = check_yaml_budget(&self.text, budget, EnforcingPolicy::AllContent);
        let Ok(Some(BudgetBreach::Events { .. })) = report.map(|report| report.breached) else { return Ok(()) };
        let problem = too_many(MAX_TREE_EVENTS, "keys, values and brackets");
        Err(InputError::about(&self.name, problem.hint("split it, or move its objects to files of their own")))
    }

    fn parse_with<T: DeserializeOwned>(&self, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<T>, Error> {
        let options = serde_saphyr::options! {
            duplicate_keys: duplicate_keys,
            legacy_octal_numbers: true,
            emit_comments: false,
            with_snippet: false,
            budget: Some(budget()),
        };
        serde_saphyr::from_multiple_with_options(&self.text, options)
    }

    /// The file's only document, or `None` if it is empty.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, Box<InputError>> {
        let mut documents = self.parse_all::<Located<T>>()?.into_iter();
        let first = documents.next().map(|document| document.value);
        let Some(second) = documents.next() else { return Ok(first) };
        let problem = Problem::new("this file takes one YAML document").hint("remove the `---` before this line");
        Err(self.error(second.at, problem))
    }

    pub fn error(&self, at: Position, problem: Problem) -> Box<InputError> {
        let problem = Problem { hint: self.stray_space_hint(at.line).or(problem.hint), ..problem };
        let mut error = InputError::about(format!("{}:{}:{}", self.name, at.line, at.column), problem);
        let mut lines = self.text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(at.line.saturating_sub(1)).map(str::len).sum();
        if let Some(line) = lines.next().filter(|line| line.len() <= MAX_QUOTED_LINE) {
            let column = line.char_indices().nth(at.column.saturating_sub(1)).map_or(0, |(offset, _)| offset);
            let word = line[column..].split([' ', ':', ',', '\r', '\n']).next().unwrap_or_default();
            error.code = Some(NamedSource::new(&self.name, self.text.clone()));
            error.span = Some((start + column, word.len()).into());
        }
        error
    }

    /// Text that is copied from a web page has spaces that YAML takes for letters. A parser trips over one some lines
    /// later, and a mapping that has lost a key to one is blamed at its first line.
    fn stray_space_hint(&self, error_line: usize) -> Option<String> {
        let is_odd = |c: char| c.is_whitespace() && !c.is_ascii();
        let lines = self.text.lines().zip(1..).skip(error_line.saturating_sub(STRAY_SPACE_LINES + 1));
        lines.take(2 * STRAY_SPACE_LINES + 1).find_map(|(line, number): (&str, usize)| {
            let (before, rest) = line.split_at(line.find(is_odd)?);
            let before = before.trim_end_matches(' ');
            let is_syntax = before.trim_matches([' ', '-']).is_empty() || before.ends_with([':', ',', '{', '[']);
            let code = u32::from(rest.chars().next()?);
            let name = if code == 0xa0 { "a no-break space" } else { "an unusual space" };
            is_syntax.then(|| {
                format!("line {number} has {name} (U+{code:04X}), which YAML takes for a letter; type a plain space")
            })
        })
    }

    fn explain(&self, error: &Error) -> Box<InputError> {
        let problem = match error {
            Error::AliasError { error, .. } if error.location().is_some() => return self.explain(error),
            Error::SerdeUnknownField { field, expected, .. } => Problem::unknown("key", field, expected),
            Error::SerdeUnknownVariant { variant, expected, .. } => Problem::unknown("value", variant, expected),
            Error::SerdeMissingField { field, .. } => {
                Problem::new(format!("the key `{field}` is missing")).hint(format!("add `{field}:` to this mapping"))
            }
            Error::DuplicateMappingKey { key, .. } => {
                Problem::new(format!("duplicate key `{}`", key.as_deref().unwrap_or_default()))
                    .hint("keep one of the two")
            }
            Error::Unexpected { expected, .. } => Problem::new(match *expected {
                "sequence start" => "expected a list".to_owned(),
                "mapping start" => "expected a mapping of keys to values".to_owned(),
                "string scalar" => "expected a single value, not a list or a mapping".to_owned(),
                other => format!("expected a {other}"),
            }),
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
            Error::Budget { breach: BudgetBreach::Documents { .. }, .. } => too_many(MAX_DOCUMENTS, "documents"),
            Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => too_many(MAX_VALUES, "keys and values"),
            Error::Budget { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. } => {
                Problem::new("this file is too large once its aliases are expanded").hint(format!(
                    "aliases may repeat a million values, and the whole may be {} MiB; split the file",
                    MAX_FILE_BYTES >> 20
                ))
            }
            Error::Message { msg, .. } => Problem::from_display(msg),
            other => self.syntax_problem(other),
        };
        match error.location() {
            Some(location) => self.error(location.into(), problem),
            None => InputError::about(&self.name, problem),
        }
    }

    fn syntax_problem(&self, error: &Error) -> Problem {
        let rendered = error.render_with_formatter(&UserMessageFormatter);
        if rendered.starts_with("recursion limit") {
            return too_deep();
        }
        let problem = Problem::new(rendered.rsplit_once(" at line ").map_or(&*rendered, |(cause, _)| cause));
        let line_at = |at: Location| self.text.lines().nth((at.line() as usize).saturating_sub(1));
        match error.location().and_then(line_at) {
            Some(line) if line.trim_start_matches(' ').starts_with('\t') || rendered.contains("found a tab") => {
                problem.hint("indent with spaces: YAML does not allow tabs")
            }
            Some(line) if line.contains("${{") || line.contains(": >") => {
                problem.hint("put quotes around a value that holds `${{ … }}` or begins with `>`")
            }
            _ => problem,
        }
    }
}

fn budget() -> Budget {
    let budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH,
        max_events: MAX_FILE_BYTES / 4,
        max_nodes: MAX_VALUES,
        max_documents: MAX_DOCUMENTS,
        max_merge_keys: 1_000_000,
        max_aliases: 1_000_000,
        max_total_scalar_bytes: MAX_FILE_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    budget.unwrap_or_default()
}

/// Fails once a mapping's `keys` so far are over the limit.
pub fn check_key_count<E: serde::de::Error>(keys: usize) -> Result<(), E> {
    let problem = || Problem::new(format!("this mapping is over the limit of {MAX_KEYS} keys")).hint("split it");
    if keys > MAX_KEYS { Err(E::custom(problem())) } else { Ok(()) }
}

fn too_many(limit: usize, what: &str) -> Problem {
    Problem::new(format!("this file is over the limit of {limit} {what}")).hint("split it")
}

fn too_deep() -> Problem {
    Problem::new(format!("this nests deeper than the limit of {MAX_DEPTH}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Range;

    fn read(bytes: &[u8]) -> Result<Vec<Value>, Box<InputError>> {
        Document::from_bytes("a.yaml".into(), bytes)?.parse_all()
    }

    #[test]
    fn reads_scalars_and_merges_as_kubectl_does() {
        let text = "base: &b {mode: 0644, flag: yes}\nmerged: {<<: *b, quoted: '0644'}\n";
        let merged = json!({"mode": 420, "flag": true, "quoted": "0644"});
        assert_eq!(read(text.as_bytes()).unwrap()[0]["merged"], merged);
    }

    #[test]
    fn yaml_numbers_keep_their_trailing_zero() {
        for text in ["1.20", "[1.20]", "'1.20'", "1.20 # why", "&a 1.20"] {
            let range: Range = Document::new("a", text).parse().unwrap().unwrap();
            assert_eq!(range.to_string(), "1.20", "{text}");
        }
    }

    #[test]
    fn encodings_and_empty_documents_change_nothing() {
        let text = "\u{feff}---\r\n# nothing\r\n---\r\na: é\r\n---\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert_eq!(read(bytes).unwrap(), [json!({"a": "é"})]);
        }
    }

    #[test]
    fn ambiguous_files_are_refused_with_place_and_cause() {
        assert_eq!(read(b"a: 1\na: 2\n").unwrap_err().message, "a.yaml:2:1: duplicate key `a`");
        assert!(read(b"a:\n\tb: 1\n").unwrap_err().hint.unwrap().contains("tabs"));
        assert_eq!(read(b"a: 1\nb: \xe9\n").unwrap_err().message, "a.yaml: line 2 is not UTF-8 text");
    }

    #[test]
    fn a_file_that_is_too_large_for_a_tree_is_refused_before_one_is_built() {
        let text = format!("[{}]", "[],".repeat(MAX_TREE_EVENTS / 2));
        let message = read(text.as_bytes()).unwrap_err().message;
        assert_eq!(message, "a.yaml: this file is over the limit of 8388608 keys, values and brackets");
    }
}
