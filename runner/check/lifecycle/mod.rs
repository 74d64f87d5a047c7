//! `check --lifecycle`: what happens to a release after its first install. Each scenario starts from an empty cluster, so
//! that none depends on what another has done.

mod choice;
mod reapply;
mod render;
mod second;

use std::time::{Duration, SystemTime};

pub(super) use choice::Lifecycle;
use itertools::Itertools;

use super::{Check, install_extra, reason_of};
use crate::{
    host::Instant,
    install::{Installation, Installer, Package},
    judge::{Rule, Skip},
    model::{Place, Scenario},
    results::first_few,
    session::{Failure, NotPassed, RowResult},
};

/// Go gives two keys of a map in the same order seven times in eight, and this often in a row once in a hundred.
const REPEATS_FOR_CHANCE: usize = 35;

/// The notes on a scenario that has passed.
type Outcome = Result<Vec<String>, NotPassed>;

/// One thing that is wrong, and where its object is written.
type Finding = (String, Place);

pub(super) async fn run(
    check: &Check,
    scenario: Scenario,
    installer: &mut Installer<'_>,
) -> Result<RowResult, NotPassed> {
    let (began, package) = (Instant::now(), &check.package);
    for prerequisite in &check.with {
        if let Err(problem) = install_extra(installer, "--with", prerequisite).await {
            return Err(nothing_to_test("it does not install", problem));
        }
    }
    let notes = match scenario {
        Scenario::Reapply => reapply::run(package, installer).await?,
        Scenario::Render => render::run(package, installer).await?,
        Scenario::Second => second::run(package, installer).await?,
        Scenario::Uninstall => uninstall(package, installer).await?,
        Scenario::Test => {
            let installation = first_install(package, installer, "it does not install").await?;
            installer.test(package, &installation).await?
        }
    };
    let note = (!notes.is_empty()).then(|| notes.iter().unique().join("; "));
    Ok(RowResult { note, ..RowResult::new(scenario.to_string(), Ok(()), began.elapsed()) })
}

async fn uninstall(package: &Package, installer: &mut Installer<'_>) -> Outcome {
    let first = first_install(package, installer, "it does not install").await?;
    let mut notes = installer.uninstall(package, &first).await?;
    let mut again = installer.install(package).await?;
    if again.refusal.is_none() {
        installer.check_pods(&mut again.rows).await?;
    }
    require_success(&again, "it cannot be installed again")?;
    let started_before =
        |new: &RowResult| first.rows.iter().any(|old| old.result.name == new.name && !old.result.pods_blocked);
    let blocked = again
        .rows
        .iter()
        .map(|row| &row.result)
        .filter(|new| new.pods_blocked && started_before(new));
    notes.extend(blocked.map(|new| format!("once it is installed again, {}: {}", new.name, new.warnings.join("; "))));
    require_whole(&again).map(|()| notes)
}

/// Installs what a scenario starts from, and lets its Pods start. The input's own rows judge that, so a failure is a skip.
async fn first_install(
    package: &Package,
    installer: &mut Installer<'_>,
    context: &str,
) -> Result<Installation, NotPassed> {
    let mut installation = installer.install(package).await?;
    if installation.first_problem().is_none() {
        installer.check_pods(&mut installation.rows).await?;
    }
    if let Some(problem) = installation.first_problem() {
        return Err(nothing_to_test(context, problem));
    }
    let skip = installation
        .rows
        .is_empty()
        .then(no_objects)
        .or_else(|| installer.skip_for_hooks(&installation));
    skip.map_or(Ok(installation), |skip| Err(NotPassed::Skipped(skip)))
}

/// How often to repeat what must give the same each time.
fn repeats(package: &Package) -> usize {
    if package.may_vary_by_chance() { REPEATS_FOR_CHANCE } else { 1 }
}

fn no_objects() -> Skip {
    Rule::NothingToTest.skip("it has no objects")
}

fn nothing_to_test(context: &str, problem: NotPassed) -> NotPassed {
    match problem {
        NotPassed::Skipped(skip) => NotPassed::Skipped(skip),
        _ => reason_of(problem).map_or_else(NotPassed::Fault, |reason| {
            NotPassed::Skipped(Rule::NothingToTest.skip(reason).context(context))
        }),
    }
}

/// Fails with the first problem of the tool's, after `context`.
fn require_success(installation: &Installation, context: &str) -> Result<(), NotPassed> {
    let Some(mut problem) = installation.first_problem() else { return Ok(()) };
    if let NotPassed::Failed(failure) = &mut problem {
        failure.message.insert_str(0, &format!("{context}: "));
    }
    Err(problem)
}

/// An object that was never stored might have failed the scenario, so the rest do not earn it a pass.
fn require_whole(installation: &Installation) -> Result<(), NotPassed> {
    let mut unstored = installation.rows.iter().filter(|row| row.stored_at.is_none());
    unstored.try_for_each(|row| match &row.result.outcome {
        Err(NotPassed::Skipped(skip)) => Err(NotPassed::Skipped(skip.clone().context(&row.result.name))),
        _ => Ok(()),
    })
}

/// Fails with the first few findings, if there are any.
fn require_none(context: &str, findings: &[Finding]) -> Result<(), NotPassed> {
    let Some((_, place)) = findings.first() else { return Ok(()) };
    let shown = first_few(findings.iter().map(|(text, _)| text), "; ");
    Err(Failure::new(format!("{context}: {shown}")).at(place))
}

/// A template's `now` is mostly cut to seconds, so two runs of helm within one second would look alike.
async fn until_next_second() {
    let fraction = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    tokio::time::sleep(Duration::from_secs(1) - Duration::from_nanos(fraction.into())).await;
}
