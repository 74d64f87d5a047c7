//! Runs a command in mount and network namespaces of its own, so that it finds files and ports where a Pod has them.
//!
//! The namespaces are made by this program, started again with [`FLAG`] and the path of a [`Spec`].

#[cfg(target_os = "linux")]
mod enter;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod root;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{failure_line, run_captured, tree::own_program, write_private};
use crate::model::{Fault, FaultContext};

const FLAG: &str = "--km-sandbox";
const TRIAL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// By absolute path. Each hides what the machine has there.
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// `None` to stay in the machine's network.
    pub network: Option<Network>,
    /// Arguments and values of variables whose paths are the container's, not the machine's.
    pub container_values: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Mount {
    File(Vec<u8>),
    Dir,
}

/// A network that has only loopback.
#[derive(Serialize, Deserialize)]
pub struct Network {
    /// The one server on the machine's loopback that can be reached from inside, at the same address.
    pub server: SocketAddr,
    /// For a port inside, the machine's port that leads to it. That is closed until the inner one has opened.
    pub published: BTreeMap<u16, u16>,
}

#[derive(Serialize, Deserialize)]
struct Spec {
    sandbox: Sandbox,
    /// An empty directory, on which the new root is built.
    root: PathBuf,
    /// The program and its arguments. With none, the sandbox is only tried.
    words: Vec<OsString>,
}

impl Sandbox {
    /// A command that runs `command` in the sandbox. It fails here if this machine cannot make one.
    pub async fn wrap(self, command: &Command, dir: &Path) -> Result<Command, Fault> {
        let inner = command.as_std();
        let (root, file) = (dir.join("root"), dir.join("sandbox.json"));
        fs::create_dir(&root).doing("make a directory for a sandbox")?;
        let mut wrapped = Command::new(own_program().doing("find kubematrix's own program")?);
        wrapped
            .arg(FLAG)
            .arg(&file)
            .current_dir(inner.get_current_dir().unwrap_or(Path::new(".")));
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => wrapped.env(name, value),
                None => wrapped.env_remove(name),
            };
        }
        let write = |spec: &Spec| write_private(&file, &serde_json::to_vec(spec).doing("describe a sandbox")?);
        let mut spec = Spec { sandbox: self, root, words: Vec::new() };
        write(&spec)?;
        let trial = run_captured(&mut wrapped, TRIAL_LIMIT).await?;
        if !trial.status.is_some_and(|status| status.success()) {
            let output = trial.text();
            let cause = failure_line(&output).unwrap_or("it did not start in time");
            return Err(Fault::unavailable(format!("`deployment` and `inCluster` need Linux namespaces: {cause}"))
                .remedy("on Ubuntu, set the sysctl kernel.apparmor_restrict_unprivileged_userns=0"));
        }
        spec.words = [inner.get_program()].into_iter().chain(inner.get_args()).map(Into::into).collect();
        write(&spec).map(|()| wrapped)
    }
}

/// `None` unless this process was started to be a sandbox. It must have no other thread yet.
pub fn run_as_sandbox() -> Option<Result<ExitCode, Fault>> {
    let mut arguments = env::args_os().skip(1);
    let file = arguments.next().filter(|flag| flag == FLAG).and(arguments.next())?;
    let read = || serde_json::from_slice(&fs::read(file).doing("read a sandbox")?).doing("read a sandbox");
    Some(read().and_then(enter::run))
}

#[cfg(not(target_os = "linux"))]
mod enter {
    use super::{ExitCode, Fault, Spec};

    pub(super) fn run(_: Spec) -> Result<ExitCode, Fault> {
        Err(Fault::unavailable("this is not Linux"))
    }
}
