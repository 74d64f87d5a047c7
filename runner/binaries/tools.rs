//! Finds kind, helm and kubectl: on PATH if the version fits, or else at a source.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use derive_more::Display;
use itertools::{Itertools, iproduct};
use tokio::process::Command;
use tracing::debug;

use super::{Program, Resolver, Store, Tool, artifact::PinnedTool, source_spec::RemoteKind};
use crate::{
    host::{find_program, run_tool},
    model::{Fault, FaultContext, Minor, Problem, ServerVersion, Version, from_text},
};

const HELM: &str = "kubernetes-helm";

/// Before this, kubectl keeps discovery in HOME whatever `--cache-dir` says.
const FIRST_WITH_MOVABLE_CACHE: Minor = Minor(19);

/// The kubectl that `check` runs.
#[derive(Clone)]
pub struct Kubectl {
    pub path: PathBuf,
    /// Never set for the user's own, which may be a version manager's shim that needs the user's HOME.
    pub needs_own_home: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum HelmChoice {
    /// Such as `3`, `3.19` or `3.19.0`.
    Version(String),
    #[display("{}", _0.display())]
    Program(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{major}.{minor}.{patch}")]
pub struct HelmVersion {
    pub major: u16,
    pub minor: u16,
    patch: u16,
}

impl FromStr for HelmChoice {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let version = text.trim_start_matches('v');
        let numbers: Option<Vec<u16>> = version.split('.').map(|number| number.parse().ok()).collect();
        match numbers.as_deref() {
            _ if text.contains('/') => Ok(Self::Program(text.into())),
            Some([major, rest @ ..]) if *major >= 3 && rest.len() <= 2 => Ok(Self::Version(version.to_owned())),
            _ => Err(Problem::new(format!("`{text}` is not a helm that can be used"))
                .hint("give a version from 3 on, such as 3, 4 or 3.19.0, or a path such as ./helm")),
        }
    }
}

impl HelmChoice {
    pub fn relative_to(self, dir: &Path) -> Self {
        if let Self::Program(path) = &self { Self::Program(dir.join(path)) } else { self }
    }
}

from_text!(HelmChoice, {"type": ["string", "number"], "examples": [3, "3.19.0", "./bin/helm"]});

impl Store {
    pub async fn kubectl(&self, tool: Option<&Tool>) -> Result<Option<Kubectl>, Fault> {
        let Some(tool) = tool else { return Ok(None) };
        Ok(Some(Kubectl { path: self.tool(tool).await?, needs_own_home: matches!(tool, Tool::Fetched(..)) }))
    }
}

impl Resolver<'_> {
    pub async fn kind(&mut self) -> Result<Tool, Fault> {
        self.installed_or_newest(Program::Kind, "kubernetes-kind").await
    }

    pub async fn helm(&mut self, choice: Option<&HelmChoice>) -> Result<Tool, Fault> {
        let wanted = match choice {
            None => return self.installed_or_newest(Program::Helm, HELM).await,
            Some(HelmChoice::Program(path)) => {
                return std::path::absolute(path).map(Tool::Installed).doing("find --helm");
            }
            Some(HelmChoice::Version(wanted)) => wanted,
        };
        let fits = |offered: &str| format!("{offered}.").starts_with(&format!("{wanted}."));
        if let Some(path) = find_program(Program::Helm.name())
            && version_of_helm(&path).await.is_ok_and(|own| fits(&own.to_string()))
        {
            return Ok(Tool::Installed(path));
        }
        let spec = format!("{HELM} {wanted}.*");
        let fetched = self.conda_tool(Program::Helm, &spec, &format!("helm-{wanted}")).await;
        fetched.map_err(|fault| fault.context(format_args!("cannot get helm {wanted}")))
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
        let key = server.map_or_else(|| "kubectl".to_owned(), |server| format!("kubectl-{server}"));
        // envtest comes last, since its kubectl is in a large archive.
        let sources = self.store.remotes().sorted_by_key(|kind| *kind == RemoteKind::Envtest).collect_vec();
        let pinned = sources.iter().find_map(|kind| Some((*kind, self.pinned_tool(*kind, &key)?)));
        let (kind, tool) = match pinned {
            Some(pinned) if !self.store.update => pinned,
            _ => self.find_kubectl(&sources, server).await.or_else(|fault| pinned.ok_or(fault))?,
        };
        for other in sources {
            if self.pins(other).is_some() {
                self.pins_mut(other).tools.remove(&key);
            }
        }
        Ok(self.pin_tool(Program::Kubectl, kind, &key, tool))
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

    async fn installed_or_newest(&mut self, program: Program, package: &str) -> Result<Tool, Fault> {
        match find_program(program.name()) {
            Some(path) => Ok(Tool::Installed(path)),
            None => self.conda_tool(program, package, program.name()).await,
        }
    }

    /// The newest conda package that fits the match `spec`, pinned under `key`.
    async fn conda_tool(&mut self, program: Program, spec: &str, key: &str) -> Result<Tool, Fault> {
        let provides = [program];
        let look_up = self.store.conda_forge.required(spec, &provides);
        self.pinned(program, RemoteKind::CondaForge, key, look_up).await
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

pub async fn version_of_helm(path: &Path) -> Result<HelmVersion, Fault> {
    let mut command = Command::new(path);
    command.args(["version", "--short"]).env("KUBECONFIG", "/dev/null");
    let printed = run_tool(&mut command, Duration::from_secs(60)).await?;
    let parts = printed.trim().trim_start_matches('v').split(['.', '+', '-']);
    match parts.map_while(|number| number.parse().ok()).collect::<Vec<u16>>()[..] {
        [major, minor] => Ok(HelmVersion { major, minor, patch: 0 }),
        [major, minor, patch, ..] => Ok(HelmVersion { major, minor, patch }),
        _ => Err(Fault::bad_reply(format!("`{} version` printed no version of helm 3 or later", path.display()))),
    }
}

pub async fn version_of_kubectl(path: &Path) -> Option<Version> {
    let mut command = Command::new(path);
    command.args(["version", "--client", "--output=json"]).env("KUBECONFIG", "/dev/null");
    let printed = run_tool(&mut command, Duration::from_secs(30)).await.ok()?;
    let printed: serde_json::Value = serde_json::from_str(&printed).ok()?;
    Some(printed["clientVersion"]["gitVersion"].as_str()?.parse::<ServerVersion>().ok()?.release)
}
