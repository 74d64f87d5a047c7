//! Reads a source into what can be installed. Whatever can be found wrong with it with no cluster is found here.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::process::Command;

use super::{
    DEFAULT_NAMESPACE, Source,
    helm::{Chart, Helm, RENDER_LIMIT, Usability},
};
use crate::{
    binaries::{HelmChoice, HelmVersion, Resolver, Store, version_of_helm},
    host::run_tool,
    input::{Abort, Document, FileSelection, InputError, Layout, Manifest, OwnFiles, charts_below},
    model::{Fault, FaultKind, Problem},
};

#[derive(Clone)]
pub struct Package {
    pub path: PathBuf,
    pub content: Content,
    pub namespace: Option<String>,
}

#[derive(Clone)]
pub enum Content {
    Manifests(Arc<[Manifest]>),
    Chart(Arc<Chart>),
}

pub enum Loaded {
    Package(Package),
    /// A chart that only other charts can use.
    Library,
}

pub struct Loader<'a, 'store> {
    store: &'a Store,
    resolver: &'a mut Resolver<'store>,
    own: OwnFiles,
    helms: Vec<(Option<HelmChoice>, Helm)>,
}

impl Package {
    pub fn helm_version(&self) -> Option<HelmVersion> {
        if let Content::Chart(chart) = &self.content { Some(chart.helm.version) } else { None }
    }

    pub fn is_chart(&self) -> bool {
        self.helm_version().is_some()
    }

    /// Whether anything that it installs could need a node.
    pub fn may_have_pods(&self) -> bool {
        match &self.content {
            Content::Manifests(manifests) => manifests.iter().any(|manifest| manifest.header.is_workload()),
            Content::Chart(_) => true,
        }
    }
}

impl<'a, 'store> Loader<'a, 'store> {
    pub fn new(store: &'a Store, resolver: &'a mut Resolver<'store>, own: OwnFiles) -> Self {
        Self { store, resolver, own, helms: Vec::new() }
    }

    /// For what is installed together: of a directory of charts, each that is no library.
    pub async fn load_all(&mut self, source: &Source, helm: Option<&HelmChoice>) -> Result<Vec<Package>, Abort> {
        let mut paths = charts_below(&source.path, self.selection(source))?;
        if paths.is_empty() {
            paths.push(source.path.clone());
        }
        let mut packages = Vec::new();
        for path in paths {
            if let Loaded::Package(package) = self.load(&Source { path, ..source.clone() }, helm).await? {
                packages.push(package);
            }
        }
        let refuse = |message| Err(InputError::about(source.path.display(), Problem::new(message)).into());
        match packages.first() {
            None => refuse("a library chart cannot be installed"),
            Some(package) if !package.is_chart() && source.has_values() => refuse("it has values, but is no chart"),
            Some(_) => Ok(packages),
        }
    }

    pub fn selection<'s>(&'s self, source: &'s Source) -> FileSelection<'s> {
        FileSelection { exclude: &source.exclude.0, own: &self.own }
    }

    /// A release is named for its chart, unless the source names it.
    pub async fn load(&mut self, source: &Source, helm: Option<&HelmChoice>) -> Result<Loaded, Abort> {
        let path = &source.path;
        let content = match Layout::of(path) {
            (Layout::Manifests, _) => Content::Manifests(Manifest::read(path, self.selection(source))?),
            (Layout::Kustomization, dir) => {
                let mut kubectl = Command::new(self.store.tool(&self.resolver.kubectl(None).await?).await?);
                let built = run_tool(kubectl.arg("kustomize").arg(dir), RENDER_LIMIT).await.map_err(refuse(path))?;
                let name = path.display().to_string();
                let document = Document::new(format!("{name} as built"), &built);
                Content::Manifests(Manifest::at_least_one(Manifest::all_in(&document)?, &name)?)
            }
            (Layout::Chart, dir) => {
                let chart = Chart::new(self.helm(helm).await?, &dir, source, &self.own)?;
                let namespace = source.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
                match chart.check_usable(namespace).await.map_err(refuse(path))? {
                    Usability::Usable => Content::Chart(Arc::new(chart)),
                    Usability::Library => return Ok(Loaded::Library),
                }
            }
        };
        Ok(Loaded::Package(Package { path: path.clone(), content, namespace: source.namespace.clone() }))
    }

    async fn helm(&mut self, choice: Option<&HelmChoice>) -> Result<Helm, Abort> {
        if let Some((_, helm)) = self.helms.iter().find(|(known, _)| known.as_ref() == choice) {
            return Ok(helm.clone());
        }
        let path = self.store.tool(&self.resolver.helm(choice).await?).await?;
        let helm = Helm { version: version_of_helm(&path).await?, path };
        self.helms.push((choice.cloned(), helm.clone()));
        Ok(helm)
    }
}

/// A tool that fails on an input has found it wrong, unless the machine is the cause.
fn refuse(path: &Path) -> impl Fn(Fault) -> Abort {
    move |fault| match fault.kind {
        FaultKind::Shortage => Abort::Fault(fault),
        _ => InputError::about(path.display(), Problem { message: fault.message, hint: fault.log }).into(),
    }
}
