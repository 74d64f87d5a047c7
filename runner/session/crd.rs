//! Waits for a CustomResourceDefinition that a test wrote to take effect.

use http::Method;

use super::{Failure, Session, StepError, StepState, Target};
use crate::api::{Call, Response};

/// A write to a CRD.
pub struct CrdWrite {
    /// The definition that was there before, whose dropped versions must go.
    replaced: Option<Response>,
}

impl CrdWrite {
    /// `None` unless `target` is a CRD itself. With `may_replace`, the current definition is read first.
    pub async fn begin(session: &Session, target: &Target, may_replace: bool) -> Result<Option<Self>, StepError> {
        if !target.object.is_crd() || target.subresource.is_some() {
            return Ok(None);
        }
        let replaced = if may_replace { Some(session.call(target.item(Method::GET)?).await?.response) } else { None };
        Ok(Some(Self { replaced }))
    }

    pub async fn finish(self, session: &mut Session, state: &mut StepState, write: &Call) -> Result<(), StepError> {
        if !write.response.is_success() || write.request.is_dry_run() {
            return Ok(());
        }
        until_served(session, state, write, self.replaced.as_ref()).await
    }
}

pub async fn until_served(
    session: &mut Session,
    state: &mut StepState,
    write: &Call,
    replaced: Option<&Response>,
) -> Result<(), StepError> {
    session.new_kinds.installed = true;
    state.last_failure = Some(Failure::new("it was accepted, but is not served yet").seen_in(write));
    let Some(unserved) = session.api().until_served(&write.response, replaced).await? else { return Ok(()) };
    let message = format!("it was accepted, but will not be served: {}", unserved.reason);
    Err(Failure::new(message).seen_in(write).into())
}
