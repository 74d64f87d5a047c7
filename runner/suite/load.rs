//! Builds suites from suite files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    Loaded, Setup, StepEntry, Steps, Suite, SuiteFile, Test,
    discover::{SourceFile, discover},
    file::TestEntry,
    footprint::Footprint,
    step_load::{Declared, StepLoader},
};
use crate::{
    input::{Document, InputError, Located},
    model::{Digest, Problem, Requirement},
    steps::{Action, Step},
};

/// The `setup` of the matrix file, which runs before every suite's own.
#[derive(Clone, Default)]
pub struct SharedSetup {
    pub steps: Option<Arc<dyn Setup>>,
    pub requires: Vec<Requirement>,
    /// The matrix file, and the files that the steps refer to.
    pub files: Vec<PathBuf>,
    /// The variables and processes that suites inherit.
    declared: Declared,
}

impl SharedSetup {
    /// `dir` is what the paths in `document` are relative to.
    pub fn load(document: &Document, dir: &Path, entries: Vec<Located<StepEntry>>) -> Loaded<Self> {
        let file = SourceFile::new(document.clone(), dir);
        let mut loader = StepLoader::new(&file, Declared::default());
        let steps = load_setup(&mut loader, entries)?;
        Ok(Self {
            requires: steps.iter().filter_map(Step::requires).collect(),
            steps: Steps::setup(steps, loader.digest()),
            files: loader.files.take(),
            declared: loader.declared,
        })
    }
}

/// Loads and checks the suites at `paths`: files, directories or `builtin:NAME`.
pub fn load_suites(paths: &[String], shared: &SharedSetup) -> Loaded<Vec<Suite>> {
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
    groups.into_iter().map(|parts| suite(parts, shared.declared.clone())).collect()
}

fn suite(mut parts: Vec<(&SourceFile, SuiteFile)>, mut declared: Declared) -> Loaded<Suite> {
    let mut suite = Suite::default();
    let mut setup = Vec::new();
    let mut digests = Vec::new();
    for (file, part) in &mut parts {
        suite.name.clone_from(&part.name);
        suite.description = suite.description.or(part.description.take());
        if part.setup.is_empty() {
            continue;
        }
        let mut loader = StepLoader::new(file, declared);
        let steps = load_setup(&mut loader, std::mem::take(&mut part.setup))?;
        let namespace = part.namespace.clone().map(|name| name.to_string());
        if !setup.is_empty() && namespace != suite.namespace {
            let message = format!("the setups of the suite `{}` differ in `namespace`", suite.name);
            let hint = "they run as one; give them the same, or give this suite another name";
            return Err(file.error(part.name.at, message, hint));
        }
        setup.extend(steps);
        suite.namespace = namespace;
        suite.files.extend(loader.files.take());
        digests.push(loader.digest());
        declared = loader.declared;
    }
    suite.footprint.add_setup(&setup);
    suite.footprint.has_unknown_writes |= suite.namespace.is_some();
    let mut places = BTreeMap::new();
    for (file, part) in parts {
        for mut entry in part.tests {
            check_name(file, &entry.name, "test")?;
            let place = format!("{}:{}", file.document.name(), entry.name.at.line);
            if let Some(first) = places.insert(entry.name.value.clone(), place) {
                let message = format!("the suite `{}` has two tests named `{}`", suite.name, *entry.name);
                return Err(file.error(entry.name.at, message, format!("the other is at {first}; rename one")));
            }
            let loader = StepLoader::new(file, declared.clone());
            entry.namespace = entry.namespace.or(part.namespace.clone());
            suite.tests.push(Arc::new(test(entry, loader, &setup, &mut suite.footprint)?));
        }
    }
    let digest = digests.into_iter().collect::<Option<Vec<_>>>().map(Digest::of);
    Ok(Suite { setup: Steps::setup(setup, digest), ..suite })
}

fn load_setup(loader: &mut StepLoader<'_>, entries: Vec<Located<StepEntry>>) -> Loaded<Vec<Step>> {
    entries.iter().for_each(|entry| loader.add_to_digest(loader.file.digest_at(entry.at)));
    let mut steps = load_without_restart("setup", loader, entries)?;
    note_certificates(&mut steps);
    Ok(steps)
}

/// `key` is `setup` or `finally`.
fn load_without_restart(key: &str, loader: &mut StepLoader<'_>, entries: Vec<Located<StepEntry>>) -> Loaded<Vec<Step>> {
    let load = |entry: Located<StepEntry>| {
        let at = entry.at;
        let step = loader.step(entry)?;
        if step.action.stops_the_server() {
            let message = format!("`{key}` cannot restart or upgrade the apiserver");
            return Err(loader.file.error(at, message, "move the step into a test's `steps`"));
        }
        Ok(step)
    };
    entries.into_iter().map(load).collect()
}

/// A process with a `webhookPort` or a `deployment` gets certificates from us, so what was installed before it needs no cert-manager.
fn note_certificates(steps: &mut [Step]) {
    let serves_webhooks = |step: &Step| matches!(&step.action, Action::Start(start) if start.gets_certificates());
    let last_server = steps.iter().rposition(serves_webhooks).unwrap_or(0);
    for step in &mut steps[..last_server] {
        if let Action::Install(install) = &mut step.action {
            install.has_own_certificates = true;
        }
    }
}

fn test(entry: TestEntry, mut loader: StepLoader<'_>, setup: &[Step], footprint: &mut Footprint) -> Loaded<Test> {
    if entry.steps.is_empty() {
        let message = "this test has no steps, so it could never fail";
        return Err(loader.file.error(entry.name.at, message, "add a step"));
    }
    loader.add_to_digest((loader.file.digest_at(entry.name.at), &entry.namespace));
    let shared_processes = loader.declared.processes.clone();
    let mut steps: Vec<Step> = entry.steps.into_iter().map(|step| loader.step(step)).collect::<Result<_, _>>()?;
    let last = load_without_restart("finally", &mut loader, entry.finally)?;
    steps.extend(last.into_iter().map(|step| Step { is_final: true, ..step }));
    note_certificates(&mut steps);
    // Another test's objects would keep a shared process from settling.
    let needs_shared = |step: &Step| match &step.action {
        Action::StopProcess(name) | Action::RestartProcess(name) => shared_processes.contains(name),
        // The audit log cannot tell apart the processes of one account.
        Action::Settles { process, .. } => {
            shared_processes.contains(process) || steps.iter().any(Step::starts_with_account)
        }
        _ => false,
    };
    if steps.iter().filter(|step| matches!(step.action, Action::Upgrade { .. })).count() > 1 {
        let hint = "one takes the cluster along its whole path";
        return Err(loader.file.error(entry.name.at, "this test has two `upgrade` steps", hint));
    }
    footprint.add_test(&steps);
    let implied = setup.iter().chain(&steps).filter_map(Step::requires);
    Ok(Test {
        description: entry.description,
        versions: entry.versions,
        known_failures: entry.known_failure.0,
        requires: entry.requires.0.into_iter().chain(implied).collect(),
        exclusive: entry.exclusive || entry.namespace.is_some() || steps.iter().any(needs_shared),
        namespace: entry.namespace.map(|name| name.to_string()),
        files: loader.files.take(),
        ..Test::new(entry.name.value, Steps { steps, timeout: entry.timeout, digest: loader.digest() })
    })
}

fn check_name(file: &SourceFile, name: &Located<String>, of: &str) -> Loaded<()> {
    if name.trim().is_empty() {
        return Err(file.error(name.at, format!("the {of}'s name is empty"), "give it one"));
    }
    Ok(())
}
