//! Tells KUTTL's directories and files from others, and finds the TestSuite that goes with them.

use std::path::{Path, PathBuf};

use super::{
    case_dir::{CaseDir, name_of},
    entry::KuttlDoc,
    file::TestSuite,
    name::{FileName, FileRole},
};
use crate::{
    input::{Document, data_files, dir_entries},
    suite::Loaded,
};

const CONFIG_NAMES: [&str; 2] = ["kuttl-test.yaml", "kuttl-test.yml"];

/// A TestSuite, if there is one, and the directories that the command line names in place of its `testDirs`.
pub(super) struct SuiteSource {
    pub config: Option<SuiteConfig>,
    pub dirs: Vec<PathBuf>,
}

pub(super) struct SuiteConfig {
    pub path: PathBuf,
    pub entry: KuttlDoc,
    pub suite: TestSuite,
    /// The directory that KUTTL would be started in.
    pub root: PathBuf,
}

/// Takes the paths that are KUTTL's out of `paths`.
pub(super) fn take(paths: &mut Vec<String>, warnings: &mut Vec<String>) -> Loaded<Vec<SuiteSource>> {
    let mut found = Vec::new();
    let mut dirs = Vec::new();
    for text in std::mem::take(paths) {
        let path = Path::new(&text);
        match SuiteConfig::read(&config_in(path).unwrap_or_else(|| path.to_owned()), warnings)? {
            Some(config) => found.push(SuiteSource { config: Some(config), dirs: Vec::new() }),
            None if has_cases(path) => dirs.push(path.to_owned()),
            None => paths.push(text),
        }
    }
    // As in `kuttl test --config FILE DIR…`.
    if let [only] = &mut found[..] {
        only.dirs.append(&mut dirs);
    }
    for dir in dirs {
        let config = SuiteConfig::for_dir(&dir, warnings)?;
        let is_same = |other: &&mut SuiteSource| {
            config.as_ref().zip(other.config.as_ref()).is_some_and(|(a, b)| a.path == b.path)
        };
        match found.iter_mut().filter(|other| !other.dirs.is_empty()).find(is_same) {
            Some(other) => other.dirs.push(dir),
            None => found.push(SuiteSource { config, dirs: vec![dir] }),
        }
    }
    Ok(found)
}

/// For a `path` that could also hold plain manifests. Those are often numbered too, so some file must be KUTTL's own.
pub fn is_kuttl(path: &Path) -> bool {
    let is_kuttls = |file: &PathBuf| {
        FileName::parse(&name_of(file)).is_some_and(|name| name.role != FileRole::Apply)
            || Document::read(file).is_ok_and(|file| file.text().contains("apiVersion: kuttl.dev/"))
    };
    let found = take(&mut vec![path.display().to_string()], &mut Vec::new()).unwrap_or_default();
    let has_kuttl_file = || data_files(path).unwrap_or_default().iter().any(is_kuttls);
    found.iter().any(|found| found.dirs.is_empty() || has_kuttl_file())
}

/// Whether a TestSuite is at `path`, or lists it.
pub fn has_test_suite(path: &Path) -> bool {
    config_in(path).is_some() || is_in_test_suite(path)
}

/// Whether a TestSuite lists this directory of cases, or this case's.
pub fn is_in_test_suite(dir: &Path) -> bool {
    SuiteConfig::path_that_lists(dir).is_ok_and(|config| config.is_some())
}

impl SuiteConfig {
    fn read(path: &Path, warnings: &mut Vec<String>) -> Loaded<Option<Self>> {
        let is_named = CONFIG_NAMES.iter().any(|name| path.ends_with(name));
        let Ok(document) = Document::read(path) else { return Ok(None) };
        if !is_named && !document.text().contains("TestSuite") {
            return Ok(None);
        }
        let entries = KuttlDoc::all_in(&document, warnings)
            .or_else(|error| if is_named { Err(error) } else { Ok(Vec::new()) })?;
        let Some(entry) = entries.into_iter().rfind(|entry| entry.own_kind() == Some("TestSuite")) else {
            return Ok(None);
        };
        let suite: TestSuite = entry.decode(warnings)?;
        // KUTTL takes paths from where it is started: beside the file as a rule, but with --config from anywhere.
        let beside = path.parent().unwrap_or(Path::new(""));
        let TestSuite { test_dirs, manifest_dirs, crd_dir, kind_config, .. } = &suite;
        let mut named = Vec::from_iter(test_dirs.iter().chain(manifest_dirs).chain([crd_dir, kind_config]));
        named.retain(|path| !path.is_empty());
        let mut roots = [beside, Path::new("")].into_iter().chain(beside.ancestors());
        let root = roots.find(|root| named.iter().all(|path| root.join(path).exists())).unwrap_or(beside);
        Ok(Some(Self { path: path.to_owned(), root: root.to_owned(), entry, suite }))
    }

    /// The TestSuite that lists `dir`; or else, as for KUTTL, the working directory's.
    fn for_dir(dir: &Path, warnings: &mut Vec<String>) -> Loaded<Option<Self>> {
        let path = Self::path_that_lists(dir)?.or_else(|| config_in(Path::new("")));
        path.map_or(Ok(None), |path| Self::read(&path, warnings))
    }

    /// The file of the nearest TestSuite that lists this directory of cases, or this case's.
    fn path_that_lists(dir: &Path) -> Loaded<Option<PathBuf>> {
        let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
        let own = [real(dir), real(&dir.join(".."))];
        for path in dir.ancestors().skip(1).filter_map(config_in) {
            let lists = |config: Self| {
                config.suite.test_dirs.iter().any(|listed| own.contains(&real(&config.root.join(listed))))
            };
            if Self::read(&path, &mut Vec::new())?.is_some_and(lists) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}

fn config_in(dir: &Path) -> Option<PathBuf> {
    CONFIG_NAMES.iter().map(|name| dir.join(name)).find(|path| path.is_file())
}

/// Our own suites may have numbered manifests beside them, so a directory with one of our suite files is not KUTTL's.
fn has_cases(dir: &Path) -> bool {
    let is_suite = |path: &PathBuf| {
        let has = |file: &Document, key| file.text().lines().any(|line| line.starts_with(key));
        Document::read(path).is_ok_and(|file| has(&file, "tests:") && has(&file, "name:"))
    };
    dir.is_dir()
        && (CaseDir::is_case(dir) || dir_entries(dir).unwrap_or_default().iter().any(|path| CaseDir::is_case(path)))
        && !data_files(dir).unwrap_or_default().iter().any(is_suite)
}
