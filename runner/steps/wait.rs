//! The steps that wait for a match: `assert`, of an object or of an expression, and `watch`.

use http::StatusCode;

use super::{Saved, Step, StepResult};
use crate::{
    api::{Call, Opened, Response},
    expression::Expression,
    matching::Answer,
    session::{Changes, Failure, Session, StepState, Target},
};

impl Step {
    pub(super) async fn until_present(
        &self,
        target: &mut Target,
        session: &mut Session,
        state: &mut StepState,
    ) -> StepResult<Saved> {
        let mut changes = Changes::new(session.api());
        let found = loop {
            let lookup = target.look_up(session).await?;
            let as_expected = |answer: &Answer| self.expect.judge(answer, self.lists, &session.scope);
            match target.find_match(lookup, self.lists.into(), as_expected) {
                Ok(found) => break found,
                Err(failure) => state.last_failure = Some(failure),
            }
            changes.next(target).await;
        };
        if session.testbed.options.records {
            let response = Response { status: StatusCode::OK, warnings: Vec::new(), raw: found.to_string().into() };
            session.record(&self.place, &Call { request: target.selection(), response });
        }
        Ok(found)
    }

    /// Picks the first event that matches `expect.body` and `expect.cel`, and judges the rest of `expect` on it.
    pub(super) async fn first_event(
        &self,
        target: &Target,
        session: &mut Session,
        state: &mut StepState,
    ) -> StepResult<Saved> {
        let request = target.selection().query("watch", "true");
        let (mut call, mut events) = match session.api().open(&request).await? {
            Opened::Stream(response, events) => (Call { request, response }, events),
            Opened::Refused(response) => return self.judge(session, &Call { request, response }),
        };
        let takes_any = self.expect.body.is_none() && self.expect.cel.is_none();
        let mut failure = Failure::new("no event came");
        loop {
            failure = failure.seen_in(&call);
            state.last_failure = Some(failure.clone());
            call.response.raw = events.next().await?.ok_or_else(|| failure.context("the server ended the watch"))?;
            let event = Answer::from(&call.response);
            failure = match self.expect.judge_content(&event, self.lists, &session.scope) {
                Ok(()) if takes_any && event.body["type"] == "ERROR" => {
                    Failure::new(format!("got an ERROR event: {}", Response::message_in(&event.body["object"])))
                }
                Ok(()) => return self.judge(session, &call),
                Err(mismatch) => mismatch.into(),
            };
        }
    }
}

pub(super) async fn until_true(expression: &Expression, session: &Session, state: &mut StepState) -> StepResult {
    // Only the calls that webhooks record can change what an expression gives.
    if session.webhooks.is_empty() {
        return Ok(expression.require_true(&session.scope).map_err(Failure::new)?);
    }
    let mut calls = session.testbed.webhook_server().await?.calls();
    while let Err(failure) = expression.require_true(&session.scope).map_err(Failure::new) {
        state.last_failure = Some(failure.clone());
        calls.changed().await.map_err(|_| failure)?;
    }
    Ok(())
}
