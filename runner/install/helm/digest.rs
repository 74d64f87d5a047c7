//! All that helm reads of a chart, as one digest.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::Chart;
use crate::{
    host::{file_digest, fingerprint_key},
    input::{Document, HelmIgnore, IGNORE_FILE},
    model::{Digest, Digester},
};

const SCHEMA_FILE: &str = "values.schema.json";

impl Chart {
    /// A digest of the chart's files as they are now, wherever they are. `None` if one cannot be read twice, or at all,
    /// or if helm would read files outside the chart.
    pub fn digest(&self) -> Option<Digest> {
        let mut digester = Digester::default();
        digester.add((self.helm.digest?, &self.release));
        // A template may put any value into a Secret. The chart's own files are published with it.
        let is_charts_own = |file: &PathBuf| Path::new(".").join(file).starts_with(self.path.join("ci"));
        let may_have_secrets = !self.values.settings.is_empty() || !self.values.files.iter().all(is_charts_own);
        digester.add(may_have_secrets.then(fingerprint_key));
        digester.add(&self.values.settings);
        for file in &self.values.files {
            digester.add(plain_file_digest(file)?);
        }
        let ignored = HelmIgnore::of(&self.path);
        let inner = |entry: &DirEntry| entry.path().strip_prefix(&self.path).unwrap_or(entry.path()).to_owned();
        let is_read = |entry: &DirEntry| {
            entry.depth() == 0
                || entry.file_name() == IGNORE_FILE
                || !(ignored.has(&inner(entry), entry.file_type().is_dir()) || self.output.contains(&inner(entry)))
        };
        for archive in self.view.iter().flat_map(|view| &view.built) {
            digester.add(packed_files(archive)?);
        }
        let walk = WalkDir::new(&self.path).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(is_read) {
            let entry = entry.ok()?;
            if entry.file_name() == SCHEMA_FILE
                && refers_elsewhere(&serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?)
            {
                return None;
            }
            if !entry.file_type().is_dir() {
                digester.add((inner(&entry), plain_file_digest(entry.path())?));
            }
        }
        Some(digester.digest())
    }
}

/// An archive's own bytes have the time at which it was packed.
fn packed_files(archive: &Path) -> Option<BTreeMap<PathBuf, Digest>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(GzDecoder::new(fs::File::open(archive).ok()?)).entries().ok()? {
        let entry = entry.ok()?;
        let (path, content) = (entry.path().ok()?.into_owned(), Document::read_limited(entry).ok()?);
        if path.ends_with(SCHEMA_FILE) && refers_elsewhere(&serde_json::from_slice(&content).ok()?) {
            return None;
        }
        files.insert(path, Digest::of(content));
    }
    Some(files)
}

fn plain_file_digest(path: &Path) -> Option<String> {
    path.is_file().then(|| file_digest(path).ok())?
}

fn refers_elsewhere(schema: &Value) -> bool {
    let is_outside = |target: &Value| target.as_str().is_some_and(|target| !target.starts_with('#'));
    match schema {
        Value::Object(fields) => is_outside(&schema["$ref"]) || fields.values().any(refers_elsewhere),
        Value::Array(items) => items.iter().any(refers_elsewhere),
        _ => false,
    }
}
