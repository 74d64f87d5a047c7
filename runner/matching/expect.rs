//! Judges an answer against `expect`.

use itertools::Itertools;
use std::{fmt, sync::Arc};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de, de::Visitor};
use serde_json::Value;

use super::{Lists, check_subset};
use crate::{
    api::Response,
    expression::{EvalError, Expression, Pattern, Scope, Template, Text},
    input::Located,
    model::{OneOrMany, with_schema},
    results::Difference,
};

/// What the answer to a step must be like.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// The HTTP status, or a list of those allowed. Default: any 2xx. For `run`, the exit code; default 0.
    pub status: Option<Located<OneOrMany<u16>>>,
    /// A regular expression that the server's message, or a command's output, must match.
    pub message: Option<Located<Pattern>>,
    /// A regular expression that one Warning header must match, or `false` for no warnings.
    pub warning: Option<Located<Warning>>,
    /// A subset of the body.
    pub body: Option<Template>,
    /// Checks on the bytes of the body, before any decoding.
    #[serde(default)]
    pub raw: Raw,
    /// Expressions that must be true. They also see `body`, `status` and `warnings`.
    pub cel: Option<Located<OneOrMany<Expression>>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Raw {
    /// Text that must be there.
    pub contains: Option<Located<OneOrMany<Text>>>,
    /// Text that must not be there.
    pub not_contains: Option<Located<OneOrMany<Text>>>,
}

#[derive(Debug, Clone)]
pub enum Warning {
    None,
    Any,
    Matching(Pattern),
}

/// What a request or a command gave.
pub struct Answer {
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

/// How an answer differs from what was expected.
#[derive(Debug, Default)]
pub struct Mismatch {
    pub message: String,
    pub differences: Vec<Difference>,
    /// The CEL expressions that are not true, as written.
    pub expressions: Vec<String>,
}

impl Mismatch {
    fn new(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl From<EvalError> for Mismatch {
    fn from(error: EvalError) -> Self {
        Self { expressions: vec![error.expression.clone()], ..Self::new(error.to_string()) }
    }
}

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
    pub fn judge(&self, answer: &Answer, lists: Lists, scope: &Scope) -> Result<(), Mismatch> {
        self.judge_status(answer)?;
        self.judge_message_and_warnings(answer, scope)?;
        self.judge_content(answer, lists, scope)?;
        self.judge_raw(answer, scope)
    }

    pub fn reads_output(&self) -> bool {
        let Self { message, body, raw, cel, .. } = self;
        message.is_some() || body.is_some() || cel.is_some() || raw.contains.is_some() || raw.not_contains.is_some()
    }

    fn judge_status(&self, answer: &Answer) -> Result<(), Mismatch> {
        let Answer { status, succeeded, outcome, .. } = answer;
        match self.status.as_deref() {
            None if !succeeded => Err(Mismatch::new(format!("got {outcome}"))),
            Some(OneOrMany(allowed)) if !allowed.contains(status) => {
                Err(Mismatch::new(format!("expected {}, got {outcome}", allowed.iter().join(" or "))))
            }
            _ => Ok(()),
        }
    }

    fn judge_message_and_warnings(&self, answer: &Answer, scope: &Scope) -> Result<(), Mismatch> {
        if let Some(pattern) = &self.message {
            let regex = pattern.compile(scope)?;
            if !regex.is_match(&answer.message) {
                let message = Value::from(&*answer.message);
                return Err(Mismatch::new(format!("the message does not match `{regex}`: {message}")));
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
        Err(Mismatch::new(format!("expected {expected}, got: {got}")))
    }

    /// `body` and `cel`: the checks by which a watch picks its event.
    pub fn judge_content(&self, answer: &Answer, lists: Lists, scope: &Scope) -> Result<(), Mismatch> {
        if let Some(body) = &self.body {
            check_subset(&body.render(scope)?, &answer.body, lists)?;
        }
        for expression in self.cel.iter().flat_map(|cel| &cel.0) {
            let scope = (scope.clone().with("body", answer.body.clone()))
                .with("status", Value::from(answer.status))
                .with("warnings", Value::from(answer.warnings.clone()));
            let mismatch = |message| Mismatch { expressions: vec![expression.to_string()], ..Mismatch::new(message) };
            expression.require_true(&scope).map_err(mismatch)?;
        }
        Ok(())
    }

    fn judge_raw(&self, answer: &Answer, scope: &Scope) -> Result<(), Mismatch> {
        for (texts, wanted) in [(&self.raw.contains, true), (&self.raw.not_contains, false)] {
            for text in texts.iter().flat_map(|texts| &texts.0) {
                let text = text.render(scope)?;
                if memchr::memmem::find(&answer.raw, text.as_bytes()).is_some() != wanted {
                    let verb = if wanted { "lacks" } else { "contains" };
                    return Err(Mismatch::new(format!("the raw body {verb} `{text}`")));
                }
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Warning {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PatternOrFlag;

        impl Visitor<'_> for PatternOrFlag {
            type Value = Warning;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a regular expression in quotes, or `false` for no warnings")
            }

            fn visit_bool<E>(self, any: bool) -> Result<Warning, E> {
                Ok(if any { Warning::Any } else { Warning::None })
            }

            fn visit_str<E: de::Error>(self, pattern: &str) -> Result<Warning, E> {
                pattern.parse().map(Warning::Matching).map_err(E::custom)
            }
        }

        deserializer.deserialize_any(PatternOrFlag)
    }
}

with_schema!(Warning, {"type": ["string", "boolean"]});
