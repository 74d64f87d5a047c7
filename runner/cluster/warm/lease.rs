//! A kept cluster, as seen by the run that borrows it.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::{
    KeeperInfo, ParentLink,
    protocol::{Connection, KeeperReply, KeeperRequest},
};
use crate::{
    api::{Access, Api},
    cluster::{
        Cluster, Tenant,
        handle::{Controllers, Lifecycle, ServerExit},
    },
    host::timeout,
    model::{Fault, ProviderKind, Version},
};

const RETURN_LIMIT: Duration = Duration::from_secs(5);

pub struct Lease {
    /// For a held cluster: the namespace of the test that failed.
    pub namespace: Option<String>,
    keeper: KeeperInfo,
    keeper_logs: PathBuf,
    run_logs: PathBuf,
    /// Also set once the keeper has taken the cluster back.
    exit: ServerExit,
    give_back: parking_lot::Mutex<Option<oneshot::Sender<()>>>,
    _connection: AbortOnDropHandle<()>,
    _link: Option<ParentLink>,
}

impl Lease {
    /// Waits while the cluster is being prepared. `None` if another run has it. `stop` copies its logs to `logs`.
    pub async fn take(keeper: &KeeperInfo, logs: &Path, link: Option<ParentLink>) -> Result<Option<Cluster>, Fault> {
        Self::open(keeper, KeeperRequest::Lease, logs, link).await
    }

    /// For a cluster that is held.
    pub async fn visit(keeper: &KeeperInfo, logs: &Path) -> Result<Option<Cluster>, Fault> {
        Self::open(keeper, KeeperRequest::Visit, logs, None).await
    }

    /// Leaves the cluster running after the run, for the user to look at.
    pub async fn leave_running(&self, namespace: &str) -> Result<(), Fault> {
        self.keeper.ask(KeeperRequest::Hold(namespace.to_owned())).await.map(drop)
    }

    async fn open(
        keeper: &KeeperInfo,
        request: KeeperRequest,
        logs: &Path,
        link: Option<ParentLink>,
    ) -> Result<Option<Cluster>, Fault> {
        let mut connection = Connection::open(keeper, request).await?;
        let KeeperReply::Granted(grant) = connection.reply().await? else { return Ok(None) };
        let exit = ServerExit::default();
        let (give_back, given_back) = oneshot::channel();
        let lease = Arc::new(Self {
            namespace: grant.namespace,
            keeper: keeper.clone(),
            keeper_logs: grant.logs.clone(),
            run_logs: logs.to_owned(),
            exit: exit.clone(),
            give_back: Some(give_back).into(),
            _connection: AbortOnDropHandle::new(tokio::spawn(keep_open(connection, given_back, exit.clone()))),
            _link: link,
        });
        let is_native = keeper.column.provider == ProviderKind::Native;
        Ok(Some(Cluster {
            logs: Some(grant.logs),
            audit: grant.audit,
            exit: Some(exit),
            lifecycle: Some(lease.clone()),
            controllers: if is_native { Some(lease.clone()) } else { None },

            lease: Some(lease),
            ..Cluster::new(Api::connect(grant.access).await?)
        }))
    }
}

/// The cluster is this run's for as long as the connection is open.
async fn keep_open(mut connection: Connection, given_back: oneshot::Receiver<()>, exit: ServerExit) {
    let final_reply = tokio::select! {
        reply = connection.reply() => reply,
        _ = given_back => match connection.send(&KeeperReply::Done).await {
            Ok(()) => connection.reply().await,
            Err(fault) => Err(fault),
        },
    };
    exit.report(final_reply.err().unwrap_or_else(|| Fault::exited("the cluster was given back")));
}

#[async_trait]
impl Lifecycle for Lease {
    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault> {
        let _permit = boots.acquire().await;
        match self.keeper.ask(KeeperRequest::Upgrade).await? {
            KeeperReply::Upgraded(version) => Ok(version),
            _ => Err(Fault::bad_reply("the kept cluster gave no version")),
        }
    }

    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault> {
        match self.keeper.ask(KeeperRequest::Expose(server)).await? {
            KeeperReply::Exposed(address) => Ok(address),
            _ => Err(Fault::bad_reply("the kept cluster gave no address")),
        }
    }

    async fn access_as(&self, group: &str, tenant: Option<&Tenant>) -> Result<Option<Access>, Fault> {
        match self.keeper.ask(KeeperRequest::AccessAs(group.to_owned(), tenant.cloned())).await? {
            KeeperReply::Access(access) => Ok(access.map(|access| *access)),
            _ => Err(Fault::bad_reply("the kept cluster gave no credentials")),
        }
    }

    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault> {
        let _permit = boots.acquire().await;
        self.keeper.ask(KeeperRequest::Restart).await.map(drop)
    }

    /// Waits until the keeper knows, so that the next run does not find the cluster in use.
    async fn stop(&self) {
        for log in fs::read_dir(&self.keeper_logs).into_iter().flatten().flatten() {
            let _ = fs::copy(log.path(), self.run_logs.join(log.file_name()));
        }
        self.give_back.lock().take();
        let _ = timeout(RETURN_LIMIT, self.exit.wait()).await;
    }
}

#[async_trait]
impl Controllers for Lease {
    async fn start(&self) -> Result<(), Fault> {
        self.keeper.ask(KeeperRequest::StartControllers).await.map(drop)
    }

    async fn resync(&self) -> Result<(), Fault> {
        self.keeper.ask(KeeperRequest::ResyncControllers).await.map(drop)
    }
}
