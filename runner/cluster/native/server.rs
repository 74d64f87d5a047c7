use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{
    process::Command,
    sync::{mpsc, watch},
    task::JoinHandle,
};

use crate::{
    binaries::Program,
    fault::{Doing, Fault},
    host::{Process, describe_exit},
};

/// The first death among a cluster's servers.
pub(super) type Deaths = watch::Sender<Option<Fault>>;

/// One running part of the control plane. Dropping it kills the process.
pub(super) struct Server {
    /// Says whether it is to be suspended. Closing it kills the process.
    orders: mpsc::UnboundedSender<bool>,
    supervisor: JoinHandle<()>,
}

pub(super) struct Launch<'a> {
    pub program: Program,
    pub path: &'a Path,
    pub flags: Vec<String>,
    pub folder: &'a Path,
    pub log: PathBuf,
}

impl Server {
    pub fn start(Launch { program, path, flags, folder, log }: Launch<'_>, deaths: Deaths) -> Result<Self, Fault> {
        let open =
            || File::options().create(true).append(true).open(&log).doing(format_args!("write {}", log.display()));
        let mut command = Command::new(path);
        // The user's ETCD_*, KUBECONFIG and proxy settings must not reach it.
        command.args(flags).current_dir(folder).env_clear().env("GOGC", "400");
        if program == Program::Etcd {
            // As a variable, since an etcd too old to know it would refuse the flag.
            command.env("ETCD_UNSAFE_NO_FSYNC", "true");
        }
        command.stdin(Stdio::null()).stdout(open()?).stderr(open()?);
        let mut process = Process::spawn(&mut command).doing(format_args!("start {}", path.display()))?;

        let (orders, mut taken) = mpsc::unbounded_channel();
        let supervisor = tokio::spawn(async move {
            let ended = loop {
                tokio::select! {
                    biased;
                    order = taken.recv() => match order {
                        Some(suspended) => process.suspend(suspended),
                        None => break None,
                    },
                    status = process.wait() => break Some(status),
                }
            };
            if let Some(status) = ended {
                let how = status.map_or_else(|cause| format!("was lost: {cause}"), describe_exit);
                let fault = Fault::new(format!("{program} {how}")).with_log(&log);
                deaths.send_modify(|first| *first = first.take().or(Some(fault)));
            }
            process.kill().await;
        });
        Ok(Self { orders, supervisor })
    }

    pub fn suspend(&self, suspended: bool) {
        let _ = self.orders.send(suspended);
    }

    /// Kills it. Its data is thrown away, and a graceful stop would wait up to a minute for watches to end.
    pub async fn stop(self) {
        drop(self.orders);
        let _ = self.supervisor.await;
    }
}
