//! The `watch` step.

use std::sync::Arc;

use serde_json::Value;

use super::Step;
use crate::{
    api::{Call, Opened, Response},
    matching::Answer,
    session::{Failure, Session, StepError, StepState, Target},
};

/// Picks the first event that matches `expect.body` and `expect.cel`, and judges the rest of `expect` on it.
pub(super) async fn first_event(
    target: &Target,
    step: &Step,
    session: &mut Session,
    state: &mut StepState,
) -> Result<Arc<Value>, StepError> {
    let request = target.selection().query("watch", "true");
    let (mut call, mut events) = match session.api().open(&request).await? {
        Opened::Stream(response, events) => (Call { request, response }, events),
        Opened::Refused(response) => return Ok(step.judge(session, &Call { request, response })?),
    };
    let takes_any = step.expect.body.is_none() && step.expect.cel.is_none();
    let mut failure = Failure::new("no event came").seen_in(&call);
    loop {
        state.last_failure = Some(failure.clone());
        let Some(raw) = events.next().await? else { return Err(failure.context("the server ended the watch").into()) };
        call.response.raw = raw;
        let event = Answer::from(&call.response);
        failure = match step.expect.judge_content(&event, step.lists, &session.scope) {
            Ok(()) if takes_any && event.body["type"] == "ERROR" => {
                Failure::new(format!("got an ERROR event: {}", Response::message_in(&event.body["object"])))
            }
            Ok(()) => return Ok(step.judge(session, &call)?),
            Err(mismatch) => mismatch.into(),
        };
        failure = failure.seen_in(&call);
    }
}
