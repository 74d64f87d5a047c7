//! Removes what a test or a run created, and gives the user's controller time to finish with it first.

mod finalizers;

use std::{collections::BTreeMap, time::Duration};

use http::StatusCode;
use itertools::Itertools;
use serde_json::json;

use super::{Processes, Testbed, cascade::Cascade, ledger::Created, server_object::ServerObject};
use crate::{
    api::{KindFilter, Request, ResourcePath, Response, media},
    host::{Backoff, Instant, Interrupt, NAMESPACE_PREFIX, timeout},
    model::Fault,
};

/// Added to the cleanup time-out for what Kubernetes removes by itself. A namespace takes 5 s at least.
const REMOVAL_MARGIN: Duration = Duration::from_secs(15);
/// An admission policy goes on refusing deletions for a moment after it has been deleted itself.
const REFUSAL_LIMIT: Duration = Duration::from_secs(3);
/// A CI system kills the runner soon after its first signal, and the reports are still to be written.
const AFTER_SIGNAL_LIMIT: Duration = Duration::from_secs(5);
const REQUEST_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CleanupScope {
    /// Only Nodes and the objects that a controller may have to finalize, on a cluster that is about to be discarded.
    Finalizers,
    Everything,
}

#[derive(Default)]
pub struct CleanupReport {
    /// A sentence for each object whose finalizer was removed in its controller's place.
    pub forced: Vec<String>,
    /// A sentence for each object that is still there.
    pub left: Vec<String>,
}

pub(super) struct Cleanup<'a> {
    testbed: &'a Testbed,
    /// The id of the session to clean up after, or `None` for the whole run.
    session: Option<&'a str>,
    processes: &'a Processes,
    ran_commands: bool,
    forced: Vec<String>,
    /// By uid, a sentence for each object that is left.
    left: BTreeMap<String, String>,
    /// When all waiting ends, once a signal has come.
    cut_off: Option<Instant>,
}

enum Deletion {
    Gone,
    Pending(Box<ServerObject>),
    Refused(Response),
    /// Not tried, since it could remove other people's objects too. With the reason.
    Kept(String),
}

impl<'a> Cleanup<'a> {
    pub fn new(testbed: &'a Testbed, session: Option<&'a str>, processes: &'a Processes, ran_commands: bool) -> Self {
        Self { testbed, session, processes, ran_commands, forced: Vec::new(), left: BTreeMap::new(), cut_off: None }
    }

    pub async fn run(mut self, scope: CleanupScope) -> CleanupReport {
        if let (Err(fault), CleanupScope::Everything) = (self.try_run(scope).await, scope) {
            for Created { object, .. } in self.testbed.ledger.of(self.session) {
                self.give_up(object, &fault.message);
            }
        }
        CleanupReport { forced: self.forced, left: self.left.into_values().sorted().collect() }
    }

    async fn try_run(&mut self, scope: CleanupScope) -> Result<(), Fault> {
        if scope == CleanupScope::Everything || !self.processes.is_empty() {
            self.testbed.resume_controllers().await?;
        }
        self.finalize().await?;
        match scope {
            CleanupScope::Finalizers if self.session.is_none() => Ok(()),
            CleanupScope::Finalizers => self.remove_nodes().await,
            CleanupScope::Everything => self.remove().await,
        }
    }

    /// Other tests may still be running, and an old controller-manager can crash on a Node that no kubelet has
    /// reported on for a minute.
    async fn remove_nodes(&mut self) -> Result<(), Fault> {
        for Created { object, .. } in self.testbed.ledger.of(self.session) {
            if object.is_node()
                && let Deletion::Pending(node) = self.delete(&object).await?
            {
                self.until_finalized(*node, Instant::now()).await?;
            }
        }
        Ok(())
    }

