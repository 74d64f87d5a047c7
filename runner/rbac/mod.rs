//! The least roles that cover the calls in a run's results, and the granted permissions that no call used. No I/O.

mod permission;
mod verify;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

pub use permission::Permission;
pub use verify::{Round, Verification};

use crate::{
    model::Problem,
    results::{ApiCall, Caller, Grant, ImpliedNeed, NeedCause, Results, Roles},
};

/// The permissions that one process needs, or that the commands need.
pub struct LeastRoles {
    pub caller: Caller,
    pub roles: Roles,
    /// Permissions in `roles` that no call used, but that owner references or the roles that it wrote need.
    pub implied: BTreeSet<Permission>,
    /// Permissions in `roles` that were denied during the run, so the calls that would have followed are missing.
    pub denied: BTreeSet<Permission>,
    /// Permissions that are in `roles` because they were granted: the server checks them with no call of their own.
    pub unaudited: BTreeSet<Permission>,
    /// Permissions that no call used, by the role that grants them. No run uses all of a wildcard, so those are here.
    pub unused: BTreeMap<String, BTreeSet<Permission>>,
}

/// The roles for each started process, or for the one named `process`. With none in the run, for the commands.
pub fn least_roles(results: &Results, process: Option<&str>) -> Result<Vec<LeastRoles>, Problem> {
    let records = || results.clusters.iter().map(|cluster| &cluster.record);
    let calls = || records().flat_map(|record| &record.calls);
    let callers: BTreeSet<&Caller> = calls().map(|call| &call.caller).collect();
    let mut by_caller =
        BTreeMap::from_iter(calls().into_group_map_by(|call| with_same_account(&call.caller, &callers)));
    if by_caller.is_empty() {
        let hint =
            "they are recorded for commands and started processes, on native clusters with no audit flags of yours";
        return Err(Problem::new("these results have no API calls").hint(hint));
    }
    let processes: BTreeSet<&str> = callers.iter().flat_map(|caller| caller.processes()).collect();
    match process {
        Some(name) if !processes.contains(name) => {
            return Err(Problem::unknown("process", name, &Vec::from_iter(processes)));
        }
        Some(name) => by_caller.retain(|caller, _| caller.processes().any(|own| own == name)),
        None => by_caller.retain(|caller, _| caller.process.is_some() || processes.is_empty()),
    }
    let needs = |(caller, calls): (Caller, Vec<&ApiCall>)| {
        let grants = records().flat_map(|record| &record.grants);
        let grants = grants.filter(|grant| caller.user.as_ref() == Some(&grant.user)).collect();
        let implied = records().flat_map(|record| &record.implied);
        let implied = implied.filter(|need| with_same_account(&need.caller, &callers) == caller).collect_vec();
        LeastRoles::of(&caller, &calls, &implied, &grants)
    };
    Ok(by_caller.into_iter().map(needs).collect())
}

/// The roles of a ServiceAccount must cover every process that runs as it.
fn with_same_account(caller: &Caller, all: &BTreeSet<&Caller>) -> Caller {
    if caller.process.is_none() || caller.service_account().is_none() {
        return caller.clone();
    }
    let processes = all.iter().filter(|other| other.user == caller.user).flat_map(|other| other.processes());
    Caller { process: Some(Caller::any_of(&processes.collect())), user: caller.user.clone() }
}

