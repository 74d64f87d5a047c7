use crate::model::is_custom_group;

/// A path to a collection or an object, taken apart.
#[derive(Debug, PartialEq)]
pub struct ResourcePath<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub version: &'a str,
    pub namespace: Option<&'a str>,
    pub resource: &'a str,
    pub name: Option<&'a str>,
    pub subresource: Option<&'a str>,
    /// The path of the object itself, without any subresource.
    pub object: Option<String>,
}

impl<'a> ResourcePath<'a> {
    /// Whether the group is not one of Kubernetes' own.
    pub fn is_custom(&self) -> bool {
        is_custom_group(self.group)
    }

    /// The resource as kubectl takes it, such as `ingresses.networking.k8s.io`.
    pub fn qualified_resource(&self) -> String {
        if self.group.is_empty() { self.resource.to_owned() } else { format!("{}.{}", self.resource, self.group) }
    }

    pub fn of(path: &'a str) -> Option<Self> {
        let segments: Vec<&str> = path.strip_prefix('/')?.trim_end_matches('/').split('/').collect();
        // The server would decode or resolve these, and end up somewhere else.
        let is_odd = |segment: &&str| ["", ".", ".."].contains(segment) || segment.contains('#');
        if segments.iter().any(is_odd) || path.to_lowercase().contains("%2") {
            return None;
        }
        let root = match *segments.first()? {
            "api" => 2,
            "apis" => 3,
            _ => return None,
        };
        let (namespace, start) = match segments.get(root..)? {
            ["namespaces", _, "status" | "finalize"] => (None, root),
            ["namespaces", namespace, _, ..] => (Some(*namespace), root + 2),
            _ => (None, root),
        };
        let object = segments.get(..start + 2).map(|segments| format!("/{}", segments.join("/")));
        let group = if root == 3 { segments.get(1)? } else { "" };
        let [name, subresource] = [1, 2].map(|offset| segments.get(start + offset).copied());
        let resource = segments.get(start)?;
        let version = segments.get(root - 1)?;
        let address = Self { group, version, namespace, resource, name, subresource, object };
        (!group.contains('%') && !resource.contains('%')).then_some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subresource_belongs_to_its_object_and_an_odd_path_to_nobody() {
        let parts = |path| ResourcePath::of(path).map(|address| (address.namespace, address.resource, address.object));
        let scale = "/apis/apps/v1/namespaces/a/deployments/b/scale";
        assert_eq!(parts(scale), Some((Some("a"), "deployments", Some(scale.replace("/scale", "")))));
        let finalize = "/api/v1/namespaces/a/finalize";
        assert_eq!(parts(finalize), Some((None, "namespaces", Some("/api/v1/namespaces/a".into()))));
        assert_eq!(parts("/api/v1/namespaces/a/pods/"), Some((Some("a"), "pods", None)));
        for path in [
            "/api/v1/namespaces/a/../b/pods",
            "/api/v1/namespaces/a/%2e%2e/b",
            "/api/v1//nodes",
            "/api/v1/nodes#",
            "/api/v1/%6eodes",
            "/debug/flags/v",
        ] {
            assert_eq!(parts(path), None, "{path}");
        }
    }
}
