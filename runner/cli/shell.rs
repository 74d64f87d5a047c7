use std::{env, ffi::OsString, fs, sync::Arc};

use super::{
    columns,
    engine::{Engine, EngineFlags},
    exit::{Exit, Outcome},
    interrupt::Interrupt,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
};
use crate::{
    cluster::{
        Cluster, Site,
        warm::{Lease, Standing},
    },
    config::{Selection, Selector, VersionSpec, providers::ProviderKind},
    fault::{Doing, Fault},
    host::Scratch,
    schedule::{Event, PlannedColumn},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A version, or a column by its name or as in logs/. A cluster that --keep left is preferred
    #[arg(value_name = "VERSION")]
    column: String,
    /// What runs the cluster, whatever the matrix file says
    #[arg(long)]
    provider: Option<ProviderKind>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    sources: SourceFlags,
    /// A command to run in place of $SHELL
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(super) async fn shell(args: Args) -> Outcome {
    let (flags, scratch) = (EngineFlags::of(&args.config, &args.sources), Scratch::new()?);
    let site = Site { scratch: scratch.path().to_owned(), logs: scratch.path().join("logs"), bare: false };
    fs::create_dir(&site.logs).doing("make a folder for logs")?;
    let (planned, programs, cluster) = Engine::with(&flags, async |engine| {
        (engine.supply.warm, engine.supply.keep) = (true, true);
        let (planned, cluster) = engine.interrupt.or(open(engine, &args, &site)).await?;
        let programs = planned.link_programs(&engine.store, &site.scratch).await?;
        Ok((planned, programs, cluster))
    })
    .await?;

    let kubeconfig = site.scratch.join("kubeconfig");
    cluster.api().access.write(&kubeconfig, "default")?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&inherited))).doing("extend PATH")?;
    let own = env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let (program, arguments) = args.command.split_first().unwrap_or((&own, &[]));
    let mut command = tokio::process::Command::new(program);
    command
        .args(arguments)
        .env("PATH", path)
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", site.scratch.join("kubectl"));
    command.env("KUBEMATRIX_VERSION", planned.column.version.release.to_string()).kill_on_drop(true);
    let mut terminations =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).doing("listen for signals")?;
    Interrupt::stand_aside();
    let status = tokio::select! {
        status = command.status() => Some(status),
        _ = terminations.recv() => None,
    };
    cluster.stop().await;
    Ok(match status.transpose().doing(format_args!("run {}", program.display()))? {
        None => Exit::Terminated,
        Some(status) if status.success() => Exit::Success,
        Some(_) => Exit::TestsFailed,
    })
}

async fn open(engine: &Engine<'_>, args: &Args, site: &Site) -> Outcome<(PlannedColumn, Arc<dyn Cluster>)> {
    let spec = args.column.parse::<VersionSpec>().ok();
    let of_version = |spec, provider| ColumnFlags {
        versions: Some(Selection(vec![Selector::Named(spec)])),
        provider,
        ..ColumnFlags::default()
    };
    let resolve = async |flags| -> Outcome<PlannedColumn> {
        let columns = columns::resolve(&engine.project, &flags, &engine.store, engine.resolver()?, &[], true).await?;
        Ok(columns.into_iter().next().ok_or_else(|| Fault::new("there is no such column"))?)
    };
    let mut notes = engine.supply.registry.notes();
    notes.sort_by_key(|note| note.column.id() != args.column);
    for note in notes {
        let (column, release) = (&note.column, note.column.version.release);
        let is_named =
            column.id() == args.column || column.name.as_ref().is_some_and(|name| name.to_string() == args.column);
        if (is_named || spec.is_some_and(|spec| spec.matches(release)))
            && note.standing().await == Standing::Held
            && let Some(visit) = Lease::visit(&note, &site.logs).await?
        {
            engine
                .events
                .send(Event::Notice(format!("{column}, as the failed run left it; `kubematrix down` ends it")));
            return Ok((
                resolve(of_version(VersionSpec::Exact(release), Some(column.provider))).await?,
                Arc::new(visit),
            ));
        }
    }
    let by_name =
        ColumnFlags { clusters: vec![args.column.clone()], provider: args.provider, ..ColumnFlags::default() };
    let planned = resolve(spec.map_or(by_name, |spec| of_version(spec, args.provider))).await?;
    planned.provider.prepare().await?;
    let lease = match engine.supply.borrow(&planned, site).await {
        Some(lease) => Some(lease),
        None => engine.supply.entrust(&planned, site).await?,
    };
    let cluster: Arc<dyn Cluster> = match lease {
        Some(lease) => {
            engine.events.send(Event::Notice(format!("{}: what you create is removed when you exit", planned.column)));
            Arc::new(lease)
        }
        None => planned.provider.start(site).await?,
    };
    Ok((planned, cluster))
}
