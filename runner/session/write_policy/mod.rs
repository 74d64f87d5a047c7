//! On a cluster that is not ours, a step may change only what the run created, and create only what is known to leave
//! other people alone.

mod contents;
mod safe_kinds;

use http::{Method, StatusCode};

use self::safe_kinds::{Location, Safety};
use super::{
    Session, Testbed,
    cascade::{Cascade, ownership_of},
    server_object::{CRD_RESOURCE, ServerObject},
};
use crate::{
    api::{Call, KindFilter, Request, Resource, ResourcePath, Response, ServedBy, media},
    model::Fault,
};

pub(super) enum Decision {
    Send,
    /// The request must not be sent, for this reason.
    Skip(String),
    /// A dry run got this refusal, which the request itself would get too.
    Refused(Response),
}

pub(super) async fn review(session: &Session, request: &Request) -> Result<Decision, Fault> {
    let testbed = &*session.testbed;
    if !testbed.capabilities.is_shared() || [Method::GET, Method::HEAD, Method::OPTIONS].contains(&request.method) {
        return Ok(Decision::Send);
    }
    let foreign = || Decision::Skip(format!("it would change {}, which this run did not create", request.bare_path()));
    let Some(address) = ResourcePath::of(request.bare_path()) else { return Ok(foreign()) };
    if address.group.is_empty() && address.resource == "nodes" {
        return Ok(Decision::Skip("it changes nodes, which is never done on an existing cluster".into()));
    }
    let mut location = match address.namespace {
        None => Location::Cluster,
        Some(namespace) if testbed.ledger.has_namespace(namespace) => Location::OwnNamespace,
        Some("kube-node-lease") if address.resource == "leases" => Location::OtherNamespace,
        Some(namespace) if namespace.starts_with("kube-") => Location::SystemNamespace,
        Some(_) => Location::OtherNamespace,
    };
    if !address.namespace.is_some_and(|namespace| testbed.ledger.is_private(namespace)) {
        match affected_by(testbed, &address, request, location).await? {
            Affected::Foreign => return Ok(foreign()),
            Affected::Own(object) if request.method == Method::DELETE => {
                if let Some(danger) = Cascade::of(testbed, &object).await?.danger() {
                    return Ok(Decision::Skip(format!("deleting {object} {danger}")));
                }
            }
            Affected::Own(_) | Affected::NothingForeign => {}
        }
        if location == Location::OwnNamespace
            && request.method != Method::DELETE
            && is_in_use(testbed, &address).await?
        {
            location = Location::OtherNamespace;
        }
    }
    if request.method == Method::DELETE {
        return Ok(Decision::Send);
    }
    let served_by = testbed.api().served_by(&address).await?;
    let qualified = address.qualified_resource();
    let is_allowed = testbed.cluster.allowed.iter().any(|name| *name == qualified || name == address.resource);
    // A workload in someone else's namespace would adopt their Pods, and its deletion would remove them.
    let can_be_allowed =
        served_by == ServedBy::Extension || matches!(location, Location::OwnNamespace | Location::Cluster);
    if is_allowed && can_be_allowed {
        return Ok(Decision::Send);
    }
    let by_own_crd = safety_by_own_crd(testbed, &address).await?;
    let safety = by_own_crd.unwrap_or_else(|| safe_kinds::safety(&address, location, served_by));
    let remedy = match can_be_allowed {
        true => format!("to let it through, list {qualified} in `existing.allow`"),
        false => "put it into a namespace that only the run uses".to_owned(),
    };
    // An aggregated server, or a subresource, might take a dry run for the real thing.
    let honours_dry_run = served_by == ServedBy::Kubernetes && address.subresource.is_none();
    review_write(session, request, safety, honours_dry_run, &remedy).await
}

async fn review_write(
    session: &Session,
    request: &Request,
    safety: Safety,
    honours_dry_run: bool,
    remedy: &str,
) -> Result<Decision, Fault> {
    let skip = |hazard: &str, trial: &str| Decision::Skip(format!("on an existing cluster, {hazard}{trial}; {remedy}"));
    match safety {
        Safety::Safe => return Ok(Decision::Send),
        Safety::Unknown(hazard) if !honours_dry_run => return Ok(skip(hazard, "")),
        _ if request.parameter("dryRun").is_some_and(|mode| mode == "All") => return Ok(Decision::Send),
        _ => {}
    }
    // The server works out what would be stored, whatever kind of patch or encoding this is.
    let trial = session.api().send(&dry_run(request)).await?;
    // Admission may be refusing only because an object that this one needs was skipped.
    if let (Safety::Unknown(hazard), StatusCode::FORBIDDEN) = (safety, trial.status) {
        return Ok(skip(hazard, ""));
    }
    if !trial.is_success() {
        return Ok(match trial.message().contains("does not support dry run") {
            true => skip("an admission webhook refuses the dry run that would show whether it is safe", ""),
            false => Decision::Refused(trial),
        });
    }
    let hazard = match safety {
        Safety::Safe => None,
        Safety::Unknown(hazard) => Some(hazard),
        Safety::Depends(check) => check.hazard(session, &trial.body()).await?,
    };
    Ok(hazard.map_or(Decision::Send, |hazard| skip(hazard, " (a dry run accepted it)")))
}

