//! Watches one kind, and gives each of its objects a task that brings it up to date.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::StatusCode;
use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::core::{ObjectList, WatchEvent};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use crate::{
    api::{Api, Opened, Request, Resource, Response, media},
    host::Backoff,
    model::{Fault, FaultContext},
};

/// Each sync takes a connection.
const PARALLEL_SYNCS: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) trait Controller: Send + Sync + 'static {
    type Object: Metadata<Ty = ObjectMeta> + DeserializeOwned + Send + Sync;
    /// What the controller remembers about one object.
    type Memory: Default + Send;

    /// After a fault, the sync is retried.
    fn sync(
        &self,
        api: &Api,
        object: &Self::Object,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Requeue, Fault>> + Send;

    /// Tells when something else that a sync looks at has changed.
    fn changes(&self) -> Option<watch::Receiver<()>> {
        None
    }
}

/// When to sync an object again, if it does not change before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Requeue {
    Never,
    /// With a growing back-off.
    Soon,
}

struct ObjectTasks<C: Controller> {
    api: Api,
    controller: Arc<C>,
    permits: Arc<Semaphore>,
    /// By uid. Dropping a sender ends that object's task.
    objects: HashMap<String, watch::Sender<Arc<C::Object>>>,
    tasks: JoinSet<()>,
}

/// Returns only on a bug, or on an object that cannot be decoded. The kind must be in the core group.
pub(super) async fn run<C: Controller>(api: &Api, controller: Arc<C>) -> Fault {
    let permits = Arc::new(Semaphore::new(PARALLEL_SYNCS));
    let mut tasks =
        ObjectTasks { api: api.clone(), controller, permits, objects: HashMap::new(), tasks: JoinSet::new() };
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        // A server that is down is noticed by whoever started it.
        if let Ok(Some(fault)) = tasks.list_and_watch().await {
            return fault;
        }
        backoff.pause().await;
    }
}

impl<C: Controller> ObjectTasks<C> {
    /// `Ok(Some)` is a fault that no retry can mend.
    async fn list_and_watch(&mut self) -> Result<Option<Fault>, Fault> {
        let collection = format!("/api/v1/{}", <C::Object as k8s_openapi::Resource>::URL_PATH_SEGMENT);
        let ObjectList::<Value> { metadata, items, .. } = self.api.get(&collection).await?.decode("list")?;
        let mut earlier = std::mem::take(&mut self.objects);
        for item in items {
            let object = match decode::<C::Object>(&item) {
                Ok(object) => object,
                Err(fault) => return Ok(Some(fault)),
            };
            self.objects.extend(earlier.remove_entry(uid(&object)));
            self.update(object);
        }
        drop(earlier);
        let from = metadata.resource_version.unwrap_or_default();
        let watch = Request::get(collection).query("watch", "true").query("resourceVersion", &from);
        let Opened::Stream(_, mut lines) = self.api.open(&watch).await? else { return Ok(None) };
        while let Some(line) = lines.next().await? {
            match serde_json::from_slice(&line).doing("read a watch")? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => self.update(object),
                WatchEvent::Deleted(object) => drop(self.objects.remove(uid(&object))),
                WatchEvent::Bookmark(_) | WatchEvent::Error(_) => break,
            }
            while let Some(ended) = self.tasks.try_join_next() {
                if let Err(cause) = ended {
                    return Ok(Some(Fault::bug(format!("a bug in kubematrix: {cause}"))));
                }
            }
        }
        Ok(None)
    }

    fn update(&mut self, mut object: C::Object) {
        object.metadata_mut().managed_fields = None;
        let uid = uid(&object).to_owned();
        let object = Arc::new(object);
        if let Some(known) = self.objects.get(&uid) {
            known.send_replace(object);
            return;
        }
        let (sender, versions) = watch::channel(object);
        self.objects.insert(uid, sender);
        let task = sync_object(self.api.clone(), self.controller.clone(), self.permits.clone(), versions);
        self.tasks.spawn(task);
    }
}

async fn sync_object<C: Controller>(
    api: Api,
    controller: Arc<C>,
    permits: Arc<Semaphore>,
    mut versions: watch::Receiver<Arc<C::Object>>,
) {
    let mut memory = C::Memory::default();
    let mut changes = controller.changes();
    let mut backoff = Backoff::between(LONGEST_PAUSE / 10, LONGEST_PAUSE);
    loop {
        let permit = permits.acquire().await;
        if versions.has_changed().is_err() {
            return;
        }
        changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let object = versions.borrow_and_update().clone();
        let next = controller.sync(&api, &object, &mut memory).await.unwrap_or(Requeue::Soon);
        drop((permit, object));
        tokio::select! {
            _ = versions.changed() => {}
            Some(()) = async { changes.as_mut()?.changed().await.ok() } => {}
            () = backoff.pause(), if next == Requeue::Soon => {}
        }
    }
}

/// An object that cannot be decoded ends the watch, and is then reported here, from the next list.
fn decode<T: Metadata<Ty = ObjectMeta> + DeserializeOwned>(item: &Value) -> Result<T, Fault> {
    T::deserialize(item).doing(format_args!("read the {} {}", T::KIND, item["metadata"]["name"]))
}

pub(super) fn uid(object: &impl Metadata<Ty = ObjectMeta>) -> &str {
    object.metadata().uid.as_deref().unwrap_or_default()
}

pub(super) fn name(object: &impl Metadata<Ty = ObjectMeta>) -> &str {
    object.metadata().name.as_deref().unwrap_or_default()
}

/// The path of a resource in the core group.
pub(super) fn collection(namespace: Option<&str>, resource: &str) -> String {
    let base = namespace.map(|namespace| Resource::item_in("/api/v1/namespaces", namespace));
    format!("{}/{resource}", base.as_deref().unwrap_or("/api/v1"))
}

fn path<T: Metadata<Ty = ObjectMeta>>(object: &T) -> String {
    Resource::item_in(&collection(object.metadata().namespace.as_deref(), T::URL_PATH_SEGMENT), name(object))
}

/// Applies only if the object is still as it was seen. If it is not, the watch will bring its next version.
pub(super) async fn patch_status(
    api: &Api,
    object: &impl Metadata<Ty = ObjectMeta>,
    status: impl Serialize,
) -> Result<(), Fault> {
    let patch = json!({"metadata": {"resourceVersion": object.metadata().resource_version}, "status": status});
    let request = Request::merge_patch(format!("{}/status", path(object)), &patch);
    ignore_conflict(&api.send(&request.query("fieldManager", "kubelet")).await?)
}

pub(super) async fn delete_now(api: &Api, object: &impl Metadata<Ty = ObjectMeta>) -> Result<(), Fault> {
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(object)}});
    ignore_conflict(&api.send(&Request::delete(path(object)).json(media::JSON, &options)).await?)
}

/// A write to an object that has changed or gone meanwhile counts as done.
pub(super) fn ignore_conflict(response: &Response) -> Result<(), Fault> {
    match response.is_success() || [StatusCode::CONFLICT, StatusCode::NOT_FOUND].contains(&response.status) {
        true => Ok(()),
        false => Err(Fault::bad_reply(format!("got {response}"))),
    }
}
