//! What keeps a kubelet from mounting a Pod's volumes or from creating a container, in a kubelet's words.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use http::StatusCode;
use k8s_openapi::api::core::v1::{Container, KeyToPath, Pod, PodSpec, Volume};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    containers::describe_pod,
    controller::{collection, name},
    image,
};
use crate::{
    api::{Api, Request, Resource},
    model::{Fault, Version},
};

/// On a Pod: the objects that count as present, such as `secrets/a,configmaps/b`.
pub const ASSUMED_PRESENT: &str = "kubematrix.dev/assume-present";

/// The first thing that keeps a kubelet from starting a Pod, as the cluster is now.
pub struct StartError {
    pub reason: &'static str,
    pub message: String,
    /// Set if the cause is a ConfigMap or a Secret, or a key of one.
    pub lack: Option<MissingRef>,
}

#[derive(Debug, Clone)]
pub struct MissingRef {
    /// `secrets` or `configmaps`.
    pub resource: String,
    pub name: String,
    pub gap: MissingPart,
    /// All those of its keys that the Pod must have.
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MissingPart {
    Object,
    /// The object is there, with no data.
    AllKeys,
    Key(String),
}

/// Why a container is not created.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Obstacle {
    pub reason: &'static str,
    pub message: String,
}

/// Looks each object up once.
pub(super) struct References<'a> {
    api: &'a Api,
    pod: &'a Pod,
    /// `None` for one that does not exist.
    known: HashMap<(Kind, String), Option<Data>>,
    last_lack: Option<MissingRef>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    ConfigMap,
    Secret,
}

struct Reference<'a> {
    kind: Kind,
    name: &'a str,
    keys: Vec<&'a str>,
    optional: Option<bool>,
    /// Only a volume can hold a ConfigMap's `binaryData`.
    is_volume: bool,
}

enum Missing<'a> {
    Object(String),
    Key(&'a str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    #[serde(default)]
    data: BTreeMap<String, IgnoredAny>,
    #[serde(default)]
    binary_data: BTreeMap<String, IgnoredAny>,
}

impl MissingRef {
    /// Whether a Pod with `spec` cannot start without it.
    pub fn stops(&self, spec: &PodSpec) -> bool {
        required(spec, if self.resource == "secrets" { Kind::Secret } else { Kind::ConfigMap }, &self.name)
            .next()
            .is_some()
    }
}

impl StartError {
    pub async fn of(api: &Api, pod: &Pod, version: Version) -> Result<Option<Self>, Fault> {
        let Some(spec) = &pod.spec else { return Ok(None) };
        let mut references = References::of(api, pod);
        if let Some(message) = references.mount_failure(spec).await? {
            return Ok(Some(Self { reason: "FailedMount", message, lack: references.last_lack }));
        }
        for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
            let obstacle = match Obstacle::of_image(container, version) {
                None => references.obstacle(spec, container, version).await?,
                invalid => invalid,
            };
            if let Some(Obstacle { reason, message }) = obstacle {
                return Ok(Some(Self { reason, message, lack: references.last_lack }));
            }
        }
        Ok(None)
    }
}

impl Obstacle {
    pub fn config(message: String) -> Self {
        Self { reason: "CreateContainerConfigError", message }
    }

    pub fn of_image(container: &Container, version: Version) -> Option<Self> {
        let image = container.image.as_deref().unwrap_or_default();
        let cause = image::normalise(image).err()?;
        let noun = if version.before(28) { "reference" } else { "name" };
        let message =
            format!("Failed to apply default image tag {image:?}: couldn't parse image {noun} {image:?}: {cause}");
        Some(Self { reason: "InvalidImageName", message })
    }
}

impl<'a> References<'a> {
    pub fn of(api: &'a Api, pod: &'a Pod) -> Self {
        Self { api, pod, known: HashMap::new(), last_lack: None }
    }

