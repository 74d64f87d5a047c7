//! The process that keeps one cluster.

mod requests;

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tokio::{
    net::TcpListener,
    sync::{Mutex, Notify, RwLock, mpsc, watch},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    KeeperInfo, KeeperRegistry, KeeperState,
    protocol::{Connection, KeeperReply, LeaseGrant},
};
use crate::{
    binaries::{Platform, Store, StoreOptions},
    cluster::{Cluster, Provider, ProviderSpec, StartOptions, handle::RESET_LIMIT, pki},
    host::{Scratch, file_digest, timeout},
    model::{Column, Digest, Fault, FaultContext},
    results::Events,
};

/// A reset waits this long to leave the cores to the run's other columns, unless another run or `up` is waiting.
const RESET_DELAY: Duration = Duration::from_secs(3);
/// Nobody waits for a keeper's snapshot, so it can be generous.
const QUIET_AFTER_BOOT: Duration = Duration::from_secs(1);
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
/// How long a broken keeper stays, to tell its callers why.
const FAILURE_GRACE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct KeeperSpec {
    pub column: Column,
    pub provider: ProviderSpec,
    pub bare: bool,
    pub lifetime: Lifetime,
    pub idle: Duration,
    pub cache: PathBuf,
    pub registry: KeeperRegistry,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    UntilIdle,
    /// The keeper stops with the process that started it.
    WithParent,
    /// As `WithParent`, and for one run.
    OneRun,
}

/// What the task that runs the cluster and the tasks that answer requests share.
struct Keeper {
    token: String,
    state: watch::Sender<KeeperState>,
    running: watch::Sender<Option<(Cluster, LeaseGrant)>>,
    /// Read-locked by each request that works on the cluster, and by each visit.
    busy: RwLock<()>,
    /// The runs that wait for the cluster.
    borrowers: Mutex<mpsc::UnboundedReceiver<Connection>>,
    enqueue: mpsc::UnboundedSender<Connection>,
    up_is_waiting: Notify,
    stop: CancellationToken,
}

impl KeeperSpec {
    /// Equal for specs that give the same cluster, local files included. `None` if a cluster must not be used twice.
    pub fn key(&self) -> Option<String> {
        if self.provider.why_not_reusable().is_some() {
            return None;
        }
        let contents: Vec<_> = self.provider.local_files().iter().map(|file| file_digest(file).ok()).collect();
        Some(Digest::of((serde_json::to_string(&self.provider).ok()?, self.bare, contents)).to_string())
    }
}

/// Keeps the cluster until `stop`. `announce` is called as soon as the keeper can be reached, and `parent_gone`
/// resolves when the process that started this one exits or drops its `ParentLink`.
pub async fn keep(
    spec: KeeperSpec,
    announce: impl FnOnce(&KeeperInfo),
    parent_gone: impl Future<Output = ()> + Send + 'static,
    stop: CancellationToken,
) -> Result<(), Fault> {
    // The run that starts a keeper has fetched what it needs.
    let store = Store::open(StoreOptions {
        sources: Vec::new(),
        platform: Platform::current(),
        update: false,
        cache: Some(spec.cache.clone()),
        offline: true,
        stall_limit: Duration::ZERO,
        events: Events::channel().0,
    })?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing("listen on loopback")?;
    let info = KeeperInfo {
        column: spec.column.clone(),
        key: if spec.lifetime == Lifetime::OneRun { None } else { spec.key() },
        pid: std::process::id(),
        port: listener.local_addr().doing("listen on loopback")?.port(),
        token: hex::encode(Sha256::digest(pki::key_pair()?.0)),
    };
    let (enqueue, borrowers) = mpsc::unbounded_channel();
    let keeper = Arc::new(Keeper {
        token: info.token.clone(),
        state: watch::Sender::new(KeeperState::Preparing),
        running: watch::Sender::new(None),
        busy: RwLock::default(),
        borrowers: Mutex::new(borrowers),
        enqueue,
        up_is_waiting: Notify::new(),
        stop,
    });
    let _registration = spec.registry.register(&info)?;
    let _requests = AbortOnDropHandle::new(tokio::spawn(keeper.clone().accept_requests(listener)));
    let KeeperSpec { bare, lifetime, .. } = spec;
    let follow_parent = || AbortOnDropHandle::new(tokio::spawn(keeper.clone().stop_when(parent_gone)));
    let _parent = (lifetime != Lifetime::UntilIdle).then(follow_parent);
    announce(&info);

    let provider = spec.provider.clone().provider(Arc::new(store));
    loop {
        let scratch = Scratch::new()?;
        let options = StartOptions { scratch: scratch.path().to_owned(), logs: scratch.path().join("logs"), bare };
        let next = keeper.stop.run_until_cancelled(keeper.serve(&*provider, &options, &spec)).await;
        if let Some((cluster, _)) = keeper.running.send_replace(None) {
            cluster.release().await;
        }
        provider.clear(&options, false).await?;
        match next {
            // A cluster from files that have changed since would not be the one that the key stands for.
            Some(Ok(Then::Replace)) if spec.key() == info.key => {}
            None | Some(Ok(_)) => return Ok(()),
            Some(Err(fault)) => {
                keeper.state.send_replace(KeeperState::Broken(fault.clone()));
                let explain = timeout(FAILURE_GRACE, keeper.refuse_borrowers(KeeperReply::Failed(fault.clone())));
                keeper.stop.run_until_cancelled(explain).await;
                return Err(fault);
            }
        }
    }
}

