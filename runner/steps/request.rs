//! The `request` step.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use http::Method;
use serde_json::Value;

use super::Step;
use crate::{
    api::{Request, media},
    expression::{EvalError, Scope, Template, Text},
    session::{Failure, Session, StepError, StepState},
};

#[derive(Debug, Clone)]
pub struct RawRequest {
    pub method: Method,
    pub path: Text,
    pub body: Option<RawBody>,
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, Text>,
}

#[derive(Debug, Clone)]
pub enum RawBody {
    Inline(Template),
    File(Bytes),
}

impl RawRequest {
    pub fn get(path: &str) -> Self {
        Self {
            method: Method::GET,
            path: Text::literal(path),
            body: None,
            content_type: None,
            headers: BTreeMap::new(),
        }
    }

    pub fn reads_history(&self) -> bool {
        let path = self.path.to_string();
        ["/metrics", "/debug/", "/statusz"].iter().any(|start| path.starts_with(start))
    }

    pub(super) async fn run(
        &self,
        step: &Step,
        session: &mut Session,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        let mut request = Request::new(self.method.clone(), self.path.render(&session.scope)?)
            .acting_as(step.actor(session)?.as_ref());
        state.activity = request.to_string();
        if let Some(body) = &self.body {
            let default = if self.method == Method::PATCH { media::MERGE_PATCH } else { media::JSON };
            request = request.bytes(self.content_type.as_deref().unwrap_or(default), body.render(&session.scope)?);
        }
        for (name, value) in &self.headers {
            request = request.header(name, &value.render(&session.scope)?);
        }
        if !request.path.starts_with('/') {
            return Err(Failure::new("the path must begin with `/`").into());
        }
        if let Err(cause) = request.to_http() {
            return Err(Failure::new(format!("this is not a valid HTTP request: {cause}")).into());
        }
        let call = session.call(request).await?;
        Ok(step.judge(session, &call)?)
    }
}

impl RawBody {
    fn render(&self, scope: &Scope) -> Result<Bytes, EvalError> {
        Ok(match self {
            Self::File(bytes) => bytes.clone(),
            Self::Inline(template) => match template.render(scope)? {
                Value::String(text) => text.into(),
                other => other.to_string().into(),
            },
        })
    }
}
