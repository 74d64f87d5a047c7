//! What has been installed so far, and what the user says will be there.

use std::sync::Arc;

use serde_json::Value;

use super::{Dependency, Row};
use crate::{
    cluster::{MissingPart, MissingRef},
    input::Manifest,
    model::{Object, Place},
    session::NotPassed,
};

#[derive(Default, Clone)]
pub(super) struct Inventory {
    /// Each with the namespace that it is in, if it has one.
    stored: Vec<(Manifest, String)>,
    /// Those that were skipped, and would be there on a cluster of the user's own.
    pub withheld: Vec<Arc<Object>>,
    /// All that the inputs have, whether it is on the cluster now or not.
    pub declared: Vec<Arc<Object>>,
    pub assumed: Vec<Dependency>,
}

impl Inventory {
    pub fn add<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) {
        for row in rows {
            self.declared.push(row.manifest.header.clone());
            if matches!(row.finding.outcome, Err(NotPassed::Skipped(_))) {
                self.withheld.push(row.manifest.header.clone());
            }
            self.stored
                .extend(row.stored.is_some().then(|| (row.manifest.clone(), row.object_namespace().to_owned())));
        }
    }

    /// For a hook that a real install would have run.
    pub fn add_unrun(&mut self, row: &Row) {
        self.withheld.push(row.manifest.header.clone());
        self.stored.push((row.manifest.clone(), row.object_namespace().to_owned()));
    }

    pub fn add_stored(&mut self, object: &Object) {
        let namespace = object.namespace().unwrap_or_default().to_owned();
        self.stored.push((Manifest::of(object, Place::whole("")), namespace));
    }

    pub fn is_withheld(&self, kind: &str, name: &str) -> bool {
        self.withheld.iter().any(|object| (object.kind(), object.name()) == (kind, Some(name)))
    }

    /// Whether it is missing only because it was skipped, or the user says that it will be there.
    pub fn is_vouched_for(&self, need: &Dependency) -> bool {
        self.is_withheld(need.kind.name(), &need.name) || self.assumed.contains(need)
    }

    /// Whether the controller-manager supplies the data of that ConfigMap or Secret.
    pub fn is_filled_by_cluster(&self, MissingRef { name, gap, .. }: &MissingRef) -> bool {
        let is_token = |(object, _): (Object, &str)| object.value()["type"] == "kubernetes.io/service-account-token";
        !matches!(gap, MissingPart::Key(_)) && (name == "kube-root-ca.crt" || self.named("Secret", name).any(is_token))
    }

    pub fn api_service_of(&self, api_version: &str) -> Option<Object> {
        let (group, version) = api_version.split_once('/')?;
        let name = format!("{version}.{group}");
        self.named("APIService", &name)
            .map(|(object, _)| object)
            .find(|object| object.value()["spec"]["service"].is_object())
    }

    /// Each with its namespace. `is_wanted` sees a header.
    pub fn objects(&self, is_wanted: impl Fn(&Object) -> bool) -> impl Iterator<Item = (Object, &str)> {
        let wanted = self.stored.iter().filter(move |(manifest, _)| is_wanted(&manifest.header));
        wanted.filter_map(|(manifest, namespace)| Some((manifest.object().ok()?, &**namespace)))
    }

    pub fn named(&self, kind: &str, name: &str) -> impl Iterator<Item = (Object, &str)> {
        self.objects(move |header| (header.kind(), header.name()) == (kind, Some(name)))
    }
}

/// Of a Pod, a workload or a CronJob.
pub(super) fn pod_spec_place(object: &Object) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("", "Pod") => Some("/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => object.is_workload().then_some("/spec/template/spec"),
    }
}

pub(super) fn pod_spec(object: &Object) -> &Value {
    pod_spec_place(object)
        .and_then(|place| object.value().pointer(place))
        .unwrap_or(&Value::Null)
}
