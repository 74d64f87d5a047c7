//! Loads the action of a step, with the options that belong to that action.

use std::sync::Arc;

use itertools::Itertools;

use super::{Loaded, StepEntry, step_file::PatchType, step_load::StepLoader};
use crate::{
    expression::{Template, Texts},
    host::key_for_secrets_in,
    input::{Document, Manifest, Position, data_files},
    install::Source,
    model::Problem,
    steps::{
        Action, CommandLine, HookType, InstallStep, ObjectStep, Patch, RawRequest, UserCommand, Verb, WebhookStep,
    },
};

const APISERVER: &str = "apiserver";

impl StepLoader<'_> {
    /// Takes the action and the options that it uses out of `entry`.
    pub(super) fn action(&self, entry: &mut StepEntry, at: Position) -> Loaded<Action> {
        let force = entry.force.take_if(|_| entry.apply.is_some()).unwrap_or(false);
        let patch = if entry.patch.is_some() { self.patch(entry, at)? } else { Patch::Merge };
        let verbs = [
            (Verb::Create, entry.create.take()),
            (Verb::Apply { force }, entry.apply.take()),
            (Verb::Replace, entry.replace.take()),
            (Verb::CreateOrReplace, entry.create_or_replace.take()),
            (Verb::Update, entry.update.take()),
            (Verb::Patch(patch), entry.patch.take()),
            (Verb::Delete, entry.delete.take()),
            (Verb::Get, entry.get.take()),
            (Verb::List, entry.list.take()),
            (Verb::Watch, entry.watch.take()),
            (Verb::Assert, entry.assert.take()),
            (Verb::Absent, entry.absent.take()),
        ];
        let on_objects = verbs.map(|(verb, object)| Some(self.object_action(verb, object?, entry, at)));
        let others = [
            entry.request.take().map(|request| self.request(request)),
            entry
                .run
                .take()
                .map(|line| self.command(line, entry.env.take(), at, &[]).map(Action::Run)),
            entry.install.take().map(|source| self.install(source.0)),
            entry.start.take().map(|start| self.start(start, at)),
            entry.webhook.take().map(|webhook| self.webhook(webhook, at)),
            entry.settles.take().map(|name| {
                self.process(&name, name.at, &[])
                    .map(|process| Action::Settles { process, quiet: entry.stays.take() })
            }),
            entry.stop.take().map(|name| self.process(&name, name.at, &[]).map(Action::StopProcess)),
            entry.restart.take().map(|target| self.restart(&target, at)),
            entry.upgrade.take().map(|upgrade| Ok(Action::Upgrade { from: upgrade.0 })),
        ];
        let mut actions: Vec<Action> = on_objects.into_iter().chain(others).flatten().try_collect()?;
        if let [first, second, ..] = &actions[..] {
            let hint = "begin the second with `- `, to make it a step of its own";
            return Err(self.file.error(at, format!("this step has two actions, `{first}` and `{second}`"), hint));
        }
        let hint = "give it one such as `create`, `patch`, `get`, `assert`, `request` or `run`, with a value";
        actions.pop().ok_or_else(|| self.file.error(at, "this step has no action", hint))
    }

    fn object_action(&self, verb: Verb, object: Template, entry: &mut StepEntry, at: Position) -> Loaded<Action> {
        if let (Verb::Assert, Template::Text(text)) = (&verb, &object)
            && let Some(source) = text.as_literal()
        {
            let expression = self.locate(text.at, source.parse())?;
            self.check_expression(&expression, text.at, &[])?;
            return Ok(Action::AssertExpression(expression));
        }
        let manager = entry.manager.take_if(|_| verb.writes());
        let subresource = entry.subresource.take_if(|_| verb.writes() || matches!(verb, Verb::Get));
        let query = entry.query.take_if(|_| !matches!(verb, Verb::Assert | Verb::Absent)).unwrap_or_default();
        self.check_texts(manager.iter().chain(query.values()), &[])?;
        let objects = if let Some((name, bytes)) = self.referenced_file(&object)? {
            let manifests = Manifest::all_in(&Document::from_bytes(name.clone(), &bytes)?)?;
            if manifests.is_empty() {
                return Err(self.file.error(at, format!("{name} holds no objects"), "check the path"));
            }
            manifests.into_iter().map(Template::File).collect()
        } else {
            self.check_template(&object, &[])?;
            self.locate(at, check_object(&verb, &object))?;
            vec![object]
        };
        Ok(Action::Objects(ObjectStep { verb, objects, manager, subresource, query }))
    }

    /// The name and bytes of the file, if `template` is `{file: PATH}`.
    fn referenced_file(&self, template: &Template) -> Loaded<Option<(String, Vec<u8>)>> {
        let (Template::Map(fields), Some(Template::Text(path))) = (template, template.field("file")) else {
            return Ok(None);
        };
        let (1, Some(literal)) = (fields.len(), path.as_literal()) else {
            let hint = "write `{file: PATH}` alone; the path and the file are taken as they are";
            return Err(self.file.error(path.at, "`file` takes no other keys and no expressions", hint));
        };
        let (name, bytes) = self.locate(path.at, self.file.read_relative(literal))?;
        self.files.borrow_mut().push(name.clone().into());
        self.add_to_digest((&bytes, key_for_secrets_in(&bytes)));
        Ok(Some((name, bytes)))
    }

    fn patch(&self, entry: &mut StepEntry, at: Position) -> Loaded<Patch> {
        let hint = "list a JSON patch's operations in `ops`";
        match (entry.patch_type.take(), entry.ops.take()) {
            (None | Some(PatchType::Merge), None) => Ok(Patch::Merge),
            (Some(PatchType::Strategic), None) => Ok(Patch::Strategic),
            (None | Some(PatchType::Json), Some(ops)) => self.check_template(&ops, &[]).map(|()| Patch::Json(ops)),
            _ => Err(self.file.error(at, "`ops` and `type: json` go together", hint)),
        }
    }

    fn request(&self, mut request: RawRequest) -> Loaded<Action> {
        if !request.path.to_string().starts_with(['/', '$']) {
            return Err(self
                .file
                .error(request.path.at, "the path must begin with `/`", "such as /api/v1/namespaces"));
        }
        self.check_texts([&request.path], &[])?;
        if let Some(body) = &request.body {
            if matches!(body, Template::Map(fields) if fields.len() == 1) {
                request.file = self.referenced_file(body)?.map(|(_, bytes)| bytes.into());
            }
            self.check_template(body, &[])?;
        }
        self.check_texts(request.headers.iter().flat_map(Texts::values), &[])?;
        Ok(Action::Request(request))
    }

    pub(super) fn command(
        &self,
        line: Template,
        env: Option<Texts>,
        at: Position,
        extra: &[&str],
    ) -> Loaded<UserCommand> {
        self.check_template(&line, extra)?;
        let message = "`run` takes a shell script, or a list of a program and its arguments";
        let word = |word| match word {
            Template::Text(text) => Ok(text.value),
            _ => Err(self.file.error(at, message, "put quotes around numbers, `true` and `false`")),
        };
        let line = match line {
            Template::List(words) if !words.is_empty() => {
                CommandLine::Words(words.into_iter().map(word).try_collect()?)
            }
            script => CommandLine::Shell(word(script)?),
        };
        let env = env.unwrap_or_default();
        self.check_texts(env.values(), extra)?;
        Ok(UserCommand { line, dir: self.file.working_dir(), env })
    }

    fn install(&self, source: Source) -> Loaded<Action> {
        let install = InstallStep::new(source.relative_to(&self.file.working_dir()))?;
        let Source { path, values, .. } = &install.source;
        let below = if path.is_dir() { data_files(path)? } else { Vec::new() };
        self.files.borrow_mut().extend([below, values.0.clone(), vec![path.clone()]].concat());
        Ok(Action::Install(Box::new(install)))
    }

    fn webhook(&self, webhook: WebhookStep, at: Position) -> Loaded<Action> {
        let WebhookStep { kind, rules, settings, when, deny, patch, convert } = &webhook;
        let is_admission = *kind != HookType::Conversion;
        let misplaced = [
            ("rules", rules.is_some() && !is_admission),
            ("settings", settings.is_some() && !is_admission),
            ("deny", deny.is_some() && !is_admission),
            ("when", when.is_some() && deny.is_none() && patch.is_none()),
            ("patch", patch.is_some() && (*kind != HookType::Mutating || deny.is_some())),
            ("convert", convert.is_some() && is_admission),
        ];
        if let Some((key, _)) = misplaced.into_iter().find(|(_, misplaced)| *misplaced) {
            let hint = "a validating webhook can `deny`, a mutating one `deny` or `patch`, a conversion one `convert`";
            return Err(self.file.error(at, format!("`{key}` has no effect on this webhook"), hint));
        }
        if is_admission && rules.is_none() {
            let hint =
                "such as `rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`";
            return Err(self.file.error(at, "an admission webhook needs `rules`", hint));
        }
        webhook
            .conversions()
            .iter()
            .try_for_each(|one| self.check_template(&one.patch, &["object"]))?;
        rules.iter().chain(settings).try_for_each(|template| self.check_template(template, &[]))?;
        patch.iter().try_for_each(|patch| self.check_template(patch, &["request"]))?;
        when.iter().try_for_each(|when| self.check_expression(when, when.at, &["request"]))?;
        self.check_texts(deny, &["request"])?;
        Ok(Action::Webhook(Arc::new(webhook)))
    }

    fn restart(&self, target: &Template, at: Position) -> Loaded<Action> {
        let hint = "write `restart: apiserver`, or that of a `start` step";
        match target {
            Template::Text(text) if text.as_literal() == Some(APISERVER) => Ok(Action::RestartApiserver),
            Template::Text(text) => self.process(&text.to_string(), text.at, &[APISERVER]).map(Action::RestartProcess),
            Template::Fixed(value) if value.is_null() || value.as_bool() == Some(true) => Ok(Action::RestartApiserver),
            Template::Map(fields) if fields.is_empty() => Ok(Action::RestartApiserver),
            _ => Err(self.file.error(at, "`restart` takes a name", hint)),
        }
    }

    fn process(&self, name: &str, at: Position, also: &[&str]) -> Loaded<String> {
        let known = self.declared.processes.iter().map(String::as_str).chain(also.iter().copied());
        self.locate(at, one_of("started process", name, &known.collect_vec()))
    }
}

