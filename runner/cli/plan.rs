use std::num::NonZero;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::{CliError, CliResult},
    options::{ColumnFlags, SuiteFlags},
};
use crate::{
    model::Column,
    report::{counted, print_line, print_text},
    results::Shard,
};

const MAX_GITHUB_JOBS: usize = 256;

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

#[derive(Clone, Copy, clap::ValueEnum)]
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

pub(super) async fn plan(args: Args) -> CliResult {
    let input = args.suites.input();
    let make_plan = async |Context { planner, .. }: &mut Context| {
        if args.engine.has_run_flags() {
            planner.events.warn(
                "--out, --jobs and --parallel do not change a plan, nor does --cleanup-timeout; they take effect in the run",
            );
        }
        let work = planner.load(&input).await?;
        if work.suites.is_empty() {
            return Err(CliError::nothing_to_run());
        }
        Ok(planner.plan(&input, &work, &args.columns.choice()).await?)
    };
    let plan = args.engine.with_context(make_plan).await?;
    let (default, max) = match args.format {
        Format::Github => (plan.columns.len(), MAX_GITHUB_JOBS),
        _ => (1, 10_000),
    };
    let count = args.shards.map_or(default, |count| count.get().into()).min(max).min(plan.most_shards());
    let shards = match args.shard {
        Some(only) => vec![only],
        None => (1..=count).map(|index| Shard { index, count }).collect(),
    };
    let lines_of = |shard: &Shard| {
        let mut lines = Vec::new();
        for part in plan.jobs_by_column(*shard) {
            let skipped = plan.count_skipped(&part);
            let tests = part.jobs.len() - skipped;
            lines.push(Line { column: &part.planned.column, shard: shard.to_string(), tests, skipped });
        }
        lines
    };
    match args.format {
        Format::Json => print_line(format_args!("{:#}", json!(shards.iter().flat_map(lines_of).collect_vec()))),
        Format::Github => {
            let job = |shard: &Shard| {
                let name = lines_of(shard).iter().map(|line| line.column.id()).join(", ");
                // `index` is for the names of artifacts, which cannot hold a slash.
                json!({"shard": shard.to_string(), "index": shard.index, "name": name})
            };
            print_line(json!({"include": shards.iter().map(job).collect_vec()}));
        }
        Format::Terminal => {
            for Line { column, shard, tests, skipped } in shards.iter().flat_map(lines_of) {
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
