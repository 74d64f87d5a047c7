//! Answers admission and conversion reviews, and records them.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Conversion, HookType, WebhookStep};
use crate::{
    expression::{EvalError, Scope},
    session::Webhook,
};

/// Marks the dry runs that only a probe should see.
pub(super) const PROBE_LABEL: &str = "kubematrix.dev/probe";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    kind: String,
    /// Kept whole, since expressions may read any part of it.
    request: Arc<Value>,
}

pub(super) struct Endpoint {
    /// `None` allows everything.
    hook: Option<Arc<WebhookStep>>,
    scope: Scope,
    calls: Mutex<Vec<Arc<Value>>>,
    error: OnceLock<EvalError>,
    retired: AtomicBool,
}

impl Endpoint {
    pub fn new(hook: Option<Arc<WebhookStep>>, scope: Scope) -> Self {
        Self { hook, scope, calls: Mutex::default(), error: OnceLock::new(), retired: AtomicBool::new(false) }
    }

    pub fn calls(&self) -> Vec<Arc<Value>> {
        self.calls.lock().clone()
    }

    fn answer(&self, Review { api_version, kind, request }: Review) -> Value {
        let is_probe = request["object"]["metadata"]["labels"].get(PROBE_LABEL).is_some();
        let active = !self.retired.load(Ordering::Relaxed) && (self.hook.is_none() || !is_probe);
        if active {
            self.calls.lock().push(request.clone());
        }
        let response = match self.hook.as_deref() {
            Some(hook) if hook.kind == HookType::Conversion => self.convert(hook.conversions(), &request),
            Some(hook) if active => self.admit(hook, &request),
            _ => Ok(json!({"allowed": true})),
        };
        let mut response = response.unwrap_or_else(|error| {
            let status = json!({"status": "Failure", "message": error.to_string()});
            let _ = self.error.set(error);
            json!({"allowed": false, "status": status, "result": status})
        });
        response["uid"] = request["uid"].clone();
        json!({"apiVersion": api_version, "kind": kind, "response": response})
    }

    fn admit(&self, hook: &WebhookStep, request: &Arc<Value>) -> Result<Value, EvalError> {
        let scope = self.scope.clone().with("request", request.clone());
        let applies = hook.when.as_ref().map_or(Ok(true), |when| when.is_true(&scope))?;
        Ok(match (&hook.deny, &hook.patch) {
            (Some(message), _) if applies => {
                json!({"allowed": false, "status": {"code": 403, "message": message.render(&scope)?}})
            }
            (_, Some(patch)) if applies => {
                json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.render(&scope)?.to_string())})
            }
            _ => json!({"allowed": true}),
        })
    }

    fn convert(&self, conversions: &[Conversion], request: &Value) -> Result<Value, EvalError> {
        let has_version = |api_version: &Value, version: &str| {
            api_version.as_str().and_then(|text| text.rsplit('/').next()) == Some(version)
        };
        let desired = &request["desiredAPIVersion"];
        let convert = |object: &Value| {
            let mut converted = object.clone();
            let applies = |rule: &&Conversion| {
                has_version(desired, &rule.to)
                    && rule.from.as_ref().is_none_or(|from| has_version(&object["apiVersion"], from))
            };
            for rule in conversions.iter().filter(applies) {
                let scope = self.scope.clone().with("object", object.clone());
                json_patch::merge(&mut converted, &rule.patch.render(&scope)?);
            }
            json_patch::merge(&mut converted, &json!({"apiVersion": desired}));
            Ok::<_, EvalError>(converted)
        };
        let objects: Vec<_> = request["objects"].as_array().into_iter().flatten().map(convert).try_collect()?;
        Ok(json!({"result": {"status": "Success"}, "convertedObjects": objects}))
    }
}

impl Webhook for Endpoint {
    fn review(&self, body: &[u8]) -> Option<Vec<u8>> {
        serde_json::to_vec(&self.answer(serde_json::from_slice(body).ok()?)).ok()
    }

    fn error(&self) -> Option<&EvalError> {
        self.error.get()
    }

    /// From now on the webhook admits everything. Conversions must go on until the CRD is gone.
    fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
        self.calls.lock().clear();
    }
}
