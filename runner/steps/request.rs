//! The `request` step.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Saved, Step, StepResult};
use crate::{
    api::{Request, media},
    expression::{Template, Text, Texts, into_text},
    input::{Located, Position},
    session::{Failure, Session, StepState},
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename = "RequestEntry", deny_unknown_fields, rename_all = "camelCase")]
pub struct RawRequest {
    #[serde(default)]
    method: Method,
    /// The path and query, from `/`.
    pub path: Located<Text>,
    /// A string is sent as it is, `{file: PATH}` as the file's bytes, and anything else as JSON.
    pub body: Option<Template>,
    /// Default: `application/json`, or `application/merge-patch+json` for PATCH.
    content_type: Option<String>,
    /// More headers, such as `Accept` or `Impersonate-User`.
    pub headers: Option<Texts>,
    /// The bytes of the file that `body` names.
    #[serde(skip)]
    pub file: Option<Bytes>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    #[default]
    Get,
    Head,
    Options,
    Post,
    Put,
    Patch,
    Delete,
}

impl RawRequest {
    pub fn get(path: &str) -> Self {
        let path = Located { value: Text::literal(path), at: Position { line: 0, column: 0 } };
        Self { method: Method::Get, path, body: None, content_type: None, headers: None, file: None }
    }

    pub fn method(&self) -> http::Method {
        match self.method {
            Method::Get => http::Method::GET,
            Method::Head => http::Method::HEAD,
            Method::Options => http::Method::OPTIONS,
            Method::Post => http::Method::POST,
            Method::Put => http::Method::PUT,
            Method::Patch => http::Method::PATCH,
            Method::Delete => http::Method::DELETE,
        }
    }

    pub fn reads_server_counters(&self) -> bool {
        let path = self.path.to_string();
        ["/metrics", "/debug/", "/statusz"].iter().any(|start| path.starts_with(start))
    }

    pub(super) async fn run(&self, step: &Step, session: &mut Session, state: &mut StepState) -> StepResult<Saved> {
        let path = self.path.render(&session.scope)?;
        let mut request = Request::new(self.method(), path).acting_as(step.actor(session)?.as_ref());
        state.activity = request.to_string();
        if let Some(body) = &self.body {
            let bytes = match &self.file {
                Some(bytes) => bytes.clone(),
                None => into_text(body.render(&session.scope)?).into(),
            };
            let default = if matches!(self.method, Method::Patch) { media::MERGE_PATCH } else { media::JSON };
            request = request.bytes(self.content_type.as_deref().unwrap_or(default), bytes);
        }
        for (name, value) in self.headers.iter().flatten() {
            request = request.header(name, &value.render(&session.scope)?);
        }
        if !request.path.starts_with('/') {
            return Err(Failure::new("the path must begin with `/`").into());
        }
        request
            .to_http()
            .map_err(|cause| Failure::new(format!("this is not a valid HTTP request: {cause}")))?;
        let call = session.call(request).await?;
        step.judge(session, &call)
    }
}
