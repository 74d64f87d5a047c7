//! The objects that a project deploys, and what a cluster needs before it takes them.

use std::path::Path;

use itertools::Itertools;
use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::Subject};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::manager::Manager;
use crate::{
    api::guess_plural,
    input::{Document, Manifest},
    install::{DEFAULT_NAMESPACE, Source},
    model::{Object, Problem},
    starter::{list, scalar, shown},
    steps::deployment::{CERT_MANAGER, PodContainer, Sources, issued_secret, pod_of},
};

const BUILT_IN_NAMESPACES: [&str; 3] = [DEFAULT_NAMESPACE, "kube-system", "kube-public"];
/// The scaffold's name for the container, and its sidecar's.
const MANAGER: &str = "manager";
const PROXY: &str = "kube-rbac-proxy";

pub(super) struct Bundle {
    /// Its path is from the project's directory.
    pub source: Source,
    is_chart: bool,
    pub objects: Vec<Object>,
    issued_secrets: Vec<String>,
}

/// Empty for a file that is not manifests.
pub(super) fn objects_in(file: &Path) -> Vec<Object> {
    let manifests = Document::read(file)
        .and_then(|document| Manifest::all_as_applied(&document))
        .unwrap_or_default();
    manifests.iter().filter_map(|manifest| manifest.object().ok()).collect()
}

impl Bundle {
    pub fn new(source: Source, is_chart: bool, manifests: &[Manifest]) -> Self {
        let objects = manifests.iter().filter_map(|manifest| manifest.object().ok()).collect();
        Self { source, is_chart, objects, issued_secrets: manifests.iter().filter_map(issued_secret).collect() }
    }

    pub fn has_crds(&self) -> bool {
        self.objects.iter().any(Object::is_crd)
    }

    fn all<T: DeserializeOwned>(&self, kind: &str) -> Vec<T> {
        let objects = self.objects.iter().filter(|object| object.kind() == kind);
        objects.filter_map(|object| T::deserialize(object.value()).ok()).collect()
    }

    fn bindings(&self) -> impl Iterator<Item = (&Object, Vec<Subject>)> {
        let bindings = self.objects.iter().filter(|object| object.kind().ends_with("RoleBinding"));
        bindings
            .map(|binding| (binding, serde_json::from_value(binding.value()["subjects"].clone()).unwrap_or_default()))
    }

