//! Finds the suite files that a path stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::{Loaded, builtin};
use crate::{
    host::key_for_secrets_in,
    input::{Document, InputError, ItemDigests, MATRIX_FILES, Position, data_files},
    model::{Digest, Problem},
};

/// A suite file, and the directory that its own paths are relative to.
pub(super) struct SourceFile {
    pub document: Document,
    dir: PathBuf,
    is_builtin: bool,
    outline: OnceLock<(ItemDigests, Option<&'static str>)>,
}

impl SourceFile {
    pub fn new(document: Document, dir: &Path) -> Self {
        Self { document, dir: dir.to_owned(), is_builtin: false, outline: OnceLock::new() }
    }

    /// The digest of the test, or the setup step, that is written at `at`.
    pub fn digest_at(&self, at: Position) -> Digest {
        let read = || (ItemDigests::of(&self.document), key_for_secrets_in(self.document.text().as_bytes()));
        let (outline, key) = self.outline.get_or_init(read);
        Digest::of((outline.digest_at(at), key))
    }

    /// The name and bytes of a file that the suite file refers to.
    pub fn read_relative(&self, relative: &str) -> Result<(String, Vec<u8>), Problem> {
        let path = self.dir.join(relative);
        let (name, bytes) = match self.is_builtin {
            true => (builtin::prefixed(path.display()), builtin::read(&path)),
            false => (path.display().to_string(), Document::read_bytes(&path)),
        };
        let hint = "the path is relative to the suite file";
        let bytes = bytes.map_err(|cause| Problem::new(format!("cannot read {name}: {cause}")).hint(hint))?;
        Ok((name, bytes))
    }

    pub fn working_dir(&self) -> PathBuf {
        if self.is_builtin { ".".into() } else { Path::new(".").join(&self.dir) }
    }

    pub fn error(&self, at: Position, message: impl Into<String>, hint: impl Into<String>) -> Box<InputError> {
        self.document.error(at, Problem::new(message).hint(hint))
    }
}

/// The suite files under `paths`, in order, each once.
pub(super) fn discover(paths: &[String]) -> Loaded<Vec<SourceFile>> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    let beside = |document, file: &Path| SourceFile::new(document, file.parent().unwrap_or(Path::new("")));
    for path in paths {
        if let Some(name) = path.strip_prefix(builtin::BUILTIN_PREFIX) {
            for file in builtin::files(name)?.into_iter().filter(|file| seen.insert(file.path().to_owned())) {
                let document = Document::from_bytes(builtin::prefixed(file.path().display()), file.contents())?;
                if is_suite(&document) {
                    found.push(SourceFile { is_builtin: true, ..beside(document, file.path()) });
                }
            }
            continue;
        }
        for (file, document) in on_disk(Path::new(path))? {
            if seen.insert(file.canonicalize().map_err(|cause| InputError::unreadable(&file, &cause))?) {
                found.push(beside(document, &file));
            }
        }
    }
    Ok(found)
}

fn on_disk(path: &Path) -> Loaded<Vec<(PathBuf, Document)>> {
    if !path.is_dir() {
        let document = Document::read(path).map_err(|mut error| {
            let builtin = builtin::prefixed(path.display());
            if builtin::builtin_paths().contains(&builtin) {
                error.hint = Some(format!("for the built-in suite, write {builtin}"));
            }
            error
        })?;
        return Ok(vec![(path.to_owned(), document)]);
    }
    let read: Vec<_> = data_files(path)?.into_par_iter().map(suite_in_dir).collect();
    let files: Vec<_> = read.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
    if files.is_empty() {
        let problem = Problem::new("this directory has no suite files")
            .hint("a suite file has `name` and `tests`; `kubematrix init` writes one");
        return Err(InputError::about(path.display(), problem));
    }
    Ok(files)
}

fn suite_in_dir(path: PathBuf) -> Loaded<Option<(PathBuf, Document)>> {
    if MATRIX_FILES.iter().any(|name| path.ends_with(name)) {
        return Ok(None);
    }
    Ok(Some(Document::read(&path)?).filter(is_suite).map(|document| (path, document)))
}

/// A directory also holds the objects and data that its suites refer to. A file that may be a broken suite counts, so
/// that loading it reports the mistake.
pub fn is_suite(document: &Document) -> bool {
    let looks_like_one =
        |has: &dyn Fn(&str) -> bool| has("tests") || has("setup") || (has("name") && !has("apiVersion"));
    match document.parse_all::<BTreeMap<String, IgnoredAny>>() {
        Ok(parts) => parts.iter().any(|keys| looks_like_one(&|key| keys.contains_key(key))),
        Err(_) => {
            let text = document.text();
            let has = |key: &str| text.lines().any(|line| line.starts_with(&format!("{key}:")));
            looks_like_one(&has) || (text.contains("steps") && text.contains("name") && !has("apiVersion"))
        }
    }
}
