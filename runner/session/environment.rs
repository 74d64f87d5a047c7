//! The variables that point a user's command at a cluster.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::Path,
};

use tokio::process::Command;

use crate::model::{DEFAULT_PROFILE, Fault, FaultContext, ProfileId, Version};

pub struct Environment(BTreeMap<&'static str, OsString>);

impl Environment {
    /// `programs` has this version's kubectl, and goes first on PATH.
    pub fn new(kubeconfig: &Path, programs: &Path, scratch: &Path, version: Version) -> Result<Self, Fault> {
        let mut environment = Self(BTreeMap::new());
        environment.prepend_path(programs)?;
        environment.set("KUBECONFIG", kubeconfig);
        // Otherwise kubectl leaves a directory in the user's home for each cluster's port.
        environment.set("KUBECACHEDIR", scratch.join("kubectl"));
        environment.set("KUBEMATRIX_VERSION", version.to_string());
        Ok(environment)
    }

    pub fn set_profile(&mut self, profile: Option<&ProfileId>) {
        self.set("KUBEMATRIX_PROFILE", profile.map_or(DEFAULT_PROFILE, |profile| &profile.name));
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.0.insert(name, value.into());
    }

    /// The value that a command would see.
    pub fn get(&self, name: &str) -> Option<OsString> {
        self.0.get(name).cloned().or_else(|| env::var_os(name))
    }

    pub fn prepend_path(&mut self, dir: &Path) -> Result<(), Fault> {
        let rest = self.get("PATH").unwrap_or_default();
        let path = env::join_paths([dir.to_owned()].into_iter().chain(env::split_paths(&rest)));
        self.set("PATH", path.doing("extend PATH")?);
        Ok(())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(&self.0);
        // If the runner is in a Pod, these would lead a client to that Pod's own cluster.
        command.env_remove("KUBERNETES_SERVICE_HOST").env_remove("KUBERNETES_SERVICE_PORT");
        command
    }
}
