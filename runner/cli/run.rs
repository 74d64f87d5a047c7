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
use crate::{expression::Pattern, results::Shard, schedule::Plan};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suites: Suites,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub(super) struct Suites {
    /// Suite files, folders, KUTTL suites or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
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
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    publish: PublishFlags,
}

impl Suites {
    pub fn subject(&self) -> Subject {
        Subject::Suites { paths: self.paths.clone(), filter: self.filter.clone() }
    }
}

pub(super) async fn run(Args { suites, flags }: Args) -> Outcome {
    tabulate(&flags, &suites.subject()).await
}

pub(super) async fn tabulate(flags: &RunFlags, subject: &Subject) -> Outcome {
    let (began, out, publisher) = (Instant::now(), &flags.engine.out, flags.publish.open()?);
    let (results, interrupted) = Engine::with(&flags.engine, async |engine| {
        let work = engine.load(subject).await?;
        if work.suites.is_empty() {
            return Err(Stop::nothing_to_run());
        }
        let plan = engine.plan(subject, &work, engine.columns(&flags.columns, &work).await?, flags.columns.provider);
        Ok((engine.play(Plan { shard: flags.shard, ..plan }, out, None).await?, engine.interrupt.exit()))
    })
    .await?;
    let exit = publisher.publish(&results, out, Some(began.elapsed()))?;
    Ok(interrupted.unwrap_or(exit))
}
