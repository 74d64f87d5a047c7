//! What keeps a kubelet from mounting a Pod's volumes or from creating a container, in a kubelet's words.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use derive_more::Display;
use k8s_openapi::api::core::v1::{Container, KeyToPath, Pod, PodSpec, Volume};
use kube::ResourceExt;
use serde::{Deserialize, de::IgnoredAny};

use super::{containers::describe_pod, controller::collection, image, mounts::volume_failure};
use crate::{
    api::{Api, Resource, Response},
    model::{Fault, Version},
};

/// A Pod annotation that lists objects to treat as present, such as `secrets/a,configmaps/b`.
pub const ASSUMED_PRESENT: &str = "kubematrix.dev/assume-present";

/// Why a kubelet cannot start a Pod or one of its containers, as the cluster is now.
#[derive(derive_more::Display)]
#[display("{reason}: {message}")]
pub struct StartError {
    pub reason: &'static str,
    pub message: String,
    /// Set if the cause is a ConfigMap or a Secret, or a key of one.
    pub missing_ref: Option<MissingRef>,
    /// Whether a controller may yet remove the cause, by binding a claim.
    pub awaits_claim: bool,
}

#[derive(Debug, Clone)]
pub struct MissingRef {
    /// `secrets` or `configmaps`.
    pub resource: String,
    pub name: String,
    pub missing_part: MissingPart,
    /// Every key of the object that the Pod requires, missing or not.
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MissingPart {
    Object,
    /// The object is there, with no data.
    AllKeys,
    Key(String),
}

/// Checks the objects that one Pod refers to, and reads each only once.
pub(super) struct References<'a> {
    api: &'a Api,
    pod: &'a Pod,
    /// `None` for an object that does not exist.
    known: HashMap<(RefKind, String), Option<DataKeys>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Display)]
enum RefKind {
    ConfigMap,
    Secret,
}

/// A reference that is not `optional`.
struct Reference<'a> {
    kind: RefKind,
    name: &'a str,
    keys: Vec<&'a str>,
    /// `None` for a reference from the environment, which cannot use a ConfigMap's `binaryData`.
    volume: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DataKeys {
    data: BTreeMap<String, IgnoredAny>,
    binary_data: BTreeMap<String, IgnoredAny>,
}

impl MissingRef {
    /// Whether a Pod with `spec` cannot start without this object.
    pub fn is_required_by(&self, spec: &PodSpec) -> bool {
        let kind = if self.resource == "secrets" { RefKind::Secret } else { RefKind::ConfigMap };
        references_to(spec, kind, &self.name).next().is_some()
    }
}

impl StartError {
    /// The first error that a kubelet would meet.
    pub async fn of(api: &Api, pod: &Pod, version: Version, checks_volume_types: bool) -> Result<Option<Self>, Fault> {
        let Some(spec) = &pod.spec else { return Ok(None) };
        let mut references = References::of(api, pod);
        if let Some(error) = references.mount_failure(spec, checks_volume_types.then_some(version)).await? {
            return Ok(Some(error));
        }
        for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
            let error = match Self::of_image(container, version) {
                None => references.config_error(spec, container, version).await?,
                invalid => invalid,
            };
            if error.is_some() {
                return Ok(error);
            }
        }
        Ok(None)
    }

    pub(super) fn of_image(container: &Container, version: Version) -> Option<Self> {
        let image = container.image.as_deref().unwrap_or_default();
        let cause = image::normalise(image).err()?;
        let noun = if version.before(28) { "reference" } else { "name" };
        let message =
            format!("Failed to apply default image tag {image:?}: couldn't parse image {noun} {image:?}: {cause}");
        Some(Self { reason: "InvalidImageName", ..Self::config(message) })
    }

    pub(super) fn config(message: String) -> Self {
        Self { reason: "CreateContainerConfigError", message, missing_ref: None, awaits_claim: false }
    }

    pub(super) fn mount(message: String) -> Self {
        Self { reason: "FailedMount", ..Self::config(message) }
    }
}

impl<'a> References<'a> {
    pub fn of(api: &'a Api, pod: &'a Pod) -> Self {
        Self { api, pod, known: HashMap::new() }
    }

