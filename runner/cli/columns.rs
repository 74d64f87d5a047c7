//! Works out the columns of a run from the matrix file and the flags.

use std::{io::Write, sync::Arc, time::Duration};

use tokio::process::Command;

use super::{exit::Outcome, options::ColumnFlags, upgrade};
use crate::{
    api::Access,
    binaries::{Resolver, Store, Tool},
    cluster::{
        Existing, Native, Provider,
        container::{Catalog, Host},
        k3s::{self, K3s},
        kind::{Kind, KindConfig, KindRelease},
    },
    config::{
        InputError, Problem, Selection, Selector, ServerVersion, UpgradePath, Version, VersionSpec,
        matrix::{ColumnName, Project, Settings},
        providers::{Image, ProviderKind},
        yaml::Position,
    },
    fault::Fault,
    host::run_tool,
    results::Column,
    schedule::PlannedColumn,
    suite::{Suite, Wanted},
};

/// Columns of one provider and one set of settings, before their versions are settled.
struct Wish {
    provider: ProviderKind,
    selection: Selection,
    /// In place of the selection.
    upgrade: Option<UpgradePath>,
    name: Option<ColumnName>,
    settings: Settings,
    /// The entry of `clusters` that it comes from.
    entry: Option<Position>,
}

type Made = Vec<(Column, Box<dyn Provider>)>;

/// The columns, oldest first. It brings matrix.lock up to date.
pub(super) async fn resolve(
    project: &Project,
    flags: &ColumnFlags,
    store: &Arc<Store>,
    mut resolver: Resolver<'_>,
    suites: &[Suite],
    with_kubectl: bool,
) -> Outcome<Vec<PlannedColumn>> {
    let mut columns: Vec<(PlannedColumn, &Settings)> = Vec::new();
    let mut wishes = wishes(project, flags, suites)?;
    wishes.retain(|wish| flags.clusters.is_empty() || flags.clusters.iter().any(|name| wish.may_be(name)));
    for wish in &wishes {
        let placed = |problem| project.error(wish.entry, problem);
        let made = match wish.provider {
            _ if let Some(path) = &wish.upgrade => wish.upgraded(path, &mut resolver, store).await?,
            ProviderKind::Native => wish.native(&mut resolver, store).await?,
            ProviderKind::K3s => wish.k3s(store).map_err(placed)?,
            ProviderKind::Kind => wish.kind(project, resolver.kind().await?, store).await?,
            ProviderKind::Existing => wish.existing(project).await?,
        };
        for (column, provider) in made {
            match columns.iter().find(|(other, _)| other.column.id() == column.id()) {
                None => columns.push((
                    PlannedColumn { selecting: wish.selecting(&column), column, provider, kubectl: None },
                    &wish.settings,
                )),
                Some((other, settings)) if **settings == wish.settings && other.column == column => {}
                Some(_) => {
                    let problem = Problem::new(format!("two columns with different settings are both {column}"));
                    return Err(placed(problem.hint("give this entry a `name`")).into());
                }
            }
        }
    }
    let mut columns: Vec<_> = columns.into_iter().map(|(planned, _)| planned).collect();
    columns.sort_by(|a, b| a.column.cmp(&b.column));
    let mut columns = pick(columns, &flags.clusters, project)?;
    for planned in columns.iter_mut().filter(|_| with_kubectl) {
        // A command may not need it, so where there is none to be had, it is left with what is on PATH.
        match resolver.kubectl(Some(planned.column.version.release.minor)).await {
            Ok(tool) => planned.kubectl = Some(tool),
            Err(fault) => {
                drop(writeln!(std::io::stderr(), "{}: warning: no kubectl of this version: {fault}", planned.column))
            }
        }
    }
    resolver.finish()?;
    Ok(columns)
}

/// What can be checked of the file's columns with no network. Gives their providers.
pub(super) fn check(project: &Project) -> Result<Vec<ProviderKind>, Box<InputError>> {
    let provider = |wish: Wish| match wish.provider {
        ProviderKind::Kind => KindConfig::new(&wish.settings).map(|_| wish.provider),
        other => Ok(other),
    };
    wishes(project, &ColumnFlags::default(), &[])?.into_iter().map(provider).collect()
}

