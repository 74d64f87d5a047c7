//! Watches what a running helm waits for, to end a wait that can never succeed.

use std::time::Duration;

use super::{Chart, HelmVerb, render::Rendered, run::Ending};
use crate::{
    install::{
        Installer,
        not_exercised::not_exercised,
        pods::{PodGoal, PodObserver, PodsState, TrackedWorkload},
        relay::{Answer, LoggedWrite, ObjectKey, Relay},
    },
    model::{Fault, Object},
};

const PAUSE: Duration = Duration::from_millis(200);

/// Returns only if helm must be stopped. Adds what helm waits for to `workloads`: its hooks, or with `waits_for_all` every
/// workload.
pub(super) async fn watch(
    installer: &Installer<'_>,
    chart: &Chart,
    verb: HelmVerb,
    relay: &Relay<'_>,
    waits_for_all: bool,
    workloads: &mut Vec<(ObjectKey, TrackedWorkload)>,
) -> Result<Ending, Fault> {
    let session = &*installer.session;
    let mut inventory = installer.inventory.clone();
    let mut seen = 0;
    let mut knows_release = false;
    loop {
        tokio::time::sleep(PAUSE).await;
        let writes: Vec<LoggedWrite> = relay.log.lock().writes.iter().skip(seen).cloned().collect();
        seen += writes.len();
        for LoggedWrite { key, answer, is_hook, precedes_release, .. } in writes {
            let response = match answer {
                Answer::Faked(reason) if is_hook => return Ok(Ending::NotExercised(key, reason)),
                Answer::Server(call) if call.response.is_success() => call.response,
                Answer::Faked(_) | Answer::Server(_) => continue,
            };
            let Ok(object) = Object::try_from(response.body()) else { continue };
            if object.is_crd() {
                // helm gives up on a conflict of names by itself.
                if precedes_release
                    && let Some(unserved) = session.api().until_served(&response, None).await?
                    && unserved.has_invalid_ca
                {
                    return Ok(Ending::Stuck(key, format!("it will not be served: {}", unserved.reason)));
                }
                continue;
            }
            inventory.add_stored(&object);
            let goal = match object.kind() {
                "Job" | "Pod" if is_hook => PodGoal::Finished,
                _ if waits_for_all && object.is_workload() => PodGoal::Ready,
                _ => continue,
            };
            let path = session.api().locate(&object, "").await?.item(object.name().unwrap_or_default());
            workloads.push((key, TrackedWorkload::new(path, &object, "", goal)));
        }
        let release = relay.log.lock().release.clone().filter(|_| !knows_release && !workloads.is_empty());
        if let Some(release) = release {
            let Rendered { templates, hooks, .. } = chart.objects_of_release(&release)?;
            inventory.declared.extend(templates.into_iter().chain(hooks).map(|one| one.header));
            knows_release = true;
        }
        let observer = PodObserver { session, inventory: &inventory, keeps_waiting: true };
        observer.refresh(workloads.iter_mut().map(|(_, tracked)| tracked).collect()).await?;
        for (key, tracked) in workloads.iter() {
            match &tracked.state {
                PodsState::Pending(_) | PodsState::Started => {}
                PodsState::Blocked(reason) if verb == HelmVerb::Test => {
                    return Ok(Ending::Stuck(key.clone(), reason.clone()));
                }
                PodsState::Refused(reason) | PodsState::Blocked(reason) => {
                    let reason = format!("its Pods do not start: {reason}");
                    return Ok(Ending::Stuck(key.clone(), reason));
                }
                PodsState::Unknown(reason) => return Ok(Ending::NotExercised(key.clone(), not_exercised(reason))),
            }
        }
    }
}
