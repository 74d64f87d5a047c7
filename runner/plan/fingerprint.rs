//! Gathers all that decides a cell, so that an earlier run's can stand in for it. What depends on more gets nothing.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use super::{Job, Plan, PlannedColumn, Share};
use crate::{
    binaries::Tool,
    cluster::ProviderSpec,
    host::file_digest,
    model::{Digest, Timeout},
    results::Fingerprints,
    suite::{Recipe, Setup, Suite, Test},
};

/// The flags of a run that bear on its cells.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub cleanup_timeout: Timeout,
    pub retries: u8,
}

/// Digests of programs and other large files, each of which is read once.
#[derive(Default)]
struct Files(HashMap<PathBuf, Option<Digest>>);

impl Plan {
    /// By a share's position and a job's index. It reads charts and local programs as they are now.
    pub fn fingerprints(&self, shares: &[Share<'_>], conditions: Conditions) -> BTreeMap<(usize, usize), Fingerprints> {
        let recipes = self.recipes();
        let mut files = Files::default();
        let mut all = BTreeMap::new();
        for (position, Share { planned, jobs }) in shares.iter().enumerate() {
            let mut column = None;
            for job in jobs.iter().filter(|job| planned.skip_reason(job, &self.setup).is_none()) {
                let Some(Some(Recipe { content, places })) = recipes.get(job.index) else { continue };
                let Some(column) = *column.get_or_insert_with(|| files.of_column(planned)) else { break };
                let Some(tools) = files.of_tools(planned, job) else { continue };
                let plain = Digest::of((content, column, tools, conditions.cleanup_timeout.0));
                let failing = Digest::of((plain, places, conditions.retries));
                all.insert((position, job.index), Fingerprints { plain, failing });
            }
        }
        all
    }

    /// One for each job.
    fn recipes(&self) -> Vec<Option<Recipe>> {
        let shared = of_setup(self.setup.steps.as_deref());
        self.suites.iter().flat_map(|suite| of_suite(suite, shared)).collect()
    }
}

fn of_setup(setup: Option<&dyn Setup>) -> Option<Recipe> {
    setup.map_or(Some(Recipe::of(())), Setup::recipe)
}

fn of_suite(suite: &Suite, shared: Option<Recipe>) -> Vec<Option<Recipe>> {
    // With no `..`, so that a new field cannot be overlooked.
    let Suite {
        name,
        setup,
        namespace,
        tests,
        rows,
        isolation,
        description: _,
        footprint: _,
        files: _,
        helm: _,
        charts: _,
    } = suite;
    let mut base = vec![
        shared,
        of_setup(setup.as_deref()),
        Some(Recipe::of((name, namespace, format!("{rows:?} {isolation:?}")))),
    ];
    let own: Vec<Option<Recipe>> = tests.iter().map(|test| of_test(test)).collect();
    if suite.has_dependent_tests() {
        base.push(Some(Recipe::of(format!("{:?}", Vec::from_iter(tests.iter().map(|test| &test.versions))))));
        base.extend(own.iter().zip(tests).filter(|(_, test)| test.skip.is_none()).map(|(recipe, _)| *recipe));
    }
    let base = Recipe::all(base);
    own.into_iter().map(|own| Recipe::all([base, own])).collect()
}

fn of_test(test: &Test) -> Option<Recipe> {
    // Its `namespace` comes from what its body was read from, and may be random.
    let Test {
        name,
        known_failures,
        row_marks,
        requires,
        exclusive,
        body,
        versions: _,
        skip: _,
        namespace: _,
        description: _,
        files: _,
    } = test;
    let marks = format!("{known_failures:?} {row_marks:?} {requires:?}");
    Recipe::all([body.recipe(), Some(Recipe::of((name, exclusive, marks)))])
}

impl Files {
    /// Only a native cluster is all pinned. The others' Pods pull images by tag.
    fn of_column(&mut self, planned: &PlannedColumn) -> Option<Digest> {
        let spec = planned.provider.spec().filter(|spec| matches!(spec, ProviderSpec::Native { .. }))?;
        let contents: Option<Vec<Digest>> = spec.local_files().iter().map(|file| self.digest(file)).collect();
        Some(Digest::of((&planned.column, serde_json::to_string(&spec).ok()?, contents?)))
    }

    /// helm is part of a chart's own recipe.
    fn of_tools(&mut self, planned: &PlannedColumn, job: &Job) -> Option<Vec<Digest>> {
        let kubectls = [&planned.kubectl, &planned.first_kubectl].into_iter().flatten();
        let digest = |tool: &Tool| match tool {
            Tool::Installed(path) => Some(Digest::of((self.digest(path)?, planned.installed_kubectl?))),
            Tool::Fetched(..) => tool.digest(),
        };
        kubectls.filter(|_| job.test.body.runs_commands()).map(digest).collect()
    }

    fn digest(&mut self, path: &Path) -> Option<Digest> {
        *self.0.entry(path.to_owned()).or_insert_with(|| file_digest(path).ok().map(Digest::of))
    }
}
