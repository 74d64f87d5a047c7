//! Removes what a test or a run created, and gives the user's controller time to finish with it first.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use http::StatusCode;
use serde_json::json;

use super::{
    Processes, Testbed,
    cascade::{Cascade, ownership_of},
    ledger::Created,
    stored::Stored,
};
use crate::{
    api::{Address, Kinds, Request, Response, media},
    host::{Backoff, Instant, Interrupt, NAMESPACE_PREFIX, timeout},
    model::Fault,
};

/// For what Kubernetes removes by itself, on top of the cleanup time-out. A namespace takes 5 s at least.
const REMOVAL_MARGIN: Duration = Duration::from_secs(15);
/// A policy that refuses a deletion is in force for a moment after its own.
const REFUSAL_LIMIT: Duration = Duration::from_secs(3);
/// A CI system kills the runner soon after its first signal, and the reports are still to be written.
const AFTER_SIGNAL_LIMIT: Duration = Duration::from_secs(5);
const REQUEST_LIMIT: Duration = Duration::from_secs(60);
/// One for each level of dependents. A controller that makes objects anew must not keep this going.
const MAX_ROUNDS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Only Nodes and what a controller may have to finish with, for a cluster that is about to be thrown away.
    Finalized,
    Everything,
}

/// What the user should know about a cleanup.
#[derive(Default)]
pub struct Cleaned {
    /// A sentence for each object whose finalizer was removed in its controller's place.
    pub forced: Vec<String>,
    /// A sentence for each object that is still there.
    pub left: Vec<String>,
}

pub(super) struct Cleanup<'a> {
    testbed: &'a Testbed,
    /// One session's, or else the whole run's.
    owner: Option<&'a str>,
    processes: &'a Processes,
    ran_commands: bool,
    forced: Vec<String>,
    /// By uid: what was given up on, and why.
    left: BTreeMap<String, (Stored, String)>,
    /// When all waiting ends, once a signal has come.
    cut_off: Option<Instant>,
}

enum Deletion {
    Gone,
    Pending(Box<Stored>),
    Refused(Response),
    /// Not tried, since it could take other people's objects along. With the reason.
    Kept(String),
}

impl<'a> Cleanup<'a> {
    pub fn new(testbed: &'a Testbed, owner: Option<&'a str>, processes: &'a Processes, ran_commands: bool) -> Self {
        Self { testbed, owner, processes, ran_commands, forced: Vec::new(), left: BTreeMap::new(), cut_off: None }
    }

    pub async fn run(mut self, extent: Extent) -> Cleaned {
        let may_wait = extent == Extent::Everything || !self.processes.is_empty();
        let mut outcome = if may_wait { self.testbed.resume_controllers().await } else { Ok(()) };
        if outcome.is_ok() {
            outcome = self.finalize().await;
        }
        if outcome.is_ok() {
            outcome = match extent {
                Extent::Finalized if self.owner.is_none() => Ok(()),
                Extent::Finalized => self.remove_nodes().await,
                Extent::Everything => self.remove().await,
            };
        }
        if let (Err(fault), Extent::Everything) = (outcome, extent) {
            for Created { object, .. } in self.testbed.ledger.of(self.owner) {
                self.give_up(object, fault.message.clone());
            }
        }
        let mut left: Vec<_> = self.left.values().map(|(object, why)| format!("{object} was left: {why}")).collect();
        left.sort();
        Cleaned { forced: self.forced, left }
    }

