use std::path::PathBuf;

use super::{Exit, exit::CliResult};
use crate::{
    rbac::least_roles,
    report::{print_line, print_warning, read_results, roles_as_yaml},
    results::{Status, Tally},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// results.json files, their directories, or a directory of those. Several are merged
    #[arg(value_name = "RESULTS", value_parser = super::out::results_path(), required = true)]
    paths: Vec<PathBuf>,
    /// Only the process that a `start` step gave this name
    #[arg(long, value_name = "NAME")]
    process: Option<String>,
}

pub(super) fn rbac(args: &Args) -> CliResult {
    let results = read_results(&args.paths)?;
    let needs = least_roles(&results, args.process.as_deref())?;
    print_line(roles_as_yaml(&results, &needs)?.trim_end());
    let tally = Tally::of(&results.results);
    if tally.has(Status::Failed) || tally.has(Status::Error) {
        print_warning("some tests did not finish, so these roles may lack what they would have needed");
    }
    if results.clusters.iter().any(|cluster| cluster.record.truncated) {
        print_warning("there were too many different calls to record them all, so these roles may lack some");
    }
    Ok(Exit::Success)
}
