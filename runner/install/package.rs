//! Reads a source into what can be installed. Whatever can be found wrong with it with no cluster is found here.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, stream};
use tokio::process::Command;

use super::{
    Source,
    helm::{Chart, DependencyBuilder, Helm, Linker, RENDER_LIMIT},
};
use crate::{
    binaries::{HelmChoice, HelmVersion, Resolver, Store, version_of_helm},
    host::{Capacity, key_for_secrets_in, run_tool},
    input::{Abort, Document, InputError, Layout, Manifest, OwnFiles, charts_below},
    model::{Digest, Digester, Fault, FaultKind, NamespaceName, Problem},
};

#[derive(Clone)]
pub struct Package {
    pub path: PathBuf,
    pub content: Content,
    pub namespace: Option<NamespaceName>,
}

#[derive(Clone)]
pub enum Content {
    Manifests(Arc<[Manifest]>),
    Chart(Arc<Chart>),
}

pub struct PackageLoader<'a, 'store> {
    store: &'a Store,
    resolver: &'a mut Resolver<'store>,
    pub own: OwnFiles,
    builder: DependencyBuilder<'a>,
    helms: Vec<(Option<HelmChoice>, Helm)>,
    /// The packages that helm is known to render, which takes it a while to find out.
    usable: HashSet<Digest>,
}

impl Package {
    pub fn of(source: &Source, content: Content) -> Self {
        Self { path: source.path.clone(), content, namespace: source.namespace.clone() }
    }

    pub fn helm_version(&self) -> Option<HelmVersion> {
        if let Content::Chart(chart) = &self.content { Some(chart.helm.version) } else { None }
    }

    pub fn is_chart(&self) -> bool {
        self.helm_version().is_some()
    }

    /// A digest of all that the package installs, wherever it was read from. A chart's files are read anew, as helm will.
    pub fn digest(&self) -> Option<Digest> {
        let mut digester = Digester::default();
        digester.add(&self.namespace);
        match &self.content {
            Content::Chart(chart) => digester.add(chart.digest()?),
            Content::Manifests(manifests) => {
                let mut secrets = manifests.iter().filter(|manifest| manifest.header.kind() == "Secret");
                digester.add(secrets.find_map(|secret| key_for_secrets_in(&secret.json)));
                let root = self.path.to_string_lossy();
                for Manifest { json, place, warning, header: _ } in manifests.iter() {
                    digester.add((json, place.file.strip_prefix(&*root).unwrap_or(&place.file), place.line, warning));
                }
            }
        }
        Some(digester.digest())
    }

    pub fn may_vary_by_chance(&self) -> bool {
        matches!(&self.content, Content::Chart(chart) if chart.may_vary_by_chance())
    }

    /// Whether anything in the package could need a node.
    pub fn may_have_pods(&self) -> bool {
        match &self.content {
            Content::Manifests(manifests) => manifests.iter().any(|manifest| manifest.header.is_workload()),
            Content::Chart(_) => true,
        }
    }
}

impl<'a, 'store> PackageLoader<'a, 'store> {
    pub fn new(
        store: &'a Store,
        resolver: &'a mut Resolver<'store>,
        own: OwnFiles,
        usable: HashSet<Digest>,
        repositories: BTreeMap<String, String>,
    ) -> Self {
        Self { builder: DependencyBuilder::new(store, repositories), store, resolver, own, helms: Vec::new(), usable }
    }

    /// Has helm try several charts at once, so that loading them is quick. Loading reports whatever is wrong.
    pub async fn try_charts(&mut self, sources: Vec<(Source, Option<HelmChoice>)>) -> Result<(), Abort> {
        let mut trials = Vec::new();
        for (source, helm) in sources {
            let (Layout::Chart, dir) = Layout::of(&source.path) else { continue };
            let helm = self.helm(helm.as_ref()).await?;
            let Ok(chart) = self.chart(&helm, &dir, &source).await else { continue };
            let digest = Package::of(&source, Content::Chart(chart.clone())).digest();
            let Some(digest) = digest.filter(|digest| !self.usable.contains(digest)) else { continue };
            trials.push(async move { matches!(chart.render_error(&[]).await, Ok(None)).then_some(digest) });
        }
        let usable: Vec<_> = stream::iter(trials).buffer_unordered(Capacity::measure().cores).collect().await;
        self.usable.extend(usable.into_iter().flatten());
        Ok(())
    }

