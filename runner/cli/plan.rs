use std::num::NonZero;

use serde::Serialize;

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::{Outcome, Stop},
    options::{ColumnFlags, SuiteFlags},
};
use crate::{
    model::Column,
    report::{counted, print_line, print_text},
    results::Shard,
};

const MOST_GITHUB_JOBS: usize = 256;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suites: SuiteFlags,
    #[arg(long, value_enum, default_value_t = Format::Terminal)]
    format: Format,
    /// Split the run into at most this many shards [default: one for each column with --format github, and else one]
    #[arg(long, value_name = "N")]
    shards: Option<NonZero<u16>>,
    /// Only this shard
    #[arg(long, value_name = "I/N", conflicts_with = "shards")]
    shard: Option<Shard>,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Terminal,
    Json,
    /// A job matrix, on one line
    Github,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    column: &'a Column,
    shard: String,
    tests: usize,
    skipped: usize,
}

#[derive(Serialize)]
struct GithubJob {
    shard: String,
    /// For the names of artifacts, which cannot hold a slash.
    index: usize,
    name: String,
}

pub(super) async fn plan(args: Args) -> Outcome {
    let input = args.suites.input();
    let make_plan = async |Context { planner, .. }: &mut Context| {
        if args.engine.sets_how_to_run() {
            planner.events.warn(
                "--out, --jobs and --parallel do not change a plan, nor does --cleanup-timeout; they take effect in the run",
            );
        }
        let work = planner.load(&input).await?;
        if work.suites.is_empty() {
            return Err(Stop::nothing_to_run());
        }
        Ok(planner.plan(&input, &work, &args.columns.choice()).await?)
    };
    let plan = args.engine.with_context(make_plan).await?;
    let (usual, most) =
        if args.format == Format::Github { (plan.columns.len(), MOST_GITHUB_JOBS) } else { (1, 10_000) };
    let count = args.shards.map_or(usual, |count| count.get().into()).min(most).min(plan.most_shards());
    let shards = args
        .shard
        .map_or_else(|| (1..=count).map(|index| Shard { index, count }).collect(), |only| vec![only]);
    let shares = |shard: &Shard| {
        let mut lines = Vec::new();
        for share in plan.shares(*shard) {
            let skipped = plan.count_skipped(&share);
            let tests = share.jobs.len() - skipped;
            lines.push(Line { column: &share.planned.column, shard: shard.to_string(), tests, skipped });
        }
        lines
    };
    match args.format {
        Format::Json => {
            print_line(format_args!("{:#}", serde_json::json!(shards.iter().flat_map(shares).collect::<Vec<_>>())))
        }
        Format::Github => {
            let job = |shard: &Shard| {
                let name = shares(shard).iter().map(|share| share.column.id()).collect::<Vec<_>>().join(", ");
                GithubJob { shard: shard.to_string(), index: shard.index, name }
            };
            print_line(serde_json::json!({"include": shards.iter().map(job).collect::<Vec<_>>()}));
        }
        Format::Terminal => {
            for Line { column, shard, tests, skipped } in shards.iter().flat_map(shares) {
                let shard = if shard == "1/1" { String::new() } else { format!("shard {shard}: ") };
                let skipped = if skipped == 0 { String::new() } else { format!(", {skipped} skipped") };
                print_text(format_args!("{shard}{column}: {}{skipped}", counted(tests, "test")));
            }
            for suite in &plan.suites {
                print_text(format_args!("suite {}: {}", suite.name.escape_debug(), counted(suite.tests.len(), "test")));
            }
        }
    }
    Ok(Exit::Success)
}
