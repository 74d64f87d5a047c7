//! Finds kind and kubectl: on PATH if the version fits, or else at a source.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::{Itertools, iproduct};
use tokio::process::Command;
use tracing::debug;

use super::{Program, Resolver, SourceSpec, Store, Tool, artifact::PinnedTool, local, source_spec::RemoteKind};
use crate::{
    host::{find_program, run_tool},
    model::{Fault, Minor, ServerVersion, Version},
};

/// Before this, kubectl keeps discovery in HOME whatever `--cache-dir` says.
const FIRST_WITH_MOVABLE_CACHE: Minor = Minor(19);

/// The kubectl that `check` runs.
#[derive(Clone)]
pub struct Kubectl {
    pub path: PathBuf,
    /// Never set for the user's own, which may be a version manager's shim that needs the user's HOME.
    pub needs_own_home: bool,
}

impl Store {
    pub async fn kubectl(&self, tool: Option<&Tool>) -> Result<Option<Kubectl>, Fault> {
        let Some(tool) = tool else { return Ok(None) };
        Ok(Some(Kubectl { path: self.tool(tool).await?, needs_own_home: matches!(tool, Tool::Fetched(..)) }))
    }
}

impl Resolver<'_> {
    pub async fn kind(&mut self) -> Result<Tool, Fault> {
        if let Some(path) = find_program(Program::Kind.name()) {
            return Ok(Tool::Installed(path));
        }
        let look_up = self.store.conda_forge.required("kubernetes-kind", &[Program::Kind]);
        self.pinned(Program::Kind, RemoteKind::CondaForge, "kind", look_up).await
    }

    /// A kubectl within one minor of `server`, as kubectl's skew policy asks; or any, for work with no server.
    pub async fn kubectl(&mut self, server: Option<Minor>) -> Result<Tool, Fault> {
        let fits =
            |own: Minor| server.is_none_or(|server| own >= FIRST_WITH_MOVABLE_CACHE && own.0.abs_diff(server.0) <= 1);
        if let Some(path) = find_program(Program::Kubectl.name())
            && version_of_kubectl(&path).await.is_some_and(|own| fits(own.minor))
        {
            return Ok(Tool::Installed(path));
        }
        if let Some(path) = self.local_kubectl(server).filter(|(own, _)| fits(*own)).map(|(_, path)| path) {
            return Ok(Tool::Installed(path));
        }
        let key = server.map_or_else(|| "kubectl".to_owned(), |server| format!("kubectl-{server}"));
        // envtest comes last, since its kubectl is in a large archive.
        let sources = self.store.remotes().sorted_by_key(|kind| *kind == RemoteKind::Envtest).collect_vec();
        let found = async |resolver: &Self| resolver.find_kubectl(&sources, server).await;
        self.pinned_at_any(Program::Kubectl, &sources, &key, found).await
    }

    /// The kubectl beside the servers of that minor, or of the newest, in a `local=` source.
    fn local_kubectl(&self, server: Option<Minor>) -> Option<(Minor, PathBuf)> {
        let releases = self.store.sources.iter().flat_map(|source| match source {
            SourceSpec::Local(dir) => local::releases(dir).unwrap_or_default(),
            SourceSpec::Remote { .. } => BTreeMap::new(),
        });
        let fitting = releases.filter(|(version, _)| server.is_none_or(|server| server == version.minor));
        let kubectls =
            fitting.filter_map(|(version, mut programs)| Some((version, programs.0.remove(&Program::Kubectl)?)));
        kubectls.max().map(|(version, path)| (version.minor, path))
    }

    /// What the lock has under `key` for one of `sources`, or else what `look_up` finds. One source holds the pin.
    pub(super) async fn pinned_at_any(
        &mut self,
        program: Program,
        sources: &[RemoteKind],
        key: &str,
        look_up: impl AsyncFnOnce(&Self) -> Result<(RemoteKind, PinnedTool), Fault>,
    ) -> Result<Tool, Fault> {
        let pinned = sources.iter().find_map(|kind| Some((*kind, self.pinned_tool(*kind, key)?)));
        let (kind, tool) = match pinned {
            Some(pinned) if !self.store.update => pinned,
            _ => look_up(self).await.or_else(|fault| pinned.ok_or(fault))?,
        };
        for &other in sources {
            if self.pins(other).is_some() {
                self.pins_mut(other).tools.remove(key);
            }
        }
        Ok(self.pin_tool(program, kind, key, tool))
    }

    /// The same minor from any source comes before a neighbouring one.
    async fn find_kubectl(
        &self,
        sources: &[RemoteKind],
        server: Option<Minor>,
    ) -> Result<(RemoteKind, PinnedTool), Fault> {
        let candidates = match server {
            Some(Minor(server)) => {
                iproduct!([server, server.saturating_add(1), server.saturating_sub(1)], sources).collect_vec()
            }
            None => {
                let minors = (Minor::OLDEST.0..=self.newest_known().0).rev();
                iproduct!(sources, minors).map(|(kind, minor)| (minor, kind)).collect_vec()
            }
        };
        let mut faults = BTreeMap::new();
        for (minor, &kind) in candidates {
            // A source that has failed is not asked again.
            if let Entry::Vacant(entry) = faults.entry(kind) {
                match self.store.remote(kind).kubectl(Minor(minor)).await {
                    Ok(Some(tool)) => return Ok((kind, tool)),
                    Ok(None) => {}
                    Err(fault) => drop(entry.insert(fault)),
                }
            }
        }
        let none =
            "kubectl is not on PATH, and no source has one that fits; install it, or add official to the sources";
        Err(faults.into_values().next().unwrap_or_else(|| Fault::unavailable(none)))
    }

    /// What the lock has under `key`, or else what `look_up` finds at the source.
    pub(super) async fn pinned(
        &mut self,
        program: Program,
        kind: RemoteKind,
        key: &str,
        look_up: impl Future<Output = Result<PinnedTool, Fault>>,
    ) -> Result<Tool, Fault> {
        if !self.store.remotes().contains(&kind) {
            let message = format!("{program} is not on PATH; install it, or add {kind} to the sources");
            return Err(Fault::unavailable(message));
        }
        let tool = match self.pinned_tool(kind, key).filter(|_| !self.store.update) {
            Some(tool) => tool,
            None => look_up.await?,
        };
        Ok(self.pin_tool(program, kind, key, tool))
    }

    fn pinned_tool(&self, kind: RemoteKind, key: &str) -> Option<PinnedTool> {
        self.find_pinned(kind, |pins| pins.tools.get(key).cloned())
    }

    fn pin_tool(&mut self, program: Program, kind: RemoteKind, key: &str, tool: PinnedTool) -> Tool {
        debug!(%program, version = %tool.version, source = %kind, "using a pinned tool");
        self.pins_mut(kind).tools.insert(key.to_owned(), tool.clone());
        Tool::Fetched(kind, program, tool)
    }
}

pub async fn version_of_kubectl(path: &Path) -> Option<Version> {
    let mut command = Command::new(path);
    command.args(["version", "--client", "--output=json"]).env("KUBECONFIG", "/dev/null");
    let printed = run_tool(&mut command, Duration::from_secs(30)).await.ok()?;
    let printed: serde_json::Value = serde_json::from_str(&printed).ok()?;
    Some(printed["clientVersion"]["gitVersion"].as_str()?.parse::<ServerVersion>().ok()?.release)
}
