//! Turns the directory of one case into steps.

use std::{
    env,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::{
    KuttlOptions,
    assert::{Assert, Asserts, CelAsserts, Condition},
    case_dir::{CaseDir, name_of, skip_warning},
    entry::{KuttlDoc, seconds},
    file::{Assertion, Reference, TestAssert, TestFile, TestStep},
    name::{FileName, FileRole},
    step::{KuttlAction, KuttlStep},
    template,
    variables::expand_variables,
};
use crate::{
    chainsaw::is_chainsaw,
    expression::Expression,
    host::{NAMESPACE_PREFIX, key_for_secrets_in, random_name},
    input::{Document, InputError, Syntax, dir_entries},
    model::{Digester, Object, Problem, Timeout},
    suite::Loaded,
};

pub(super) struct CaseLoader<'a> {
    pub dir: &'a Path,
    pub bin: &'a Path,
    pub timeout: Timeout,
    pub options: &'a KuttlOptions,
    /// The suite's namespace, or one that was chosen early because a template needs its name.
    pub namespace: Option<String>,
    pub warnings: &'a mut Vec<String>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// The text of the steps' files, to tell which other files they use.
    pub mentions: String,
    /// Digests what the steps are read from.
    pub digester: Digester,
    pub reads_environment: bool,
}

/// What the files of one number hold.
#[derive(Default)]
struct StepFiles {
    step: Option<(KuttlDoc, TestStep)>,
    assert: Option<(KuttlDoc, TestAssert)>,
    applies: Vec<KuttlStep>,
    asserts: Vec<Assert>,
    errors: Vec<Assert>,
}