    /// Loads the source, or from a directory of charts each that is no library.
    pub async fn load_all(&mut self, source: &Source, helm: Option<&HelmChoice>) -> Result<Vec<Package>, Abort> {
        let mut paths = charts_below(&source.path, source.selection(&self.own))?;
        if paths.is_empty() {
            paths.push(source.path.clone());
        }
        let mut packages = Vec::new();
        for path in paths {
            packages.extend(self.load(&Source { path, ..source.clone() }, helm).await?);
        }
        let refuse = |message| Err(InputError::about(source.path.display(), Problem::new(message)).into());
        match packages.first() {
            None => refuse("a library chart cannot be installed"),
            Some(package) if !package.is_chart() && source.has_values() => refuse("it has values, but is no chart"),
            Some(_) => Ok(packages),
        }
    }

    /// `None` for a library chart. A release is named for its chart, unless the source names it.
    pub async fn load(&mut self, source: &Source, helm: Option<&HelmChoice>) -> Result<Option<Package>, Abort> {
        let path = &source.path;
        let content = match Layout::of(path) {
            (Layout::Manifests, _) => Content::Manifests(Manifest::read(path, source.selection(&self.own))?),
            (Layout::Kustomization, dir) => {
                let mut kubectl = Command::new(self.store.tool(&self.resolver.kubectl(None).await?).await?);
                let built = run_tool(kubectl.arg("kustomize").arg(dir), RENDER_LIMIT).await.map_err(refuse(path))?;
                let name = path.display().to_string();
                let document = Document::new(format!("{name} as built"), &built);
                Content::Manifests(Manifest::at_least_one(Manifest::all_in(&document)?, &name)?)
            }
            (Layout::Chart, dir) => {
                let helm = self.helm(helm).await?;
                Content::Chart(self.chart(&helm, &dir, source).await?)
            }
        };
        let package = Package::of(source, content);
        if let Content::Chart(chart) = &package.content
            && !package.digest().is_some_and(|digest| self.usable.contains(&digest))
        {
            if !chart.is_installable().await.map_err(refuse(path))? {
                return Ok(None);
            }
            self.usable.extend(package.digest());
        }
        Ok(Some(package))
    }

    async fn chart(&mut self, helm: &Helm, dir: &Path, source: &Source) -> Result<Arc<Chart>, Abort> {
        Chart::new(dir, source, Linker { helm, builder: &mut self.builder, own: &self.own }).await
    }

    async fn helm(&mut self, choice: Option<&HelmChoice>) -> Result<Helm, Abort> {
        if let Some((_, helm)) = self.helms.iter().find(|(known, _)| known.as_ref() == choice) {
            return Ok(helm.clone());
        }
        let tool = self.resolver.helm(choice).await?;
        let path = self.store.tool(&tool).await?;
        let version = version_of_helm(&path).await?;
        // A version manager's shim stays the same file.
        let digest = tool.digest().map(|file| Digest::of((file, version.to_string())));
        let helm = Helm { version, digest, path };
        self.helms.push((choice.cloned(), helm.clone()));
        Ok(helm)
    }
}

/// A tool that fails on an input has found it wrong, unless it was killed or the machine is the cause.
fn refuse(path: &Path) -> impl Fn(Fault) -> Abort {
    move |fault| match fault.kind {
        FaultKind::Shortage | FaultKind::Killed => Abort::Fault(fault),
        _ => InputError::about(path.display(), Problem { message: fault.message, hint: fault.log }).into(),
    }
}
