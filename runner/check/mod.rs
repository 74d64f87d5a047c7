//! `check`: installs manifests, a kustomization or a chart, or upgrades to it, with a row for each object.

mod custom_resources;
mod difference;
mod entry;
mod expand;
mod flags;
mod last_tag;
mod lifecycle;
mod load;
mod previous;
mod rollout;
mod suites;
mod upgrade;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use entry::CheckEntry;
pub use flags::CheckFlags;
pub use load::{CheckInput, Checks};

use self::previous::Checkout;
use crate::{
    cluster::Tenant,
    install::{Dependency, InstallOptions, Installation, Installer, Package},
    judge::Rule,
    model::{Digest, Fault, Scenario, Version},
    session::{Failure, NotPassed, RowResult, Session},
    suite::{Body, InputDigest, UpgradeRole},
};

/// The row for the input as a whole.
const OWN_ROW: &str = "it installs";

/// One input, which has a cluster to itself.
#[derive(Clone)]
struct Check {
    package: Package,
    with: Vec<Package>,
    stored: Vec<Package>,
    from: Option<EarlierRelease>,
    options: InstallOptions,
    strict: bool,
    declared: bool,
    assumed: Vec<Dependency>,
    /// Set if the input has two checks: a fresh install, and an upgrade from an earlier release.
    is_paired: bool,
    /// Set if other variants have the chart's CI values, so that its default values may well install nothing.
    has_ci_values: bool,
    /// Set if the check is of this, and not of the install itself.
    scenario: Option<Scenario>,
}

#[derive(Clone)]
struct EarlierRelease {
    package: Package,
    label: String,
    checkout: Option<Arc<Checkout>>,
}

#[async_trait]
impl Body for Check {
    async fn run(&self, _: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        session.may_grant_access = false;
        // An input has the cluster to itself, so its tenant needs no random group, which messages would show.
        session.tenant = session.tenant.take().map(|_| Tenant::new("check"));
        // Other people's Pods may be in `default`, for a workload to adopt or a Service to select.
        let stand_in = (session.testbed.capabilities.is_shared()).then(|| session.namespace.name().to_owned());
        let mut installer = Installer::new(session, self.options);
        installer.default_namespace = stand_in.unwrap_or(installer.default_namespace);
        installer.assume_present(&self.assumed);
        let results = match self.scenario {
            Some(scenario) => lifecycle::run(self, scenario, &mut installer).await.map(|row| vec![row]),
            None => {
                let version = installer.session.testbed.version();
                let mut installed = self.install(&mut installer).await;
                if let Ok(installation) = &mut installed {
                    installer.mask_random_names(&self.package, installation).await?;
                }
                installed.map(|installation| self.results(installation, version))
            }
        };
        session.processes.check_alive()?;
        results
    }

    fn runs_commands(&self) -> bool {
        self.packages().any(|package| !package.is_chart())
    }

    fn input_digest(&self) -> Option<InputDigest> {
        let Self {
            package,
            with,
            stored,
            from,
            options,
            strict,
            declared,
            assumed,
            is_paired,
            has_ci_values,
            scenario,
        } = self;
        let InstallOptions { server_side, wait, timeout } = options;
        let digests: Vec<Digest> = self.packages().map(Package::digest).collect::<Option<_>>()?;
        // Messages name the paths. An earlier release may be in a temporary directory, so its label stands for it.
        let paths = [with, stored].map(|packages| Vec::from_iter(packages.iter().map(|package| &package.path)));
        let names = (&package.path, paths, from.as_ref().map(|from| &from.label));
        let flags = (server_side, wait, timeout.0, strict, declared, assumed);
        Some(InputDigest::of((digests, names, flags, is_paired, has_ci_values, scenario)))
    }

    fn checked_path(&self) -> Option<&Path> {
        Some(&self.package.path)
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        let is_fresh = self.scenario.is_some() || (self.is_paired && self.from.is_none());
        if is_fresh { UpgradeRole::After } else { UpgradeRole::Drives }
    }

    fn shares_known_failures(&self) -> bool {
        self.is_paired
    }
}

impl Check {
    fn packages(&self) -> impl Iterator<Item = &Package> {
        let extras = self.with.iter().chain(&self.stored);
        extras.chain(self.from.as_ref().map(|from| &from.package)).chain([&self.package])
    }

