//! `check`: installs manifests, a kustomization or a chart, or upgrades to it, with a row for each object.

mod custom_resources;
mod entry;
mod expand;
mod flags;
mod load;
mod previous;
mod rollout;
mod upgrade;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use entry::CheckEntry;
pub use flags::CheckFlags;
pub use load::{CheckInput, Checks};

use self::previous::Checkout;
use crate::{
    install::{Dependency, Installation, Installer, Options, Package},
    judge::Rule,
    model::Digest,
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
    from: Option<Origin>,
    options: Options,
    strict: bool,
    declared: bool,
    assumed: Vec<Dependency>,
    /// Set if the input has two checks: a fresh install, and an upgrade from an earlier release.
    has_twin: bool,
    /// Set if other runs have the chart's CI values, so that its own may well install nothing.
    has_variants: bool,
}

/// The release to upgrade from.
#[derive(Clone)]
struct Origin {
    package: Package,
    label: String,
    checkout: Option<Arc<Checkout>>,
}

#[async_trait]
impl Body for Check {
    async fn run(&self, _: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        session.may_grant_access = false;
        // Other people's Pods may be in `default`, for a workload to adopt or a Service to select.
        let stand_in = (session.testbed.capabilities.is_shared()).then(|| session.namespace.name().to_owned());
        let mut installer = Installer::new(session, self.options);
        installer.default_namespace = stand_in.unwrap_or(installer.default_namespace);
        installer.assume_present(&self.assumed);
        let installation = self.install(&mut installer).await;
        session.processes.check_alive()?;
        installation.map(|installation| self.findings(installation))
    }

    fn runs_commands(&self) -> bool {
        self.packages().any(|package| !package.is_chart())
    }

    fn input_digest(&self) -> Option<InputDigest> {
        let Self { package, with, stored, from, options, strict, declared, assumed, has_twin, has_variants } = self;
        let Options { server_side, wait, timeout } = options;
        let digests: Vec<Digest> = self.packages().map(Package::digest).collect::<Option<_>>()?;
        // Messages name them. An earlier release may be in a temporary directory, so its label stands for it.
        let paths = [with, stored].map(|packages| Vec::from_iter(packages.iter().map(|package| &package.path)));
        let names = (&package.path, paths, from.as_ref().map(|from| &from.label));
        Some(InputDigest::of((
            digests,
            names,
            server_side,
            wait,
            timeout.0,
            strict,
            declared,
            assumed,
            has_twin,
            has_variants,
        )))
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        if self.has_twin && self.from.is_none() { UpgradeRole::After } else { UpgradeRole::Drives }
    }

    fn shares_marks(&self) -> bool {
        self.has_twin
    }
}

impl Check {
    fn packages(&self) -> impl Iterator<Item = &Package> {
        let companions = self.with.iter().chain(&self.stored);
        companions.chain(self.from.as_ref().map(|from| &from.package)).chain([&self.package])
    }

    async fn install(&self, installer: &mut Installer<'_>) -> Result<Installation, NotPassed> {
        for package in &self.with {
            let Err(stopped) = install_companion(installer, "--with", package).await else { continue };
            // On a version that the chart does not declare, nothing else matters.
            if self.declared && self.package.is_chart() && matches!(stopped, NotPassed::Failed(_)) {
                let installation = installer.install(&self.package).await?;
                if installation.unmet_range.is_some() {
                    return Ok(installation);
                }
            }
            return Err(stopped);
        }
        if self.from.is_some() || installer.session.testbed.has_upgrade_ahead() {
            return upgrade::install_and_upgrade(self, installer).await;
        }
        let mut installation = installer.install(&self.package).await?;
        installer.examine(&mut installation).await?;
        Ok(installation)
    }

    fn findings(&self, mut installation: Installation) -> Vec<RowResult> {
        for row in &mut installation.rows {
            let lacks_crd = row.lacks_crd;
            if let Some(failure) = row.failure().filter(|_| lacks_crd) {
                failure.message += "; if its CRD comes from elsewhere, install that first with --with PATH";
            }
            if self.strict && row.finding.outcome.is_ok() && !row.finding.warnings.is_empty() {
                let warnings = std::mem::take(&mut row.finding.warnings);
                row.fail(Failure::new(format!("--strict: {}", warnings.join("; "))));
            }
        }
        let (outcome, incidental) = match (installation.shortfall(), self.nothing_installed(&installation)) {
            (None, Some(skipped)) => (Err(skipped), false),
            (shortfall, _) => {
                (shortfall.map_or(Ok(()), Err), installation.refusal.is_none_or(|refusal| refusal.is_explained))
            }
        };
        let own = RowResult { incidental, ..RowResult::new(OWN_ROW, outcome, Duration::ZERO) };
        let rows = installation.rows.into_iter().map(|row| row.finding);
        let mut findings: Vec<RowResult> = installation.rendering.into_iter().chain(rows).chain([own]).collect();
        let range = installation.unmet_range.filter(|_| self.declared);
        for finding in &mut findings {
            finding.known_failure = range.as_ref().map(|range| format!("the chart declares kubeVersion {range}"));
        }
        findings
    }

    fn nothing_installed(&self, Installation { rows, .. }: &Installation) -> Option<NotPassed> {
        let skip = match rows.first().map(|row| &row.finding.outcome) {
            _ if rows.iter().any(|row| row.finding.outcome.is_ok()) => return None,
            Some(Err(NotPassed::Skipped(first))) => first.clone().context("every object was skipped, the first thus"),
            _ if self.has_variants => Rule::NothingToTest.skip("with its own values it has no objects"),
            _ => Rule::EmptyInput.skip("it has no objects; if values switch them on, pass those"),
        };
        Some(NotPassed::Skipped(skip))
    }
}

/// For what `flag` names.
async fn install_companion(
    installer: &mut Installer<'_>,
    flag: &str,
    package: &Package,
) -> Result<Installation, NotPassed> {
    let installation = installer.install(package).await?;
    match installation.shortfall() {
        Some(NotPassed::Failed(mut failure)) => {
            failure.message.insert_str(0, &format!("{flag} {}: ", package.path.display()));
            return Err(NotPassed::Failed(failure));
        }
        Some(NotPassed::Skipped(_)) | None => {}
        Some(fault) => return Err(fault),
    }
    if installer.session.testbed.capabilities.runs_backends() {
        // Its webhooks and operators must be up.
        installer.let_pods_start(&installation, true).await?;
    }
    Ok(installation)
}
