//! Builds plans for one project.

use std::{collections::HashSet, sync::Arc};

use super::{
    ColumnChoice, Input, Plan, PlannedColumn, RerunFlags, Work, column_spec::ColumnSpec, providers::ProviderFactory,
    rerun::Rerun, work::ToolNeeds,
};
use crate::{
    binaries::{Resolver, Store, Tool, version_of_kubectl},
    cluster::Settings,
    host::Interrupt,
    input::{Abort, InputError, OwnFiles},
    install::PackageLoader,
    model::{Column, Digest, Fault, Problem, ProviderKind, Version},
    project::Project,
    results::Events,
};

pub struct Planner {
    pub project: Project,
    pub store: Arc<Store>,
    pub events: Events,
    pub interrupt: Interrupt,
    pub rerun: RerunFlags,
    /// The charts that an earlier run has shown helm to render.
    pub usable_charts: HashSet<Digest>,
}

impl Planner {
    pub fn resolver(&self) -> Result<Resolver<'_>, Box<InputError>> {
        Resolver::new(&self.store, self.project.lock_path())
    }

    /// The tools that `work` fetches are pinned in matrix.lock.
    pub(super) async fn with_loader<T>(
        &self,
        work: impl AsyncFnOnce(&mut PackageLoader<'_, '_>) -> Result<T, Abort>,
    ) -> Result<T, Abort> {
        let mut resolver = self.resolver()?;
        let own = OwnFiles { config: self.project.path.clone(), out: self.rerun.out.clone() };
        let (usable, repositories) = (self.usable_charts.clone(), self.project.file.chart_repositories.clone());
        let done = work(&mut PackageLoader::new(&self.store, &mut resolver, own, usable, repositories)).await;
        resolver.finish();
        done
    }

    pub async fn load(&self, input: &Input) -> Result<Work, Abort> {
        let work = self.interrupt.run_until_interrupted(input.load(self)).await?;
        let build = async |loader: &mut PackageLoader<'_, '_>| {
            for step in work.install_steps() {
                step.build(loader, self.project.helm().as_ref()).await?;
            }
            Ok(())
        };
        self.interrupt.run_until_interrupted(self.with_loader(build)).await?;
        for warning in self.project.ineffective_settings().iter().chain(&work.warnings) {
            self.events.warn(warning);
        }
        Ok(work)
    }

    pub async fn plan(&self, input: &Input, work: &Work, choice: &ColumnChoice) -> Result<Plan, Abort> {
        Ok(self.plan_on(input, work, self.columns(choice, work).await?, choice.provider))
    }

    /// `provider` is the one that the command line names, if any.
    pub fn plan_on(
        &self,
        input: &Input,
        work: &Work,
        columns: Vec<PlannedColumn>,
        provider: Option<ProviderKind>,
    ) -> Plan {
        super::public_names::note_all(work, &columns, &self.rerun.out);
        let mut work = work.clone();
        work.retain(|suite, test| {
            let suits = |column: &PlannedColumn| {
                test.requires.iter().all(|need| column.capabilities(suite).lacks(*need).is_none())
            };
            !test.is_optional || columns.iter().any(suits)
        });
        Plan {
            columns,
            setup: work.setup,
            suites: work.suites.into_iter().map(Arc::new).collect(),
            rerun: Rerun::new(input, &self.rerun, provider),
            shard: None,
            faults: None,
        }
    }

    /// The columns for `work`, oldest first. Brings matrix.lock up to date.
    pub async fn columns(&self, choice: &ColumnChoice, work: &Work) -> Result<Vec<PlannedColumn>, Abort> {
        self.interrupt.run_until_interrupted(self.resolve(choice, work, work.tool_needs())).await
    }

    /// The first column of `choice`, with kubectl and helm.
    pub async fn one_column(&self, choice: &ColumnChoice) -> Result<PlannedColumn, Abort> {
        let needs = ToolNeeds { commands: true, ..ToolNeeds::default() };
        let columns = self.resolve(choice, &Work::default(), needs).await?;
        Ok(columns.into_iter().next().ok_or_else(|| Fault::unavailable("there is no such column"))?)
    }

    async fn resolve(&self, choice: &ColumnChoice, work: &Work, needs: ToolNeeds) -> Result<Vec<PlannedColumn>, Abort> {
        let mut resolver = self.resolver()?;
        let mut specs = ColumnSpec::all(&self.project, choice, &work.suites)?;
        specs.retain(|spec| choice.clusters.is_empty() || choice.clusters.iter().any(|name| spec.may_be(name)));
        if choice.nodes.is_some_and(|count| count > 0) && specs.iter().all(|spec| spec.provider != ProviderKind::Native)
        {
            self.events.warn("--nodes has no effect: only a native cluster has simulated nodes");
        }
        let mut columns = self.distinct_columns(&specs, work.wants_nodes, &mut resolver).await?;
        columns.sort_by(|a, b| a.column.cmp(&b.column));
        self.keep_named(&mut columns, &choice.clusters)?;
        let helm = if needs.commands { self.helm_for_commands(&mut resolver).await? } else { None };
        let chainsaw = if needs.chainsaw { self.chainsaw(&mut resolver).await? } else { None };
        for planned in &mut columns {
            let column = &planned.column;
            let nodes_flag = choice.nodes.iter().flat_map(|count| ["--nodes".into(), count.to_string()]);
            planned.selecting_flags.extend(nodes_flag);
            planned.unreachable = resolver.unreachable();
            planned.helm.clone_from(&helm);
            planned.chainsaw.clone_from(&chainsaw);
            if needs.commands || needs.checks {
                planned.kubectl = self.kubectl(&mut resolver, column, column.version.release).await;
            }
            if let Some(first) = column.upgraded_from.filter(|_| needs.checks) {
                planned.first_kubectl = self.kubectl(&mut resolver, column, first).await;
            }
            for tool in [&planned.kubectl, &planned.first_kubectl].into_iter().filter(|_| needs.checks) {
                if let Some(Tool::Installed(path)) = tool {
                    planned.installed_kubectl = version_of_kubectl(path).await;
                }
            }
        }
        resolver.finish();
        Ok(columns)
    }

    /// A command may not need kubectl, so if none can be fetched, it is left with whatever is on PATH.
    async fn kubectl(&self, resolver: &mut Resolver<'_>, column: &Column, version: Version) -> Option<Tool> {
        let cause = match resolver.kubectl(Some(version.minor)).await {
            Ok(tool) if self.store.can_get(&tool) => return Some(tool),
            Ok(_) => "it is not in the cache, and --offline is set".to_owned(),
            Err(fault) => fault.message,
        };
        self.events.warn_about(column, format_args!("no kubectl of this version: {cause}"));
        None
    }

    /// Without Chainsaw only its tests get errors. A pinned release is required, or one on PATH would take its place.
    async fn chainsaw(&self, resolver: &mut Resolver<'_>) -> Result<Option<Tool>, Fault> {
        let wanted = self.project.file.chainsaw.version.as_ref();
        let cause = match resolver.chainsaw(wanted).await {
            Ok(tool) if wanted.is_some() || self.store.can_get(&tool) => return Ok(Some(tool)),
            Ok(_) => "it is not in the cache, and --offline is set".to_owned(),
            Err(fault) if wanted.is_some() => return Err(fault.context("cannot get that release of Chainsaw")),
            Err(fault) => fault.message,
        };
        self.events.warn(format_args!("no chainsaw: {cause}"));
        Ok(None)
    }

    /// Most commands do not need helm, and one that misses it says so itself.
    async fn helm_for_commands(&self, resolver: &mut Resolver<'_>) -> Result<Option<Tool>, Fault> {
        if let Some(choice) = self.project.helm() {
            return Ok(Some(resolver.helm(Some(&choice)).await?));
        }
        let helm = resolver.helm(None).await.ok();
        Ok(helm.filter(|tool| matches!(tool, Tool::Fetched(..)) && self.store.can_get(tool)))
    }

    /// A column that two specs ask for is there once, if they agree about it.
    async fn distinct_columns(
        &self,
        specs: &[ColumnSpec],
        wants_nodes: bool,
        resolver: &mut Resolver<'_>,
    ) -> Result<Vec<PlannedColumn>, Abort> {
        let mut columns: Vec<(PlannedColumn, &Settings)> = Vec::new();
        for spec in specs {
            for planned in (ProviderFactory { spec, wants_nodes, planner: self, resolver }).columns().await? {
                let column = &planned.column;
                match columns.iter().find(|(other, _)| other.column.id() == column.id()) {
                    None => columns.push((planned, &spec.settings)),
                    Some((other, settings)) if **settings == spec.settings && other.column == *column => {}
                    Some(_) => {
                        let problem = Problem::new(format!("two columns with different settings are both {column}"));
                        return Err(self.project.error(spec.entry, problem.hint("give this entry a `name`")).into());
                    }
                }
            }
        }
        Ok(columns.into_iter().map(|(planned, _)| planned).collect())
    }

    fn keep_named(&self, columns: &mut Vec<PlannedColumn>, wanted: &[String]) -> Result<(), Problem> {
        let mut known: Vec<String> = columns.iter().flat_map(|planned| planned.column.names()).collect();
        if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
            let entries = self.project.file.clusters.iter();
            known.extend(entries.filter_map(|entry| entry.name.as_ref().map(ToString::to_string)));
            return Err(Problem::unknown("cluster", unknown, &known));
        }
        columns.retain(|planned| wanted.is_empty() || planned.column.names().any(|name| wanted.contains(&name)));
        Ok(())
    }
}
