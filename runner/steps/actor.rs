//! The `as` option: a step acts as another user.

use itertools::Itertools;

use super::StepResult;
use crate::{
    api::Actor,
    expression::Text,
    session::{Failure, Session},
};

pub enum Impersonation {
    /// A name, and groups.
    User(Text, Vec<Text>),
    /// `NAMESPACE/NAME`, or a name in the test's namespace.
    ServiceAccount(Text),
}

impl Impersonation {
    pub(super) fn actor(&self, session: &Session) -> StepResult<Actor> {
        let render = |text: &Text| text.render(&session.scope);
        let actor = match self {
            Self::User(name, groups) => Actor { user: render(name)?, groups: groups.iter().map(render).try_collect()? },
            Self::ServiceAccount(text) => {
                let text = render(text)?;
                let (namespace, name) = text.split_once('/').unwrap_or((session.namespace.name(), &text));
                Actor { user: format!("system:serviceaccount:{namespace}:{name}"), groups: Vec::new() }
            }
        };
        // The server takes an empty name for no impersonation, and would give full access.
        let is_invalid = |name: &&String| name.trim().is_empty() || name.contains(char::is_control);
        if let Some(name) = [&actor.user].into_iter().chain(&actor.groups).find(is_invalid) {
            return Err(Failure::new(format!("`as` gives {name:?}, which is no name of a user or group")).into());
        }
        Ok(actor)
    }
}
