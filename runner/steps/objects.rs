//! The steps that name an object.

use std::sync::Arc;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    Session,
    miss::{Halt, Miss},
};
use crate::{
    api::{Object, Request, Resource, Response, media},
    expression::Template,
    suite::{CallOptions, Patch, Step, Verb},
};

const DEFAULT_MANAGER: &str = "kubematrix";

/// An object, with its place on the server and the step's options.
pub(super) struct Target {
    pub object: Object,
    pub resource: Resource,
    subresource: Option<String>,
    query: Vec<(String, String)>,
}

type Exchanged = (Request, Response);

impl Target {
    pub fn plain(object: Object, resource: Resource) -> Self {
        Self { object, resource, subresource: None, query: Vec::new() }
    }

    fn to(&self, method: Method, path: String) -> Request {
        self.query.iter().fold(Request::new(method, path), |request, (name, value)| request.query(name, value))
    }

    fn item(&self, method: Method) -> Result<Request, Box<Miss>> {
        let name = self.object.name().ok_or_else(|| Miss::new("the object has no `metadata.name`"))?;
        let path = [self.resource.item(name)].into_iter().chain(self.subresource.clone()).collect::<Vec<_>>();
        Ok(self.to(method, path.join("/")))
    }

    /// A list of the objects with the target's name and labels, where it has them.
    pub fn selection(&self) -> Request {
        let selectors = [
            ("fieldSelector", self.object.name().map(|name| format!("metadata.name={name}"))),
            ("labelSelector", self.object.label_selector()),
        ];
        let request = self.to(Method::GET, self.resource.collection.clone());
        selectors.into_iter().fold(request, |request, (name, selector)| match selector {
            Some(selector) => request.query(name, &selector),
            None => request,
        })
    }
}

impl Session {
    /// Gives the body of the last answer.
    pub(super) async fn objects(
        &mut self,
        step: &Step,
        verb: &Verb,
        objects: &[Template],
        options: &CallOptions,
    ) -> Result<Arc<Value>, Halt> {
        let (mut body, mut doomed) = (Arc::default(), Vec::new());
        for template in objects {
            let object =
                Object::try_from(template.render(&self.scope)?).map_err(|cause| Miss::new(cause.to_string()))?;
            self.doing = format!("{} {object}", verb.key());
            let mut target = self.target(object, options).await?;
            body = match verb {
                Verb::Assert => self.until_present(step, &mut target).await?,
                Verb::Absent => self.until_absent(step, &mut target).await.map(|()| Arc::default())?,
                Verb::Watch => self.watch(step, &target).await?,
                Verb::Purge => self
                    .delete_all(step, target)
                    .await
                    .map(|deleted| doomed.extend(deleted))
                    .map(|()| Arc::default())?,
                _ => self.call(step, verb, &target).await?,
            };
        }
        for mut target in doomed {
            self.doing = format!("{} {}", verb.key(), target.object);
            self.until_absent(step, &mut target).await?;
        }
        Ok(body)
    }

    /// Gives each object that it deleted, by its uid, so that a successor of the same name is not waited for.
    async fn delete_all(&mut self, step: &Step, mut target: Target) -> Result<Vec<Target>, Halt> {
        let look = self.look(&mut target).await?;
        if !target.resource.served || look.response.status != StatusCode::NOT_FOUND {
            self.judge(step, &look.request, &look.response)?;
        }
        let mut deleted = Vec::new();
        for found in &look.candidates {
            let metadata = json!({"name": found["metadata"]["name"], "uid": found["metadata"]["uid"]});
            let object =
                json!({"apiVersion": target.object.api_version(), "kind": target.object.kind(), "metadata": metadata});
            let object = Object::try_from(object).map_err(|cause| Miss::new(cause.to_string()))?;
            let one = Target::plain(object, target.resource.clone());
            let (request, response) = self.exchange(&Verb::Delete, &one).await?;
            if response.status != StatusCode::NOT_FOUND {
                self.judge(step, &request, &response)?;
            }
            deleted.push(one);
        }
        Ok(deleted)
    }

    pub(super) async fn plain_target(&self, object: &Object) -> Result<Target, Halt> {
        self.target(object.clone(), &CallOptions::default()).await
    }

    async fn target(&self, object: Object, options: &CallOptions) -> Result<Target, Halt> {
        let manager = options.manager.iter().map(|manager| ("fieldManager", manager));
        let parameters = options.query.iter().map(|(name, value)| (name.as_str(), value)).chain(manager);
        let query = parameters.map(|(name, value)| Ok((name.to_owned(), value.render(&self.scope)?)));
        let query = query.collect::<Result<_, Halt>>()?;
        let resource = self.stage.api().locate(&object, self.namespace.name()).await?;
        Ok(Target { object, resource, subresource: options.subresource.clone(), query })
    }

