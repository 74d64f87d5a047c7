//! Everything that a run is to do, from the command line and `matrix.yaml` together.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use regex::Regex;

use crate::{
    chainsaw::{ChainsawLoader, has_chainsaw_tests, is_chainsaw_config},
    input::{Document, InputError, Layout, data_files},
    kuttl::{has_test_suite, is_in_test_suite, is_kuttl, load_kuttl},
    model::Problem,
    project::Project,
    steps::InstallStep,
    suite::{BUILTIN_PREFIX, SharedSetup, Suite, Test, builtin_paths, is_suite, load_suites},
};

#[derive(Clone, Default)]
pub struct Work {
    pub setup: SharedSetup,
    pub suites: Vec<Suite>,
    pub warnings: Vec<String>,
    /// Why some inputs to `check` are skipped.
    pub unusable: Vec<Arc<InputError>>,
    /// Whether native columns get simulated nodes without being asked. It is the same for any inputs, so that no cell
    /// depends on its neighbours.
    pub wants_nodes: bool,
}

/// What will run on each cluster, which decides the tools that it needs.
#[derive(Clone, Copy, Default)]
pub(super) struct ToolNeeds {
    /// A user's commands get kubectl and helm.
    pub commands: bool,
    /// `check` gets kubectl, also for the version that an upgrade starts from.
    pub checks: bool,
    pub chainsaw: bool,
}

impl Work {
    /// The suites at `paths`; or else the matrix file's suites and commands; or else the built-in suites.
    pub fn load(paths: &[String], project: &Project) -> Result<Self, Box<InputError>> {
        let setup = project.setup()?;
        let is_whole_project = paths.is_empty();
        let mut paths = if is_whole_project { listed_paths(project) } else { paths.to_vec() };
        let mut warnings = Vec::new();
        let (chainsaw_suites, kuttl_dirs) = Self::take_chainsaw(&mut paths, project)?;
        let kuttl_suites = load_kuttl(&mut paths, &project.file.kuttl, &mut warnings)?;
        for dir in kuttl_dirs.iter().filter(|dir| !has_test_under(&kuttl_suites, dir)) {
            warnings.push(format!("{} has KUTTL's tests, which run only if it is named too", dir.display()));
        }
        let unused = [
            project.file.kuttl.cases.unused("KUTTL case", &kuttl_suites),
            project.file.chainsaw.tests.unused("Chainsaw test", &chainsaw_suites),
        ];
        for mark in unused.into_iter().flatten() {
            if is_whole_project {
                return Err(project.error(Some(mark.at), mark.problem));
            } else if mark.is_typo {
                warnings.push(format!("matrix.yaml: {}", mark.problem.one_line()));
            }
        }
        let mut suites = load_suites(&paths, &setup)?;
        suites.extend(kuttl_suites.into_iter().chain(chainsaw_suites));
        if is_whole_project {
            suites.extend(project.commands());
        }
        check_names(&suites, project)?;
        Ok(Self { setup, suites, warnings, ..Self::default() })
    }

    /// Whether `path` is something for [`Self::load`], and not manifests.
    pub fn is_suite(path: &str) -> bool {
        let on_disk = Path::new(path);
        is_kuttl(on_disk)
            || (Layout::of(on_disk).0 == Layout::Manifests
                && (Self::has_own_suite(path) || has_chainsaw_tests(on_disk)))
    }

    /// Loads the paths that have Chainsaw's tests, and takes out those that have none of our own suites as well.
    /// Also gives the directories below them that are KUTTL's.
    fn take_chainsaw(
        paths: &mut Vec<String>,
        project: &Project,
    ) -> Result<(Vec<Suite>, Vec<PathBuf>), Box<InputError>> {
        // As in `chainsaw test --config FILE DIR…`.
        let configs: Vec<String> = paths.extract_if(.., |path| is_chainsaw_config(Path::new(path))).collect();
        let config = match &configs[..] {
            [] => None,
            [only] => Some(Path::new(only)),
            [_, second, ..] => {
                return Err(InputError::about(second, Problem::new("Chainsaw takes only one configuration")));
            }
        };
        if let Some(config) = config.filter(|_| paths.is_empty()) {
            paths.push(Path::new(".").join(config).with_file_name("").display().to_string());
        }
        let kuttl_dirs = RefCell::new(Vec::new());
        let is_foreign = |dir: &Path| {
            let is_kuttls = is_in_test_suite(dir);
            kuttl_dirs.borrow_mut().extend(is_kuttls.then(|| dir.to_owned()));
            is_kuttls
        };
        let loader =
            ChainsawLoader { config, options: &project.file.chainsaw, project: project.dir(), is_foreign: &is_foreign };
        let mut suites = Vec::new();
        for text in std::mem::take(paths) {
            let path = Path::new(&text);
            let has_own = || Self::has_own_suite(&text);
            if has_test_suite(path) || !(has_chainsaw_tests(path) || (config.is_some() && !has_own())) {
                paths.push(text);
                continue;
            }
            let has_own = has_own();
            suites.extend(loader.load(path, !has_own)?);
            paths.extend(has_own.then_some(text));
        }
        Ok((suites, kuttl_dirs.take()))
    }

