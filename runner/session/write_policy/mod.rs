//! On a cluster that is not ours, a step may change only what the run created, and create only what is known to leave
//! other people alone.

mod contents;
mod safe_kinds;

use http::{Method, StatusCode};

use self::safe_kinds::{Location, Safety};
use super::{Session, Testbed};
use crate::{
    api::{Address, Request, Response, media},
    model::Fault,
};

pub(super) enum Ruling {
    Send,
    /// It must not be sent, for this reason.
    Skip(String),
    /// A dry run got this refusal, which the request itself would get too.
    Refused(Response),
}

pub(super) async fn review(session: &Session, request: &Request) -> Result<Ruling, Fault> {
    let testbed = &*session.testbed;
    if testbed.cluster.is_disposable() || [Method::GET, Method::HEAD, Method::OPTIONS].contains(&request.method) {
        return Ok(Ruling::Send);
    }
    let foreign = || Ruling::Skip(format!("it would change {}, which this run did not create", request.bare_path()));
    let Some(address) = Address::of(request.bare_path()) else { return Ok(foreign()) };
    if address.group.is_empty() && address.resource == "nodes" {
        return Ok(Ruling::Skip("it changes nodes, which is never done on an existing cluster".into()));
    }
    let location = match address.namespace {
        None => Location::Cluster,
        Some(namespace) if testbed.ledger.has_namespace(namespace) => Location::OwnNamespace,
        Some("kube-node-lease") if address.resource == "leases" => Location::OtherNamespace,
        Some(namespace) if namespace.starts_with("kube-") => Location::SystemNamespace,
        Some(_) => Location::OtherNamespace,
    };
    if location != Location::OwnNamespace && changes_anothers(testbed, &address, request).await? {
        return Ok(foreign());
    }
    let qualified = address.qualified_resource();
    let is_allowed = testbed.cluster.allowed.iter().any(|name| *name == qualified || name == address.resource);
    // A workload there would adopt other people's Pods, and its deletion would take them along.
    let can_be_allowed = address.is_custom() || matches!(location, Location::OwnNamespace | Location::Cluster);
    if request.method == Method::DELETE || (is_allowed && can_be_allowed) {
        return Ok(Ruling::Send);
    }
    let safety = safety_by_own_crd(testbed, &address)
        .await?
        .unwrap_or_else(|| safe_kinds::safety(&address, location));
    let remedy = match can_be_allowed {
        true => format!("to let it through, list {qualified} in `existing.allow`"),
        false => "put it into a namespace that the run creates".to_owned(),
    };
    review_write(session, &address, request, safety, &remedy).await
}

async fn review_write(
    session: &Session,
    address: &Address<'_>,
    request: &Request,
    safety: Safety,
    remedy: &str,
) -> Result<Ruling, Fault> {
    let skip = |hazard: &str, trial: &str| Ruling::Skip(format!("on an existing cluster, {hazard}{trial}; {remedy}"));
    // An aggregated server, or a subresource, might take a dry run for the real thing.
    let honours_dry_run = !address.is_custom() && address.subresource.is_none();
    match safety {
        Safety::Safe => return Ok(Ruling::Send),
        Safety::Unknown(hazard) if !honours_dry_run => return Ok(skip(hazard, "")),
        _ if request.parameter("dryRun").is_some_and(|mode| mode == "All") => return Ok(Ruling::Send),
        _ => {}
    }
    // The server works out what would be stored, whatever kind of patch or encoding this is.
    let trial = session.api().send(&dry_run(request)).await?;
    // Admission may only miss something that was skipped before it.
    if let (Safety::Unknown(hazard), StatusCode::FORBIDDEN) = (safety, trial.status) {
        return Ok(skip(hazard, ""));
    }
    if !trial.is_success() {
        return Ok(match trial.message().contains("does not support dry run") {
            true => skip("an admission webhook refuses the dry run that would show whether it is safe", ""),
            false => Ruling::Refused(trial),
        });
    }
    let hazard = match safety {
        Safety::Safe => None,
        Safety::Unknown(hazard) => Some(hazard),
        Safety::Depends(check) => check.hazard(session, &trial.body()).await?,
    };
    Ok(hazard.map_or(Ruling::Send, |hazard| skip(hazard, " (a dry run accepted it)")))
}

async fn changes_anothers(testbed: &Testbed, address: &Address<'_>, request: &Request) -> Result<bool, Fault> {
    let Some(object) = &address.object else { return Ok(request.method != Method::POST) };
    let current = testbed.api().send(&Request::get(object)).await?;
    let is_ours = current.body()["metadata"]["uid"].as_str().is_some_and(|uid| testbed.ledger.has_uid(uid));
    Ok(!is_ours && current.status != StatusCode::NOT_FOUND)
}

/// `None` unless the run created its CRD, in which case nobody else acts on it.
async fn safety_by_own_crd(testbed: &Testbed, address: &Address<'_>) -> Result<Option<Safety>, Fault> {
    let Some(path) = testbed.ledger.crd_of(address) else { return Ok(None) };
    let crd = testbed.api().send(&Request::get(path)).await?;
    Ok(Some(match crd.body()["spec"]["conversion"]["strategy"] == "Webhook" {
        true => Safety::Unknown("it would stall the garbage collector if its conversion webhook does not answer"),
        false => Safety::Safe,
    }))
}

fn dry_run(request: &Request) -> Request {
    let query = request.path.split_once('?').map(|(_, query)| format!("&{query}")).unwrap_or_default();
    Request { path: format!("{}?dryRun=All{query}", request.bare_path()), ..request.clone() }
        .header("accept", media::JSON)
}
