//! Installs manifests, kustomizations and charts, with a row for each object.
//!
//! The user's own tool does the work: kubectl or helm. It talks to the cluster through a [`relay`], which is how each
//! object gets the server's own answer. The [`stages`] then find out what the tool does not.

mod admission;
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
mod row;
mod schemas;
mod source;
mod stages;
mod storage_class;

use std::time::Duration;

pub use dependency::Dependency;
pub use direct::check_accepted;
pub use package::{Content, Loaded, Loader, Package};
pub use row::{Installation, Row};
pub(crate) use source::with_source_keys;
pub use source::{Settings, Source};

use self::{inventory::Inventory, row::Phase, schemas::Schemas, stages::Stage};
use crate::{
    input::Manifest,
    model::{Fault, Timeout},
    session::Session,
};

pub const DEFAULT_NAMESPACE: &str = "default";
/// As helm's `--timeout`.
pub const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(300));

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub server_side: bool,
    /// Whether Pods must get ready.
    pub wait: bool,
    /// For each hook, and for Pods to get ready.
    pub timeout: Timeout,
}

/// Installs one package after another on a cluster.
pub struct Installer<'a> {
    pub session: &'a mut Session,
    pub options: Options,
    /// Stands in for `default`.
    pub default_namespace: String,
    /// What it has installed so far.
    inventory: Inventory,
    schemas: Schemas,
}

impl Default for Options {
    fn default() -> Self {
        Self { server_side: false, wait: false, timeout: DEFAULT_TIMEOUT }
    }
}

impl<'a> Installer<'a> {
    pub fn new(session: &'a mut Session, options: Options) -> Self {
        let default_namespace = DEFAULT_NAMESPACE.to_owned();
        Self { session, options, default_namespace, inventory: Inventory::default(), schemas: Schemas::default() }
    }

    pub fn assume_present(&mut self, needs: &[Dependency]) {
        self.inventory.assumed.extend_from_slice(needs);
    }

    /// As `helm install` or `kubectl apply`.
    pub async fn install(&mut self, package: &Package) -> Result<Installation, Fault> {
        self.deploy(package, None).await
    }

    /// As `helm upgrade`, or `kubectl apply` once more.
    pub async fn upgrade(&mut self, package: &Package, previous: &Installation) -> Result<Installation, Fault> {
        self.deploy(package, Some(previous)).await
    }

    /// As `kubectl create` with no validation: an object that exists is a conflict.
    pub async fn create(&mut self, manifests: &[Manifest], namespace: Option<&str>) -> Result<Installation, Fault> {
        let mut installation = self.prepare(manifests, namespace).await?;
        for row in &mut installation.rows {
            self.send(row, direct::WriteMode::Create).await?;
            self.settle(row).await?;
        }
        self.inventory.add(&installation.rows);
        self.run_stage(Stage::Withheld, &mut installation.rows).await?;
        Ok(installation)
    }

    async fn deploy(&mut self, package: &Package, previous: Option<&Installation>) -> Result<Installation, Fault> {
        let namespace = package.namespace.as_deref();
        let mut installation = match &package.content {
            Content::Chart(chart) => {
                let namespace = self.namespace(namespace);
                self.run_helm(chart, &namespace, previous).await?
            }
            Content::Manifests(manifests) => {
                let mut installation = self.prepare(manifests, namespace).await?;
                self.yield_storage_class(manifests).await?;
                self.apply(&mut installation.rows).await?;
                installation
            }
        };
        self.inventory.add(&installation.rows);
        self.run_stage(Stage::Withheld, &mut installation.rows).await?;
        self.until_admission_is_current(&installation.rows).await?;
        Ok(installation)
    }

    /// Gives the objects their rows. Creates the namespace, unless one of them is it.
    async fn prepare(&mut self, manifests: &[Manifest], namespace: Option<&str>) -> Result<Installation, Fault> {
        let namespace = self.namespace(namespace);
        let is_it =
            |one: &Manifest| Phase::of(&one.header) == Phase::Namespaces && one.header.name() == Some(&namespace);
        if !manifests.iter().any(is_it) {
            self.session.namespace.ensure_other(&self.session.testbed, &namespace).await?;
        }
        Ok(Installation { rows: self.rows(manifests.to_vec(), &namespace), ..Installation::default() })
    }

    fn namespace(&self, named: Option<&str>) -> String {
        named
            .filter(|name| *name != DEFAULT_NAMESPACE)
            .unwrap_or(&self.default_namespace)
            .to_owned()
    }
}
