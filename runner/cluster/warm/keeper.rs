//! The process that keeps one cluster.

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
    sync::{Mutex, Notify, RwLock, Semaphore, mpsc, watch},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    KeeperInfo, KeeperState, Registry,
    protocol::{Connection, Envelope, Grant, KeeperRequest, Reply},
};
use crate::{
    binaries::{Platform, Store, StoreOptions},
    cluster::{
        Cluster, Provider, ProviderSpec, StartOptions,
        handle::{RESET_LIMIT, Reset},
        pki,
    },
    host::{Scratch, file_digest, timeout},
    model::Digest,
    model::{Column, Fault, FaultContext},
    results::Events,
};

/// Leaves the cores to the run's other columns, unless another run or `up` is waiting.
const RESET_DELAY: Duration = Duration::from_secs(3);
/// Nobody waits for a keeper's snapshot, so it can be generous.
const QUIET_AFTER_BOOT: Duration = Duration::from_secs(1);
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);
const CALL_LIMIT: Duration = Duration::from_secs(10);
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
    pub registry: Registry,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// Until it is idle for too long.
    UntilIdle,
    /// No longer than the process that started it.
    WithParent,
    /// As `WithParent`, and for one run.
    OneRun,
}

/// What the task that runs the cluster and the tasks that answer calls share.
struct Keeper {
    token: String,
    state: watch::Sender<KeeperState>,
    running: watch::Sender<Option<Running>>,
    /// Read-locked by each call that works on the cluster, and by each visit.
    busy: RwLock<()>,
    /// The runs that wait for the cluster.
    borrowers: Mutex<mpsc::UnboundedReceiver<Connection>>,
    enqueue: mpsc::UnboundedSender<Connection>,
    /// `up` is waiting for it.
    awaited: Notify,
    stop: CancellationToken,
}

#[derive(Clone)]
struct Running {
    cluster: Cluster,
    grant: Grant,
}

impl KeeperSpec {
    /// The same for two specs whose clusters are alike, down to the content of local files. `None` if a cluster must
    /// not be used twice.
    pub fn key(&self) -> Option<String> {
        if self.provider.why_not_reusable().is_some() {
            return None;
        }
        let contents: Vec<_> = self.provider.local_files().iter().map(|file| file_digest(file).ok()).collect();
        Some(Digest::of((serde_json::json!(self.provider).to_string(), self.bare, contents)).to_string())
    }
}

/// Keeps the cluster until `stop`. `announce` is called as soon as the keeper can be reached, and `parent_gone`
/// resolves when the process that started this one lets go.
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
        awaited: Notify::new(),
        stop,
    });
    let _registration = spec.registry.register(&info)?;
    let _calls = AbortOnDropHandle::new(tokio::spawn(keeper.clone().take_calls(listener)));
    let KeeperSpec { bare, lifetime, idle, .. } = spec;
    let follow_parent = || AbortOnDropHandle::new(tokio::spawn(keeper.clone().stop_when(parent_gone)));
    let _parent = (lifetime != Lifetime::UntilIdle).then(follow_parent);
    announce(&info);

    let provider = spec.provider.clone().provider(Arc::new(store));
    loop {
        let scratch = Scratch::new()?;
        let options = StartOptions { scratch: scratch.path().to_owned(), logs: scratch.path().join("logs"), bare };
        let next = keeper.stop.run_until_cancelled(keeper.serve(&*provider, &options, lifetime, idle)).await;
        if let Some(running) = keeper.running.send_replace(None) {
            running.cluster.release().await;
        }
        provider.clear(&options, false).await?;
        match next {
            // A cluster from files that have changed since would not be the one that the key stands for.
            Some(Ok(Next::Replace)) if spec.key() == info.key => {}
            None | Some(Ok(_)) => return Ok(()),
            Some(Err(fault)) => {
                keeper.state.send_replace(KeeperState::Broken(fault.clone()));
                let explain = timeout(FAILURE_GRACE, keeper.refuse_borrowers(Reply::Failed(fault.clone())));
                keeper.stop.run_until_cancelled(explain).await;
                return Err(fault);
            }
        }
    }
}

