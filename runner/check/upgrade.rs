//! `check --upgrade`: installs objects, upgrades the cluster under them, and applies them again.

use std::collections::BTreeMap;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    Check, Rendered,
    rollout::{self, Workload},
};
use crate::{
    api::{Call, Request, media},
    host::timeout_at,
    input::Manifest,
    model::{Fault, Object},
    session::{Finding, Halt, Miss, Stopped, Testbed},
    steps::{Installed, Installer, NamedManifest},
};

/// An object that was installed before the upgrade.
struct Survivor {
    finding: Finding,
    manifest: Manifest,
    /// As the server stored it.
    name: Option<String>,
    /// Some objects cannot be applied twice on any version.
    could_be_applied_again: bool,
    workload: Option<Workload>,
}

pub(super) async fn install_and_upgrade(check: &Check, installer: &mut Installer<'_>) -> Result<Vec<Finding>, Fault> {
    let testbed = installer.session.testbed.clone();
    let Rendered { finding: mut rendering, manifests } = check.render(installer).await?;
    let mut survivors = Vec::new();
    for named in installer.prepare(manifests).await? {
        survivors.push(Survivor::install(installer, with_webhooks_ignored(named)).await?);
    }
    for finding in rendering.iter_mut().chain(survivors.iter_mut().map(|one| &mut one.finding)) {
        if let Err(Stopped::Failed(failure)) = &mut finding.outcome {
            failure.message += &format!(" (on {}, before the upgrade)", testbed.version());
        }
    }
    look_for_rollouts(&testbed, &mut survivors).await?;
    while testbed.has_upgrade_ahead() {
        testbed.upgrade_once().await?;
        look_for_rollouts(&testbed, &mut survivors).await?;
    }

    // A chart is rendered anew, as `helm upgrade` would.
    let again = check.render(installer).await?;
    if rendering.as_ref().is_none_or(|finding| finding.outcome.is_ok()) {
        rendering = again.finding;
    }
    let by_row: BTreeMap<String, usize> = survivors.iter().map(|one| one.finding.name.clone()).zip(0..).collect();
    let mut added = Vec::new();
    for named in installer.prepare(again.manifests).await?.into_iter().map(with_webhooks_ignored) {
        match by_row.get(&named.row).and_then(|index| survivors.get_mut(*index)) {
            None => added.push(installer.install(&named).await?.finding),
            Some(survivor) if survivor.finding.outcome.is_ok() => survivor.verify(installer, &named.manifest).await?,
            Some(_) => {}
        }
    }
    Ok(rendering
        .into_iter()
        .chain(survivors.into_iter().map(|one| one.finding))
        .chain(added)
        .collect())
}

impl Survivor {
    async fn install(installer: &mut Installer<'_>, named: NamedManifest) -> Result<Self, Fault> {
        let Installed { finding, name, .. } = installer.install(&named).await?;
        let mut survivor =
            Self { finding, manifest: named.manifest, name, could_be_applied_again: false, workload: None };
        if let (Some(name), Ok(object)) = (&survivor.name, &survivor.manifest.object()) {
            let namespace = &installer.options.namespace;
            let path = installer.session.api().locate(object, namespace).await?.item(name);
            let trial = apply_again(installer, &format!("{path}?dryRun=All"), object, name).await?;
            survivor.could_be_applied_again = trial.response.is_success();
            survivor.workload = Workload::of(object, namespace, name);
        }
        Ok(survivor)
    }

    /// After the upgrade. `manifest` is the object as it is rendered now.
    async fn verify(&mut self, installer: &Installer<'_>, manifest: &Manifest) -> Result<(), Fault> {
        let mut state = Installer::state();
        let done = timeout_at(state.limit.deadline, self.read_and_apply(installer, manifest)).await;
        self.finding.outcome = Installer::outcome(manifest, done.unwrap_or(Err(Halt::OutOfTime)), &mut state)?;
        Ok(())
    }

    async fn read_and_apply(&mut self, installer: &Installer<'_>, manifest: &Manifest) -> Result<(), Halt> {
        let object = &manifest.object()?;
        let api = installer.session.api();
        let name = self.name.as_deref().unwrap_or_default();
        let path = api.locate(object, &installer.options.namespace).await?.item(name);
        Installer::check_accepted("it can no longer be read: ", object, &api.call(Request::get(&path)).await?)?;
        let applied = apply_again(installer, &path, object, name).await?;
        if !self.could_be_applied_again && !applied.response.is_success() {
            self.finding.note = Some("it cannot be applied a second time, before the upgrade or after".into());
            return Ok(());
        }
        Installer::check_accepted("it can no longer be applied: ", object, &applied)?;
        let mut new_warnings = applied.response.warnings.clone();
        new_warnings.retain(|warning| !self.finding.warnings.contains(warning));
        if installer.options.strict && !new_warnings.is_empty() {
            return Err(Miss::new(format!("--strict: {}", new_warnings.join("; "))).seen_in(&applied).into());
        }
        self.finding.warnings.extend(new_warnings);
        Ok(())
    }
}

async fn look_for_rollouts(testbed: &Testbed, survivors: &mut [Survivor]) -> Result<(), Fault> {
    if !testbed.features.has_controllers {
        for survivor in survivors.iter_mut().filter(|one| one.workload.is_some()) {
            survivor.finding.note = Some("with no controllers, whether it would roll is not known".into());
        }
        return Ok(());
    }
    rollout::until_synced(testbed.api(), survivors.iter().filter_map(|one| one.workload.as_ref()).collect()).await?;
    for Survivor { finding, manifest, workload, .. } in survivors {
        let Some(workload) = workload else { continue };
        match (workload.replaced_revision(testbed.api()).await?, &workload.revision) {
            (Some(earlier), Some(now)) if finding.outcome.is_ok() => {
                let version = testbed.version();
                let message = format!(
                    "its Pods would restart: on {version} its controller replaces the revision {earlier} with {now}"
                );
                finding.outcome = Err(Miss::new(message).at(&manifest.place));
            }
            (_, None) => {
                finding.note = Some("its controller made no revision, so whether it would roll is not known".into());
            }
            _ => {}
        }
    }
    Ok(())
}

/// As `kubectl apply` would: a strategic patch where the kind takes one, and else a merge patch.
async fn apply_again(installer: &Installer<'_>, path: &str, object: &Object, name: &str) -> Result<Call, Fault> {
    let api = installer.session.api();
    let mut body = object.value().clone();
    json_patch::merge(&mut body, &json!({"metadata": {"name": name, "creationTimestamp": null}}));
    let patch = |kind| Request::new(Method::PATCH, path).query("fieldManager", "kubematrix").json(kind, &body);
    let call = api
        .call(patch(if installer.options.server_side { media::APPLY } else { media::STRATEGIC_PATCH }))
        .await?;
    match call.response.status {
        StatusCode::UNSUPPORTED_MEDIA_TYPE => api.call(patch(media::MERGE_PATCH)).await,
        _ => Ok(call),
    }
}

/// A webhook has no backend here, and would otherwise refuse every write after it.
fn with_webhooks_ignored(mut named: NamedManifest) -> NamedManifest {
    if named.manifest.header.kind().ends_with("WebhookConfiguration")
        && let Ok(object) = named.manifest.object()
    {
        let mut value = object.into_value();
        for webhook in value.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            json_patch::merge(webhook, &json!({"failurePolicy": "Ignore", "timeoutSeconds": 1}));
        }
        if let Ok(changed) = Object::try_from(value) {
            named.manifest = Manifest::of(&changed, named.manifest.place);
        }
    }
    named
}