impl CaseLoader<'_> {
    /// Gives the steps, or why the case is skipped.
    pub fn load(&mut self, ignored: &[glob::Pattern]) -> Loaded<Result<Vec<KuttlStep>, &'static str>> {
        let found = CaseDir::read(self.dir, ignored)?;
        let mut files = found.others.iter().chain(found.steps.values().flatten().map(|(path, _)| path));
        if let Some(file) = files.find(|file| is_chainsaw(file)) {
            let hint = "for KUTTL, list it in `ignoreFiles`; for Chainsaw, name it chainsaw-test.yaml, in a directory that no TestSuite lists";
            let problem = Problem::new("this is a Chainsaw test, among KUTTL's files");
            return Err(InputError::about(file.display(), problem.hint(hint)));
        }
        let mut skipped = Vec::new();
        for path in found.others {
            let document = Syntax::of(&path).and_then(|_| Document::read(&path).ok());
            let entries = document
                .and_then(|file| KuttlDoc::all_in(&file, &mut Vec::new()).ok())
                .unwrap_or_default();
            match entries.iter().find(|entry| entry.own_kind() == Some("TestCase")) {
                Some(case) if self.is_selected(case)? => self.files.push(path),
                Some(_) => return Ok(Err("its testRunSelector does not match the run's labels")),
                None => skipped.push(path),
            }
        }
        let mut steps = Vec::new();
        for (index, files) in &found.steps {
            let mut gathered = StepFiles::default();
            for (path, name) in files {
                self.add_file(path, name, *index, &mut gathered)?;
            }
            self.add_steps(gathered, &mut steps)?;
        }
        let unused = skipped.iter().filter(|path| !self.mentions.contains(&name_of(path)));
        self.warnings.extend(unused.map(|path| skip_warning(path)));
        if let Some(timeout) = self.options.timeout {
            steps.iter_mut().for_each(|step| step.timeout = timeout);
        }
        Ok(if steps.is_empty() { Err("it has no steps") } else { Ok(steps) })
    }

    fn add_file(&mut self, path: &Path, name: &FileName, index: u32, into: &mut StepFiles) -> Loaded<()> {
        let document = self.read(path, name.is_template)?;
        self.mentions += document.text();
        let mut entries = KuttlDoc::all_in(&document, self.warnings)?;
        for marker in entries.extract_if(.., |entry| entry.own_kind() == Some("TestFile")).collect::<Vec<_>>() {
            if !self.is_selected(&marker)? {
                return Ok(());
            }
        }
        let has_objects = entries.iter().any(|entry| entry.own_kind().is_none());
        if let Some(intended_role) = name.intended_role.filter(|_| has_objects) {
            let text = format!("KUTTL applies this file; to check it, begin its name with `{intended_role}`");
            self.warnings.push(format!("{}: {text}", path.display()));
        }
        let had_step = into.step.is_some();
        entries.into_iter().try_for_each(|entry| self.add_document(entry, name.role, into))?;
        let Some((entry, step)) = into.step.as_mut().filter(|_| !had_step) else { return Ok(()) };
        if step.index.is_some_and(|own| own != index) {
            entry.warn(self.warnings, "KUTTL ignores `index`, and goes by the number in the file's name");
        }
        let named = [(FileRole::Apply, &step.apply), (FileRole::Assert, &step.assert), (FileRole::Errors, &step.error)];
        let mut more = Vec::new();
        for (role, paths) in named {
            for path in paths {
                more.extend(self.read_named(entry, path)?.into_iter().map(|entry| (entry, role)));
            }
        }
        more.into_iter().try_for_each(|(entry, role)| self.add_document(entry, role, into))
    }

    fn add_document(&mut self, entry: KuttlDoc, role: FileRole, into: &mut StepFiles) -> Loaded<()> {
        let manifest = entry.manifest.clone();
        match (entry.own_kind(), role) {
            (None, FileRole::Apply) => into.applies.push(entry.step(KuttlAction::Apply(manifest), self.timeout)),
            (None, FileRole::Assert) => into.asserts.push(entry.check(Condition::Present(manifest))),
            (None, FileRole::Errors) => into.errors.push(entry.check(Condition::Absent(manifest))),
            (Some("TestStep"), FileRole::Apply) if into.step.is_some() => {
                let hint = "join the two, or give this file a new number";
                return Err(entry.error_with_hint("this step has a TestStep already", hint));
            }
            (Some("TestStep"), FileRole::Apply) => {
                let step: TestStep = entry.decode(self.warnings)?;
                for (key, value) in [("kubeconfig", &step.kubeconfig), ("context", &step.context)] {
                    if !value.is_empty() {
                        let hint = "a case runs on one cluster; `skip` it under `kuttl.cases` in matrix.yaml";
                        return Err(entry.unsupported(key, hint));
                    }
                }
                into.step = Some((entry, step));
            }
            (Some("TestAssert"), FileRole::Assert) => {
                let assert = entry.decode(self.warnings)?;
                if let Some((earlier, _)) = into.assert.replace((entry, assert)) {
                    earlier.warn(self.warnings, "KUTTL ignores this TestAssert, since its step has a later one");
                }
            }
            (Some(kind), _) => {
                let hint = "a TestAssert belongs in NN-assert.yaml, and a TestStep in a file that is applied";
                return Err(entry.error_with_hint(format!("KUTTL fails on a {kind} in this file"), hint));
            }
        }
        Ok(())
    }

    fn add_steps(&mut self, gathered: StepFiles, steps: &mut Vec<KuttlStep>) -> Loaded<()> {
        let StepFiles { step, assert, applies, asserts: mut checks, errors } = gathered;
        let assert_timeout = assert.as_ref().and_then(|(_, assert)| seconds(assert.timeout)).unwrap_or(self.timeout);
        if let Some((entry, step)) = step {
            let objects: Vec<_> = step.delete.iter().map(|reference| object(&entry, reference)).try_collect()?;
            if !objects.is_empty() {
                steps.push(entry.step(KuttlAction::Delete(objects), assert_timeout));
            }
            for command in &step.commands {
                steps.push(entry.run(command, self.dir, self.bin, self.timeout)?);
            }
        }
        steps.extend(applies);

        let mut collectors = Vec::new();
        if let Some((entry, assert)) = &assert {
            for command in &assert.commands {
                if command.ignore_failure || command.background || command.timeout != 0 {
                    let text = "KUTTL ignores `ignoreFailure`, `background` and `timeout` on a TestAssert's command";
                    entry.warn(self.warnings, text);
                }
                checks.push(entry.check(Condition::Succeeds(entry.command(command, self.dir, self.bin)?)));
            }
            checks.extend(cel_asserts(entry, assert)?.map(|cel_asserts| entry.check(Condition::Cel(cel_asserts))));
            for collector in &assert.collectors {
                match collector.command() {
                    Ok(command) => collectors.push(entry.command(&command, self.dir, self.bin)?),
                    Err(cause) => entry.warn(self.warnings, &format!("KUTTL skips a collector, since {cause}")),
                }
            }
        }
        checks.extend(errors);
        if let Some(place) = checks.first().map(|first| first.place.clone()) {
            let action = KuttlAction::Assert(Asserts { checks, collectors });
            steps.push(KuttlStep { place, timeout: assert_timeout, action });
        }
        Ok(())
    }

    /// The objects of a file, or of a directory's `*.yaml`, that a TestStep names.
    fn read_named(&mut self, step: &KuttlDoc, written: &str) -> Loaded<Vec<KuttlDoc>> {
        let expanded = expand_variables(written, |name| env::var(name).ok());
        self.reads_environment |= written.contains('$');
        if expanded.contains("://") {
            return Err(step.unsupported(written, "nothing is fetched from a URL; save the file beside the case"));
        }
        let path = self.dir.join(&expanded);
        if !path.exists() {
            let hint = "the path is relative to the case's directory";
            return Err(step.error_with_hint(format!("there is no {}", path.display()), hint));
        }
        let mut files = if path.is_dir() { dir_entries(&path)? } else { vec![path.clone()] };
        for skipped in files.extract_if(.., |file| *file != path && file.extension().is_none_or(|end| end != "yaml")) {
            if skipped.extension().is_some_and(|end| end == "yml") {
                self.warnings.push(skip_warning(&skipped));
            }
        }
        let each = files.iter().map(|file| KuttlDoc::all_in(&self.read(file, false)?, self.warnings));
        each.flatten_ok().collect()
    }

    fn read(&mut self, path: &Path, is_template: bool) -> Loaded<Document> {
        self.files.push(path.to_owned());
        let document = Document::read(path)?;
        self.digester.add((path, document.text(), key_for_secrets_in(document.text().as_bytes())));
        if !is_template {
            return Ok(document);
        }
        self.reads_environment |= template::may_read_environment(&document);
        self.digester.add(json!(self.options.vars).to_string());
        let namespace = self.namespace.get_or_insert_with(|| random_name(NAMESPACE_PREFIX));
        template::render(&document, &json!({"Namespace": namespace, "Vars": self.options.vars}))
    }

    fn is_selected(&mut self, marker: &KuttlDoc) -> Loaded<bool> {
        let written = marker.decode::<TestFile>(self.warnings)?.test_run_selector;
        let is_selected = Selector::from(written).matches(&self.options.labels);
        self.digester.add(is_selected);
        Ok(is_selected)
    }
}

