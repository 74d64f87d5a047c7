//! What every command that runs something does around its own input.

use std::{
    env, fs,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use super::{
    columns,
    exit::{Exit, Outcome},
    interrupt::Interrupt,
    options::{ColumnFlags, ConfigFlag, SourceFlags},
    say,
};
use crate::{
    binaries::{Resolver, Store},
    cluster::container,
    config::matrix::Project,
    fault::Doing,
    host::{Capacity, Scratch},
    report::{self, Live},
    results::{Results, Tally},
    schedule::{Event, Events, Limits, Plan, Rerun, Run, Selecting},
    suite::Work,
};

#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    pub config: ConfigFlag,
    #[command(flatten)]
    columns: ColumnFlags,
    /// The folder for reports and logs
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// How many clusters run at once [default: by cores and free memory]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<u16>>,
    /// How many tests run at once on each cluster [default: 128]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZero<u16>>,
    #[command(flatten)]
    sources: SourceFlags,
}

/// What a command has to load its input with.
pub(super) struct Context<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub resolver: Resolver<'a>,
}

/// How to ask for a part of the work again.
pub(super) struct Again {
    /// The subcommand and its own flags.
    pub words: Vec<String>,
    pub selecting: Selecting,
}

pub(super) async fn drive(
    flags: &RunFlags,
    again: Again,
    load: impl AsyncFnOnce(&mut Context<'_>) -> Outcome<Work>,
) -> Outcome {
    let began = Instant::now();
    let live = Live::start();
    let interrupt = Interrupt::listen(live.events.clone())?;
    let outcome = execute(flags, again, load, &live.events, &interrupt).await;
    live.finish().await;
    let Some(results) = outcome? else {
        say("nothing ran: there are no tests, or none matches --filter");
        return Ok(Exit::NothingRan);
    };

    let written = report::write_all(&results, &flags.out);
    let tally = Tally::of(&results.results);
    say(format_args!("\n{}\n{tally} in {:.1} s", report::closing(&results), began.elapsed().as_secs_f64()));
    if written.is_ok() {
        say(format_args!("reports in {}: {}", flags.out.display(), report::FILES.join(", ")));
    }
    report::verdicts(&results).iter().for_each(say);
    written?;
    Ok(interrupt.exit().unwrap_or(Exit::of(&tally)))
}

async fn execute(
    flags: &RunFlags,
    again: Again,
    load: impl AsyncFnOnce(&mut Context<'_>) -> Outcome<Work>,
    events: &Events,
    interrupt: &Interrupt,
) -> Outcome<Option<Results>> {
    let project = flags.config.load()?;
    let store = flags.sources.open(&project, events)?;
    let planned = interrupt.or(async {
        let resolver = Resolver::new(&store, project.lock_path(), flags.sources.update)?;
        let mut context = Context { project: &project, store: &store, resolver };
        let work = load(&mut context).await?;
        work.warnings.iter().for_each(|warning| events.send(Event::Notice(format!("warning: {warning}"))));
        if work.suites.is_empty() {
            return Ok(None);
        }
        let columns = columns::resolve(&project, &flags.columns, &store, context.resolver, &work).await?;
        let suites = work.suites.into_iter().map(Arc::new).collect();
        Ok(Some(Plan { columns, setup: work.setup, suites, rerun: flags.rerun(again) }))
    });
    let Some(plan) = planned.await? else { return Ok(None) };
    let logs = flags.out.join("logs");
    check_writable(&flags.out, &logs)?;
    Scratch::sweep();
    for fault in container::sweep(store.cache_folder()).await {
        events.send(Event::Notice(format!("warning: cannot remove an earlier run's cluster: {fault}")));
    }
    let limits = Limits::new(Capacity::measure(), flags.jobs, flags.parallel);
    let run = Run { plan, store, limits, logs, events: events.clone(), interrupt: interrupt.token.clone() };
    Ok(Some(run.execute().await))
}

/// Better to find out before the run than after it.
fn check_writable(out: &Path, logs: &Path) -> Outcome<()> {
    let probe = fs::create_dir_all(logs).and_then(|()| tempfile::tempfile_in(out));
    Ok(probe.map(drop).doing(format_args!("write to {}", out.display()))?)
}

impl RunFlags {
    /// A rerun writes to a folder of its own, so that it does not replace the whole table with one cell.
    fn rerun(&self, again: Again) -> Rerun {
        let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "kubematrix");
        let program: &[&str] = if by_cargo { &["cargo", "run", "--"] } else { &["kubematrix"] };
        let mut words: Vec<String> = program.iter().map(ToString::to_string).chain(again.words).collect();
        if let Some(config) = &self.config.config {
            words.extend(["--config".into(), config.display().to_string()]);
        }
        if let Some(provider) = self.columns.provider {
            words.extend(["--provider".into(), provider.to_string()]);
        }
        let out = if self.out.ends_with("rerun") { self.out.clone() } else { self.out.join("rerun") };
        words.extend(["--out".into(), out.display().to_string()]);
        Rerun { words, selecting: again.selecting }
    }
}
