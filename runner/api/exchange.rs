use std::{borrow::Cow, fmt};

use bytes::Bytes;
use derive_more::Display;
use http::{HeaderMap, Method, StatusCode, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Fault, FaultContext};

pub mod media {
    pub const JSON: &str = "application/json";

    pub const APPLY: &str = "application/apply-patch+yaml";
    pub const MERGE_PATCH: &str = "application/merge-patch+json";
    pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
    pub const JSON_PATCH: &str = "application/json-patch+json";
}

#[derive(Debug, Clone, Display)]
#[display("{method} {path}")]
pub struct Request {
    pub method: Method,
    /// The path includes the query, if there is one.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// Neither the request nor its answer is ever shown, so the secrets in them need not be learnt.
    pub is_private: bool,
}

/// A user to impersonate.
#[derive(Debug, Clone)]
pub struct Actor {
    pub user: String,
    pub groups: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: StatusCode,
    pub warnings: Vec<String>,
    pub raw: Bytes,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub request: Request,
    pub response: Response,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), headers: Vec::new(), body: Bytes::new(), is_private: false }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::new(Method::POST, path).json(media::JSON, body)
    }

    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::new(Method::PUT, path).json(media::JSON, body)
    }

    pub fn merge_patch(path: impl Into<String>, patch: &Value) -> Self {
        Self::new(Method::PATCH, path).json(media::MERGE_PATCH, patch)
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path)
    }

    pub fn dry_run(self) -> Self {
        self.query("dryRun", "All")
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
    }

    /// Asks for a list without the objects' contents.
    pub fn metadata_only(self) -> Self {
        self.header("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
    }

    pub fn json(self, content_type: &str, body: &Value) -> Self {
        self.bytes(content_type, body.to_string().into())
    }

    pub fn bytes(mut self, content_type: &str, body: Bytes) -> Self {
        self.body = body;
        self.header(header::CONTENT_TYPE.as_str(), content_type)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn is_impersonating(&self) -> bool {
        self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("Impersonate-User"))
    }

    pub fn acting_as(mut self, actor: Option<&Actor>) -> Self {
        let Some(Actor { user, groups }) = actor else { return self };
        self.headers
            .extend(groups.iter().map(|group| ("Impersonate-Group".to_owned(), group.clone())));
        self.header("Impersonate-User", user)
    }

    /// Adds a query parameter, unless the request has one of that name.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if self.parameter(name).is_none() {
            self.path.push(if self.path.contains('?') { '&' } else { '?' });
            self.path += &url::form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
        }
        self
    }

    pub fn parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        let (_, query) = self.path.split_once('?')?;
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Fails if the path or a header holds what HTTP cannot carry.
    pub fn to_http(&self) -> Result<http::Request<Body>, http::Error> {
        let start = http::Request::builder().method(self.method.clone()).uri(&self.path);
        let headed = self.headers.iter().fold(start, |builder, (name, value)| builder.header(name, value));
        headed.body(Body::from(self.body.clone()))
    }

    pub fn bare_path(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }
}

impl Response {
    pub(super) fn new(status: StatusCode, headers: &HeaderMap) -> Self {
        let warnings = headers.get_all(header::WARNING).iter().map(|value| warning_text(value.as_bytes()));
        Self { status, warnings: warnings.collect(), raw: Bytes::new() }
    }

    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    /// Whether the answer tells neither that the object exists nor that it does not.
    pub fn is_withheld(&self) -> bool {
        !self.is_success() && !self.is_not_found()
    }

    pub fn is_success(&self) -> bool {
        self.status.is_success()
    }

    /// Whether the server gave up waiting, for etcd or a webhook for example.
    pub fn timed_out(&self) -> bool {
        [StatusCode::REQUEST_TIMEOUT, StatusCode::GATEWAY_TIMEOUT].contains(&self.status)
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.raw)
    }

    /// The body as JSON or, if it is not JSON, as a string.
    pub fn body(&self) -> Value {
        serde_json::from_slice(&self.raw).unwrap_or_else(|_| self.text().into())
    }

    pub fn message(&self) -> String {
        Self::message_in(&self.body()).to_owned()
    }

    /// The `details.causes` of a `Status` body.
    pub fn causes(&self) -> Vec<StatusCause> {
        let status = serde_json::from_slice::<Status>(&self.raw).ok();
        status.and_then(|status| status.details?.causes).unwrap_or_default()
    }

    /// What the server says: the message of a `Status`, or a body that is plain text.
    pub fn message_in(body: &Value) -> &str {
        match body {
            Value::String(text) => text.trim(),
            _ if body["kind"] == "Status" => body["message"].as_str().unwrap_or_default(),
            _ => "",
        }
    }

    /// For the runner's own requests, where a refusal is a fault and not a result.
    pub fn decode<T: DeserializeOwned>(&self, what: impl fmt::Display) -> Result<T, Fault> {
        if !self.is_success() {
            return Err(Fault::bad_reply(format!("cannot {what}: {self}")));
        }
        serde_json::from_slice(&self.raw).doing(what)
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            message if message.is_empty() => write!(f, "{}", self.status),
            message => write!(f, "{}: {message}", self.status),
        }
    }
}

/// The text of a header such as `299 - "batch/v1beta1 CronJob is deprecated"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let Some((_, quoted)) = header.split_once('"') else { return header.into_owned() };
    let mut characters = quoted.chars();
    std::iter::from_fn(|| match characters.next()? {
        '"' => None,
        '\\' => characters.next(),
        other => Some(other),
    })
    .collect()
}
