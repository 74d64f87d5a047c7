//! Gives controllers time to remove their finalizers, and removes those that remain where that is safe.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::json;

use super::{Cleanup, Deletion, within_limit};
use crate::{
    api::{KindFilter, Request, ResourcePath},
    host::{Backoff, Instant},
    model::Fault,
    session::{Testbed, cascade::ownership_of, ledger::Created, server_object::ServerObject},
};

/// One round for each level of dependents. A controller that recreates objects must not keep the cleanup going.
const MAX_ROUNDS: usize = 5;

impl Cleanup<'_> {
    /// Deletes the objects with finalizers while their Secrets, roles and CRDs are still there, and then the custom
    /// resources that might be about to get one.
    pub(super) async fn finalize(&mut self) -> Result<(), Fault> {
        if self.processes.is_empty() && !self.testbed.capabilities.runs_containers() {
            return Ok(());
        }
        let mut tried = HashSet::new();
        for _ in 0..MAX_ROUNDS {
            let mut objects = self.current_objects().await?;
            objects.retain(|object| !tried.contains(&object.uid));
            let held: Vec<_> = objects.iter().filter(|object| !self.finalizers(object).is_empty()).collect();
            let chosen = match held.is_empty() {
                true => objects.iter().filter(|object| object.is_custom()).collect(),
                false => roots(&held, &objects),
            };
            if chosen.is_empty() {
                break;
            }
            let mut pending = Vec::new();
            for object in chosen {
                if tried.insert(object.uid.clone())
                    && let Deletion::Pending(object) = self.delete(object).await?
                {
                    pending.push(*object);
                }
            }
            let began = Instant::now();
            for object in pending {
                self.until_finalized(object, began).await?;
            }
        }
        Ok(())
    }

    /// The objects that this cleanup is for, as they are now.
    async fn current_objects(&self) -> Result<Vec<ServerObject>, Fault> {
        if self.session.is_none() && !self.testbed.capabilities.is_shared() {
            let mut all = self.list(None, KindFilter::All).await?;
            // k3s has finalizers and custom resources of its own in kube-system.
            all.retain(|object| !object.is_node() && !object.belongs_to("kube-system"));
            return Ok(all);
        }
        let mut objects = Vec::new();
        for Created { object, .. } in self.testbed.ledger.of(self.session) {
            objects.extend(self.read(&object).await?);
        }
        let is_open = |object: &&ServerObject| object.is_namespace() && object.deletion_timestamp.is_none();
        let namespaces: Vec<&str> = objects.iter().filter(is_open).map(|object| &*object.name).collect();
        if !namespaces.is_empty() && (self.ran_commands || !self.processes.is_empty()) {
            let kinds = if self.ran_commands { KindFilter::All } else { KindFilter::Custom };
            let mut inside = self.list(Some(&namespaces), kinds).await?;
            if self.testbed.capabilities.is_shared() {
                let ownership = within_limit(ownership_of(self.testbed, &inside)).await?;
                inside.retain(|object| ownership.has(object));
            }
            objects.extend(inside);
        }
        Ok(objects)
    }

    /// Waits for controllers to remove a deleted object's finalizers, and then removes them by force where that is
    /// safe.
    pub(super) async fn until_finalized(&mut self, mut object: ServerObject, since: Instant) -> Result<(), Fault> {
        let Testbed { options, ledger, capabilities, .. } = self.testbed;
        let has_others_finalizer = self.finalizers(&object).iter().any(|name| !ledger.has_set(name, &object));
        let pod_may_act = capabilities.runs_containers() && (object.is_custom() || has_others_finalizer);
        let is_overdue = ledger.overdue.lock().iter().any(|other| other.uid == object.uid);
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        while !is_overdue
            && !self.finalizers(&object).is_empty()
            && (pod_may_act || self.processes.is_any_alive())
            && self.has_time(since + options.cleanup_timeout.0)
        {
            backoff.pause().await;
            let Some(current) = self.read(&object).await? else { return Ok(()) };
            object = current;
        }
        if self.finalizers(&object).is_empty() {
            return Ok(());
        }
        let how = match () {
            () if self.cut_off.is_some() => "when the run was interrupted".to_owned(),
            () if pod_may_act || self.processes.is_any_alive() => {
                format!("{} after it was deleted", options.cleanup_timeout)
            }
            () => "and no process was left to remove it".to_owned(),
        };
        // The finalizers may have been removed while the cleanup was waiting for an earlier object.
        let Some(object) = self.read(&object).await? else { return Ok(()) };
        // On a shared cluster, a finalizer may be the only thing that tells someone else's controller to clean up.
        let is_of_own_kind = ResourcePath::of(&object.path).is_some_and(|address| ledger.crd_of(&address).is_some());
        let may_force = |name: &&str| !capabilities.is_shared() || is_of_own_kind || ledger.has_set(name, &object);
        let (forced, kept): (Vec<_>, Vec<_>) = self.finalizers(&object).into_iter().partition(may_force);
        if !forced.is_empty() {
            let remaining: Vec<_> = object.finalizers.iter().filter(|name| !forced.contains(&name.as_str())).collect();
            let patch = json!({"metadata": {"uid": object.uid, "finalizers": remaining}});
            let response = self.send(Request::merge_patch(&object.path, &patch)).await?;
            let had = format!("still had the finalizer {} {how}", forced.join(", "));
            if !response.is_success() && !response.is_not_found() {
                self.give_up(object, &format!("it {had}, which cannot be removed: {response}"));
                return Ok(());
            }
            if pod_may_act || !self.processes.is_empty() {
                // The name of a test's own namespace differs from one version to the next, so it is left out.
                let is_own = self.session.is_some_and(|id| object.belongs_to(id));
                let name = if is_own { format!("{} {}", object.kind, object.name) } else { object.to_string() };
                self.forced
                    .push(format!("{name} {had}; it was removed by force, so what it guards may have leaked"));
            }
        }
        if !kept.is_empty() {
            let why = format!("it still had the finalizer {} {how}", kept.join(", "));
            self.give_up(object, &why);
        }
        Ok(())
    }

    fn finalizers<'o>(&self, object: &'o ServerObject) -> Vec<&'o str> {
        object.foreign_finalizers(self.testbed.capabilities.has_controllers())
    }
}

/// The topmost owner among `all` of each dependent, since an owner's controller would recreate a deleted dependent.
fn roots<'a>(dependents: &[&'a ServerObject], all: &'a [ServerObject]) -> Vec<&'a ServerObject> {
    let by_uid: HashMap<&str, &ServerObject> = all.iter().map(|object| (&*object.uid, object)).collect();
    let owner =
        |object: &&'a ServerObject| object.owner_references.iter().find_map(|owner| by_uid.get(&*owner.uid).copied());
    // Owners can form a cycle.
    let root = |object: &&'a ServerObject| std::iter::successors(Some(*object), owner).take(all.len()).last();
    dependents.iter().filter_map(root).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::ownership::tests::object;

    #[test]
    fn the_root_is_the_topmost_owner_that_exists_and_a_cycle_ends() {
        let all = ["top", "middle of top", "leaf of gone middle", "orphan of gone", "ping of pong", "pong of ping"];
        let all = all.map(|text| object(&format!("a/pods/{text}")));
        let found = Vec::from_iter(roots(&all.each_ref(), &all).into_iter().map(|root| &*root.name));
        assert!(matches!(found[..], ["top", "top", "top", "orphan", "ping" | "pong", "ping" | "pong"]), "{found:?}");
    }
}
