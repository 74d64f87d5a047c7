use super::{exit::CliResult, faults::FaultFlags, options::SuiteFlags, table::RunFlags, watch};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    suites: SuiteFlags,
    /// Keep the clusters, and rerun the tests whose files change, or all on Enter
    #[arg(long, conflicts_with_all = ["shard", "keep", "cold", "fresh", "reuse", "faults", "fault"])]
    watch: bool,
    #[command(flatten)]
    faults: FaultFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn run(Args { suites, watch, faults, mut flags }: Args) -> CliResult {
    flags.faults = Some(faults).filter(|_| !watch);
    let input = suites.input();
    if watch { watch::watch(&flags, &input, &suites.paths).await } else { flags.run_and_report(&input).await }
}
