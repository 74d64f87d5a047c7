//! The `assert` step, of an object or of an expression.

use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use super::Step;
use crate::{
    api::{Call, Response},
    expression::Expression,
    matching::Answer,
    session::{Changes, Failure, Session, StepError, StepState, Target},
};

pub(super) async fn until_present(
    target: &mut Target,
    step: &Step,
    session: &mut Session,
    state: &mut StepState,
) -> Result<Arc<Value>, StepError> {
    let mut changes = Changes::new(session.api());
    let found = loop {
        let lookup = target.look_up(session).await?;
        let as_expected = |answer: &Answer| step.expect.judge(answer, step.lists, &session.scope);
        match target.find_match(lookup, step.lists.into(), as_expected) {
            Ok(found) => break found,
            Err(failure) => state.last_failure = Some(failure),
        }
        changes.next(target).await;
    };
    if session.testbed.features.records {
        let response = Response { status: StatusCode::OK, warnings: Vec::new(), raw: found.to_string().into() };
        session.record(&step.place, &Call { request: target.selection(), response });
    }
    Ok(found)
}

pub(super) async fn until_true(
    expression: &Expression,
    session: &Session,
    state: &mut StepState,
) -> Result<(), StepError> {
    // Only the calls that webhooks record can change what an expression gives.
    let mut calls = match session.webhooks.is_empty() {
        true => None,
        false => Some(session.testbed.webhook_server().await?.calls()),
    };
    loop {
        let failure = match expression.holds(&session.scope) {
            Ok(true) => return Ok(()),
            Ok(false) => Failure::new(format!("`{expression}` is false")),
            Err(error) => error.into(),
        };
        let Some(calls) = &mut calls else { return Err(failure.into()) };
        state.last_failure = Some(failure.clone());
        calls.changed().await.map_err(|_| failure)?;
    }
}
