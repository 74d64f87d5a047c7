//! `up` and `down`, and the hidden command that is each kept cluster's process.

use std::{collections::BTreeSet, io::BufRead, sync::Arc, time::Duration};

use futures::future::join_all;

use super::{
    engine::{Engine, EngineFlags},
    exit::{Exit, Outcome},
    interrupt::Interrupt,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
    say,
    subject::Subject,
};
use crate::{
    binaries::{Store, StoreOptions},
    cluster::warm::{self, Life, Note, Order, Standing},
    config::{Range, scalar::Timeout},
    fault::{Doing, Fault},
    schedule::{Event, Limits, PlannedColumn},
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

pub(super) async fn up(args: UpArgs) -> Outcome {
    let flags = EngineFlags::of(&args.config, &args.sources);
    let outcomes = Engine::with(&flags, async |engine| {
        let work = engine.load(&Subject::Suites { paths: args.paths.clone(), filter: None }).await?;
        let (columns, limits, engine) = (engine.columns(&args.columns, &work).await?, engine.limits(), &*engine);
        engine.sweep().await;
        let mut starts = Vec::new();
        for planned in &columns {
            for bare in work.suites.iter().map(|suite| planned.is_bare_for(suite)).collect::<BTreeSet<_>>() {
                let (name, limits) =
                    (format!("{}{}", planned.column, if bare { " (as envtest)" } else { "" }), &limits);
                starts.push(async move { (name, start(engine, limits, planned, bare, args.idle.0).await) });
            }
        }
        engine.interrupt.or(async { Ok(join_all(starts).await) }).await
    });
    let mut first_fault = None;
    for (name, outcome) in outcomes.await? {
        match outcome {
            Ok(standing) => say(format_args!("{name}: {standing}")),
            Err(fault) => {
                say(format_args!("{name}: {fault}"));
                first_fault.get_or_insert(Fault { message: format!("{name} did not start"), ..fault });
            }
        }
    }
    first_fault.map_or(Ok(Exit::Success), |fault| Err(fault.into()))
}

async fn start(
    engine: &Engine<'_>,
    limits: &Limits,
    planned: &PlannedColumn,
    bare: bool,
    idle: Duration,
) -> Result<String, Fault> {
    let Some(order) = engine.supply.order(planned, bare, Life::Free, idle) else {
        return Ok("it is there already".into());
    };
    let Some(key) = order.key() else {
        return Ok(format!("not kept, since {}", order.recipe.goes_stale().unwrap_or_default()));
    };
    for note in engine.supply.registry.matching(&key) {
        if !matches!(note.standing().await, Standing::Broken(_))
            && matches!(note.settled().await, Standing::Free | Standing::InUse)
        {
            return Ok("already up".into());
        }
    }
    tokio::try_join!(planned.provider.prepare(), planned.fetch_kubectl(&engine.store))?;
    let _turn = limits.boots.acquire().await;
    engine.events.send(Event::Notice(format!("{}: starting", planned.column)));
    match engine.supply.registry.start(&order).await?.0.settled().await {
        Standing::Broken(fault) => Err(fault),
        _ => Ok(format!("up, until it is idle for {}", Timeout(idle))),
    }
}

pub(super) async fn down(args: DownArgs) -> Outcome {
    let flags = EngineFlags::of(&args.config, &SourceFlags::default());
    let stopped = Engine::with(&flags, async |engine| {
        let registry = &engine.supply.registry;
        let mut notes = registry.notes();
        notes.retain(|note| args.versions.as_ref().is_none_or(|range| range.contains(note.column.version.release)));
        let stops =
            engine.interrupt.or(async { Ok(join_all(notes.iter().map(|note| registry.stop(note))).await) }).await?;
        engine.sweep().await;
        stops.into_iter().collect::<Result<(), _>>()?;
        Ok(notes)
    });
    match &stopped.await?[..] {
        [] => say("no cluster is up"),
        notes => notes.iter().for_each(|note| say(format_args!("{}: down", note.column))),
    }
    Ok(Exit::Success)
}

/// Takes its order from standard input, and answers with one line.
pub(super) async fn keeper() -> Outcome {
    // Out of the terminal's reach, so that neither Ctrl-C nor a hang-up gets here.
    let _ = nix::unistd::setsid();
    let answer = |outcome: Result<&Note, &Fault>| say(serde_json::json!(outcome));
    let kept = async {
        let mut line = String::new();
        std::io::stdin().lock().read_line(&mut line).doing("read the order")?;
        let order: Order = serde_json::from_str(&line).doing("read the order")?;
        let options = StoreOptions {
            sources: Vec::new(),
            cache: Some(order.cache.clone()),
            offline: true,
            stall_limit: Duration::ZERO,
            listener: Arc::new(|_, _| {}),
        };
        let store = Arc::new(Store::open(options)?);
        let untied = async { drop(tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await) };
        let stop = Interrupt::listen()?.token;
        warm::keep(order, |recipe| recipe.provider(store), |note| answer(Ok(note)), untied, stop).await
    };
    kept.await.inspect_err(|fault| answer(Err(fault)))?;
    Ok(Exit::Success)
}
