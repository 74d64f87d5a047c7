//! Finds Chainsaw's tests and their configuration, as `chainsaw test DIR` does.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;

use super::config::{Config, spec_of};
use crate::{
    input::{Document, InputError, Manifest, Syntax, data_files},
    model::{Place, Problem},
};

const GROUP: &str = "chainsaw.kyverno.io/";
const CONFIG_FILE: &str = ".chainsaw.yaml";

pub(super) struct FoundTest {
    pub name: String,
    pub dir: PathBuf,
    pub place: Place,
    pub spec: TestSpec,
}

#[derive(Default, Deserialize)]
pub(super) struct TestSpec {
    pub description: Option<String>,
    pub concurrent: Option<bool>,
    pub skip: Option<bool>,
    pub namespace: Option<String>,
}

pub fn is_chainsaw(file: &Path) -> bool {
    Config::default().test_files().iter().any(|name| file.ends_with(name))
        || (Syntax::of(file).is_some() && has_line(file, "apiVersion:", |value| value.contains(GROUP)))
}

/// True also for an invalid configuration, so that its mistake is what gets reported.
pub fn is_chainsaw_config(path: &Path) -> bool {
    path.is_file() && is_chainsaw(path) && (has_kind(path, "Configuration") || Config::read(path).is_ok())
}

/// Whether one of Chainsaw's files is at or under `path`.
pub fn has_chainsaw_tests(path: &Path) -> bool {
    has_config(path) || data_files(path).is_ok_and(|files| files.iter().any(|file| is_chainsaw(file)))
}

/// The nearest configuration file at or above `dir`, but not above `top`. Both are canonical.
pub(super) fn config_above(dir: &Path, top: &Path) -> Option<PathBuf> {
    let within = dir.ancestors().take_while(|above| *above == dir || above.starts_with(top));
    within.chain([top]).map(|above| above.join(CONFIG_FILE)).find(|file| file.is_file())
}

pub(super) fn has_config(dir: &Path) -> bool {
    dir.join(CONFIG_FILE).is_file()
}

/// With `takes_numbered`, a directory of files such as `01-assert.yaml` is a test too.
pub(super) fn tests_among(
    files: &[PathBuf],
    config: &Config,
    takes_numbered: bool,
) -> Result<Vec<FoundTest>, Box<InputError>> {
    let mut found = Vec::new();
    for dir in files.iter().filter_map(|file| file.parent()).sorted().dedup() {
        let own = || files.iter().filter(|file| file.parent() == Some(dir));
        let test_file = config.test_files().into_iter().find_map(|name| own().find(|file| file.ends_with(&name)));
        match (test_file, own().find(|file| is_step_file(file)).filter(|_| takes_numbered)) {
            (Some(file), _) => found.extend(tests_in(file, dir)?),
            (None, Some(_)) if let Some(file) = own().find(|file| is_test(file)) => return Err(misnamed(file, config)),
            (None, Some(_)) => {
                let base = canonical(dir)?;
                let name = base.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace('_', "-");
                let place = Place::whole(dir.display());
                found.push(FoundTest { name, dir: dir.to_owned(), place, spec: TestSpec::default() });
            }
            (None, None) => {}
        }
    }
    match files.iter().find(|file| found.is_empty() && is_test(file)) {
        Some(file) => Err(misnamed(file, config)),
        None => Ok(found),
    }
}

/// Tests of one name in one file cannot be told apart, and so are one.
fn tests_in(file: &Path, dir: &Path) -> Result<Vec<FoundTest>, Box<InputError>> {
    let mut found = Vec::<FoundTest>::new();
    for manifest in Manifest::all_in(&Document::read(file)?)? {
        let Some(name) = manifest.header.name().filter(|_| manifest.header.kind() == "Test") else {
            let problem = Problem::new("Chainsaw takes only a Test with a `metadata.name` in this file");
            return Err(InputError::about(&manifest.place, problem));
        };
        if found.iter().all(|other| other.name != name) {
            let spec = spec_of(&manifest)?;
            found.push(FoundTest { name: name.to_owned(), dir: dir.to_owned(), place: manifest.place.clone(), spec });
        }
    }
    let problem = Problem::new("this file has no Test, and Chainsaw fails on that");
    if found.is_empty() { Err(InputError::about(file.display(), problem)) } else { Ok(found) }
}

pub(super) fn canonical(path: &Path) -> Result<PathBuf, Box<InputError>> {
    let canonical = Path::new(".").join(path).canonicalize();
    canonical.map_err(|cause| InputError::unreadable(path, &cause))
}

fn is_test(file: &Path) -> bool {
    is_chainsaw(file) && has_kind(file, "Test")
}

fn has_kind(file: &Path, kind: &str) -> bool {
    has_line(file, "kind:", |value| value.trim() == kind)
}

/// Goes by lines, so that it also works on a file that does not parse.
fn has_line(file: &Path, key: &str, is_match: impl Fn(&str) -> bool) -> bool {
    Document::read(file).is_ok_and(|file| file.text().lines().filter_map(|line| line.strip_prefix(key)).any(is_match))
}

fn misnamed(file: &Path, config: &Config) -> Box<InputError> {
    let hint = format!("name it {}, or set `discovery.testFile` in {CONFIG_FILE}", config.test_files().join(" or "));
    InputError::about(file.display(), Problem::new("Chainsaw would not find this test").hint(hint))
}

fn is_step_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_numbered = name.split_once('-').is_some_and(|(number, _)| number.parse::<u64>().is_ok());
    is_numbered && (name.ends_with(".yaml") || name.ends_with(".yml"))
}