    /// Deletes what has a finalizer while its Secrets, roles and CRD are still there, and then the custom resources
    /// that might be about to get one.
    async fn finalize(&mut self) -> Result<(), Fault> {
        if self.processes.is_empty() && !self.testbed.capabilities.runs_containers() {
            return Ok(());
        }
        let mut tried = HashSet::new();
        for _ in 0..MAX_ROUNDS {
            let mut objects = self.survey().await?;
            objects.retain(|object| !tried.contains(object.uid()));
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
                if tried.insert(object.uid().to_owned())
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
    async fn survey(&self) -> Result<Vec<Stored>, Fault> {
        if self.owner.is_none() && !self.testbed.capabilities.is_shared() {
            let mut all = self.list(None, Kinds::All).await?;
            // k3s has finalizers and custom resources of its own there.
            all.retain(|object| !object.is_node() && !object.goes_with("kube-system"));
            return Ok(all);
        }
        let created = self.testbed.ledger.of(self.owner);
        let mut objects = Vec::new();
        for Created { object, .. } in &created {
            objects.extend(self.read(object).await?);
        }
        let is_open = |object: &&Stored| object.is_namespace() && object.metadata.deletion_timestamp.is_none();
        let namespaces: Vec<&str> = objects.iter().filter(is_open).map(|object| &*object.metadata.name).collect();
        if !namespaces.is_empty() && (self.ran_commands || !self.processes.is_empty()) {
            let kinds = if self.ran_commands { Kinds::All } else { Kinds::Custom };
            let mut inside = self.list(Some(&namespaces), kinds).await?;
            if self.testbed.capabilities.is_shared() {
                let ownership = within_limit(ownership_of(self.testbed, &inside)).await?;
                inside.retain(|object| ownership.has(object));
            }
            objects.extend(inside);
        }
        Ok(objects)
    }

    /// Other tests may still be running, and an old controller-manager can crash on a Node that no kubelet has
    /// reported on for a minute.
    async fn remove_nodes(&mut self) -> Result<(), Fault> {
        for Created { object, .. } in self.testbed.ledger.of(self.owner) {
            if object.is_node()
                && let Deletion::Pending(node) = self.delete(&object).await?
            {
                self.until_finalized(*node, Instant::now()).await?;
            }
        }
        Ok(())
    }

    /// Deletes what the ledger has, newest first.
    async fn remove(&mut self) -> Result<(), Fault> {
        let is_disposable = !self.testbed.capabilities.is_shared();
        let began = Instant::now();
        let mut awaited = Vec::new();
        for Created { owner, object, .. } in self.testbed.ledger.of(self.owner) {
            if self.left.contains_key(object.uid()) {
                continue;
            }
            // It goes with its namespace. If that stays, other people's Pods may be using it.
            if !is_disposable && object.is_default_account() {
                self.testbed.ledger.forget(&object);
                continue;
            }
            let deletion = self.delete(&object).await?;
            if let Deletion::Pending(current) = &deletion {
                self.until_finalized(Stored::clone(current), began).await?;
            }
            match deletion {
                Deletion::Gone => self.testbed.ledger.forget(&object),
                Deletion::Kept(why) => self.note_left(object, why),
                // A later test may use its name.
                _ if !object.goes_with(&owner) => awaited.push(object),
                _ if is_disposable || !object.is_namespace() => self.testbed.ledger.forget(&object),
                // The end of the run sees whether the tests' namespaces have gone.
                _ => awaited.extend(self.owner.is_none().then_some(object)),
            }
        }
        let mut last_progress = Instant::now();
        for object in awaited {
            if self.until_gone(&object, last_progress).await? {
                self.testbed.ledger.forget(&object);
                last_progress = Instant::now();
            }
        }
        Ok(())
    }

    /// Waits for the controllers whose finalizers a deleted object has, and then does without them where it may.
    async fn until_finalized(&mut self, mut object: Stored, since: Instant) -> Result<(), Fault> {
        let Testbed { features, ledger, capabilities, .. } = self.testbed;
        let is_by_run = |object: &Stored, name: &str| ledger.has_set(name, object);
        let is_for_pod = object.is_custom() || !self.finalizers(&object).iter().all(|name| is_by_run(&object, name));
        let pod_may_act = capabilities.runs_containers() && is_for_pod;
        let is_overdue = ledger.overdue().iter().any(|other| other.uid() == object.uid());
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        while !is_overdue
            && !self.finalizers(&object).is_empty()
            && (pod_may_act || self.processes.is_any_alive())
            && self.has_time(since + features.cleanup_timeout.0)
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
                format!("{} after it was deleted", features.cleanup_timeout)
            }
            () => "and no process was left to remove it".to_owned(),
        };
        // Meanwhile the controller of an earlier object may have had the time for this one.
        let Some(object) = self.read(&object).await? else { return Ok(()) };
        // On a shared cluster, a finalizer may be the only thing that tells someone else's controller to clean up.
        let is_of_own_kind = Address::of(&object.path).is_some_and(|address| ledger.crd_of(&address).is_some());
        let may_force = |name: &&str| !capabilities.is_shared() || is_of_own_kind || is_by_run(&object, name);
        let (forced, kept): (Vec<_>, Vec<_>) = self.finalizers(&object).into_iter().partition(may_force);
        if !forced.is_empty() {
            let remaining: Vec<_> =
                object.metadata.finalizers.iter().filter(|name| !forced.contains(&&***name)).collect();
            let patch = json!({"metadata": {"uid": object.uid(), "finalizers": remaining}});
            let response = self.send(Request::merge_patch(&object.path, &patch)).await?;
            let had = format!("still had the finalizer {} {how}", forced.join(", "));
            if !response.is_success() && !is_gone(&response) {
                self.give_up(object, format!("it {had}, which cannot be removed: {response}"));
                return Ok(());
            }
            if pod_may_act || !self.processes.is_empty() {
                let is_own = self.owner.is_some_and(|owner| object.goes_with(owner));
                let name = if is_own { object.short_name() } else { object.to_string() };
                self.forced
                    .push(format!("{name} {had}; it was removed by force, so what it guards may have leaked"));
            }
        }
        if !kept.is_empty() {
            let why = format!("it still had the finalizer {} {how}", kept.join(", "));
            self.give_up(object, why);
        }
        Ok(())
    }

