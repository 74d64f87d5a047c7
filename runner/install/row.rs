//! One object of an input, and how its install came out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{DEFAULT_NAMESPACE, Installer};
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
    pub finding: RowResult,
    pub manifest: Manifest,
    /// Where it goes if it names none.
    pub namespace: Arc<str>,
    /// Set if the server has stored it.
    pub stored: Option<Stored>,
    /// It was refused because the server has no such custom kind.
    pub lacks_crd: bool,
    /// For a CRD that `helm upgrade` has left stale: what its users must send themselves.
    pub pending_update: Option<Request>,
    /// The server's last, if that was a refusal or a dry run.
    pub(super) answer: Option<Box<Call>>,
    pub(super) is_hook: bool,
    pub(super) unrun_hook: Option<UnrunHook>,
}

/// One that helm did not run, and that has had no dry run yet.
#[derive(Clone, Copy)]
pub(super) struct UnrunHook {
    /// It is for this very install or upgrade.
    pub is_due: bool,
    /// helm would have the server refuse unknown fields.
    pub strict: bool,
}

#[derive(Clone)]
pub struct Stored {
    pub path: String,
    /// Whether it was there before.
    pub was_updated: bool,
}

#[derive(Default)]
pub struct Installation {
    /// For a chart, the row for the rendering itself.
    pub rendering: Option<RowResult>,
    /// Set if helm did not install the release.
    pub refusal: Option<Refusal>,
    pub rows: Vec<Row>,
    /// The chart's `kubeVersion`, if helm has refused the cluster for that.
    pub unmet_range: Option<String>,
}

pub struct Refusal {
    pub stopped: NotPassed,
    /// Whether another row shows its cause.
    pub is_explained: bool,
}

/// Within a phase, objects keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Namespaces,
    Kinds,
    Rest,
    /// Last, since whatever they call is not running yet.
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
    pub fn object_namespace(&self) -> &str {
        self.manifest.header.namespace().unwrap_or(&self.namespace)
    }

    pub fn fail(&mut self, failure: Box<Failure>) {
        self.finding.outcome = Err(failure.at(&self.manifest.place));
    }

    pub fn skip(&mut self, skip: Skip) {
        self.finding.outcome = Err(NotPassed::Skipped(skip));
    }

    pub(super) fn is_installed(&self) -> bool {
        self.stored.is_some() && self.finding.outcome.is_ok()
    }

    /// The server's, if that is why it has failed.
    pub(super) fn refusal(&self) -> Option<&Call> {
        self.answer
            .as_deref()
            .filter(|call| self.finding.has_failed() && !call.response.is_success())
    }

    pub fn note(&mut self, text: &str) {
        let note = &mut self.finding.note;
        if note.as_ref().is_some_and(|earlier| earlier.split("; ").any(|one| one == text)) {
            return;
        }
        *note = Some(note.take().map_or_else(|| text.to_owned(), |earlier| format!("{earlier}; {text}")));
    }

    pub fn warn(&mut self, text: String) {
        if !self.finding.warnings.contains(&text) {
            self.finding.warnings.push(text);
        }
    }

    pub fn failure(&mut self) -> Option<&mut FailureReport> {
        if let Err(NotPassed::Failed(failure)) = &mut self.finding.outcome { Some(failure) } else { None }
    }
}

impl Installation {
    pub fn findings(&self) -> impl Iterator<Item = &RowResult> {
        self.rendering.iter().chain(self.rows.iter().map(|row| &row.finding))
    }

    /// What went wrong first, with the name of its row; or else why helm did not install the release.
    pub fn shortfall(&self) -> Option<NotPassed> {
        let first = self.findings().find_map(|finding| match &finding.outcome {
            Err(NotPassed::Failed(failure)) => {
                let message = format!("{}: {}", finding.name, failure.message);
                Some(NotPassed::Failed(Box::new(FailureReport { message, ..FailureReport::clone(failure) })))
            }
            Err(fault @ NotPassed::Fault(_)) => Some(fault.clone()),
            Ok(()) | Err(NotPassed::Skipped(_)) => None,
        });
        match &self.refusal {
            Some(Refusal { stopped, is_explained }) if !is_explained || first.is_none() => Some(stopped.clone()),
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
            let mut finding = RowResult::new(name, Ok(()), Duration::ZERO);
            finding.warnings.extend(manifest.warning.as_deref().map(str::to_owned));
            let namespace = namespace.clone();
            Row {
                finding,
                manifest,
                namespace,
                stored: None,
                lacks_crd: false,
                pending_update: None,
                answer: None,
                is_hook: false,
                unrun_hook: None,
            }
        };
        manifests.into_iter().map(row).collect()
    }
}

/// Without the API version, so that a chart's branches for one object share a row.
fn row_name(object: &Object) -> String {
    let generated = || format!("{}*", object.generate_name().unwrap_or_default());
    let namespace = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{} {namespace}{}", object.kind(), object.name().map_or_else(generated, str::to_owned))
}
