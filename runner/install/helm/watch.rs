//! Watches what a running helm waits for, to end a wait that can never succeed.

use std::time::Duration;

use super::{Chart, render::Rendered};
use crate::{
    install::{
        Installer,
        not_exercised::not_exercised,
        pods::{Goal, Observer, State, Tracked},
        relay::{Answer, Key, Relay, Write},
    },
    judge::Skip,
    model::{Fault, Object},
};

const PAUSE: Duration = Duration::from_millis(200);

/// Why helm was stopped, and the object that it was waiting for.
pub(super) struct Stop {
    pub key: Key,
    pub cause: Cause,
}

pub(super) enum Cause {
    /// A real cluster would keep helm waiting too.
    Never(String),
    NotExercised(Skip),
}

#[derive(Default)]
pub(super) struct Watch {
    pub workloads: Vec<(Key, Tracked)>,
}

impl Watch {
    /// With `waits_for_all`, helm waits for every workload, and not just for its hooks.
    pub async fn run(
        &mut self,
        installer: &Installer<'_>,
        chart: &Chart,
        relay: &Relay<'_>,
        waits_for_all: bool,
    ) -> Result<Stop, Fault> {
        let session = &*installer.session;
        let mut inventory = installer.inventory.clone();
        let mut seen = 0;
        let mut knows_release = false;
        loop {
            tokio::time::sleep(PAUSE).await;
            let writes: Vec<Write> = relay.log().writes.iter().skip(seen).cloned().collect();
            seen += writes.len();
            for Write { key, answer, is_hook, precedes_release, .. } in writes {
                let response = match answer {
                    Answer::Pretended(reason) if is_hook => {
                        return Ok(Stop { key, cause: Cause::NotExercised(reason) });
                    }
                    Answer::Server(call) if call.response.is_success() => call.response,
                    Answer::Pretended(_) | Answer::Server(_) => continue,
                };
                let Ok(object) = Object::try_from(response.body()) else { continue };
                if object.is_crd() {
                    // helm gives up on a conflict of names by itself.
                    if precedes_release
                        && let Some(unserved) = session.api().until_served(&response, None).await?
                        && unserved.has_invalid_ca
                    {
                        return Ok(Stop {
                            key,
                            cause: Cause::Never(format!("it will not be served: {}", unserved.reason)),
                        });
                    }
                    continue;
                }
                inventory.add_stored(&object);
                let goal = match object.kind() {
                    "Job" | "Pod" if is_hook => Goal::Finished,
                    _ if waits_for_all && object.is_workload() => Goal::Ready,
                    _ => continue,
                };
                let path = session.api().locate(&object, "").await?.item(object.name().unwrap_or_default());
                self.workloads.push((key, Tracked::new(path, &object, "", goal)));
            }
            let release = relay.log().release.clone().filter(|_| !knows_release && !self.workloads.is_empty());
            if let Some(release) = release {
                let Rendered { templates, hooks, .. } = chart.objects_of_release(&release)?;
                inventory
                    .declared
                    .extend(templates.into_iter().chain(hooks).map(|manifest| manifest.header));
                knows_release = true;
            }
            let observer = Observer { session, inventory: &inventory, is_patient: true };
            observer.look(self.workloads.iter_mut().map(|(_, tracked)| tracked)).await?;
            for (key, tracked) in &self.workloads {
                let cause = match &tracked.state {
                    State::Pending(_) | State::Started => continue,
                    State::Refused(reason) | State::Blocked(reason) => {
                        Cause::Never(format!("its Pods do not start: {reason}"))
                    }
                    State::Unknown(reason) => Cause::NotExercised(not_exercised(reason)),
                };
                return Ok(Stop { key: key.clone(), cause });
            }
        }
    }
}
