//! Turns steps as written into the model, refusing whatever could not run or would be ignored.

use std::{cell::RefCell, hash::Hash, path::PathBuf, time::Duration};

use itertools::Itertools;

use super::{Loaded, StepEntry, discover::SourceFile};
use crate::{
    expression::{Expression, Template, Text},
    input::{Located, Position},
    install,
    matching::{Expect, Warning},
    model::{Digest, Digester, Place, Problem, Timeout},
    steps::{Action, Impersonation, Step},
};

const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30));
const ENVIRONMENT: &str = "env";
const GIVEN_VARIABLES: [&str; 4] = ["namespace", "id", "version", ENVIRONMENT];
const ANSWER_VARIABLES: [&str; 3] = ["body", "status", "warnings"];

/// The variables that earlier steps have saved, and the processes that they have started.
#[derive(Clone, Default)]
pub(super) struct Declared {
    variables: Vec<String>,
    pub processes: Vec<String>,
}

/// Loads the steps of one test or setup, in order.
pub(super) struct StepLoader<'a> {
    pub file: &'a SourceFile,
    pub declared: Declared,
    /// The suite file, and the files that the steps refer to.
    pub files: RefCell<Vec<PathBuf>>,
    /// Digests what the steps are read from. `None` once a step reads the environment.
    digester: RefCell<Option<Digester>>,
}

impl<'a> StepLoader<'a> {
    pub fn new(file: &'a SourceFile, declared: Declared) -> Self {
        let files = vec![file.document.name().into()];
        Self { file, declared, files: files.into(), digester: Some(Digester::default()).into() }
    }

    pub fn add_to_digest(&self, part: impl Hash) {
        self.digester.borrow_mut().iter_mut().for_each(|digester| digester.add(&part));
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digester.borrow().as_ref().map(Digester::digest)
    }

    pub fn step(&mut self, Located { value: mut entry, at }: Located<StepEntry>) -> Loaded<Step> {
        let action = self.action(&mut entry, at)?;
        let key = action.to_string();
        let is = |keys: &[&str]| keys.contains(&key.as_str());
        let is_object = matches!(action, Action::Objects(_));
        let answers = (is_object && !is(&["absent"])) || is(&["request", "run"]);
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
            return Err(self.file.error(at, format!("`{option}` has no effect on this `{key}` step"), "remove it"));
        }
        let expect = entry.expect.unwrap_or_default();
        self.check_expect(&expect, is(&["run"]))?;
        let is_built = matches!(&action, Action::Install(install) if install.manifests().is_none());
        if let Action::Start(start) = &action {
            self.declared.processes.push(start.name.clone());
        }
        Ok(Step {
            stays: entry.stays,
            impersonation: entry.actor.map(|written| self.impersonation(&written, at)).transpose()?,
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

    fn impersonation(&self, written: &Template, at: Position) -> Loaded<Impersonation> {
        let hint = "write `as: NAME`, `as: {user: NAME, groups: [GROUP]}` or `as: {serviceAccount: NAME}`";
        let invalid = || self.file.error(at, "`as` does not name a user", hint);
        let text = |template: &Template| match template {
            Template::Text(text) => self.check_texts([text], &[]).map(|()| text.value.clone()),
            _ => Err(invalid()),
        };
        let Template::Map(fields) = written else { return Ok(Impersonation::User(text(written)?, Vec::new())) };
        match (["user", "groups", "serviceAccount"].map(|key| written.field(key)), fields.len()) {
            ([None, None, Some(account)], 1) => text(account).map(Impersonation::ServiceAccount),
            ([Some(user), None, None], 1) => Ok(Impersonation::User(text(user)?, Vec::new())),
            ([Some(user), Some(Template::List(groups)), None], 2) => {
                Ok(Impersonation::User(text(user)?, groups.iter().map(text).try_collect()?))
            }
            _ => Err(invalid()),
        }
    }

    fn check_expect(&self, expect: &Expect, is_command: bool) -> Loaded<()> {
        let (allowed, kind) = if is_command { (0..=255, "an exit code") } else { (100..=599, "an HTTP status") };
        if let Some(status) = &expect.status
            && (status.0.is_empty() || !status.0.iter().all(|code| allowed.contains(code)))
        {
            let hint = format!("give a number from {} to {}", allowed.start(), allowed.end());
            return Err(self.file.error(status.at, format!("this is not {kind}"), hint));
        }
        if let Some(message) = &expect.message {
            self.check_text(&message.0, message.at, &[])?;
        }
        if let Some(Located { value: Warning::Matching(pattern), at }) = &expect.warning {
            self.check_text(&pattern.0, *at, &[])?;
        }
        for texts in [&expect.raw.contains, &expect.raw.not_contains].into_iter().flatten() {
            texts.0.iter().try_for_each(|text| self.check_text(text, texts.at, &[]))?;
        }
        if let Some(cel) = &expect.cel {
            cel.0.iter().try_for_each(|one| self.check_expression(one, cel.at, &ANSWER_VARIABLES))?;
        }
        expect.body.iter().try_for_each(|body| self.check_template(body, &[]))
    }

    fn declare(&mut self, Located { value: name, at }: Located<String>) -> Loaded<String> {
        let invalid = |hint| Err(self.file.error(at, format!("`{name}` cannot name a saved value"), hint));
        if [&GIVEN_VARIABLES[..], &ANSWER_VARIABLES, &["request", "object"]]
            .concat()
            .contains(&name.as_str())
        {
            return invalid("that name is taken; choose another");
        }
        if !Expression::is_variable(&name) {
            return invalid("use letters, digits and `_`, and no word of CEL's own");
        }
        if !self.declared.variables.contains(&name) {
            self.declared.variables.push(name.clone());
        }
        Ok(name)
    }

    /// Refuses a variable that is neither in scope nor in `extra`, and notes a use of the environment.
    pub fn check_expression(&self, expression: &Expression, at: Position, extra: &[&str]) -> Loaded<()> {
        self.digester.borrow_mut().take_if(|_| expression.uses(ENVIRONMENT));
        let saved = self.declared.variables.iter().map(String::as_str).collect_vec();
        self.locate(at, expression.check(&[&GIVEN_VARIABLES[..], &saved, extra].concat()))
    }

    fn check_text(&self, text: &Text, at: Position, extra: &[&str]) -> Loaded<()> {
        text.expressions().try_for_each(|expression| self.check_expression(expression, at, extra))
    }

    pub fn check_texts<'t>(&self, texts: impl IntoIterator<Item = &'t Located<Text>>, extra: &[&str]) -> Loaded<()> {
        texts.into_iter().try_for_each(|text| self.check_text(text, text.at, extra))
    }

    pub fn check_template(&self, template: &Template, extra: &[&str]) -> Loaded<()> {
        match template {
            Template::Fixed(_) | Template::File(_) => Ok(()),
            Template::Text(text) => self.check_texts([text], extra),
            Template::List(items) => items.iter().try_for_each(|item| self.check_template(item, extra)),
            Template::Map(fields) => fields.iter().try_for_each(|(key, value)| {
                self.check_texts([key], extra)?;
                self.check_template(value, extra)
            }),
        }
    }

    /// Gives a problem its position in the suite file.
    pub fn locate<T>(&self, at: Position, outcome: Result<T, Problem>) -> Loaded<T> {
        outcome.map_err(|problem| self.file.document.error(at, problem))
    }
}
