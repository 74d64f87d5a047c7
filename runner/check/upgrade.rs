//! `check --from` and `--upgrade`: installs one release, upgrades the cluster under it if the column says so, and then
//! upgrades the release.

use super::{
    Check, Origin,
    custom_resources::StoredResources,
    install_companion,
    rollout::{self, Templates, Workload},
};
use crate::{
    api::Request,
    install::{Content, Installation, Installer, Package, Row, check_accepted},
    judge::Rule,
    model::Fault,
    session::{Failure, NotPassed, StepError, Testbed},
};

pub(super) async fn install_and_upgrade(
    check: &Check,
    installer: &mut Installer<'_>,
) -> Result<Installation, NotPassed> {
    match &check.from {
        Some(origin) => from_earlier_release(check, origin, installer).await,
        None => Ok(same_release(&check.package, installer).await?),
    }
}

async fn from_earlier_release(
    check: &Check,
    origin: &Origin,
    installer: &mut Installer<'_>,
) -> Result<Installation, NotPassed> {
    // The earlier release is not on trial.
    let waits = std::mem::take(&mut installer.options.wait);
    let mut before = installer.install(&origin.package).await?;
    let reason = match before.shortfall() {
        None => None,
        Some(NotPassed::Failed(failure)) => Some(failure.message),
        Some(NotPassed::Skipped(skip)) => Some(skip.reason),
        Some(fault) => return Err(fault),
    };
    if let Some(reason) = reason {
        let version = installer.session.testbed.version();
        return Err(NotPassed::Skipped(Rule::NothingToTest.skip(origin.shown(&format!(
            "{} does not install on {version}, so there is nothing to upgrade: {reason}",
            origin.label
        )))));
    }
    installer.let_pods_start(&before, false).await?;
    for package in &check.stored {
        before.rows.extend(install_companion(installer, "--stored", package).await?.rows);
    }
    for row in &mut before.rows {
        row.finding.warnings.clear();
        (row.finding.note, row.finding.pods_blocked) = (None, false);
        row.manifest.place.file = origin.shown(&row.manifest.place.file).into();
    }
    upgrade_cluster(&installer.session.testbed, &mut before.rows).await?;

    let api = installer.session.api().clone();
    let templates = Templates::read(&api, &before.rows).await?;
    let resources = StoredResources::read(installer, &before.rows).await?;
    installer.options.wait = waits;
    let mut after = installer.upgrade(&check.package, &before).await?;
    installer.examine(&mut after).await?;
    templates.note_restarts(&api, &mut after.rows).await?;
    resources.verify(installer, &mut after.rows).await?;
    before.rows.retain(|row| row.finding.has_failed());
    Ok(combined(before, after))
}

async fn same_release(package: &Package, installer: &mut Installer<'_>) -> Result<Installation, Fault> {
    let testbed = installer.session.testbed.clone();
    let mut before = installer.install(package).await?;
    installer.examine(&mut before).await?;
    let refusal = before.refusal.iter_mut().map(|refusal| &mut refusal.stopped);
    let findings = before.rendering.iter_mut().chain(before.rows.iter_mut().map(|row| &mut row.finding));
    for stopped in findings.filter_map(|finding| finding.outcome.as_mut().err()).chain(refusal) {
        if let NotPassed::Failed(failure) = stopped {
            failure.message += &format!(" (on {}, before the upgrade)", testbed.version());
        }
    }
    if before.refusal.is_some() {
        return Ok(before);
    }
    if package.is_chart() {
        upgrade_cluster(&testbed, &mut before.rows).await?;
        let mut after = installer.upgrade(package, &before).await?;
        installer.examine(&mut after).await?;
        return Ok(combined(before, after));
    }

    // Some objects cannot be applied twice on any version.
    let twice = apply_again(installer, package, &before.rows).await?;
    let once_only: Vec<usize> = twice
        .iter()
        .filter(|(_, row)| row.finding.has_failed())
        .map(|(index, _)| *index)
        .collect();
    upgrade_cluster(&testbed, &mut before.rows).await?;
    for row in before.rows.iter_mut().filter(|row| row.finding.outcome.is_ok()) {
        let Some(stored) = &row.stored else { continue };
        let read = installer.session.api().call(Request::get(&stored.path)).await?;
        match check_accepted("it can no longer be read: ", &row.manifest.header, &read) {
            Ok(()) | Err(StepError::TimedOut) => {}
            Err(StepError::Failed(failure)) => row.fail(failure),
            Err(StepError::Skipped(reason)) => row.skip(reason),
            Err(StepError::Fault(fault)) => return Err(fault),
        }
    }
    for (index, mut again) in apply_again(installer, package, &before.rows).await? {
        let Some(row) = before.rows.get_mut(index) else { continue };
        match again.failure() {
            Some(_) if once_only.contains(&index) => {
                row.note("it cannot be applied a second time, before the upgrade or after")
            }
            Some(failure) => {
                failure.message.insert_str(0, "it can no longer be applied: ");
                row.finding.outcome = again.finding.outcome;
            }
            None => again.finding.warnings.into_iter().for_each(|warning| row.warn(warning)),
        }
    }
    Ok(before)
}

