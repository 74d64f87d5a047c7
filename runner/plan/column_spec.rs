//! Which columns the matrix file and the flags ask for, before their versions are resolved.

use std::num::NonZero;

use super::profiles::ChosenProfile;
use crate::{
    cluster::{NodePool, Settings, kind::KindConfig},
    input::{InputError, Located, Position},
    model::{
        Column, ColumnName, Minor, Problem, ProviderKind, ServerVersion, UpgradePath, Version, VersionSelection,
        VersionSpec,
    },
    project::{ClusterEntry, Project},
    suite::{ClusterNeed, Suite},
};

/// Enough for the replicas of a chart that spreads them over nodes or zones.
const DEFAULT_NODES: u16 = 3;

/// What the command line says about columns.
#[derive(Clone, Default)]
pub struct ColumnChoice {
    pub versions: Option<VersionSelection>,
    pub upgrades: Vec<UpgradePath>,
    pub provider: Option<ProviderKind>,
    pub context: Option<String>,
    /// How many simulated nodes each native column has.
    pub nodes: Option<u16>,
    /// In place of the matrix file's.
    pub profiles: Vec<String>,
    /// Only these of the matrix file's columns.
    pub clusters: Vec<String>,
}

/// Columns of one provider and one set of settings.
#[derive(Clone)]
pub(super) struct ColumnSpec {
    pub provider: ProviderKind,
    pub selection: VersionSelection,
    /// Takes the place of `selection`.
    pub upgrade: Option<UpgradePath>,
    pub name: Option<ColumnName>,
    /// Without the profile, which depends on the version.
    pub settings: Settings,
    pub profile: ChosenProfile,
    /// The entry of `clusters` that the spec comes from.
    pub entry: Option<Position>,
}

impl ColumnChoice {
    pub fn of_version(&self, spec: VersionSpec) -> Self {
        Self { versions: Some(VersionSelection::only(spec)), ..self.clone() }
    }
}

/// Checks the matrix file's columns as far as that needs no network, and gives their providers.
pub fn check_columns(project: &Project) -> Result<Vec<ProviderKind>, Box<InputError>> {
    let specs = ColumnSpec::all(project, &ColumnChoice::default(), &[])?;
    for spec in specs.iter().filter(|spec| spec.provider == ProviderKind::Kind) {
        KindConfig::new(&spec.settings)?;
    }
    for definition in specs.iter().filter_map(|spec| spec.profile.definition.as_ref()) {
        definition.on(Version::new(Minor::NEWEST_KNOWN.0, 0))?;
    }
    Ok(specs.iter().map(|spec| spec.provider).collect())
}

impl ColumnSpec {
    pub fn all(project: &Project, choice: &ColumnChoice, suites: &[Suite]) -> Result<Vec<Self>, Box<InputError>> {
        let file = &project.file;
        let from_flags = choice.provider.or(choice.context.as_ref().map(|_| ProviderKind::Existing));
        let for_kind = suites.iter().find(|suite| matches!(suite.cluster_need(), ClusterNeed::Kind { .. }));
        // Whoever asks for simulated nodes wants them in place of kind.
        let has_nodes = choice.nodes.map_or(project.settings(None).node_count() > 0, |count| count > 0);
        let choosing_kind = for_kind.filter(|_| from_flags.or(file.provider).is_none() && !has_nodes);
        if let Some(suite) = choosing_kind {
            check_same_need(suite, suites)?;
        }
        let fallback = file.provider.or(choosing_kind.map(|_| ProviderKind::Kind)).unwrap_or_default();
        let provider = |own: Option<ProviderKind>| from_flags.or(own).unwrap_or(fallback);

        let overrides_file = choice.versions.is_some() || choice.context.is_some() || !choice.upgrades.is_empty();
        let (entries, upgrades, has_versions) = match overrides_file {
            true => (&[][..], &choice.upgrades, choice.versions.is_some()),
            false => (&file.clusters[..], &file.upgrades, file.versions.is_some()),
        };
        let mut specs = Vec::new();
        for path in upgrades {
            specs.push(Self { upgrade: Some(path.clone()), ..Self::plain(project, provider(None)) });
        }
        if has_versions || (entries.is_empty() && upgrades.is_empty()) {
            specs.push(Self::of_versions(project, choice, provider(None))?);
        }
        for entry in entries {
            let spec = Self::of_entry(project, entry, provider(entry.provider));
            specs.push(spec.map_err(|problem| project.error(Some(entry.at), problem))?);
        }
        for spec in &mut specs {
            let settings = &mut spec.settings;
            if let Some(ClusterNeed::Kind { config, images }) = for_kind.map(Suite::cluster_need) {
                settings.kind.config = settings.kind.config.take().or(config.clone());
                settings.load_images.extend_from_slice(images);
            }
            if let Some(count) = choice.nodes {
                settings.nodes = vec![NodePool { count, ..settings.nodes.first().cloned().unwrap_or_default() }];
            }
            spec.check().map_err(|problem| project.error(spec.entry, problem))?;
        }
        ChosenProfile::check_names_of_checks(project)?;
        let mut with_profiles = Vec::new();
        for spec in specs {
            let entry = entries.iter().find(|entry| Some(entry.at) == spec.entry).map(|entry| &entry.value);
            let profiles = ChosenProfile::all(project, &choice.profiles, entry)?;
            with_profiles.extend(profiles.into_iter().map(|profile| Self { profile, ..spec.clone() }));
        }
        Ok(with_profiles)
    }

