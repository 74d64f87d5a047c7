//! Finds profiles by name or path, with those that they extend, and combines them.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::{Profile, ProfileFile};
use crate::{
    input::{Document, InputError, Syntax},
    model::{ColumnName, DEFAULT_PROFILE, Minor, Problem, ProfileId, Range, Version},
};

static BUILT_IN: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/profiles");
/// The apiserver has had `--version=VERSION` since then.
const WITH_SUFFIX: &str = ">=1.28";

/// The built-in profiles, and the files that can be named without their path.
#[derive(Default)]
pub struct ProfileCatalog {
    files: Vec<PathBuf>,
}

/// A profile for all versions.
#[derive(Debug, Clone)]
pub struct ProfileDefinition {
    pub id: ProfileId,
    /// What it is made of, each after those that it extends.
    pub about: Vec<About>,
    /// Every one of these must hold.
    versions: Vec<Range>,
    /// The profiles that are combined. Within each, a later layer overrides an earlier one.
    parts: Vec<Vec<Layer>>,
}

/// What one file says of itself.
#[derive(Debug, Clone)]
pub struct About {
    pub name: String,
    pub like: Option<String>,
    pub description: Option<String>,
    pub source: Option<String>,
    pub leaves_out: Vec<String>,
}

#[derive(Debug, Clone)]
struct Layer {
    versions: Option<Range>,
    settings: Profile,
}

impl ProfileCatalog {
    /// `specs` are as [`Self::load`] takes them.
    pub fn with_files_of<'a>(specs: impl IntoIterator<Item = &'a String>, dir: &Path) -> Self {
        let paths = specs.into_iter().flat_map(|spec| parts_of(spec, dir)).filter(|part| is_path(part));
        Self { files: paths.map(|path| dir.join(path)).unique().collect() }
    }

    pub fn names(&self) -> Vec<String> {
        let built_in = BUILT_IN.files().map(|file| stem(file.path())).sorted();
        built_in.chain(self.files.iter().map(|file| stem(file))).collect()
    }

    /// Whether each part of `spec` is a path or a known name.
    pub fn check_names(&self, spec: &str, dir: &Path) -> Result<(), Problem> {
        let known = [vec![DEFAULT_PROFILE.to_owned()], self.names()].concat();
        let unknown = parts_of(spec, dir)
            .into_iter()
            .find(|part| !is_path(part) && !known.iter().any(|name| name == part));
        unknown.map_or(Ok(()), |name| Err(Problem::unknown("profile", name, &known)))
    }

    /// `spec` is a name, a path relative to `dir`, or several joined by `+`. `None` for `default`.
    pub fn load(&self, spec: &str, dir: &Path) -> Result<Option<ProfileDefinition>, Box<InputError>> {
        self.check_names(spec, dir)?;
        let mut all: Option<ProfileDefinition> = None;
        for part in parts_of(spec, dir).into_iter().filter(|part| *part != DEFAULT_PROFILE).unique() {
            let one = self.load_one(part, dir, &mut Vec::new())?;
            all = Some(match all {
                Some(earlier) => earlier.combined_with(one),
                None => one,
            });
        }
        Ok(all)
    }

    /// `children` are the files that extend this one.
    fn load_one(
        &self,
        spec: &str,
        dir: &Path,
        children: &mut Vec<PathBuf>,
    ) -> Result<ProfileDefinition, Box<InputError>> {
        let built_in = |name: &str| BUILT_IN.get_file(format!("{name}.yaml"));
        if let Some(file) = built_in(spec).filter(|_| !is_path(spec)) {
            let document = Document::from_bytes(format!("builtin:{spec}"), file.contents())?;
            return self.read(spec, &document, None, children);
        }
        let path = self
            .files
            .iter()
            .find(|file| stem(file) == spec)
            .cloned()
            .unwrap_or_else(|| dir.join(spec));
        let (name, document) = (stem(&path), Document::read(&path)?);
        let refuse = |problem| Err(InputError::about(path.display(), problem));
        if name.parse::<ColumnName>().is_err() || name == DEFAULT_PROFILE || built_in(&name).is_some() {
            return refuse(
                Problem::new(format!("`{name}` cannot name a profile of yours"))
                    .hint("rename the file: use letters, digits, `-`, `_` and `.`, and no built-in profile's name"),
            );
        }
        let real = path.canonicalize().map_err(|cause| InputError::unreadable(&path, &cause))?;
        if children.contains(&real) {
            return refuse(Problem::new("it extends itself"));
        }
        children.push(real);
        let definition = self.read(&name, &document, path.parent(), children);
        children.pop();
        definition
    }

    /// `dir` is the directory of a user's file.
    fn read(
        &self,
        name: &str,
        document: &Document,
        dir: Option<&Path>,
        children: &mut Vec<PathBuf>,
    ) -> Result<ProfileDefinition, Box<InputError>> {
        let empty = || InputError::about(document.name(), Problem::new("the profile is empty"));
        let file: ProfileFile = document.parse()?.ok_or_else(empty)?;
        let (is_built_in, dir) = (dir.is_none(), dir.unwrap_or(Path::new("")));
        let (mut about, mut versions, mut layers) = (Vec::new(), Vec::new(), Vec::new());
        for (spec, at) in file.extends.iter().flat_map(|all| all.value.0.iter().map(|spec| (spec, all.at))) {
            let known = self.names();
            if !is_path(spec) && !known.contains(spec) {
                return Err(document.error(at, Problem::unknown("profile", spec, &known)));
            }
            let base = self.load_one(spec, dir, children)?;
            about.extend(base.about);
            versions.extend(base.versions);
            layers.extend(base.parts.concat());
        }
        layers.push(Layer { versions: None, settings: file.own_settings(document, dir)? });
        for entry in &file.by_version {
            if !entry.is_for_some_versions() {
                let problem = Problem::new("an entry of `byVersion` needs `versions`, and can have only settings");
                return Err(document.error(entry.at, problem));
            }
            layers.push(Layer { versions: entry.versions.clone(), settings: entry.own_settings(document, dir)? });
        }
        let ProfileFile { like, description, source, leaves_out, .. } = file;
        versions.extend(file.versions);
        about.push(About { name: name.to_owned(), like, description, source, leaves_out });
        let label = match about.iter().rev().find_map(|about| about.like.as_ref()) {
            Some(product) if is_built_in => format!("like {product}"),
            Some(product) => format!("{name} like {product}"),
            None => name.to_owned(),
        };
        Ok(ProfileDefinition { id: ProfileId { name: name.to_owned(), label }, about, versions, parts: vec![layers] })
    }
}

