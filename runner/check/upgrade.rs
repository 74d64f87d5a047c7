//! `check --from` and `--upgrade`: installs one release, upgrades the cluster under it if the column says so, and then
//! upgrades the release.

use std::collections::BTreeMap;

use super::{
    Check, EarlierRelease,
    custom_resources::StoredResources,
    install_extra,
    previous::shown,
    reason_of,
    rollout::{self, PodTemplates, RollingWorkload},
};
use crate::{
    api::Request,
    install::{Content, Installation, Installer, Package, Row, check_accepted},
    judge::Rule,
    model::Fault,
    session::{Failure, NotPassed, Testbed},
};

pub(super) async fn from_earlier_release(
    check: &Check,
    earlier: &EarlierRelease,
    installer: &mut Installer<'_>,
) -> Result<Installation, NotPassed> {
    // The earlier release is not under test.
    let waits = std::mem::take(&mut installer.options.wait);
    let mut before = installer.install(&earlier.package).await?;
    let checkout = earlier.checkout.as_deref();
    if let Some(problem) = before.first_problem() {
        let (label, version) = (&earlier.label, installer.session.testbed.version());
        let reason = reason_of(problem)?;
        let reason = format!("{label} does not install on {version}, so there is nothing to upgrade: {reason}");
        return Err(NotPassed::Skipped(Rule::NothingToTest.skip(shown(checkout, &reason))));
    }
    installer.let_pods_start(&before, false).await?;
    for package in &check.stored {
        before.rows.extend(install_extra(installer, "--stored", package).await?.rows);
    }
    for row in &mut before.rows {
        row.result.warnings.clear();
        (row.result.note, row.result.pods_blocked) = (None, false);
        row.manifest.place.file = shown(checkout, &row.manifest.place.file).into();
    }
    upgrade_cluster(&installer.session.testbed, &mut before.rows).await?;

    let api = installer.session.api().clone();
    let templates = PodTemplates::read(&api, &before.rows).await?;
    let resources = StoredResources::read(installer, &before.rows).await?;
    installer.options.wait = waits;
    let mut after = installer.upgrade(&check.package, &before).await?;
    installer.run_stages(&mut after).await?;
    for row in &mut after.rows {
        templates.restart_of(&api, row).await?.inspect(|restart| row.note(restart));
    }
    resources.verify(installer, &mut after.rows).await?;
    before.rows.retain(|row| row.result.has_failed());
    Ok(combined(before, after))
}

pub(super) async fn same_release(package: &Package, installer: &mut Installer<'_>) -> Result<Installation, Fault> {
    let testbed = installer.session.testbed.clone();
    let mut before = installer.install(package).await?;
    installer.run_stages(&mut before).await?;
    let refusal = before.refusal.iter_mut().map(|refusal| &mut refusal.outcome);
    let results = before.rendering.iter_mut().chain(before.rows.iter_mut().map(|row| &mut row.result));
    for problem in results.filter_map(|one| one.outcome.as_mut().err()).chain(refusal) {
        if let NotPassed::Failed(failure) = problem {
            failure.message += &format!(" (on {}, before the upgrade)", testbed.version());
        }
    }
    if before.refusal.is_some() {
        return Ok(before);
    }
    if package.is_chart() {
        upgrade_cluster(&testbed, &mut before.rows).await?;
        let mut after = installer.upgrade(package, &before).await?;
        installer.run_stages(&mut after).await?;
        return Ok(combined(before, after));
    }

    // Some objects cannot be applied twice on any version.
    let mut once_only = apply_again(installer, package, &before.rows).await?;
    once_only.retain(|_, row| row.result.has_failed());
    upgrade_cluster(&testbed, &mut before.rows).await?;
    for row in before.rows.iter_mut().filter(|row| row.result.outcome.is_ok()) {
        let Some(path) = &row.stored_at else { continue };
        let read = installer.session.api().call(Request::get(path)).await?;
        check_accepted("it can no longer be read: ", &row.manifest.header, &read)
            .or_else(|error| row.conclude(error))?;
    }
    for (index, mut again) in apply_again(installer, package, &before.rows).await? {
        let Some(row) = before.rows.get_mut(index) else { continue };
        match again.failure() {
            Some(_) if once_only.contains_key(&index) => {
                row.note("it cannot be applied a second time, before the upgrade or after")
            }
            Some(failure) => {
                failure.message.insert_str(0, "it can no longer be applied: ");
                row.result.outcome = again.result.outcome;
            }
            None => again.result.warnings.into_iter().for_each(|warning| row.warn(warning)),
        }
    }
    Ok(before)
}

