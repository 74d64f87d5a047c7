//! Loads what steps say about processes and users: `start`, `stop`, `restart` and `as`.

use super::{
    start_file::StartEntry,
    step_load::{Loaded, StepLoader},
};
use crate::{
    expression::{Template, Text},
    input::{Located, Position},
    model::Problem,
    steps::{Action, Identity},
};

const APISERVER: &str = "apiserver";

impl StepLoader<'_> {
    pub(super) fn start(&self, entry: StartEntry, at: Position) -> Loaded<Action> {
        let mut inner = StepLoader::new(self.file, self.declared.clone());
        inner.declared.variables = self.known(&["ports", "certs"]);
        let command = inner.command(entry.run.clone(), entry.env.clone(), at)?;
        let start = entry
            .finish(command)
            .map_err(|problem| self.file.document.error(problem.at, problem.value))?;
        Ok(Action::Start(Box::new(start)))
    }

    pub(super) fn stop(&self, name: Located<String>) -> Loaded<Action> {
        self.process(&name, name.at, &[]).map(Action::Stop)
    }

    pub(super) fn restart(&self, target: &Template, at: Position) -> Loaded<Action> {
        match target {
            Template::Text(text) if text.as_literal() == Some(APISERVER) => Ok(Action::Restart),
            Template::Text(text) => self.process(&text.to_string(), text.at, &[APISERVER]).map(Action::RestartProcess),
            Template::Fixed(value) if value.is_null() || value.as_bool() == Some(true) => Ok(Action::Restart),
            Template::Map(fields) if fields.is_empty() => Ok(Action::Restart),
            _ => {
                Err(self.refuse(at, "`restart` takes a name", "write `restart: apiserver`, or that of a `start` step"))
            }
        }
    }

    pub(super) fn identity(&self, written: &Template, at: Position) -> Loaded<Identity> {
        let refuse = || {
            let hint = "write `as: NAME`, `as: {user: NAME, groups: [GROUP]}` or `as: {serviceAccount: NAME}`";
            self.refuse(at, "`as` does not name a user", hint)
        };
        let text = |template: &Template| -> Loaded<Text> {
            let Template::Text(text) = template else { return Err(refuse()) };
            self.text(text.clone(), &[])
        };
        let Template::Map(fields) = written else {
            return Ok(Identity::User { name: text(written)?, groups: Vec::new() });
        };
        match (["user", "groups", "serviceAccount"].map(|key| written.field(key)), fields.len()) {
            ([None, None, Some(account)], 1) => text(account).map(Identity::ServiceAccount),
            ([Some(user), None, None], 1) => Ok(Identity::User { name: text(user)?, groups: Vec::new() }),
            ([Some(user), Some(Template::List(groups)), None], 2) => {
                Ok(Identity::User { name: text(user)?, groups: groups.iter().map(text).collect::<Loaded<_>>()? })
            }
            _ => Err(refuse()),
        }
    }

    fn process(&self, name: &str, at: Position, also: &[&str]) -> Loaded<String> {
        let known: Vec<&str> = self.declared.processes.iter().map(String::as_str).chain(also.iter().copied()).collect();
        match known.contains(&name) {
            true => Ok(name.to_owned()),
            false => Err(self.file.document.error(at, Problem::unknown("started process", name, &known))),
        }
    }
}
