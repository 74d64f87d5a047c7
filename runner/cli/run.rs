use super::{exit::CliResult, options::SuiteFlags, table::RunFlags, watch};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suites: SuiteFlags,
    /// Keep the clusters, and rerun the tests whose files change, or all on Enter
    #[arg(long, conflicts_with_all = ["shard", "keep", "cold", "fresh", "reuse"])]
    watch: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn run(Args { suites, watch, flags }: Args) -> CliResult {
    let input = suites.input();
    if watch { watch::watch(&flags, &input, &suites.paths).await } else { flags.run_and_report(&input).await }
}