/// Applies the rows that have a name and no failure. Returns a new row for each, by its index.
pub(super) async fn apply_again(
    installer: &mut Installer<'_>,
    package: &Package,
    rows: &[Row],
) -> Result<BTreeMap<usize, Row>, Fault> {
    let can_reapply = |(_, row): &(usize, &Row)| row.result.outcome.is_ok() && row.manifest.header.name().is_some();
    let chosen = rows.iter().enumerate().filter(can_reapply);
    let (indices, manifests): (Vec<_>, Vec<_>) = chosen.map(|(index, row)| (index, row.manifest.clone())).unzip();
    let package = Package { content: Content::Manifests(manifests.into()), ..package.clone() };
    Ok(indices.into_iter().zip(installer.install(&package).await?.rows).collect())
}

/// Takes the cluster along its column's path, and fails each workload whose Pods would restart on the way.
async fn upgrade_cluster(testbed: &Testbed, rows: &mut [Row]) -> Result<(), Fault> {
    if !testbed.has_upgrade_ahead() {
        return Ok(());
    }
    let mut workloads: Vec<(RollingWorkload, &mut Row)> =
        rows.iter_mut().filter_map(|row| Some((RollingWorkload::of(row)?, row))).collect();
    if !testbed.capabilities.has_controllers() {
        for (_, row) in workloads {
            row.note("with no controllers, whether it would roll is not known");
        }
        return testbed.upgrade().await;
    }
    look_for_rollouts(testbed, &mut workloads).await?;
    while testbed.has_upgrade_ahead() {
        testbed.upgrade_once().await?;
        look_for_rollouts(testbed, &mut workloads).await?;
    }
    for (_, row) in workloads.iter_mut().filter(|(workload, _)| workload.revision.is_none()) {
        row.note("its controller made no revision, so whether it would roll is not known");
    }
    Ok(())
}

async fn look_for_rollouts(testbed: &Testbed, workloads: &mut [(RollingWorkload, &mut Row)]) -> Result<(), Fault> {
    rollout::until_synced(testbed.api(), workloads.iter().map(|(workload, _)| workload).collect()).await?;
    for (workload, row) in workloads {
        if let (Some(earlier), Some(now)) = (workload.replaced_revision(testbed.api()).await?, &workload.revision)
            && row.result.outcome.is_ok()
        {
            let version = testbed.version();
            row.fail(Failure::new(format!(
                "its Pods would restart: on {version} its controller replaces the revision {earlier} with {now}"
            )));
        }
    }
    Ok(())
}

/// A row fails if it failed before or after the upgrade. A row that only `before` has is kept.
fn combined(before: Installation, mut after: Installation) -> Installation {
    for old in before.rows {
        match after.rows.iter_mut().find(|row| row.result.name == old.result.name) {
            None => after.rows.push(old),
            Some(row) if old.result.has_failed() => *row = old,
            Some(row) => old.result.warnings.into_iter().for_each(|warning| row.warn(warning)),
        }
    }
    after
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Document, Manifest};

    /// Each row warns `when`, and fails with that message if its name is among `failed`.
    fn installation(when: &str, names: &str, failed: &str) -> Installation {
        let manifests = Manifest::all_in(&Document::new("a", "{apiVersion: v1, kind: Pod}")).unwrap();
        let row = |name: char| {
            let mut row = Row::new(name.into(), manifests[0].clone(), "default".into());
            row.warn(when.to_owned());
            if failed.contains(name) {
                row.fail(Failure::new(when));
            }
            row
        };
        Installation { rows: names.chars().map(row).collect(), ..Installation::default() }
    }

    #[test]
    fn a_row_keeps_its_first_failure_and_else_the_warnings_of_both_times() {
        let rows = combined(installation("before", "abcde", "bde"), installation("after", "abcdf", "cd")).rows;
        let summary = |mut row: Row| {
            let failure = row.failure().map_or("never".to_owned(), |failure| failure.message.clone());
            format!("{} fails {failure}, warns {}", row.result.name, row.result.warnings.join("+"))
        };
        let expected = [
            "a fails never, warns after+before",
            "b fails before, warns before",
            "c fails after, warns after+before",
            "d fails before, warns before",
            "f fails never, warns after",
            "e fails before, warns before",
        ];
        assert_eq!(Vec::from_iter(rows.into_iter().map(summary)), expected);
    }
}
