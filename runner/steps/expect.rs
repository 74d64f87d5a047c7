//! Judges an answer against `expect`.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::{miss::Miss, subset};
use crate::{
    api::Response,
    config::{scalar::OneOrMany, yaml::Located},
    expression::Scope,
    suite::{Expect, Lists, Warning},
};

/// What a request or a command gave.
pub(super) struct Answer {
    /// An HTTP status, or an exit code.
    pub status: u16,
    pub succeeded: bool,
    /// The status and the reason for it, in a line.
    pub outcome: String,
    pub message: String,
    pub warnings: Vec<String>,
    pub raw: Bytes,
    pub body: Arc<Value>,
}

type Verdict = Result<(), Box<Miss>>;

impl From<&Response> for Answer {
    fn from(response: &Response) -> Self {
        let body = response.body();
        let message = Response::message_in(&body).to_owned();
        Self {
            status: response.status.as_u16(),
            succeeded: response.is_success(),
            outcome: [response.status.to_string(), message.clone()].join(if message.is_empty() { "" } else { ": " }),
            message,
            warnings: response.warnings.clone(),
            raw: response.raw.clone(),
            body: Arc::new(body),
        }
    }
}

impl Expect {
    pub(super) fn judge(&self, answer: &Answer, lists: Lists, scope: &Scope) -> Verdict {
        self.judge_status(answer)?;
        self.judge_words(answer, scope)?;
        self.judge_content(answer, lists, scope)?;
        self.judge_bytes(answer, scope)
    }

    pub(super) fn reads_output(&self) -> bool {
        let Self { message, body, raw, cel, .. } = self;
        message.is_some() || body.is_some() || cel.is_some() || raw.contains.is_some() || raw.not_contains.is_some()
    }

    fn judge_status(&self, answer: &Answer) -> Verdict {
        let wanted = match &self.status {
            None if answer.succeeded => return Ok(()),
            None => return Err(Miss::new(format!("got {}", answer.outcome))),
            Some(allowed) if allowed.0.contains(&answer.status) => return Ok(()),
            Some(allowed) => allowed.0.iter().map(u16::to_string).collect::<Vec<_>>().join(" or "),
        };
        Err(Miss::new(format!("expected {wanted}, got {}", answer.outcome)))
    }

    fn judge_words(&self, answer: &Answer, scope: &Scope) -> Verdict {
        if let Some(pattern) = &self.message {
            let regex = pattern.compile(scope)?;
            if !regex.is_match(&answer.message) {
                return Err(Miss::new(format!(
                    "the message does not match `{regex}`: {}",
                    Value::from(&*answer.message)
                )));
            }
        }
        let warnings = &answer.warnings;
        let expected = match self.warning.as_deref() {
            Some(Warning::None) if !warnings.is_empty() => "no warning".to_owned(),
            Some(Warning::Any) if warnings.is_empty() => "a warning".to_owned(),
            Some(Warning::Matching(pattern)) => match pattern.compile(scope)? {
                regex if warnings.iter().any(|warning| regex.is_match(warning)) => return Ok(()),
                regex => format!("a warning that matches `{regex}`"),
            },
            _ => return Ok(()),
        };
        let got = if warnings.is_empty() { "none".to_owned() } else { warnings.join("; ") };
        Err(Miss::new(format!("expected {expected}, got: {got}")))
    }

    /// `body` and `cel`: the checks by which a watch picks its event.
    pub(super) fn judge_content(&self, answer: &Answer, lists: Lists, scope: &Scope) -> Verdict {
        if let Some(body) = &self.body {
            contains(&body.render(scope)?, &answer.body, lists)?;
        }
        for expression in each(self.cel.as_ref()) {
            let scope = (scope.clone().with("body", answer.body.clone()))
                .with("status", Value::from(answer.status))
                .with("warnings", Value::from(answer.warnings.clone()));
            if !expression.holds(&scope)? {
                return Err(Miss::new(format!("`{expression}` is false")));
            }
        }
        Ok(())
    }

    fn judge_bytes(&self, answer: &Answer, scope: &Scope) -> Verdict {
        for (texts, wanted) in [(&self.raw.contains, true), (&self.raw.not_contains, false)] {
            for text in each(texts.as_ref()) {
                let text = text.render(scope)?;
                if memchr::memmem::find(&answer.raw, text.as_bytes()).is_some() != wanted {
                    let verb = if wanted { "lacks" } else { "contains" };
                    return Err(Miss::new(format!("the raw body {verb} `{text}`")));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn contains(expected: &Value, actual: &Value, lists: Lists) -> Verdict {
    let differences = subset::differences(expected, actual, lists);
    let message = match &differences[..] {
        [] => return Ok(()),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} (and {} more)", rest.len()),
    };
    Err(Box::new(Miss { message, differences, ..Miss::default() }))
}

fn each<T>(values: Option<&Located<OneOrMany<T>>>) -> impl Iterator<Item = &T> {
    values.into_iter().flat_map(|values| &values.0)
}
