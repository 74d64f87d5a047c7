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
    /// Unique to the session. It is also the name, unless the test asks for another.
    id: String,
    name: String,
    role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The setup of matrix.yaml.
    Cluster,
    /// A suite's setup.
    Suite,
    Test,
}

impl Namespace {
    pub async fn create(
        stage: &Arc<Stage>,
        role: Role,
        named: Option<&str>,
        setup: Option<&Self>,
    ) -> Result<Self, Fault> {
        let id = random_name("km-");
        // Others may share one that is named, so it is no session's to remove.
        let (name, owner) = named.map_or((id.clone(), id.as_str()), |name| (name.to_owned(), ""));
        let labels = json!({TEST_LABEL: name, SETUP_LABEL: setup.filter(|setup| setup.role == Role::Suite).map_or(&name, |setup| &setup.name)});
        ensure(stage, owner, NAMESPACES, json!({"metadata": {"name": name, "labels": labels}})).await?;

        add_default_account(stage, owner, &name).await?;
        Ok(Self { id, name, role })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> String {
        Resource::item_in(NAMESPACES, &self.name)
    }

    /// Selects this namespace, and those of the tests that its setup is for.
    pub fn selector(&self) -> Value {
        match self.role {
            Role::Cluster => json!({"matchExpressions": [{"key": TEST_LABEL, "operator": "Exists"}]}),
            Role::Suite => json!({"matchLabels": {SETUP_LABEL: self.name}}),
            Role::Test => json!({"matchLabels": {TEST_LABEL: self.name}}),
        }
    }
}

impl Stage {
    /// Makes a namespace, and waits for the ServiceAccount that the controller-manager gives it.
    pub async fn until_controllers_act(&self) -> Result<(), Fault> {
        let name = random_name("km-");
        let created = self.api().send(&Request::post(NAMESPACES, &json!({"metadata": {"name": name}}))).await?;
        // If a test's own admission rules refuse it, there is nothing to go by.
        if created.is_success() {
            let accounts = format!("{NAMESPACES}/{name}/serviceaccounts");
            let trial = Request::post(&accounts, &json!({"metadata": {"name": "default"}})).query("dryRun", "All");
            if self.api().send(&trial).await?.is_success() {
                self.api().until_found(&format!("{accounts}/default")).await;
            }
        }
        Ok(())
    }
}

/// The controller-manager would create it too, but later.
pub(super) async fn add_default_account(stage: &Arc<Stage>, owner: &str, name: &str) -> Result<(), Fault> {
    if stage.features.is_bare {
        return Ok(());
    }
    let mut account = json!({"metadata": {"name": "default"}});
    if !stage.features.has_controllers && stage.version().before(21) {
        // These versions admit no Pod until its account has a token.
        let token = json!({
            "metadata": {"name": "default-token", "annotations": {"kubernetes.io/service-account.name": "default"}},
            "type": "kubernetes.io/service-account-token",
            "data": {"token": STANDARD.encode("unsigned")},
        });
        ensure(stage, owner, &format!("{NAMESPACES}/{name}/secrets"), token).await?;
        account["secrets"] = json!([{"name": "default-token"}]);
    }
    ensure(stage, owner, &format!("{NAMESPACES}/{name}/serviceaccounts"), account).await
}

pub(super) async fn ensure(stage: &Arc<Stage>, owner: &str, collection: &str, object: Value) -> Result<(), Fault> {
    let response = stage.send(owner, &Request::post(collection, &object)).await?;
    if response.is_success() || response.status == StatusCode::CONFLICT {
        return Ok(());
    }
    Err(Fault::new(format!("cannot prepare a namespace: {response}")))
}
