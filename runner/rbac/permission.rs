//! One verb on one resource or URL.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use itertools::Itertools;

use crate::results::{ApiCall, Endpoint, Grant, PolicyRule};

/// Resources that every authenticated user may create.
const OPEN_TO_ALL: [&str; 3] = ["selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"];
/// Verbs that admission and impersonation ask the authorizer for, which the audit log does not show.
const CHECKED_WITHOUT_CALL: [&str; 7] = ["approve", "attest", "bind", "escalate", "impersonate", "sign", "use"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// `None` for the whole cluster.
    pub(super) namespace: Option<String>,
    pub(super) target: Target,
    /// Empty for every object.
    pub(super) names: BTreeSet<String>,
    pub(super) verb: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Resource { group: String, resource: String },
    Url(String),
}

impl Permission {
    /// The permission for the call's own verb comes first.
    pub(super) fn needed_for(call: &ApiCall) -> Vec<Self> {
        let target = match &call.endpoint {
            Endpoint::Resource { resource, .. } if OPEN_TO_ALL.contains(&resource.as_str()) => return Vec::new(),
            Endpoint::Resource { group, resource, .. } => {
                Target::Resource { group: group.clone(), resource: resource.clone() }
            }
            Endpoint::Path { path } if path.starts_with("/apis/") => return Vec::new(),
            Endpoint::Path { path } => Target::Url(path.clone()),
        };
        let resource = if let Target::Resource { resource, .. } = &target { resource.as_str() } else { "" };
        let also: &[&str] = match (call.verb.as_str(), resource, call.status) {
            ("patch" | "update", _, 201) => &["create"],
            // An informer lists whenever the server cannot stream, and a watch gives it the same objects anyway.
            ("watch", ..) => &["list"],
            // A short test may end before an Event repeats or a Lease is renewed.
            ("create", "events", _) => &["patch"],
            ("create", "leases", _) => &["update"],
            _ => &[],
        };
        let permission = |verb: &str| Self {
            namespace: call.namespace.clone(),
            target: target.clone(),
            names: BTreeSet::new(),
            verb: verb.to_owned(),
        };
        [call.verb.as_str()].into_iter().chain(also.iter().copied()).map(permission).collect()
    }

    pub(super) fn granted_by(grant: &Grant) -> Vec<Self> {
        Self::in_rule(grant.namespace.as_ref(), &grant.rule)
    }

    pub(super) fn in_rule(namespace: Option<&String>, rule: &PolicyRule) -> Vec<Self> {
        let resources = rule.api_groups.iter().cloned().cartesian_product(rule.resources.clone());
        let resources = resources.map(|(group, resource)| Target::Resource { group, resource });
        let targets = resources.chain(rule.non_resource_urls.iter().cloned().map(Target::Url));
        let permission = |(target, verb)| Self {
            namespace: namespace.cloned(),
            target,
            names: rule.resource_names.iter().cloned().collect(),
            verb,
        };
        targets.cartesian_product(rule.verbs.clone()).map(permission).collect()
    }

    /// Ignores `names`.
    pub(super) fn covers(&self, needed: &Self) -> bool {
        let fits = |own: &str, other: &str| own == "*" || own == other;
        let has_target = match (&self.target, &needed.target) {
            (Target::Resource { group, resource }, Target::Resource { group: their_group, resource: theirs }) => {
                let by_subresource = resource.strip_prefix('*').is_some_and(|end| theirs.ends_with(end));
                fits(group, their_group) && (resource == theirs || by_subresource)
            }
            (Target::Url(url), Target::Url(theirs)) => {
                url == theirs || url.strip_suffix('*').is_some_and(|start| theirs.starts_with(start))
            }
            _ => false,
        };
        has_target && fits(&self.verb, &needed.verb) && (self.namespace.is_none() || self.namespace == needed.namespace)
    }

    pub fn has_wildcard(&self) -> bool {
        self.verb == "*"
            || match &self.target {
                Target::Resource { group, resource } => group == "*" || resource.starts_with('*'),
                Target::Url(url) => url.ends_with('*'),
            }
    }

    /// Some clusters ask for `update` on an owner's `finalizers` before an object may block its deletion.
    pub(super) fn is_checked_without_call(&self) -> bool {
        let is_finalizers =
            matches!(&self.target, Target::Resource { resource, .. } if resource.ends_with("/finalizers"));
        CHECKED_WITHOUT_CALL.contains(&self.verb.as_str()) || (is_finalizers && self.verb == "update")
    }

    /// As controller-gen writes them: one rule for the resources of a group that have the same verbs.
    pub fn as_rules<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<PolicyRule> {
        let mut verbs: BTreeMap<(&Target, &BTreeSet<String>), BTreeSet<&String>> = BTreeMap::new();
        for one in all {
            verbs.entry((&one.target, &one.names)).or_default().insert(&one.verb);
        }
        let mut rules: BTreeMap<PolicyRule, PolicyRule> = BTreeMap::new();
        for ((target, names), verbs) in verbs {
            let api_groups = if let Target::Resource { group, .. } = target { vec![group.clone()] } else { Vec::new() };
            let shared = PolicyRule {
                api_groups,
                resource_names: names.iter().cloned().collect(),
                verbs: verbs.into_iter().cloned().collect(),
                ..PolicyRule::default()
            };
            let rule = rules.entry(shared.clone()).or_insert(shared);
            match target {
                Target::Resource { resource, .. } => rule.resources.push(resource.clone()),
                Target::Url(url) => rule.non_resource_urls.push(url.clone()),
            }
        }
        rules.into_values().collect()
    }

    /// A line for each resource, such as `get, list pods in system`.
    pub fn summarize<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut verbs: BTreeMap<Self, Vec<&str>> = BTreeMap::new();
        for one in all {
            verbs.entry(Self { verb: String::new(), ..one.clone() }).or_default().push(&one.verb);
        }
        let line = |(one, verbs): (Self, Vec<&str>)| Self { verb: verbs.join(", "), ..one }.to_string();
        verbs.into_iter().map(line).collect()
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Resource { group, resource } if group.is_empty() => write!(f, "{} {resource}", self.verb)?,
            Target::Resource { group, resource } => write!(f, "{} {resource} ({group})", self.verb)?,
            Target::Url(url) => write!(f, "{} {url}", self.verb)?,
        }
        if !self.names.is_empty() {
            write!(f, " named {}", self.names.iter().join(", "))?;
        }
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}
