//! `run`, and what `check` and `exec` share with it: a table over the whole matrix.

use std::time::Instant;

use regex::Regex;

use super::{
    engine::{Engine, EngineFlags},
    exit::{Outcome, Stop},
    options::ColumnFlags,
    publish::PublishFlags,
    subject::Subject,
};
use crate::{
    expression::Pattern,
    report,
    results::{Results, Shard},
    schedule::Plan,
    suite::Work,
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suites: Suites,
    /// Keep the clusters, and rerun the tests whose files change
    #[arg(long, conflicts_with_all = ["shard", "keep", "cold"])]
    watch: bool,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub(super) struct Suites {
    /// Suite files, folders, KUTTL suites or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
}

#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    columns: ColumnFlags,
    /// Only the Ith of N shares of the run, from 1; `report` merges them
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Try a test that fails up to N more times, each on a new cluster. One that then passes is flaky
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u8,
    /// Leave the cluster and the objects of a failed cell, for `shell` to open
    #[arg(long)]
    keep: bool,
    /// Start new clusters, even if `up` has some
    #[arg(long)]
    cold: bool,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    pub publish: PublishFlags,
}

impl RunFlags {
    pub async fn play(&self, engine: &mut Engine<'_>, subject: &Subject, work: &Work) -> Outcome<Results> {
        (engine.supply.warm, engine.supply.keep, engine.retries) = (!self.cold, self.keep, self.retries);
        report::check_folder(&self.engine.out)?;
        let plan = engine.plan(subject, work, engine.columns(&self.columns, work).await?, self.columns.provider);
        engine.play(Plan { shard: self.shard, ..plan }, &self.engine.out, None).await
    }
}

impl Suites {
    pub fn subject(&self) -> Subject {
        Subject::Suites { paths: self.paths.clone(), filter: self.filter.clone() }
    }
}

pub(super) async fn run(Args { suites, watch, flags }: Args) -> Outcome {
    if watch { super::watch::watch(&flags, &suites).await } else { tabulate(&flags, &suites.subject()).await }
}

pub(super) async fn tabulate(flags: &RunFlags, subject: &Subject) -> Outcome {
    let (began, out, publisher) = (Instant::now(), &flags.engine.out, flags.publish.open()?);
    let (results, interrupted) = Engine::with(&flags.engine, async |engine| {
        let work = engine.load(subject).await?;
        if work.suites.is_empty() {
            return Err(Stop::nothing_to_run());
        }
        Ok((flags.play(engine, subject, &work).await?, engine.interrupt.exit()))
    })
    .await?;
    let exit = publisher.publish(&results, out, Some(began.elapsed()))?;
    Ok(interrupted.unwrap_or(exit))
}
