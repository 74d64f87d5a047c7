//! Finds helm: on PATH if its version fits, or else the newest that fits at conda-forge or among its own downloads.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use derive_more::Display;
use itertools::Itertools;
use tokio::process::Command;

use super::{Program, Resolver, Tool, artifact::PinnedTool, source_spec::RemoteKind};
use crate::{
    host::{find_program, run_tool},
    model::{Fault, FaultContext, FaultKind, Problem, from_text},
};

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum HelmChoice {
    /// Such as `3`, `3.19` or `3.19.0`.
    #[display("{}", _0.iter().join("."))]
    Version(Vec<u16>),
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
        let numbers: Option<Vec<u16>> = text.trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect();
        match numbers {
            _ if text.contains('/') => Ok(Self::Program(text.into())),
            Some(numbers) if numbers.len() <= 3 && numbers.first() >= Some(&3) => Ok(Self::Version(numbers)),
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

impl Resolver<'_> {
    pub async fn helm(&mut self, choice: Option<&HelmChoice>) -> Result<Tool, Fault> {
        let wanted: &[u16] = match choice {
            Some(HelmChoice::Program(path)) => {
                return std::path::absolute(path).map(Tool::Installed).doing("find --helm");
            }
            Some(HelmChoice::Version(numbers)) => numbers,
            None => &[],
        };
        let fits = |own: HelmVersion| [own.major, own.minor, own.patch].starts_with(wanted);
        if let Some(path) = find_program(Program::Helm.name())
            && (wanted.is_empty() || version_of_helm(&path).await.is_ok_and(fits))
        {
            return Ok(Tool::Installed(path));
        }
        let key = choice.map_or_else(|| "helm".to_owned(), |choice| format!("helm-{choice}"));
        let sources = self.store.remotes().collect_vec();
        let found = async |resolver: &Self| resolver.newest_helm(wanted).await;
        let tool = self.pinned_at_any(Program::Helm, &sources, &key, found).await;
        tool.map_err(|fault| fault.context(format_args!("cannot get {}", key.replace('-', " "))))
    }

    /// Of equal versions, the one from the earlier source.
    async fn newest_helm(&self, wanted: &[u16]) -> Result<(RemoteKind, PinnedTool), Fault> {
        let store = self.store;
        let spec = format!("kubernetes-helm {}*", wanted.iter().map(|number| format!("{number}.")).join(""));
        let (mut found, mut faults) = (Vec::new(), Vec::new());
        for kind in store.remotes() {
            let answer = match kind {
                RemoteKind::CondaForge => store.conda_forge.required(&spec, &[Program::Helm]).await.map(Some),
                RemoteKind::Official => store.official.helm(wanted).await,
                RemoteKind::Envtest => Ok(None),
            };
            match answer {
                Ok(tool) => found.extend(tool.map(|tool| (kind, tool))),
                Err(fault) => faults.push((kind, fault)),
            }
        }
        let Some(newest) = found.into_iter().rev().max_by_key(|(_, tool)| HelmVersion::find_in(&tool.version)) else {
            let none = "it is not on PATH, and no source has it; install it, or add official to the sources";
            return Err(faults.pop().map_or_else(|| Fault::unavailable(none), |(_, fault)| fault));
        };
        faults.retain(|(_, fault)| fault.kind != FaultKind::Unavailable);
        store.warn_unreachable(&faults);
        Ok(newest)
    }
}

impl HelmVersion {
    fn find_in(text: &str) -> Option<Self> {
        let parts = text.trim().trim_start_matches('v').split(['.', '+', '-']);
        match parts.map_while(|number| number.parse().ok()).collect_vec()[..] {
            [major, minor] => Some(Self { major, minor, patch: 0 }),
            [major, minor, patch, ..] => Some(Self { major, minor, patch }),
            _ => None,
        }
    }
}

pub async fn version_of_helm(path: &Path) -> Result<HelmVersion, Fault> {
    let mut command = Command::new(path);
    command.args(["version", "--short"]).env("KUBECONFIG", "/dev/null");
    let printed = run_tool(&mut command, Duration::from_secs(60)).await?;
    HelmVersion::find_in(&printed)
        .ok_or_else(|| Fault::bad_reply(format!("`{} version` printed no version of helm 3 or later", path.display())))
}
