//! Finds chainsaw: on PATH if its version fits, or else among its GitHub releases.

use std::{path::Path, str::FromStr, time::Duration};

use tokio::process::Command;

use super::{Program, Resolver, Tool, artifact::PinnedTool, source_spec::RemoteKind};
use crate::{
    host::{find_program, run_tool},
    model::{Fault, Problem, from_text},
};

/// The release that our own tests run. The lock keeps a project on the release that it began with.
const DEFAULT_VERSION: &str = "0.2.15";

#[derive(Debug, Clone)]
pub struct ChainsawVersion(String);

impl FromStr for ChainsawVersion {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let version = text.strip_prefix('v').unwrap_or(text);
        let numbers: Option<Vec<u16>> = version.split('.').map(|number| number.parse().ok()).collect();
        match numbers.as_deref() {
            Some(numbers @ [_, _, _]) if numbers >= &[0, 2, 12][..] => Ok(Self(version.to_owned())),
            _ => Err(Problem::new(format!("`{text}` is not a release of Chainsaw that can be used"))
                .hint("give one from 0.2.12 on")),
        }
    }
}

from_text!(ChainsawVersion, {"type": "string", "examples": ["0.2.15"]});

impl Resolver<'_> {
    pub async fn chainsaw(&mut self, wanted: Option<&ChainsawVersion>) -> Result<Tool, Fault> {
        if let Some(path) = find_program(Program::Chainsaw.name())
            && (wanted.is_none() || version_of(&path).await.as_ref() == wanted.map(|wanted| &wanted.0))
        {
            return Ok(Tool::Installed(path));
        }
        let key = wanted.map_or_else(|| "chainsaw".to_owned(), |wanted| format!("chainsaw-{}", wanted.0));
        let version = wanted.map_or(DEFAULT_VERSION, |wanted| &wanted.0);
        let store = self.store;
        let look_up =
            async { Ok(PinnedTool { version: version.to_owned(), package: store.official.chainsaw(version).await? }) };
        self.pinned(Program::Chainsaw, RemoteKind::Official, &key, look_up).await
    }
}

async fn version_of(path: &Path) -> Option<String> {
    let printed = run_tool(Command::new(path).arg("version"), Duration::from_secs(60)).await.ok()?;
    let version = printed.lines().find_map(|line| line.strip_prefix("Version: "))?;
    Some(version.trim().trim_start_matches('v').to_owned())
}