    /// Gives whether it went. `since` is when the last object did.
    async fn until_gone(&mut self, object: &Stored, since: Instant) -> Result<bool, Fault> {
        let limit = self.testbed.features.cleanup_timeout.0 + REMOVAL_MARGIN;
        let name = &object.metadata.name;
        if object.is_namespace() && !self.testbed.capabilities.has_controllers() {
            // Nothing would ever finish its deletion, and what is in it would come back with its name.
            if !name.starts_with(NAMESPACE_PREFIX) {
                for inside in self.list(Some(&[name]), Kinds::All).await? {
                    self.delete(&inside).await?;
                }
            }
            let body = json!({"metadata": {"name": name, "uid": object.uid()}});
            self.send(Request::put(format!("{}/finalize", object.path), &body)).await?;
        }
        let is_blocked =
            object.is_namespace() && self.testbed.ledger.overdue().iter().any(|other| other.goes_with(name));
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        loop {
            let Some(current) = self.read(object).await? else { return Ok(true) };
            let (why, deadline) = match current.metadata.deletion_timestamp {
                None => match self.delete(object).await? {
                    Deletion::Gone => return Ok(true),
                    Deletion::Refused(response) => (format!("its deletion got {response}"), since + REFUSAL_LIMIT),
                    Deletion::Kept(why) => (why, since),
                    Deletion::Pending(_) => ("it is still being deleted".to_owned(), since + limit),
                },
                Some(_) if is_blocked => ("it is still being deleted".to_owned(), since),
                Some(_) if object.is_namespace() && Interrupt::signal().is_some() => return Ok(true),
                Some(_) => {
                    let finalizers = current.metadata.finalizers.join(", ");
                    let held = if finalizers.is_empty() { String::new() } else { format!(", held by {finalizers}") };
                    (format!("it is still being deleted{held}"), since + limit)
                }
            };
            if !self.has_time(deadline) {
                self.give_up(current, why);
                return Ok(false);
            }
            backoff.pause().await;
        }
    }

    /// Of a namespace that has to stay, it deletes what would otherwise go only with that.
    async fn delete(&self, object: &Stored) -> Result<Deletion, Fault> {
        let cascade = within_limit(Cascade::of(self.testbed, object)).await?;
        let Some(obstacle) = cascade.obstacle() else { return self.send_deletion(object).await };
        if self.read(object).await?.is_none() {
            return Ok(Deletion::Gone);
        }
        for claim in cascade.own_claims() {
            self.send_deletion(claim).await?;
        }
        let resource = Address::of(&object.path).map(|address| address.qualified_resource()).unwrap_or_default();
        let command = self.testbed.api().access.deletion_command(&resource, &object.metadata.name);
        Ok(Deletion::Kept(format!("deleting it {obstacle}; once that is safe, run `{command}`")))
    }

