//! Digests all that decides a cell, so that a later run can reuse it. A cell that depends on more gets no fingerprint.

use std::collections::BTreeMap;

use super::{ColumnJobs, Job, Plan, PlannedColumn};
use crate::{
    binaries::Tool,
    cluster::ProviderSpec,
    host::file_digest,
    model::{Digest, Timeout},
    results::Fingerprints,
    suite::{InputDigest, Setup, Suite, Test},
};

/// By a column's position and a job's index.
type ByCell = BTreeMap<(usize, usize), Fingerprints>;

impl Plan {
    /// Reads charts and local programs as they are now.
    pub fn fingerprints(&self, columns: &[ColumnJobs<'_>], cleanup_timeout: Timeout, retries: u8) -> ByCell {
        let shared = of_setup(self.setup.steps.as_deref());
        let by_job: Vec<_> = self.suites.iter().flat_map(|suite| of_suite(suite, shared)).collect();

        let mut all = BTreeMap::new();
        for (position, ColumnJobs { planned, jobs, .. }) in columns.iter().enumerate() {
            let Some(column) = of_column(planned) else { continue };
            for job in jobs.iter().filter(|job| planned.skip_reason(job, &self.setup).is_none()) {
                let Some(Some(InputDigest { content, places })) = by_job.get(job.index) else { continue };

                let Some(tools) = of_tools(planned, job) else { continue };
                let plain = Digest::of((content, column, tools, cleanup_timeout.0));
                let failing = Digest::of((plain, places, retries));
                all.insert((position, job.index), Fingerprints { plain, failing });
            }
        }
        all
    }
}

fn of_setup(setup: Option<&dyn Setup>) -> Option<InputDigest> {
    setup.map_or(Some(InputDigest::of(())), |setup| setup.input_digest())
}

fn of_suite(suite: &Suite, shared: Option<InputDigest>) -> Vec<Option<InputDigest>> {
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
        from: _,
        charts: _,
    } = suite;
    let mut base = vec![
        shared,
        of_setup(setup.as_deref()),
        Some(InputDigest::of((name, namespace, format!("{rows:?} {isolation:?}")))),
    ];
    let own: Vec<Option<InputDigest>> = tests.iter().map(|test| of_test(test)).collect();
    if suite.has_dependent_tests() {
        base.push(Some(InputDigest::of(format!("{:?}", Vec::from_iter(tests.iter().map(|test| &test.versions))))));
        base.extend(own.iter().zip(tests).filter(|(_, test)| test.skip.is_none()).map(|(own, _)| *own));
    }
    let base = InputDigest::all(base);
    own.into_iter().map(|own| InputDigest::all([base, own])).collect()
}

fn of_test(test: &Test) -> Option<InputDigest> {
    // `namespace` comes from the same source as `body`, and may be random.
    let Test {
        name,
        known_failures,
        row_marks,
        requires,
        exclusive,
        body,
        versions: _,
        profiles: _,
        skip: _,
        is_optional: _,
        scenario: _,
        namespace: _,
        description: _,
        files: _,
    } = test;
    let marks = format!("{known_failures:?} {row_marks:?} {requires:?}");
    InputDigest::all([body.input_digest(), Some(InputDigest::of((name, exclusive, marks)))])
}

/// Only a native cluster is all pinned. The Pods of k3s and kind pull images by tag.
fn of_column(planned: &PlannedColumn) -> Option<Digest> {
    let spec = planned.provider.spec().filter(|spec| matches!(spec, ProviderSpec::Native { .. }))?;
    let contents: Option<Vec<String>> = spec.local_files().iter().map(|file| file_digest(file).ok()).collect();
    Some(Digest::of((&planned.column, serde_json::to_string(&spec).ok()?, contents?)))
}

/// helm is part of a chart's own digest.
fn of_tools(planned: &PlannedColumn, job: &Job) -> Option<Vec<Digest>> {
    let kubectls = [&planned.kubectl, &planned.first_kubectl].into_iter().flatten();
    let digest = |tool: &Tool| match tool {
        Tool::Installed(_) => Some(Digest::of((tool.digest()?, planned.installed_kubectl?))),
        Tool::Fetched(..) => tool.digest(),
    };
    kubectls.filter(|_| job.test.body.runs_commands()).map(digest).collect()
}
