//! Answers the requests that runs send to a keeper.

use std::{sync::Arc, time::Duration};

use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, sync::Semaphore, time::sleep};

use super::Keeper;
use crate::{
    cluster::warm::protocol::{Connection, Envelope, KeeperReply, KeeperRequest, KeeperState, LeaseGrant},
    host::timeout,
    model::Fault,
};

const ACCEPT_PAUSE: Duration = Duration::from_secs(1);
const REQUEST_LIMIT: Duration = Duration::from_secs(10);

impl Keeper {
    pub(super) async fn accept_requests(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().answer(Connection::new(stream)))),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn answer(self: Arc<Self>, mut connection: Connection) {
        let Ok(Ok(Envelope { token, ask })) = timeout(REQUEST_LIMIT, connection.receive()).await else { return };
        if Sha256::digest(token) != Sha256::digest(&self.token) {
            return;
        }
        let reply = match ask {
            KeeperRequest::Lease => return drop(self.enqueue.send(connection)),
            KeeperRequest::State => KeeperReply::State(self.state.borrow().clone()),
            KeeperRequest::Settled => {
                self.up_is_waiting.notify_waiters();
                match self.state.subscribe().wait_for(|now| *now != KeeperState::Preparing).await {
                    Ok(now) => KeeperReply::State(now.clone()),
                    Err(_) => return,
                }
            }
            KeeperRequest::Stop => {
                self.stop.cancel();
                KeeperReply::Done
            }
            request => self.act_on_cluster(request, &mut connection).await.unwrap_or_else(KeeperReply::Failed),
        };
        let _ = connection.send(&reply).await;
    }

    async fn act_on_cluster(&self, request: KeeperRequest, connection: &mut Connection) -> Result<KeeperReply, Fault> {
        let _busy = self.busy.read().await;
        let is_lent = self.is_held() || *self.state.borrow() == KeeperState::InUse;
        let lent = self.running.borrow().clone().filter(|_| is_lent);
        let (cluster, grant) = lent.ok_or_else(|| Fault::exited("the kept cluster is gone"))?;
        // The run limits its own parallel boots.
        let boots = Semaphore::new(1);
        match request {
            KeeperRequest::StartControllers => cluster.start_controllers().await?,
            KeeperRequest::ResyncControllers if let Some(controllers) = &cluster.controllers => {
                controllers.resync().await?
            }
            KeeperRequest::Restart => cluster.lifecycle()?.restart(&boots).await?,
            KeeperRequest::Upgrade => return cluster.lifecycle()?.upgrade(&boots).await.map(KeeperReply::Upgraded),
            KeeperRequest::Expose(server) => {
                return cluster.lifecycle()?.expose(server).await.map(KeeperReply::Exposed);
            }
            KeeperRequest::AccessAs(group, tenant) => {
                return Ok(KeeperReply::Access(
                    cluster.lifecycle()?.access_as(&group, tenant.as_ref()).await?.map(Box::new),
                ));
            }
            KeeperRequest::Hold(namespace) => {
                self.running
                    .send_replace(Some((cluster, LeaseGrant { namespace: Some(namespace), ..grant })));
                self.state.send_replace(KeeperState::Held);
            }
            KeeperRequest::Visit if self.is_held() => {
                connection.send(&KeeperReply::Granted(Box::new(grant))).await?;
                connection.closed().await;
                // Restarts the timer of `until_idle`.
                self.state.send_modify(|_| {});
            }
            // There is nothing to resync or to visit. `answer` handles the other requests.
            _ => {}
        }
        Ok(KeeperReply::Done)
    }
}
