//! The admission that no plugin of the apiserver can do for a profile.

use std::sync::atomic::{AtomicBool, Ordering};

use base64::{Engine, engine::general_purpose::STANDARD};
use derive_more::Display;
use http::{StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Profile,
    namespaces::{FURNISHED, MANAGER},
    scc,
};
use crate::{
    api::{Actor, Api},
    cluster::{LoopbackHandler, LoopbackServer, handle::ServerExit},
    model::Fault,
};

const MAX_REVIEW_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Display)]
#[display(rename_all = "lowercase")]
pub(super) enum Hook {
    /// Adds labels and annotations.
    Namespaces,
    /// Creates a namespace's objects before the first other one, so that none can slip past a quota.
    Objects,
    Scc,
}

pub(super) struct Admission {
    profile: Profile,
    api: Api,
    exit: ServerExit,
    was_called: AtomicBool,
}

#[derive(Deserialize)]
struct Review {
    request: ReviewRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    uid: String,
    #[serde(default)]
    namespace: String,
    user_info: UserInfo,
    object: Value,
    #[serde(default)]
    options: Value,
    #[serde(default)]
    dry_run: bool,
}

/// The changes to an admitted object, or why it is refused.
pub(super) type Verdict = Result<json_patch::Patch, String>;

impl Hook {
    /// The entry for a MutatingWebhookConfiguration.
    pub fn webhook(self, LoopbackServer { address, authority, .. }: &LoopbackServer) -> Value {
        let rule = |group, resource, operations: &[&str], scope| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": operations, "scope": scope});
        let (rule, conditions) = match self {
            Self::Namespaces => (rule("", "namespaces", &["CREATE", "UPDATE"], "*"), json!([])),
            Self::Objects => {
                (rule("*", "*", &["CREATE"], "Namespaced"), json!([{"key": FURNISHED, "operator": "DoesNotExist"}]))
            }
            Self::Scc => (rule("", "pods", &["CREATE"], "*"), json!([])),
        };
        json!({
            "name": format!("{self}.kubematrix.dev"),
            "clientConfig": {"url": format!("https://{address}/{self}"), "caBundle": STANDARD.encode(authority)},
            "rules": [rule],
            "namespaceSelector": {"matchExpressions": conditions},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            // A sidecar that a later webhook adds must be admitted too.
            "reinvocationPolicy": "IfNeeded",
            "timeoutSeconds": 30,
        })
    }
}

impl Admission {
    pub fn new(profile: Profile, api: Api, exit: ServerExit) -> Self {
        Self { profile, api, exit, was_called: false.into() }
    }

    pub fn was_called(&self) -> bool {
        self.was_called.load(Ordering::Relaxed)
    }

    async fn decide(&self, hook: Hook, request: ReviewRequest) -> Result<Verdict, Fault> {
        let ReviewRequest { namespace, user_info, object, options, dry_run, .. } = request;
        let requester =
            Actor { user: user_info.username.unwrap_or_default(), groups: user_info.groups.unwrap_or_default() };
        match hook {
            Hook::Namespaces => {
                let mut labelled = object.clone();
                json_patch::merge(&mut labelled, &self.profile.metadata_for(&object));
                Ok(Ok(json_patch::diff(&object, &labelled)))
            }
            Hook::Objects if dry_run || options["fieldManager"] == MANAGER => Ok(Ok(Default::default())),
            // The namespace may be ending, which is no fault of the cluster's.
            Hook::Objects => Ok(match self.profile.furnish(&self.api, &namespace).await {
                Ok(()) => Ok(Default::default()),
                Err(fault) => Err(format!("the profile {}: {fault}", self.profile.id.name)),
            }),
            Hook::Scc => scc::admit(&self.api, &object, &namespace, requester).await,
        }
    }

    /// `None` if the request is no review, or could not be decided.
    async fn review(&self, request: http::Request<Incoming>) -> Option<Value> {
        let mut hooks = [Hook::Namespaces, Hook::Objects, Hook::Scc].into_iter();
        let hook = hooks.find(|hook| request.uri().path() == format!("/{hook}"))?;
        let body = Limited::new(request.into_body(), MAX_REVIEW_BYTES).collect().await.ok()?.to_bytes();
        let Review { request } = serde_json::from_slice(&body).ok()?;
        self.was_called.store(true, Ordering::Relaxed);
        let uid = request.uid.clone();
        let response = match self.decide(hook, request).await {
            Ok(Ok(patch)) => {
                let patch = STANDARD.encode(patch.to_string());
                json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch})
            }
            Ok(Err(message)) => {
                json!({"uid": uid, "allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}})
            }
            Err(fault) => {
                // An apiserver that is being restarted or stopped has no use for the answer.
                if self.api.get("/readyz").await.is_ok_and(|ready| ready.is_success()) {
                    self.exit.report(fault.context("the profile's admission failed"));
                }
                return None;
            }
        };
        Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }
}

impl LoopbackHandler for Admission {
    type Body = Body;
    type Error = http::Error;

    async fn respond(&self, request: http::Request<Incoming>) -> Result<http::Response<Body>, http::Error> {
        let builder = http::Response::builder();
        match self.review(request).await {
            Some(review) => builder
                .header(header::CONTENT_TYPE, "application/json")
                .body(review.to_string().into_bytes().into()),
            None => builder.status(StatusCode::INTERNAL_SERVER_ERROR).body(Body::empty()),
        }
    }
}
