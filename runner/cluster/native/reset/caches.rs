//! What an apiserver holds in memory, and how to tell that it has caught up with etcd.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use http::StatusCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    api::{Api, CrdProbe, Kinds, Request},
    host::{Backoff, random_name},
    model::Fault,
};

/// A server that has neither answers with the plain list.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// The group-versions in plain discovery, and those in aggregated discovery, which is kept apart. helm reads a chart's
/// capabilities from the second.
#[derive(PartialEq)]
pub(super) struct Served([BTreeSet<(String, String)>; 2]);

/// Where each built-in resource is listed.
pub(super) struct Collections(BTreeMap<String, String>);

#[derive(Deserialize)]
struct Groups {
    #[serde(alias = "items")]
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(default)]
    name: String,
    metadata: Option<Named>,
    #[serde(default)]
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct GroupVersion {
    version: String,
}

impl Served {
    pub async fn read(api: &Api) -> Result<Self, Fault> {
        let read = async |request: Request| {
            let Groups { groups } = api.send(&request).await?.decode("list the API groups")?;
            let versions = |Group { name, metadata, versions }| {
                let name = metadata.map_or(name, |metadata| metadata.name);
                versions.into_iter().map(move |one| (name.clone(), one.version))
            };
            Ok::<_, Fault>(groups.into_iter().flat_map(versions).collect())
        };
        let plain = read(Request::get("/apis")).await?;
        Ok(Self([plain, read(Request::get("/apis").header("accept", AGGREGATED)).await?]))
    }

    pub async fn until_as_before(&self, api: &Api) -> Result<(), Fault> {
        let mut backoff = Backoff::default();
        while Self::read(api).await? != *self {
            backoff.pause().await;
        }
        Ok(())
    }
}

impl Collections {
    pub async fn discover(api: &Api) -> Result<Self, Fault> {
        let kinds = api.stored_kinds(Kinds::All).await?.items;
        Ok(Self(kinds.iter().map(|kind| (kind.plural.clone(), kind.collection(None))).collect()))
    }

    /// Waits until the watch cache of each resource has seen that revision. Admission, authorization and the
    /// controllers all hear of a change from there.
    pub async fn until_cached(&self, api: &Api, revisions: &BTreeMap<&str, String>) -> Result<(), Fault> {
        let wait = async |(collection, revision): (&String, &String)| {
            let list = Request::get(collection)
                .query("resourceVersion", revision)
                .query("fieldSelector", "metadata.name=-");
            // The server itself waits, for up to three seconds.
            loop {
                let response = api.send(&list).await?;
                if response.status != StatusCode::GATEWAY_TIMEOUT {
                    return response.decode::<IgnoredAny>("wait for a watch cache").map(drop);
                }
            }
        };
        let known = revisions
            .iter()
            .filter_map(|(resource, revision)| Some((self.0.get(*resource)?, revision)));
        try_join_all(known.map(wait)).await.map(drop)
    }
}

/// helm and kubectl validate by the OpenAPI documents, which lag behind discovery.
pub(super) async fn until_schemas_are_gone(api: &Api) -> Result<(), Fault> {
    let probe = CrdProbe::new();
    api.send(&probe.request).await?.decode::<IgnoredAny>("create a CRD")?;
    probe.until_in(api, "/openapi/v2").await?;
    match api.get("/openapi/v3").await?.is_success() {
        true => probe.until_in(api, "/openapi/v3").await,
        false => Ok(()),
    }
}

/// An apiserver reads the taken addresses and ports from etcd only when it allocates one. Until then, a dry run goes by
/// what it remembers, and before 1.19 so does a request for a given port.
pub(super) async fn refresh_allocators(api: &Api) -> Result<(), Fault> {
    let services = "/api/v1/namespaces/kube-system/services";
    let name = random_name("km-");
    let probe = json!({"metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [{"port": 1}]}});
    for request in [Request::post(services, &probe), Request::delete(format!("{services}/{name}"))] {
        api.send(&request).await?.decode::<IgnoredAny>("refresh the allocators of Services")?;
    }
    Ok(())
}