/// Applies the rows that have a name and no failure. Gives a new row for each, with its index.
async fn apply_again(
    installer: &mut Installer<'_>,
    package: &Package,
    rows: &[Row],
) -> Result<Vec<(usize, Row)>, Fault> {
    let is_due = |(_, row): &(usize, &Row)| row.finding.outcome.is_ok() && row.manifest.header.name().is_some();
    let (indices, manifests): (Vec<usize>, Vec<_>) = rows
        .iter()
        .enumerate()
        .filter(is_due)
        .map(|(index, row)| (index, row.manifest.clone()))
        .unzip();
    let again = installer
        .install(&Package { content: Content::Manifests(manifests.into()), ..package.clone() })
        .await?;
    Ok(indices.into_iter().zip(again.rows).collect())
}

/// Takes the cluster along its column's path, and fails each workload whose Pods would restart on the way.
async fn upgrade_cluster(testbed: &Testbed, rows: &mut [Row]) -> Result<(), Fault> {
    if !testbed.has_upgrade_ahead() {
        return Ok(());
    }
    let mut workloads: Vec<(Workload, &mut Row)> =
        rows.iter_mut().filter_map(|row| Some((Workload::of(row)?, row))).collect();
    if !testbed.capabilities.has_controllers() {
        workloads
            .iter_mut()
            .for_each(|(_, row)| row.note("with no controllers, whether it would roll is not known"));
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

async fn look_for_rollouts(testbed: &Testbed, workloads: &mut [(Workload, &mut Row)]) -> Result<(), Fault> {
    rollout::until_synced(testbed.api(), workloads.iter().map(|(workload, _)| workload).collect()).await?;
    for (workload, row) in workloads {
        if let (Some(earlier), Some(now)) = (workload.replaced_revision(testbed.api()).await?, &workload.revision)
            && row.finding.outcome.is_ok()
        {
            let version = testbed.version();
            row.fail(Failure::new(format!(
                "its Pods would restart: on {version} its controller replaces the revision {earlier} with {now}"
            )));
        }
    }
    Ok(())
}

/// A row fails if it did at either time. One that only `before` has stays.
fn combined(before: Installation, mut after: Installation) -> Installation {
    for old in before.rows {
        match after.rows.iter_mut().find(|row| row.finding.name == old.finding.name) {
            None => after.rows.push(old),
            Some(row) if old.finding.has_failed() => *row = old,
            Some(row) => old.finding.warnings.into_iter().for_each(|warning| row.warn(warning)),
        }
    }
    after
}

impl Origin {
    fn shown(&self, text: &str) -> String {
        self.checkout.as_ref().map_or_else(|| text.to_owned(), |checkout| checkout.shown(text))
    }
}
