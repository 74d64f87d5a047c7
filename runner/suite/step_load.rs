//! Turns steps as written into the model, refusing whatever could not run or would be ignored.

use std::{cell::RefCell, collections::BTreeMap, hash::Hash, path::PathBuf, sync::Arc, time::Duration};

use super::{
    StepEntry,
    discover::SourceFile,
    step_file::{PatchType, RequestEntry, Texts},
};
use crate::{
    expression::{Expression, Template, Text},
    host::key_for_secrets_in,
    input::{Document, InputError, Located, Manifest, Position, data_files},
    install::{self, Source},
    matching::{Expect, Warning},
    model::{Digest, Digester, PathOr, Place, Problem, Timeout},
    steps::{
        Action, CallOptions, Command, CommandLine, InstallStep, ObjectStep, Patch, RawBody, RawRequest, Step, Verb,
    },
};

const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30));
const ENVIRONMENT: &str = "env";
const GIVEN_VARIABLES: [&str; 4] = ["namespace", "id", "version", ENVIRONMENT];
const ANSWER_VARIABLES: [&str; 3] = ["body", "status", "warnings"];

/// What earlier steps have made for later ones to name.
#[derive(Clone)]
pub(super) struct Declared {
    pub variables: Vec<String>,
    pub processes: Vec<String>,
}

impl Default for Declared {
    fn default() -> Self {
        Self { variables: GIVEN_VARIABLES.map(str::to_owned).into(), processes: Vec::new() }
    }
}

pub(super) type Loaded<T> = Result<T, Box<InputError>>;

/// Loads the steps of one test or setup, in order, keeping track of what they have saved.
pub(super) struct StepLoader<'a> {
    pub file: &'a SourceFile,
    pub declared: Declared,
    /// Its own file, and those that its steps refer to.
    pub files: RefCell<Vec<PathBuf>>,
    /// Of what its steps are read from. `None` once one reads the environment.
    source: RefCell<Option<Digester>>,
}

impl<'a> StepLoader<'a> {
    pub fn new(file: &'a SourceFile, declared: Declared) -> Self {
        Self {
            file,
            declared,
            files: vec![file.document.name().into()].into(),
            source: Some(Digester::default()).into(),
        }
    }

    pub fn add_source(&self, part: impl Hash) {
        self.source.borrow_mut().iter_mut().for_each(|digester| digester.add(&part));
    }

    pub fn source(&self) -> Option<Digest> {
        self.source.borrow().as_ref().map(Digester::digest)
    }

    pub fn step(&mut self, Located { value: mut entry, at }: Located<StepEntry>) -> Loaded<Step> {
        let action = self.action(&mut entry, at)?;
        let key = action.key();
        let is = |keys: &[&str]| keys.contains(&key);
        let answers = !is(&["absent", "webhook", "restart", "upgrade", "install", "start", "stop"])
            && !matches!(action, Action::Until(_));
        let is_object = matches!(action, Action::Objects(_));
        let unused = [
            ("expect", entry.expect.is_some() && !answers),
            ("save", entry.save.is_some() && !answers && !is(&["webhook", "start"])),
            ("lists", entry.lists.is_some() && !answers && !is_object),
            ("retry", entry.retry.is_some() && (!answers || is(&["assert", "watch"]))),
            ("timeout", entry.timeout.is_some() && action.stops_the_server()),
            ("versions", entry.versions.is_some() && is(&["upgrade"])),
            ("stays", entry.stays.is_some() && !is(&["assert", "absent"])),
            ("as", entry.actor.is_some() && !is_object && !is(&["request", "run"])),
            ("manager", entry.manager.is_some()),
            ("force", entry.force.is_some()),
            ("type", entry.patch_type.is_some()),
            ("ops", entry.ops.is_some()),
            ("subresource", entry.subresource.is_some()),
            ("query", entry.query.is_some()),
            ("env", entry.env.is_some()),
            ("expect.warning", is(&["run"]) && entry.expect.as_ref().is_some_and(|expect| expect.warning.is_some())),
        ];
        if let Some((option, _)) = unused.into_iter().find(|(_, unused)| *unused) {
            return Err(self.refuse(at, format!("`{option}` has no effect on this `{key}` step"), "remove it"));
        }
        let expect = entry.expect.unwrap_or_default();
        self.check_expect(&expect, is(&["run"]))?;
        let is_built = matches!(&action, Action::Install(install) if install.manifests().is_none());
        if let Action::Start(start) = &action {
            self.declared.processes.push(start.name.clone());
        }
        Ok(Step {
            stays: entry.stays,
            identity: entry.actor.map(|written| self.identity(&written, at)).transpose()?,
            is_final: false,
            place: Place { file: self.file.document.name().into(), line: at.line },
            name: entry.name,
            versions: entry.versions,
            action,
            expect,
            lists: entry.lists.unwrap_or_default(),
            save: entry.save.map(|name| self.declare(name)).transpose()?,
            timeout: entry.timeout.unwrap_or(if is_built { install::DEFAULT_TIMEOUT } else { DEFAULT_TIMEOUT }),
            retry: entry.retry.unwrap_or(false),
        })
    }

