//! Builds suites from suite files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    Setup, StepEntry, Steps, Suite, SuiteFile, Test,
    discover::{SourceFile, discover},
    file::TestEntry,
    footprint::Footprint,
    step_load::{GIVEN_VARIABLES, StepLoader},
};
use crate::{
    input::{Document, InputError, Located},
    model::{Problem, Requirement},
    steps::{Action, Step},
};

/// The `setup` of the matrix file, which runs before every suite's own.
#[derive(Clone)]
pub struct SharedSetup {
    pub steps: Option<Arc<dyn Setup>>,
    pub requires: Vec<Requirement>,
    /// The matrix file, and those that the steps refer to.
    pub files: Vec<PathBuf>,
    /// The variables that suites can use.
    variables: Vec<String>,
}

impl SharedSetup {
    /// `dir` is what the paths in `document` are relative to.
    pub fn load(document: &Document, dir: &Path, entries: Vec<Located<StepEntry>>) -> Result<Self, Box<InputError>> {
        let file = SourceFile::on_disk(document.clone(), dir);
        let mut loader = StepLoader::new(&file, Self::default().variables);
        let steps = load_setup(&mut loader, entries)?;
        Ok(Self {
            requires: steps.iter().filter_map(Step::requires).collect(),
            steps: Steps::setup(steps),
            files: loader.files.take(),
            variables: loader.variables,
        })
    }
}

impl Default for SharedSetup {
    fn default() -> Self {
        Self {
            steps: None,
            requires: Vec::new(),
            files: Vec::new(),
            variables: GIVEN_VARIABLES.map(str::to_owned).into(),
        }
    }
}

/// Loads and checks the suites at `paths`: files, directories or `builtin:NAME`.
pub fn load_suites(paths: &[String], shared: &SharedSetup) -> Result<Vec<Suite>, Box<InputError>> {
    let files = discover(paths)?;
    let parsed: Vec<_> = files.par_iter().map(|file| file.document.parse_all::<SuiteFile>()).collect();
    let mut groups: Vec<Vec<(&SourceFile, SuiteFile)>> = Vec::new();
    for (file, parts) in files.iter().zip(parsed) {
        let parts = parts?;
        if parts.is_empty() {
            let problem = Problem::new("the file is empty").hint("a suite file has `name` and `tests`");
            return Err(InputError::about(file.document.name(), problem));
        }
        for part in parts {
            check_name(file, &part.name, "suite")?;
            match groups.iter_mut().find(|group| group.iter().any(|(_, other)| *other.name == *part.name)) {
                Some(group) => group.push((file, part)),
                None => groups.push(vec![(file, part)]),
            }
        }
    }
    groups.into_iter().map(|parts| suite(parts, shared.variables.clone())).collect()
}

fn suite(mut parts: Vec<(&SourceFile, SuiteFile)>, mut variables: Vec<String>) -> Result<Suite, Box<InputError>> {
    let mut suite = Suite::new(String::new());
    let mut setup = Vec::new();
    for (file, part) in &mut parts {
        suite.name.clone_from(&part.name);
        suite.description = suite.description.or(part.description.take());
        let mut loader = StepLoader::new(file, variables);
        let earlier = setup.len();
        setup.extend(load_setup(&mut loader, std::mem::take(&mut part.setup))?);
        suite.files.extend(loader.files.take().into_iter().filter(|_| setup.len() > earlier));
        variables = loader.variables;
    }
    suite.footprint.add_setup(&setup);
    let mut places = BTreeMap::new();
    for (file, part) in parts {
        for entry in part.tests {
            check_name(file, &entry.name, "test")?;
            let place = format!("{}:{}", file.document.name(), entry.name.at.line);
            if let Some(first) = places.insert(entry.name.value.clone(), place) {
                let problem = Problem::new(format!("the suite `{}` has two tests named `{}`", suite.name, *entry.name))
                    .hint(format!("the other is at {first}; rename one"));
                return Err(file.document.error(entry.name.at, problem));
            }
            let loader = StepLoader::new(file, variables.clone());
            suite.tests.push(Arc::new(test(entry, loader, &setup, &mut suite.footprint)?));
        }
    }
    Ok(Suite { setup: Steps::setup(setup), ..suite })
}

fn load_setup(loader: &mut StepLoader<'_>, entries: Vec<Located<StepEntry>>) -> Result<Vec<Step>, Box<InputError>> {
    let load = |entry: Located<StepEntry>| {
        let at = entry.at;
        let step = loader.step(entry)?;
        if step.action.stops_the_server() {
            let problem =
                Problem::new("`setup` cannot restart or upgrade the apiserver").hint("move the step into a test");
            return Err(loader.file.document.error(at, problem));
        }
        Ok(step)
    };
    entries.into_iter().map(load).collect()
}

fn test(
    entry: TestEntry,
    mut loader: StepLoader<'_>,
    setup: &[Step],
    footprint: &mut Footprint,
) -> Result<Test, Box<InputError>> {
    if entry.steps.is_empty() {
        let problem = Problem::new("this test has no steps, so it could never fail").hint("add a step");
        return Err(loader.file.document.error(entry.name.at, problem));
    }
    let steps: Vec<Step> = entry.steps.into_iter().map(|step| loader.step(step)).collect::<Result<_, _>>()?;
    if steps.iter().filter(|step| matches!(step.action, Action::Upgrade { .. })).count() > 1 {
        let problem =
            Problem::new("this test has two `upgrade` steps").hint("one takes the cluster along its whole path");
        return Err(loader.file.document.error(entry.name.at, problem));
    }
    footprint.add_test(&steps);
    let implied = setup.iter().chain(&steps).filter_map(Step::requires);
    Ok(Test {
        description: entry.description,
        versions: entry.versions,
        known_failures: entry.known_failure.0,
        requires: entry.requires.0.into_iter().chain(implied).collect(),
        exclusive: entry.exclusive,
        files: loader.files.take(),
        ..Test::new(entry.name.value, Steps { steps, timeout: entry.timeout })
    })
}

fn check_name(file: &SourceFile, name: &Located<String>, of: &str) -> Result<(), Box<InputError>> {
    if name.trim().is_empty() {
        return Err(file
            .document
            .error(name.at, Problem::new(format!("the {of}'s name is empty")).hint("give it one")));
    }
    Ok(())
}
