//! The steps that name an object: `create`, `apply`, `patch`, `get` and the like.

use std::{collections::BTreeMap, sync::Arc};

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Step, wait, watch};
use crate::{
    api::{Call, Request, media},
    expression::{Template, Text},
    model::Object,
    session::{CrdWrite, Failure, Session, StepError, StepState, Target},
};

const DEFAULT_MANAGER: &str = "kubematrix";

/// The verb is applied to each object in turn.
#[derive(Debug, Clone)]
pub struct ObjectStep {
    pub verb: Verb,
    pub objects: Vec<Template>,
    pub options: CallOptions,
}

#[derive(Debug, Clone)]
pub enum Verb {
    Create,
    Apply { force: bool },
    Replace,
    CreateOrReplace,
    Update,
    Patch(Patch),
    Delete,
    Get,
    List,
    Watch,
    Assert,
    Absent,
}

#[derive(Debug, Clone)]
pub enum Patch {
    Merge,
    Strategic,
    Json(Template),
}

#[derive(Debug, Clone, Default)]
pub struct CallOptions {
    pub manager: Option<Text>,
    pub subresource: Option<String>,
    pub query: BTreeMap<String, Text>,
}

impl Verb {
    pub(super) async fn send(&self, session: &Session, target: &Target) -> Result<Call, StepError> {
        let object = target.object.value();
        let request = match self {
            Self::CreateOrReplace => return create_or_replace(session, target).await,
            Self::Update => return rewrite(session, target, |current| json_patch::merge(current, object)).await,
            Self::Create if target.subresource.is_some() => target.item(Method::POST)?.json(media::JSON, object),
            Self::Create => target.collection(Method::POST).json(media::JSON, object),
            Self::Apply { force } => {
                let request = target.item(Method::PATCH)?.query("fieldManager", DEFAULT_MANAGER);
                let request = if *force { request.query("force", "true") } else { request };
                request.json(media::APPLY, object)
            }
            Self::Replace => target.item(Method::PUT)?.json(media::JSON, object),
            Self::Patch(Patch::Merge) => target.item(Method::PATCH)?.json(media::MERGE_PATCH, object),
            Self::Patch(Patch::Strategic) => target.item(Method::PATCH)?.json(media::STRATEGIC_PATCH, object),
            Self::Patch(Patch::Json(ops)) => {
                target.item(Method::PATCH)?.json(media::JSON_PATCH, &ops.render(&session.scope)?)
            }
            Self::Delete => target.item(Method::DELETE)?,
            Self::Get => target.item(Method::GET)?,
            Self::List | Self::Watch | Self::Assert | Self::Absent => target.selection(),
        };
        session.call(request).await
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Apply { .. } => "apply",
            Self::Replace => "replace",
            Self::CreateOrReplace => "createOrReplace",
            Self::Update => "update",
            Self::Patch(_) => "patch",
            Self::Delete => "delete",
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Assert => "assert",
            Self::Absent => "absent",
        }
    }

    pub fn writes(&self) -> bool {
        !matches!(self, Self::Delete | Self::Get | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }

    pub fn needs_name(&self) -> bool {
        !matches!(self, Self::Create | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }
}

impl ObjectStep {
    pub fn only_installs_crds(&self) -> bool {
        let is_crd = |object: &Template| {
            object
                .text_at(&["kind"])
                .is_some_and(|kind| kind.as_literal() == Some("CustomResourceDefinition"))
        };
        matches!(self.verb, Verb::Create | Verb::Apply { .. }) && self.objects.iter().all(is_crd)
    }

    pub(super) async fn target(
        &self,
        template: &Template,
        step: &Step,
        session: &Session,
        state: &mut StepState,
    ) -> Result<Target, StepError> {
        let rendered = template.render(&session.scope)?;
        let object = Object::try_from(rendered).map_err(|cause| Failure::new(cause.to_string()))?;
        state.activity = format!("{} {object}", self.verb.key());
        Ok(Target { actor: step.actor(session)?, ..self.options.target(session, object).await? })
    }

    /// Gives the body of the last answer.
    pub(super) async fn run(
        &self,
        step: &Step,
        session: &mut Session,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        let mut body = Arc::default();
        for template in &self.objects {
            let mut target = self.target(template, step, session, state).await?;
            body = match self.verb {
                Verb::Assert => wait::until_present(&mut target, step, session, state).await?,
                Verb::Absent => {
                    target.until_absent(session, state, step.lists.into()).await?;
                    Arc::default()
                }
                Verb::Watch => watch::first_event(&target, step, session, state).await?,
                _ => self.call(&target, step, session, state).await?,
            };
        }
        Ok(body)
    }

    async fn call(
        &self,
        target: &Target,
        step: &Step,
        session: &mut Session,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        let crd_write = match self.verb.writes() {
            true => CrdWrite::begin(session, target, !matches!(self.verb, Verb::Create)).await?,
            false => None,
        };
        let kinds = &mut session.new_kinds;
        if matches!(self.verb, Verb::Delete) && std::mem::take(&mut kinds.installed) && kinds.test_needs_controllers {
            session.testbed.resync_controllers().await?;
        }
        let call = self.verb.send(session, target).await?;
        let body = step.judge(session, &call)?;
        if let Some(write) = crd_write {
            write.finish(session, state, &call).await?;
        }
        Ok(body)
    }
}

impl CallOptions {
    async fn target(&self, session: &Session, object: Object) -> Result<Target, StepError> {
        let mut query = Vec::new();
        for (name, value) in &self.query {
            query.push((name.clone(), value.render(&session.scope)?));
        }
        if let Some(manager) = &self.manager {
            query.push(("fieldManager".to_owned(), manager.render(&session.scope)?));
        }
        Ok(Target { subresource: self.subresource.clone(), query, ..Target::locate(session, object).await? })
    }
}

async fn create_or_replace(session: &Session, target: &Target) -> Result<Call, StepError> {
    let with_version = |version: &Value| {
        let mut object = target.object.value().clone();
        json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": version}}));
        object
    };
    // A POST alone cannot tell: with the clusterIP of the Service that exists, it gets 422 and not 409.
    if read(session, target).await?.response.is_not_found() {
        let post = target.collection(Method::POST).json(media::JSON, &with_version(&Value::Null));
        let created = session.call(post).await?;
        if created.response.status != StatusCode::CONFLICT {
            return Ok(created);
        }
    }
    rewrite(session, target, |current| *current = with_version(&current["metadata"]["resourceVersion"])).await
}

/// GET, change, PUT; and again if another writer came between.
async fn rewrite(session: &Session, target: &Target, change: impl Fn(&mut Value)) -> Result<Call, StepError> {
    let mut tried = None;
    loop {
        let current = read(session, target).await?;
        if !current.response.is_success() {
            return Ok(current);
        }
        let mut object = current.response.body();
        change(&mut object);
        let version = object["metadata"]["resourceVersion"].clone();
        let is_repeat = tried.replace(version.clone()) == Some(version);
        let written = session.call(target.item(Method::PUT)?.json(media::JSON, &object)).await?;
        if written.response.status != StatusCode::CONFLICT || is_repeat {
            return Ok(written);
        }
    }
}

/// Without the step's query, which is meant for the write.
async fn read(session: &Session, target: &Target) -> Result<Call, StepError> {
    session
        .call(Request::get(target.item(Method::GET)?.bare_path()).acting_as(target.actor.as_ref()))
        .await
}
