//! Loads Chainsaw's tests into the test model.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    ChainsawOptions,
    config::Config,
    find::{FoundTest, canonical, config_above, has_config, tests_among},
    run::{ChainsawTest, Invocation},
};
use crate::{
    input::{InputError, data_files, data_files_where},
    judge::Rule,
    model::{Problem, Requirement},
    suite::{ClusterNeed, Isolation, Suite, Test},
};

/// What the paths of one run have in common.
pub struct ChainsawLoader<'a> {
    /// A configuration file that the command line names.
    pub config: Option<&'a Path>,
    pub options: &'a ChainsawOptions,
    /// The directory of the matrix file.
    pub project: &'a Path,
    /// Whether a directory is another tool's.
    pub is_foreign: &'a dyn Fn(&Path) -> bool,
}

impl ChainsawLoader<'_> {
    /// `path` is a directory or a test file. Each configuration below it makes a suite of its own, so that a test runs the
    /// same way whichever path leads to it. With `is_alone`, none of our own suites lies under `path`.
    pub fn load(&self, path: &Path, is_alone: bool) -> Result<Vec<Suite>, Box<InputError>> {
        let named = self.named_config();
        let mut by_root: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for file in data_files_where(path, |entry| !(entry.is_dir() && (self.is_foreign)(entry)))? {
            let mut below = file.ancestors().skip(1).take_while(|dir| dir.starts_with(path));
            let root = below.find(|dir| named.is_none() && has_config(dir)).unwrap_or(path).to_owned();
            by_root.entry(root).or_default().push(file);
        }
        let mut suites = Vec::new();
        for (root, files) in by_root {
            suites.push(self.suite(path, &root, &files, is_alone)?);
        }
        suites.retain(|suite| !suite.tests.is_empty());
        if suites.is_empty() {
            let problem = Problem::new("there is no Chainsaw test here");
            let hint = "each is a chainsaw-test.yaml, or has the name in its configuration's `discovery.testFile`";
            return Err(InputError::about(path.display(), problem.hint(hint)));
        }
        Ok(suites)
    }

    fn named_config(&self) -> Option<PathBuf> {
        let in_matrix_file = self.options.config.as_ref().map(|file| self.project.join(file));
        self.config.map(Path::to_owned).or(in_matrix_file)
    }

    /// The suite at `path`, which is at or below the path that the user has `given`.
    fn suite(&self, given: &Path, path: &Path, files: &[PathBuf], is_alone: bool) -> Result<Suite, Box<InputError>> {
        let Self { options, project, .. } = *self;
        let top = canonical(project)?;
        let dir = &canonical_dir(path)?;
        let named = self.named_config();
        let config_file = named.clone().or_else(|| config_above(dir, &top));
        let config = config_file.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        // Chainsaw finds a configuration only in the directory that it is started in.
        let root = config_file.as_deref().filter(|_| named.is_none()).and_then(Path::parent).unwrap_or(&top);

        let values: Vec<PathBuf> = options.values.0.iter().map(|file| project.join(file)).collect();
        let mut args: Vec<OsString> = options.args.iter().map(|argument| argument.0.clone().into()).collect();
        let config_flag = config_file.iter().map(|file| ("--config", file));
        for (flag, file) in config_flag.chain(values.iter().map(|file| ("--values", file))) {
            args.extend([flag.into(), relative(&canonical(file)?, root).into()]);
        }
        let invocation = Arc::new(Invocation { dir: root.to_owned(), args });

        let mut suite = Suite::new(suite_name(dir, &top, &canonical_dir(given)?));
        suite.files = config_file.iter().cloned().chain(values).collect();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let parallel =
            if config.shares_namespace { 1 } else { config.parallel.filter(|count| *count > 0).unwrap_or(cores) };
        suite.isolation = Some(Isolation { cluster: ClusterNeed::Any, parallel, clean_up: true, is_shardable: true });
        let found = tests_among(files, &config, is_alone)?;
        for FoundTest { name, dir: own_dir, place, spec } in &found {
            let test_dir = canonical(own_dir)?;
            let body = ChainsawTest {
                name: name.clone(),
                dir: relative(&test_dir, root),
                place: place.clone(),
                invocation: invocation.clone(),
            };
            let is_selected = config.selects(&if config.discovery.full_name { body.full_name() } else { name.clone() });
            let skip = match () {
                () if spec.skip == Some(true) => Some("it has `skip: true`"),
                () => (!is_selected).then_some("Chainsaw's configuration leaves it out"),
            };
            let row = match found.iter().filter(|other| other.name == *name).count() {
                1 => name.clone(),
                _ => format!("{}[{name}]", relative(&test_dir, dir).display()),
            };
            let files = data_files(&Path::new(".").join(own_dir))?.into_iter().chain([own_dir.clone()]).collect();
            // The first test to end would delete a namespace that they share.
            let shares_namespace = spec.namespace.is_some()
                && found.iter().filter(|other| other.spec.namespace == spec.namespace).count() > 1;
            let test = Test {
                description: spec.description.clone(),
                exclusive: spec.concurrent == Some(false) || shares_namespace,
                // Chainsaw waits until the test's namespace has gone.
                requires: [Requirement::Controllers].into(),
                skip: skip.map(|reason| Rule::Marked.skip(reason)),
                // Chainsaw creates the test's own namespace.
                namespace: Some("default".into()),
                files,
                ..Test::new(&row, body)
            };
            suite.tests.push(Arc::new(options.tests.of(&suite.name, &row).apply_to(test)));
        }
        Ok(suite)
    }
}

/// A suite's name: its path within the project, which is the same from wherever the run is started. Outside the
/// project, the name begins with `given`'s.
fn suite_name(dir: &Path, top: &Path, given: &Path) -> String {
    let below = |base: &Path| dir.strip_prefix(base).ok().filter(|path| path.iter().next().is_some());
    let name = below(top).or_else(|| below(given.parent()?));
    name.map_or(dir.file_name().unwrap_or_default(), Path::as_os_str).display().to_string()
}

fn canonical_dir(path: &Path) -> Result<PathBuf, Box<InputError>> {
    let mut dir = canonical(path)?;
    if dir.is_file() {
        dir.pop();
    }
    Ok(dir)
}

/// Both paths are canonical.
fn relative(path: &Path, base: &Path) -> PathBuf {
    let relative = pathdiff::diff_paths(path, base).filter(|path| path != Path::new(""));
    relative.unwrap_or_else(|| ".".into())
}
