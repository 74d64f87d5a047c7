//! What `run`, `check` and `exec` share: a table over the whole matrix.

use std::path::PathBuf;

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::{CliError, CliResult},
    faults::FaultFlags,
    options::ColumnFlags,
    publish::PublishFlags,
};
use crate::{
    host::{Instant, Interrupt},
    plan::{Input, Plan, Work},
    report::{check_dir, has_results, read_parts},
    results::{EarlierCells, Results, Shard},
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
    /// As --cold, and start another for each input, command or suite that needs its own, instead of resetting one
    #[arg(long)]
    fresh: bool,
    /// Take each cell from these earlier results, if nothing that decides it has changed; may be repeated
    #[arg(long, value_name = "RESULTS", value_parser = super::out::results_path())]
    reuse: Vec<PathBuf>,
    /// Only `run` has these.
    #[arg(skip)]
    pub faults: Option<FaultFlags>,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    pub publish: PublishFlags,
}

impl RunFlags {
    pub async fn run_and_report(&self, input: &Input) -> CliResult {
        let began = Instant::now();
        let baseline = self.publish.read_baseline()?;
        let run = async |context: &mut Context| {
            self.read_reused(context)?;
            let work = context.planner.load(input).await?;
            if work.is_wholly_unusable() {
                return Err(CliError::Unusable(work.unusable));
            }
            if work.suites.is_empty() {
                return Err(CliError::nothing_to_run());
            }
            let events = &context.planner.events;
            if self.engine.parallel.is_some()
                && work.suites.iter().all(|suite| suite.has_dynamic_rows() || suite.is_check())
            {
                events.warn("--parallel has no effect: each input or command has a cluster to itself");
            }
            if !self.reuse.is_empty() && matches!(input, Input::Command(_) | Input::ListedCommands) {
                events.warn("--reuse has no effect: a command always runs");
            }
            Ok((self.run(context, input, &work).await?, work.unusable))
        };
        let (results, unusable) = self.engine.with_context(run).await?;
        let signal = Interrupt::signal();
        let exit = self.publish.publish(&results, baseline, self.engine.out.dir(), Some(began.elapsed()))?;
        self.engine.out.warn_about_chart();
        let exit = if unusable.is_empty() { exit } else { CliError::Unusable(unusable).report() };
        Ok(signal.map_or(exit, Exit::from))
    }

    /// Reads the results for `--reuse`. A path with none is no mistake, since the first run finds nothing yet.
    fn read_reused(&self, Context { planner, engine }: &mut Context) -> CliResult<()> {
        let (found, missing): (Vec<_>, Vec<_>) = self.reuse.iter().cloned().partition(|path| has_results(path));
        for path in missing {
            engine.events.notice(format_args!("there are no results to reuse in {}", path.display()));
        }
        engine.earlier = EarlierCells::of(read_parts(&found)?.into_iter().map(|(_, results)| results));
        engine.earlier.is_enabled = !self.reuse.is_empty();
        planner.usable_charts = std::mem::take(&mut engine.earlier.charts);
        Ok(())
    }

    pub async fn run(&self, context: &mut Context, input: &Input, work: &Work) -> CliResult<Results> {
        let Context { planner, engine } = context;
        engine.pool.use_warm = !self.cold && !self.fresh;
        engine.pool.share = !self.fresh;
        engine.pool.keep_on_failure = self.keep;
        engine.retries = self.retries;
        check_dir(self.engine.out.dir())?;
        let mut plan = Plan { shard: self.shard, ..planner.plan(input, work, &self.columns.choice()).await? };
        if let Some(flags) = &self.faults
            && let Some(faults) = flags.options(&planner.project.file)
            && (flags.is_asked_for() || plan.has_controller())
        {
            plan = plan.with_faults(faults)?;
        }
        let mut results = engine.run(&plan, self.engine.out.dir()).await?.results;
        results.deny(self.publish.deny.iter().copied());
        Ok(results)
    }
}
