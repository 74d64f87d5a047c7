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
    install::{Installation, Installer, OUTSIDE_KUBE_VERSION, Options, Package},
    model::Digest,
    session::{Finding, Miss, Session, Stopped},
    suite::{Body, Recipe, UpgradeRole},
};

/// The row for the input as a whole.
const OWN_ROW: &str = "it installs";

/// One input, which has a cluster to itself.
struct Check {
    package: Package,
    with: Vec<Package>,
    stored: Vec<Package>,
    from: Option<Origin>,
    options: Options,
    strict: bool,
    declared: bool,
}

/// The release to upgrade from.
struct Origin {
    package: Package,
    label: String,
    checkout: Option<Arc<Checkout>>,
}

#[async_trait]
impl Body for Check {
    async fn run(&self, _: &str, session: &mut Session) -> Result<Vec<Finding>, Stopped> {
        session.may_grant_access = false;
        // Other people's Pods may be in `default`, for a workload to adopt or a Service to select.
        let stand_in = (!session.testbed.cluster.is_disposable()).then(|| session.namespace.name().to_owned());
        let mut installer = Installer::new(session, self.options);
        installer.default_namespace = stand_in.unwrap_or(installer.default_namespace);
        let installation = self.install(&mut installer).await;
        session.processes.check_alive()?;
        installation.map(|installation| self.findings(installation))
    }

    fn runs_commands(&self) -> bool {
        self.packages().any(|package| !package.is_chart())
    }

    fn recipe(&self) -> Option<Recipe> {
        let Self { package, with, stored, from, options, strict, declared } = self;
        let Options { server_side, wait, timeout } = options;
        let digests: Vec<Digest> = self.packages().map(Package::digest).collect::<Option<_>>()?;
        // Messages name them. An earlier release may be in a temporary directory, so its label stands for it.
        let paths = [with, stored].map(|packages| Vec::from_iter(packages.iter().map(|package| &package.path)));
        let names = (&package.path, paths, from.as_ref().map(|from| &from.label));
        Some(Recipe::of((digests, names, server_side, wait, timeout.0, strict, declared)))
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        UpgradeRole::Drives
    }
}

impl Check {
    fn packages(&self) -> impl Iterator<Item = &Package> {
        let companions = self.with.iter().chain(&self.stored);
        companions.chain(self.from.as_ref().map(|from| &from.package)).chain([&self.package])
    }

    async fn install(&self, installer: &mut Installer<'_>) -> Result<Installation, Stopped> {
        for package in &self.with {
            let Err(stopped) = install_companion(installer, "--with", package).await else { continue };
            // On a version that the chart does not declare, nothing else matters.
            if self.declared && self.package.is_chart() && matches!(stopped, Stopped::Failed(_)) {
                let installation = installer.install(&self.package).await?;
                if installation.findings().any(|finding| declared_range(finding).is_some()) {
                    return Ok(installation);
                }
            }
            return Err(stopped);
        }
        if self.from.is_some() || installer.session.testbed.has_upgrade_ahead() {
            return upgrade::install_and_upgrade(self, installer).await;
        }
        let mut installation = installer.install(&self.package).await?;
        installer.check_pods(&mut installation).await?;
        Ok(installation)
    }

    fn findings(&self, mut installation: Installation) -> Vec<Finding> {
        for row in &mut installation.rows {
            let lacks_crd = row.lacks_crd;
            if let Some(failure) = row.failure().filter(|_| lacks_crd) {
                failure.message += "; if its CRD comes from elsewhere, install that first with --with PATH";
            }
            if self.strict && row.finding.outcome.is_ok() && !row.finding.warnings.is_empty() {
                let warnings = std::mem::take(&mut row.finding.warnings);
                row.fail(Miss::new(format!("--strict: {}", warnings.join("; "))));
            }
        }
        let outcome = installation.shortfall().map_or(Ok(()), Err);
        let incidental = installation.refusal.is_none_or(|refusal| refusal.is_explained);
        let own = Finding { incidental, ..Finding::new(OWN_ROW, outcome, Duration::ZERO) };
        let rows = installation.rows.into_iter().map(|row| row.finding);
        let mut findings: Vec<Finding> = installation.rendering.into_iter().chain(rows).chain([own]).collect();
        for finding in findings.iter_mut().filter(|_| self.declared) {
            finding.known_failure =
                declared_range(finding).map(|range| format!("the chart declares kubeVersion {range}"));
        }
        findings
    }
}

/// The chart's `kubeVersion`, if that is why it failed.
fn declared_range(finding: &Finding) -> Option<&str> {
    let Err(Stopped::Failed(failure)) = &finding.outcome else { return None };
    let (_, range) = failure.message.split_once(OUTSIDE_KUBE_VERSION)?;
    range.trim_start_matches([':', ' ']).split(" which is").next()
}

/// For what `flag` names.
async fn install_companion(
    installer: &mut Installer<'_>,
    flag: &str,
    package: &Package,
) -> Result<Installation, Stopped> {
    let mut installation = installer.install(package).await?;
    match installation.shortfall() {
        Some(Stopped::Failed(mut failure)) => {
            failure.message.insert_str(0, &format!("{flag} {}: ", package.path.display()));
            return Err(Stopped::Failed(failure));
        }
        Some(Stopped::Skipped(_)) | None => {}
        Some(fault) => return Err(fault),
    }
    let testbed = &installer.session.testbed;
    if testbed.features.has_pods && testbed.cluster.is_disposable() {
        // Its webhooks and operators must be up. If they never are, what needs them says so.
        let waits = std::mem::replace(&mut installer.options.wait, true);
        installer.check_pods(&mut installation).await?;
        installer.options.wait = waits;
    }
    Ok(installation)
}
