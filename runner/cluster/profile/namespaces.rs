//! What a profile gives each namespace.

use std::collections::BTreeMap;

use http::StatusCode;
use k8s_openapi::api::core::v1::ResourceQuota;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Profile;
use crate::{
    api::{Api, NAMESPACES, Request, Resource},
    cluster::native::until_cached,
    model::{Fault, Object},
};

/// A namespace has this label once it has its objects.
pub(super) const FURNISHED: &str = "kubematrix.dev/furnished";
/// The field manager of a profile's own objects.
pub(super) const MANAGER: &str = "kubematrix-profile";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NamespaceRule {
    pub except: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub objects: Vec<Object>,
}

impl Profile {
    /// The last rule comes first, and so wins.
    fn rules_for(&self, namespace: &str) -> impl Iterator<Item = &NamespaceRule> {
        self.namespaces
            .iter()
            .rev()
            .filter(move |rule| !rule.except.iter().any(|name| name == namespace))
    }

    /// A merge patch with the labels and annotations that `namespace` lacks.
    pub(super) fn metadata_for(&self, namespace: &Value) -> Value {
        let (own, mut added) = (&namespace["metadata"], json!({}));
        for rule in self.rules_for(own["name"].as_str().unwrap_or_default()) {
            for (field, entries) in [("labels", &rule.labels), ("annotations", &rule.annotations)] {
                for (key, value) in entries {
                    if own[field].get(key).is_none() && added[field].get(key).is_none() {
                        added[field][key] = value.as_str().into();
                    }
                }
            }
        }
        json!({"metadata": added})
    }

    /// Creates the objects that `namespace` lacks.
    pub(super) async fn furnish(&self, api: &Api, namespace: &str) -> Result<(), Fault> {
        for object in self.rules_for(namespace).flat_map(|rule| &rule.objects) {
            let mut object = object.value().clone();
            json_patch::merge(&mut object, &json!({"metadata": {"namespace": namespace}}));
            let object = Object::try_from(object).map_err(|cause| Fault::bug(cause.to_string()))?;
            create(api, &object).await?;
        }
        let done = json!({"metadata": {"labels": {FURNISHED: "true"}}});
        api.require(Request::merge_patch(Resource::item_in(NAMESPACES, namespace), &done), "label a namespace")
            .await
    }
}

/// Creates one of a profile's objects, unless it exists.
pub(super) async fn create(api: &Api, object: &Object) -> Result<(), Fault> {
    let resource = api.locate(object, "default").await?;
    if !resource.served {
        let fault = Fault::unavailable(format!("{object} is of {}, which is not served", object.api_version()));
        return Err(fault.remedy("give the profile `versions`, or its CRD"));
    }
    let request = Request::post(&resource.collection, object.value()).query("fieldValidation", "Strict");
    let response = api.send(&request.query("fieldManager", MANAGER)).await?;
    if !response.is_success() && response.status != StatusCode::CONFLICT {
        return Err(Fault::bad_reply(format!("cannot create {object}: got {response}")));
    }
    if (object.group(), object.kind()) == ("", "ResourceQuota") {
        let revision = start_enforcing(api, &resource.item(object.name().unwrap_or_default())).await?;
        until_cached(api, &resource.collection, &revision).await?;
    }
    Ok(())
}

/// Admission goes by a quota's status. Its controller would write that too, but only after the first Pods are in.
/// Returns the resourceVersion that has it.
async fn start_enforcing(api: &Api, quota: &str) -> Result<String, Fault> {
    loop {
        let stored: ResourceQuota = api.get(quota).await?.decode("read a quota")?;
        let revision = stored.metadata.resource_version.unwrap_or_default();
        let hard = stored.spec.and_then(|spec| spec.hard).unwrap_or_default();
        if hard.is_empty() || stored.status.is_some_and(|status| status.hard.is_some()) {
            return Ok(revision);
        }
        let used: Map<_, _> = hard.keys().map(|resource| (resource.clone(), "0".into())).collect();
        let patch = json!({"metadata": {"resourceVersion": revision}, "status": {"hard": hard, "used": used}});
        let response = api.send(&Request::merge_patch(format!("{quota}/status"), &patch)).await?;
        if response.status != StatusCode::CONFLICT {
            response.decode::<ResourceQuota>("write a quota's status")?;
        }
    }
}
