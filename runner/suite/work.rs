//! Everything that a run is to do, from the command line and `matrix.yaml` together.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Action, Body, Layout, Place, RawRequest, Step, Suite, builtin,
    discover::Found,
    discover::{data_files, is_suite},
    kuttl,
    load::{load, load_setup},
    step_load::{GIVEN_VARIABLES, StepLoader},
};
use crate::config::{InputError, Problem, matrix::Project, scalar::Timeout, yaml::Document};
use crate::expression::Text;

#[derive(Clone, Default)]
pub struct Work {
    /// Runs once on each cluster, before any suite's own.
    pub setup: Vec<Step>,
    pub suites: Vec<Suite>,
    pub warnings: Vec<String>,
    /// The matrix file, and those that its setup refers to.
    pub files: Vec<PathBuf>,
}

impl Work {
    /// The suites at `paths`; or else the matrix file's suites and commands; or else the built-in suites.
    pub fn load(paths: &[String], project: &Project) -> Result<Self, Box<InputError>> {
        let (mut work, variables) = Self::of_project(project)?;
        let rooted = |path: &String| match path.starts_with(builtin::PREFIX) {
            true => path.clone(),
            false => project.folder().join(path).display().to_string(),
        };
        let mut listed = match &project.file.suites {
            _ if !paths.is_empty() => {
                work.suites.clear();
                paths.to_vec()
            }
            Some(listed) => listed.0.iter().map(rooted).collect(),
            None if project.path.is_some() && project.folder().join("suites").is_dir() => {
                vec![rooted(&"suites".into())]
            }
            None if work.suites.is_empty() => builtin::builtin_paths(),
            None => Vec::new(),
        };
        let of_kuttl = kuttl::load(&mut listed, project, paths.is_empty(), &mut work.warnings)?;
        work.suites.splice(..0, load(&listed, &variables)?.into_iter().chain(of_kuttl));
        let mut names = BTreeSet::new();
        if let Some(Suite { name, .. }) = work.suites.iter().find(|suite| !names.insert(&suite.name)) {
            let at = project.file.commands.iter().find(|entry| entry.name == *name).map(|entry| entry.at);
            let problem = Problem::new(format!("another command or a suite is also named `{name}`"));
            return Err(project.error(at, problem.hint("rename one; a KUTTL suite takes a `metadata.name`")));
        }
        Ok(work)
    }

    /// Whether `path` is something for [`Self::load`], and not manifests.
    pub fn is_suite(path: &str) -> bool {
        let has_suite = |file: &Path| Document::read(file).is_ok_and(|document| is_suite(&document));
        let on_disk = Path::new(path);
        path.starts_with(builtin::PREFIX)
            || kuttl::is_kuttl(on_disk)
            || (Layout::of(on_disk).0 == Layout::Manifests
                && data_files(on_disk).unwrap_or_default().iter().any(|file| has_suite(file)))
    }

    /// One request, for the server's OpenAPI document.
    pub fn survey() -> Self {
        let (body, content_type, headers) = Default::default();
        let request =
            RawRequest { method: http::Method::GET, path: Text::literal("/openapi/v2"), body, content_type, headers };
        let place = Place { file: "diff".into(), line: 0 };
        let step =
            Step { retry: true, ..Step::new(place, Action::Request(request), Timeout(Duration::from_secs(120))) };
        Self {
            suites: vec![Suite::single("APIs".into(), "they are published", None, Body::Steps(vec![step]))],
            ..Self::default()
        }
    }

    /// The matrix file's setup and commands alone.
    pub fn commands(project: &Project) -> Result<Self, Box<InputError>> {
        Self::of_project(project).map(|(work, _)| work)
    }

    /// Also gives the variables that the setup leaves.
    fn of_project(project: &Project) -> Result<(Self, Vec<String>), Box<InputError>> {
        let mut variables = GIVEN_VARIABLES.map(str::to_owned).to_vec();
        let (mut setup, mut files) = Default::default();
        if let Some(document) = &project.document {
            let file = Found::on_disk(document.clone(), project.folder());
            let mut loader = StepLoader::new(&file, variables);
            setup = load_setup(&mut loader, project.file.setup.clone())?;
            (files, variables) = (loader.files.take(), loader.variables);
        }
        let suites = project.file.commands.iter().map(|entry| entry.value.clone().suite(project.folder())).collect();
        Ok((Self { setup, suites, warnings: Vec::new(), files }, variables))
    }

    /// Whether each cluster should have a kubectl that fits its version.
    pub fn uses_kubectl(&self) -> bool {
        let runs = |steps: &[Step]| steps.iter().any(Step::runs_commands);
        let in_test = |body: &Body| match body {
            Body::Steps(steps) => runs(steps),
            Body::Install(_) => false,
            Body::Exec(_) => true,
        };
        runs(&self.setup)
            || self.suites.iter().any(|suite| runs(&suite.setup) || suite.tests.iter().any(|test| in_test(&test.body)))
    }
}
