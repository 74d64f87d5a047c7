//! An SCC within one namespace, whose annotations give the ranges that the SCC leaves open.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, SELinuxOptions};

use super::object::{GroupStrategy, IdRange, Scc, Strategy, UserStrategy};

const UIDS: &str = "openshift.io/sa.scc.uid-range";
const GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";
const LEVEL: &str = "openshift.io/sa.scc.mcs";

pub(super) struct Constraints<'a> {
    pub scc: &'a Scc,
    pub users: Users,
    /// `None` allows any.
    pub se_linux: Option<SELinuxOptions>,
    /// No ranges allow any.
    pub fs_groups: Vec<IdRange>,
    pub supplemental_groups: Vec<IdRange>,
}

#[derive(Clone, Copy)]
pub(super) enum Users {
    Any,
    NonRoot,
    Within(IdRange),
}

impl<'a> Constraints<'a> {
    pub fn new(scc: &'a Scc, annotations: &BTreeMap<String, String>) -> Result<Self, String> {
        let annotation = |key: &str| annotations.get(key).ok_or_else(|| format!("unable to find annotation {key}"));
        let UserStrategy { r#type, uid, uid_range_min, uid_range_max } = scc.run_as_user;
        let users = match (r#type, uid, uid_range_min, uid_range_max) {
            (Strategy::RunAsAny, ..) => Users::Any,
            (Strategy::MustRunAsNonRoot, ..) => Users::NonRoot,
            (Strategy::MustRunAs, Some(uid), ..) => Users::Within(IdRange { min: uid, max: uid }),
            (Strategy::MustRunAs, None, ..) => return Err("MustRunAs requires a UID".into()),
            (Strategy::MustRunAsRange, _, Some(min), Some(max)) => Users::Within(IdRange { min, max }),
            (Strategy::MustRunAsRange, _, None, None) => Users::Within(parse_block(annotation(UIDS)?)?),
            (Strategy::MustRunAsRange, ..) => return Err("MustRunAsRange requires both ends of its range".into()),
        };
        let options = &scc.se_linux_context.se_linux_options;
        let se_linux = match scc.se_linux_context.r#type {
            Strategy::RunAsAny => None,
            _ if options.level.as_ref().is_some_and(|level| !level.is_empty()) => Some(options.clone()),
            _ => Some(SELinuxOptions { level: Some(annotation(LEVEL)?.clone()), ..options.clone() }),
        };
        let groups = |GroupStrategy { r#type, ranges }: &GroupStrategy| match r#type {
            Strategy::RunAsAny => Ok(Vec::new()),
            _ if !ranges.is_empty() => Ok(ranges.clone()),
            _ => annotation(GROUPS)
                .or(annotation(UIDS))?
                .split(',')
                .map(parse_block)
                .collect::<Result<_, String>>(),
        };
        let mut fs_groups = groups(&scc.fs_group)?;
        // Of a namespace's groups, only the first may own volumes.
        if let Some(&IdRange { min, .. }) = fs_groups.first().filter(|_| scc.fs_group.ranges.is_empty()) {
            fs_groups = vec![IdRange { min, max: min }];
        }
        Ok(Self { scc, users, se_linux, fs_groups, supplemental_groups: groups(&scc.supplemental_groups)? })
    }

    /// The Pod with this SCC's defaults, or else each field that it does not allow.
    pub fn apply(&self, pod: &Pod) -> Result<Pod, Vec<String>> {
        let mut pod = pod.clone();
        self.fill_in(&mut pod);
        let violations = self.violations(&pod);
        if violations.is_empty() { Ok(pod) } else { Err(violations) }
    }
}

/// `START/SIZE` or `START-END`.
fn parse_block(text: &str) -> Result<IdRange, String> {
    let parse = || {
        let (first, second) = text.split_once(['/', '-'])?;
        let (min, second) = (i64::from(first.parse::<u32>().ok()?), i64::from(second.parse::<u32>().ok()?));
        Some(IdRange { min, max: if text.contains('/') { min + second - 1 } else { second } })
    };
    parse().ok_or_else(|| format!("the namespace's range `{text}` is neither START/SIZE nor START-END"))
}
