//! Sends a step's request and judges the answer.

use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::{
    Session,
    expect::Answer,
    miss::{Halt, Miss},
};
use crate::{
    api::{Request, Response, media},
    diff::Observation,
    suite::{RawBody, RawRequest, Step},
};

impl Session {
    pub(super) async fn request(&mut self, step: &Step, raw: &RawRequest) -> Result<Arc<Value>, Halt> {
        let mut request = Request::new(raw.method.clone(), raw.path.render(&self.scope)?);
        self.doing = request.to_string();
        if let Some(body) = &raw.body {
            let bytes = match body {
                RawBody::File(bytes) => bytes.clone(),
                RawBody::Inline(template) => match template.render(&self.scope)? {
                    Value::String(text) => text.into(),
                    other => other.to_string().into(),
                },
            };
            let default = if raw.method == Method::PATCH { media::MERGE_PATCH } else { media::JSON };
            request = request.bytes(raw.content_type.as_deref().unwrap_or(default), bytes);
        }
        for (name, value) in &raw.headers {
            request = request.header(name, &value.render(&self.scope)?);
        }
        if !request.path.starts_with('/') {
            return Err(Miss::new("the path must begin with `/`").into());
        }
        if let Err(cause) = request.to_http() {
            return Err(Miss::new(format!("this is not a valid HTTP request: {cause}")).into());
        }
        let response = self.send(&request).await?;
        Ok(self.judge(step, &request, &response)?)
    }

    pub(super) async fn send(&mut self, request: &Request) -> Result<Response, Halt> {
        match self.stage.forbids(request).await? {
            Some(reason) => Err(Halt::Forbidden(reason)),
            None => Ok(self.stage.send(self.namespace.id(), request).await?),
        }
    }

    /// `source` is what the request comes from, and must be the same on every version.
    pub(super) fn record(&mut self, source: String, request: &Request, response: &Response) {
        if self.stage.features.records {
            self.transcript.push(Observation { source, request: request.clone(), response: response.clone() });
        }
    }

    /// Gives the body, if the answer is as the step expects.
    pub(super) fn judge(
        &mut self,
        step: &Step,
        request: &Request,
        response: &Response,
    ) -> Result<Arc<Value>, Box<Miss>> {
        self.record(format!("{}:{}", step.place.file, step.place.line), request, response);
        let answer = Answer::from(response);
        step.expect.judge(&answer, step.lists, &self.scope).map_err(|miss| miss.seen_in(request, response))?;
        Ok(answer.body)
    }
}
