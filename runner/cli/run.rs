//! `run`, and what `check` and `exec` share with it: a table over the whole matrix.

use std::time::Instant;

use regex::Regex;

use super::{
    engine::{Engine, EngineFlags},
    exit::{Exit, Outcome},
    options::ColumnFlags,
    say,
    subject::Subject,
};
use crate::{expression::Pattern, report, results::Tally};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Suite files, folders, KUTTL suites or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

pub(super) async fn run(Args { paths, filter, flags }: Args) -> Outcome {
    tabulate(&flags, &Subject::Suites { paths, filter }).await
}

pub(super) async fn tabulate(flags: &RunFlags, subject: &Subject) -> Outcome {
    let (began, out) = (Instant::now(), &flags.engine.out);
    let played = Engine::with(&flags.engine, async |engine| {
        let work = engine.load(subject).await?;
        if work.suites.is_empty() {
            return Ok(None);
        }
        let plan = engine.plan(subject, &work, engine.columns(&flags.columns, &work).await?, flags.columns.provider);
        Ok(Some((engine.play(plan, out, None).await?, engine.interrupt.exit())))
    });
    let Some((results, interrupted)) = played.await? else {
        say("nothing ran: there are no tests, or none matches --filter");
        return Ok(Exit::NothingRan);
    };
    let written = report::write_all(&results, out);
    let tally = Tally::of(&results.results);
    say(format_args!("\n{}\n{tally} in {:.1} s", report::closing(&results), began.elapsed().as_secs_f64()));
    if written.is_ok() {
        say(format_args!("reports in {}: {}", out.display(), report::FILES.join(", ")));
    }
    report::verdicts(&results).iter().for_each(say);
    written?;
    Ok(interrupted.unwrap_or(Exit::of(&tally)))
}