    fn has_own_suite(path: &str) -> bool {
        let is_own = |file: &PathBuf| Document::read(file).is_ok_and(|document| is_suite(&document));
        path.starts_with(BUILTIN_PREFIX) || data_files(Path::new(path)).unwrap_or_default().iter().any(is_own)
    }

    /// Keeps the tests that `keep` accepts, and the suites that still have one.
    pub fn retain(&mut self, mut keep: impl FnMut(&Suite, &Test) -> bool) {
        for suite in &mut self.suites {
            suite.tests = suite.tests.iter().filter(|test| keep(suite, test)).cloned().collect();
        }
        self.suites.retain(|suite| !suite.tests.is_empty());
    }

    /// Keeps the tests that `filter` selects. If there are none, it keeps the suites whose rows are not known yet, and
    /// gives true: `filter` is then for those rows.
    pub fn filter_tests_or_rows(&mut self, filter: &Regex) -> bool {
        let selects = |suite: &Suite, test: &Test| filter.is_match(&format!("{}/{}", suite.name, test.name));
        let selects_any = self.tests().any(|(suite, test)| !suite.has_dynamic_rows() && selects(suite, test));
        self.retain(|suite, test| if selects_any { selects(suite, test) } else { suite.has_dynamic_rows() });
        !selects_any
    }

    pub fn tests(&self) -> impl Iterator<Item = (&Suite, &Test)> {
        self.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, &**test)))
    }

    pub(super) fn tool_needs(&self) -> ToolNeeds {
        let (checks, others): (Vec<_>, Vec<_>) = self
            .suites
            .iter()
            .filter(|suite| suite.runs_commands())
            .partition(|suite| suite.is_check());
        ToolNeeds {
            commands: !others.is_empty() || self.setup.steps.as_ref().is_some_and(|setup| setup.runs_commands()),
            checks: !checks.is_empty(),
            chainsaw: self.tests().any(|(_, test)| test.body.runs_chainsaw()),
        }
    }

    pub(super) fn install_steps(&self) -> Vec<&InstallStep> {
        let setups = self.suites.iter().filter_map(|suite| suite.setup.as_ref()).chain(&self.setup.steps);
        let of_tests = self.tests().flat_map(|(_, test)| test.body.install_steps());
        setups.flat_map(|setup| setup.install_steps()).chain(of_tests).collect()
    }

    /// Whether some input cannot be used, and no other is left to run.
    pub fn is_wholly_unusable(&self) -> bool {
        !self.unusable.is_empty() && self.tests().all(|(_, test)| test.skip.is_some())
    }
}

fn has_test_under(suites: &[Suite], dir: &Path) -> bool {
    let Ok(dir) = dir.canonicalize() else { return false };
    let mut files = suites.iter().flat_map(|suite| &suite.tests).flat_map(|test| &test.files);
    files.any(|file| file.canonicalize().is_ok_and(|file| file.starts_with(&dir)))
}

fn listed_paths(project: &Project) -> Vec<String> {
    let rooted = |path: &str| match path.starts_with(BUILTIN_PREFIX) {
        true => path.to_owned(),
        false => project.dir().join(path).display().to_string(),
    };
    match &project.file.suites {
        Some(listed) => listed.0.iter().map(|path| rooted(path)).collect(),
        None if project.path.is_some() && project.dir().join("suites").is_dir() => vec![rooted("suites")],
        None if project.file.commands.is_empty() => builtin_paths(),
        None => Vec::new(),
    }
}

fn check_names(suites: &[Suite], project: &Project) -> Result<(), Box<InputError>> {
    let Some(name) = suites.iter().map(|suite| &suite.name).duplicates().next() else { return Ok(()) };
    let at = project.file.commands.iter().find(|entry| entry.name == *name).map(|entry| entry.at);
    let problem = Problem::new(format!("another command or a suite is also named `{name}`"));
    Err(project.error(at, problem.hint("rename one; a KUTTL suite takes a `metadata.name`")))
}
