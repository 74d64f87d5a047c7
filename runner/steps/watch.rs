//! The `watch` step.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Session,
    expect::Answer,
    miss::{Halt, Miss},
    objects::Target,
};
use crate::{
    api::{Opened, Response},
    suite::Step,
};

impl Session {
    /// Picks the first event that matches `expect.body` and `expect.cel`, and judges the rest of `expect` on it.
    pub(super) async fn watch(&mut self, step: &Step, target: &Target) -> Result<Arc<Value>, Halt> {
        let request = target.selection().query("watch", "true");
        let (head, mut events) = match self.stage.api().open(&request).await? {
            Opened::Stream(head, events) => (head, events),
            Opened::Refused(response) => return Ok(self.judge(step, &request, &response)?),
        };
        let mut miss = Miss::new("no event came").seen_in(&request, &head);
        loop {
            self.last_miss = Some(miss.clone());
            let Some(raw) = events.next().await? else {
                miss.message = format!("the server ended the watch: {}", miss.message);
                return Err(miss.into());
            };
            let response = Response { raw, ..head.clone() };
            let event = Answer::from(&response);
            let unasked_error =
                event.body["type"] == "ERROR" && step.expect.body.is_none() && step.expect.cel.is_none();
            miss = match step.expect.judge_content(&event, step.lists, &self.scope) {
                Ok(()) if unasked_error => {
                    Miss::new(format!("got an ERROR event: {}", Response::message_in(&event.body["object"])))
                }
                Ok(()) => return Ok(self.judge(step, &request, &response)?),
                Err(miss) => miss,
            }
            .seen_in(&request, &response);
        }
    }
}
