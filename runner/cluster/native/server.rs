use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{process::Command, sync::mpsc, task::JoinHandle};

use crate::{
    binaries::Program,
    cluster::handle::ServerExit,
    host::{LAZY_GO_COLLECTOR, Process, describe_exit, log_tail},
    model::{Fault, FaultContext, FaultKind},
};

/// One running part of the control plane. Dropping it kills the process.
pub(super) struct Server {
    /// Says whether it is to be suspended. Closing it kills the process.
    suspension: mpsc::UnboundedSender<bool>,
    supervisor: JoinHandle<()>,
}

pub(super) struct Launch<'a> {
    pub program: Program,
    pub path: &'a Path,
    pub flags: Vec<String>,
    pub env: &'a [(&'a str, &'a str)],
    pub dir: &'a Path,
    pub log: PathBuf,
}

impl Server {
    pub fn start(
        Launch { program, path, flags, env, dir, log }: Launch<'_>,
        deaths: ServerExit,
    ) -> Result<Self, Fault> {
        let open = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .doing(format_args!("write {}", log.display()))
        };
        let mut command = Command::new(path);
        // The user's ETCD_*, KUBECONFIG and proxy settings must not reach it.
        command
            .args(flags)
            .current_dir(dir)
            .env_clear()
            .envs([LAZY_GO_COLLECTOR])
            .envs(env.iter().copied());
        command.stdin(Stdio::null()).stdout(open()?).stderr(open()?);
        let mut process = Process::spawn(&mut command).doing(format_args!("start {}", path.display()))?;

        let (suspension, mut requests) = mpsc::unbounded_channel();
        let supervisor = tokio::spawn(async move {
            let ended = loop {
                tokio::select! {
                    biased;
                    request = requests.recv() => match request {
                        Some(suspended) => process.suspend(suspended),
                        None => break None,
                    },
                    status = process.wait() => break Some(status),
                }
            };
            if let Some(status) = ended {
                let how = status.map_or_else(|cause| format!("was lost: {cause}"), describe_exit);
                deaths.report(death(program, &how, log_tail(&log)));
            }
            process.kill().await;
        });
        Ok(Self { suspension, supervisor })
    }

    pub fn set_suspended(&self, suspended: bool) {
        let _ = self.suspension.send(suspended);
    }

    /// Kills it. Its data is thrown away, and a graceful stop would wait up to a minute for watches to end.
    pub async fn stop(self) {
        drop(self.suspension);
        let _ = self.supervisor.await;
    }
}

/// A server says why it ended in its log alone.
fn death(program: Program, how: &str, log: Option<String>) -> Fault {
    let port_in_use = log.as_ref().is_some_and(|log| log.contains("address already in use"));
    let kind = if port_in_use { FaultKind::PortInUse } else { FaultKind::Exited };
    Fault::new(kind, format!("{program} {how}")).with_log(log)
}
