//! `second`: two releases of one chart, in two namespaces.
//!
//! The twin goes first. A chart that only works under its own name or namespace then fails alone, which is no collision.

use super::{Finding, Outcome, first_install, require_none, require_success, require_whole};
use crate::install::{Installation, Installer, Package, Row};

const COLLIDES: &str = "a second release collides with the first";

pub(super) async fn run(package: &Package, installer: &mut Installer<'_>) -> Outcome {
    let twin = installer.twin_of(package)?;
    let first = first_install(&twin, installer, "it does not install under another name and namespace").await?;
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
    installer.check_pod_startup(&mut second.rows).await?;
    require_success(&second, COLLIDES)?;
    // A DaemonSet finds no other node on any cluster. Other Pods may, where there are more.
    let (stuck, crowded): (Vec<_>, Vec<_>) =
        newly_blocked(&first, &second).partition(|(row, _)| row.manifest.header.kind() == "DaemonSet");
    require_none(COLLIDES, &Vec::from_iter(stuck.into_iter().map(|(row, why)| finding(row, why))))?;
    require_whole(&first)?;
    require_whole(&second)?;
    Ok(crowded
        .into_iter()
        .map(|(row, why)| format!("beside another release, {}", finding(row, why).0))
        .collect())
}

/// The workloads whose Pods start in the first release and not in the second, each with the reason.
fn newly_blocked<'a>(first: &'a Installation, second: &'a Installation) -> impl Iterator<Item = (&'a Row, &'a str)> {
    let is_blocked_alone = |row: &Row| {
        first
            .rows
            .iter()
            .any(|other| other.result.pods_blocked && other.manifest.place.file == row.manifest.place.file)
    };
    let blocked = second.rows.iter().filter(move |row| row.result.pods_blocked && !is_blocked_alone(row));
    blocked.filter_map(|row| Some((row, row.result.warnings.last()?.as_str())))
}

fn finding(row: &Row, what: &str) -> Finding {
    (format!("{}: {what}", row.result.name), row.manifest.place.clone())
}
