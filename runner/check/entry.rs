//! One input of `check` with all its settings: an entry of `checks` in `matrix.yaml`.

use std::path::{Path, PathBuf};

use super::{expand::EachValues, lifecycle::Lifecycle, previous::Previous};
use crate::{
    binaries::HelmChoice,
    install::with_source_keys,
    install::{Dependency, Source},
    judge::KnownFailure,
    model::{OneOrMany, PathOr, Range, Timeout},
};

with_source_keys! {
    /// What a bare `kubematrix check` installs. Paths are relative to this file.
    pub struct CheckEntry {
        /// Names its part of the table. Default: its path.
        pub name: Option<String>,
        /// Prerequisites, which are installed first.
        #[serde(default)]
        pub with: OneOrMany<PathOr<Source>>,
        /// The release to upgrade from: a path, or `git:REF`.
        pub from: Option<Previous>,
        /// Objects to create between that release and this one, such as users' custom resources.
        #[serde(default)]
        pub stored: OneOrMany<PathBuf>,
        /// Upgrade each input from its own last release, by the repository's tags.
        #[serde(default)]
        pub from_last_tag: bool,
        /// Also try what happens after the install: `true`, or a list of scenarios.
        #[serde(default)]
        pub lifecycle: Lifecycle,
        /// Add a run for each of a chart's `ci/*-values.yaml`. With `only`, those replace the run with its defaults.
        #[serde(default)]
        pub each_values: EachValues,
        /// Take versions outside a chart's `kubeVersion` for known failures.
        #[serde(default)]
        pub declared: bool,
        /// Apply manifests server-side.
        #[serde(default)]
        pub server_side: bool,
        /// Fail on a warning.
        #[serde(default)]
        pub strict: bool,
        /// Fail unless each workload's Pods get ready.
        #[serde(default)]
        pub wait: bool,
        /// What something else provides, such as `secret/tls`.
        #[serde(default)]
        pub assume_present: OneOrMany<Dependency>,
        /// For each hook, and for Pods to get ready. Default: 5m.
        pub wait_timeout: Option<Timeout>,
        /// A version of helm, or its path.
        pub helm: Option<HelmChoice>,
        /// The versions that it is for. It is skipped on the others.
        pub versions: Option<Range>,
        /// The profiles that it is for. It is skipped on the others.
        #[serde(default)]
        pub profiles: OneOrMany<String>,
        #[serde(default)]
        pub known_failure: OneOrMany<KnownFailure>,
    }
}

impl CheckEntry {
    /// Resolves the paths of an entry that is written in a file in `dir`.
    pub fn relative_to(mut self, dir: &Path) -> Self {
        // The entry's name must not depend on where the run starts.
        self.name.get_or_insert_with(|| self.path.display().to_string());
        let from = if let Some(Previous::Path(path)) = &mut self.from { Some(path) } else { None };
        for path in self.values.0.iter_mut().chain(&mut self.stored.0).chain(from).chain([&mut self.path]) {
            *path = dir.join(&*path);
        }
        self.with.0 = self.with.0.into_iter().map(|PathOr(source)| PathOr(source.relative_to(dir))).collect();
        self.helm = self.helm.map(|helm| helm.relative_to(dir));
        self
    }

    pub(super) fn source(&self) -> Source {
        let Self { path, namespace, release, values, set, set_string, exclude, .. } = self.clone();
        Source { path, namespace, release: release.or(Some("release".into())), values, set, set_string, exclude }
    }
}