impl ProfileDefinition {
    /// The range that `version` would have to be in, if it cannot have the profile.
    pub fn excludes(&self, version: Version) -> Option<String> {
        let has_suffix = self.on(version).is_ok_and(|profile| profile.version_suffix.is_some());
        let for_suffix = WITH_SUFFIX.parse::<Range>().ok().filter(|_| has_suffix);
        self.versions
            .iter()
            .rev()
            .chain(&for_suffix)
            .find(|range| !range.contains(version))
            .map(Range::to_string)
    }

    /// Where it can be had, for a reader.
    pub fn versions(&self) -> Option<String> {
        let releases = || (Minor::OLDEST.0..=Minor::NEWEST_KNOWN.0).map(|minor| Version::new(minor, 0));
        let implies_the_rest = |own: &&Range| {
            releases().all(|one| !own.contains(one) || self.versions.iter().all(|other| other.contains(one)))
        };
        let narrowest = self.versions.iter().find(implies_the_rest).map(Range::to_string);
        narrowest.or_else(|| self.versions.iter().map(Range::to_string).reduce(|a, b| format!("{a} and {b}")))
    }

    pub fn on(&self, version: Version) -> Result<Profile, Problem> {
        let mut all = Profile { id: self.id.clone(), ..Profile::default() };
        for layers in &self.parts {
            let layers = layers
                .iter()
                .filter(|layer| layer.versions.as_ref().is_none_or(|range| range.contains(version)));
            let part = layers.fold(Profile::default(), |earlier, layer| earlier.followed_by(layer.settings.clone()));
            if let Some(what) = all.conflict_with(&part) {
                return Err(Problem::new(format!("the profiles of {} disagree about {what}", self.id.name))
                    .hint("give each a column of its own, with a comma in place of the `+`"));
            }
            all = all.followed_by(part);
        }
        match all.unpaired_policy() {
            Some(part) => Err(Problem::new(format!("in the profile {}, {part} would have no effect", self.id.name))
                .hint("each policy needs a binding, whose `policyName` is the policy's name")),
            None => Ok(all),
        }
    }

    fn combined_with(mut self, other: Self) -> Self {
        self.id.name += &format!("+{}", other.id.name);
        self.id.label += &format!(" + {}", other.id.label);
        self.about.extend(other.about);
        self.versions.extend(other.versions);
        self.parts.extend(other.parts);
        self
    }
}

