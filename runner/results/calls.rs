//! The API calls that the user's commands and processes made to one cluster, as a set: no counts and no times.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Calls with and without a concern each have this limit, so that ordinary calls cannot crowd out the others.
const MAX_CALLS: usize = 2000;
const PROCESS_SEPARATOR: &str = " or ";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub calls: BTreeSet<ApiCall>,
    /// What the ServiceAccounts of started processes were bound to.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub grants: BTreeSet<Grant>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub implied: BTreeSet<ImpliedNeed>,
    /// Some calls were dropped, because of `MAX_CALLS`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiCall {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    pub verb: String,
    #[serde(flatten)]
    pub caller: Caller,
    /// Set only if a Role there could cover the call: a test's namespace has another name on each run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub status: u16,
    /// The server answered 403.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    /// Set if RBAC had allowed the denied call itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_served: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed_in: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Endpoint {
    /// `resource` includes the subresource, as in `pods/status`.
    Resource {
        group: String,
        version: String,
        resource: String,
    },
    Path {
        path: String,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// The name of the `start` step, or [`Self::any_of`] several. `None` for a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    /// `None` for full access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    #[display("admission or the check against escalation refuses it")]
    Admission,
    #[display("changing owner references needs `delete` on the object")]
    OwnerChange,
    #[display("`blockOwnerDeletion` needs `update` on the owner's `finalizers`")]
    BlockOwnerDeletion,
    #[display("it would grant permissions that the caller lacks")]
    Escalation,
}

/// A permission that the server checks for a write, besides the write's own verb.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImpliedNeed {
    #[serde(flatten)]
    pub caller: Caller,
    pub cause: NeedCause,
    /// As in an [`ApiCall`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub rule: PolicyRule,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NeedCause {
    OwnerReference,
    /// The rule is in a role that the caller wrote.
    Role,
    /// The caller bound or aggregated roles that it did not write.
    Binding,
}

/// By namespace. `None` is for a ClusterRole.
pub type Roles = BTreeMap<Option<String>, Vec<PolicyRule>>;

/// One rule of a role that `user` is bound to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub user: String,
    /// Such as `ClusterRole manager`.
    pub role: String,
    /// The RoleBinding's namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub rule: PolicyRule,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
    pub verbs: Vec<String>,
}

/// What may be wrong with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Concern {
    /// The server marks the API as deprecated
    Deprecated,
    /// The server answered 403, by RBAC or by admission
    Forbidden,
    /// The server does not have the API
    Unserved,
}

impl CallRecord {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn add(&mut self, call: ApiCall) {
        let shares_limit = |other: &&ApiCall| other.has_concern() == call.has_concern();
        let has_room = || self.calls.len() < MAX_CALLS || self.calls.iter().filter(shares_limit).count() < MAX_CALLS;
        if self.calls.contains(&call) || has_room() {
            self.calls.insert(call);
        } else {
            self.truncated = true;
        }
    }

    pub fn imply(&mut self, needs: BTreeSet<ImpliedNeed>) {
        for need in needs {
            if self.implied.len() < MAX_CALLS {
                self.implied.insert(need);
            } else {
                self.truncated |= !self.implied.contains(&need);
            }
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.imply(other.implied);
        other.calls.into_iter().for_each(|call| self.add(call));
        self.grants.extend(other.grants);
        self.truncated |= other.truncated;
    }
}

impl ApiCall {
    pub fn has(&self, concern: Concern) -> bool {
        match concern {
            Concern::Deprecated => self.deprecated,
            Concern::Forbidden => self.denied,
            Concern::Unserved => self.not_served,
        }
    }

    pub fn has_concern(&self) -> bool {
        Concern::ALL.into_iter().any(|concern| self.has(concern))
    }

    /// One sentence, which is the same for all calls that have the same cause.
    pub fn describe(&self, concern: Concern) -> String {
        let Self { endpoint, verb, caller, .. } = self;
        match (concern, &self.removed_in) {
            (Concern::Deprecated, Some(release)) => {
                format!("{caller} called {endpoint}, which is deprecated, and removed in {release}")
            }
            (Concern::Deprecated, None) => format!("{caller} called {endpoint}, which is deprecated"),
            (Concern::Forbidden, _) => caller.denial(verb, endpoint, self.refusal),
            (Concern::Unserved, _) => format!("{caller} called {endpoint}, which is not served"),
        }
    }
}

impl Concern {
    pub const ALL: [Self; 3] = [Self::Deprecated, Self::Forbidden, Self::Unserved];
}

impl Caller {
    /// Processes that run as one ServiceAccount cannot be told apart.
    pub fn any_of(processes: &BTreeSet<impl AsRef<str>>) -> String {
        processes.iter().map(AsRef::<str>::as_ref).join(PROCESS_SEPARATOR)
    }

    pub fn denial(&self, verb: &str, endpoint: &Endpoint, refusal: Option<Refusal>) -> String {
        let cause = refusal.map(|refusal| format!(": {refusal}")).unwrap_or_default();
        format!("{self} may not {verb} {endpoint}{cause}")
    }

    pub fn processes(&self) -> impl Iterator<Item = &str> {
        self.process.iter().flat_map(|names| names.split(PROCESS_SEPARATOR))
    }

    /// The ServiceAccount's namespace and name.
    pub fn service_account(&self) -> Option<(&str, &str)> {
        self.user.as_deref()?.strip_prefix("system:serviceaccount:")?.split_once(':')
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.process.as_deref().unwrap_or("a command"))?;
        match (self.service_account(), &self.user) {
            (Some((namespace, name)), _) => write!(f, " (as {namespace}/{name})"),
            (None, Some(user)) => write!(f, " (as {user})"),
            (None, None) => Ok(()),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource { group, version, resource } if group.is_empty() => write!(f, "{version} {resource}"),
            Self::Resource { group, version, resource } => write!(f, "{group}/{version} {resource}"),
            Self::Path { path } => f.write_str(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::call;

    #[test]
    fn a_full_record_says_so_and_still_takes_a_denial() {
        let mut record = CallRecord::default();
        (0..MAX_CALLS).for_each(|index| record.add(call("get", &format!("r{index}"))));
        record.add(call("get", "r0"));
        assert!(!record.truncated);
        record.add(call("get", "more"));
        record.add(ApiCall { denied: true, ..call("get", "secrets") });
        assert!(record.truncated && record.calls.len() == MAX_CALLS + 1);
        assert!(record.calls.iter().any(|call| call.denied));
    }
}
