//! An installer who is only `admin` of a namespace.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{Actor, Api, Request},
    host::{Backoff, timeout},
    model::Fault,
};

const GRANT_LIMIT: Duration = Duration::from_secs(60);
/// A verb, group and resource from each of `view`, `edit` and `admin`, which a controller folds together as it starts.
const PROBES: [(&str, &str, &str); 3] =
    [("list", "", "pods"), ("create", "apps", "deployments"), ("create", "rbac.authorization.k8s.io", "roles")];

/// All tenants have one name, so that messages are the same in each run. Their group tells them apart.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tenant {
    id: String,
}

impl Tenant {
    pub const USER: &str = "tenant";

    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned() }
    }

    pub fn actor(&self) -> Actor {
        Actor { user: Self::USER.to_owned(), groups: vec![self.group()] }
    }

    /// Returns once the tenant is `admin` of `namespace`.
    pub async fn admit_to(&self, api: &Api, namespace: &str) -> Result<(), Fault> {
        let binding = json!({
            "metadata": {"name": format!("tenant-{}", self.id)},
            "roleRef": {"kind": "ClusterRole", "name": "admin"},
            "subjects": [{"kind": "Group", "name": self.group()}],
        });
        let bindings = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
        let response = api.send(&Request::post(bindings, &binding)).await?;
        if !response.is_success() && response.status != StatusCode::CONFLICT {
            return Err(Fault::bad_reply(format!("cannot give the tenant its namespace: got {response}")));
        }
        let in_force = async {
            for (verb, group, resource) in PROBES {
                let [verb, group, resource, namespace] =
                    [verb, group, resource, namespace].map(|text| Some(text.to_owned()));
                let action = ResourceAttributes { verb, group, resource, namespace, ..ResourceAttributes::default() };
                let mut backoff = Backoff::up_to(Duration::from_millis(50));
                while !api.allows(&self.actor(), &action).await? {
                    backoff.pause().await;
                }
            }
            Ok(())
        };
        timeout(GRANT_LIMIT, in_force)
            .await
            .map_err(|_| Fault::timeout("the tenant's role did not take effect"))?
    }

    pub fn group(&self) -> String {
        format!("kubematrix:tenant:{}", self.id)
    }
}
