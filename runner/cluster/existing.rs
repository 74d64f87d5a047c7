//! A cluster that is already there, by a kubeconfig context that the user names.

use std::time::Duration;

use async_trait::async_trait;

use super::{Cluster, Provider, StartOptions};
use crate::{
    api::{Access, Api},
    host::timeout,
    model::{Capabilities, Fault, ServerVersion},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(60);

pub struct Existing {
    api: Api,
    allowed: Vec<String>,
}

impl Existing {
    /// Also returns the server's version, which names the column.
    pub async fn connect(context: &str, access: Access, allowed: Vec<String>) -> Result<(Self, ServerVersion), Fault> {
        let connect = async {
            let api = Api::connect(access).await?.shared();
            api.version().await.map(|version| (Self { api, allowed }, version))
        };
        let answer = timeout(CONNECT_LIMIT, connect).await.unwrap_or_else(|_| Err(Fault::timeout("no answer")));
        answer.map_err(|fault| fault.context(format_args!("cannot reach the context {context}")))
    }
}

#[async_trait]
impl Provider for Existing {
    fn capabilities(&self, _: bool) -> Capabilities {
        Capabilities::Shared
    }

    async fn prepare(&self) -> Result<(), Fault> {
        Ok(())
    }

    async fn start(&self, _: &StartOptions) -> Result<Cluster, Fault> {
        Ok(Cluster { allowed: self.allowed.clone(), ..Cluster::new(self.api.clone()) })
    }
}
