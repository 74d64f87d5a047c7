//! `second`: two releases of one chart, in two namespaces.
//!
//! The twin goes first. A chart that only works under its own name or namespace then fails alone, which is no collision.

use super::{Finding, Outcome, first_install, require_none, require_success, require_whole};
use crate::{
    install::{Installation, Installer, Package, Row},
    model::Fault,
};

const COLLIDES: &str = "a second release collides with the first";

pub(super) async fn run(package: &Package, installer: &mut Installer<'_>) -> Outcome {
    let twin = installer.twin_of(package)?;
    let first = first_install(&twin, installer, "it does not install under another name and namespace").await?;
    let stuck_alone = unschedulable(installer, &first).await?;
    let mut second = installer.install(package).await?;
    if second.refusal.is_some() {
        let mut shared = Vec::new();
        for row in second.rows.iter().filter(|row| row.is_template) {
            let is_namesake = |other: &&Row| other.result.name == row.result.name;
            let Some(path) = first.rows.iter().find(is_namesake).and_then(|other| other.stored_at.as_ref()) else {
                continue;
            };
            if installer.path_of(row).await? == *path {
                shared.push((row.result.name.clone(), row.manifest.place.clone()));
            }
        }
        require_none(&format!("{COLLIDES}, since metadata.name is the same in both"), &shared)?;
    }
    require_success(&second, COLLIDES)?;
    installer.check_pods(&mut second.rows).await?;
    require_success(&second, COLLIDES)?;
    let mut stuck = unschedulable(installer, &second).await?;
    for (alone, _) in stuck_alone {
        let is_twin = |(row, _): &(&Row, _)| origin(row) == origin(alone);
        if let Some(at) = stuck.iter().position(is_twin) {
            stuck.remove(at);
        }
    }
    // A DaemonSet finds no other node on any cluster. Other Pods may, where there are more.
    let (stuck, crowded): (Vec<_>, Vec<_>) =
        stuck.into_iter().partition(|(row, _)| row.manifest.header.kind() == "DaemonSet");
    require_none(COLLIDES, &Vec::from_iter(stuck.into_iter().map(finding)))?;
    require_whole(&first)?;
    require_whole(&second)?;
    Ok(crowded
        .into_iter()
        .map(|one| format!("beside another release, {}", finding(one).0))
        .collect())
}

/// The workloads that have a Pod with no node, each with the scheduler's reason.
async fn unschedulable<'a>(
    installer: &Installer<'_>,
    release: &'a Installation,
) -> Result<Vec<(&'a Row, String)>, Fault> {
    let mut found = Vec::new();
    for row in release.rows.iter().filter(|row| row.result.pods_blocked) {
        found.extend(installer.why_unschedulable(row).await?.map(|reason| (row, reason)));
    }
    Ok(found)
}

/// What an object has in common with its twin, whose name may differ.
fn origin(row: &Row) -> (&str, &str) {
    (row.manifest.header.kind(), &row.manifest.place.file)
}

fn finding((row, reason): (&Row, String)) -> Finding {
    (format!("{}: its Pods get no node: {reason}", row.result.name), row.manifest.place.clone())
}
