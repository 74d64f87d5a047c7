//! One column of a plan, and which tests it cannot run.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use futures::future::try_join_all;

use super::Job;
use crate::{
    binaries::{Program, Store, Tool},
    cluster::Provider,
    judge::{Rule, Skip, skip_for_unmet_requirement},
    model::{Capabilities, Column, Fault, FaultContext, ProviderKind, Requirement, Version, is_among_profiles},
    suite::{ClusterNeed, SharedSetup, Suite, UpgradeRole},
};

pub struct PlannedColumn {
    pub column: Column,
    pub provider: Box<dyn Provider>,
    /// Why the column cannot have its profile. Nothing then runs on it.
    pub lacks_profile: Option<String>,
    /// A kubectl for the version, if commands will run.
    pub kubectl: Option<Tool>,
    /// For `check`: a kubectl for the version that an upgrade starts from.
    pub first_kubectl: Option<Tool>,
    /// The version of the kubectl on PATH, if `check` uses that. A version manager's shim hides it from a digest.
    pub installed_kubectl: Option<Version>,
    /// The helm for commands, unless PATH has the one to use.
    pub helm: Option<Tool>,
    pub chainsaw: Option<Tool>,
    /// The flags that select this column alone.
    pub selecting_flags: Vec<String>,
    /// The sources that gave no answer when the versions were chosen.
    pub unreachable: BTreeSet<String>,
}

impl PlannedColumn {
    /// Fetches all that is needed to start the cluster.
    pub async fn prepare(&self, store: &Store) -> Result<(), Fault> {
        let tools = [&self.kubectl, &self.first_kubectl, &self.helm, &self.chainsaw].into_iter().flatten();
        tokio::try_join!(self.provider.prepare(), try_join_all(tools.map(|tool| store.tool(tool)))).map(drop)
    }

    /// A directory of links to this version's tools and control plane, inside `parent`.
    pub async fn link_programs(&self, store: &Store, parent: &Path) -> Result<PathBuf, Fault> {
        let dir = parent.join("bin");
        fs::create_dir(&dir).doing("make a directory for kubectl")?;
        for program in self.provider.programs().await? {
            symlink(&program, dir.join(program.file_name().unwrap_or_default())).doing("link a program")?;
        }
        for (program, tool) in
            [(Program::Kubectl, &self.kubectl), (Program::Helm, &self.helm), (Program::Chainsaw, &self.chainsaw)]
        {
            if let Some(tool) = tool {
                symlink(store.tool(tool).await?, dir.join(program.name())).doing("link a program")?;
            }
        }
        Ok(dir)
    }

    pub fn is_bare_for(&self, suite: &Suite) -> bool {
        self.column.provider == ProviderKind::Native && *suite.cluster_need() == ClusterNeed::Bare
    }

    pub fn capabilities(&self, suite: &Suite) -> Capabilities {
        self.provider.capabilities(self.is_bare_for(suite))
    }

    pub fn why_no_profile(&self, is_bare: bool) -> Option<String> {
        let lacking = self.provider.capabilities(is_bare).lacks(Requirement::Controllers);
        let lacking = lacking.filter(|_| self.column.profile.is_some());
        self.lacks_profile
            .clone()
            .or(lacking.map(|reason| format!("a profile needs the controllers: {reason}")))
    }

    /// Why the test does not run here, if it does not.
    pub fn skip_reason(&self, Job { suite, test, .. }: &Job, setup: &SharedSetup) -> Option<Skip> {
        let version = self.column.version.release;
        let outside = test.versions.as_ref().filter(|range| !range.contains(version));
        Some(match (self.column.upgraded_from, test.body.upgrade_role()) {
            _ if let Some(skip) = &test.skip => skip.clone(),
            _ if let Some(reason) = self.why_no_profile(self.is_bare_for(suite)) => Rule::NoProfile.skip(reason),
            _ if !is_among_profiles(self.column.profile.as_ref(), &test.profiles) => {
                Rule::Marked.skip(format!("only for the profiles {}", test.profiles.join(", ")))
            }
            (Some(_), _) if self.column.provider != ProviderKind::Native => {
                Rule::Lacking.skip("only a native cluster can be upgraded")
            }
            (None, UpgradeRole::Needs { .. }) => Rule::Lacking.skip("needs an upgrade: pass --upgrade FROM:TO"),
            (Some(start), UpgradeRole::Needs { from: Some(range) }) if !range.contains(start) => {
                Rule::Marked.skip(format!("only for upgrades from {range}"))
            }
            _ if let Some(range) = outside => Rule::Marked.skip(format!("only for {range}")),
            _ if !test.body.has_work_for(version) => Rule::Marked.skip("none of its steps is for this version"),
            _ => {
                return skip_for_unmet_requirement(
                    test.requires.iter().chain(&setup.requires),
                    self.capabilities(suite),
                );
            }
        })
    }
}