/// Whether a namespace that the run created holds something of someone else's that the write could select or restrict.
async fn is_in_use(testbed: &Testbed, address: &ResourcePath<'_>) -> Result<bool, Fault> {
    if address.is_custom() || address.subresource.is_some() || address.resource == "rolebindings" {
        return Ok(false);
    }
    let mut kinds = testbed.api().stored_kinds(KindFilter::All).await?;
    if !["resourcequotas", "limitranges"].contains(&address.resource) {
        kinds.items.retain(|kind| ["pods", "replicasets"].contains(&&*kind.plural));
    }
    let inside = ServerObject::list(testbed.api(), Some(address.namespace.as_slice()), kinds).await?.items;
    let ownership = ownership_of(testbed, &inside).await?;
    Ok(!inside.iter().all(|object| ownership.has(object)))
}

/// Why to skip a test whose Namespace or CRD exists already, perhaps because an earlier run had to keep it.
pub(super) fn name_is_taken(testbed: &Testbed, Call { request, response }: &Call) -> Option<String> {
    let resource = ResourcePath::of(request.bare_path())?.qualified_resource();
    let is_refused = request.method == Method::POST && response.status == StatusCode::CONFLICT;
    let has_contents = ["namespaces", CRD_RESOURCE].contains(&&*resource);
    if !testbed.capabilities.is_shared() || !is_refused || !has_contents || request.is_dry_run() {
        return None;
    }
    let name = response.body()["details"]["name"].as_str()?.to_owned();
    let command = testbed.api().access.deletion_command(&resource, &name);
    (testbed.ledger.creator_of(&Resource::item_in(request.bare_path(), &name)).is_none())
        .then(|| format!("{name} exists, and this run did not create it; if an earlier run left it, run `{command}`"))
}

/// What a request would change.
enum Affected {
    Own(Box<ServerObject>),
    Foreign,
    /// The request creates an object, or there is none, or all that it reaches derives from the run's own objects.
    NothingForeign,
}

async fn affected_by(
    testbed: &Testbed,
    address: &ResourcePath<'_>,
    request: &Request,
    location: Location,
) -> Result<Affected, Fault> {
    let object = match &address.object {
        None if request.method == Method::POST => return Ok(Affected::NothingForeign),
        None => None,
        Some(path) => {
            let current = testbed.api().get(path).await?;
            match ServerObject::of(&current, path) {
                Some(object) if testbed.ledger.has_uid(&object.uid) => return Ok(Affected::Own(object.into())),
                Some(object) => Some(object),
                None if current.is_withheld() || current.is_success() => return Ok(Affected::Foreign),
                None => return Ok(Affected::NothingForeign),
            }
        }
    };
    // Other people may use a namespace that the run created, since its name is fixed.
    let Some(namespace) = address.namespace.filter(|_| location == Location::OwnNamespace) else {
        return Ok(Affected::Foreign);
    };
    let inside = ServerObject::list_all(testbed.api(), Some(&[namespace]), KindFilter::All).await?;
    let ownership = ownership_of(testbed, &inside.items).await?;
    let is_in_collection =
        |one: &&ServerObject| ResourcePath::of(&one.path).is_some_and(|own| own.resource == address.resource);
    let is_ours = match &object {
        Some(object) => ownership.has(object),
        None => inside.gaps.is_empty() && inside.items.iter().filter(is_in_collection).all(|one| ownership.has(one)),
    };
    Ok(if is_ours { Affected::NothingForeign } else { Affected::Foreign })
}

/// `None` unless the run created the resource's CRD, in which case nobody else acts on the resource.
async fn safety_by_own_crd(testbed: &Testbed, address: &ResourcePath<'_>) -> Result<Option<Safety>, Fault> {
    let Some(path) = testbed.ledger.crd_of(address) else { return Ok(None) };
    let crd = testbed.api().get(path).await?;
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
