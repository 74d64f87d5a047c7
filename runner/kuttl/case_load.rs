//! Turns the directory of one case into steps.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::{
    KuttlOptions,
    assert::{Assert, Asserts, CelAsserts, Condition, ResourceRef},
    case_dir::{CaseDir, name_of, why_skipped},
    entry::{KuttlDoc, Loaded, seconds},
    file::{Assertion, Reference, Selected, TestAssert, TestStep},
    name::{FileName, Role},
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
};

pub(super) struct CaseLoader<'a> {
    pub dir: &'a Path,
    pub bin: &'a Path,
    pub timeout: Timeout,
    pub options: &'a KuttlOptions,
    /// The suite's, or one that a template needed to know.
    pub namespace: Option<String>,
    pub warnings: &'a mut Vec<String>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// The text of the steps' files, to tell which other files they use.
    pub mentions: String,
    /// Of what the steps are read from. `None` once that includes the environment.
    pub source: Option<Digester>,
}

/// What the files of one number hold.
#[derive(Default)]
struct StepFiles {
    step: Option<(KuttlDoc, TestStep)>,
    assert: Option<(KuttlDoc, TestAssert)>,
    applies: Vec<KuttlDoc>,
    asserts: Vec<KuttlDoc>,
    errors: Vec<KuttlDoc>,
}

