use super::{Exit, exit::CliResult, options::ConfigFlag};
use crate::{
    binaries::check_lock,
    plan::{Work, check_columns},
    report::{Live, counted, print_line},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Suite files, directories, KUTTL or Chainsaw tests, or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
}

pub(super) async fn validate(args: &Args) -> CliResult {
    let project = args.config.load()?;
    check_lock(&project.lock_path())?;
    check_columns(&project)?;
    let Work { suites, warnings, .. } = Work::load(&args.paths, &project)?;
    let live = Live::start();
    for warning in project.ineffective_settings().iter().chain(&warnings) {
        live.events.warn(warning);
    }
    live.finish().await;
    if let Some(path) = &project.path {
        print_line(format_args!("{}: valid", path.display()));
    }
    for suite in &suites {
        print_line(format_args!("suite {}: {}, valid", suite.name.escape_debug(), counted(suite.tests.len(), "test")));
    }
    Ok(Exit::Success)
}
