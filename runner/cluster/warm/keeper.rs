//! The process that keeps one cluster.

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::{
    net::TcpListener,
    sync::{Mutex, RwLock, Semaphore, mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Note, Registry,
    wire::{Ask, Call, Grant, Reply, Standing, Wire},
};
use crate::{
    cluster::{Cluster, Provider, Recipe, Site, pki},
    fault::{Doing, Fault},
    host::Scratch,
    results::Column,
};

/// Past this, a new cluster is the quicker way to a clean one.
const RESET_LIMIT: Duration = Duration::from_secs(20);
/// Leaves the cores to the run's other columns, unless another run is waiting.
const RESET_DELAY: Duration = Duration::from_secs(3);
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// For those that are about to ask why.
const LAST_WORDS: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub column: Column,
    pub recipe: Recipe,
    pub bare: bool,
    pub life: Life,
    pub idle: Duration,
    pub cache: PathBuf,
    pub registry: Registry,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Life {
    /// Until it is idle for too long.
    Free,
    /// No longer than the process that started it.
    Tied,
    /// Tied, and for one run.
    Once,
}

/// What the calls and the cluster's own course share.
struct Desk {
    token: String,
    standing: watch::Sender<Standing>,
    cluster: watch::Sender<Option<(Arc<dyn Cluster>, Grant)>>,
    /// Read-locked by each call that works on the cluster, and by each visit.
    busy: RwLock<()>,
    borrowers: (mpsc::UnboundedSender<Wire>, Mutex<mpsc::UnboundedReceiver<Wire>>),
    stop: CancellationToken,
}

impl Order {
    /// The same for two orders whose clusters are alike. `None` if a cluster must not be used twice.
    pub fn key(&self) -> Option<String> {
        let all = serde_json::json!([crate::USER_AGENT, self.recipe, self.bare]);
        self.recipe.goes_stale().is_none().then(|| hex::encode(Sha256::digest(all.to_string())))
    }
}

/// Keeps the cluster until `stop`. `announce` is called as soon as it can be reached, and `untied` resolves when the
/// process that started this one lets go.
pub async fn keep(
    order: Order,
    provider: impl FnOnce(Recipe) -> Box<dyn Provider>,
    announce: impl FnOnce(&Note),
    untied: impl Future<Output = ()> + Send + 'static,
    stop: CancellationToken,
) -> Result<(), Fault> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing("listen on loopback")?;
    let note = Note {
        column: order.column.clone(),
        key: order.key().filter(|_| order.life != Life::Once),
        pid: std::process::id(),
        port: listener.local_addr().doing("listen on loopback")?.port(),
        token: hex::encode(Sha256::digest(pki::key_pair()?.0)),
    };
    let (sender, receiver) = mpsc::unbounded_channel();
    let desk = Arc::new(Desk {
        token: note.token.clone(),
        standing: watch::Sender::new(Standing::GettingReady),
        cluster: watch::Sender::new(None),
        busy: RwLock::default(),
        borrowers: (sender, Mutex::new(receiver)),
        stop,
    });
    let _entry = order.registry.enter(&note)?;
    let _calls = AbortOnDropHandle::new(tokio::spawn(desk.clone().take_calls(listener)));
    let Order { recipe, bare, life, idle, .. } = order;
    let _tie = (life != Life::Free).then(|| AbortOnDropHandle::new(tokio::spawn(desk.clone().stop_when(untied))));
    announce(&note);

    let provider = provider(recipe);
    loop {
        let scratch = Scratch::new()?;
        let site = Site { scratch: scratch.path().to_owned(), logs: scratch.path().join("logs"), bare };
        let course = desk.stop.run_until_cancelled(desk.serve(&*provider, &site, life, idle)).await;
        if let Some((cluster, _)) = desk.cluster.send_replace(None) {
            cluster.stop().await;
        }
        provider.clear(&site, false).await?;
        match course {
            Some(Ok(Next::Replace)) => {}
            None | Some(Ok(Next::End)) => return Ok(()),
            Some(Err(fault)) => {
                desk.standing.send_replace(Standing::Broken(fault.clone()));
                desk.stop.run_until_cancelled(timeout(LAST_WORDS, desk.turn_away(Reply::Failed(fault.clone())))).await;
                return Err(fault);
            }
        }
    }
}

enum Next {
    Replace,
    End,
}