    /// Takes the action and the options that it uses out of `entry`.
    fn action(&self, entry: &mut StepEntry, at: Position) -> Loaded<Action> {
        let mut actions = Vec::new();
        let objects = [
            entry.create.take().map(|object| (Verb::Create, object)),
            entry
                .apply
                .take()
                .map(|object| (Verb::Apply { force: entry.force.take().unwrap_or(false) }, object)),
            entry.replace.take().map(|object| (Verb::Replace, object)),
            entry.create_or_replace.take().map(|object| (Verb::CreateOrReplace, object)),
            entry.update.take().map(|object| (Verb::Update, object)),
            entry
                .patch
                .take()
                .map(|object| self.patch(entry, at).map(|patch| (Verb::Patch(patch), object)))
                .transpose()?,
            entry.delete.take().map(|object| (Verb::Delete, object)),
            entry.get.take().map(|object| (Verb::Get, object)),
            entry.list.take().map(|object| (Verb::List, object)),
            entry.watch.take().map(|object| (Verb::Watch, object)),
            entry.assert.take().map(|object| (Verb::Assert, object)),
            entry.absent.take().map(|object| (Verb::Absent, object)),
        ];
        for (verb, object) in objects.into_iter().flatten() {
            actions.push(self.object_action(verb, object, entry, at)?);
        }
        if let Some(request) = entry.request.take() {
            actions.push(self.request(request)?);
        }
        if let Some(line) = entry.run.take() {
            actions.push(Action::Run(self.command(line, entry.env.take(), at)?));
        }
        if let Some(PathOr(source)) = entry.install.take() {
            actions.push(self.install(source)?);
        }
        if let Some(start) = entry.start.take() {
            actions.push(self.start(start, at)?);
        }
        if let Some(webhook) = entry.webhook.take() {
            actions.push(Action::Webhook(Arc::new(self.hook(webhook, at)?)));
        }
        if let Some(name) = entry.stop.take() {
            actions.push(self.stop(name)?);
        }
        if let Some(target) = entry.restart.take() {
            actions.push(self.restart(&target, at)?);
        }
        actions.extend(entry.upgrade.take().map(|upgrade| Action::Upgrade { from: upgrade.0 }));
        let mut actions = actions.into_iter();
        match (actions.next(), actions.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => Err(self.refuse(
                at,
                format!("this step has two actions, `{}` and `{}`", first.key(), second.key()),
                "begin the second with `- `, to make it a step of its own",
            )),
            (None, _) => Err(self.refuse(
                at,
                "this step has no action",
                "give it one such as `create`, `patch`, `get`, `assert`, `request` or `run`, with a value",
            )),
        }
    }

    fn install(&self, source: Source) -> Loaded<Action> {
        let install = InstallStep::new(source.relative_to(&self.file.working_dir()))?;
        let Source { path, values, .. } = &install.source;
        let files = if path.is_dir() { data_files(path)? } else { Vec::new() };
        self.files
            .borrow_mut()
            .extend(files.into_iter().chain(values.0.clone()).chain([path.clone()]));
        Ok(Action::Install(Arc::new(install)))
    }

