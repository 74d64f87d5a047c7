//! A profile as it is written.

use std::{collections::BTreeMap, path::Path};

use lazy_regex::regex_is_match;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{InstallerRole, Profile, namespaces::NamespaceRule};
use crate::{
    cluster::Flags,
    input::{Document, InputError, Located, Manifest, data_files},
    model::{Object, OneOrMany, Problem, Range},
};

/// What makes a native cluster like another kind of cluster. The file's name is the profile's.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "profile")]
pub struct ProfileFile {
    /// Profiles that this one adds to, by name or by a path relative to this file.
    pub(super) extends: Option<Located<OneOrMany<String>>>,
    /// The product that it imitates. Reports say "like" and this.
    pub(super) like: Option<String>,
    pub(super) description: Option<String>,
    /// What the imitation follows.
    pub(super) source: Option<String>,
    /// What the real cluster has, and the profile lacks.
    pub(super) leaves_out: Vec<String>,
    /// The versions that can have it. Its columns are skipped on the others.
    pub(super) versions: Option<Range>,
    /// Added to the version that the server reports, such as `-gke.1200`. It needs 1.28 or later.
    version_suffix: Option<Located<String>>,
    flags: Flags,
    feature_gates: BTreeMap<String, bool>,
    /// The apiserver's admission plugins to enable, each with its configuration or with none.
    admission_plugins: BTreeMap<String, Option<Value>>,
    /// What the cluster has from its start: objects, or paths of manifests.
    objects: Vec<Located<Value>>,
    /// What each namespace is given, whoever creates it.
    namespaces: Vec<NamespaceEntry>,
    /// Who installs and runs the tests. Default: `cluster-admin`.
    installer: Option<InstallerRole>,
    /// Whether simulated nodes come with the StorageClass `standard`. Default: true.
    default_storage_class: Option<bool>,
    /// Whether Pods must meet one of the cluster's SecurityContextConstraints. Extend `openshift` to have those.
    security_context_constraints: Option<bool>,
    /// More of the keys from `versions` on, each entry for its `versions` alone.
    pub(super) by_version: Vec<Located<ProfileFile>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NamespaceEntry {
    /// The namespaces to leave as they are.
    except: Vec<String>,
    /// A namespace's own label or annotation of the same name is kept.
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    /// Objects, or paths of manifests.
    objects: Vec<Located<Value>>,
}

impl ProfileFile {
    /// Without `extends` and `byVersion`. Paths are relative to `dir`.
    pub(super) fn own_settings(&self, document: &Document, dir: &Path) -> Result<Profile, Box<InputError>> {
        if let Some(suffix) = &self.version_suffix
            && !regex_is_match!(r"^[-+][0-9A-Za-z.+-]+$", &suffix.value)
        {
            let problem = Problem::new(format!("`{}` cannot follow a version", suffix.value));
            return Err(document.error(suffix.at, problem.hint("begin it with `-` or `+`, as in -gke.1200")));
        }
        let rule = |NamespaceEntry { except, labels, annotations, objects }: &NamespaceEntry| {
            let (except, labels, annotations) = (except.clone(), labels.clone(), annotations.clone());
            Ok(NamespaceRule { except, labels, annotations, objects: read_objects(objects, document, dir)? })
        };
        Ok(Profile {
            id: Default::default(),
            version_suffix: self.version_suffix.as_ref().map(|suffix| suffix.value.clone()),
            flags: self.flags.clone(),
            feature_gates: self.feature_gates.clone(),
            admission_plugins: self.admission_plugins.clone(),
            objects: read_objects(&self.objects, document, dir)?,
            namespaces: self.namespaces.iter().map(rule).collect::<Result<_, Box<InputError>>>()?,
            installer: self.installer,
            default_storage_class: self.default_storage_class,
            security_context_constraints: self.security_context_constraints,
        })
    }

    /// Whether it has only the keys that an entry of `byVersion` may have.
    pub(super) fn is_for_some_versions(&self) -> bool {
        let texts = [&self.like, &self.description, &self.source];
        self.versions.is_some()
            && self.extends.is_none()
            && texts.iter().all(|text| text.is_none())
            && self.leaves_out.is_empty()
            && self.by_version.is_empty()
    }
}

fn read_objects(entries: &[Located<Value>], document: &Document, dir: &Path) -> Result<Vec<Object>, Box<InputError>> {
    let mut all = Vec::new();
    for Located { value, at } in entries {
        let error = |problem| document.error(*at, problem);
        let objects = match value {
            Value::String(path) => read_manifests(&dir.join(path))?,
            _ => vec![Object::try_from(value.clone()).map_err(|cause| error(Problem::new(cause.to_string())))?],
        };
        if objects.is_empty() {
            return Err(error(Problem::new("it has no objects")));
        }
        objects.iter().try_for_each(check_usable).map_err(error)?;
        all.extend(objects);
    }
    Ok(all)
}

fn read_manifests(path: &Path) -> Result<Vec<Object>, Box<InputError>> {
    let mut objects = Vec::new();
    for file in if path.is_dir() { data_files(path)? } else { vec![path.to_owned()] } {
        for manifest in Manifest::all_in(&Document::read(&file)?)? {
            let too_large = |cause: crate::input::TooLarge| Problem::new(cause.to_string());
            objects.push(manifest.object().map_err(|cause| InputError::about(&manifest.place, too_large(cause)))?);
        }
    }
    Ok(objects)
}

/// A policy that no running program enforces would let everything pass.
fn check_usable(object: &Object) -> Result<(), Problem> {
    let mut webhooks = object.value()["webhooks"].as_array().into_iter().flatten();
    let is_for_engine = ["kyverno.io", "gatekeeper.sh"].iter().any(|engine| object.group().ends_with(engine));
    if is_for_engine || webhooks.any(|webhook| webhook["clientConfig"]["service"].is_object()) {
        return Err(Problem::new(format!("{object} needs a running Pod, which a native cluster never has"))
            .hint("write the rule as a ValidatingAdmissionPolicy; Kyverno and Gatekeeper can generate those"));
    }
    object.name().map(drop).ok_or_else(|| Problem::new(format!("the {object} has no name")))
}
