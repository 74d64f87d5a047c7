//! One YAML document of a KUTTL file: an object, or one of KUTTL's own kinds.

use std::{path::Path, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    assert::{Assert, Condition},
    command::KuttlCommand,
    file::{self, IGNORED_KEYS},
    step::{KuttlAction, KuttlStep},
};
use crate::{
    input::{Document, InputError, LenientParse, Located, Manifest, Position},
    model::{Problem, Timeout},
    suite::Loaded,
};

pub(super) struct KuttlDoc {
    pub manifest: Manifest,
    document: Document,
    at: Position,
}

impl KuttlDoc {
    pub fn all_in(document: &Document, warnings: &mut Vec<String>) -> Loaded<Vec<Self>> {
        let LenientParse { documents, first_duplicate } = Manifest::all_in_leniently(document)?;
        warnings.extend(first_duplicate.map(|error| format!("{error}; as in KUTTL, the last one wins")));
        let entry = |Located { value, at }| Self { manifest: value, document: document.clone(), at };
        Ok(documents.into_iter().map(entry).collect())
    }

    /// The document's kind, if that is one of KUTTL's own. Older suites have those kinds in KUDO's group.
    pub fn own_kind(&self) -> Option<&str> {
        let header = &self.manifest.header;
        let is_kuttls = matches!(header.api_version().split('/').next(), Some("kuttl.dev" | "kudo.dev"));
        Some(header.kind()).filter(|kind| is_kuttls && kind.starts_with("Test"))
    }

    pub fn error(&self, problem: Problem) -> Box<InputError> {
        self.document.error(self.at, problem)
    }

    pub fn error_with_hint(&self, message: impl Into<String>, hint: &str) -> Box<InputError> {
        self.error(Problem::new(message).hint(hint))
    }

    pub fn unsupported(&self, key: &str, hint: &str) -> Box<InputError> {
        self.document
            .error(self.position_of(key), Problem::new(format!("`{key}` is not supported")).hint(hint))
    }

    pub fn warn(&self, warnings: &mut Vec<String>, text: &str) {
        warnings.push(format!("{}:{}: {text}", self.document.name(), self.at.line));
    }

    pub fn decode<T: DeserializeOwned>(&self, warnings: &mut Vec<String>) -> Loaded<T> {
        let kind = self.manifest.header.kind();
        let mut unknown = |path: serde_ignored::Path<'_>| {
            let path = path.to_string();
            let key = path.rsplit('.').next().unwrap_or_default();
            if !IGNORED_KEYS.contains(&key) && !path.starts_with("metadata.") {
                let file = self.document.name();
                let line = self.position_of(key).line;
                warnings.push(format!("{file}:{line}: unknown key `{key}` in a {kind}; KUTTL ignores it too"));
            }
        };
        let object = self.manifest.object().map_err(|cause| self.error(Problem::new(cause.to_string())))?;
        let watched = serde_ignored::Deserializer::new(without_nulls(object.value()), &mut unknown);
        serde_path_to_error::deserialize(watched).map_err(|error| {
            let path = error.path().to_string();
            let key = path.rsplit('.').next().and_then(|key| key.split('[').next()).unwrap_or_default();
            let problem = Problem::new(format!("`{path}` of this {kind}: {}", error.inner()));
            self.document.error(self.position_of(key), problem)
        })
    }

    pub fn step(&self, action: KuttlAction, timeout: Timeout) -> KuttlStep {
        KuttlStep { place: self.manifest.place.clone(), timeout, action }
    }

    pub fn check(&self, condition: Condition) -> Assert {
        Assert { place: self.manifest.place.clone(), condition }
    }

    /// `bin` goes first on the command's PATH.
    pub fn command(&self, written: &file::Command, dir: &Path, bin: &Path) -> Loaded<KuttlCommand> {
        let refuse = |message: &str, hint| Err(self.error_with_hint(message, hint));
        match (!written.command.trim().is_empty(), !written.script.trim().is_empty()) {
            (false, false) => refuse("a command here has neither `command` nor `script`", "give it one"),
            (true, true) => refuse("a command here has both `command` and `script`", "keep one"),
            (false, true) if written.namespaced => refuse("a `script` cannot be `namespaced`", "use $NAMESPACE in it"),
            _ => Ok(KuttlCommand { written: written.clone(), dir: Path::new(".").join(dir), bin: bin.to_owned() }),
        }
    }

    pub fn run(&self, written: &file::Command, dir: &Path, bin: &Path, timeout: Timeout) -> Loaded<KuttlStep> {
        let action = KuttlAction::Run(self.command(written, dir, bin)?);
        Ok(self.step(action, seconds(written.timeout).unwrap_or(timeout)))
    }

    /// The first line of this document that has the key, or else its start.
    fn position_of(&self, key: &str) -> Position {
        let lines = self.document.text().lines().zip(1..).skip(self.at.line.saturating_sub(1));
        let find = |(text, line): (&str, usize)| {
            let rest = text.trim_start_matches([' ', '-']);
            let column = text.len() - rest.len() + 1;
            rest.strip_prefix(key)?.starts_with(':').then_some(Position { line, column })
        };
        lines.take_while(|(text, _)| !text.starts_with("---")).find_map(find).unwrap_or(self.at)
    }
}

/// Zero means "not set", and a negative number "for ever".
pub(super) fn seconds(count: i64) -> Option<Timeout> {
    match u64::try_from(count) {
        Ok(0) => None,
        Ok(count) => Some(Timeout(Duration::from_secs(count).min(Timeout::LONGEST.0))),
        Err(_) => Some(Timeout::LONGEST),
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => (fields.iter().filter(|(_, value)| !value.is_null()))
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
