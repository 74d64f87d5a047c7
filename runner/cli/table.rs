//! What `run`, `check` and `exec` share: a table over the whole matrix.

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::{Outcome, Stop},
    options::ColumnFlags,
    publish::PublishFlags,
};
use crate::{
    host::{Instant, Interrupt},
    plan::{Input, Plan, Work},
    report::check_dir,
    results::{Results, Shard},
    suite::Suite,
};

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
    pub async fn tabulate(&self, input: &Input) -> Outcome {
        let began = Instant::now();
        let publisher = self.publish.open()?;
        let run = async |context: &mut Context| {
            let work = context.planner.load(input).await?;
            if work.is_wholly_unusable() {
                return Err(Stop::Unusable(work.unusable));
            }
            if work.suites.is_empty() {
                return Err(Stop::nothing_to_run());
            }
            if self.engine.parallel.is_some() && work.suites.iter().all(Suite::finds_its_rows) {
                context
                    .planner
                    .events
                    .warn("--parallel has no effect: each input or command has a cluster to itself");
            }
            Ok((self.run(context, input, &work).await?, work.unusable))
        };
        let (results, unusable) = self.engine.with_context(run).await?;
        let signal = Interrupt::signal();
        let exit = publisher.publish(&results, &self.engine.out, Some(began.elapsed()))?;
        let exit = if unusable.is_empty() { exit } else { Stop::Unusable(unusable).report() };
        Ok(signal.map_or(exit, Exit::from))
    }

    pub async fn run(&self, Context { planner, engine }: &mut Context, input: &Input, work: &Work) -> Outcome<Results> {
        engine.pool.use_warm = !self.cold;
        engine.pool.keep_on_failure = self.keep;
        engine.retries = self.retries;
        check_dir(&self.engine.out)?;
        let plan = Plan { shard: self.shard, ..planner.plan(input, work, &self.columns.choice()).await? };
        let mut results = engine.run(&plan, &self.engine.out).await?.results;
        results.deny(self.publish.deny.iter().copied());
        Ok(results)
    }
}