    /// A volume that no container uses is not mounted, and so cannot fail.
    pub async fn mount_failure(
        &mut self,
        spec: &PodSpec,
        kubelet: Option<Version>,
    ) -> Result<Option<StartError>, Fault> {
        let mut used = BTreeSet::new();
        for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
            used.extend(container.volume_mounts.iter().flatten().map(|mount| &mount.name));
            used.extend(container.volume_devices.iter().flatten().map(|device| &device.name));
        }
        for volume in spec.volumes.iter().flatten().filter(|volume| used.contains(&volume.name)) {
            if let Some(error) = volume_failure(self.api, self.pod, volume, kubelet).await? {
                return Ok(Some(error));
            }
            if let Some(error) = self.first_missing(in_volume(volume)).await? {
                return Ok(Some(error));
            }
        }
        Ok(None)
    }

    pub async fn config_error(
        &mut self,
        spec: &PodSpec,
        container: &Container,
        version: Version,
    ) -> Result<Option<StartError>, Fault> {
        if let Some(error) = self.first_missing(in_environment(container)).await? {
            return Ok(Some(error));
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
        Ok(Some(StartError::config(message)))
    }

    async fn first_missing(&mut self, references: Vec<Reference<'_>>) -> Result<Option<StartError>, Fault> {
        for Reference { kind, name, keys, volume } in references {
            let singular = kind.to_string().to_lowercase();
            let resource = format!("{singular}s");
            let assumed = self.pod.annotations().get(ASSUMED_PRESENT);
            if assumed.is_some_and(|list| list.split(',').any(|entry| entry == format!("{resource}/{name}"))) {
                continue;
            }
            let id = (kind, name.to_owned());
            if !self.known.contains_key(&id) {
                let response = self.get(&resource, name).await?;
                let found = (!response.is_not_found()).then(|| response.decode(format_args!("read a {singular}")));
                self.known.insert(id.clone(), found.transpose()?);
            }
            let (cause, missing_part) = match self.known.get(&id).and_then(Option::as_ref) {
                None => (format!("{singular} \"{name}\" not found"), MissingPart::Object),
                Some(DataKeys { data, binary_data }) => {
                    let has = |key: &str| data.contains_key(key) || (volume.is_some() && binary_data.contains_key(key));
                    let Some(key) = keys.into_iter().find(|key| !has(key)) else { continue };
                    let cause = match (volume, kind) {
                        (None, _) => format!("couldn't find key {key} in {kind} {}/{name}", self.namespace()),
                        (_, RefKind::ConfigMap) => format!("configmap references non-existent config key: {key}"),
                        (_, RefKind::Secret) => format!("references non-existent secret key: {key}"),
                    };
                    let is_empty = data.is_empty() && binary_data.is_empty();
                    (cause, if is_empty { MissingPart::AllKeys } else { MissingPart::Key(key.to_owned()) })
                }
            };
            let error = match volume {
                Some(volume) => {
                    StartError::mount(format!("MountVolume.SetUp failed for volume \"{volume}\" : {cause}"))
                }
                None => StartError::config(cause),
            };
            let all = self.pod.spec.iter().flat_map(|spec| references_to(spec, kind, name));
            let keys = all.flat_map(|reference| reference.keys).map(str::to_owned).collect();
            let missing_ref = Some(MissingRef { resource, name: name.to_owned(), missing_part, keys });
            return Ok(Some(StartError { missing_ref, ..error }));
        }
        Ok(None)
    }

    async fn get(&self, resource: &str, name: &str) -> Result<Response, Fault> {
        self.api.get(Resource::item_in(&collection(Some(self.namespace()), resource), name)).await
    }

    fn namespace(&self) -> &'a str {
        self.pod.metadata.namespace.as_deref().unwrap_or_default()
    }
}

fn references_to<'a>(spec: &'a PodSpec, kind: RefKind, name: &'a str) -> impl Iterator<Item = Reference<'a>> {
    let in_volumes = spec.volumes.iter().flatten().flat_map(in_volume);
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let all = in_volumes.chain(containers.flat_map(in_environment));
    all.filter(move |reference| (reference.kind, reference.name) == (kind, name))
}

fn in_volume<'a>(volume: &'a Volume) -> Vec<Reference<'a>> {
    let required = |kind, name: &'a str, items: &'a Option<Vec<KeyToPath>>, optional| {
        let keys = items.iter().flatten().map(|item| &*item.key).collect();
        (optional != Some(true)).then_some(Reference { kind, name, keys, volume: Some(&volume.name) })
    };
    let mut all = Vec::new();
    if let Some(map) = &volume.config_map {
        all.extend(required(RefKind::ConfigMap, &map.name, &map.items, map.optional));
    }
    if let Some(secret) = &volume.secret {
        let name = secret.secret_name.as_deref().unwrap_or_default();
        all.extend(required(RefKind::Secret, name, &secret.items, secret.optional));
    }
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        let (map, secret) = (source.config_map.as_ref(), source.secret.as_ref());
        all.extend(map.and_then(|map| required(RefKind::ConfigMap, &map.name, &map.items, map.optional)));
        all.extend(secret.and_then(|one| required(RefKind::Secret, &one.name, &one.items, one.optional)));
    }
    all
}

fn in_environment<'a>(container: &'a Container) -> Vec<Reference<'a>> {
    let required = |kind, name: &'a str, key: Option<&'a str>, optional| {
        (optional != Some(true)).then(|| Reference { kind, name, keys: Vec::from_iter(key), volume: None })
    };
    let mut all = Vec::new();
    for source in container.env_from.iter().flatten() {
        let (map, secret) = (source.config_map_ref.as_ref(), source.secret_ref.as_ref());
        all.extend(map.and_then(|map| required(RefKind::ConfigMap, &map.name, None, map.optional)));
        all.extend(secret.and_then(|one| required(RefKind::Secret, &one.name, None, one.optional)));
    }
    for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
        let (map, secret) = (source.config_map_key_ref.as_ref(), source.secret_key_ref.as_ref());
        all.extend(map.and_then(|map| required(RefKind::ConfigMap, &map.name, Some(&map.key), map.optional)));
        all.extend(secret.and_then(|one| required(RefKind::Secret, &one.name, Some(&one.key), one.optional)));
    }
    all
}