fn wishes(project: &Project, flags: &ColumnFlags, suites: &[Suite]) -> Result<Vec<Wish>, Box<InputError>> {
    let file = &project.file;
    let for_kind = suites.iter().find(|suite| matches!(suite.wants(), Wanted::Kind { .. }));
    if let Some(one) = for_kind.filter(|_| flags.provider.or(file.provider).is_none() && flags.context.is_none())
        && let Some(other) = suites.iter().find(|other| ![&Wanted::Any, one.wants()].contains(&other.wants()))
    {
        let problem =
            Problem::new(format!("the suites `{}` and `{}` ask for different clusters", one.name, other.name));
        return Err(problem.hint("run them apart, or choose one with --provider").into());
    }
    let provider = |own| {
        flags
            .provider
            .or(flags.context.as_ref().map(|_| ProviderKind::Existing))
            .or(own)
            .or(file.provider)
            .or(for_kind.map(|_| ProviderKind::Kind))
            .unwrap_or_default()
    };
    let overridden = flags.versions.is_some() || flags.context.is_some() || !flags.upgrades.is_empty();
    let entries = if overridden { &[] } else { &file.clusters[..] };
    let upgrades = if overridden { flags.upgrades.clone() } else { file.upgrades.clone() };
    let has_versions = if overridden { flags.versions.is_some() } else { file.versions.is_some() };
    let mut wishes = Vec::new();
    for path in &upgrades {
        let (provider, settings, upgrade) = (provider(None), project.settings(None), Some(path.clone()));
        wishes.push(Wish { provider, selection: Selection::all(), upgrade, name: None, settings, entry: None });
    }
    if has_versions || (entries.is_empty() && upgrades.is_empty()) {
        let (provider, mut settings) = (provider(None), project.settings(None));
        if flags.context.is_some() && provider != ProviderKind::Existing {
            return Err(Problem::new(format!("--context has no effect with --provider {provider}"))
                .hint("remove one")
                .into());
        }
        settings.existing.context = flags.context.clone().or(settings.existing.context);
        // The file's versions are those to start, and say nothing of a cluster that is there already.
        let listed = file.versions.as_ref().filter(|_| provider != ProviderKind::Existing);
        let selection = flags.versions.as_ref().or(listed).cloned().unwrap_or_else(Selection::all);
        wishes.push(Wish { provider, selection, upgrade: None, name: None, settings, entry: None });
    }
    for entry in entries {
        let provider = provider(entry.provider);
        let selection = match entry.version {
            Some(_) if entry.upgrade.is_some() => {
                return Err(project.error(
                    Some(entry.at),
                    Problem::new("this entry has both `version` and `upgrade`").hint("keep one"),
                ));
            }
            Some(spec) => Selection(vec![Selector::Named(spec)]),
            None if provider == ProviderKind::Existing || entry.upgrade.is_some() => Selection::all(),
            None => {
                return Err(project.error(Some(entry.at), Problem::new("the key `version` is missing").hint("add it")));
            }
        };
        let settings = project.settings(Some(entry));
        wishes.push(Wish {
            provider,
            selection,
            upgrade: entry.upgrade.clone(),
            name: entry.name.clone(),
            settings,
            entry: Some(entry.at),
        });
    }
    if let Some(Wanted::Kind { config, images }) = for_kind.map(Suite::wants) {
        for Wish { settings, .. } in &mut wishes {
            settings.kind.config = settings.kind.config.take().or(config.clone());
            settings.load_images.extend_from_slice(images);
        }
    }
    wishes.iter().try_for_each(|wish| wish.check().map_err(|problem| project.error(wish.entry, problem)))?;
    Ok(wishes)
}

impl Wish {
    fn check(&self) -> Result<(), Problem> {
        if let Some(key) = self.settings.unsupported_by(self.provider) {
            let problem = Problem::new(format!("the {} provider cannot honour `{key}`", self.provider));
            return Err(problem.hint("move it into the entries of `clusters` that can"));
        }
        if self.provider == ProviderKind::Existing && self.settings.existing.context.is_none() {
            let problem = Problem::new("an existing cluster must be named: the current context is never assumed");
            return Err(problem.hint("pass --context NAME, or set `existing: {context: NAME}` in matrix.yaml"));
        }
        Ok(())
    }

    /// Whether `--cluster name` could mean one of these columns. The others need no engine, network or cluster.
    fn may_be(&self, name: &str) -> bool {
        let like = Column::new(Version::new(0, 0).into(), self.provider, self.name.clone());
        let last = name.rsplit("-to-1.").next().unwrap_or_default();
        let qualifiers = last.split_once('-').map_or("", |(_, qualifiers)| qualifiers);
        self.name.as_ref().is_some_and(|own| own.to_string() == name) || like.qualifiers().join("-") == qualifiers
    }

    fn selecting(&self, column: &Column) -> Vec<String> {
        match (self.entry, &self.settings.existing.context) {
            (Some(_), _) => vec!["--cluster".into(), column.id()],
            (None, _) if let Some(from) = column.upgraded_from => {
                let stops = [from].into_iter().chain(column.through.clone()).chain([column.version.release]);
                vec!["--upgrade".into(), UpgradePath(stops.map(VersionSpec::Exact).collect()).to_string()]
            }
            (None, Some(context)) if self.provider == ProviderKind::Existing => {
                vec!["--context".into(), context.clone()]
            }
            (None, _) => vec!["--versions".into(), column.version.release.to_string()],
        }
    }

