//! One cluster, opened for the user's own commands.

use std::fs;

use super::Engine;
use crate::{
    cluster::{
        Cluster, StartOptions, Tenant,
        warm::{KeeperState, Lease},
    },
    host::Scratch,
    input::Abort,
    model::{Column, DEFAULT_PROFILE, Fault, FaultContext, Problem, VersionSpec, is_among_profiles},
    plan::{ColumnChoice, PlannedColumn, Planner},
    session::Environment,
};

pub struct Shell {
    pub cluster: Cluster,
    pub environment: Environment,
    _scratch: Scratch,
}

impl Shell {
    /// `name` is a version, or a column's name. A cluster that `--keep` left is preferred, and then a warm one.
    pub async fn open(name: &str, flags: &ColumnChoice, planner: &Planner, engine: &Engine) -> Result<Self, Abort> {
        let scratch = Scratch::new()?;
        let options =
            StartOptions { scratch: scratch.path().to_owned(), logs: scratch.path().join("logs"), bare: false };
        fs::create_dir(&options.logs).doing("make a directory for logs")?;
        let mut tenant = None;
        let (planned, cluster) = match open_kept_cluster(name, flags, engine, &options).await? {
            Some((column, cluster)) => {
                let choice = flags.of_version(VersionSpec::Exact(column.version.release));
                let choice =
                    ColumnChoice { provider: Some(column.provider), profiles: vec![DEFAULT_PROFILE.into()], ..choice };
                (PlannedColumn { column, ..planner.one_column(&choice).await? }, cluster)
            }
            None => {
                let choice = match name.parse() {
                    Ok(version) => flags.of_version(version),
                    Err(_) => ColumnChoice { clusters: vec![name.to_owned()], ..flags.clone() },
                };
                let planned = planner.one_column(&choice).await?;
                if let Some(reason) = &planned.lacks_profile {
                    return Err(Problem::new(reason).into());
                }
                tenant = planned
                    .provider
                    .profile()
                    .filter(|profile| profile.has_tenant())
                    .map(|_| Tenant::new("shell"));
                let cluster = borrow_or_start(&planned, engine, &options).await?;
                (planned, cluster)
            }
        };
        let programs = planned.link_programs(&engine.store, scratch.path()).await?;
        let kubeconfig = scratch.path().join("kubeconfig");
        let namespace = cluster.lease.as_ref().and_then(|lease| lease.namespace.as_deref()).unwrap_or("default");
        let mut access = None;
        if let Some(tenant) = &tenant {
            tenant.admit_to(&cluster.api, namespace).await?;
            access = cluster.lifecycle()?.access_as(&tenant.group(), Some(tenant)).await?;
        }
        access.as_ref().unwrap_or(&cluster.api.access).write(&kubeconfig, namespace)?;
        let mut environment = Environment::new(&kubeconfig, &programs, scratch.path(), planned.column.version.release)?;
        environment.set("NAMESPACE", namespace);
        environment.set_profile(planned.column.profile.as_ref());
        Ok(Self { cluster, environment, _scratch: scratch })
    }
}

async fn open_kept_cluster(
    name: &str,
    flags: &ColumnChoice,
    Engine { pool, events, .. }: &Engine,
    options: &StartOptions,
) -> Result<Option<(Column, Cluster)>, Fault> {
    let version = name.parse::<VersionSpec>().ok();
    let mut keepers = pool.registry.keepers();
    keepers.sort_by_key(|keeper| keeper.column.id() != name);
    for keeper in keepers {
        let column = &keeper.column;
        let fits =
            column.names().any(|own| own == name) || version.is_some_and(|spec| spec.matches(column.version.release));
        let nodes = column.simulated_nodes.map_or(0, u32::from);
        if fits
            && flags.provider.is_none_or(|provider| provider == column.provider)
            && is_among_profiles(column.profile.as_ref(), &flags.profiles)
            && flags.nodes.is_none_or(|count| u32::from(count) == nodes)
            && keeper.state().await == KeeperState::Held
            && let Some(cluster) = Lease::visit(&keeper, &options.logs).await?
        {
            let admin = if column.profile.is_some() { ", and as its admin" } else { "" };
            events.notice(format_args!("{column}, as the failed run left it{admin}; `kubematrix down` ends it"));
            return Ok(Some((keeper.column, cluster)));
        }
    }
    Ok(None)
}

async fn borrow_or_start(planned: &PlannedColumn, engine: &Engine, options: &StartOptions) -> Result<Cluster, Fault> {
    let Engine { pool, events, .. } = engine;
    planned.provider.prepare().await?;
    let cluster = match pool.borrow(planned, options).await {
        Some(cluster) => cluster,
        None => pool.start(planned, options).await?,
    };
    if cluster.lease.is_some() {
        events.notice(format_args!("{}: what you create is removed when you exit", planned.column));
    }
    Ok(cluster)
}