fn object(entry: &KuttlDoc, reference: &Reference) -> Loaded<Object> {
    let Reference { api_version, kind, namespace, name, labels, .. } = reference;
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    Object::try_from(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
        .map_err(|cause| entry.error(Problem::new(format!("in a reference to an object: {cause}"))))
}

fn cel_asserts(entry: &KuttlDoc, assert: &TestAssert) -> Loaded<Option<CelAsserts>> {
    let bound = |reference: &Reference| match reference.name.is_empty() || reference.variable.is_empty() {
        true => Err(entry.error(Problem::new("each of `resourceRefs` needs a `name` and a `ref`"))),
        false => Ok((reference.variable.clone(), object(entry, reference)?)),
    };
    let references: Vec<_> = assert.resource_refs.iter().map(bound).try_collect()?;
    let known = references.iter().map(|(variable, _)| variable.as_str()).collect_vec();
    let parse = |assertion: &Assertion| {
        let parsed = assertion.cel_expr.parse::<Expression>();
        let checked = parsed.and_then(|parsed| parsed.check(&known).map(|()| parsed));
        checked.map_err(|problem| entry.error(problem))
    };
    let all: Vec<_> = assert.assert_all.iter().map(parse).try_collect()?;
    let any: Vec<_> = assert.assert_any.iter().map(parse).try_collect()?;
    let is_empty = references.is_empty() && all.is_empty() && any.is_empty();
    Ok((!is_empty).then_some(CelAsserts { references, all, any }))
}
