//! The `stays` option: an `assert` or `absent` that has passed must stay true for a time.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Step, StepResult, Verb};
use crate::{
    api::{Call, Opened},
    expression::Expression,
    host::{Backoff, Instant, timeout_at},
    matching::Answer,
    model::{Place, Timeout},
    session::{Failure, Lookup, RunnableStep, Session, StepError, StepState, Target, Timing},
};

/// The part of a step that follows its success.
pub(super) struct Stays<'a> {
    pub step: &'a Step,
    pub time: Timeout,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum WatchEvent {
    #[serde(rename = "ADDED", alias = "MODIFIED")]
    Changed(Value),
    Deleted(Value),
}

#[async_trait]
impl RunnableStep for Stays<'_> {
    fn place(&self) -> &Place {
        &self.step.place
    }

    fn name(&self) -> Option<&str> {
        self.step.name.as_deref()
    }

    fn timing(&self) -> Timing {
        Timing::Cancelled
    }

    fn needs_processes(&self) -> bool {
        self.step.needs_processes()
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> StepResult {
        let began = Instant::now();
        let end = began + self.time.0;
        state.activity = self.step.action.to_string();
        let outcome = match &self.step.action {
            Action::AssertExpression(expression) => stays_true(expression, session, end).await,
            Action::Objects(objects) => {
                let mut targets = Vec::new();
                for template in &objects.objects {
                    targets.push(objects.target(template, self.step, session, state).await?);
                }
                try_join_all(targets.into_iter().map(|target| self.check_until(end, target, session)))
                    .await
                    .map(drop)
            }
            _ => Ok(()),
        };
        match outcome {
            Err(StepError::Failed(failure)) => {
                let held = began.elapsed().as_secs_f64();
                Err(failure.context(format_args!("it held for {held:.1}s of {}", self.time)).into())
            }
            other => other,
        }
    }
}

impl Stays<'_> {
    /// A user who may get an object may not be allowed to watch it, so the step's user looks only at the end.
    async fn check_until(&self, end: Instant, mut target: Target, session: &Session) -> StepResult {
        let actor = target.actor.take();
        self.watch_until(end, &target, session).await?;
        target.actor = actor;
        let lookup = target.look_up(session).await?;
        Ok(self.judge(&target, session, lookup)?)
    }

    /// Judges every state that a watch shows, so that a change which is undone at once counts too.
    async fn watch_until(&self, end: Instant, target: &Target, session: &Session) -> StepResult {
        let mut backoff = Backoff::default();
        let judge = |call: &Call, objects: &BTreeMap<String, Value>| {
            self.judge(target, session, Lookup { call: call.clone(), candidates: objects.values().cloned().collect() })
        };
        while Instant::now() < end {
            let call = session.api().call(target.selection()).await?;
            Failure::unless_success(&call)?;
            let list = call.response.body();
            let items = list["items"].as_array().into_iter().flatten();
            let mut objects: BTreeMap<String, Value> =
                items.map(|item| (name_of(item), with_kind(item, target))).collect();
            judge(&call, &objects)?;

            let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default();
            let request = target.selection().query("watch", "true").query("resourceVersion", version);
            let (mut call, mut events) = match session.api().open(&request).await? {
                Opened::Stream(response, events) => (Call { request, response }, events),
                Opened::Refused(response) => return Ok(Failure::unless_success(&Call { request, response })?),
            };
            while let Ok(Ok(Some(raw))) = timeout_at(end, events.next()).await {
                match serde_json::from_slice(&raw) {
                    Ok(WatchEvent::Changed(object)) => objects.insert(name_of(&object), object),
                    Ok(WatchEvent::Deleted(object)) => objects.remove(&name_of(&object)),
                    // The server has given the watch up.
                    Err(_) => break,
                };
                call.response.raw = raw;
                judge(&call, &objects)?;
            }
            backoff.pause().await;
        }
        Ok(())
    }

    fn judge(&self, target: &Target, session: &Session, lookup: Lookup) -> Result<(), Box<Failure>> {
        let Step { action, expect, lists, .. } = self.step;
        if matches!(action, Action::Objects(step) if matches!(step.verb, Verb::Absent)) {
            return target.check_absent(&lookup, (*lists).into());
        }
        let as_expected = |answer: &Answer| expect.judge(answer, *lists, &session.scope);
        target.find_match(lookup, (*lists).into(), as_expected).map(drop)
    }
}

/// Only the calls that webhooks record can change what an expression gives.
async fn stays_true(expression: &Expression, session: &Session, end: Instant) -> StepResult {
    let mut calls = session.testbed.webhook_server().await?.calls();
    loop {
        expression.require_true(&session.scope).map_err(Failure::new)?;
        if !matches!(timeout_at(end, calls.changed()).await, Ok(Ok(()))) {
            return Ok(());
        }
    }
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap_or_default().to_owned()
}

/// The items of a list have no `apiVersion` or `kind`.
fn with_kind(item: &Value, Target { object, .. }: &Target) -> Value {
    let mut fields = item.as_object().cloned().unwrap_or_default();
    fields.entry("apiVersion").or_insert(object.api_version().into());
    fields.entry("kind").or_insert(object.kind().into());
    fields.into()
}
