//! The `install` step.

use std::sync::{Arc, OnceLock};

use super::{
    StepResult,
    deployment::{CERT_MANAGER, issued_secret},
};
use crate::{
    binaries::HelmChoice,
    input::{Abort, FileSelection, InputError, Layout, Manifest, OwnFiles, charts_below},
    install::{Content, DEFAULT_NAMESPACE, InstallOptions, Installation, Installer, Package, PackageLoader, Source},
    judge::Evidence,
    model::{Digest, Fault, Problem, Timeout},
    results::{FailureReport, StepFailure},
    session::{Failure, NotPassed, Session, StepError},
};

pub struct InstallStep {
    pub source: Source,
    /// Plain manifests are read with the suite. A chart or a kustomization needs a tool, so [`Self::build`] sets this.
    packages: OnceLock<Vec<Package>>,
    has_plain_manifests: bool,
    /// Set if a later `start` step brings the webhooks' certificates. cert-manager's objects are then left out on a
    /// cluster that does not have cert-manager.
    pub has_own_certificates: bool,
}

impl InstallStep {
    pub fn new(source: Source) -> Result<Self, Box<InputError>> {
        let selection = FileSelection { exclude: &source.exclude.0, own: &OwnFiles::default() };
        let has_plain_manifests =
            Layout::of(&source.path).0 == Layout::Manifests && charts_below(&source.path, selection)?.is_empty();
        let packages = OnceLock::new();
        if has_plain_manifests {
            if source.has_values() {
                return Err(InputError::about(source.path.display(), Problem::new("it has values, but is no chart")));
            }
            let content = Content::Manifests(Manifest::read(&source.path, selection)?);
            packages.get_or_init(|| vec![Package::of(&source, content)]);
        }
        Ok(Self { source, packages, has_plain_manifests, has_own_certificates: false })
    }

    /// `None` for a kustomization or a chart, whose objects are not known when the suite is read.
    pub fn manifests(&self) -> Option<&Arc<[Manifest]>> {
        match &self.packages.get()?.first()?.content {
            Content::Manifests(manifests) if self.has_plain_manifests => Some(manifests),
            _ => None,
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        let digests: Option<Vec<_>> = self.packages.get()?.iter().map(Package::digest).collect();
        digests.map(Digest::of)
    }

    pub async fn build(&self, loader: &mut PackageLoader<'_, '_>, helm: Option<&HelmChoice>) -> Result<(), Abort> {
        if self.packages.get().is_none() {
            let packages = loader.load_all(&self.source, helm).await?;
            self.packages.get_or_init(|| packages);
        }
        Ok(())
    }

    /// Tries every object, and fails with the first that is not installed.
    pub(super) async fn run(&self, session: &mut Session, timeout: Timeout) -> StepResult {
        let lacks_cert_manager =
            self.has_own_certificates && !session.api().serves(CERT_MANAGER, "certificates").await?;
        let mut installer = Installer::new(session, InstallOptions { timeout, ..InstallOptions::default() });
        for package in self.packages.get().ok_or_else(|| Fault::bug("an `install` step was not built"))? {
            let mut omitted = Vec::new();
            let installation = match &package.content {
                Content::Manifests(manifests) => {
                    let is_certificate_crd = |one: &Manifest| one.header.name() == Some("certificates.cert-manager.io");
                    let mut wanted = manifests.to_vec();
                    if lacks_cert_manager && !manifests.iter().any(is_certificate_crd) {
                        omitted.extend(wanted.extract_if(.., |one| one.header.api_version() == CERT_MANAGER));
                    }
                    installer.create(&wanted, package.namespace.as_deref()).await?
                }
                Content::Chart(_) => {
                    let installation = installer.install(package).await?;
                    installer.rearm_webhooks(&installation).await?;
                    installation
                }
            };
            for manifest in installation.rows.iter().map(|row| &row.manifest).chain(&omitted) {
                let namespace =
                    manifest.header.namespace().or(package.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
                installer
                    .session
                    .issued_secrets
                    .extend(issued_secret(manifest).map(|name| (namespace.to_owned(), name)));
            }
            first_error(installation)?;
        }
        Ok(())
    }
}

fn first_error(Installation { rendering, refusal, rows, .. }: Installation) -> StepResult {
    let unexplained = refusal
        .filter(|refusal| !refusal.is_explained)
        .map(|refusal| (String::new(), refusal.outcome));
    let results = rendering.into_iter().chain(rows.into_iter().map(|row| row.result));
    let errors = results.filter_map(|result| Some((result.name + " ", result.outcome.err()?)));
    match unexplained.into_iter().chain(errors).next() {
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