    /// The message of a `FailedMount` event. A volume that no container uses is not mounted.
    pub async fn mount_failure(&mut self, spec: &PodSpec) -> Result<Option<String>, Fault> {
        let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let mounts =
            containers().flat_map(|container| container.volume_mounts.iter().flatten().map(|mount| &mount.name));
        let devices =
            containers().flat_map(|container| container.volume_devices.iter().flatten().map(|device| &device.name));
        let used: BTreeSet<_> = mounts.chain(devices).collect();
        for volume in spec.volumes.iter().flatten().filter(|volume| used.contains(&volume.name)) {
            if let Some(failure) = self.claim_failure(volume).await? {
                return Ok(Some(failure));
            }
            for reference in in_volume(volume) {
                let cause = match (self.missing(&reference).await?, reference.kind) {
                    (None, _) => continue,
                    (Some(Missing::Object(cause)), _) => cause,
                    (Some(Missing::Key(key)), Kind::ConfigMap) => {
                        format!("configmap references non-existent config key: {key}")
                    }
                    (Some(Missing::Key(key)), Kind::Secret) => format!("references non-existent secret key: {key}"),
                };
                return Ok(Some(format!("MountVolume.SetUp failed for volume \"{}\" : {cause}", volume.name)));
            }
        }
        Ok(None)
    }

    pub async fn obstacle(
        &mut self,
        spec: &PodSpec,
        container: &Container,
        version: Version,
    ) -> Result<Option<Obstacle>, Fault> {
        let namespace = self.namespace();
        for reference in in_environment(container) {
            let kind = if reference.kind == Kind::Secret { "Secret" } else { "ConfigMap" };
            return Ok(Some(Obstacle::config(match self.missing(&reference).await? {
                None => continue,
                Some(Missing::Object(cause)) => cause,
                Some(Missing::Key(key)) => format!("couldn't find key {key} in {kind} {namespace}/{}", reference.name),
            })));
        }
        let (own, pods) = (container.security_context.as_ref(), spec.security_context.as_ref());
        let must_not_be_root = own.and_then(|own| own.run_as_non_root).or(pods.and_then(|pods| pods.run_as_non_root));
        let user = own.and_then(|own| own.run_as_user).or(pods.and_then(|pods| pods.run_as_user));
        if (must_not_be_root, user) != (Some(true), Some(0)) {
            return Ok(None);
        }
        let mut message = "container's runAsUser breaks non-root policy".to_owned();
        if !version.before(20) {
            message += &format!(" (pod: \"{}\", container: {})", describe_pod(self.pod), container.name);
        }
        Ok(Some(Obstacle::config(message)))
    }

    /// The scheduler holds such a Pod back, unless it names its node itself.
    async fn claim_failure(&self, volume: &Volume) -> Result<Option<String>, Fault> {
        let claim = match (&volume.persistent_volume_claim, &volume.ephemeral) {
            (Some(source), _) => source.claim_name.clone(),
            (None, Some(_)) => format!("{}-{}", name(self.pod), volume.name),
            (None, None) => return Ok(None),
        };
        let response = self.api.send(&self.get("persistentvolumeclaims", &claim)).await?;
        let cause = match response.is_success() {
            true if response.body()["status"]["phase"] == "Bound" => return Ok(None),
            true => "PVC is not bound".to_owned(),
            false => format!("failed to fetch PVC from API server: {}", response.message()),
        };
        let (volume, namespace) = (&volume.name, self.namespace());
        Ok(Some(format!(
            "Unable to attach or mount volumes: unmounted volumes=[{volume}]: error processing PVC {namespace}/{claim}: {cause}"
        )))
    }

