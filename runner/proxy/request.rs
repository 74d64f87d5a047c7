//! What a request asks for, as far as faults are concerned.

use http::{Method, Uri};

use super::wire::Metadata;
use crate::{
    api::{Resource, ResourcePath},
    faults::ObjectName,
    model::WriteVerb,
};

/// Marks the ConfigMap or Endpoints by which an older client elects its leader.
pub(super) const LEADER_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";
/// Writes to these change nothing that a controller could get wrong.
const UNCOUNTED: [&str; 7] = ["events", "reviews", "/exec", "/attach", "/portforward", "/proxy", "/token"];

pub(super) enum Intent {
    Write(Write),
    /// With the revision that it starts from.
    Watch(Target, Option<u64>),
    /// A list that may be answered with any state, however old.
    AnyStateList,
    /// A call on a Lease, or a write to another lock. With the lock's path, if it is a write.
    Election(Option<String>),
    Other,
}

pub(super) struct Write {
    pub verb: WriteVerb,
    pub target: Target,
    /// The resourceVersion in its body.
    pub precondition: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Target {
    /// With any subresource.
    pub resource: String,
    namespace: Option<String>,
    /// The object's path, or the collection's.
    pub path: String,
    name: Option<String>,
    generate_name: Option<String>,
}

impl Intent {
    pub fn of(method: &Method, uri: &Uri, body: &[u8]) -> Self {
        let Some(address) = ResourcePath::of(uri.path()) else { return Self::Other };
        let parameter = |name| parameters(uri).find(|(key, _)| key == name).map(|(_, value)| value);
        let sent = Metadata::of(body);
        let resource = [address.resource].into_iter().chain(address.subresource).collect::<Vec<_>>().join("/");
        let is_uncounted = UNCOUNTED.iter().any(|end| resource.ends_with(end) && !address.is_custom());
        let verb = match *method {
            Method::POST => Some(WriteVerb::Create),
            Method::PUT => Some(WriteVerb::Update),
            Method::PATCH => Some(WriteVerb::Patch),
            Method::DELETE => Some(WriteVerb::Delete),
            _ => None,
        };
        let is_lock = (address.group, address.resource) == ("coordination.k8s.io", "leases")
            || memchr::memmem::find(body, LEADER_ANNOTATION.as_bytes()).is_some();
        let target = Target {
            path: address
                .object
                .clone()
                .or_else(|| Some(Resource::item_in(uri.path(), sent.name.as_ref()?)))
                .unwrap_or_default(),
            namespace: address.namespace.map(str::to_owned),
            name: address.name.map(str::to_owned).or(sent.name.clone()),
            generate_name: sent.generate_name.clone(),
            resource,
        };
        let revision = parameter("resourceVersion").and_then(|text| text.parse().ok());
        match verb {
            _ if is_lock => Self::Election(verb.map(|_| target.path)),
            _ if is_uncounted || parameter("dryRun").is_some() => Self::Other,
            Some(verb) => Self::Write(Write { verb, target, precondition: sent.revision() }),
            None if parameter("watch").is_some_and(|value| value != "false" && value != "0") => {
                Self::Watch(target, revision)
            }
            None if address.name.is_none() && revision == Some(0) => Self::AnyStateList,
            None => Self::Other,
        }
    }
}

impl Target {
    /// `seen` is the object as the server has shown it.
    pub fn object(&self, seen: &Metadata) -> ObjectName {
        let resource = self.resource.split('/').next().unwrap_or_default();
        let prefix = seen.generate_name.as_deref().or(self.generate_name.as_deref());
        let name = self
            .name
            .as_deref()
            .or(seen.name.as_deref())
            .map_or_else(|| format!("{}*", prefix.unwrap_or_default()), str::to_owned);
        ObjectName::new(resource, self.namespace.as_deref().or(seen.namespace.as_deref()), &name, prefix)
    }
}

fn parameters(uri: &Uri) -> impl Iterator<Item = (String, String)> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned()
}

/// The path and query that list exactly the state at `revision`, in one page. Before 1.19 a limit alone asks for that.
pub(super) fn list_at(uri: &Uri, revision: u64) -> String {
    let own = [
        ("resourceVersion", revision.to_string()),
        ("resourceVersionMatch", "Exact".into()),
        ("limit", u32::MAX.to_string()),
    ];
    let kept = parameters(uri).filter(|(key, _)| own.iter().all(|(name, _)| name != key));
    format!(
        "{}?{}",
        uri.path(),
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .extend_pairs(&own)
            .finish()
    )
}
