//! Creates an object once for all the suites whose setups create it, and gives each the answer that it would get alone.

use std::{collections::BTreeSet, sync::Arc};

use http::Method;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    api::{Request, ResourcePath, Response},
    model::Fault,
};

#[derive(Default)]
pub(super) struct SharedCreates(Mutex<Vec<SharedCreate>>);

struct SharedCreate {
    path: String,
    object: Value,
    /// The sessions that have asked. One that asks again gets the server's own answer.
    sessions: BTreeSet<String>,
    response: Arc<OnceCell<Response>>,
}

impl SharedCreates {
    /// `send` is awaited unless another session has sent the same request.
    pub async fn once(
        &self,
        session: &str,
        request: &Request,
        send: impl Future<Output = Result<Response, Fault>>,
    ) -> Result<Response, Fault> {
        match self.response_for(session, request) {
            Some(response) => response.get_or_try_init(|| send).await.cloned(),
            None => send.await,
        }
    }

    fn response_for(&self, session: &str, request: &Request) -> Option<Arc<OnceCell<Response>>> {
        let is_create = request.method == Method::POST
            && ResourcePath::of(&request.path)?.name.is_none()
            && !request.path.contains('?');
        let object: Value = serde_json::from_slice(&request.body).ok().filter(|_| is_create)?;
        object["metadata"]["name"].as_str()?;
        let mut creates = self.0.lock();
        if let Some(known) = creates.iter_mut().find(|known| known.path == request.path && known.object == object) {
            return known.sessions.insert(session.to_owned()).then(|| known.response.clone());
        }
        let response = Arc::<OnceCell<Response>>::default();
        let sessions = BTreeSet::from([session.to_owned()]);
        creates.push(SharedCreate { path: request.path.clone(), object, sessions, response: response.clone() });
        Some(response)
    }
}