    fn object_action(&self, verb: Verb, object: Template, entry: &mut StepEntry, at: Position) -> Loaded<Action> {
        if let (Verb::Assert, Template::Text(text)) = (&verb, &object)
            && let Some(source) = text.as_literal()
        {
            let expression = source
                .parse::<Expression>()
                .and_then(|parsed| self.check(&[], |known| parsed.check(known)).map(|()| parsed));
            return expression
                .map(Action::Until)
                .map_err(|problem| self.file.document.error(text.at, problem));
        }
        let writes = verb.writes();
        let waits = matches!(verb, Verb::Assert | Verb::Absent);
        let options = CallOptions {
            manager: entry.manager.take_if(|_| writes).map(|text| self.text(text, &[])).transpose()?,
            subresource: entry.subresource.take_if(|_| writes || matches!(verb, Verb::Get)),
            query: self.texts(entry.query.take_if(|_| !waits))?,
        };
        let objects = match self.referenced_file(&object)? {
            Some((name, bytes)) => {
                let objects = Manifest::all_in(&Document::from_bytes(name.clone(), &bytes)?)?;
                if objects.is_empty() {
                    return Err(self.refuse(at, format!("{name} holds no objects"), "check the path"));
                }
                objects.into_iter().map(Template::File).collect()
            }
            None => {
                self.check_object(&verb, &object, at)?;
                vec![object]
            }
        };
        Ok(Action::Objects(ObjectStep { verb, objects, options }))
    }

