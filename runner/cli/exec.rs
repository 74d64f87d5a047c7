use super::{exit::CliResult, table::RunFlags, watch};
use crate::{
    exec::{ExecInput, Glob},
    model::Timeout,
    plan::Input,
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    command: CommandFlags,
    /// Keep the clusters, and rerun when a file that the command names changes, or on Enter
    #[arg(long, conflicts_with_all = ["shard", "keep", "cold", "fresh", "reuse"])]
    watch: bool,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub(super) struct CommandFlags {
    /// The command's JUnit files, whose tests become rows: in $KUBEMATRIX_OUT or, from ./, in the working directory; may be repeated
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Vec<Glob>,
    /// When to end the command, with all its children [default: 30m]
    #[arg(long, value_name = "TIME", requires = "command")]
    timeout: Option<Timeout>,
    /// The command; {out} and {version} in it are replaced
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub(super) async fn exec(Args { command, watch, flags }: Args) -> CliResult {
    let input = command.input().unwrap_or(Input::ListedCommands);
    if watch { watch::watch(&flags, &input, &[]).await } else { flags.run_and_report(&input).await }
}

impl CommandFlags {
    /// `None` if no command was given.
    pub fn input(self) -> Option<Input> {
        let Self { junit, timeout, command } = self;
        (!command.is_empty()).then_some(Input::Command(ExecInput { words: command, junit, timeout }))
    }
}
