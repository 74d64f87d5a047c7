use regex::Regex;

use super::{exit::CliResult, table::RunFlags};
use crate::{
    check::{CheckFlags, CheckInput},
    expression::Pattern,
    plan::Input,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifest files or directories, kustomizations, Helm charts, directories of charts, or - for standard input. Each
    /// is installed alone [default: the `checks` of the matrix file]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Only inputs whose name matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    install: CheckFlags,
}

pub(super) async fn check(Args { paths, filter, flags, install }: Args) -> CliResult {
    let input = CheckInput { paths, flags: install, filter };
    flags.run_and_report(&Input::Manifests(Box::new(input))).await
}
