//! The values that the user gives a chart.

use std::path::{Path, PathBuf};

use crate::{host::csv_quoted, input::Document, install::Source, secrets};

#[derive(Clone)]
pub(super) struct Values {
    pub files: Vec<PathBuf>,
    /// `--set` and `--set-string`.
    pub settings: Vec<String>,
}

impl Values {
    /// Also learns the credentials among the values, before helm or a server can quote one.
    pub fn of(source: &Source) -> Self {
        let (set, set_string) = (&source.set.0, &source.set_string.0);
        set.iter().chain(set_string).for_each(|setting| secrets::learn_setting(setting));
        source.values.0.iter().for_each(|file| learn_file(file));
        let flags = |flag, all: &[String]| Vec::from_iter(all.iter().map(|setting| format!("--{flag}={setting}")));
        let settings = [flags("set", set), flags("set-string", set_string)].concat();
        Self { files: source.values.0.clone(), settings }
    }

    pub fn flags(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().map(|file| format!("--values={}", csv_quoted(file)));
        files.chain(self.settings.iter().cloned())
    }
}

/// A pipe is left for helm to read, and helm says what is wrong with a file.
fn learn_file(file: &Path) {
    let Some(bytes) = file.is_file().then(|| Document::read_bytes(file).ok()).flatten() else { return };
    match Document::from_bytes(String::new(), &bytes).and_then(|document| document.parse_all_leniently()) {
        Ok(documents) => documents.iter().for_each(secrets::learn_values),
        Err(_) => secrets::learn_inside(&String::from_utf8_lossy(&bytes)),
    }
}
