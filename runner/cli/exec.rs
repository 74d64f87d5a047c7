use std::path::Path;

use super::{
    engine::{self, Again, RunFlags},
    exit::Outcome,
    run::by_filter,
};
use crate::{
    config::{
        Problem,
        scalar::{OneOrMany, Timeout},
    },
    suite::{CommandEntry, Glob, Script, Work},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Its JUnit files, whose tests become rows: in $KUBEMATRIX_OUT or, from ./, in the working folder; may be repeated
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Vec<Glob>,
    /// When to end it, with all its children [default: 30m]
    #[arg(long, value_name = "TIME", requires = "command")]
    timeout: Option<Timeout>,
    #[command(flatten)]
    flags: RunFlags,
    /// The command; {out} and {version} in it are replaced [default: the matrix file's commands]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub(super) async fn exec(args: Args) -> Outcome {
    let Some(program) = args.command.first() else {
        let again = Again { words: vec!["run".into()], selecting: Box::new(by_filter) };
        return engine::drive(&args.flags, again, async |context| match Work::commands(context.project)? {
            work if work.suites.is_empty() => Err(Problem::new("there is no command to run")
                .hint("put one after `--`, or list `commands` in matrix.yaml")
                .into()),
            work => Ok(work),
        })
        .await;
    };
    let entry = CommandEntry {
        name: Path::new(program).file_name().map_or_else(|| program.clone(), |name| name.to_string_lossy().into()),
        run: Script::Words(args.command.clone()),
        junit: OneOrMany(args.junit.clone()),
        timeout: args.timeout,
        versions: None,
        env: Default::default(),
    };
    let mut words = vec!["exec".to_owned()];
    words.extend(args.junit.iter().flat_map(|glob| ["--junit".into(), glob.0.clone()]));
    words.extend(args.timeout.iter().flat_map(|timeout| ["--timeout".into(), timeout.to_string()]));
    let command = [&["--".to_owned()], &args.command[..]].concat();
    let again = Again { words, selecting: Box::new(move |_, _| command.clone()) };
    engine::drive(&args.flags, again, async |context| {
        Ok(Work { suites: vec![entry.suite(Path::new(""))], ..Work::commands(context.project)? })
    })
    .await
}
