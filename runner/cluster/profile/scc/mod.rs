//! OpenShift's SecurityContextConstraints. This file asks the cluster who may use which; the others have no I/O.

mod constraints;
mod defaults;
mod object;
mod seccomp;
mod validation;

use itertools::Itertools;
use k8s_openapi::api::{
    authorization::v1::ResourceAttributes,
    core::v1::{Namespace, Pod},
};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use self::{constraints::Constraints, object::Scc};
use super::webhook::Verdict;
use crate::{
    api::{Actor, Api, NAMESPACES, Request, Resource},
    cluster::native::CONTROLLER_MANAGER,
    model::{Fault, FaultContext},
};

const SCCS: &str = "/apis/security.openshift.io/v1/securitycontextconstraints";
const REQUIRED: &str = "openshift.io/required-scc";
const CHOSEN: &str = "openshift.io/scc";
const CHOSEN_FOR: &str = "security.openshift.io/validated-scc-subject-type";

/// The first SCC that admits the Pod, of those that its ServiceAccount or the requester may use, fills in its defaults.
pub(super) async fn admit(api: &Api, object: &Value, namespace: &str, requester: Actor) -> Result<Verdict, Fault> {
    let pod = Pod::deserialize(object).doing("read a Pod")?;
    let (own, sccs) =
        tokio::try_join!(api.get(Resource::item_in(NAMESPACES, namespace)), api.list::<Value>(Request::get(SCCS)))?;
    if own.is_not_found() {
        return Ok(Err(format!("the namespace {namespace} is gone")));
    }
    let own: Namespace = own.decode("read a namespace")?;
    if is_exempt(&pod, &own) {
        return Ok(Ok(Default::default()));
    }
    let sccs: Vec<Scc> = sccs.iter().map(Scc::read).try_collect().doing("read a SecurityContextConstraints")?;
    let candidates = match candidates(&pod, &own, &sccs) {
        Ok(candidates) => candidates,
        Err(cause) => return Ok(Err(cause)),
    };
    let subjects = subjects(&pod, namespace, requester);
    let mut refusals = Vec::new();
    for constraints in candidates {
        match constraints.apply(&pod) {
            Ok(mut admitted) if let Some(subject) = user_of(api, constraints.scc, namespace, &subjects).await? => {
                let marks = [(CHOSEN, constraints.scc.name()), (CHOSEN_FOR, subject)];
                admitted
                    .annotations_mut()
                    .extend(marks.map(|(key, value)| (key.to_owned(), value.to_owned())));
                return Ok(Ok(json_patch::diff(&json!(pod), &json!(admitted))));
            }
            outcome => refusals.push((constraints.scc, outcome.err())),
        }
    }
    let (mut causes, mut would_admit) = (Vec::new(), Vec::new());
    for (scc, violations) in refusals {
        match violations {
            None => would_admit.push(scc.name()),
            // Beside another SCC's refusal, it is no news that a Pod has no user namespace.
            Some(_) if !causes.is_empty() && scc.wants_user_namespace_of(&pod) => {}
            Some(violations) if user_of(api, scc, namespace, &subjects).await?.is_some() => {
                causes.push(format!("provider {}: {}", scc.name(), violations.join(", ")));
            }
            Some(_) => {}
        }
    }
    if !would_admit.is_empty() {
        causes.push(format!("not usable by user or serviceaccount: {}", would_admit.join(", ")));
    }
    Ok(Err(format!("unable to validate against any security context constraint: [{}]", causes.join(", "))))
}

fn is_exempt(pod: &Pod, namespace: &Namespace) -> bool {
    let run_level = namespace.labels().get("openshift.io/run-level").map(String::as_str);
    namespace.name_any() == "kube-system"
        || matches!(run_level, Some("0" | "1"))
        || pod.spec.as_ref().and_then(|spec| spec.os.as_ref()).is_some_and(|os| os.name == "windows")
}

/// The SCCs to try, in order. One that makes no sense keeps every Pod out, as it does on OpenShift.
fn candidates<'a>(pod: &Pod, namespace: &Namespace, sccs: &'a [Scc]) -> Result<Vec<Constraints<'a>>, String> {
    let required = pod.annotations().get(REQUIRED).filter(|name| !name.is_empty());
    let mut sccs = sccs.iter().filter(|scc| required.is_none_or(|name| scc.name() == name)).collect_vec();
    if let Some(name) = required.filter(|_| sccs.is_empty()) {
        return Err(format!("failed to retrieve the required SCC {name:?}: not found"));
    }
    sccs.sort_by_key(|scc| scc.rank());
    let constraints =
        |scc| Constraints::new(scc, namespace.annotations()).map_err(|cause| format!("SCC {}: {cause}", scc.name()));
    sccs.into_iter().map(constraints).collect()
}

/// Whose permissions count, each with the word that OpenShift has for them.
fn subjects(pod: &Pod, namespace: &str, requester: Actor) -> [(&'static str, Actor); 2] {
    let account = |namespace: &str, name: &str| Actor {
        user: format!("system:serviceaccount:{namespace}:{name}"),
        groups: vec![
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
            "system:authenticated".into(),
        ],
    };
    let own = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.service_account_name.as_deref())
        .unwrap_or("default");
    // Ours has full access. On OpenShift each controller has an account, which may use no more than anyone.
    let is_controller = requester.user == CONTROLLER_MANAGER;
    let requester = if is_controller { account("kube-system", "replicaset-controller") } else { requester };
    [("serviceaccount", account(namespace, own)), ("user", requester)]
}

/// The first of `subjects` that may use `scc`.
async fn user_of<'a>(
    api: &Api,
    scc: &Scc,
    namespace: &str,
    subjects: &[(&'a str, Actor)],
) -> Result<Option<&'a str>, Fault> {
    let action = ResourceAttributes {
        verb: Some("use".into()),
        group: Some("security.openshift.io".into()),
        resource: Some("securitycontextconstraints".into()),
        name: Some(scc.name().into()),
        namespace: Some(namespace.into()),
        ..ResourceAttributes::default()
    };
    for (word, actor) in subjects {
        if scc.names(actor) || api.allows(actor, &action).await? {
            return Ok(Some(word));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests;
