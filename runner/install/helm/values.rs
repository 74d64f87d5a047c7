//! The values that the user gives a chart.

use std::path::{Path, PathBuf};

use crate::{host::list_item, input::Document, install::Source, secrets};

pub(super) struct Values {
    pub files: Vec<PathBuf>,
    /// `--set` and `--set-string`.
    pub settings: Vec<String>,
    /// Whether any of them is kept out of the reports.
    pub has_secrets: bool,
}

impl Values {
    /// Learns the credentials among them, before helm or a server can quote one.
    pub fn of(source: &Source) -> Self {
        let (set, set_string) = (&source.set.0, &source.set_string.0);
        let mut has_secrets = false;
        for setting in set.iter().chain(set_string) {
            has_secrets |= secrets::learn_setting(setting) || secrets::redact(setting) != *setting;
        }
        for file in &source.values.0 {
            has_secrets |= learn_file(file);
        }
        let flags = |flag, all: &[String]| Vec::from_iter(all.iter().map(|setting| format!("--{flag}={setting}")));
        let settings = [flags("set", set), flags("set-string", set_string)].concat();
        Self { files: source.values.0.clone(), settings, has_secrets }
    }

    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.files
            .iter()
            .map(|file| format!("--values={}", list_item(file)))
            .chain(self.settings.iter().cloned())
    }
}

/// A pipe is left for helm to read, and helm says what is wrong with a file.
fn learn_file(file: &Path) -> bool {
    let Some(bytes) = file.is_file().then(|| Document::read_bytes(file).ok()).flatten() else { return false };
    let parsed = Document::from_bytes(String::new(), &bytes).and_then(|document| document.parse_all_leniently());
    let text = String::from_utf8_lossy(&bytes);
    let is_named = match parsed {
        Ok(documents) => secrets::learn_values(&serde_json::Value::Array(documents)),
        Err(_) => secrets::learn_inside(&text),
    };
    is_named || secrets::redact(&text) != text
}