    async fn call(&mut self, step: &Step, verb: &Verb, target: &Target) -> Result<Arc<Value>, Halt> {
        let defines_kind = target.object.is_crd() && verb.writes() && target.subresource.is_none();
        let mut replaced = None;
        if defines_kind && !matches!(verb, Verb::Create) {
            replaced = Some(self.send(&target.item(Method::GET)?).await?);
        }
        if matches!(verb, Verb::Delete) && std::mem::take(&mut self.new_kinds) && self.needs_controllers {
            self.stage.cluster.sync_controllers().await?;
        }
        let (request, response) = self.exchange(verb, target).await?;
        let body = self.judge(step, &request, &response)?;
        if defines_kind && response.is_success() && request.parameter("dryRun").is_none() {
            match self.until_kind_is_served(&request, &response, replaced.as_ref()).await {
                // KUTTL leaves that to the asserts.
                Err(Halt::Missed(_)) if matches!(verb, Verb::CreateOrPatch) => {}
                served => served?,
            }
        }
        Ok(body)
    }

    /// After the write of a CRD.
    pub(super) async fn until_kind_is_served(
        &mut self,
        request: &Request,
        response: &Response,
        replaced: Option<&Response>,
    ) -> Result<(), Halt> {
        self.new_kinds = true;
        self.last_miss = Some(Miss::new("it was accepted, but is not served yet").seen_in(request, response));
        match self.stage.api().until_served(response, replaced).await? {
            Some(reason) => Err(Miss::new(format!("it was accepted, but will not be served: {reason}"))
                .seen_in(request, response)
                .into()),
            None => Ok(()),
        }
    }

    pub(super) async fn exchange(&mut self, verb: &Verb, target: &Target) -> Result<Exchanged, Halt> {
        let object = target.object.value();
        let request = match verb {
            Verb::CreateOrReplace => return self.create_or_replace(target).await,
            Verb::CreateOrPatch => return self.create_or_patch(target).await,
            Verb::Update => return self.rewrite(target, |current| json_patch::merge(current, object)).await,
            Verb::Create if target.subresource.is_some() => target.item(Method::POST)?.json(media::JSON, object),
            Verb::Create => target.to(Method::POST, target.resource.collection.clone()).json(media::JSON, object),
            Verb::Apply { force } => {
                let request = target.item(Method::PATCH)?.query("fieldManager", DEFAULT_MANAGER);
                if *force { request.query("force", "true") } else { request }.json(media::APPLY, object)
            }
            Verb::Replace => target.item(Method::PUT)?.json(media::JSON, object),
            Verb::Patch(Patch::Merge) => target.item(Method::PATCH)?.json(media::MERGE_PATCH, object),
            Verb::Patch(Patch::Strategic) => target.item(Method::PATCH)?.json(media::STRATEGIC_PATCH, object),
            Verb::Patch(Patch::Json(ops)) => {
                target.item(Method::PATCH)?.json(media::JSON_PATCH, &ops.render(&self.scope)?)
            }
            Verb::Delete | Verb::Purge => target.item(Method::DELETE)?,
            Verb::Get => target.item(Method::GET)?,
            Verb::List | Verb::Watch | Verb::Assert | Verb::Absent => target.selection(),
        };
        self.exchanged(request).await
    }

    async fn create_or_replace(&mut self, target: &Target) -> Result<Exchanged, Halt> {
        let with_version = |version: &Value| {
            let mut object = target.object.value().clone();
            json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": version}}));
            object
        };
        // A POST alone cannot tell: with the clusterIP of the Service that exists, it gets 422 and not 409.
        if self.send(&Request::get(target.item(Method::GET)?.bare_path())).await?.status == StatusCode::NOT_FOUND {
            let post = target.to(Method::POST, target.resource.collection.clone());
            let created = self.exchanged(post.json(media::JSON, &with_version(&Value::Null))).await?;
            if created.1.status != StatusCode::CONFLICT {
                return Ok(created);
            }
        }
        self.rewrite(target, |current| *current = with_version(&current["metadata"]["resourceVersion"])).await
    }

    async fn create_or_patch(&mut self, target: &Target) -> Result<Exchanged, Halt> {
        let object = target.object.value();
        if target.object.name().is_none()
            || self.send(&target.item(Method::GET)?).await?.status == StatusCode::NOT_FOUND
        {
            let created = self.exchanged(Request::post(&target.resource.collection, object)).await?;
            if created.1.status != StatusCode::CONFLICT {
                return Ok(created);
            }
        }
        self.exchanged(target.item(Method::PATCH)?.json(media::MERGE_PATCH, object)).await
    }

    /// GET, change, PUT; and again if another writer came between.
    async fn rewrite(&mut self, target: &Target, change: impl Fn(&mut Value)) -> Result<Exchanged, Halt> {
        let mut tried = None;
        loop {
            let read = self.exchanged(Request::get(target.item(Method::GET)?.bare_path())).await?;
            if !read.1.is_success() {
                return Ok(read);
            }
            let mut object = read.1.body();
            change(&mut object);
            let put = target.item(Method::PUT)?.json(media::JSON, &object);
            let version = object["metadata"]["resourceVersion"].clone();
            let repeated = tried.replace(version.clone()) == Some(version);
            let written = self.exchanged(put).await?;
            if written.1.status != StatusCode::CONFLICT || repeated {
                return Ok(written);
            }
        }
    }

    async fn exchanged(&mut self, request: Request) -> Result<Exchanged, Halt> {
        let response = self.send(&request).await?;
        Ok((request, response))
    }
}
