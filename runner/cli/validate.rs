use std::io::Write;

use super::{
    columns,
    exit::{Exit, Outcome},
    options::ConfigFlag,
    say,
};
use crate::{binaries, report::counted, suite::Work};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Suite files, folders, KUTTL suites or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
}

pub(super) fn validate(args: &Args) -> Outcome {
    let project = args.config.load()?;
    binaries::check_lock(&project.lock_path())?;
    columns::check(&project)?;
    let Work { suites, warnings, .. } = Work::load(&args.paths, &project)?;
    warnings.iter().for_each(|warning| drop(writeln!(std::io::stderr(), "warning: {warning}")));
    if let Some(path) = &project.path {
        say(format_args!("{}: valid", path.display()));
    }
    for suite in &suites {
        say(format_args!("suite {}: {}, valid", suite.name.escape_debug(), counted(suite.tests.len(), "test")));
    }
    Ok(Exit::Success)
}