enum Next {
    Replace,
    End,
}

impl Keeper {
    /// The life of one cluster.
    async fn serve(
        &self,
        provider: &dyn Provider,
        options: &StartOptions,
        lifetime: Lifetime,
        idle: Duration,
    ) -> Result<Next, Fault> {
        self.state.send_replace(KeeperState::Preparing);
        fs::create_dir(&options.logs).doing("make a directory for logs")?;
        let cluster = provider.start(options).await?;
        let grant = Grant {
            access: (*cluster.api.access).clone(),
            logs: options.logs.clone(),
            audit: cluster.audit.clone(),
            namespace: None,
        };
        self.running
            .send_replace(Some(Running { cluster: cluster.clone(), grant: grant.clone() }));
        if let Some(controllers) = &cluster.controllers {
            controllers.start().await?;
        }
        // A cluster with no reset is lent once, and then replaced.
        let reset = cluster.reset.as_deref();
        if let Some(reset) = reset.filter(|_| lifetime != Lifetime::OneRun) {
            timeout(SETTLE_LIMIT, reset.snapshot(QUIET_AFTER_BOOT))
                .await
                .doing("wait for the new cluster to settle")??;
        }
        let mut is_new = true;
        loop {
            set_suspended(reset, true).await;
            self.state.send_replace(KeeperState::Free);
            let mut connection = tokio::select! {
                biased;
                _ = cluster.died() => return Ok(Next::Replace),
                Some(connection) = self.next_borrower() => connection,
                () = sleep(idle), if lifetime != Lifetime::WithParent => return Ok(Next::End),
            };
            set_suspended(reset, false).await;
            // Until it is first lent, nobody has had its keys. Afterwards, somebody may have kept them.
            let ready = match is_new {
                true => take_snapshot(reset).await,
                false => restore(&cluster).await,
            };
            if !ready {
                let _ = self.enqueue.send(connection);
                return Ok(Next::Replace);
            }
            if !std::mem::take(&mut is_new) {
                fs::read_dir(&options.logs)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|log| drop(File::create(log.path())));
            }
            self.state.send_replace(KeeperState::InUse);
            let _ = connection.send(&Reply::Granted(Box::new(grant.clone()))).await;
            let final_reply = tokio::select! {
                () = connection.closed() => Reply::Done,
                fault = cluster.died() => Reply::Failed(fault),
                () = self.refuse_borrowers(Reply::State(KeeperState::InUse)) => Reply::Done,
            };
            let is_held = self.is_held() && matches!(final_reply, Reply::Done);
            if !is_held {
                self.state.send_replace(KeeperState::Preparing);
            }
            let _ = connection.send(&final_reply).await;
            if is_held {
                tokio::select! {
                    () = self.until_idle(idle) => {}
                    _ = cluster.died() => {}
                    () = self.refuse_borrowers(Reply::State(KeeperState::Held)) => {}
                }
            }
            if is_held || lifetime == Lifetime::OneRun {
                return Ok(Next::End);
            }
            // A killed run may have left a restart under way.
            let calls_ended = timeout(RESET_LIMIT, self.busy.write()).await.is_ok();
            if !calls_ended || !matches!(final_reply, Reply::Done) {
                return Ok(Next::Replace);
            }
            set_suspended(reset, true).await;
            tokio::select! {
                Some(next) = self.next_borrower() => drop(self.enqueue.send(next)),
                _ = timeout(RESET_DELAY, self.awaited.notified()) => {
                    if !restore(&cluster).await {
                        return Ok(Next::Replace);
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

    async fn refuse_borrowers(&self, reply: Reply) {
        while let Some(mut connection) = self.next_borrower().await {
            let _ = connection.send(&reply).await;
        }
    }

    /// A visit that begins or ends starts the time anew.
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

    async fn take_calls(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().answer(Connection::new(stream)))),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn answer(self: Arc<Self>, mut connection: Connection) {
        let Ok(Ok(Envelope { token, ask })) = timeout(CALL_LIMIT, connection.receive()).await else { return };
        if Sha256::digest(token) != Sha256::digest(&self.token) {
            return;
        }
        let reply = match ask {
            KeeperRequest::Lease => return drop(self.enqueue.send(connection)),
            KeeperRequest::State => Reply::State(self.state.borrow().clone()),
            KeeperRequest::Settled => {
                self.awaited.notify_waiters();
                match self.state.subscribe().wait_for(|now| *now != KeeperState::Preparing).await {
                    Ok(now) => Reply::State(now.clone()),
                    Err(_) => return,
                }
            }
            KeeperRequest::Stop => {
                self.stop.cancel();
                Reply::Done
            }
            work => self.work(work, &mut connection).await.unwrap_or_else(Reply::Failed),
        };
        let _ = connection.send(&reply).await;
    }

    async fn work(&self, ask: KeeperRequest, connection: &mut Connection) -> Result<Reply, Fault> {
        let _busy = self.busy.read().await;
        let is_lent = self.is_held() || *self.state.borrow() == KeeperState::InUse;
        let lent = self.running.borrow().clone().filter(|_| is_lent);
        let Running { cluster, grant } = lent.ok_or_else(|| Fault::exited("the kept cluster is gone"))?;
        // The run counts its own boots.
        let boots = Semaphore::new(1);
        match ask {
            KeeperRequest::StartControllers if let Some(controllers) = &cluster.controllers => {
                controllers.start().await?
            }
            KeeperRequest::ResyncControllers if let Some(controllers) = &cluster.controllers => {
                controllers.resync().await?
            }
            KeeperRequest::StartControllers | KeeperRequest::ResyncControllers => {}
            KeeperRequest::Restart => cluster.lifecycle()?.restart(&boots).await?,
            KeeperRequest::Upgrade => return cluster.upgrades()?.upgrade(&boots).await.map(Reply::Upgraded),
            KeeperRequest::Expose(server) => return cluster.lifecycle()?.expose(server).await.map(Reply::Exposed),
            KeeperRequest::AccessAs(group) => {
                return Ok(Reply::Access(cluster.lifecycle()?.access_as(&group).await?.map(Box::new)));
            }

            KeeperRequest::Hold(namespace) => {
                let grant = Grant { namespace: Some(namespace), ..grant };
                self.running.send_replace(Some(Running { cluster, grant }));
                self.state.send_replace(KeeperState::Held);
            }
            KeeperRequest::Visit if self.is_held() => {
                connection.send(&Reply::Granted(Box::new(grant))).await?;
                connection.closed().await;
                self.state.send_modify(|_| {});
            }
            KeeperRequest::Visit
            | KeeperRequest::State
            | KeeperRequest::Settled
            | KeeperRequest::Lease
            | KeeperRequest::Stop => {}
        }
        Ok(Reply::Done)
    }
}

async fn set_suspended(reset: Option<&dyn Reset>, suspended: bool) {
    if let Some(reset) = reset {
        reset.set_suspended(suspended).await;
    }
}

/// Gives whether a new cluster can be lent.
async fn take_snapshot(reset: Option<&dyn Reset>) -> bool {
    let Some(reset) = reset else { return true };
    matches!(timeout(RESET_LIMIT, reset.snapshot(Duration::ZERO)).await, Ok(Ok(())))
}

/// Gives whether a used cluster is clean again.
async fn restore(cluster: &Cluster) -> bool {
    set_suspended(cluster.reset.as_deref(), false).await;
    match &cluster.controllers {
        Some(controllers) => cluster.restore().await && controllers.start().await.is_ok(),
        None => cluster.restore().await,
    }
}
