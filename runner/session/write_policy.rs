//! On a cluster that is not ours, a step may change only what the run created.

use http::{Method, StatusCode};

use super::Testbed;
use crate::{
    api::{Address, Request},
    model::Fault,
};

/// Why `request` must not be sent, if it must not.
pub(super) async fn refusal(testbed: &Testbed, request: &Request) -> Result<Option<String>, Fault> {
    if testbed.cluster.is_disposable() || [Method::GET, Method::HEAD, Method::OPTIONS].contains(&request.method) {
        return Ok(None);
    }
    let foreign = || Some(format!("it would change {}, which this run did not create", request.bare_path()));
    let Some(address) = Address::of(request.bare_path()) else { return Ok(foreign()) };
    if address.resource == "nodes" && request.path.starts_with("/api/") {
        return Ok(Some("it changes nodes, which is never done on an existing cluster".into()));
    }
    if address.namespace.is_some_and(|namespace| testbed.ledger.has_namespace(namespace)) {
        return Ok(None);
    }
    let Some(object) = address.object else { return Ok(foreign().filter(|_| request.method != Method::POST)) };
    let current = testbed.api().send(&Request::get(object)).await?;
    let ours = current.body()["metadata"]["uid"].as_str().is_some_and(|uid| testbed.ledger.has_uid(uid));
    Ok(foreign().filter(|_| !ours && current.status != StatusCode::NOT_FOUND))
}
