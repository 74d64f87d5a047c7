//! A test's own namespace.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use serde_json::{Value, json};

use super::Stage;
use crate::{
    api::{Request, Resource},
    fault::Fault,
    host::random_name,
};

pub(super) const NAMESPACES: &str = "/api/v1/namespaces";
const TEST_LABEL: &str = "kubematrix.dev/test";
const SETUP_LABEL: &str = "kubematrix.dev/setup";

pub(super) struct Namespace {
    name: String,
    /// The label that selects this namespace and, for a setup, those of the suite's tests.
    label: &'static str,
}

impl Namespace {
    pub async fn create(stage: &Arc<Stage>, setup: Option<&Self>) -> Result<Self, Fault> {
        let name = random_name("km-");
        let labels = json!({TEST_LABEL: name, SETUP_LABEL: setup.map_or(&name, |setup| &setup.name)});
        ensure(stage, &name, NAMESPACES, json!({"metadata": {"name": name, "labels": labels}})).await?;

        // The controller-manager would create the account too, but later.
        let mut account = json!({"metadata": {"name": "default"}});
        if !stage.has_controllers && stage.version.release.before(21) {
            // These versions admit no Pod until its account has a token.
            let token = json!({
                "metadata": {"name": "default-token", "annotations": {"kubernetes.io/service-account.name": "default"}},
                "type": "kubernetes.io/service-account-token",
                "data": {"token": STANDARD.encode("unsigned")},
            });
            ensure(stage, &name, &format!("{NAMESPACES}/{name}/secrets"), token).await?;
            account["secrets"] = json!([{"name": "default-token"}]);
        }
        ensure(stage, &name, &format!("{NAMESPACES}/{name}/serviceaccounts"), account).await?;
        Ok(Self { name, label: if setup.is_some() { TEST_LABEL } else { SETUP_LABEL } })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> String {
        Resource::item_in(NAMESPACES, &self.name)
    }

    pub fn selector(&self) -> Value {
        json!({"matchLabels": {self.label: self.name}})
    }
}

async fn ensure(stage: &Arc<Stage>, owner: &str, collection: &str, object: Value) -> Result<(), Fault> {
    let response = stage.send(owner, &Request::post(collection, &object)).await?;
    if response.is_success() || response.status == StatusCode::CONFLICT {
        return Ok(());
    }
    Err(Fault::new(format!("cannot prepare the test's namespace: {response}")))
}
