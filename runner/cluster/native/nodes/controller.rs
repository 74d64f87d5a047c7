//! Watches one kind, and gives each of its objects a task that brings it up to date.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use http::{Method, StatusCode};
use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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

/// Each takes a connection.
const PARALLEL_SYNCS: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[async_trait]
pub(super) trait Controller: Send + Sync + 'static {
    type Object: Metadata<Ty = ObjectMeta> + DeserializeOwned + Send + Sync;
    /// What it remembers about one object.
    type Memory: Default + Send;

    /// A fault is tried again.
    async fn sync(&self, api: &Api, object: &Self::Object, memory: &mut Self::Memory) -> Result<Next, Fault>;

    /// Tells when something else that a sync looks at has changed.
    fn changes(&self) -> Option<watch::Receiver<()>> {
        None
    }
}

/// When to sync an object again, if it does not change before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Never,
    /// Less and less often.
    Soon,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event<T> {
    Added(T),
    Modified(T),
    Deleted(T),
}

#[derive(Deserialize)]
struct List {
    metadata: ObjectMeta,
    items: Vec<Value>,
}

struct Workers<C: Controller> {
    api: Api,
    controller: Arc<C>,
    permits: Arc<Semaphore>,
    /// By uid. Dropping one ends its task.
    objects: HashMap<String, watch::Sender<Arc<C::Object>>>,
    tasks: JoinSet<()>,
}

/// It ends only through a bug, or an object that it cannot read. The kind must be in the core group.
pub(super) async fn run<C: Controller>(api: &Api, controller: Arc<C>) -> Fault {
    let permits = Arc::new(Semaphore::new(PARALLEL_SYNCS));
    let mut workers = Workers { api: api.clone(), controller, permits, objects: HashMap::new(), tasks: JoinSet::new() };
    let mut backoff = Backoff::up_to(LONGEST_PAUSE);
    loop {
        // A server that is down is noticed by whoever started it.
        if let Ok(Some(fault)) = workers.list_and_watch().await {
            return fault;
        }
        backoff.pause().await;
    }
}

impl<C: Controller> Workers<C> {
    async fn list_and_watch(&mut self) -> Result<Option<Fault>, Fault> {
        let collection = format!("/api/v1/{}", <C::Object as k8s_openapi::Resource>::URL_PATH_SEGMENT);
        let List { metadata, items } = self.api.get(&collection).await?.decode("list")?;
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
                Event::Added(object) | Event::Modified(object) => self.update(object),
                Event::Deleted(object) => drop(self.objects.remove(uid(&object))),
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
        self.tasks
            .spawn(work(self.api.clone(), self.controller.clone(), self.permits.clone(), versions));
    }
}

async fn work<C: Controller>(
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
        let next = controller.sync(&api, &object, &mut memory).await.unwrap_or(Next::Soon);
        drop((permit, object));
        tokio::select! {
            _ = versions.changed() => {}
            Some(()) = async { changes.as_mut()?.changed().await.ok() } => {}
            () = backoff.pause(), if next == Next::Soon => {}
        }
    }
}

/// A watch that meets such an object ends, and the list that follows finds it.
fn decode<T: Metadata<Ty = ObjectMeta> + DeserializeOwned>(item: &Value) -> Result<T, Fault> {
    T::deserialize(item).doing(format_args!("read the {} {}", T::KIND, item["metadata"]["name"]))
}

pub(super) fn uid(object: &impl Metadata<Ty = ObjectMeta>) -> &str {
    object.metadata().uid.as_deref().unwrap_or_default()
}

pub(super) fn name(object: &impl Metadata<Ty = ObjectMeta>) -> &str {
    object.metadata().name.as_deref().unwrap_or_default()
}

/// Of a kind in the core group.
pub(super) fn collection(namespace: Option<&str>, resource: &str) -> String {
    let base = namespace.map(|namespace| Resource::item_in("/api/v1/namespaces", namespace));
    format!("{}/{resource}", base.as_deref().unwrap_or("/api/v1"))
}

pub(super) fn path<T: Metadata<Ty = ObjectMeta>>(object: &T) -> String {
    Resource::item_in(&collection(object.metadata().namespace.as_deref(), T::URL_PATH_SEGMENT), name(object))
}

/// A merge patch, which holds only if the object is still as it was seen. If it is not, its next version is on its way.
pub(super) async fn patch_status(
    api: &Api,
    object: &impl Metadata<Ty = ObjectMeta>,
    status: impl Serialize,
) -> Result<(), Fault> {
    let patch = json!({"metadata": {"resourceVersion": object.metadata().resource_version}, "status": status});
    let request = Request::new(Method::PATCH, format!("{}/status", path(object))).query("fieldManager", "kubelet");
    unless_outdated(&api.send(&request.json(media::MERGE_PATCH, &patch)).await?)
}

pub(super) async fn delete_now(api: &Api, object: &impl Metadata<Ty = ObjectMeta>) -> Result<(), Fault> {
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(object)}});
    unless_outdated(&api.send(&Request::delete(path(object)).json(media::JSON, &options)).await?)
}

/// A write that came too late is as good as done.
pub(super) fn unless_outdated(response: &Response) -> Result<(), Fault> {
    match response.is_success() || [StatusCode::CONFLICT, StatusCode::NOT_FOUND].contains(&response.status) {
        true => Ok(()),
        false => Err(Fault::bad_reply(format!("got {response}"))),
    }
}