    fn plain(project: &Project, provider: ProviderKind) -> Self {
        let settings = project.settings(None);
        let profile = ChosenProfile::default();
        Self { provider, selection: VersionSelection::all(), upgrade: None, name: None, settings, profile, entry: None }
    }

    fn of_versions(project: &Project, choice: &ColumnChoice, provider: ProviderKind) -> Result<Self, Problem> {
        if choice.context.is_some() && provider != ProviderKind::Existing {
            return Err(Problem::new(format!("--context has no effect with --provider {provider}")).hint("remove one"));
        }
        let mut spec = Self::plain(project, provider);
        spec.settings.existing.context = choice.context.clone().or(spec.settings.existing.context);
        // The file's versions are those to start, and say nothing of a cluster that is there already.
        let listed = project.file.versions.as_ref().filter(|_| provider != ProviderKind::Existing);
        spec.selection = choice.versions.as_ref().or(listed).cloned().unwrap_or_else(VersionSelection::all);
        Ok(spec)
    }

    fn of_entry(project: &Project, entry: &Located<ClusterEntry>, provider: ProviderKind) -> Result<Self, Problem> {
        let selection = match entry.version {
            Some(_) if entry.upgrade.is_some() => {
                return Err(Problem::new("this entry has both `version` and `upgrade`").hint("keep one"));
            }
            Some(version) => VersionSelection::only(version),
            None if provider == ProviderKind::Existing || entry.upgrade.is_some() => VersionSelection::all(),
            None => return Err(Problem::new("the key `version` is missing").hint("add it")),
        };
        let (upgrade, name) = (entry.upgrade.clone(), entry.name.clone());
        let settings = project.settings(Some(entry));
        Ok(Self { selection, upgrade, name, settings, entry: Some(entry.at), ..Self::plain(project, provider) })
    }

    fn check(&self) -> Result<(), Problem> {
        if let Some(key) = self.settings.unsupported_by(self.provider) {
            let problem = Problem::new(format!("the {} provider cannot honour `{key}`", self.provider));
            return Err(problem.hint("move it into the entries of `clusters` that can"));
        }
        if self.simulated_nodes().is_some() && !self.settings.controllers {
            return Err(Problem::new("simulated nodes need the controller-manager")
                .hint("remove `controllers: false`, or set `nodes: 0`"));
        }
        if self.provider == ProviderKind::Existing && self.settings.existing.context.is_none() {
            let problem = Problem::new("an existing cluster must be named: the current context is never assumed");
            return Err(problem.hint("pass --context NAME, or set `existing: {context: NAME}` in matrix.yaml"));
        }
        Ok(())
    }

    pub fn column(&self, version: ServerVersion) -> Column {
        let profile = self.profile.definition.as_ref().map(|definition| definition.id.clone());
        Column { profile, ..Column::new(version, self.provider, self.name.clone()) }
    }

    /// Whether `--cluster name` could mean one of these columns. The others need no engine, network or cluster.
    pub fn may_be(&self, name: &str) -> bool {
        let like = self.column(Version::new(0, 0).into());
        let last = name.rsplit("-to-1.").next().unwrap_or_default();
        let last = lazy_regex::regex_replace!(r"-(alpha|beta|rc)\.\d+", last, "");
        let qualifiers = last.split_once('-').map_or("", |(_, qualifiers)| qualifiers);
        self.name.as_ref().is_some_and(|own| own.to_string() == name) || like.qualifiers().join("-") == qualifiers
    }

    /// The spec with the nodes that `check` asks for, unless the user has said how many.
    pub fn with_default_nodes(&self) -> Option<Self> {
        let may_add =
            self.provider == ProviderKind::Native && self.settings.controllers && self.settings.nodes.is_empty();
        let settings = Settings { nodes: vec![NodePool::of(DEFAULT_NODES)], ..self.settings.clone() };
        may_add.then(|| Self { settings, ..self.clone() })
    }

    pub fn simulated_nodes(&self) -> Option<NonZero<u32>> {
        NonZero::new(self.settings.node_count()).filter(|_| self.provider == ProviderKind::Native)
    }

    /// The flags that select `column` alone, apart from `--nodes`.
    pub fn selecting_flags(&self, column: &Column) -> Vec<String> {
        let profile = self.profile.flag.iter().flat_map(|flag| ["--profile".to_owned(), flag.clone()]);
        let flags = match (self.entry, &self.settings.existing.context) {
            (Some(_), _) => vec!["--cluster".into(), column.id()],
            (None, _) if let Some(from) = column.upgraded_from => {
                let stops = [from].into_iter().chain(column.through.clone()).chain([column.version.release]);
                vec!["--upgrade".into(), UpgradePath(stops.map(VersionSpec::Exact).collect()).to_string()]
            }
            (None, Some(context)) if self.provider == ProviderKind::Existing => {
                vec!["--context".into(), context.clone()]
            }
            (None, _) => vec!["--versions".into(), column.version.release.to_string()],
        };
        flags.into_iter().chain(profile).collect()
    }
}

fn check_same_need(one: &Suite, suites: &[Suite]) -> Result<(), Problem> {
    let fits = |other: &Suite| [&ClusterNeed::Any, one.cluster_need()].contains(&other.cluster_need());
    let Some(other) = suites.iter().find(|other| !fits(other)) else { return Ok(()) };
    let problem = Problem::new(format!("the suites `{}` and `{}` ask for different clusters", one.name, other.name));
    Err(problem.hint("run them apart, or choose one with --provider"))
}