    fn check_object(&self, verb: &Verb, object: &Template, at: Position) -> Loaded<()> {
        const FORM: &str = "write an object with `apiVersion`, `kind` and `metadata`, or `{file: PATH}`";
        self.template(object, &[])?;
        match object {
            Template::Text(text) if text.as_literal().is_none() => return Ok(()),
            Template::Map(_) => {}
            _ => return Err(self.refuse(at, format!("`{}` takes an object", verb.key()), FORM)),
        }
        if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| object.field(key).is_none()) {
            return Err(self.refuse(at, format!("the object has no `{key}`"), FORM));
        }
        // An option indented one level too far would be sent to the server, and its check silently lost.
        if let Some(key) = ["expect", "save"].into_iter().find(|key| object.field(key).is_some()) {
            let hint = format!("indent it as far as `{}`", verb.key());
            return Err(self.refuse(at, format!("`{key}` is inside the object"), &hint));
        }
        let named = match object.field("metadata") {
            Some(Template::Text(_)) => true,
            metadata => metadata.is_some_and(|metadata| metadata.field("name").is_some()),
        };
        if verb.needs_name() && !named {
            return Err(self.refuse(
                at,
                format!("`{}` needs the object's name", verb.key()),
                "add `metadata: {name: …}`",
            ));
        }
        Ok(())
    }

    fn referenced_file(&self, template: &Template) -> Loaded<Option<(String, Vec<u8>)>> {
        let (Template::Map(fields), Some(Template::Text(path))) = (template, template.field("file")) else {
            return Ok(None);
        };
        let (1, Some(literal)) = (fields.len(), path.as_literal()) else {
            let hint = "write `{file: PATH}` alone; the path and the file are taken as they are";
            return Err(self.refuse(path.at, "`file` takes no other keys and no expressions", hint));
        };
        let (name, bytes) = self
            .file
            .read_beside(literal)
            .map_err(|problem| self.file.document.error(path.at, problem))?;
        self.files.borrow_mut().push(name.clone().into());
        self.add_source((&bytes, key_for_secrets_in(&bytes)));
        Ok(Some((name, bytes)))
    }

    fn patch(&self, entry: &mut StepEntry, at: Position) -> Loaded<Patch> {
        match (entry.patch_type.take(), entry.ops.take()) {
            (None | Some(PatchType::Merge), None) => Ok(Patch::Merge),
            (Some(PatchType::Strategic), None) => Ok(Patch::Strategic),
            (None | Some(PatchType::Json), Some(ops)) => self.template(&ops, &[]).map(|()| Patch::Json(ops)),
            _ => Err(self.refuse(at, "`ops` and `type: json` go together", "list a JSON patch's operations in `ops`")),
        }
    }

    fn request(&self, entry: RequestEntry) -> Loaded<Action> {
        if !entry.path.to_string().starts_with(['/', '$']) {
            return Err(self.refuse(entry.path.at, "the path must begin with `/`", "such as /api/v1/namespaces"));
        }
        let body = entry.body.map(|body| -> Loaded<_> {
            let file = if matches!(&body, Template::Map(fields) if fields.len() == 1) {
                self.referenced_file(&body)?
            } else {
                None
            };
            match file {
                Some((_, bytes)) => Ok(RawBody::File(bytes.into())),
                None => self.template(&body, &[]).map(|()| RawBody::Inline(body)),
            }
        });
        Ok(Action::Request(RawRequest {
            method: entry.method.into(),
            path: self.text(entry.path, &[])?,
            body: body.transpose()?,
            content_type: entry.content_type,
            headers: self.texts(entry.headers)?,
        }))
    }

    pub(super) fn command(&self, line: Template, env: Option<Texts>, at: Position) -> Loaded<Command> {
        self.template(&line, &[])?;
        let refuse = || {
            let hint = "put quotes around numbers, `true` and `false`";
            self.refuse(at, "`run` takes a shell script, or a list of a program and its arguments", hint)
        };
        let word = |word| if let Template::Text(text) = word { Ok(text.value) } else { Err(refuse()) };
        let line = match line {
            Template::List(words) if !words.is_empty() => {
                CommandLine::Words(words.into_iter().map(word).collect::<Loaded<_>>()?)
            }
            script => CommandLine::Shell(word(script)?),
        };
        Ok(Command { line, dir: self.file.working_dir(), env: self.texts(env)? })
    }

    fn check_expect(&self, expect: &Expect, is_command: bool) -> Loaded<()> {
        let (allowed, kind) = if is_command { (0..=255, "an exit code") } else { (100..=599, "an HTTP status") };
        if let Some(status) = &expect.status
            && (status.0.is_empty() || !status.0.iter().all(|code| allowed.contains(code)))
        {
            let hint = format!("give a number from {} to {}", allowed.start(), allowed.end());
            return Err(self.refuse(status.at, format!("this is not {kind}"), &hint));
        }
        if let Some(message) = &expect.message {
            self.located(message.at, self.check(&[], |known| message.0.check(known)))?;
        }
        if let Some(Located { value: Warning::Matching(pattern), at }) = &expect.warning {
            self.located(*at, self.check(&[], |known| pattern.0.check(known)))?;
        }
        for texts in [&expect.raw.contains, &expect.raw.not_contains].into_iter().flatten() {
            self.located(texts.at, self.check(&[], |known| texts.0.iter().try_for_each(|text| text.check(known))))?;
        }
        if let Some(cel) = &expect.cel {
            let check = |known: &[String]| cel.0.iter().try_for_each(|expression| expression.check(known));
            self.located(cel.at, self.check(&ANSWER_VARIABLES, check))?;
        }
        expect.body.iter().try_for_each(|body| self.template(body, &[]))
    }

    fn declare(&mut self, Located { value: name, at }: Located<String>) -> Loaded<String> {
        let taken = GIVEN_VARIABLES
            .iter()
            .chain(&ANSWER_VARIABLES)
            .chain(&["request", "object"])
            .any(|own| *own == name);
        if taken || !Expression::is_variable(&name) {
            let hint = if taken {
                "that name is taken; choose another"
            } else {
                "use letters, digits and `_`, and no word of CEL's own"
            };
            return Err(self.refuse(at, format!("`{name}` cannot name a saved value"), hint));
        }
        if !self.declared.variables.contains(&name) {
            self.declared.variables.push(name.clone());
        }
        Ok(name)
    }

    pub(super) fn known(&self, extra: &[&str]) -> Vec<String> {
        self.declared
            .variables
            .iter()
            .cloned()
            .chain(extra.iter().map(|name| (*name).to_owned()))
            .collect()
    }

    /// Gives `check` the variables in scope, with `extra`. It notes whether the environment is needed among them.
    pub(super) fn check<E>(&self, extra: &[&str], check: impl Fn(&[String]) -> Result<(), E>) -> Result<(), E> {
        let mut known = self.known(extra);
        known.retain(|name| name != ENVIRONMENT);
        check(&known).or_else(|_| {
            self.source.take();
            check(&self.known(extra))
        })
    }

    pub(super) fn template(&self, template: &Template, extra: &[&str]) -> Loaded<()> {
        self.check(extra, |known| template.check(known))
            .map_err(|problem| self.file.document.error(problem.at, problem.value))
    }

    pub(super) fn text(&self, text: Located<Text>, extra: &[&str]) -> Loaded<Text> {
        self.located(text.at, self.check(extra, |known| text.check(known))).map(|()| text.value)
    }

    fn texts(&self, texts: Option<Texts>) -> Loaded<BTreeMap<String, Text>> {
        texts
            .into_iter()
            .flatten()
            .map(|(name, text)| Ok((name, self.text(text, &[])?)))
            .collect()
    }

    pub(super) fn located(&self, at: Position, outcome: Result<(), Problem>) -> Loaded<()> {
        outcome.map_err(|problem| self.file.document.error(at, problem))
    }

    pub(super) fn refuse(&self, at: Position, message: impl Into<String>, hint: &str) -> Box<InputError> {
        self.file.document.error(at, Problem::new(message).hint(hint))
    }
}