impl CaseLoader<'_> {
    /// Gives the steps, or why the case is skipped.
    pub fn load(&mut self, ignored: &[glob::Pattern]) -> Loaded<Result<Vec<KuttlStep>, &'static str>> {
        let mut found = CaseDir::read(self.dir, ignored)?;
        let mut files = found.others.iter().chain(found.steps.values().flatten().map(|(path, _)| path));
        if let Some(file) = files.find(|file| is_chainsaw(file)) {
            let problem = Problem::new("this is a Chainsaw test, among KUTTL's files").hint(
                "for KUTTL, list it in `ignoreFiles`; for Chainsaw, name it chainsaw-test.yaml, in a directory that no TestSuite lists",
            );
            return Err(InputError::about(file.display(), problem));
        }
        for path in std::mem::take(&mut found.others) {
            if Syntax::of(&path).is_none() {
                found.others.push(path);
                continue;
            }
            let entries = Document::read(&path)
                .and_then(|file| KuttlDoc::all_in(&file, &mut Vec::new()))
                .unwrap_or_default();
            match entries.iter().find(|entry| entry.own_kind() == Some("TestCase")) {
                Some(case) if self.is_selected(case)? => self.files.push(path),
                Some(_) => return Ok(Err("its testRunSelector does not match the run's labels")),
                None => found.others.push(path),
            }
        }
        let mut steps = Vec::new();
        for (index, files) in &found.steps {
            let mut gathered = StepFiles::default();
            files.iter().try_for_each(|(path, name)| self.gather(path, name, *index, &mut gathered))?;
            self.add_steps(gathered, &mut steps)?;
        }
        for path in found.others.iter().filter(|path| !self.mentions.contains(&name_of(path))) {
            self.warnings
                .push(format!("{}: KUTTL skips this file, since {}", path.display(), why_skipped(path)));
        }
        if let Some(timeout) = self.options.timeout {
            steps.iter_mut().for_each(|step| step.timeout = timeout);
        }
        Ok(if steps.is_empty() { Err("it has no steps") } else { Ok(steps) })
    }

    fn gather(&mut self, path: &Path, name: &FileName, index: u32, into: &mut StepFiles) -> Loaded<()> {
        let document = self.read(path, name.is_template)?;
        self.mentions += document.text();
        let mut entries = KuttlDoc::all_in(&document, self.warnings)?;
        for marker in entries.extract_if(.., |entry| entry.own_kind() == Some("TestFile")).collect::<Vec<_>>() {
            if !self.is_selected(&marker)? {
                return Ok(());
            }
        }
        if let Some(meant) = name.meant.filter(|_| entries.iter().any(|entry| entry.own_kind().is_none())) {
            let path = path.display();
            self.warnings
                .push(format!("{path}: KUTTL applies this file; to check it, begin its name with `{meant}`"));
        }
        let had_step = into.step.is_some();
        entries.into_iter().try_for_each(|entry| self.sort(entry, name.role, into))?;
        let Some((entry, step)) = into.step.as_mut().filter(|_| !had_step) else { return Ok(()) };
        if step.index.is_some_and(|own| own != index) {
            self.warnings
                .push(entry.warning("KUTTL ignores `index`, and goes by the number in the file's name"));
        }
        let named = [(Role::Apply, &step.apply), (Role::Assert, &step.assert), (Role::Errors, &step.error)];
        let mut more = Vec::new();
        for (role, paths) in named {
            for path in paths {
                more.extend(self.named(entry, path)?.into_iter().map(|entry| (entry, role)));
            }
        }
        more.into_iter().try_for_each(|(entry, role)| self.sort(entry, role, into))
    }

    fn sort(&mut self, entry: KuttlDoc, role: Role, into: &mut StepFiles) -> Loaded<()> {
        let misplaced = |message: &str, hint| Err(entry.error(Problem::new(message).hint(hint)));
        match (entry.own_kind(), role) {
            (None, Role::Apply) => into.applies.push(entry),
            (None, Role::Assert) => into.asserts.push(entry),
            (None, Role::Errors) => into.errors.push(entry),
            (Some("TestStep"), Role::Apply) if into.step.is_some() => {
                return misplaced("this step has a TestStep already", "join the two, or give this file a new number");
            }
            (Some("TestStep"), Role::Apply) => {
                let step: TestStep = entry.decode(self.warnings)?;
                for (key, value) in [("kubeconfig", &step.kubeconfig), ("context", &step.context)] {
                    if !value.is_empty() {
                        let hint = "a case runs on one cluster; `skip` it under `kuttl.cases` in matrix.yaml";
                        return Err(entry.unsupported(key, hint));
                    }
                }
                into.step = Some((entry, step));
            }
            (Some("TestAssert"), Role::Assert) => {
                let assert = entry.decode(self.warnings)?;
                if let Some((earlier, _)) = into.assert.replace((entry, assert)) {
                    self.warnings
                        .push(earlier.warning("KUTTL ignores this TestAssert, since its step has a later one"));
                }
            }
            (Some(kind), _) => {
                let hint = "a TestAssert belongs in NN-assert.yaml, and a TestStep in a file that is applied";
                return misplaced(&format!("KUTTL fails on a {kind} in this file"), hint);
            }
        }
        Ok(())
    }

    fn add_steps(&mut self, gathered: StepFiles, steps: &mut Vec<KuttlStep>) -> Loaded<()> {
        let StepFiles { step, assert, applies, asserts, errors } = gathered;
        let assert_timeout = assert.as_ref().and_then(|(_, assert)| seconds(assert.timeout)).unwrap_or(self.timeout);
        if let Some((entry, step)) = step {
            let objects = step
                .delete
                .iter()
                .map(|reference| object(&entry, reference))
                .collect::<Loaded<Vec<_>>>()?;
            if !objects.is_empty() {
                steps.push(entry.step(KuttlAction::Delete(objects), assert_timeout));
            }
            for command in &step.commands {
                steps.push(entry.run(command, self.dir, self.bin, self.timeout)?);
            }
        }
        steps.extend(applies.iter().map(|entry| entry.applied(self.timeout)));

        let check = |entry: &KuttlDoc, condition| Assert { place: entry.place(), condition };
        let mut checks: Vec<_> = asserts
            .iter()
            .map(|entry| check(entry, Condition::Inventory(entry.manifest.clone())))
            .collect();
        let mut collectors = Vec::new();
        if let Some((entry, assert)) = &assert {
            for command in &assert.commands {
                if command.ignore_failure || command.background || command.timeout != 0 {
                    let text = "KUTTL ignores `ignoreFailure`, `background` and `timeout` on a TestAssert's command";
                    self.warnings.push(entry.warning(text));
                }
                checks.push(check(entry, Condition::Succeeds(entry.command(command, self.dir, self.bin)?)));
            }
            checks.extend(cel_asserts(entry, assert)?.map(|cel_asserts| check(entry, Condition::True(cel_asserts))));
            for collector in &assert.collectors {
                match collector.command() {
                    Ok(command) => collectors.push(entry.command(&command, self.dir, self.bin)?),
                    Err(cause) => self.warnings.push(entry.warning(&format!("KUTTL skips a collector, since {cause}"))),
                }
            }
        }
        checks.extend(errors.iter().map(|entry| check(entry, Condition::Absent(entry.manifest.clone()))));
        if let Some(place) = checks.first().map(|first| first.place.clone()) {
            let action = KuttlAction::Assert(Asserts { checks, collectors });
            steps.push(KuttlStep { place, timeout: assert_timeout, action });
        }
        Ok(())
    }

    /// The objects of a file, or of a directory's `*.yaml`, that a TestStep names.
    fn named(&mut self, step: &KuttlDoc, written: &str) -> Loaded<Vec<KuttlDoc>> {
        let expanded = expand_variables(written, |name| env::var(name).ok());
        self.source.take_if(|_| written.contains('$'));
        if expanded.contains("://") {
            return Err(step.unsupported(written, "nothing is fetched from a URL; save the file beside the case"));
        }
        let path = self.dir.join(&expanded);
        if !path.exists() {
            let problem = Problem::new(format!("there is no {}", path.display()));
            return Err(step.error(problem.hint("the path is relative to the case's directory")));
        }
        let mut files = if path.is_dir() { dir_entries(&path)? } else { vec![path.clone()] };
        for skipped in files.extract_if(.., |file| *file != path && file.extension().is_none_or(|end| end != "yaml")) {
            if skipped.extension().is_some_and(|end| end == "yml") {
                self.warnings.push(format!(
                    "{}: KUTTL skips this file, since {}",
                    skipped.display(),
                    why_skipped(&skipped)
                ));
            }
        }
        let each = files.iter().map(|file| KuttlDoc::all_in(&self.read(file, false)?, self.warnings));
        Ok(each.collect::<Loaded<Vec<_>>>()?.concat())
    }

    fn read(&mut self, path: &Path, is_template: bool) -> Loaded<Document> {
        self.files.push(path.to_owned());
        let document = Document::read(path)?;
        self.source
            .iter_mut()
            .for_each(|source| source.add((path, document.text(), key_for_secrets_in(document.text().as_bytes()))));
        if !is_template {
            return Ok(document);
        }
        self.source.take_if(|_| template::may_read_environment(&document));
        self.source.iter_mut().for_each(|source| source.add(json!(self.options.vars).to_string()));
        let namespace = self.namespace.get_or_insert_with(|| random_name(NAMESPACE_PREFIX));
        template::render(&document, &json!({"Namespace": namespace, "Vars": self.options.vars}))
    }

    fn is_selected(&mut self, marker: &KuttlDoc) -> Loaded<bool> {
        let written = marker.decode::<Selected>(self.warnings)?.test_run_selector;
        let is_selected = Selector::from(written).matches(&self.options.labels);
        self.source.iter_mut().for_each(|source| source.add(is_selected));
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
        false => Ok(ResourceRef { variable: reference.variable.clone(), object: object(entry, reference)? }),
    };
    let references: Vec<ResourceRef> = assert.resource_refs.iter().map(bound).collect::<Loaded<_>>()?;
    let known: Vec<String> = references.iter().map(|reference| reference.variable.clone()).collect();
    let parse = |assertion: &Assertion| {
        let parsed = assertion.cel_expr.parse::<Expression>();
        parsed
            .and_then(|parsed| parsed.check(&known).map(|()| parsed))
            .map_err(|problem| entry.error(problem))
    };
    let all: Vec<_> = assert.assert_all.iter().map(parse).collect::<Loaded<_>>()?;
    let any: Vec<_> = assert.assert_any.iter().map(parse).collect::<Loaded<_>>()?;
    let is_empty = references.is_empty() && all.is_empty() && any.is_empty();
    Ok((!is_empty).then_some(CelAsserts { references, all, any }))
}
