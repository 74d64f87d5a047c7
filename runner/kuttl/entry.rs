//! One YAML document of a KUTTL file: an object, or one of KUTTL's own kinds.

use std::{path::Path, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    command::{KuttlCommand, Line},
    file::{self, WITHOUT_EFFECT},
    step::{KuttlAction, KuttlStep},
};
use crate::{
    input::{Document, InputError, Lenient, Located, Manifest, Position},
    model::{Place, Problem, Timeout},
};

pub(super) type Loaded<T> = Result<T, Box<InputError>>;

#[derive(Clone)]
pub(super) struct KuttlDoc {
    pub manifest: Manifest,
    document: Document,
    at: Position,
}

impl KuttlDoc {
    pub fn all_in(document: &Document, warnings: &mut Vec<String>) -> Loaded<Vec<Self>> {
        let Lenient { documents, first_duplicate } = Manifest::all_in_leniently(document)?;
        warnings.extend(first_duplicate.map(|error| format!("{error}; as in KUTTL, the last one wins")));
        let manifests = documents.into_iter();
        Ok(manifests
            .map(|Located { value, at }| Self { manifest: value, document: document.clone(), at })
            .collect())
    }

    /// Its kind, if it is one of KUTTL's own. Those were in KUDO's group at first.
    pub fn own_kind(&self) -> Option<&str> {
        let group = self.manifest.header.api_version().split('/').next();
        Some(self.manifest.header.kind())
            .filter(|kind| matches!(group, Some("kuttl.dev" | "kudo.dev")) && kind.starts_with("Test"))
    }

    pub fn place(&self) -> Place {
        self.manifest.place.clone()
    }

    pub fn error(&self, problem: Problem) -> Box<InputError> {
        self.document.error(self.at, problem)
    }

    pub fn unsupported(&self, key: &str, hint: &str) -> Box<InputError> {
        self.document
            .error(self.position_of(key), Problem::new(format!("`{key}` is not supported")).hint(hint))
    }

    pub fn warning(&self, text: &str) -> String {
        format!("{}:{}: {text}", self.document.name(), self.at.line)
    }

    pub fn decode<T: DeserializeOwned>(&self, warnings: &mut Vec<String>) -> Loaded<T> {
        let kind = self.manifest.header.kind();
        let mut unknown = |path: serde_ignored::Path<'_>| {
            let path = path.to_string();
            let key = path.rsplit('.').next().unwrap_or_default();
            if !WITHOUT_EFFECT.contains(&key) && !path.starts_with("metadata.") {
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

    /// A step that is placed at this entry.
    pub fn step(&self, action: KuttlAction, timeout: Timeout) -> KuttlStep {
        KuttlStep { place: self.place(), timeout, action }
    }

    pub fn applied(&self, timeout: Timeout) -> KuttlStep {
        self.step(KuttlAction::Apply(self.manifest.clone()), timeout)
    }

    /// `bin` goes first on its PATH.
    pub fn command(&self, written: &file::Command, dir: &Path, bin: &Path) -> Loaded<KuttlCommand> {
        let refuse = |message: &str, hint: &str| Err(self.error(Problem::new(message).hint(hint)));
        let line = match (written.command.trim(), written.script.trim()) {
            ("", "") => return refuse("a command here has neither `command` nor `script`", "give it one"),
            (_, "") => Line::Command { text: written.command.clone(), namespaced: written.namespaced },
            ("", _) if written.namespaced => {
                return refuse("a `script` cannot be `namespaced`", "use $NAMESPACE in it");
            }
            ("", _) => Line::Script(written.script.clone()),
            _ => return refuse("a command here has both `command` and `script`", "keep one"),
        };
        Ok(KuttlCommand {
            line,
            dir: Path::new(".").join(dir),
            bin: bin.to_owned(),
            ignore_failure: written.ignore_failure,
            skip_log_output: written.skip_log_output,
            background: written.background,
        })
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
            rest.strip_prefix(key)?
                .starts_with(':')
                .then(|| Position { line, column: text.len() - rest.len() + 1 })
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
