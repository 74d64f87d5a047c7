//! Works out the columns of a run from the matrix file and the flags.

use std::sync::Arc;

use super::{exit::Outcome, options::ColumnFlags};
use crate::{
    binaries::{Release, Resolver, Store},
    cluster::Native,
    config::{
        Problem, Selection,
        matrix::{ClusterEntry, Project, ProviderKind, Settings},
    },
    results::Column,
    schedule::PlannedColumn,
};

/// A column whose version is settled.
pub(super) struct Resolved {
    pub column: Column,
    release: Release,
    settings: Settings,
    from_entry: bool,
}

/// The columns, oldest first. It brings matrix.lock up to date.
pub(super) async fn resolve(
    project: &Project,
    flags: &ColumnFlags,
    store: &Store,
    update: bool,
) -> Outcome<Vec<Resolved>> {
    let file = &project.file;
    let all = Selection::all();
    let entries = if flags.versions.is_some() { &[] } else { &file.clusters[..] };
    let selection = flags.versions.as_ref().or(file.versions.as_ref()).or(entries.is_empty().then_some(&all));
    let resolved = |release: Release, entry: Option<&ClusterEntry>| Resolved {
        column: Column {
            version: release.version.into(),
            provider: flags.provider.or(entry.and_then(|entry| entry.provider)).or(file.provider).unwrap_or_default(),
            name: entry.and_then(|entry| entry.name.clone()),
        },
        release,
        settings: file.settings(entry),
        from_entry: entry.is_some(),
    };

    let mut resolver = Resolver::new(store, project.lock_path(), update)?;
    let mut columns = Vec::new();
    if let Some(selection) = selection {
        columns.extend(resolver.select(selection).await?.into_iter().map(|release| resolved(release, None)));
    }
    for entry in entries {
        let new = resolved(resolver.named(entry.version).await?, Some(entry));
        match columns.iter().find(|other| other.column == new.column) {
            None => columns.push(new),
            Some(other) if other.settings == new.settings => {}
            Some(_) => {
                let problem = Problem::new(format!("two columns with different settings are both {}", new.column));
                return Err(problem.hint("give each entry of `clusters` a `name` of its own").into());
            }
        }
    }
    resolver.finish()?;
    columns.sort_by(|a, b| a.column.cmp(&b.column));
    pick(columns, &flags.clusters)
}

fn pick(mut columns: Vec<Resolved>, wanted: &[String]) -> Outcome<Vec<Resolved>> {
    let names = |column: &Column| [column.id()].into_iter().chain(column.name.as_ref().map(ToString::to_string));
    let known: Vec<String> = columns.iter().flat_map(|resolved| names(&resolved.column)).collect();
    if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
        return Err(Problem::unknown("cluster", unknown, &known).into());
    }
    columns.retain(|resolved| wanted.is_empty() || names(&resolved.column).any(|name| wanted.contains(&name)));
    Ok(columns)
}

impl Resolved {
    pub fn plan(self, store: &Arc<Store>) -> PlannedColumn {
        let Self { column, release, settings, from_entry } = self;
        let selecting = match from_entry {
            true => vec!["--cluster".into(), column.id()],
            false => vec!["--versions".into(), release.version.to_string()],
        };
        let provider = match column.provider {
            ProviderKind::Native => Box::new(Native { store: store.clone(), release, settings }),
        };
        PlannedColumn { column, provider, selecting }
    }
}