    async fn native(&self, resolver: &mut Resolver<'_>, store: &Arc<Store>) -> Outcome<Made> {
        let releases = resolver.select(&self.selection).await?.into_iter();
        let settings = &self.settings;
        Ok(releases
            .map(|release| {
                self.made(
                    release.version,
                    Native { store: store.clone(), release, upgrades: Vec::new(), settings: settings.clone() },
                )
            })
            .collect())
    }

    /// Only a native cluster is ever started for it. With another provider its tests are skipped.
    async fn upgraded(&self, path: &UpgradePath, resolver: &mut Resolver<'_>, store: &Arc<Store>) -> Outcome<Made> {
        let releases = upgrade::releases(path, resolver).await?;
        upgrade::jumps(&releases).for_each(|warning| drop(writeln!(std::io::stderr(), "warning: {warning}")));
        let [first, through @ .., last] = &releases[..] else { return Ok(Vec::new()) };
        let native = Native {
            store: store.clone(),
            release: first.clone(),
            upgrades: releases[1..].to_vec(),
            settings: self.settings.clone(),
        };
        let (column, provider) = self.made(last.version, native);
        let through = through.iter().map(|release| release.version).collect();
        Ok(vec![(Column { upgraded_from: Some(first.version), through, ..column }, provider)])
    }

    fn made(
        &self,
        version: impl Into<ServerVersion>,
        provider: impl Provider + 'static,
    ) -> (Column, Box<dyn Provider>) {
        (Column::new(version.into(), self.provider, self.name.clone()), Box::new(provider))
    }

    fn k3s(&self, store: &Arc<Store>) -> Result<Made, Problem> {
        let (own, registry) = (self.settings.k3s.image.as_ref(), self.settings.k3s.registry.as_ref());
        let guess = |version| Some(k3s::images::first_build(registry, version));
        let images = self.images(&Catalog { key: "k3s", table: k3s::images::table(registry), own, guess: &guess })?;
        let provider = |(version, image)| {
            self.made(version, K3s { host: self.host(store), version, image, settings: self.settings.clone() })
        };
        Ok(images.into_iter().map(provider).collect())
    }

    async fn kind(&self, project: &Project, tool: Tool, store: &Arc<Store>) -> Outcome<Made> {
        let config = KindConfig::new(&self.settings)?;
        let version = match &tool {
            Tool::Installed(path) => run_tool(Command::new(path).arg("version"), Duration::from_secs(60)).await?,
            Tool::Fetched(_, pinned) => pinned.version.clone(),
        };
        let release = KindRelease::find_in(&version).ok_or_else(|| Fault::new("`kind version` printed no version"))?;
        let (own, registry) = (self.settings.kind.image.as_ref(), self.settings.kind.registry.as_ref());
        let catalog = Catalog { key: "kind", table: release.images(registry), own, guess: &|_| None };
        let images = self.images(&catalog).map_err(|problem| project.error(self.entry, problem))?;
        let provider = |(version, image)| {
            self.made(
                version,
                Kind { host: self.host(store), tool: tool.clone(), version, image, config: config.clone() },
            )
        };
        Ok(images.into_iter().map(provider).collect())
    }

    async fn existing(&self, project: &Project) -> Outcome<Made> {
        let context = self.settings.existing.context.as_deref().unwrap_or_default();
        let access = Access::of_context(self.settings.existing.kubeconfig.as_deref(), context);
        let (provider, version) =
            Existing::connect(context, access.map_err(|problem| project.error(self.entry, problem))?).await?;
        if !self.selection.0.iter().any(|selector| selector.contains(version.release)) {
            return Err(
                Fault::new(format!("the context {context} is {version}, which is not the version asked for")).into()
            );
        }
        Ok(vec![self.made(version, provider)])
    }

    fn images(&self, catalog: &Catalog<'_>) -> Result<Vec<(Version, Image)>, Problem> {
        let each = self.selection.0.iter().map(|selector| catalog.select(selector));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn host(&self, store: &Arc<Store>) -> Host {
        Host::new(store.clone(), self.settings.load_images.clone())
    }
}

fn pick(mut columns: Vec<PlannedColumn>, wanted: &[String], project: &Project) -> Outcome<Vec<PlannedColumn>> {
    let names = |column: &Column| [column.id()].into_iter().chain(column.name.as_ref().map(ToString::to_string));
    let mut known: Vec<String> = columns.iter().flat_map(|planned| names(&planned.column)).collect();
    if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
        known.extend(project.file.clusters.iter().filter_map(|entry| entry.name.as_ref().map(ToString::to_string)));
        return Err(Problem::unknown("cluster", unknown, &known).into());
    }
    columns.retain(|planned| wanted.is_empty() || names(&planned.column).any(|name| wanted.contains(&name)));
    Ok(columns)
}
