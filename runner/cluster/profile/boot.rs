//! Sets a profile up on an apiserver that has just started, before any controller does.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use kube::{ResourceExt, core::PartialObjectMeta};
use serde_json::{Value, json};

use super::{
    Profile,
    namespaces::create,
    webhook::{Admission, Hook},
};
use crate::{
    api::{Api, CRDS, MUTATING_POLICY_REFRESH, MUTATING_WEBHOOKS, NAMESPACES, PolicyProbe, Request, Resource},
    cluster::{
        LoopbackServer,
        handle::ServerExit,
        native::{CONTROLLER_MANAGER, HOUSEKEEPER, served_groups},
    },
    host::{Backoff, NAMESPACE_PREFIX, random_name},
    model::{Fault, Object},
};

/// Webhooks are called in the order of their names, and a cluster's own admission comes before any of them.
const WEBHOOK_NAME: &str = "0-profile.kubematrix.dev";
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

impl Profile {
    /// Returns once all of it is in force, with the server for its webhooks if it has any. The caller limits the time.
    pub(in crate::cluster) async fn set_up(
        &self,
        api: &Api,
        exit: ServerExit,
    ) -> Result<Option<LoopbackServer>, Fault> {
        let is_first = |object: &&Object| object.is_crd() || (object.group(), object.kind()) == ("", "Namespace");
        let (first, rest): (Vec<_>, Vec<_>) = self.objects.iter().partition(is_first);
        try_join_all(first.iter().map(|object| create(api, object))).await?;
        try_join_all(first.iter().filter(|object| object.is_crd()).map(|crd| until_served(api, crd))).await?;
        api.clear_discovery_cache();
        for namespace in api.list::<Value>(Request::get(NAMESPACES)).await? {
            let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
            let patch = Request::merge_patch(Resource::item_in(NAMESPACES, name), &self.metadata_for(&namespace));
            api.require(patch, "label a namespace").await?;
            if !self.names_in_namespaces().is_empty() {
                self.furnish(api, name).await?;
            }
        }
        for object in rest {
            create(api, &sparing_housekeeping(object)).await?;
        }
        let server = self.serve_webhooks(api, exit).await?;
        self.until_policies_are_loaded(api).await?;
        Ok(server)
    }

    async fn serve_webhooks(&self, api: &Api, exit: ServerExit) -> Result<Option<LoopbackServer>, Fault> {
        let has_sccs = self.has_sccs();
        if self.namespaces.is_empty() && !has_sccs {
            return Ok(None);
        }
        let admission = Arc::new(Admission::new(self.clone(), api.clone(), exit));
        let server = LoopbackServer::start("profile", admission.clone()).await?;
        let hooks =
            [(Hook::Namespaces, true), (Hook::Objects, !self.names_in_namespaces().is_empty()), (Hook::Scc, has_sccs)];
        let webhooks = hooks.into_iter().filter(|(_, is_used)| *is_used).map(|(hook, _)| hook.webhook(&server));
        let configuration = json!({"metadata": {"name": WEBHOOK_NAME}, "webhooks": Vec::from_iter(webhooks)});
        api.require(Request::post(MUTATING_WEBHOOKS, &configuration), "register its webhooks")
            .await?;
        let trial = Request::post(NAMESPACES, &json!({"metadata": {"name": random_name(NAMESPACE_PREFIX)}})).dry_run();
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        while !admission.was_called() {
            backoff.pause().await;
            api.send(&trial).await?;
        }
        Ok(Some(server))
    }

    async fn until_policies_are_loaded(&self, api: &Api) -> Result<(), Fault> {
        let first = |kind: &str| self.objects.iter().find(|object| object.kind() == kind);
        if let Some(binding) = first("ValidatingAdmissionPolicyBinding") {
            let probe = PolicyProbe::new(binding.api_version());
            for request in probe.requests.clone() {
                api.require(request, "create a policy").await?;
            }
            skip_type_checks(api, binding.api_version()).await?;
            probe.until_in_force(api).await?;
        }
        if first("MutatingAdmissionPolicyBinding").is_some() {
            tokio::time::sleep(MUTATING_POLICY_REFRESH).await;
        }
        Ok(())
    }
}

/// A controller would write each policy's status some seconds later, which a reset would take for an input's change.
async fn skip_type_checks(api: &Api, api_version: &str) -> Result<(), Fault> {
    let policies = format!("/apis/{api_version}/validatingadmissionpolicies");
    for policy in api.list::<PartialObjectMeta>(Request::get(&policies)).await? {
        let path = Resource::item_in(&policies, &policy.name_any()) + "/status";
        let checked = json!({"status": {"observedGeneration": policy.metadata.generation, "typeChecking": {}}});
        api.require(Request::merge_patch(path, &checked), "write a policy's status").await?;
    }
    Ok(())
}

/// A policy that refused the runner's probes and namespaces, the writes of simulated nodes, or what each namespace gets
/// from a controller, would say nothing about an input.
fn sparing_housekeeping(object: &Object) -> Object {
    let mut value = object.value().clone();
    if object.kind().ends_with("AdmissionPolicy") && !object.is_custom() {
        let mut conditions = value["spec"]["matchConditions"].as_array().cloned().unwrap_or_default();
        let expression = format!(
            "request.userInfo.username != '{HOUSEKEEPER}' && !(request.userInfo.username == '{CONTROLLER_MANAGER}' && \
             request.resource.resource in ['serviceaccounts', 'configmaps'])"
        );
        conditions.push(json!({"name": "not-kubematrix", "expression": expression}));
        json_patch::merge(&mut value, &json!({"spec": {"matchConditions": conditions}}));
    }
    value.try_into().unwrap_or_else(|_| object.clone())
}

/// Waits until both kinds of discovery have the CRD's group.
async fn until_served(api: &Api, crd: &Object) -> Result<(), Fault> {
    let prefix = format!("{}/", crd.value()["spec"]["group"].as_str().unwrap_or_default());
    let path = Resource::item_in(CRDS, crd.name().unwrap_or_default());
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        let mut stored = api.get(&path).await?.body();
        let mut conditions = stored
            .pointer_mut("/status/conditions")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        if let Some(established) = conditions.find(|one| one["type"] == "Established" && one["status"] == "True") {
            // The server holds back a new kind's objects for two seconds, for the sake of other apiservers.
            established["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
            if api.send(&Request::put(format!("{path}/status"), &stored)).await?.is_success() {
                break;
            }
        }
        backoff.pause().await;
    }
    while !served_groups(api)
        .await?
        .iter()
        .all(|served| served.iter().any(|one| one.starts_with(&prefix)))
    {
        backoff.pause().await;
    }
    Ok(())
}