impl Desk {
    /// The life of one cluster.
    async fn serve(&self, provider: &dyn Provider, site: &Site, life: Life, idle: Duration) -> Result<Next, Fault> {
        self.standing.send_replace(Standing::GettingReady);
        fs::create_dir(&site.logs).doing("make a folder for logs")?;
        let cluster = provider.start(site).await?;
        let grant = Grant { access: (*cluster.api().access).clone(), logs: site.logs.clone() };
        self.cluster.send_replace(Some((cluster.clone(), grant.clone())));
        cluster.start_controllers().await?;
        if life != Life::Once {
            timeout(SETTLE_LIMIT, cluster.mark_clean(true)).await.doing("wait for the new cluster to settle")??;
        }
        let is_clean = async || {
            cluster.suspend(false).await;
            matches!(timeout(RESET_LIMIT, cluster.reset()).await, Ok(Ok(true)))
        };
        let mut is_new = true;
        loop {
            cluster.suspend(true).await;
            self.standing.send_replace(Standing::Free);
            let mut wire = tokio::select! {
                biased;
                _ = cluster.died() => return Ok(Next::Replace),
                Some(wire) = self.next_borrower() => wire,
                () = sleep(idle), if life != Life::Tied => return Ok(Next::End),
            };
            cluster.suspend(false).await;
            // Until it is first lent, nobody has had its keys. Afterwards, somebody may have kept them.
            let ready = match is_new {
                true => matches!(timeout(RESET_LIMIT, cluster.mark_clean(false)).await, Ok(Ok(()))),
                false => is_clean().await,
            };
            if !ready {
                let _ = self.borrowers.0.send(wire);
                return Ok(Next::Replace);
            }
            if !std::mem::take(&mut is_new) {
                fs::read_dir(&site.logs).into_iter().flatten().flatten().for_each(|log| drop(File::create(log.path())));
            }
            self.standing.send_replace(Standing::InUse);
            let _ = wire.send(&Reply::Granted(Box::new(grant.clone()))).await;
            let last_word = tokio::select! {
                () = wire.closed() => Reply::Done,
                fault = cluster.died() => Reply::Failed(fault),
                () = self.turn_away(Reply::Standing(Standing::InUse)) => Reply::Done,
            };
            let is_held = self.is_held() && matches!(last_word, Reply::Done);
            if !is_held {
                self.standing.send_replace(Standing::GettingReady);
            }
            let _ = wire.send(&last_word).await;
            if is_held {
                tokio::select! {
                    () = self.until_idle(idle) => {}
                    _ = cluster.died() => {}
                    () = self.turn_away(Reply::Standing(Standing::Held)) => {}
                }
            }
            if is_held || life == Life::Once {
                return Ok(Next::End);
            }
            // A killed run may have left a restart under way.
            let calls_ended = timeout(RESET_LIMIT, self.busy.write()).await.is_ok();
            if !calls_ended || !matches!(last_word, Reply::Done) {
                return Ok(Next::Replace);
            }
            cluster.suspend(true).await;
            if let Ok(Some(next)) = timeout(RESET_DELAY, self.next_borrower()).await {
                let _ = self.borrowers.0.send(next);
            } else if !is_clean().await {
                return Ok(Next::Replace);
            }
        }
    }

    async fn next_borrower(&self) -> Option<Wire> {
        self.borrowers.1.lock().await.recv().await
    }

    fn is_held(&self) -> bool {
        *self.standing.borrow() == Standing::Held
    }

    async fn turn_away(&self, reply: Reply) {
        while let Some(mut wire) = self.next_borrower().await {
            let _ = wire.send(&reply).await;
        }
    }

    /// A visit that begins or ends starts the time anew.
    async fn until_idle(&self, idle: Duration) {
        let mut visits = self.standing.subscribe();
        while timeout(idle, visits.changed()).await.is_ok() || self.busy.try_write().is_err() {}
    }

    async fn stop_when(self: Arc<Self>, untied: impl Future<Output = ()>) {
        untied.await;
        if !self.is_held() {
            self.stop.cancel();
        }
    }

    async fn take_calls(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().answer(Wire::new(stream)))),
                Err(_) => sleep(LAST_WORDS).await,
            }
        }
    }

    async fn answer(self: Arc<Self>, mut wire: Wire) {
        let Ok(Ok(Call { token, ask })) = timeout(CALL_LIMIT, wire.receive()).await else { return };
        if Sha256::digest(token) != Sha256::digest(&self.token) {
            return;
        }
        let reply = match ask {
            Ask::Lease => return drop(self.borrowers.0.send(wire)),
            Ask::Standing => Reply::Standing(self.standing.borrow().clone()),
            Ask::Settled => match self.standing.subscribe().wait_for(|now| *now != Standing::GettingReady).await {
                Ok(now) => Reply::Standing(now.clone()),
                Err(_) => return,
            },
            Ask::Stop => {
                self.stop.cancel();
                Reply::Done
            }
            work => self.work(work, &mut wire).await.unwrap_or_else(Reply::Failed),
        };
        let _ = wire.send(&reply).await;
    }

    async fn work(&self, ask: Ask, wire: &mut Wire) -> Result<Reply, Fault> {
        let _busy = self.busy.read().await;
        let is_lent = self.is_held() || *self.standing.borrow() == Standing::InUse;
        let lent = self.cluster.borrow().clone().filter(|_| is_lent);
        let (cluster, grant) = lent.ok_or_else(|| Fault::new("the kept cluster is gone"))?;
        // The run counts its own boots.
        let boots = Semaphore::new(1);
        match ask {
            Ask::StartControllers => cluster.start_controllers().await?,
            Ask::SyncControllers => cluster.sync_controllers().await?,
            Ask::Restart => cluster.restart(&boots).await?,
            Ask::Upgrade => return cluster.upgrade(&boots).await.map(Reply::Upgraded),
            Ask::Expose(server) => return cluster.expose(server).await.map(Reply::Exposed),
            Ask::Hold => drop(self.standing.send_replace(Standing::Held)),
            Ask::Visit if self.is_held() => {
                wire.send(&Reply::Granted(Box::new(grant))).await?;
                wire.closed().await;
                self.standing.send_modify(|_| {});
            }
            Ask::Visit | Ask::Standing | Ask::Settled | Ask::Lease | Ask::Stop => {}
        }
        Ok(Reply::Done)
    }
}
