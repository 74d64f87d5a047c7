//! An SCC names seccomp profiles as the old annotations did, and still reads and writes those.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::SeccompProfile;

pub(super) const POD_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
const RUNTIME_DEFAULT: [&str; 2] = ["runtime/default", "docker/default"];

pub(super) fn container_annotation<'a>(
    annotations: &'a BTreeMap<String, String>,
    container: &str,
) -> Option<&'a String> {
    annotations.get(&format!("container.seccomp.security.alpha.kubernetes.io/{container}"))
}

pub(super) fn name_of(profile: &SeccompProfile) -> String {
    match (profile.type_.as_str(), &profile.localhost_profile) {
        ("Unconfined", _) => "unconfined".into(),
        ("RuntimeDefault", _) => RUNTIME_DEFAULT[0].into(),
        ("Localhost", Some(path)) => format!("localhost/{path}"),
        _ => String::new(),
    }
}

pub(super) fn named(name: &str) -> Option<SeccompProfile> {
    let (kind, path) = match name {
        "unconfined" => ("Unconfined", None),
        _ if RUNTIME_DEFAULT.contains(&name) => ("RuntimeDefault", None),
        _ => ("Localhost", Some(name.strip_prefix("localhost/").filter(|path| !path.is_empty())?.to_owned())),
    };
    Some(SeccompProfile { type_: kind.into(), localhost_profile: path })
}

/// `name` is empty for no profile.
pub(super) fn refusal(name: &str, allowed: &[String]) -> Option<String> {
    let is_default = |name: &str| RUNTIME_DEFAULT.contains(&name);
    match allowed {
        [] => (!name.is_empty()).then(|| "seccomp may not be set".to_owned()),
        _ if allowed
            .iter()
            .any(|own| own == "*" || own == name || (is_default(own) && is_default(name))) =>
        {
            None
        }
        _ => Some(format!("{name} is not an allowed seccomp profile. Valid values are [{}]", allowed.join(" "))),
    }
}
