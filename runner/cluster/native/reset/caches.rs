//! What an apiserver holds in memory, and how to tell that it has caught up with etcd.

use std::collections::BTreeSet;

use http::StatusCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    api::{Api, CrdProbe, Request},
    host::random_name,
    model::Fault,
};

/// Asks for aggregated discovery. A server without it answers with the plain list.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// An `APIGroupList`, or an `APIGroupDiscoveryList`.
#[derive(Deserialize)]
struct Groups {
    #[serde(alias = "items")]
    groups: Vec<Value>,
}

/// The group-versions in plain discovery, and those in aggregated discovery, which the apiserver updates separately.
/// helm reads a chart's capabilities from the second.
pub async fn served_groups(api: &Api) -> Result<[BTreeSet<String>; 2], Fault> {
    let plain = group_versions(api, Request::get("/apis")).await?;
    Ok([plain, group_versions(api, Request::get("/apis").header("accept", AGGREGATED)).await?])
}

async fn group_versions(api: &Api, request: Request) -> Result<BTreeSet<String>, Fault> {
    let Groups { groups } = api.send(&request).await?.decode("list the API groups")?;
    let mut all = BTreeSet::new();
    for group in &groups {
        let name = group.get("metadata").unwrap_or(group)["name"].as_str().unwrap_or_default();
        let versions = group["versions"].as_array().into_iter().flatten();
        all.extend(versions.map(|version| format!("{name}/{}", version["version"])));
    }
    Ok(all)
}

/// Waits until the watch cache of `collection` has seen etcd's `revision`. Admission, authorization and the
/// controllers all hear of a change from there.
pub async fn until_cached(api: &Api, collection: &str, revision: &str) -> Result<(), Fault> {
    let list = Request::get(collection).query("resourceVersion", revision);
    let list = list.query("fieldSelector", "metadata.name=-");
    // The server itself waits, for up to three seconds.
    loop {
        let response = api.send(&list).await?;
        if response.status != StatusCode::GATEWAY_TIMEOUT {
            return response.decode::<IgnoredAny>("wait for a watch cache").map(drop);
        }
    }
}

/// helm and kubectl validate by the OpenAPI documents, which lag behind discovery.
pub(super) async fn until_schemas_are_gone(api: &Api) -> Result<(), Fault> {
    let probe = CrdProbe::new();
    api.require(probe.request.clone(), "create a CRD").await?;
    probe.until_in_openapi(api, "/openapi/v2").await?;
    match api.get("/openapi/v3").await?.is_success() {
        true => probe.until_in_openapi(api, "/openapi/v3").await,
        false => Ok(()),
    }
}

/// An apiserver reads the taken addresses and ports from etcd only when it allocates one. Until then, a dry run goes by
/// what it remembers, and before 1.19 so does a request for a given port.
pub(super) async fn refresh_allocators(api: &Api) -> Result<(), Fault> {
    let services = "/api/v1/namespaces/kube-system/services";
    let name = random_name("km-");
    let probe = json!({"metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [{"port": 1}]}});
    let what = "refresh the allocators of Services";
    api.require(Request::post(services, &probe), what).await?;
    api.require(Request::delete(format!("{services}/{name}")), what).await
}