    async fn missing<'r>(&mut self, reference: &Reference<'r>) -> Result<Option<Missing<'r>>, Fault> {
        let singular = if reference.kind == Kind::Secret { "secret" } else { "configmap" };
        let resource = format!("{singular}s");
        let assumed = self.pod.metadata.annotations.as_ref().and_then(|all| all.get(ASSUMED_PRESENT));
        let is_it = |one: &str| one.split_once('/') == Some((&resource, reference.name));
        if reference.optional == Some(true) || assumed.is_some_and(|list| list.split(',').any(is_it)) {
            return Ok(None);
        }
        let id = (reference.kind, reference.name.to_owned());
        if !self.known.contains_key(&id) {
            let response = self.api.send(&self.get(&resource, reference.name)).await?;
            let keys = match response.status {
                StatusCode::NOT_FOUND => None,
                _ => Some(response.decode(format_args!("read a {singular}"))?),
            };
            self.known.insert(id.clone(), keys);
        }
        let (missing, gap) = match self.known.get(&id).and_then(Option::as_ref) {
            None => (Missing::Object(format!("{singular} \"{}\" not found", reference.name)), MissingPart::Object),
            Some(Data { data, binary_data }) => {
                let is_there =
                    |key: &str| data.contains_key(key) || (reference.is_volume && binary_data.contains_key(key));
                let Some(key) = reference.keys.iter().copied().find(|key| !is_there(key)) else { return Ok(None) };
                let is_empty = data.is_empty() && binary_data.is_empty();
                (Missing::Key(key), if is_empty { MissingPart::AllKeys } else { MissingPart::Key(key.to_owned()) })
            }
        };
        let all = self.pod.spec.iter().flat_map(|spec| required(spec, reference.kind, reference.name));
        let keys = all.flat_map(|one| one.keys).map(str::to_owned).collect();
        self.last_lack = Some(MissingRef { resource, name: reference.name.to_owned(), gap, keys });
        Ok(Some(missing))
    }

    fn get(&self, resource: &str, name: &str) -> Request {
        Request::get(Resource::item_in(&collection(Some(self.namespace()), resource), name))
    }

    fn namespace(&self) -> &'a str {
        self.pod.metadata.namespace.as_deref().unwrap_or_default()
    }
}

fn required<'a>(spec: &'a PodSpec, kind: Kind, name: &'a str) -> impl Iterator<Item = Reference<'a>> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let all = spec
        .volumes
        .iter()
        .flatten()
        .flat_map(in_volume)
        .chain(containers.flat_map(in_environment));
    all.filter(move |one| (one.kind, one.name) == (kind, name) && one.optional != Some(true))
}

fn in_volume<'a>(volume: &'a Volume) -> Vec<Reference<'a>> {
    let reference = |kind, name: &'a str, items: &'a Option<Vec<KeyToPath>>, optional| Reference {
        kind,
        name,
        keys: items.iter().flatten().map(|item| &*item.key).collect(),
        optional,
        is_volume: true,
    };
    let mut all = Vec::new();
    all.extend(
        volume
            .config_map
            .iter()
            .map(|one| reference(Kind::ConfigMap, &one.name, &one.items, one.optional)),
    );
    all.extend(
        volume.secret.iter().map(|one| {
            reference(Kind::Secret, one.secret_name.as_deref().unwrap_or_default(), &one.items, one.optional)
        }),
    );
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        all.extend(
            source
                .config_map
                .iter()
                .map(|one| reference(Kind::ConfigMap, &one.name, &one.items, one.optional)),
        );
        all.extend(
            source
                .secret
                .iter()
                .map(|one| reference(Kind::Secret, &one.name, &one.items, one.optional)),
        );
    }
    all
}

fn in_environment<'a>(container: &'a Container) -> Vec<Reference<'a>> {
    let reference = |kind, name: &'a str, key: Option<&'a str>, optional| Reference {
        kind,
        name,
        keys: Vec::from_iter(key),
        is_volume: false,
        optional,
    };
    let mut all = Vec::new();
    for source in container.env_from.iter().flatten() {
        all.extend(
            source
                .config_map_ref
                .iter()
                .map(|one| reference(Kind::ConfigMap, &one.name, None, one.optional)),
        );
        all.extend(source.secret_ref.iter().map(|one| reference(Kind::Secret, &one.name, None, one.optional)));
    }
    for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
        all.extend(
            source
                .config_map_key_ref
                .iter()
                .map(|one| reference(Kind::ConfigMap, &one.name, Some(&one.key), one.optional)),
        );
        all.extend(
            source
                .secret_key_ref
                .iter()
                .map(|one| reference(Kind::Secret, &one.name, Some(&one.key), one.optional)),
        );
    }
    all
}