impl LeastRoles {
    fn of(caller: &Caller, calls: &[&ApiCall], implied: &[&ImpliedNeed], grants: &BTreeSet<&Grant>) -> Self {
        let granted: Vec<Permission> = grants.iter().flat_map(|grant| Permission::granted_by(grant)).collect();
        let used: BTreeSet<Permission> = calls.iter().flat_map(|call| Permission::needed_for(call)).collect();
        let denied = calls.iter().filter(|call| call.denied && call.refusal.is_none());
        let denied: BTreeSet<_> = denied.filter_map(|call| Permission::needed_for(call).into_iter().next()).collect();
        let unaudited: BTreeSet<_> = granted.iter().filter(|one| one.is_checked_without_call()).cloned().collect();

        let implied = implied.iter().flat_map(|need| Self::permissions_for(need, &unaudited));
        let implied: BTreeSet<Permission> = implied.filter(|one| !used.contains(one)).collect();

        let mut unused: BTreeMap<String, BTreeSet<Permission>> = BTreeMap::new();
        for grant in grants {
            for one in Permission::granted_by(grant).into_iter().filter(|one| !unaudited.contains(one)) {
                if one.has_wildcard() || !used.iter().chain(&implied).any(|needed| one.covers(needed)) {
                    unused.entry(grant.role.clone()).or_default().insert(one);
                }
            }
        }

        // The record has no names of objects, so `resourceNames` can only be taken from the grants.
        let narrowed = |needed: &Permission| {
            let covering = || granted.iter().filter(|one| one.covers(needed));
            match denied.contains(needed) || !needed.names.is_empty() || covering().any(|one| one.names.is_empty()) {
                true => needed.clone(),
                false => Permission { names: covering().flat_map(|one| one.names.clone()).collect(), ..needed.clone() },
            }
        };
        let all: BTreeSet<Permission> = used.iter().chain(&implied).map(narrowed).chain(unaudited.clone()).collect();
        let is_redundant = |one: &&Permission| {
            one.namespace.is_some() && all.contains(&Permission { namespace: None, ..Permission::clone(one) })
        };
        let by_namespace = all.iter().filter(|one| !is_redundant(one)).into_group_map_by(|one| one.namespace.clone());
        let roles = by_namespace.into_iter().map(|(namespace, all)| (namespace, Permission::as_rules(all)));
        Self { caller: caller.clone(), roles: roles.collect(), implied, denied, unaudited, unused }
    }

    /// `kept` are the permissions that the roles have anyway.
    fn permissions_for(need: &ImpliedNeed, kept: &BTreeSet<Permission>) -> Vec<Permission> {
        let may =
            |verb: &str| kept.iter().any(|one| one.verb == verb && one.names.is_empty() && one.namespace.is_none());
        let mut all = Permission::in_rule(need.namespace.as_ref(), &need.rule);
        if need.cause == NeedCause::Role {
            all.retain(|_| !(may("escalate") && may("bind")));
            // The names in such a role come from the test's objects, and users' have others.
            all.iter_mut().for_each(|one| one.names.clear());
        }
        all.retain(|needed| !kept.iter().any(|one| one.names.is_empty() && one.covers(needed)));
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::results::{PolicyRule, sample::call};

    fn needs(calls: &[ApiCall], rules: serde_json::Value) -> LeastRoles {
        let rules: Vec<PolicyRule> = serde_json::from_value(rules).unwrap();
        let grant = |rule| Grant { user: "u".into(), role: "ClusterRole r".into(), namespace: None, rule };
        let grants: Vec<Grant> = rules.into_iter().map(grant).collect();
        LeastRoles::of(&Caller::default(), &calls.iter().collect::<Vec<_>>(), &[], &grants.iter().collect())
    }

    fn rule(resource: &str, verbs: &[&str]) -> serde_json::Value {
        json!({"apiGroups": [""], "resources": [resource], "verbs": verbs})
    }

    #[test]
    fn an_apply_that_creates_needs_create_and_a_watch_comes_with_list() {
        let calls = [ApiCall { status: 201, ..call("patch", "services") }, call("watch", "pods")];
        let expected = json!([rule("services", &["create", "patch"]), rule("pods", &["list", "watch"])]);
        assert_eq!(json!(needs(&calls, json!([])).roles[&None]), expected);
    }

    #[test]
    fn a_role_has_only_what_the_cluster_role_lacks() {
        let at_home = |verb, resource| ApiCall { namespace: Some("home".into()), ..call(verb, resource) };
        let roles = needs(&[at_home("get", "pods"), at_home("get", "secrets"), call("get", "pods")], json!([])).roles;
        assert_eq!(json!(roles[&Some("home".into())]), json!([rule("secrets", &["get"])]));
    }

    #[test]
    fn a_grant_keeps_its_names_and_what_no_call_can_show_and_the_rest_is_unused() {
        let named = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["a"], "verbs": ["get"]});
        let finalizers = rule("pods/finalizers", &["update"]);
        let grants = json!([named, finalizers, rule("pods", &["get", "delete"]), rule("services", &["*"])]);
        let needs = needs(&[call("get", "secrets"), call("get", "pods"), call("get", "services")], grants);
        let rules = json!(needs.roles[&None]);
        assert!([named, finalizers].iter().all(|rule| rules.as_array().unwrap().contains(rule)), "{rules}");
        let unused: Vec<String> = needs.unused["ClusterRole r"].iter().map(ToString::to_string).collect();
        assert_eq!(unused, ["delete pods", "* services"]);
    }
}
