//! Builds plans for one project.

use std::sync::Arc;

use super::{
    ColumnChoice, Input, Plan, PlannedColumn, RerunFlags, Work, column_spec::ColumnSpec, providers::ProviderFactory,
    rerun::Rerun,
};
use crate::{
    binaries::{Resolver, Store},
    cluster::Settings,
    host::Interrupt,
    input::{Abort, InputError},
    model::{Fault, Problem, ProviderKind},
    project::Project,
    results::Events,
    suite::Suite,
};

pub struct Planner {
    pub project: Project,
    pub store: Arc<Store>,
    pub events: Events,
    pub interrupt: Interrupt,
    /// Whether to ask the sources for newer releases than matrix.lock has.
    pub update: bool,
    pub rerun: RerunFlags,
}

impl Planner {
    pub fn resolver(&self) -> Result<Resolver<'_>, Box<InputError>> {
        Resolver::new(&self.store, self.project.lock_path(), self.update)
    }

    pub async fn load(&self, input: &Input) -> Result<Work, Abort> {
        let work = self.interrupt.unless_received(input.load(self)).await?;
        self.project
            .unread_settings()
            .iter()
            .chain(&work.warnings)
            .for_each(|warning| self.events.warn(warning));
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
        Plan {
            columns,
            setup: work.setup.clone(),
            suites: work.suites.iter().cloned().map(Arc::new).collect(),
            rerun: Rerun::new(input, &self.rerun, provider),
            shard: None,
        }
    }

    /// The columns for `work`, oldest first. It brings matrix.lock up to date.
    pub async fn columns(&self, choice: &ColumnChoice, work: &Work) -> Result<Vec<PlannedColumn>, Abort> {
        self.interrupt
            .unless_received(self.resolve(choice, &work.suites, work.uses_kubectl()))
            .await
    }

    /// The first column of `choice`, with a kubectl.
    pub async fn one_column(&self, choice: &ColumnChoice) -> Result<PlannedColumn, Abort> {
        let columns = self.resolve(choice, &[], true).await?;
        Ok(columns.into_iter().next().ok_or_else(|| Fault::unavailable("there is no such column"))?)
    }

    async fn resolve(
        &self,
        choice: &ColumnChoice,
        suites: &[Suite],
        with_kubectl: bool,
    ) -> Result<Vec<PlannedColumn>, Abort> {
        let mut resolver = self.resolver()?;
        let mut specs = ColumnSpec::all(&self.project, choice, suites)?;
        specs.retain(|spec| choice.clusters.is_empty() || choice.clusters.iter().any(|name| spec.may_be(name)));
        if choice.nodes.is_some_and(|count| count > 0) && specs.iter().all(|spec| spec.provider != ProviderKind::Native)
        {
            self.events.warn("--nodes has no effect: only a native cluster has simulated nodes");
        }
        let mut columns = self.distinct_columns(&specs, &mut resolver).await?;
        columns.sort_by(|a, b| a.column.cmp(&b.column));
        self.keep_named(&mut columns, &choice.clusters)?;
        for planned in columns.iter_mut().filter(|_| with_kubectl) {
            // A command may not need it, so where there is none to be had, it is left with what is on PATH.
            match resolver.kubectl(Some(planned.column.version.release.minor)).await {
                Ok(tool) if self.store.can_get(&tool) => planned.kubectl = Some(tool),
                Ok(_) => {
                    let cause = "it is not in the cache, and --offline is set";
                    self.events
                        .warn_about(&planned.column, format_args!("no kubectl of this version: {cause}"));
                }
                Err(fault) => self
                    .events
                    .warn_about(&planned.column, format_args!("no kubectl of this version: {fault}")),
            }
        }
        resolver.finish();
        Ok(columns)
    }

    /// A column that two specs ask for is there once, if they agree about it.
    async fn distinct_columns(
        &self,
        specs: &[ColumnSpec],
        resolver: &mut Resolver<'_>,
    ) -> Result<Vec<PlannedColumn>, Abort> {
        let mut columns: Vec<(PlannedColumn, &Settings)> = Vec::new();
        for spec in specs {
            for planned in (ProviderFactory { spec, planner: self, resolver }).columns().await? {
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
