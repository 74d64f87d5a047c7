//! One verb on one resource or URL.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::results::{ApiCall, Endpoint, Grant, PolicyRule};

/// Every authenticated user may create these.
const OPEN_TO_ALL: [&str; 3] = ["selfsubjectaccessreviews", "selfsubjectrulesreviews", "selfsubjectreviews"];
/// Admission and impersonation ask the authorizer for these, and the audit log does not show that.
const CHECKED_WITHOUT_CALL: [&str; 7] = ["approve", "attest", "bind", "escalate", "impersonate", "sign", "use"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// `None` for the whole cluster.
    pub(super) namespace: Option<String>,
    pub(super) subject: Subject,
    /// Empty for every object.
    pub(super) names: BTreeSet<String>,
    pub(super) verb: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Resource { group: String, resource: String },
    Url(String),
}

impl Permission {
    /// The call's own comes first.
    pub(super) fn needed_for(call: &ApiCall) -> Vec<Self> {
        let subject = match &call.endpoint {
            Endpoint::Resource { resource, .. } if OPEN_TO_ALL.contains(&resource.as_str()) => return Vec::new(),
            Endpoint::Resource { group, resource, .. } => {
                Subject::Resource { group: group.clone(), resource: resource.clone() }
            }
            Endpoint::Path { path } if path.starts_with("/apis/") => return Vec::new(),
            Endpoint::Path { path } => Subject::Url(path.clone()),
        };
        let also = match (call.verb.as_str(), call.status) {
            ("patch" | "update", 201) => Some("create"),
            // An informer lists whenever the server cannot stream, and a watch gives it the same objects anyway.
            ("watch", _) => Some("list"),
            _ => None,
        };
        let permission = |verb: &str| Self {
            namespace: call.namespace.clone(),
            subject: subject.clone(),
            names: BTreeSet::new(),
            verb: verb.to_owned(),
        };
        [call.verb.as_str()].into_iter().chain(also).map(permission).collect()
    }

    pub(super) fn granted_by(Grant { namespace, rule, .. }: &Grant) -> Vec<Self> {
        let resources = rule.api_groups.iter().flat_map(|group| {
            rule.resources
                .iter()
                .map(|resource| Subject::Resource { group: group.clone(), resource: resource.clone() })
        });
        let subjects = resources.chain(rule.non_resource_urls.iter().cloned().map(Subject::Url));
        let with_each_verb = |subject: Subject| {
            rule.verbs.iter().map(move |verb| Self {
                namespace: namespace.clone(),
                subject: subject.clone(),
                names: rule.resource_names.iter().cloned().collect(),
                verb: verb.clone(),
            })
        };
        subjects.flat_map(with_each_verb).collect()
    }

    /// Names aside.
    pub(super) fn covers(&self, needed: &Self) -> bool {
        let fits = |own: &str, other: &str| own == "*" || own == other;
        let has_subject = match (&self.subject, &needed.subject) {
            (Subject::Resource { group, resource }, Subject::Resource { group: their_group, resource: theirs }) => {
                let by_subresource = resource.strip_prefix('*').is_some_and(|end| theirs.ends_with(end));
                fits(group, their_group) && (resource == theirs || by_subresource)
            }
            (Subject::Url(url), Subject::Url(theirs)) => {
                url == theirs || url.strip_suffix('*').is_some_and(|start| theirs.starts_with(start))
            }
            _ => false,
        };
        has_subject
            && fits(&self.verb, &needed.verb)
            && (self.namespace.is_none() || self.namespace == needed.namespace)
    }

    pub fn has_wildcard(&self) -> bool {
        self.verb == "*"
            || match &self.subject {
                Subject::Resource { group, resource } => group == "*" || resource.starts_with('*'),
                Subject::Url(url) => url.ends_with('*'),
            }
    }

    /// Some clusters ask for `update` on an owner's `finalizers` before an object may block its deletion.
    pub(super) fn is_checked_without_call(&self) -> bool {
        let is_finalizers =
            matches!(&self.subject, Subject::Resource { resource, .. } if resource.ends_with("/finalizers"));
        CHECKED_WITHOUT_CALL.contains(&self.verb.as_str()) || (is_finalizers && self.verb == "update")
    }

    /// As controller-gen writes them: one rule for the resources of a group that have the same verbs.
    pub fn as_rules<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<PolicyRule> {
        let mut verbs: BTreeMap<(&Subject, &BTreeSet<String>), BTreeSet<&String>> = BTreeMap::new();
        for one in all {
            verbs.entry((&one.subject, &one.names)).or_default().insert(&one.verb);
        }
        let mut rules: BTreeMap<PolicyRule, PolicyRule> = BTreeMap::new();
        for ((subject, names), verbs) in verbs {
            let shared = PolicyRule {
                api_groups: if let Subject::Resource { group, .. } = subject {
                    vec![group.clone()]
                } else {
                    Vec::new()
                },
                resource_names: names.iter().cloned().collect(),
                verbs: verbs.into_iter().cloned().collect(),
                ..PolicyRule::default()
            };
            let rule = rules.entry(shared.clone()).or_insert(shared);
            match subject {
                Subject::Resource { resource, .. } => rule.resources.push(resource.clone()),
                Subject::Url(url) => rule.non_resource_urls.push(url.clone()),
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
        verbs
            .into_iter()
            .map(|(one, verbs)| Self { verb: verbs.join(", "), ..one }.to_string())
            .collect()
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Resource { group, resource } if group.is_empty() => write!(f, "{} {resource}", self.verb)?,
            Subject::Resource { group, resource } => write!(f, "{} {resource} ({group})", self.verb)?,
            Subject::Url(url) => write!(f, "{} {url}", self.verb)?,
        }
        if !self.names.is_empty() {
            write!(f, " named {}", Vec::from_iter(self.names.iter().map(String::as_str)).join(", "))?;
        }
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}