    /// The main container of each Deployment that has permissions, or of all if there are webhooks.
    pub fn controllers(&self) -> Vec<PodContainer> {
        let main = |deployment: Deployment| {
            let mut pod = pod_of(deployment);
            pod.metadata.namespace.get_or_insert_with(|| DEFAULT_NAMESPACE.to_owned());
            let names = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| container.name.clone());
            let likeliest = names.min_by_key(|name| (name != MANAGER, name == PROXY));
            PodContainer::of(pod.clone(), None)
                .or_else(|_| PodContainer::of(pod, likeliest.as_deref()))
                .ok()
        };
        let has_webhooks = self.objects.iter().any(|object| object.kind().ends_with("WebhookConfiguration"));
        let is_bound = |one: &PodContainer| {
            self.bindings()
                .flat_map(|(_, subjects)| subjects)
                .any(|subject| subject.name == one.account())
        };
        self.all("Deployment")
            .into_iter()
            .filter_map(main)
            .filter(|one| has_webhooks || is_bound(one))
            .collect()
    }

    /// What would keep every one of the controllers from starting.
    pub fn missing_reference(&self) -> Option<Problem> {
        let problems = self.controllers().iter().map(|one| self.check_references(one)).collect_vec();
        problems.into_iter().map(Result::err).collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    pub fn check_references(&self, container: &PodContainer) -> Result<(), Problem> {
        let mut sources = Sources::default();
        self.all("ConfigMap").into_iter().for_each(|map| sources.add_config_map(map));
        self.all("Secret").into_iter().for_each(|secret| sources.add_secret(secret));
        let certificate = ["tls.crt", "tls.key", "ca.crt"].map(|key| (key.to_owned(), Vec::new()));
        sources
            .secrets
            .extend(self.issued_secrets.iter().map(|name| (name.clone(), certificate.clone().into())));
        let checked = container.mounts(&sources).and_then(|_| container.readiness());
        checked.map(drop).map_err(|problem| {
            Problem::new(format!("the Deployment {} cannot start: {}", container.pod.name_any(), problem.message))
        })
    }

    /// CRDs for other projects' kinds, such as ServiceMonitor. The `install` step leaves out cert-manager's objects
    /// itself, but cannot keep helm from sending them.
    pub fn stand_in_crds(&self, warnings: &mut Vec<String>) -> Option<String> {
        let is_foreign = |object: &&Object| {
            object.is_custom()
                && (self.is_chart || object.api_version() != CERT_MANAGER)
                && !self.objects.iter().any(|crd| crd.defines_kind_of(object))
        };
        let kinds = self
            .objects
            .iter()
            .filter(is_foreign)
            .unique_by(|object| (object.group(), object.kind()))
            .collect_vec();
        let crd = |object: &&Object| {
            let (group, kind, plural) = (object.group(), object.kind(), guess_plural(object.kind()));
            let version = object.api_version().rsplit('/').next();
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let crd = json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
                "spec": {
                    "group": group,
                    "scope": if kind.starts_with("Cluster") { "Cluster" } else { "Namespaced" },
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
                },
            });
            serde_saphyr::to_string(&crd).unwrap_or_default()
        };
        let names = Some(kinds.iter().map(|object| object.kind()).join(", ")).filter(|names| !names.is_empty())?;
        warnings.push(format!(
            "{} has no CRD for {names}; the stand-ins accept anything, so use the real ones if you can",
            shown(&self.source.path)
        ));
        Some(format!(
            "# Stand-ins for other projects' CRDs. They accept anything.\n{}",
            kinds.iter().map(crd).join("---\n")
        ))
    }

    pub fn creates_namespace(&self, name: &str) -> bool {
        BUILT_IN_NAMESPACES.contains(&name)
            || self
                .objects
                .iter()
                .any(|object| object.kind() == "Namespace" && object.name() == Some(name))
    }

    pub fn install_step(&self, managers: &[Manager]) -> String {
        let mut keys = Vec::new();
        let namespaces = managers.iter().map(|manager| &manager.deployment.namespace);
        let mut absent = namespaces.filter(|name| !self.creates_namespace(name)).unique();
        keys.extend(absent.next().map(|name| format!("namespace: {}", scalar(name))));
        let create =
            |name| format!("  - create: {{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}\n", scalar(name));
        let others = absent.map(|name| create(name)).join("");
        let excluded = self.source.exclude.0.iter().map(ToString::to_string).collect_vec();
        keys.extend((!excluded.is_empty()).then(|| format!("exclude: {}", list(&excluded))));
        let path = scalar(&shown(&self.source.path));
        if keys.is_empty() {
            format!("{others}  - install: {path}\n")
        } else {
            format!("{others}  - install: {{path: {path}, {}}}\n", keys.join(", "))
        }
    }

    /// Steps that create the manager's account, and bind it, if the project leaves that to OLM or another installer.
    pub fn account_steps(&self, Manager { deployment, account, .. }: &Manager, warnings: &mut Vec<String>) -> String {
        let is_created = |object: &Object| object.kind() == "ServiceAccount" && object.name() == Some(account);
        if account == "default" || self.objects.iter().any(is_created) {
            return String::new();
        }
        let (path, namespace) = (shown(&self.source.path), &deployment.namespace);
        warnings.push(format!(
            "{path} lacks the ServiceAccount {account}, so its Pod could not start; the setup creates and binds it"
        ));
        let mut steps = vec![(
            "create",
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": namespace}}),
        )];
        for (binding, _) in self
            .bindings()
            .filter(|(_, subjects)| subjects.iter().any(|subject| subject.name == *account))
        {
            let mut patch = json!({"apiVersion": binding.api_version(), "kind": binding.kind(), "metadata": {"name": binding.name()}});
            if binding.kind() == "RoleBinding" {
                patch["metadata"]["namespace"] = json!(binding.namespace().unwrap_or(namespace));
            }
            patch["subjects"] = json!([{"kind": "ServiceAccount", "name": account, "namespace": namespace}]);
            steps.push(("patch", patch));
        }
        let steps = steps.iter().map(|(verb, object)| format!("  - {verb}: {object}\n")).join("");
        format!("  # {} lacks the manager's account.\n{steps}", scalar(&path))
    }
}
