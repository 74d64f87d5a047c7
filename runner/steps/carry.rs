//! `check --upgrade`: installs objects, and carries them through an upgrade.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    Finding, Session, Stopped,
    install::{OBJECT_LIMIT, accepted},
    miss::{Halt, Miss},
    rollout::{self, Workload},
};
use crate::{
    api::{Object, Request, Response, media},
    fault::Fault,
    suite::{Install, Manifest},
};

/// An object that was installed before the upgrade.
struct Carried {
    finding: Finding,
    manifest: Manifest,
    name: Option<String>,
    /// Some objects cannot be applied twice on any version.
    could_be_applied_again: bool,
    workload: Option<Workload>,
}

impl Session {
    pub(super) async fn carry(&mut self, install: &Install) -> Result<Vec<Finding>, Fault> {
        let (mut findings, rows) = self.lay_out(install).await?;
        let mut carried = Vec::new();
        for (row, manifest) in rows {
            carried.push(self.load(install, &row, defused(manifest)).await?);
        }
        let from = self.stage.version();
        for finding in findings.iter_mut().chain(carried.iter_mut().map(|one| &mut one.finding)) {
            if let Err(Stopped::Failed(failure)) = &mut finding.outcome {
                failure.message += &format!(" (on {from}, before the upgrade)");
            }
        }
        self.look_for_rollouts(&mut carried).await?;
        while self.stage.has_upgrade_ahead() {
            self.stage.upgrade_once().await?;
            self.look_for_rollouts(&mut carried).await?;
        }

        // A chart is rendered anew, as `helm upgrade` would.
        let (rendering, rows) = self.lay_out(install).await?;
        if findings.iter().all(|finding| finding.outcome.is_ok()) {
            findings = rendering;
        }
        let index: BTreeMap<String, usize> = carried.iter().map(|one| one.finding.name.clone()).zip(0..).collect();
        let mut added = Vec::new();
        for (row, manifest) in rows.into_iter().map(|(row, manifest)| (row, defused(manifest))) {
            match index.get(&row).and_then(|index| carried.get_mut(*index)) {
                None => added.push(self.place(install, &row, &manifest).await?.0),
                Some(one) if one.finding.outcome.is_ok() => {
                    let done = tokio::time::timeout(OBJECT_LIMIT, self.revisit(install, &manifest.object, one)).await;
                    one.finding.outcome = self.outcome_for(&manifest, done.unwrap_or(Err(Halt::OutOfTime)))?;
                }
                Some(_) => {}
            }
        }
        Ok(findings.into_iter().chain(carried.into_iter().map(|one| one.finding)).chain(added).collect())
    }

    async fn load(&mut self, install: &Install, row: &str, manifest: Manifest) -> Result<Carried, Fault> {
        let (finding, name) = self.place(install, row, &manifest).await?;
        let mut one = Carried { finding, manifest, name, could_be_applied_again: false, workload: None };
        if let Some(name) = &one.name {
            let object = &one.manifest.object;
            let path = self.stage.api().locate(object, &install.namespace).await?.item(name);
            let trial = self.apply_again(install, &format!("{path}?dryRun=All"), object, name).await?;
            one.could_be_applied_again = trial.1.is_success();
            one.workload = Workload::of(object, &install.namespace, name);
        }
        Ok(one)
    }

    async fn look_for_rollouts(&mut self, carried: &mut [Carried]) -> Result<(), Fault> {
        let mut workloads: Vec<&mut Carried> = carried.iter_mut().filter(|one| one.workload.is_some()).collect();
        if !self.stage.features.has_controllers {
            let note = "with no controllers, whether it would roll is not known";
            workloads.iter_mut().for_each(|one| one.finding.note = Some(note.into()));
            return Ok(());
        }
        rollout::until_synced(self.stage.api(), workloads.iter().filter_map(|one| one.workload.as_ref()).collect())
            .await?;
        for one in workloads {
            let Some(workload) = &mut one.workload else { continue };
            match (workload.look(self.stage.api()).await?, &workload.revision) {
                (Some(earlier), Some(now)) if one.finding.outcome.is_ok() => {
                    let version = self.stage.version();
                    let message = format!(
                        "its Pods would restart: on {version} its controller replaces the revision {earlier} with {now}"
                    );
                    one.finding.outcome = Err(Miss::new(message).at(&one.manifest.place));
                }
                (_, None) => {
                    one.finding.note =
                        Some("its controller made no revision, so whether it would roll is not known".into())
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn revisit(&self, install: &Install, object: &Object, one: &mut Carried) -> Result<(), Halt> {
        let name = one.name.as_deref().unwrap_or_default();
        let read = Request::get(self.stage.api().locate(object, &install.namespace).await?.item(name));
        let response = self.stage.api().send(&read).await?;
        accepted("it can no longer be read: ", object, &read, &response)?;
        let (request, response) = self.apply_again(install, &read.path, object, name).await?;
        if !one.could_be_applied_again && !response.is_success() {
            one.finding.note = Some("it cannot be applied a second time, before the upgrade or after".into());
            return Ok(());
        }
        accepted("it can no longer be applied: ", object, &request, &response)?;
        let new: Vec<String> =
            response.warnings.iter().filter(|warning| !one.finding.warnings.contains(warning)).cloned().collect();
        if install.strict && !new.is_empty() {
            return Err(Miss::new(format!("--strict: {}", new.join("; "))).seen_in(&request, &response).into());
        }
        one.finding.warnings.extend(new);
        Ok(())
    }

    /// As `kubectl apply` would: a strategic patch where the kind takes one, and else a merge patch.
    async fn apply_again(
        &self,
        install: &Install,
        path: &str,
        object: &Object,
        name: &str,
    ) -> Result<(Request, Response), Fault> {
        let mut body = object.value().clone();
        json_patch::merge(&mut body, &json!({"metadata": {"name": name, "creationTimestamp": null}}));
        let patch = |kind| Request::new(Method::PATCH, path).query("fieldManager", "kubematrix").json(kind, &body);
        let mut request = patch(if install.server_side { media::APPLY } else { media::STRATEGIC_PATCH });
        let mut response = self.stage.api().send(&request).await?;
        if response.status == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            request = patch(media::MERGE_PATCH);
            response = self.stage.api().send(&request).await?;
        }
        Ok((request, response))
    }
}

/// A webhook has no backend here, and would otherwise refuse every write after it.
fn defused(manifest: Manifest) -> Manifest {
    if !manifest.object.kind().ends_with("WebhookConfiguration") {
        return manifest;
    }
    let mut value = manifest.object.value().clone();
    for webhook in value.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        json_patch::merge(webhook, &json!({"failurePolicy": "Ignore", "timeoutSeconds": 1}));
    }
    Manifest { object: Object::try_from(value).unwrap_or(manifest.object), ..manifest }
}