pub(super) fn one_of(kind: &str, name: &str, known: &[impl AsRef<str>]) -> Result<String, Problem> {
    let is_known = known.iter().any(|other| other.as_ref() == name);
    if is_known { Ok(name.to_owned()) } else { Err(Problem::unknown(kind, name, known)) }
}

fn check_object(verb: &Verb, object: &Template) -> Result<(), Problem> {
    const FORM: &str = "write an object with `apiVersion`, `kind` and `metadata`, or `{file: PATH}`";
    match object {
        Template::Text(text) if text.as_literal().is_none() => return Ok(()),
        Template::Map(_) => {}
        _ => return Err(Problem::new(format!("`{verb}` takes an object")).hint(FORM)),
    }
    if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| object.field(key).is_none()) {
        return Err(Problem::new(format!("the object has no `{key}`")).hint(FORM));
    }
    // An option indented one level too far would be sent to the server, and its check silently lost.
    if let Some(key) = ["expect", "save"].into_iter().find(|key| object.field(key).is_some()) {
        return Err(Problem::new(format!("`{key}` is inside the object")).hint(format!("indent it as far as `{verb}`")));
    }
    let has_name = |metadata: &Template| matches!(metadata, Template::Text(_)) || metadata.field("name").is_some();
    if verb.needs_name() && !object.field("metadata").is_some_and(has_name) {
        return Err(Problem::new(format!("`{verb}` needs the object's name")).hint("add `metadata: {name: …}`"));
    }
    Ok(())
}
