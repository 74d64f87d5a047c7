//! One object of an input, and how its install came out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{DEFAULT_NAMESPACE, Installer, helm::HelmVerb};
use crate::{
    api::{Call, Request},
    input::Manifest,
    judge::Skip,
    model::Object,
    results::FailureReport,
    secrets,
    session::{Failure, NotPassed, RowResult},
};

#[derive(Clone)]
pub struct Row {
    pub result: RowResult,
    pub manifest: Manifest,
    /// The namespace for an object that names none.
    pub namespace: Arc<str>,
    /// The object's API path, if the server has stored it.
    pub stored_at: Option<String>,
    /// Whether the stored object existed before.
    pub(super) was_updated: bool,
    /// The server refused the object because it has no such custom kind.
    pub lacks_crd: bool,
    /// For a CRD that `helm upgrade` has left stale: what its users must send themselves.
    pub pending_update: Option<Request>,
    /// The server's last answer, if that was a refusal or a dry run.
    pub(super) answer: Option<Box<Call>>,
    /// The object belongs to a release, as no hook and nothing in `crds/` does.
    pub is_template: bool,
    pub(super) is_hook: bool,
    pub(super) unrun_hook: Option<UnrunHook>,
}

/// A hook that helm did not run, and that has had no dry run yet.
#[derive(Clone, Copy)]
pub(super) struct UnrunHook {
    /// The hook is for this install or upgrade, and not for a later event.
    pub runs_now: bool,
    /// helm would have the server refuse unknown fields.
    pub strict: bool,
}

#[derive(Default)]
pub struct Installation {
    /// For a chart, the row for the rendering itself.
    pub rendering: Option<RowResult>,
    pub refusal: Option<Refusal>,
    pub rows: Vec<Row>,
    /// The chart's `kubeVersion`, if helm has refused the cluster for that.
    pub unmet_range: Option<String>,
}

/// Why helm did not install a release.
pub struct Refusal {
    pub outcome: NotPassed,
    /// Whether an object's row shows the cause.
    pub is_explained: bool,
}

/// Within a phase, objects keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Namespaces,
    Kinds,
    Rest,
    /// Webhooks, policies and APIServices come last, since whatever they call is not running yet.
    Interceptors,
}

impl Phase {
    pub fn of(object: &Object) -> Self {
        match (object.group(), object.kind()) {
            ("", "Namespace") => Self::Namespaces,
            _ if object.is_crd() => Self::Kinds,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptors,
            _ => Self::Rest,
        }
    }
}

impl Row {
    pub fn new(name: String, manifest: Manifest, namespace: Arc<str>) -> Self {
        let warnings = Vec::from_iter(manifest.warning.as_deref().map(str::to_owned));
        Self {
            result: RowResult { warnings, ..RowResult::new(name, Ok(()), Duration::ZERO) },
            manifest,
            namespace,
            stored_at: None,
            was_updated: false,
            lacks_crd: false,
            pending_update: None,
            answer: None,
            is_template: false,
            is_hook: false,
            unrun_hook: None,
        }
    }

    pub fn object_namespace(&self) -> &str {
        self.manifest.header.namespace().unwrap_or(&self.namespace)
    }

    pub fn fail(&mut self, failure: Box<Failure>) {
        self.result.outcome = Err(failure.at(&self.manifest.place));
    }

    pub fn skip(&mut self, skip: Skip) {
        self.result.outcome = Err(NotPassed::Skipped(skip));
    }

    pub(super) fn is_hook_for(&self, verb: HelmVerb) -> bool {
        self.is_hook && self.manifest.object().is_ok_and(|hook| verb.runs(&hook))
    }

    pub(super) fn is_installed(&self) -> bool {
        self.stored_at.is_some() && self.result.outcome.is_ok()
    }

    pub(super) fn is_installed_workload(&self) -> bool {
        self.is_installed() && self.manifest.header.is_workload()
    }

    /// The server's refusal, if that is why the row has failed.
    pub(super) fn refusal(&self) -> Option<&Call> {
        let refused = self.answer.as_deref().filter(|call| !call.response.is_success());
        refused.filter(|_| self.result.has_failed())
    }

    pub fn note(&mut self, text: &str) {
        match &mut self.result.note {
            Some(earlier) if earlier.split("; ").any(|one| one == text) => {}
            Some(earlier) => *earlier += &format!("; {text}"),
            None => self.result.note = Some(text.to_owned()),
        }
    }

    pub fn warn(&mut self, text: String) {
        if !self.result.warnings.contains(&text) {
            self.result.warnings.push(text);
        }
    }

    pub fn failure(&mut self) -> Option<&mut FailureReport> {
        if let Err(NotPassed::Failed(failure)) = &mut self.result.outcome { Some(failure) } else { None }
    }
}

impl Installation {
    /// What went wrong first, with the name of its row; or else why helm did not install the release.
    pub fn first_problem(&self) -> Option<NotPassed> {
        let mut results = self.rendering.iter().chain(self.rows.iter().map(|row| &row.result));
        let first = results.find_map(|result| match &result.outcome {
            Err(NotPassed::Failed(failure)) => {
                let message = format!("{}: {}", result.name, failure.message);
                Some(NotPassed::Failed(Box::new(FailureReport { message, ..FailureReport::clone(failure) })))
            }
            Err(fault @ NotPassed::Fault(_)) => Some(fault.clone()),
            Ok(()) | Err(NotPassed::Skipped(_)) => None,
        });
        match &self.refusal {
            Some(Refusal { outcome, is_explained }) if !is_explained || first.is_none() => Some(outcome.clone()),
            _ => first,
        }
    }
}

impl Installer<'_> {
    /// Puts the objects in order, and names their rows.
    pub fn rows(&self, mut manifests: Vec<Manifest>, namespace: &str) -> Vec<Row> {
        manifests.sort_by_key(|manifest| Phase::of(&manifest.header));
        let namespace: Arc<str> = namespace.into();
        let mut seen = HashMap::new();
        let row = |manifest: Manifest| {
            // Where another namespace stands in for `default`, rows must still line up with other columns'.
            let name = row_name(&manifest.header).replace(&self.default_namespace, DEFAULT_NAMESPACE);
            let name = match seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1_usize) {
                1 => name,
                count => format!("{name} #{count}"),
            };
            secrets::note_public(&name);
            Row::new(name, manifest, namespace.clone())
        };
        manifests.into_iter().map(row).collect()
    }
}

/// A row's name leaves out the API version, so that a chart's branches for one object share a row.
fn row_name(object: &Object) -> String {
    let generated = || format!("{}*", object.generate_name().unwrap_or_default());
    let namespace = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{} {namespace}{}", object.kind(), object.name().map_or_else(generated, str::to_owned))
}
