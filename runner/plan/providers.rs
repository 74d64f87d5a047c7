//! Resolves a column spec to exact versions, and builds the provider for each.

use std::{collections::BTreeSet, time::Duration};

use tokio::process::Command;

use super::{PlannedColumn, Planner, column_spec::ColumnSpec, upgrade};
use crate::{
    api::Access,
    binaries::{Program, Release, Resolver, Tool},
    cluster::{
        Existing, Image, Native, Provider,
        container::{ContainerHost, ImageCatalog},
        k3s::{self, K3s},
        kind::{Kind, KindConfig, KindRelease},
    },
    host::run_tool,
    input::{Abort, InputError},
    model::{Column, Fault, Minor, Problem, ProviderKind, ServerVersion, UpgradePath, Version},
};

pub(super) struct ProviderFactory<'a, 'store> {
    pub spec: &'a ColumnSpec,
    /// Whether native columns get simulated nodes by default, as for `check`.
    pub wants_nodes: bool,
    pub planner: &'a Planner,
    pub resolver: &'a mut Resolver<'store>,
}

impl ProviderFactory<'_, '_> {
    pub async fn columns(mut self) -> Result<Vec<PlannedColumn>, Abort> {
        match self.spec.provider {
            _ if let Some(path) = &self.spec.upgrade => self.upgraded(path).await,
            ProviderKind::Native => self.native().await,
            ProviderKind::K3s => self.k3s(),
            ProviderKind::Kind => self.kind().await,
            ProviderKind::Existing => self.existing().await,
        }
    }

    async fn native(&mut self) -> Result<Vec<PlannedColumn>, Abort> {
        let mut columns = Vec::new();
        for release in self.resolver.select(&self.spec.selection).await? {
            columns.extend(self.native_column(vec![release]).await?);
        }
        if let Some(remedy) = self.resolver.how_to_get_newer() {
            self.note_newer(&columns, remedy);
        }
        Ok(columns)
    }

    /// Says which minors exist that the selection asks for, and that are newer than all its columns.
    fn note_newer(&self, columns: &[PlannedColumn], remedy: &str) {
        let releases = columns.iter().map(|planned| planned.column.version.release);
        let Some(newest) = releases.filter(|one| !one.is_prerelease()).map(|one| one.minor).max() else { return };
        let is_selected = |minor: &Minor| self.spec.selection.0.iter().any(|selector| selector.would_select(*minor));
        let mut newer = (newest.0..=self.resolver.newest_known().0).skip(1).map(Minor).filter(is_selected);
        let missed = match (newer.next(), newer.next_back()) {
            (Some(first), Some(last)) => format!("{first}–{last} are"),
            (Some(only), None) => format!("{only} is"),
            (None, _) => return,
        };
        let note = format!("note: Kubernetes {missed} out, and not among these versions; {remedy}");
        if self.planner.store.is_first_mention(&note) {
            self.planner.events.notice(note);
        }
    }

    /// Only a native cluster is ever started for an upgrade. With another provider the tests are skipped.
    async fn upgraded(&mut self, path: &UpgradePath) -> Result<Vec<PlannedColumn>, Abort> {
        let releases = upgrade::releases(path, self.resolver).await?;
        upgrade::jumps(&releases).for_each(|warning| self.planner.events.warn(warning));
        Ok(Vec::from_iter(self.native_column(releases).await?))
    }

    /// A column that starts as the first of `releases`, and is upgraded to each of the others.
    async fn native_column(&mut self, mut releases: Vec<Release>) -> Result<Option<PlannedColumn>, Abort> {
        let mut spec = self.spec.clone();
        if spec.simulated_nodes().is_some() {
            self.add_schedulers(&mut releases).await?;
        } else if let Some(with_nodes) = spec.with_default_nodes().filter(|_| self.wants_nodes) {
            let mut with_schedulers = releases.clone();
            let store = &self.planner.store;
            let why_not = match self.add_schedulers(&mut with_schedulers).await {
                Ok(()) if store.offline && !with_schedulers.iter().all(|release| store.has(release)) => {
                    Some("kube-scheduler is not in the cache, and --offline is set".to_owned())
                }
                outcome => outcome.err().map(|abort| abort.to_string()),
            };
            match why_not {
                Some(why_not) => self.planner.events.warn(format_args!("no Pod or hook will start: {why_not}")),
                None => (spec, releases) = (with_nodes, with_schedulers),
            }
        }
        let (Some((release, upgrades)), Some(last)) = (releases.split_first(), releases.last()) else {
            return Ok(None);
        };
        let later_versions = upgrades.iter().map(|release| release.version);
        let column = Column {
            upgraded_from: (!upgrades.is_empty()).then_some(release.version),
            through: later_versions.filter(|version| *version != last.version).collect(),
            simulated_nodes: spec.simulated_nodes(),
            ..self.column(last.version)
        };
        if let Some(definition) = spec.profile.definition.as_ref().filter(|_| self.lacks_profile(&column).is_none()) {
            let added = definition.on(release.version).and_then(|profile| profile.add_to(&mut spec.settings));
            added.map_err(|problem| self.error(problem))?;
        }
        let store = self.planner.store.clone();
        let native = Native { store, release: release.clone(), upgrades: upgrades.to_vec(), settings: spec.settings };
        Ok(Some(self.planned(column, native)))
    }

