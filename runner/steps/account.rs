//! The ServiceAccount that a started process runs as.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use super::{NamespacedName, StepResult};
use crate::{
    api::{Access, Request, Resource},
    audit::{grants_of, replace_roles, wait_for_authorizer},
    host::Mount,
    model::{Fault, FaultContext},
    session::{Failure, NAMESPACES, Session},
};

const TOKEN_SECONDS: u64 = 24 * 3600;
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) struct Credentials {
    pub namespace: String,
    pub token: String,
    pub access: Access,
}

impl Credentials {
    /// Also tells the recorder that `process` has them.
    pub async fn issue(account: &NamespacedName, process: &str, session: &Session) -> StepResult<Self> {
        let NamespacedName { namespace, name } = account;
        let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, namespace));
        let path = format!("{}/token", Resource::item_in(&accounts, name));
        let call = session
            .call(Request::post(path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}})))
            .await?;
        Failure::unless_success(&call).map_err(|failure| failure.context(format!("no token for {account}")))?;
        let issued: Value = call.response.decode("read a token")?;
        let token: String = serde_json::from_value(issued["status"]["token"].clone()).doing("read a token")?;

        if let Some(recorder) = &session.testbed.recorder {
            let user = format!("system:serviceaccount:{namespace}:{name}");
            if let Some(roles) = session.testbed.options.roles.get(&user) {
                replace_roles(session.api(), &user, roles).await?;
            }
            let grants = grants_of(session.api(), &user).await?;
            wait_for_authorizer(session.api(), &grants, true).await?;
            recorder.note_account(&user, session.namespace.id(), process, grants);
        }
        Ok(Self { namespace: namespace.clone(), access: session.api().access.with_token(&token), token })
    }

    /// The files that a Pod has for its account.
    pub fn mounts(&self) -> Result<BTreeMap<PathBuf, Mount>, Fault> {
        let files = [
            ("token", self.token.clone().into()),
            ("namespace", self.namespace.clone().into()),
            ("ca.crt", self.access.server()?.2),
        ];
        Ok(files
            .map(|(name, content)| (PathBuf::from(MOUNT_PATH).join(name), Mount::File(content)))
            .into())
    }
}

/// Hides the runner's own account, if that is in a Pod.
pub(super) fn empty_mount() -> (PathBuf, Mount) {
    (MOUNT_PATH.into(), Mount::Dir)
}
