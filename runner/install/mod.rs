//! Installs manifests, kustomizations and charts, with a row for each object.
//!
//! The user's own tool does the work: kubectl or helm. It talks to the cluster through a [`relay`], which is how each
//! object gets the server's own answer. The [`stages`] then find out what the tool does not.

mod admission;
mod controllers;
mod creators;
mod dependency;
mod direct;
mod helm;
mod inventory;
mod kubectl;
mod not_exercised;
mod package;
mod permissions;
mod pods;
mod references;
mod relay;
mod release;
mod row;
mod schemas;
mod source;
mod stages;
mod storage_class;
mod uninstall;

use std::time::Duration;

pub use controllers::ScaledWorkload;
pub use dependency::Dependency;
pub use direct::check_accepted;
pub use package::{Content, Package, PackageLoader};
pub use release::Lookup;
pub use row::{Installation, Row};
pub(crate) use source::with_source_keys;
pub use source::{Settings, Source};

use self::{inventory::Inventory, row::Phase, schemas::Schemas};
use crate::{
    api::{Request, Response},
    input::Manifest,
    model::{Capabilities, Fault, Timeout},
    session::Session,
};

pub const DEFAULT_NAMESPACE: &str = "default";
/// As helm's `--timeout`.
pub const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(300));

#[derive(Debug, Clone, Copy)]
pub struct InstallOptions {
    pub server_side: bool,
    /// Whether Pods must get ready.
    pub wait: bool,
    /// For each hook, and for Pods to get ready.
    pub timeout: Timeout,
}

/// Installs one package after another on a cluster.
pub struct Installer<'a> {
    pub session: &'a mut Session,
    pub options: InstallOptions,
    /// The namespace that stands in for `default`.
    pub default_namespace: String,
    capabilities: Capabilities,
    inventory: Inventory,
    schemas: Schemas,
}

impl Default for InstallOptions {
    fn default() -> Self {
        Self { server_side: false, wait: false, timeout: DEFAULT_TIMEOUT }
    }
}

impl<'a> Installer<'a> {
    pub fn new(session: &'a mut Session, options: InstallOptions) -> Self {
        let (default_namespace, capabilities) = (DEFAULT_NAMESPACE.to_owned(), session.testbed.capabilities);
        let (inventory, schemas) = Default::default();
        Self { session, options, default_namespace, capabilities, inventory, schemas }
    }

    pub fn assume_present(&mut self, dependencies: &[Dependency]) {
        self.inventory.assumed.extend_from_slice(dependencies);
    }

    /// As `helm install` or `kubectl apply`.
    pub async fn install(&mut self, package: &Package) -> Result<Installation, Fault> {
        self.deploy(package, None).await
    }

    /// As `helm upgrade`, or `kubectl apply` once more.
    pub async fn upgrade(&mut self, package: &Package, previous: &Installation) -> Result<Installation, Fault> {
        self.let_controllers_act(&previous.rows).await?;
        self.deploy(package, Some(previous)).await
    }

    /// As `kubectl create` with no validation: an object that exists is a conflict.
    pub async fn create(&mut self, manifests: &[Manifest], namespace: Option<&str>) -> Result<Installation, Fault> {
        let mut installation = self.prepare(manifests, namespace).await?;
        for row in &mut installation.rows {
            self.send(row, direct::WriteMode::Create).await?;
            self.until_usable(row).await?;
        }
        self.inventory.add(&installation.rows);
        self.skip_dependents(&mut installation.rows).await?;
        Ok(installation)
    }

    async fn deploy(&mut self, package: &Package, previous: Option<&Installation>) -> Result<Installation, Fault> {
        let namespace = package.namespace.as_deref();
        if let Some(tenant) = &self.session.tenant {
            let own = self.namespace(namespace);
            self.session.namespace.ensure_other(&self.session.testbed, &own).await?;
            tenant.admit_to(self.session.api(), &own).await?;
        }
        let mut installation = match &package.content {
            Content::Chart(chart) => self.run_helm(chart, &self.namespace(namespace), previous).await?,
            Content::Manifests(manifests) => {
                let mut installation = self.prepare(manifests, namespace).await?;
                self.remove_default_storage_class(manifests).await?;
                self.apply(&mut installation.rows).await?;
                installation
            }
        };
        self.inventory.add(&installation.rows);
        self.skip_dependents(&mut installation.rows).await?;
        self.until_admission_is_current(&installation.rows).await?;
        Ok(installation)
    }

    /// Gives the objects their rows. Creates the namespace, unless one of the manifests does.
    async fn prepare(&mut self, manifests: &[Manifest], namespace: Option<&str>) -> Result<Installation, Fault> {
        let namespace = self.namespace(namespace);
        let mut namespaces = manifests.iter().filter(|one| Phase::of(&one.header) == Phase::Namespaces);
        if !namespaces.any(|one| one.header.name() == Some(&namespace)) {
            self.session.namespace.ensure_other(&self.session.testbed, &namespace).await?;
        }
        Ok(Installation { rows: self.rows(manifests.to_vec(), &namespace), ..Installation::default() })
    }

    fn namespace(&self, named: Option<&str>) -> String {
        match named {
            None | Some(DEFAULT_NAMESPACE) => self.default_namespace.clone(),
            Some(name) => name.to_owned(),
        }
    }

    /// Sends a write that the write policy or the input's own admission rules may refuse. Returns only a success.
    async fn try_write(&self, request: Request) -> Option<Response> {
        let call = self.session.call(request).await.ok()?;
        call.response.is_success().then_some(call.response)
    }
}