    async fn add_schedulers(&mut self, releases: &mut [Release]) -> Result<(), Abort> {
        for release in releases {
            self.resolver.add_scheduler(release).await?;
            let needed = [Program::KubeScheduler, Program::KubeControllerManager];
            if let Some(program) = needed.into_iter().find(|program| !release.provides(*program)) {
                let (source, version) = (release.source(), release.version);
                let message = format!("simulated nodes need {program}, which the {source} source lacks for {version}");
                let hint = "conda-forge has it up to 1.34, and official has it on Linux: list one in `sources`, and choose versions that it has";
                return Err(self.error(Problem::new(message).hint(hint)).into());
            }
        }
        Ok(())
    }

    fn k3s(&self) -> Result<Vec<PlannedColumn>, Abort> {
        let settings = &self.spec.settings;
        let registry = settings.k3s.registry.as_ref();
        let catalog = ImageCatalog {
            key: "k3s",
            table: k3s::images::table(registry),
            own: settings.k3s.image.as_ref(),
            guess: &|version| Some(k3s::images::first_build(registry, version)),
        };
        self.in_containers(&catalog, |host, version, image| K3s { host, version, image, settings: settings.clone() })
    }

    async fn kind(&mut self) -> Result<Vec<PlannedColumn>, Abort> {
        let tool = self.resolver.kind().await?;
        let settings = &self.spec.settings;
        let config = KindConfig::new(settings)?;
        let printed = match &tool {
            Tool::Installed(path) => run_tool(Command::new(path).arg("version"), Duration::from_secs(60)).await?,
            Tool::Fetched(_, _, pinned) => pinned.version.clone(),
        };
        let release =
            KindRelease::find_in(&printed).ok_or_else(|| Fault::bad_reply("`kind version` printed no version"))?;
        let catalog = ImageCatalog {
            key: "kind",
            table: release.images(settings.kind.registry.as_ref()),
            own: settings.kind.image.as_ref(),
            guess: &|_| None,
        };
        let kind = |host, version, image| Kind { host, tool: tool.clone(), version, image, config: config.clone() };
        self.in_containers(&catalog, kind)
    }

    async fn existing(&self) -> Result<Vec<PlannedColumn>, Abort> {
        let settings = &self.spec.settings.existing;
        let context = settings.context.as_deref().unwrap_or_default();
        let access =
            Access::of_context(settings.kubeconfig.as_deref(), context).map_err(|problem| self.error(problem))?;
        let (provider, version) = Existing::connect(context, access, settings.allow.clone()).await?;
        let selectors = &self.spec.selection.0;
        if !selectors.iter().any(|selector| selector.contains(version.release, Minor::NEWEST_KNOWN)) {
            let message = format!("the context {context} is {version}, which is not the version asked for");
            return Err(Fault::unavailable(message).into());
        }
        Ok(vec![self.planned(self.column(version), provider)])
    }

    fn in_containers<P: Provider + 'static>(
        &self,
        catalog: &ImageCatalog<'_>,
        provider: impl Fn(ContainerHost, Version, Image) -> P,
    ) -> Result<Vec<PlannedColumn>, Abort> {
        let mut columns = Vec::new();
        for selector in &self.spec.selection.0 {
            for (version, image) in catalog.select(selector).map_err(|problem| self.error(problem))? {
                let host = ContainerHost::new(self.planner.store.clone(), self.spec.settings.load_images.clone());
                columns.push(self.planned(self.column(version), provider(host, version, image)));
            }
        }
        if catalog.own.is_none() {
            self.note_newer(&columns, &format!("name the exact version, and set `{}.image`", catalog.key));
        }
        Ok(columns)
    }

    fn column(&self, version: impl Into<ServerVersion>) -> Column {
        self.spec.column(version.into())
    }

    fn lacks_profile(&self, column: &Column) -> Option<String> {
        let versions = column
            .upgraded_from
            .into_iter()
            .chain(column.through.clone())
            .chain([column.version.release]);
        self.spec.profile.why_not(column.provider, versions)
    }

    fn planned(&self, column: Column, provider: impl Provider + 'static) -> PlannedColumn {
        PlannedColumn {
            lacks_profile: self.lacks_profile(&column),
            selecting_flags: self.spec.selecting_flags(&column),
            installed_kubectl: None,
            unreachable: BTreeSet::new(),
            column,
            provider: Box::new(provider),
            kubectl: None,
            first_kubectl: None,
            helm: None,
            chainsaw: None,
        }
    }

    fn error(&self, problem: Problem) -> Box<InputError> {
        self.planner.project.error(self.spec.entry, problem)
    }
}
