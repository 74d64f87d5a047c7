use std::path::Path;

use serde::{Deserialize, Serialize};

/// The name that stands for no profile.
pub const DEFAULT_PROFILE: &str = "default";

/// What kind of cluster a column imitates.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProfileId {
    /// Such as `openshift`, or `openshift+tenant` for two combined.
    #[serde(rename = "profile")]
    pub name: String,
    /// For reports, which must not claim the real thing: "like OpenShift".
    #[serde(rename = "profileLabel")]
    pub label: String,
}

/// Whether a column with `profile` is meant by one of `names`, which may be paths. No names mean every column.
pub fn is_among_profiles(profile: Option<&ProfileId>, names: &[String]) -> bool {
    let own = profile.map_or(DEFAULT_PROFILE, |profile| &profile.name);
    let is_own =
        |part: &str| own.split('+').any(|own| own == part || Path::new(part).file_stem() == Some(own.as_ref()));
    names.is_empty() || names.iter().any(|name| name.split('+').all(is_own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_each_combination_that_has_it() {
        let profile = |name: &str| Some(ProfileId { name: name.into(), label: String::new() });
        let columns = [None, profile("gke"), profile("gke+quota"), profile("quota")];
        let meant = |name: &str| columns.each_ref().map(|column| is_among_profiles(column.as_ref(), &[name.into()]));
        assert_eq!(meant("default"), [true, false, false, false]);
        assert_eq!(meant("gke"), [false, true, true, false]);
        assert_eq!(meant("config/quota.yaml+gke"), [false, false, true, false]);
    }
}