fn parts_of<'a>(spec: &'a str, dir: &Path) -> Vec<&'a str> {
    if dir.join(spec).is_file() { vec![spec] } else { spec.split('+').map(str::trim).collect() }
}

fn is_path(spec: &str) -> bool {
    spec.contains('/') || Syntax::of(Path::new(spec)).is_some()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The profile `spec` on 1.`minor`, in a directory with `files`.
    fn load(spec: &str, minor: u16, files: &[(&str, &str)]) -> Result<Profile, String> {
        let dir = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
        let definition = ProfileCatalog::default().load(spec, dir.path()).map_err(|error| error.message)?.unwrap();
        let version = Version::new(minor, 0);
        definition
            .excludes(version)
            .map_or_else(|| definition.on(version).map_err(|problem| problem.message), Err)
    }

    #[test]
    fn each_built_in_profile_says_what_it_is_and_what_it_lacks() {
        let catalog = ProfileCatalog::default();
        assert_eq!(catalog.names().len(), 8);
        for name in catalog.names() {
            let About { description, source, leaves_out, .. } =
                catalog.load(&name, Path::new("")).unwrap().unwrap().about.pop().unwrap();
            assert!(description.is_some() && source.is_some() && !leaves_out.is_empty(), "{name}");
        }
    }

    #[test]
    fn a_profile_adds_to_those_that_it_extends_and_overrides_them() {
        let own = "extends: [gke, tenant]\nversionSuffix: -acme.1\ninstaller: cluster-admin\nobjects: [more.yaml]";
        let more =
            "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: premium-rwo}, provisioner: mine}";
        let profile = load("acme.yaml+quota", 34, &[("acme.yaml", own), ("more.yaml", more)]).unwrap();
        assert_eq!([&*profile.id.name, &*profile.id.label], ["acme+quota", "acme like GKE + quota"]);
        assert_eq!((profile.version_suffix.as_deref(), profile.has_tenant()), (Some("-acme.1"), false));
        assert_eq!((profile.objects.len(), &profile.objects[2].value()["provisioner"]), (3, &"mine".into()));
        assert_eq!(profile.names_in_namespaces(), ["compute"]);
    }

    #[test]
    fn a_profile_follows_the_version() {
        let is_default = |minor| load("eks", minor, &[]).unwrap().objects[0].value().to_string().contains("is-default");
        assert_eq!([29, 30].map(is_default), [true, false]);
        assert_eq!(load("autopilot", 29, &[]).unwrap_err(), ">=1.30");
        assert_eq!(load("a.yaml", 27, &[("a.yaml", "versionSuffix: +a")]).unwrap_err(), ">=1.28");
    }

    #[test]
    fn what_would_not_be_enforced_is_refused() {
        let hook =
            "objects: [{apiVersion: a/v1, kind: W, metadata: {name: a}, webhooks: [{clientConfig: {service: {}}}]}]";
        let policy = "objects: [{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: a}}]";
        for (spec, text, expected) in [
            ("restricted+baseline", "", "disagree about PodSecurity"),
            ("gke+eks", "", "disagree about versionSuffix"),
            ("a.yaml+b.yaml", "namespaces: [{labels: {tier: a}}]", "disagree about each namespace's tier"),
            ("a.yaml", policy, "would have no effect"),
            ("openshif", "", "unknown profile"),
            ("a.yaml", "", "is empty"),
            ("a.yaml", "extends: ./a.yaml", "extends itself"),
            ("a.yaml", "extends: gk", "unknown profile"),
            ("a.yaml", "versionSuffix: gke", "cannot follow a version"),
            ("a.yaml", "byVersion: [{installer: namespace-admin}]", "needs `versions`"),
            ("a.yaml", "objects: [missing.yaml]", "cannot read"),
            ("a.yaml", "objects: [{apiVersion: kyverno.io/v1, kind: ClusterPolicy}]", "needs a running Pod"),
            ("a.yaml", hook, "needs a running Pod"),
            ("gke.yaml", "like: Mine", "cannot name a profile"),
        ] {
            let error = load(
                spec,
                34,
                &[("a.yaml", text), ("gke.yaml", text), ("b.yaml", "namespaces: [{labels: {tier: b}}]")],
            )
            .unwrap_err();
            assert!(error.contains(expected), "{spec} {text}: {error}");
        }
    }
}