    async fn install(&self, installer: &mut Installer<'_>) -> Result<Installation, NotPassed> {
        for package in &self.with {
            let Err(problem) = install_extra(installer, "--with", package).await else { continue };
            // On a version that the chart does not declare, nothing else matters.
            if self.declared && self.package.is_chart() && matches!(problem, NotPassed::Failed(_)) {
                let installation = installer.install(&self.package).await?;
                if installation.unmet_range.is_some() {
                    return Ok(installation);
                }
            }
            return Err(problem);
        }
        if let Some(earlier) = &self.from {
            return upgrade::from_earlier_release(self, earlier, installer).await;
        }
        if installer.session.testbed.has_upgrade_ahead() {
            return Ok(upgrade::same_release(&self.package, installer).await?);
        }
        let mut installation = installer.install(&self.package).await?;
        installer.run_stages(&mut installation).await?;
        Ok(installation)
    }

    fn results(&self, mut installation: Installation, version: Version) -> Vec<RowResult> {
        for row in &mut installation.rows {
            let lacks_crd = row.lacks_crd;
            if let Some(failure) = row.failure().filter(|_| lacks_crd) {
                failure.message += "; if its CRD comes from elsewhere, install that first with --with PATH";
            }
            if self.strict && row.result.outcome.is_ok() && !row.result.warnings.is_empty() {
                let warnings = std::mem::take(&mut row.result.warnings);
                row.fail(Failure::new(format!("--strict: {}", warnings.join("; "))));
            }
        }
        let refusal = installation.rendering.as_mut().and_then(|row| row.outcome.as_mut().err());
        if let (Some(NotPassed::Failed(failure)), Some(range)) = (refusal, &installation.unmet_range)
            && version.is_prerelease()
            && !range.contains("-0")
        {
            failure
                .hints
                .push("helm lets a pre-release meet only a range whose bounds end in `-0`".into());
        }
        let is_explained = installation.refusal.as_ref().is_none_or(|refusal| refusal.is_explained);
        let (outcome, incidental) = match (installation.first_problem(), self.nothing_installed(&installation)) {
            (None, Some(skipped)) => (Err(skipped), false),
            (problem, _) => (problem.map_or(Ok(()), Err), is_explained),
        };
        let own = RowResult { incidental, ..RowResult::new(OWN_ROW, outcome, Duration::ZERO) };
        let rows = installation.rows.into_iter().map(|row| row.result);
        let range = installation.unmet_range.filter(|_| self.declared);
        let known_failure = range.map(|range| format!("the chart declares kubeVersion {range}"));
        let all = installation.rendering.into_iter().chain(rows).chain([own]);
        all.map(|result| RowResult { known_failure: known_failure.clone(), ..result }).collect()
    }

    fn nothing_installed(&self, Installation { rows, .. }: &Installation) -> Option<NotPassed> {
        let skip = match rows.first().map(|row| &row.result.outcome) {
            _ if rows.iter().any(|row| row.result.outcome.is_ok()) => return None,
            Some(Err(NotPassed::Skipped(first))) => first.clone().context("every object was skipped, the first thus"),
            _ if self.has_ci_values => Rule::NothingToTest.skip("with its own values it has no objects"),
            _ => Rule::EmptyInput.skip("it has no objects; if values switch them on, pass those"),
        };
        Some(NotPassed::Skipped(skip))
    }
}

/// Installs a package of `--with` or `--stored`, as `flag` says.
async fn install_extra(
    installer: &mut Installer<'_>,
    flag: &str,
    package: &Package,
) -> Result<Installation, NotPassed> {
    // What a tenant needs beforehand, such as CRDs, comes from the cluster's admin.
    let tenant = installer.session.tenant.take();
    let installation = installer.install(package).await;
    installer.session.tenant = tenant;
    let installation = installation?;
    match installation.first_problem() {
        Some(NotPassed::Failed(mut failure)) => {
            failure.message.insert_str(0, &format!("{flag} {}: ", package.path.display()));
            return Err(NotPassed::Failed(failure));
        }
        Some(NotPassed::Skipped(_)) | None => {}
        Some(fault) => return Err(fault),
    }
    if installer.session.testbed.capabilities.runs_backends() {
        // The package's webhooks and operators must be up.
        installer.let_pods_start(&installation, true).await?;
    }
    Ok(installation)
}

/// Why something that is not under test did not install.
fn reason_of(problem: NotPassed) -> Result<String, Fault> {
    match problem {
        NotPassed::Failed(failure) => Ok(failure.message),
        NotPassed::Skipped(skip) => Ok(skip.reason),
        NotPassed::Fault(fault) => Err(fault),
    }
}
