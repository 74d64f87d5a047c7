//! An object that a step names: its requests, and the wait for it to appear or go. A watch wakes such a wait.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use http::Method;
use serde_json::Value;

use super::{Failure, Session, StepError, StepState};
use crate::{
    api::{Actor, Api, Call, Lines, Opened, Request, Resource},
    host::{Backoff, timeout},
    matching::{Answer, MatchRules, Mismatch, check_subset, matches},
    model::{Fault, Object},
};

/// The longest time between lookups even with a watch open, in case the watch has gone quiet.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// An object, with its place on the server and the step's options.
pub struct Target {
    pub object: Object,
    pub resource: Resource,
    pub subresource: Option<String>,
    pub query: Vec<(String, String)>,
    pub actor: Option<Actor>,
}

/// What the server has that could match a target.
pub struct Lookup {
    pub call: Call,
    pub candidates: Vec<Value>,
}

/// Tells when a target may have changed.
pub struct Changes {
    api: Api,
    events: Option<Lines>,
    backoff: Backoff,
}

impl Target {
    pub fn new(object: Object, resource: Resource) -> Self {
        Self { object, resource, subresource: None, query: Vec::new(), actor: None }
    }

    /// Puts the object in the session's namespace, unless it names its own.
    pub async fn locate(session: &Session, object: Object) -> Result<Self, Fault> {
        let resource = session.api().locate(&object, session.namespace.name()).await?;
        Ok(Self::new(object, resource))
    }

    pub fn collection(&self, method: Method) -> Request {
        self.request(method, self.resource.collection.clone())
    }

    pub fn item(&self, method: Method) -> Result<Request, Box<Failure>> {
        let name = self.object.name().ok_or_else(|| Failure::new("the object has no `metadata.name`"))?;
        let item = self.resource.item(name);
        let path = self.subresource.as_ref().map(|subresource| format!("{item}/{subresource}"));
        Ok(self.request(method, path.unwrap_or(item)))
    }

    /// A list of the objects with the target's name and labels, where it has them.
    pub fn selection(&self) -> Request {
        let mut request = self.collection(Method::GET);
        if let Some(name) = self.object.name() {
            request = request.query("fieldSelector", &format!("metadata.name={name}"));
        }
        if let Some(selector) = self.object.label_selector() {
            request = request.query("labelSelector", &selector.to_string());
        }
        request
    }

    pub async fn look_up(&mut self, session: &Session) -> Result<Lookup, Fault> {
        if !self.resource.served {
            self.resource = session.api().locate(&self.object, session.namespace.name()).await?;
        }
        let request = match self.object.name() {
            Some(name) => Request::get(self.resource.item(name)).acting_as(self.actor.as_ref()),
            None => self.selection(),
        };
        let call = session.api().call(request).await?;
        let candidates = match call.response.body() {
            _ if !call.response.is_success() => Vec::new(),
            object if self.object.name().is_some() => vec![object],
            list => list["items"].as_array().cloned().unwrap_or_default(),
        };
        Ok(Lookup { call, candidates })
    }

    /// The candidate that has the target's fields and that `also` accepts, or how the closest one differs.
    pub fn find_match(
        &self,
        Lookup { call, candidates }: Lookup,
        rules: MatchRules,
        also: impl Fn(&Answer) -> Result<(), Mismatch>,
    ) -> Result<Arc<Value>, Box<Failure>> {
        let mut closest = Failure::new(match call.response.is_success() {
            true => "no object is listed".to_owned(),
            false => format!("got {}", call.response),
        });
        for (index, candidate) in candidates.into_iter().enumerate() {
            let answer = Answer { body: Arc::new(candidate), ..Answer::from(&call.response) };
            match check_subset(&self.fields(), &answer.body, rules).and_then(|()| also(&answer)) {
                Ok(()) => return Ok(answer.body),
                Err(other) if index == 0 || other.differences.len() < closest.differences.len() => {
                    closest = other.into()
                }
                Err(_) => {}
            }
        }
        Err(closest.seen_in(&call))
    }

    /// Fails if a candidate has the target's fields.
    pub fn check_absent(&self, Lookup { call, candidates }: &Lookup, rules: MatchRules) -> Result<(), Box<Failure>> {
        let response = &call.response;
        let message = match candidates.iter().find(|candidate| matches(&self.fields(), candidate, rules)) {
            // Otherwise a mistyped kind would always pass.
            _ if !self.resource.served => {
                format!("the server has no such kind in {}: got {response}", self.object.api_version())
            }
            Some(found) => format!("{} is still there", found["metadata"]["name"].as_str().unwrap_or("it")),
            None if response.is_success() || response.is_not_found() => return Ok(()),
            None => format!("got {response}"),
        };
        Err(Box::new(Failure { message, still_exists: true, ..Failure::default() }).seen_in(call))
    }

    pub async fn until_absent(
        &mut self,
        session: &Session,
        state: &mut StepState,
        rules: MatchRules,
    ) -> Result<(), StepError> {
        let mut changes = Changes::new(session.api());
        loop {
            let lookup = self.look_up(session).await?;
            match self.check_absent(&lookup, rules) {
                Ok(()) => return Ok(()),
                Err(failure) if !self.resource.served => return Err(failure.into()),
                Err(failure) => state.last_failure = Some(failure),
            }
            changes.next(self).await;
        }
    }

    fn request(&self, method: Method, path: String) -> Request {
        let request = Request::new(method, path).acting_as(self.actor.as_ref());
        self.query.iter().fold(request, |request, (name, value)| request.query(name, value))
    }

    /// The fields to match. The items of a list have no `apiVersion` or `kind`.
    fn fields(&self) -> Value {
        let mut fields = self.object.value().as_object().cloned().unwrap_or_default();
        fields.retain(|key, value| key != "apiVersion" && key != "kind" && !(key == "metadata" && value.is_null()));
        fields.into()
    }
}

impl Changes {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), events: None, backoff: Backoff::up_to(Duration::from_millis(500)) }
    }

    pub async fn next(&mut self, target: &Target) {
        let Some(events) = &mut self.events else {
            self.backoff.pause().await;
            // The caller looks again once the watch is open, so no change can slip in between.
            let watch = target.selection().query("watch", "true").query("resourceVersion", "0");
            if let Ok(Opened::Stream(_, events)) = self.api.open(&watch).await {
                self.events = Some(events);
            }
            return;
        };
        let mut event = timeout(LONGEST_PAUSE, events.next()).await.ok();
        while let Some(Ok(Some(_))) = event {
            event = events.next().now_or_never();
        }
        if event.is_some() {
            self.events = None;
        }
    }
}