/// What a keeper does once its cluster has stopped.
enum Then {
    Replace,
    End,
}

impl Keeper {
    /// Starts one cluster, and lends it to one run after another for as long as it can be reset.
    async fn serve(&self, provider: &dyn Provider, options: &StartOptions, spec: &KeeperSpec) -> Result<Then, Fault> {
        let KeeperSpec { lifetime, idle, .. } = *spec;
        self.state.send_replace(KeeperState::Preparing);
        fs::create_dir(&options.logs).doing("make a directory for logs")?;
        let cluster = provider.start(options).await?;
        let grant = LeaseGrant {
            access: (*cluster.api.access).clone(),
            logs: options.logs.clone(),
            audit: cluster.audit.clone(),
            namespace: None,
        };
        self.running.send_replace(Some((cluster.clone(), grant.clone())));
        cluster.start_controllers().await?;
        if lifetime != Lifetime::OneRun {
            let settled = timeout(SETTLE_LIMIT, cluster.snapshot_when_quiet(QUIET_AFTER_BOOT));
            settled.await.doing("wait for the new cluster to settle")??;
        }
        let mut is_new = true;
        loop {
            cluster.set_suspended(true).await;
            self.state.send_replace(KeeperState::Free);
            let mut connection = tokio::select! {
                biased;
                _ = cluster.wait_for_exit() => return Ok(Then::Replace),
                Some(connection) = self.next_borrower() => connection,
                () = sleep(idle), if lifetime != Lifetime::WithParent => return Ok(Then::End),
            };
            cluster.set_suspended(false).await;
            // An earlier borrower may have kept the credentials and written since, so a used cluster is restored again.
            // A cluster that cannot be reset is lent once, and then replaced.
            let ready = match is_new {
                true => matches!(timeout(RESET_LIMIT, cluster.snapshot_when_quiet(Duration::ZERO)).await, Ok(Ok(()))),
                false => restore(&cluster).await,
            };
            if !ready {
                let _ = self.enqueue.send(connection);
                return Ok(Then::Replace);
            }
            if !std::mem::take(&mut is_new) {
                // Each run gets empty logs.
                let logs = fs::read_dir(&options.logs).into_iter().flatten().flatten();
                logs.for_each(|log| drop(File::create(log.path())));
            }
            self.state.send_replace(KeeperState::InUse);
            let _ = connection.send(&KeeperReply::Granted(Box::new(grant.clone()))).await;
            let final_reply = tokio::select! {
                () = connection.closed() => KeeperReply::Done,
                fault = cluster.wait_for_exit() => KeeperReply::Failed(fault),
                () = self.refuse_borrowers(KeeperReply::State(KeeperState::InUse)) => KeeperReply::Done,
            };
            let is_held = self.is_held() && matches!(final_reply, KeeperReply::Done);
            if !is_held {
                self.state.send_replace(KeeperState::Preparing);
            }
            let _ = connection.send(&final_reply).await;
            if is_held {
                tokio::select! {
                    () = self.until_idle(idle) => {}
                    _ = cluster.wait_for_exit() => {}
                    () = self.refuse_borrowers(KeeperReply::State(KeeperState::Held)) => {}
                }
            }
            if is_held || lifetime == Lifetime::OneRun {
                return Ok(Then::End);
            }
            // A killed run may have left a restart under way.
            let requests_ended = timeout(RESET_LIMIT, self.busy.write()).await.is_ok();
            if !requests_ended || !matches!(final_reply, KeeperReply::Done) {
                return Ok(Then::Replace);
            }
            cluster.set_suspended(true).await;
            tokio::select! {
                Some(next) = self.next_borrower() => drop(self.enqueue.send(next)),
                _ = timeout(RESET_DELAY, self.up_is_waiting.notified()) => {
                    if !restore(&cluster).await {
                        return Ok(Then::Replace);
                    }
                }
            }
        }
    }

    async fn next_borrower(&self) -> Option<Connection> {
        self.borrowers.lock().await.recv().await
    }

    fn is_held(&self) -> bool {
        *self.state.borrow() == KeeperState::Held
    }

    async fn refuse_borrowers(&self, reply: KeeperReply) {
        while let Some(mut connection) = self.next_borrower().await {
            let _ = connection.send(&reply).await;
        }
    }

    /// Resolves once a held cluster has had no visitor for `idle`.
    async fn until_idle(&self, idle: Duration) {
        let mut visits = self.state.subscribe();
        while timeout(idle, visits.changed()).await.is_ok() || self.busy.try_write().is_err() {}
    }

    async fn stop_when(self: Arc<Self>, parent_gone: impl Future<Output = ()>) {
        parent_gone.await;
        if !self.is_held() {
            self.stop.cancel();
        }
    }
}

/// Returns whether a used cluster is clean and ready again.
async fn restore(cluster: &Cluster) -> bool {
    cluster.set_suspended(false).await;
    cluster.restore().await && cluster.start_controllers().await.is_ok()
}
