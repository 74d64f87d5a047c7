//! On a cluster that is not ours, a step may change only what the run created.

use http::{Method, StatusCode};

use super::Testbed;
use crate::{api::Request, model::Fault};

/// A path to a collection or an object, taken apart.
#[derive(Debug, PartialEq)]
struct Address<'a> {
    namespace: Option<&'a str>,
    resource: &'a str,
    /// The path of the object itself, without any subresource.
    object: Option<String>,
}

impl<'a> Address<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let segments: Vec<&str> = path.strip_prefix('/')?.trim_end_matches('/').split('/').collect();
        // The server would decode or resolve these, and end up somewhere else.
        if segments.iter().any(|segment| ["", ".", ".."].contains(segment)) || path.to_lowercase().contains("%2") {
            return None;
        }
        let root = match *segments.first()? {
            "api" => 2,
            "apis" => 3,
            _ => return None,
        };
        let (namespace, start) = match segments.get(root..)? {
            ["namespaces", _, "status" | "finalize"] => (None, root),
            ["namespaces", namespace, _, ..] => (Some(*namespace), root + 2),
            _ => (None, root),
        };
        let object = segments.get(..start + 2).map(|segments| format!("/{}", segments.join("/")));
        Some(Self { namespace, resource: segments.get(start)?, object })
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subresource_belongs_to_its_object_and_an_odd_path_to_nobody() {
        let parts = |path| Address::of(path).map(|address| (address.namespace, address.resource, address.object));
        let scale = "/apis/apps/v1/namespaces/a/deployments/b/scale";
        assert_eq!(parts(scale), Some((Some("a"), "deployments", Some(scale.replace("/scale", "")))));
        assert_eq!(
            parts("/api/v1/namespaces/a/finalize"),
            Some((None, "namespaces", Some("/api/v1/namespaces/a".into())))
        );
        assert_eq!(parts("/api/v1/namespaces/a/pods/"), Some((Some("a"), "pods", None)));
        for path in
            ["/api/v1/namespaces/a/../b/pods", "/api/v1/namespaces/a/%2e%2e/b", "/api/v1//nodes", "/debug/flags/v"]
        {
            assert_eq!(parts(path), None, "{path}");
        }
    }
}
