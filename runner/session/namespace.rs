//! A test's own namespace.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use serde_json::{Value, json};

use super::Testbed;
use crate::{
    api::{NAMESPACES, Request, Resource},
    cluster::HOUSEKEEPER,
    host::{NAMESPACE_PREFIX, random_name},
    model::{Capabilities, Fault},
};

const TEST_LABEL: &str = "kubematrix.dev/test";
const SETUP_LABEL: &str = "kubematrix.dev/setup";

pub struct Namespace {
    /// Unique to the session, and also the name unless the test asks for another.
    pub(super) id: String,
    name: String,
    pub(super) kind: SessionKind,
    /// The labels by which webhooks select the namespace.
    labels: Value,
}

/// What a session is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionKind {
    /// The setup of matrix.yaml.
    Cluster,
    /// A suite's setup.
    Suite,
    Test,
}

/// Which namespace a session gets.
#[derive(Clone, Copy)]
pub enum Naming<'a> {
    Fresh,
    /// A namespace that others may be using, so that no session removes it.
    Shared(&'a str),
    /// A namespace that is deleted with the session, unless it existed before.
    Fixed(&'a str),
}

impl Namespace {
    pub(super) async fn create(
        testbed: &Arc<Testbed>,
        kind: SessionKind,
        naming: Naming<'_>,
        setup: Option<&Self>,
    ) -> Result<Self, Fault> {
        let id = random_name(NAMESPACE_PREFIX);
        let (name, creator, account_creator) = match naming {
            Naming::Fresh => (id.clone(), id.as_str(), id.as_str()),
            Naming::Shared(name) => (name.to_owned(), "", ""),
            Naming::Fixed(name) => (name.to_owned(), id.as_str(), ""),
        };
        let suite_setup = setup.filter(|setup| setup.kind == SessionKind::Suite);
        let labels = json!({TEST_LABEL: name, SETUP_LABEL: suite_setup.map_or(&name, |setup| &setup.name)});
        ensure(testbed, creator, NAMESPACES, json!({"metadata": {"name": name, "labels": labels}})).await?;

        add_default_account(testbed, account_creator, &name).await?;
        Ok(Self { id, name, kind, labels })
    }

    /// Labels a namespace with a given name, which may have existed before.
    pub async fn ensure_labels(&self, testbed: &Testbed) -> Result<(), Fault> {
        if self.name == self.id || testbed.capabilities.is_shared() {
            return Ok(());
        }
        let patch = json!({"metadata": {"labels": self.labels}});
        let request = Request::merge_patch(self.path(), &patch);
        testbed.api().require(request, "label a namespace").await
    }

    /// Creates another namespace on behalf of this one's session, unless it exists.
    pub async fn ensure_other(&self, testbed: &Arc<Testbed>, name: &str) -> Result<(), Fault> {
        ensure(testbed, &self.id, NAMESPACES, json!({"metadata": {"name": name}})).await?;
        self.prepare_other(testbed, name).await
    }

    /// A Pod is admitted only once its namespace has the default ServiceAccount.
    pub async fn prepare_other(&self, testbed: &Arc<Testbed>, name: &str) -> Result<(), Fault> {
        let account = format!("{}/serviceaccounts/default", Resource::item_in(NAMESPACES, name));
        if testbed.api().get(account).await?.is_success() {
            return Ok(());
        }
        add_default_account(testbed, &self.id, name).await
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
        match self.kind {
            SessionKind::Cluster => json!({"matchExpressions": [{"key": TEST_LABEL, "operator": "Exists"}]}),
            SessionKind::Suite => json!({"matchLabels": {SETUP_LABEL: self.name}}),
            SessionKind::Test => json!({"matchLabels": {TEST_LABEL: self.name}}),
        }
    }
}

/// The controller-manager would create the account too, but later.
async fn add_default_account(testbed: &Arc<Testbed>, creator: &str, name: &str) -> Result<(), Fault> {
    if testbed.capabilities == Capabilities::Bare {
        return Ok(());
    }
    let mut account = json!({"metadata": {"name": "default"}});
    if !testbed.capabilities.has_controllers() && testbed.version().before(21) {
        // These versions admit no Pod until its account has a token.
        let token = json!({
            "metadata": {"name": "default-token", "annotations": {"kubernetes.io/service-account.name": "default"}},
            "type": "kubernetes.io/service-account-token",
            "data": {"token": STANDARD.encode("unsigned")},
        });
        ensure(testbed, creator, &format!("{NAMESPACES}/{name}/secrets"), token).await?;
        account["secrets"] = json!([{"name": "default-token"}]);
    }
    ensure(testbed, creator, &format!("{NAMESPACES}/{name}/serviceaccounts"), account).await
}

async fn ensure(testbed: &Arc<Testbed>, creator: &str, collection: &str, object: Value) -> Result<(), Fault> {
    let request = Request::post(collection, &object).acting_as(testbed.system_actor(HOUSEKEEPER).as_ref());
    let response = testbed.send(testbed.api(), creator, &request).await?;
    if response.is_success() || response.status == StatusCode::CONFLICT {
        return Ok(());
    }
    Err(Fault::bad_reply(format!("cannot prepare a namespace: {response}")))
}