    async fn send_deletion(&self, object: &Stored) -> Result<Deletion, Fault> {
        // The uid spares another's object that has since taken the name.
        let mut options = json!({"preconditions": {"uid": object.uid()}, "propagationPolicy": "Background"});
        let is_in_own_namespace = self.owner.is_some_and(|owner| object.goes_with(owner));
        if !is_in_own_namespace && !self.testbed.capabilities.is_shared() {
            // There may be no kubelet to confirm the end of a Pod.
            options["gracePeriodSeconds"] = 0.into();
        }
        let response = self.send(Request::delete(&object.path).json(media::JSON, &options)).await?;
        Ok(match Stored::of(&response, &object.path) {
            Some(current) => Deletion::Pending(current.into()),
            // Old servers answer so for a namespace that is already going.
            None if response.status == StatusCode::CONFLICT => self
                .read(object)
                .await?
                .map_or(Deletion::Gone, |current| Deletion::Pending(current.into())),
            None if response.is_success() || is_gone(&response) => Deletion::Gone,
            None => Deletion::Refused(response),
        })
    }

    /// `None` if it is gone. If the server will not say, it is taken to be as it was.
    async fn read(&self, object: &Stored) -> Result<Option<Stored>, Fault> {
        let response = self.send(Request::get(&object.path)).await?;
        Ok(match Stored::of(&response, &object.path) {
            Some(current) => Some(current).filter(|current| current.uid() == object.uid()),
            None => (!is_gone(&response)).then(|| object.clone()),
        })
    }

    /// A kind that cannot be listed is left out.
    async fn list(&self, namespaces: Option<&[&str]>, kinds: Kinds) -> Result<Vec<Stored>, Fault> {
        Ok(within_limit(Stored::list_all(self.testbed.api(), namespaces, kinds)).await?.items)
    }

    async fn send(&self, request: Request) -> Result<Response, Fault> {
        within_limit(self.testbed.api().send(&request)).await
    }

    fn finalizers<'o>(&self, object: &'o Stored) -> Vec<&'o str> {
        object.foreign_finalizers(self.testbed.capabilities.has_controllers())
    }

    fn has_time(&mut self, deadline: Instant) -> bool {
        if Interrupt::signal().is_some() {
            self.cut_off.get_or_insert_with(|| Instant::now() + AFTER_SIGNAL_LIMIT);
        }
        Instant::now() < self.cut_off.map_or(deadline, |cut_off| cut_off.min(deadline))
    }

    fn give_up(&mut self, object: Stored, why: String) {
        self.testbed.ledger.overdue().push(object.clone());
        self.note_left(object, why);
    }

    fn note_left(&mut self, object: Stored, why: String) {
        self.left.entry(object.uid().to_owned()).or_insert((object, why));
    }
}

fn is_gone(response: &Response) -> bool {
    response.is_not_found()
}

async fn within_limit<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silent = |_| Err(Fault::timeout(format!("the server gave no answer in {} s", REQUEST_LIMIT.as_secs())));
    timeout(REQUEST_LIMIT, work).await.unwrap_or_else(silent)
}

/// The topmost owner of each among `all`, since an owner's controller would make its dependent anew.
fn roots<'a>(dependents: &[&'a Stored], all: &'a [Stored]) -> Vec<&'a Stored> {
    let by_uid: HashMap<&str, &Stored> = all.iter().map(|object| (object.uid(), object)).collect();
    let owner = |object: &&'a Stored| {
        object.metadata.owner_references.iter().find_map(|owner| by_uid.get(&*owner.uid).copied())
    };
    // Owners can form a cycle.
    let root = |object: &&'a Stored| std::iter::successors(Some(*object), owner).take(all.len()).last();
    dependents.iter().filter_map(root).collect()
}
