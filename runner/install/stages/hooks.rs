//! Does the server accept the hooks that helm did not run?

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::CACHE_LAG;
use crate::{
    api::Request,
    input::Manifest,
    install::{
        Installer, Row,
        direct::WriteMode,
        helm::{hook_events, hook_operations},
        inventory::pod_spec_pointer,
        pods::{PodObserver, Workload, is_refused},
        references::REFERENCES,
        row::UnrunHook,
    },
    judge::ObjectEvidence,
    model::{Fault, Object},
    session::NotPassed,
};

/// In the order in which they can be created.
const GRANTS: [&str; 6] =
    ["ClusterRole", "Role", "ServiceAccount", "SecurityContextConstraints", "ClusterRoleBinding", "RoleBinding"];

impl Installer<'_> {
    pub(super) async fn check_unrun_hooks(&mut self, rows: &mut [Row]) -> Result<(), Fault> {
        let with_object = |row: &Row| Some((row.manifest.object().ok()?, row.clone()));
        let hooks: Vec<(Object, Row)> = rows.iter().filter(|row| row.is_hook).filter_map(with_object).collect();
        for row in rows {
            let Some(unrun) = row.unrun_hook.take() else { continue };
            let Ok(hook) = row.manifest.object() else { continue };
            let is_sibling =
                |other: &Object| hook_operations(other).iter().any(|one| hook_operations(&hook).contains(one));
            let siblings: Vec<_> = hooks.iter().filter(|(other, _)| is_sibling(other)).collect();
            let grants = self.create_grants(&hook, &siblings).await?;
            let is_created = |other: &Object| grants.iter().any(|(grant, _)| *grant == other);
            let others: Vec<_> = siblings.iter().copied().filter(|(other, _)| !is_created(other)).collect();
            let evidence = self.try_hook(row, &hook, unrun, &others, !grants.is_empty()).await?;
            for (_, path) in grants {
                self.session.api().send(&Request::delete(path)).await?;
            }
            self.apply_evidence(row, evidence);
        }
        Ok(())
    }

    /// Under a profile, who may do what decides about a Pod or a binding. So the accounts and grants among `siblings` are
    /// really created. Returns them with their paths.
    async fn create_grants<'a>(
        &self,
        hook: &Object,
        siblings: &[&'a (Object, Row)],
    ) -> Result<Vec<(&'a Object, String)>, Fault> {
        let needed = match () {
            () if self.session.testbed.options.profile.is_none() => &[][..],
            () if pod_spec_pointer(hook).is_some() => &GRANTS,
            () if hook.kind().ends_with("RoleBinding") => &GRANTS[..2],
            () => &[],
        };
        let mut created = Vec::new();
        for (kind, (object, row)) in needed.iter().cartesian_product(siblings) {
            if object.kind() == *kind {
                let resource = self.session.api().locate(object, &row.namespace).await?;
                // A refusal shows in that hook's own row.
                if self.try_write(Request::post(&resource.collection, object.value())).await.is_some() {
                    created.push((object, resource.item(object.name().unwrap_or_default())));
                }
            }
        }
        Ok(created)
    }

    /// Sends `hook`, and its Pod, as a dry run. helm would create the `siblings` in the same operation.
    async fn try_hook(
        &mut self,
        row: &mut Row,
        hook: &Object,
        UnrunHook { runs_now, strict }: UnrunHook,
        siblings: &[&(Object, Row)],
        has_new_grants: bool,
    ) -> Result<Vec<ObjectEvidence>, Fault> {
        row.manifest = Manifest::of(&without_references_to(siblings, hook), row.manifest.place.clone());
        self.send(row, WriteMode::DryRun { strict }).await?;
        let mut pod = pod_spec_pointer(hook).and(row.answer.as_ref()).map(|call| call.response.clone());
        let workload = pod.as_ref().and_then(|answer| Workload::deserialize(answer.body()).ok());
        if let Some(workload) = workload.filter(|_| hook.kind() != "Pod") {
            let mut trial = workload.try_pod(self.session, row.object_namespace()).await?;
            if is_refused(&trial) && has_new_grants {
                tokio::time::sleep(CACHE_LAG).await;
                trial = workload.try_pod(self.session, row.object_namespace()).await?;
            }
            pod = Some(trial);
        }
        let refusal = match &row.result.outcome {
            Err(NotPassed::Skipped(_) | NotPassed::Fault(_)) => return Ok(Vec::new()),
            Err(NotPassed::Failed(failure)) => Some(failure.message.clone()),
            Ok(()) => pod.as_ref().filter(|trial| is_refused(trial)).map(|trial| format!("got {trial}")),
        };
        let is_not_found = row.refusal().is_some_and(|call| call.response.is_not_found());
        row.result.outcome = Ok(());
        let needed = siblings.iter().find(|(other, _)| is_prerequisite(other, hook, row.object_namespace()));
        if let Some((other, _)) = needed.filter(|_| is_not_found) {
            return Ok(vec![ObjectEvidence::Assumed(format!("this hook was not run, and it needs the hook {other}"))]);
        }
        if refusal.is_some()
            && let Some(what) = self.skipped_dependency_of(row).await?
        {
            return Ok(vec![ObjectEvidence::NeedsSkipped(what)]);
        }
        let events = hook_events(hook).unwrap_or_default().to_owned();
        let mut found = vec![ObjectEvidence::DryRunHook { events, runs_now, refusal }];
        let comes_later = hook_operations(hook).iter().any(|operation| !["install", "test"].contains(&&**operation));
        if let Some(pod) = pod.filter(|_| comes_later).and_then(|trial| trial.decode("read a Pod").ok()) {
            let mut inventory = self.inventory.clone();
            siblings.iter().for_each(|(_, sibling)| inventory.add_unrun(sibling));
            let observer = PodObserver { session: self.session, inventory: &inventory, keeps_waiting: false };
            found.extend(observer.missing_references(pod).await?);
        }
        Ok(found)
    }
}

/// Whether `other` is the namespace or the CRD of `hook`.
fn is_prerequisite(other: &Object, hook: &Object, namespace: &str) -> bool {
    (other.kind(), other.name()) == ("Namespace", Some(namespace)) || other.defines_kind_of(hook)
}

/// A dry run cannot have what sibling hooks would create, so references to that are removed. Other mistakes then show.
fn without_references_to(siblings: &[&(Object, Row)], hook: &Object) -> Object {
    let mut value = hook.value().clone();
    if let Some(Value::Object(spec)) = pod_spec_pointer(hook).and_then(|pointer| value.pointer_mut(pointer)) {
        spec.retain(|field, name| {
            let kind = REFERENCES.iter().find(|(known, _)| known == field).map(|(_, kind)| *kind);
            !siblings
                .iter()
                .any(|(other, _)| (Some(other.kind()), other.name()) == (kind, name.as_str()))
        });
    }
    Object::try_from(value).unwrap_or_else(|_| hook.clone())
}
