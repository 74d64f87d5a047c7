//! `assert` and `absent`. A watch wakes them, so a change is noticed at once.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use http::StatusCode;
use serde_json::Value;

use super::{
    Session,
    expect::{Answer, contains},
    miss::{Halt, Miss},
    objects::Target,
    subset,
};
use crate::{
    api::{Api, Lines, Opened, Request, Response},
    expression::Expression,
    host::Backoff,
    suite::Step,
};

/// Even with a watch open, in case it has gone quiet.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Tells when a target may have changed.
pub(super) struct Changes {
    api: Api,
    events: Option<Lines>,
    backoff: Backoff,
}

/// What the server has that could match a target.
pub(super) struct Look {
    pub request: Request,
    pub response: Response,
    pub candidates: Vec<Value>,
}

impl Changes {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), events: None, backoff: Backoff::up_to(Duration::from_millis(500)) }
    }

    pub async fn next(&mut self, target: &Target) {
        let Some(events) = &mut self.events else {
            self.backoff.pause().await;
            // The caller looks again once this is open, so nothing can slip between a look and the watch.
            let watch = target.selection().query("watch", "true").query("resourceVersion", "0");
            if let Ok(Opened::Stream(_, events)) = self.api.open(&watch).await {
                self.events = Some(events);
            }
            return;
        };
        let mut event = tokio::time::timeout(LONGEST_PAUSE, events.next()).await.ok();
        while let Some(Ok(Some(_))) = event {
            event = events.next().now_or_never();
        }
        if event.is_some() {
            self.events = None;
        }
    }
}

impl Session {
    pub(super) async fn until_present(&mut self, step: &Step, target: &mut Target) -> Result<Arc<Value>, Halt> {
        let mut changes = Changes::new(self.stage.api());
        loop {
            match self.present(step, target).await? {
                Ok(found) => {
                    if self.stage.features.records {
                        let response =
                            Response { status: StatusCode::OK, warnings: Vec::new(), raw: found.to_string().into() };
                        self.record(format!("{}:{}", step.place.file, step.place.line), &target.selection(), &response);
                    }
                    return Ok(found);
                }
                Err(miss) => self.last_miss = Some(miss),
            }
            changes.next(target).await;
        }
    }

    pub(super) async fn until_absent(&mut self, step: &Step, target: &mut Target) -> Result<(), Halt> {
        let mut changes = Changes::new(self.stage.api());
        loop {
            match self.absent(step, target).await? {
                Ok(()) => return Ok(()),
                Err(miss) if !target.resource.served => return Err(miss.into()),
                Err(miss) => self.last_miss = Some(miss),
            }
            changes.next(target).await;
        }
    }

    /// One look. Gives the object that matches, or how the closest one differs.
    pub(super) async fn present(
        &self,
        step: &Step,
        target: &mut Target,
    ) -> Result<Result<Arc<Value>, Box<Miss>>, Halt> {
        let look = self.look(target).await?;
        let mut closest = Miss::new(match look.response.is_success() {
            true => "no object is listed".to_owned(),
            false => format!("got {}", look.response),
        });
        for (index, candidate) in look.candidates.into_iter().enumerate() {
            let answer = Answer { body: Arc::new(candidate), ..Answer::from(&look.response) };
            let verdict = contains(&fields(target), &answer.body, step.lists)
                .and_then(|()| step.expect.judge(&answer, step.lists, &self.scope));
            match verdict {
                Ok(()) => return Ok(Ok(answer.body)),
                Err(miss) if index == 0 || miss.differences.len() < closest.differences.len() => closest = miss,
                Err(_) => {}
            }
        }
        Ok(Err(closest.seen_in(&look.request, &look.response)))
    }

    pub(super) async fn absent(&self, step: &Step, target: &mut Target) -> Result<Result<(), Box<Miss>>, Halt> {
        let Look { request, response, candidates } = self.look(target).await?;
        let found = candidates.iter().find(|candidate| subset::matches(&fields(target), candidate, step.lists));
        let message = match found {
            // Otherwise a mistyped kind would always pass.
            _ if !target.resource.served => {
                format!("the server has no such kind in {}: got {response}", target.object.api_version())
            }
            Some(found) => format!("{} is still there", found["metadata"]["name"].as_str().unwrap_or("it")),
            None if response.is_success() || response.status == StatusCode::NOT_FOUND => return Ok(Ok(())),
            None => format!("got {response}"),
        };
        Ok(Err(Box::new(Miss { message, lingers: true, ..Miss::default() }).seen_in(&request, &response)))
    }

    pub(super) async fn until_true(&mut self, expression: &Expression) -> Result<(), Halt> {
        // Only the calls that webhooks record can change what an expression gives.
        let mut calls = self.stage.webhooks.get().filter(|_| !self.hooks.is_empty()).map(|server| server.calls());
        loop {
            let miss = match expression.holds(&self.scope) {
                Ok(true) => return Ok(()),
                Ok(false) => Miss::new(format!("`{expression}` is false")),
                Err(error) => error.into(),
            };
            let Some(calls) = &mut calls else { return Err(miss.into()) };
            self.last_miss = Some(miss.clone());
            calls.changed().await.map_err(|_| miss)?;
        }
    }

    pub(super) async fn look(&self, target: &mut Target) -> Result<Look, Halt> {
        let api = self.stage.api();
        if !target.resource.served {
            target.resource = api.locate(&target.object, self.namespace.name()).await?;
        }
        let request =
            target.object.name().map_or_else(|| target.selection(), |name| Request::get(target.resource.item(name)));
        let response = api.send(&request).await?;
        let candidates = match response.body() {
            _ if !response.is_success() => Vec::new(),
            object if target.object.name().is_some() => vec![object],
            list => list["items"].as_array().cloned().unwrap_or_default(),
        };
        Ok(Look { request, response, candidates })
    }
}

/// What to match. The items of a list have no `apiVersion` or `kind`.
fn fields(target: &Target) -> Value {
    let fields = target.object.value().as_object().into_iter().flatten();
    fields
        .filter(|(key, value)| *key != "apiVersion" && *key != "kind" && !(*key == "metadata" && value.is_null()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