    /// Deletes the objects in the ledger, newest first.
    async fn remove(&mut self) -> Result<(), Fault> {
        let is_disposable = !self.testbed.capabilities.is_shared();
        let began = Instant::now();
        let mut awaited = Vec::new();
        for Created { creator, object, .. } in self.testbed.ledger.of(self.session) {
            if self.left.contains_key(&object.uid) {
                continue;
            }
            // The account is deleted with its namespace. If that stays, other people's Pods may be using it.
            if !is_disposable && object.is_default_account() {
                self.testbed.ledger.forget(&object);
                continue;
            }
            let deletion = self.delete(&object).await?;
            if let Deletion::Pending(current) = &deletion {
                self.until_finalized(ServerObject::clone(current), began).await?;
            }
            match deletion {
                Deletion::Gone => self.testbed.ledger.forget(&object),
                Deletion::Kept(why) => self.note_left(&object, &why),
                // A later test may reuse the name.
                _ if !object.belongs_to(&creator) => awaited.push(object),
                _ if is_disposable || !object.is_namespace() => self.testbed.ledger.forget(&object),
                // The end of the run sees whether the tests' namespaces have gone.
                _ => awaited.extend(self.session.is_none().then_some(object)),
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

    /// Gives whether the object went away. `since` is when the previous object did.
    async fn until_gone(&mut self, object: &ServerObject, since: Instant) -> Result<bool, Fault> {
        let limit = self.testbed.options.cleanup_timeout.0 + REMOVAL_MARGIN;
        let name = &object.name;
        if object.is_namespace() && !self.testbed.capabilities.has_controllers() {
            // Nothing else would finish the deletion, and the contents would come back with the namespace's name.
            if !name.starts_with(NAMESPACE_PREFIX) {
                for inside in self.list(Some(&[name]), KindFilter::All).await? {
                    self.delete(&inside).await?;
                }
            }
            let body = json!({"metadata": {"name": name, "uid": object.uid}});
            self.send(Request::put(format!("{}/finalize", object.path), &body)).await?;
        }
        let is_blocked =
            object.is_namespace() && self.testbed.ledger.overdue.lock().iter().any(|other| other.belongs_to(name));
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        loop {
            let Some(current) = self.read(object).await? else { return Ok(true) };
            let (why, deadline) = match current.deletion_timestamp {
                None => match self.delete(object).await? {
                    Deletion::Gone => return Ok(true),
                    Deletion::Refused(response) => (format!("its deletion got {response}"), since + REFUSAL_LIMIT),
                    Deletion::Kept(why) => (why, since),
                    Deletion::Pending(_) => ("it is still being deleted".to_owned(), since + limit),
                },
                Some(_) if is_blocked => ("it is still being deleted".to_owned(), since),
                Some(_) if object.is_namespace() && Interrupt::signal().is_some() => return Ok(true),
                Some(_) => {
                    let finalizers = current.finalizers.join(", ");
                    let held = if finalizers.is_empty() { String::new() } else { format!(", held by {finalizers}") };
                    (format!("it is still being deleted{held}"), since + limit)
                }
            };
            if !self.has_time(deadline) {
                self.give_up(current, &why);
                return Ok(false);
            }
            backoff.pause().await;
        }
    }

    /// If a namespace has to stay, the claims of the run's StatefulSets in it are deleted instead.
    async fn delete(&self, object: &ServerObject) -> Result<Deletion, Fault> {
        let cascade = within_limit(Cascade::of(self.testbed, object)).await?;
        let Some(danger) = cascade.danger() else { return self.send_deletion(object).await };
        if self.read(object).await?.is_none() {
            return Ok(Deletion::Gone);
        }
        for claim in cascade.own_claims() {
            self.send_deletion(claim).await?;
        }
        let resource = ResourcePath::of(&object.path)
            .map(|address| address.qualified_resource())
            .unwrap_or_default();
        let command = self.testbed.api().access.deletion_command(&resource, &object.name);
        Ok(Deletion::Kept(format!("deleting it {danger}; once that is safe, run `{command}`")))
    }

    async fn send_deletion(&self, object: &ServerObject) -> Result<Deletion, Fault> {
        // The uid spares someone else's object that has since taken the name.
        let mut options = json!({"preconditions": {"uid": object.uid}, "propagationPolicy": "Background"});
        let is_in_own_namespace = self.session.is_some_and(|id| object.belongs_to(id));
        if !is_in_own_namespace && !self.testbed.capabilities.is_shared() {
            // There may be no kubelet to confirm the end of a Pod.
            options["gracePeriodSeconds"] = 0.into();
        }
        let response = self.send(Request::delete(&object.path).json(media::JSON, &options)).await?;
        let pending = |current: ServerObject| Deletion::Pending(current.into());
        Ok(match ServerObject::of(&response, &object.path) {
            Some(current) => pending(current),
            // Old servers answer 409 for a namespace that is already terminating.
            None if response.status == StatusCode::CONFLICT => self.read(object).await?.map_or(Deletion::Gone, pending),
            None if response.is_success() || response.is_not_found() => Deletion::Gone,
            None => Deletion::Refused(response),
        })
    }

    /// `None` if the object is gone. If the server will not say, the object is taken to be unchanged.
    async fn read(&self, object: &ServerObject) -> Result<Option<ServerObject>, Fault> {
        let response = self.send(Request::get(&object.path)).await?;
        Ok(match ServerObject::of(&response, &object.path) {
            Some(current) => Some(current).filter(|current| current.uid == object.uid),
            None => (!response.is_not_found()).then(|| object.clone()),
        })
    }

    /// A kind that cannot be listed is left out.
    async fn list(&self, namespaces: Option<&[&str]>, kinds: KindFilter) -> Result<Vec<ServerObject>, Fault> {
        Ok(within_limit(ServerObject::list_all(self.testbed.api(), namespaces, kinds)).await?.items)
    }

    async fn send(&self, request: Request) -> Result<Response, Fault> {
        within_limit(self.testbed.api().send(&request)).await
    }

    fn has_time(&mut self, deadline: Instant) -> bool {
        if Interrupt::signal().is_some() {
            self.cut_off.get_or_insert_with(|| Instant::now() + AFTER_SIGNAL_LIMIT);
        }
        Instant::now() < self.cut_off.map_or(deadline, |cut_off| cut_off.min(deadline))
    }

    fn give_up(&mut self, object: ServerObject, why: &str) {
        self.note_left(&object, why);
        self.testbed.ledger.overdue.lock().push(object);
    }

    fn note_left(&mut self, object: &ServerObject, why: &str) {
        self.left.entry(object.uid.clone()).or_insert(format!("{object} was left: {why}"));
    }
}

async fn within_limit<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silent = |_| Err(Fault::timeout(format!("the server gave no answer in {} s", REQUEST_LIMIT.as_secs())));
    timeout(REQUEST_LIMIT, work).await.unwrap_or_else(silent)
}
