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
    /// The objects on the cluster, each with its namespace.
    stored: Vec<(Manifest, String)>,
    /// Objects that were skipped, and would exist on a cluster of the user's own.
    pub skipped: Vec<Arc<Object>>,
    /// Every object of the inputs, whether it is on the cluster now or not.
    pub declared: Vec<Arc<Object>>,
    pub assumed: Vec<Dependency>,
}

impl Inventory {
    pub fn add<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) {
        for row in rows {
            self.declared.push(row.manifest.header.clone());
            if matches!(row.result.outcome, Err(NotPassed::Skipped(_))) {
                self.skipped.push(row.manifest.header.clone());
            }
            if row.stored_at.is_some() {
                self.stored.push((row.manifest.clone(), row.object_namespace().to_owned()));
            }
        }
    }

    /// Adds a hook that a real install would have run.
    pub fn add_unrun(&mut self, row: &Row) {
        self.skipped.push(row.manifest.header.clone());
        self.stored.push((row.manifest.clone(), row.object_namespace().to_owned()));
    }

    pub fn add_stored(&mut self, object: &Object) {
        let namespace = object.namespace().unwrap_or_default().to_owned();
        self.stored.push((Manifest::of(object, Place::whole("")), namespace));
    }

    pub fn is_skipped(&self, dependency: &Dependency) -> bool {
        self.skipped.iter().any(|object| dependency.is(object))
    }

    /// Whether the controller-manager supplies the data of that ConfigMap or Secret.
    pub fn is_filled_by_cluster(&self, MissingRef { name, missing_part, .. }: &MissingRef) -> bool {
        let is_token = |(object, _): (Object, &str)| object.value()["type"] == "kubernetes.io/service-account-token";
        !matches!(missing_part, MissingPart::Key(_))
            && (name == "kube-root-ca.crt" || self.named("Secret", name).any(is_token))
    }

    pub fn api_service_of(&self, api_version: &str) -> Option<Object> {
        let (group, version) = api_version.split_once('/')?;
        let name = format!("{version}.{group}");
        let mut services = self.named("APIService", &name).map(|(object, _)| object);
        services.find(|object| object.value()["spec"]["service"].is_object())
    }

    /// The stored objects whose header `is_wanted`, each with its namespace.
    pub fn objects(&self, is_wanted: impl Fn(&Object) -> bool) -> impl Iterator<Item = (Object, &str)> {
        let wanted = self.stored.iter().filter(move |(manifest, _)| is_wanted(&manifest.header));
        wanted.filter_map(|(manifest, namespace)| Some((manifest.object().ok()?, &**namespace)))
    }

    pub fn named(&self, kind: &str, name: &str) -> impl Iterator<Item = (Object, &str)> {
        self.objects(move |header| (header.kind(), header.name()) == (kind, Some(name)))
    }
}

/// The JSON pointer to the Pod spec of a Pod, a workload or a CronJob.
pub(super) fn pod_spec_pointer(object: &Object) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("", "Pod") => Some("/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => object.is_workload().then_some("/spec/template/spec"),
    }
}

pub(super) fn pod_spec(object: &Object) -> &Value {
    pod_spec_pointer(object).map_or(&Value::Null, |pointer| object.value().pointer(pointer).unwrap_or_default())
}
