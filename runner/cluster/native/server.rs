use std::{fs::File, path::PathBuf, process::Stdio};

use tokio::{process::Command, sync::mpsc, task::JoinHandle};

use super::components::Component;
use crate::{
    binaries::Program,
    cluster::handle::ServerExit,
    host::{Process, REDUCED_GO_GC, describe_exit, log_tail},
    model::{Fault, FaultContext, FaultKind},
};

/// One running part of the control plane. Dropping it kills the process.
pub(super) struct ServerProcess {
    /// Suspends the process or resumes it. Closing the channel kills the process.
    suspension: mpsc::UnboundedSender<bool>,
    supervisor: JoinHandle<()>,
}

impl ServerProcess {
    /// `command` has the path, flags and directory. Its environment is set here.
    pub fn start(component: &Component, command: &mut Command, log: PathBuf, exit: ServerExit) -> Result<Self, Fault> {
        let Component { program, env, .. } = *component;
        let append = File::options().create(true).append(true).clone();
        let open = || append.open(&log).doing(format_args!("write {}", log.display()));
        // The user's ETCD_*, KUBECONFIG and proxy settings must not reach the server.
        command.env_clear().envs([REDUCED_GO_GC]).envs(env.iter().copied());
        command.stdin(Stdio::null()).stdout(open()?).stderr(open()?);
        let path = command.as_std().get_program().to_owned();
        let mut process = Process::spawn(command).doing(format_args!("start {}", path.display()))?;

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
                exit.report(exit_fault(program, &how, log_tail(&log)));
            }
            process.kill().await;
        });
        Ok(Self { suspension, supervisor })
    }

    pub fn set_suspended(&self, suspended: bool) {
        let _ = self.suspension.send(suspended);
    }

    /// Kills the process. Its data is thrown away, and a graceful stop would wait up to a minute for watches to end.
    pub async fn stop(self) {
        drop(self.suspension);
        let _ = self.supervisor.await;
    }
}

/// Only a server's log says why it exited.
fn exit_fault(program: Program, how: &str, log: Option<String>) -> Fault {
    let port_in_use = log.as_ref().is_some_and(|log| log.contains("address already in use"));
    let kind = if port_in_use { FaultKind::PortInUse } else { FaultKind::Exited };
    Fault::new(kind, format!("{program} {how}")).with_log(log)
}
