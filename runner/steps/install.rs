//! The `install` step.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use crate::{
    binaries::HelmChoice,
    input::{Abort, FileSelection, InputError, Layout, Manifest, OwnFiles, charts_below},
    install::{Content, Installation, Installer, Loader, Options, Package, Source},
    judge::Evidence,
    model::{Digest, Fault, Problem, Timeout},
    results::{FailureReport, StepFailure},
    session::{Failure, NotPassed, Session, StepError},
};

const CERT_MANAGER: &str = "cert-manager.io/v1";

pub struct InstallStep {
    pub source: Source,
    /// Plain manifests are read with the suite. The rest needs a tool, and so a plan.
    packages: OnceLock<Vec<Package>>,
    is_plain: bool,
    /// Set if a later `start` step brings the webhooks' certificates.
    has_own_certificates: AtomicBool,
}

impl InstallStep {
    pub fn new(source: Source) -> Result<Self, Box<InputError>> {
        let selection = FileSelection { exclude: &source.exclude.0, own: &OwnFiles::default() };
        let is_plain =
            Layout::of(&source.path).0 == Layout::Manifests && charts_below(&source.path, selection)?.is_empty();
        let packages = OnceLock::new();
        if is_plain {
            if source.has_values() {
                return Err(InputError::about(source.path.display(), Problem::new("it has values, but is no chart")));
            }
            let content = Content::Manifests(Manifest::read(&source.path, selection)?);
            packages.get_or_init(|| vec![Package::of(&source, content)]);
        }
        Ok(Self { source, packages, is_plain, has_own_certificates: AtomicBool::default() })
    }

    /// cert-manager's objects are then left out on a cluster that does not have cert-manager.
    pub fn do_without_cert_manager(&self) {
        self.has_own_certificates.store(true, Ordering::Relaxed);
    }

    /// `None` for a kustomization or a chart, whose objects are not known when the suite is read.
    pub fn manifests(&self) -> Option<&Arc<[Manifest]>> {
        match &self.packages.get()?.first()?.content {
            Content::Manifests(manifests) if self.is_plain => Some(manifests),
            _ => None,
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        self.packages
            .get()?
            .iter()
            .map(Package::digest)
            .collect::<Option<Vec<_>>>()
            .map(Digest::of)
    }

    pub async fn build(&self, loader: &mut Loader<'_, '_>, helm: Option<&HelmChoice>) -> Result<(), Abort> {
        if self.packages.get().is_none() {
            let packages = loader.load_all(&self.source, helm).await?;
            self.packages.get_or_init(|| packages);
        }
        Ok(())
    }

    /// Tries every object, and fails with the first that is not installed.
    pub(super) async fn run(&self, session: &mut Session, timeout: Timeout) -> Result<(), StepError> {
        let lacks_cert_manager = self.has_own_certificates.load(Ordering::Relaxed)
            && !session.api().serves(CERT_MANAGER, "certificates").await?;
        let mut installer = Installer::new(session, Options { timeout, ..Options::default() });
        for package in self.packages.get().ok_or_else(|| Fault::bug("an `install` step was not built"))? {
            let installation = match &package.content {
                Content::Manifests(manifests) => {
                    let brings_it =
                        manifests.iter().any(|one| one.header.name() == Some("certificates.cert-manager.io"));
                    let is_wanted =
                        |one: &&Manifest| !lacks_cert_manager || brings_it || one.header.api_version() != CERT_MANAGER;
                    let wanted: Vec<Manifest> = manifests.iter().filter(is_wanted).cloned().collect();
                    installer.create(&wanted, package.namespace.as_deref()).await?
                }
                Content::Chart(_) => {
                    let installation = installer.install(package).await?;
                    installer.rearm_webhooks(&installation).await?;
                    installation
                }
            };
            first_trouble(installation)?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for InstallStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.source.fmt(f)
    }
}

fn first_trouble(Installation { rendering, refusal, rows, .. }: Installation) -> Result<(), StepError> {
    let unexplained = refusal
        .filter(|refusal| !refusal.is_explained)
        .map(|refusal| (String::new(), refusal.stopped));
    let findings = rendering.into_iter().chain(rows.into_iter().map(|row| row.finding));
    let troubles = findings.filter_map(|finding| Some((finding.name + " ", finding.outcome.err()?)));
    match unexplained.into_iter().chain(troubles).next() {
        None => Ok(()),
        Some((_, NotPassed::Fault(fault))) => Err(fault.into()),
        Some((_, NotPassed::Skipped(skip))) => Err(StepError::Skipped(skip)),
        Some((name, NotPassed::Failed(failure))) => {
            let FailureReport { message, step: StepFailure { file, line, exchange, .. }, evidence, .. } = *failure;
            let place = if line == 0 { file } else { format!("{file}:{line}") };
            let (message, timed_out) = (format!("{name}({place}): {message}"), evidence.contains(&Evidence::TimedOut));
            Err(Box::new(Failure { message, exchange, timed_out, evidence, ..Failure::default() }).into())
        }
    }
}
