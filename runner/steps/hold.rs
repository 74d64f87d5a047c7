//! Waits until several checks hold at the same time, as the asserts and errors of a KUTTL step must.

use std::time::Duration;

use super::{
    Session,
    miss::{Halt, Miss},
    objects::Target,
    wait::Changes,
};
use crate::{
    expression::{Expression, Scope},
    host::Backoff,
    suite::{Check, Claims, Condition, Step},
};

/// A command may be what brings the change about, so it is run again even if nothing is seen to change.
const COMMAND_INTERVAL: Duration = Duration::from_millis(500);

/// Why a check does not hold, and the objects whose change could make it.
struct Unmet {
    miss: Box<Miss>,
    watched: Vec<Target>,
}

impl Session {
    pub(super) async fn hold(&mut self, step: &Step, checks: &[Check]) -> Result<(), Halt> {
        let has_commands = checks.iter().any(|check| matches!(check.condition, Condition::Succeeds(_)));
        let mut backoff = Backoff::up_to(COMMAND_INTERVAL / 2);
        let mut watches: (usize, Vec<Changes>) = (0, Vec::new());
        loop {
            let mut first = None;
            for (index, check) in checks.iter().enumerate() {
                if first.is_some() && !matches!(check.condition, Condition::Succeeds(_)) {
                    continue;
                }
                let about = Some((check.condition.to_string(), check.place.clone()));
                self.last_miss
                    .get_or_insert_with(|| Box::new(Miss { about: about.clone(), ..*Miss::new("no answer") }));
                if let (Some(Unmet { miss, watched }), None) = (self.check(step, &check.condition).await?, &first) {
                    self.last_miss = Some(Box::new(Miss { about, ..*miss }));
                    first = Some((index, watched));
                } else if self.last_miss.as_ref().is_some_and(|miss| miss.about == about) {
                    self.last_miss = None;
                }
            }
            let Some((index, watched)) = first else { return Ok(()) };
            if watches.0 != index || watches.1.len() != watched.len() {
                watches = (index, watched.iter().map(|_| Changes::new(self.stage.api())).collect());
            }
            if has_commands || watched.is_empty() {
                backoff.pause().await;
            }
            if !watched.is_empty() {
                let changes =
                    watches.1.iter_mut().zip(&watched).map(|(changes, target)| Box::pin(changes.next(target)));
                let patience = if has_commands { COMMAND_INTERVAL } else { step.timeout.0 };
                let _ = tokio::time::timeout(patience, futures::future::select_all(changes)).await;
            }
        }
    }

    async fn check(&mut self, step: &Step, condition: &Condition) -> Result<Option<Unmet>, Halt> {
        let (outcome, watched) = match condition {
            Condition::Present(object) => {
                let mut target = self.plain_target(object).await?;
                (self.present(step, &mut target).await?.map(drop), vec![target])
            }
            Condition::Absent(object) => {
                let mut target = self.plain_target(object).await?;
                (self.absent(step, &mut target).await?, vec![target])
            }
            Condition::Succeeds(command) => match self.command(step, command).await {
                Err(Halt::Missed(miss)) => (Err(miss), Vec::new()),
                other => (other.map(drop).map(Ok)?, Vec::new()),
            },
            Condition::True(claims) => {
                let mut targets = Vec::new();
                for (_, object) in &claims.objects {
                    targets.push(self.plain_target(object).await?);
                }
                (self.claims(claims, &mut targets).await?, targets)
            }
        };
        Ok(outcome.err().map(|miss| Unmet { miss, watched }))
    }

    async fn claims(&self, claims: &Claims, targets: &mut [Target]) -> Result<Result<(), Box<Miss>>, Halt> {
        let (mut scope, mut seen) = (Scope::default(), Vec::new());
        for ((variable, object), target) in claims.objects.iter().zip(targets) {
            let mut look = self.look(target).await?;
            let Some(found) = look.candidates.pop() else {
                let miss = Miss::new(format!("{object}: got {}", look.response));
                return Ok(Err(miss.seen_in(&look.request, &look.response)));
            };
            scope.set(variable, found);
            seen.push((variable, look));
        }
        let cause = |expression: &Expression| match expression.holds(&scope) {
            Ok(true) => None,
            Ok(false) => Some(format!("`{expression}` is false")),
            Err(error) => Some(error.to_string()),
        };
        let none = claims.any.iter().map(cause).collect::<Option<Vec<_>>>().filter(|causes| !causes.is_empty());
        let none = none.map(|causes| format!("none of assertAny holds: {}", causes.join("; ")));
        let Some(message) = claims.all.iter().find_map(cause).or(none) else { return Ok(Ok(())) };
        Ok(Err(match seen.iter().find(|(variable, _)| message.contains(*variable)) {
            Some((_, look)) => Miss::new(message).seen_in(&look.request, &look.response),
            None => Miss::new(message),
        }))
    }
}
