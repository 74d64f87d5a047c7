use serde::Deserialize;
use serde_json::Value;

use super::Found;
use crate::{
    input::Manifest,
    install::{
        Installer, Row,
        direct::WriteMode,
        helm::hook_events,
        inventory::pod_spec_place,
        pods::{Observer, Workload, is_refused},
        references::REFERENCES,
        row::UnrunHook,
    },
    judge::ObjectEvidence,
    model::{Fault, Object},
    session::NotPassed,
};

impl Installer<'_> {
    pub(super) async fn unrun_hooks(&mut self, rows: &mut [Row]) -> Result<Found, Fault> {
        let hooks = rows
            .iter()
            .filter(|row| row.is_hook)
            .filter_map(|row| Some((row.manifest.object().ok()?, row.clone())));
        let hooks: Vec<(Object, Row)> = hooks.collect();
        let mut found = Found::new();
        for (index, row) in rows.iter_mut().enumerate() {
            let Some(unrun) = row.unrun_hook.take() else { continue };
            let Ok(hook) = row.manifest.object() else { continue };
            let is_sibling =
                |(other, _): &&(Object, Row)| operations(other).any(|one| operations(&hook).any(|own| own == one));
            let siblings: Vec<_> = hooks.iter().filter(is_sibling).collect();
            found.extend(
                self.try_hook(row, &hook, unrun, &siblings)
                    .await?
                    .into_iter()
                    .map(|evidence| (index, evidence)),
            );
        }
        Ok(found)
    }

    /// helm would create the `siblings` with it.
    async fn try_hook(
        &mut self,
        row: &mut Row,
        hook: &Object,
        UnrunHook { is_due, strict }: UnrunHook,
        siblings: &[&(Object, Row)],
    ) -> Result<Vec<ObjectEvidence>, Fault> {
        let objects = siblings.iter().map(|(object, _)| object);
        row.manifest = Manifest::of(&without_references_to(objects.clone(), hook.clone()), row.manifest.place.clone());
        self.send(row, WriteMode::DryRun { strict }).await?;
        let mut pod = row
            .answer
            .as_ref()
            .map(|call| call.response.clone())
            .filter(|_| pod_spec_place(hook).is_some());
        let workload = pod
            .as_ref()
            .filter(|_| hook.kind() != "Pod")
            .and_then(|answer| Workload::deserialize(answer.body()).ok());
        if let Some(workload) = workload {
            pod = Some(workload.try_pod(self.session.api(), row.object_namespace()).await?);
        }
        let refusal = match &row.finding.outcome {
            Err(NotPassed::Skipped(_) | NotPassed::Fault(_)) => return Ok(Vec::new()),
            Err(NotPassed::Failed(failure)) => Some(failure.message.clone()),
            Ok(()) => pod.as_ref().filter(|trial| is_refused(trial)).map(|trial| format!("got {trial}")),
        };
        let is_unknown = row.refusal().is_some_and(|call| call.response.is_not_found());
        row.finding.outcome = Ok(());
        if let Some(basis) = objects.clone().find(|other| is_unknown && is_basis(other, hook, row.object_namespace())) {
            return Ok(vec![ObjectEvidence::Assumed(format!("this hook was not run, and it needs the hook {basis}"))]);
        }
        if refusal.is_some()
            && let Some(what) = self.withheld_need_of(row).await?
        {
            return Ok(vec![ObjectEvidence::NeedsWithheld(what)]);
        }
        let mut found = vec![ObjectEvidence::DryRunHook {
            events: hook_events(hook).unwrap_or_default().to_owned(),
            is_due,
            refusal,
        }];
        let comes_later = operations(hook).any(|operation| !["install", "test"].contains(&operation));
        if let Some(pod) = pod
            .filter(|trial| comes_later && trial.is_success())
            .and_then(|trial| trial.decode("read a Pod").ok())
        {
            let mut inventory = self.inventory.clone();
            siblings.iter().for_each(|(_, sibling)| inventory.add_unrun(sibling));
            found.extend(
                Observer { session: self.session, inventory: &inventory, is_patient: false }
                    .lacks_of(pod)
                    .await?,
            );
        }
        Ok(found)
    }
}

/// Whether `other` is the namespace or the CRD of `hook`.
fn is_basis(other: &Object, hook: &Object, namespace: &str) -> bool {
    (other.kind(), other.name()) == ("Namespace", Some(namespace)) || other.defines_kind_of(hook)
}

/// Such as `upgrade`, for `pre-upgrade`.
fn operations(hook: &Object) -> impl Iterator<Item = &str> {
    hook_events(hook).unwrap_or_default().split(',').map(|event| {
        event
            .trim()
            .trim_start_matches("pre-")
            .trim_start_matches("post-")
            .trim_end_matches("-success")
    })
}

/// A dry run cannot have what other hooks would bring, so it does without. Whatever else is wrong then comes to light.
fn without_references_to<'a>(siblings: impl Iterator<Item = &'a Object> + Clone, hook: Object) -> Object {
    let mut value = hook.value().clone();
    let spec = pod_spec_place(&hook)
        .and_then(|place| value.pointer_mut(place))
        .and_then(Value::as_object_mut);
    spec.into_iter().for_each(|spec| {
        spec.retain(|field, name| {
            let kind = REFERENCES.iter().find(|(known, _)| known == field).map(|(_, kind)| *kind);
            !siblings.clone().any(|other| (Some(other.kind()), other.name()) == (kind, name.as_str()))
        })
    });
    Object::try_from(value).unwrap_or(hook)
}
