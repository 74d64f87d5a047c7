//! Finds the suite files that a path stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::builtin;
use crate::{
    host::key_for_secrets_in,
    input::{Document, InputError, MATRIX_FILES, Outline, Position, data_files},
    model::{Digest, Problem},
};

/// A suite file, and the directory that its own paths are relative to.
pub(super) struct SourceFile {
    pub document: Document,
    dir: Base,
    outline: OnceLock<(Outline, Option<&'static str>)>,
}

enum Base {
    Disk(PathBuf),
    Builtin(PathBuf),
}

impl SourceFile {
    pub fn on_disk(document: Document, dir: &Path) -> Self {
        Self::new(document, Base::Disk(dir.to_owned()))
    }

    fn new(document: Document, dir: Base) -> Self {
        Self { document, dir, outline: OnceLock::new() }
    }

    /// Of the test or the step of a setup that is written there.
    pub fn digest_at(&self, at: Position) -> Digest {
        let (outline, key) = self
            .outline
            .get_or_init(|| (Outline::of(&self.document), key_for_secrets_in(self.document.text().as_bytes())));
        Digest::of((outline.digest_at(at), key))
    }

    /// The name and bytes of a file that this one refers to.
    pub fn read_beside(&self, relative: &str) -> Result<(String, Vec<u8>), Problem> {
        let (name, bytes) = match &self.dir {
            Base::Disk(dir) => {
                let path = dir.join(relative);
                (path.display().to_string(), Document::read_bytes(&path))
            }
            Base::Builtin(dir) => {
                let path = dir.join(relative);
                let bytes = builtin::read(&path).map(<[u8]>::to_vec).ok_or(std::io::ErrorKind::NotFound.into());
                (format!("{}{}", builtin::BUILTIN_PREFIX, path.display()), bytes)
            }
        };
        match bytes {
            Ok(bytes) => Ok((name, bytes)),
            Err(cause) => {
                Err(Problem::new(format!("cannot read {name}: {cause}")).hint("the path is relative to the suite file"))
            }
        }
    }

    pub fn working_dir(&self) -> PathBuf {
        match &self.dir {
            Base::Disk(dir) => Path::new(".").join(dir),
            Base::Builtin(_) => ".".into(),
        }
    }
}

/// The suite files under `paths`, in order, each once.
pub(super) fn discover(paths: &[String]) -> Result<Vec<SourceFile>, Box<InputError>> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for path in paths {
        if let Some(name) = path.strip_prefix(builtin::BUILTIN_PREFIX) {
            for file in builtin::files(name)?.into_iter().filter(|file| seen.insert(file.path().to_owned())) {
                let name = format!("{}{}", builtin::BUILTIN_PREFIX, file.path().display());
                let document = Document::from_bytes(name, file.contents())?;
                found
                    .extend(is_suite(&document).then(|| SourceFile::new(document, Base::Builtin(parent(file.path())))));
            }
            continue;
        }
        for (file, document) in on_disk(Path::new(path))? {
            if seen.insert(file.canonicalize().map_err(|cause| InputError::unreadable(&file, &cause))?) {
                found.push(SourceFile::new(document, Base::Disk(parent(&file))));
            }
        }
    }
    Ok(found)
}

fn on_disk(path: &Path) -> Result<Vec<(PathBuf, Document)>, Box<InputError>> {
    if !path.is_dir() {
        let document = Document::read(path).map_err(|mut error| {
            let builtin = format!("{}{}", builtin::BUILTIN_PREFIX, path.display());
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

fn suite_in_dir(path: PathBuf) -> Result<Option<(PathBuf, Document)>, Box<InputError>> {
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

fn parent(path: &Path) -> PathBuf {
    path.parent().unwrap_or(Path::new("")).to_owned()
}
