//! `check`: installs manifests, a kustomization or a chart, with a row for each object.

mod chart;
mod load;
mod rollout;
mod upgrade;

use std::sync::Arc;

use async_trait::async_trait;
pub use load::CheckInput;

use self::chart::Chart;
use crate::{
    input::Manifest,
    model::Fault,
    session::{Finding, Session, Stopped},
    steps::{InstallOptions, Installer},
    suite::{Body, UpgradeRole},
};

/// One input, which is installed alone.
struct Check {
    content: Content,
    options: InstallOptions,
}

enum Content {
    Objects(Arc<[Manifest]>),
    /// Rendered anew for each cluster.
    Chart(Chart),
}

/// An input's objects, as they are for one cluster.
struct Rendered {
    /// For a chart, the row for the rendering itself.
    finding: Option<Finding>,
    manifests: Vec<Manifest>,
}

#[async_trait]
impl Body for Check {
    async fn run(&self, _: &str, session: &mut Session) -> Result<Vec<Finding>, Stopped> {
        let has_upgrade_ahead = session.testbed.has_upgrade_ahead();
        let mut options = self.options.clone();
        if !session.testbed.cluster.is_disposable() && options.namespace == "default" {
            // Other people's Pods may be there, for a workload to adopt or a Service to select.
            session.namespace.name().clone_into(&mut options.namespace);
        }
        session.may_grant_access = false;
        let mut installer = Installer { options: &options, session };
        let findings = match has_upgrade_ahead {
            true => upgrade::install_and_upgrade(self, &mut installer).await,
            false => self.install(&mut installer).await,
        };
        session.processes.check_alive()?;
        findings.map_err(Stopped::Fault)
    }

    fn runs_commands(&self) -> bool {
        false
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        UpgradeRole::Drives
    }
}

impl Check {
    async fn install(&self, installer: &mut Installer<'_>) -> Result<Vec<Finding>, Fault> {
        let Rendered { finding, manifests } = self.render(installer).await?;
        let installed = installer.install_all(manifests).await?;
        Ok(finding.into_iter().chain(installed.into_iter().map(|one| one.finding)).collect())
    }

    async fn render(&self, installer: &Installer<'_>) -> Result<Rendered, Fault> {
        match &self.content {
            Content::Objects(manifests) => Ok(Rendered { finding: None, manifests: manifests.to_vec() }),
            Content::Chart(chart) => chart.render(&installer.session.testbed, &installer.options.namespace).await,
        }
    }
}
