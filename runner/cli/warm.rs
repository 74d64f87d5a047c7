//! `up` and `down`, and the hidden command that is each kept cluster's process.

use std::{collections::BTreeSet, io::BufRead};

use futures::{FutureExt, future::join_all};

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::CliResult,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
};
use crate::{
    cluster::warm::{KeeperInfo, keep},
    engine::Warmed,
    host::Interrupt,
    model::{Column, Fault, FaultContext, Range, Timeout},
    plan::Input,
    report::print_line,
};

#[derive(clap::Args)]
pub(super) struct UpArgs {
    /// The suites that will run; only a KUTTL suite asks for clusters of its own kind [default: those of the matrix file]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// End a cluster that has not been used for this long
    #[arg(long, value_name = "TIME", default_value = "30m")]
    idle: Timeout,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

#[derive(clap::Args)]
pub(super) struct DownArgs {
    /// Only these versions [default: every cluster that is kept]
    #[arg(long, value_name = "VERSIONS")]
    versions: Option<Range>,
    #[command(flatten)]
    config: ConfigFlag,
}

pub(super) async fn up(args: UpArgs) -> CliResult {
    let start_all = async |Context { planner, engine }: &mut Context| {
        let work = planner.load(&Input::Suites { paths: args.paths.clone(), filter: None }).await?;
        let columns = planner.columns(&args.columns.choice(), &work).await?;
        let limits = engine.limits(columns.len());
        engine.sweep().await;
        let mut starts = Vec::new();
        for planned in &columns {
            for bare in work.suites.iter().map(|suite| planned.is_bare_for(suite)).collect::<BTreeSet<_>>() {
                let name = format!("{}{}", planned.column, if bare { " (as envtest)" } else { "" });
                starts.push(engine.warm_up(planned, bare, args.idle.0, &limits).map(|outcome| (name, outcome)));
            }
        }
        engine.interrupt.run_until_interrupted(join_all(starts).map(Ok)).await
    };
    let mut first_fault = None;
    for (name, outcome) in EngineFlags::of(&args.config, &args.sources).with_context(start_all).await? {
        match outcome {
            Ok(Warmed::Started) => print_line(format_args!("{name}: up, until it is idle for {}", args.idle)),
            Ok(Warmed::AlreadyUp) => print_line(format_args!("{name}: already up")),
            Ok(Warmed::NothingToStart) => print_line(format_args!("{name}: it is there already")),
            Ok(Warmed::NotReusable(reason)) => print_line(format_args!("{name}: not kept, since {reason}")),
            Err(fault) => {
                print_line(format_args!("{name}: {fault}"));
                first_fault.get_or_insert(Fault { message: format!("{name} did not start"), ..fault });
            }
        }
    }
    first_fault.map_or(Ok(Exit::Success), |fault| Err(fault.into()))
}

pub(super) async fn down(args: DownArgs) -> CliResult {
    let is_chosen = |column: &Column| args.versions.as_ref().is_none_or(|range| range.contains(column.version.release));
    let stop_all = async |Context { engine, .. }: &mut Context| {
        if args.config.config.is_some() {
            engine.events.warn("--config does not choose the clusters to end; --versions does");
        }
        let registry = &engine.pool.registry;
        let mut keepers = registry.keepers();
        keepers.retain(|keeper| is_chosen(&keeper.column));
        let stopping = join_all(keepers.iter().map(|keeper| registry.stop(keeper)));
        let outcomes = engine.interrupt.run_until_interrupted(stopping.map(Ok::<_, Fault>)).await?;
        engine.sweep().await;
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(keepers)
    };
    match &EngineFlags::of(&args.config, &SourceFlags::default()).with_context(stop_all).await?[..] {
        [] => print_line("no cluster is up"),
        keepers => keepers.iter().for_each(|keeper| print_line(format_args!("{}: down", keeper.column))),
    }
    Ok(Exit::Success)
}

/// The process of one kept cluster. It reads its spec from standard input, and answers with one line.
pub(super) async fn keeper() -> CliResult {
    // Leaves the terminal's session, so that neither Ctrl-C nor a hang-up gets here.
    let _ = nix::unistd::setsid();
    let answer = |outcome: Result<&KeeperInfo, &Fault>| print_line(serde_json::json!(outcome));
    let kept = async {
        let mut line = String::new();
        std::io::stdin().lock().read_line(&mut line).doing("read what to keep")?;
        let spec = serde_json::from_str(&line).doing("read what to keep")?;
        let parent_gone = async { drop(tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await) };
        let stop = Interrupt::listen()?.token().clone();
        keep(spec, |keeper| answer(Ok(keeper)), parent_gone, stop).await
    };
    kept.await.inspect_err(|fault| answer(Err(fault)))?;
    Ok(Exit::Success)
}
