//! The steps that name an object: `create`, `apply`, `patch`, `get` and the like.

use derive_more::Display;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Saved, Step, StepResult};
use crate::{
    api::{Call, Request, media},
    expression::{Template, Text, Texts},
    input::Located,
    model::Object,
    session::{CrdWrite, Failure, Session, StepState, Target},
};

const DEFAULT_MANAGER: &str = "kubematrix";

/// The verb is applied to each object in turn.
pub struct ObjectStep {
    pub verb: Verb,
    pub objects: Vec<Template>,
    pub manager: Option<Located<Text>>,
    pub subresource: Option<String>,
    pub query: Texts,
}

#[derive(Display)]
#[display(rename_all = "camelCase")]
pub enum Verb {
    Create,
    #[display("apply")]
    Apply {
        force: bool,
    },
    Replace,
    CreateOrReplace,
    Update,
    #[display("patch")]
    Patch(Patch),
    Delete,
    Get,
    List,
    Watch,
    Assert,
    Absent,
}

pub enum Patch {
    Merge,
    Strategic,
    Json(Template),
}

impl Verb {
    async fn send(&self, session: &Session, target: &Target) -> StepResult<Call> {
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

    pub fn writes(&self) -> bool {
        !matches!(self, Self::Delete | Self::Get | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }

    pub fn needs_name(&self) -> bool {
        !matches!(self, Self::Create | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }
}

impl ObjectStep {
    pub fn only_installs_crds(&self) -> bool {
        let is_crd = |kind: Text| kind.as_literal() == Some("CustomResourceDefinition");
        matches!(self.verb, Verb::Create | Verb::Apply { .. })
            && self.objects.iter().all(|object| object.text_at(&["kind"]).is_some_and(is_crd))
    }

    pub(super) async fn target(
        &self,
        template: &Template,
        step: &Step,
        session: &Session,
        state: &mut StepState,
    ) -> StepResult<Target> {
        let rendered = template.render(&session.scope)?;
        let object = Object::try_from(rendered).map_err(|cause| Failure::new(cause.to_string()))?;
        state.activity = format!("{} {object}", self.verb);
        let actor = step.actor(session)?;
        let mut query = Vec::new();
        for (name, value) in &self.query {
            query.push((name.clone(), value.render(&session.scope)?));
        }
        if let Some(manager) = &self.manager {
            query.push(("fieldManager".to_owned(), manager.render(&session.scope)?));
        }
        Ok(Target { actor, query, subresource: self.subresource.clone(), ..Target::locate(session, object).await? })
    }

    /// Gives the body of the last answer.
    pub(super) async fn run(&self, step: &Step, session: &mut Session, state: &mut StepState) -> StepResult<Saved> {
        let mut body = Saved::default();
        for template in &self.objects {
            let mut target = self.target(template, step, session, state).await?;
            match self.verb {
                Verb::Assert => body = step.until_present(&mut target, session, state).await?,
                Verb::Absent => target.until_absent(session, state, step.lists.into()).await?,
                Verb::Watch => body = step.first_event(&target, session, state).await?,
                _ => body = step.call(&self.verb, &target, session, state).await?,
            }
        }
        Ok(body)
    }
}

impl Step {
    async fn call(
        &self,
        verb: &Verb,
        target: &Target,
        session: &mut Session,
        state: &mut StepState,
    ) -> StepResult<Saved> {
        let crd_write = match verb.writes() {
            true => CrdWrite::begin(session, target, !matches!(verb, Verb::Create)).await?,
            false => None,
        };
        let kinds = &mut session.new_kinds;
        if matches!(verb, Verb::Delete) && std::mem::take(&mut kinds.installed) && kinds.test_needs_controllers {
            session.testbed.resync_controllers().await?;
        }
        let call = verb.send(session, target).await?;
        let body = self.judge(session, &call)?;
        if let Some(write) = crd_write {
            write.finish(session, state, &call).await?;
        }
        Ok(body)
    }
}

async fn create_or_replace(session: &Session, target: &Target) -> StepResult<Call> {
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
async fn rewrite(session: &Session, target: &Target, change: impl Fn(&mut Value)) -> StepResult<Call> {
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

/// GETs the target without the step's query, which is meant for the write.
async fn read(session: &Session, target: &Target) -> StepResult<Call> {
    let request = Request::get(target.item(Method::GET)?.bare_path());
    session.call(request.acting_as(target.actor.as_ref())).await
}
