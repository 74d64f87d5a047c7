use std::{fs, path::PathBuf};

use super::{
    Exit,
    exit::{CliError, CliResult},
    out::OutFlag,
    publish::PublishFlags,
};
use crate::{
    host::write_atomically,
    input::InputError,
    report::{check_dir, have_same_results, print_text, read_results, with_block},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// results.json files, their directories, or a directory of those. Several are merged
    #[arg(value_name = "RESULTS", value_parser = super::out::results_path(), required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    out: OutFlag,
    /// Bring the table in this file up to date, between <!-- kubematrix:start --> and <!-- kubematrix:end -->
    #[arg(long, value_name = "FILE")]
    readme: Option<PathBuf>,
    /// Write nothing, and exit 1 if that table is stale
    #[arg(long, requires = "readme")]
    check: bool,
    #[command(flatten)]
    flags: PublishFlags,
}

pub(super) fn report(args: &Args) -> CliResult {
    let mut results = read_results(&args.paths)?;
    results.deny(args.flags.deny.iter().copied());
    let baseline = args.flags.read_baseline()?;
    let publish = || args.flags.publish(&results, baseline, args.out.dir(), None);
    match args.check {
        true => args.flags.warn_unused_with("--check"),
        false => check_dir(args.out.dir())?,
    }
    let Some(readme) = &args.readme else { return publish() };
    let old = fs::read_to_string(readme).map_err(|cause| InputError::unreadable(readme, &cause))?;
    let new = with_block(&old, &results).map_err(|problem| InputError::about(readme.display(), problem))?;
    let name = readme.display();
    let is_current = have_same_results(&old, &new);
    if args.check && !is_current {
        let message = format!("the table in {name} is stale; run this command without --check, and commit the file");
        return Err(CliError::Message(Exit::TestsFailed, message));
    }
    let exit = if args.check { Exit::Success } else { publish()? };
    if is_current {
        print_text(format_args!("the table in {name} is up to date"));
    } else {
        write_atomically(readme, new.as_bytes())?;
        print_text(format_args!("updated the table in {name}"));
    }
    Ok(exit)
}
