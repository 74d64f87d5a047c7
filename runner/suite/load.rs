//! Builds suites from suite files.

use std::{collections::BTreeMap, sync::Arc};

use rayon::prelude::*;

use super::{
    Action, Body, Step, StepEntry, Suite, Test,
    discover::{Found, discover},
    file::{SuiteFile, TestEntry},
    step_load::StepLoader,
};
use crate::config::{InputError, Problem, yaml::Located};

/// Loads and checks the suites at `paths`: files, folders or `builtin:NAME`.
pub(super) fn load(paths: &[String], variables: &[String]) -> Result<Vec<Suite>, Box<InputError>> {
    let files = discover(paths)?;
    let parsed: Vec<_> = files.par_iter().map(|file| file.document.parse_all::<SuiteFile>()).collect();
    let mut groups: Vec<Vec<(&Found, SuiteFile)>> = Vec::new();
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
    groups.into_iter().map(|parts| suite(parts, variables.to_vec())).collect()
}

fn suite(mut parts: Vec<(&Found, SuiteFile)>, mut variables: Vec<String>) -> Result<Suite, Box<InputError>> {
    let mut suite = Suite::new(String::new());
    for (file, part) in &mut parts {
        suite.name.clone_from(&part.name);
        suite.description = suite.description.or(part.description.take());
        let mut loader = StepLoader::new(file, variables);
        let earlier = suite.setup.len();
        suite.setup.extend(load_setup(&mut loader, std::mem::take(&mut part.setup))?);
        suite.files.extend(loader.files.take().into_iter().filter(|_| suite.setup.len() > earlier));
        variables = loader.variables;
    }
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
            suite.tests.push(Arc::new(test(entry, loader, &suite.setup)?));
        }
    }
    Ok(suite)
}

pub(super) fn load_setup(
    loader: &mut StepLoader<'_>,
    entries: Vec<Located<StepEntry>>,
) -> Result<Vec<Step>, Box<InputError>> {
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

fn test(entry: TestEntry, mut loader: StepLoader<'_>, setup: &[Step]) -> Result<Test, Box<InputError>> {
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
    let implied = setup.iter().chain(&steps).filter_map(Step::implies);
    Ok(Test {
        description: entry.description,
        versions: entry.versions,
        known_failures: entry.known_failure.0,
        requires: entry.requires.0.into_iter().chain(implied).collect(),
        exclusive: entry.exclusive,
        timeout: entry.timeout,
        files: loader.files.take(),
        ..Test::new(entry.name.value, Body::Steps(steps))
    })
}

fn check_name(file: &Found, name: &Located<String>, of: &str) -> Result<(), Box<InputError>> {
    if name.trim().is_empty() {
        return Err(file
            .document
            .error(name.at, Problem::new(format!("the {of}'s name is empty")).hint("give it one")));
    }
    Ok(())
}
