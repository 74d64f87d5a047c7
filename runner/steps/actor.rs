//! The `as` option: a step acts as another user.

use crate::{
    api::Actor,
    expression::Text,
    session::{Failure, Session, StepError},
};

#[derive(Debug, Clone)]
pub enum Identity {
    User {
        name: Text,
        groups: Vec<Text>,
    },
    /// `NAMESPACE/NAME`, or a name in the test's namespace.
    ServiceAccount(Text),
}

impl Identity {
    pub(super) fn actor(&self, session: &Session) -> Result<Actor, StepError> {
        let render = |text: &Text| text.render(&session.scope);
        let actor = match self {
            Self::User { name, groups } => {
                Actor { user: render(name)?, groups: groups.iter().map(render).collect::<Result<_, _>>()? }
            }
            Self::ServiceAccount(text) => {
                let text = render(text)?;
                let (namespace, name) = text.split_once('/').unwrap_or((session.namespace.name(), &text));
                Actor { user: format!("system:serviceaccount:{namespace}:{name}"), groups: Vec::new() }
            }
        };
        // The server takes an empty name for no impersonation, and would give full access.
        let is_odd = |name: &&String| name.trim().is_empty() || name.contains(char::is_control);
        if let Some(name) = [&actor.user].into_iter().chain(&actor.groups).find(is_odd) {
            return Err(Failure::new(format!("`as` gives {name:?}, which is no name of a user or group")).into());
        }
        Ok(actor)
    }
}
