use regex::Regex;

use super::{
    engine::{self, Again, RunFlags},
    exit::Outcome,
};
use crate::{
    expression::Pattern,
    suite::{Suite, Test, Work},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Suite files, folders, KUTTL suites or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn run(args: Args) -> Outcome {
    let again = Again { words: [&["run".to_owned()], &args.paths[..]].concat(), selecting: Box::new(by_filter) };
    engine::drive(&args.flags, again, async |context| {
        let mut work = Work::load(&args.paths, context.project)?;
        for Suite { name, tests, .. } in &mut work.suites {
            tests.retain(|test| {
                args.filter.as_ref().is_none_or(|filter| filter.is_match(&format!("{name}/{}", test.name)))
            });
        }
        work.suites.retain(|suite| !suite.tests.is_empty());
        Ok(work)
    })
    .await
}

pub(super) fn by_filter(suite: &Suite, test: &Test) -> Vec<String> {
    // `regex::escape` also escapes `-`, which only makes the command harder to read.
    let name = regex::escape(&format!("{}/{}", suite.name, test.name)).replace(r"\-", "-");
    vec!["--filter".into(), format!("^{name}$")]
}
