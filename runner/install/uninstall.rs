//! Removes what was installed, and waits until it has gone.

use std::time::Duration;

use itertools::Itertools;
use kube::core::{PartialObjectMeta, ResourceExt};

use super::{
    Content, Installation, Installer, Package, Row,
    helm::HelmVerb,
    inventory::pod_spec_pointer,
    not_exercised::not_exercised,
    pods::in_namespace,
    relay::{Answer, ObjectKey, WriteLog},
};
use crate::{
    api::Request,
    host::{Backoff, Instant},
    model::{Fault, Place},
    results::first_few,
    session::{Failure, NotPassed, ServerObject},
};

/// With no containers to stop, Kubernetes' own controllers are done well within this.
const LIMIT_WITHOUT_CONTAINERS: Duration = Duration::from_secs(60);

impl Installer<'_> {
    /// As `helm uninstall` or `kubectl delete`. Returns notes, such as what is left behind.
    pub async fn uninstall(
        &mut self,
        package: &Package,
        installation: &Installation,
    ) -> Result<Vec<String>, NotPassed> {
        let rows = &installation.rows;
        let mut notes = Vec::new();
        match &package.content {
            Content::Manifests(_) => self.delete(rows, &Place::whole(package.path.display())).await?,
            Content::Chart(chart) => {
                let namespace = self.namespace(package.namespace.as_deref());
                notes = self.operate(chart, &namespace, HelmVerb::Uninstall, rows).await?;
            }
        }
        let left = [self.until_gone(rows).await?, self.claims_left(rows).await?].concat();
        notes.extend((!left.is_empty()).then(|| format!("left behind: {}", first_few(&left, ", "))));
        self.session.api().clear_discovery_cache();
        Ok(notes)
    }

    pub(super) async fn keys_of<'r>(&self, rows: &'r [Row]) -> Result<Vec<(ObjectKey, &'r Row)>, Fault> {
        let mut keys = Vec::new();
        for row in rows.iter().filter(|row| row.result.outcome.is_ok()) {
            keys.extend(ObjectKey::of_row(self.session.api(), row).await?.map(|key| (key, row)));
        }
        Ok(keys)
    }

    /// Returns the names of the objects that were not deleted.
    async fn until_gone(&self, rows: &[Row]) -> Result<Vec<String>, NotPassed> {
        let has_backends = self.capabilities.runs_containers() || !self.session.processes.is_empty();
        let limit = self
            .options
            .timeout
            .0
            .min(if has_backends { Duration::MAX } else { LIMIT_WITHOUT_CONTAINERS });
        let (began, mut backoff) = (Instant::now(), Backoff::up_to(Duration::from_millis(250)));
        let mut pending = Vec::new();
        for row in rows {
            match &row.stored_at {
                Some(path) => pending.push((row, path.clone())),
                None if row.is_hook_for(HelmVerb::Uninstall) && row.manifest.header.name().is_some() => {
                    pending.push((row, self.path_of(row).await?));
                }
                None => {}
            }
        }
        let mut left = Vec::new();
        loop {
            let mut held = Vec::new();
            for (row, path) in std::mem::take(&mut pending) {
                let Some(object) = ServerObject::of(&self.session.api().get(&path).await?, &path) else { continue };
                if object.deletion_timestamp.is_none() {
                    left.push(row.result.name.clone());
                    continue;
                }
                let foreign = object.foreign_finalizers(true).join(", ");
                if !has_backends && !foreign.is_empty() {
                    return Err(self.never_goes(rows, row, &format!("nothing removes its finalizer {foreign}"), false));
                }
                held.push((row, object.finalizers));
                pending.push((row, path));
            }
            // A Namespace or a CRD comes first, and only waits for what is in it.
            match held.last() {
                None => return Ok(left),
                Some((row, finalizers)) if began.elapsed() >= limit => {
                    let by = if finalizers.is_empty() { "what is in it".to_owned() } else { finalizers.join(", ") };
                    return Err(self.never_goes(rows, row, &format!("it is still held by {by}"), true));
                }
                Some(_) => backoff.pause().await,
            }
        }
    }

    /// The release's own controllers were deleted along with `row`. A prerequisite's, or a delete hook, might free it.
    fn never_goes(&self, rows: &[Row], row: &Row, cause: &str, timed_out: bool) -> NotPassed {
        let message = format!("{} does not go away: {cause}", row.result.name);
        let hooks = rows
            .iter()
            .filter(|one| one.is_hook_for(HelmVerb::Uninstall))
            .map(|one| &one.manifest.header);
        let others = self
            .inventory
            .declared
            .iter()
            .filter(|object| !rows.iter().any(|one| one.manifest.header == **object));
        let runner = hooks.chain(others).find(|object| pod_spec_pointer(object).is_some());
        match runner.filter(|_| !self.capabilities.runs_backends()) {
            Some(runner) => NotPassed::Skipped(not_exercised(format_args!("{message}, unless {runner} sees to that"))),
            None => Failure { message, timed_out, ..Failure::default() }.at(&row.manifest.place),
        }
    }

    /// A StatefulSet's claims outlive it, unless it owns them.
    async fn claims_left(&self, rows: &[Row]) -> Result<Vec<String>, Fault> {
        let mut left = Vec::new();
        for row in rows
            .iter()
            .filter(|row| row.is_installed() && row.manifest.header.kind() == "StatefulSet")
        {
            let Ok(set) = row.manifest.object() else { continue };
            let templates = set.value()["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
            let names = templates.filter_map(|template| template["metadata"]["name"].as_str());
            let prefixes = names.map(|name| format!("{name}-{}-", set.name().unwrap_or_default())).collect_vec();
            let list =
                Request::get(in_namespace("/api/v1", row.object_namespace(), "persistentvolumeclaims")).metadata_only();
            for claim in self.session.api().list::<PartialObjectMeta>(list).await? {
                let name = claim.name_any();
                let has_prefix =
                    |prefix| name.strip_prefix(prefix).is_some_and(|rest: &str| rest.parse::<u32>().is_ok());
                if claim.owner_references().is_empty() && prefixes.iter().any(has_prefix) {
                    left.push(format!("PersistentVolumeClaim {name}"));
                }
            }
        }
        Ok(left)
    }
}

impl WriteLog {
    /// A tool may pass over a refusal, which then only leaves the object behind.
    pub(in crate::install) fn check_deletions(
        &self,
        keys: &[(ObjectKey, &Row)],
        tool_succeeded: bool,
    ) -> Result<(), NotPassed> {
        for (key, answer) in &self.undone_deletions {
            let Some((_, row)) = keys.iter().find(|(own, _)| own == key) else { continue };
            let name = &row.result.name;
            match answer {
                Answer::Faked(skip) => return Err(NotPassed::Skipped(skip.clone().context(name))),
                Answer::Server(_) if tool_succeeded => {}
                Answer::Server(call) => {
                    let failure = Failure::new(format!("{name} cannot be deleted: got {}", call.response));
                    return Err(failure.seen_in(call).at(&row.manifest.place));
                }
            }
        }
        Ok(())
    }
}
