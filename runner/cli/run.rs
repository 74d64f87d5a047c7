use std::{
    env, fs,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use regex::Regex;

use super::{
    columns,
    exit::{Exit, Outcome},
    interrupt::Interrupt,
    options::{self, ColumnFlags, ConfigFlag, SourceFlags},
    say,
};
use crate::{
    cluster::container,
    expression::Pattern,
    fault::Doing,
    host::{Capacity, Scratch},
    report::{self, Live},
    results::{Results, Tally},
    schedule::{Event, Events, Limits, Plan, Rerun, Run},
    suite::Suite,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Suite files, folders or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    columns: ColumnFlags,
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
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

pub(super) async fn run(args: Args) -> Outcome {
    let began = Instant::now();
    let live = Live::start();
    let interrupt = Interrupt::listen(live.events.clone())?;
    let outcome = execute(&args, &live.events, &interrupt).await;
    live.finish().await;
    let Some(results) = outcome? else {
        say(if args.filter.is_some() {
            "nothing ran: no suite/test matches --filter"
        } else {
            "nothing ran: there are no tests"
        });
        return Ok(Exit::NothingRan);
    };

    let written = report::write_all(&results, &args.out);
    let tally = Tally::of(&results.results);
    say(format_args!("\n{}\n{tally} in {:.1} s", report::closing(&results), began.elapsed().as_secs_f64()));
    written?;
    say(format_args!("reports in {}: {}", args.out.display(), report::FILES.join(", ")));
    Ok(interrupt.exit().unwrap_or(Exit::of(&tally)))
}

async fn execute(args: &Args, events: &Events, interrupt: &Interrupt) -> Outcome<Option<Results>> {
    let project = args.config.load()?;
    let suites = filtered(options::suites(&args.paths, &project)?, args.filter.as_ref());
    if suites.is_empty() {
        return Ok(None);
    }
    let store = args.sources.open(&project, events)?;
    let columns = interrupt.or(columns::resolve(&project, &args.columns, &store, args.sources.update)).await?;
    let logs = args.out.join("logs");
    check_writable(&logs)?;
    Scratch::sweep();
    for fault in container::sweep(store.cache_folder()).await {
        events.send(Event::Notice(format!("warning: cannot remove an earlier run's cluster: {fault}")));
    }

    let run = Run {
        plan: Plan { columns: columns, suites, rerun: rerun(args) },
        limits: Limits::new(Capacity::measure(), args.jobs, args.parallel),
        logs,
        events: events.clone(),
        interrupt: interrupt.token.clone(),
    };
    Ok(Some(run.execute().await))
}

fn filtered(mut suites: Vec<Suite>, filter: Option<&Regex>) -> Vec<Arc<Suite>> {
    for Suite { name, tests, .. } in &mut suites {
        tests.retain(|test| filter.is_none_or(|filter| filter.is_match(&format!("{name}/{}", test.name))));
    }
    suites.into_iter().filter(|suite| !suite.tests.is_empty()).map(Arc::new).collect()
}

/// Better to find out before the run than after it.
fn check_writable(logs: &Path) -> Outcome<()> {
    let probe = fs::create_dir_all(logs).and_then(|()| tempfile::tempfile_in(logs.join("..")));
    Ok(probe.map(drop).doing(format_args!("write to {}", logs.parent().unwrap_or(logs).display()))?)
}

/// A rerun writes to a folder of its own, so that it does not replace the whole table with one cell.
fn rerun(args: &Args) -> Rerun {
    let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "kubematrix");
    let program: &[&str] = if by_cargo { &["cargo", "run", "matrix"] } else { &["kubematrix", "run"] };
    let mut words: Vec<String> = program.iter().map(ToString::to_string).chain(args.paths.iter().cloned()).collect();
    if let Some(config) = &args.config.config {
        words.extend(["--config".into(), config.display().to_string()]);
    }
    if let Some(provider) = args.columns.provider {
        words.extend(["--provider".into(), provider.to_string()]);
    }
    let out = if args.out.ends_with("rerun") { args.out.clone() } else { args.out.join("rerun") };
    words.extend(["--out".into(), out.display().to_string()]);
    Rerun(words)
}
