use super::{exit::Outcome, table::RunFlags};
use crate::{
    exec::{ExecInput, Glob},
    model::Timeout,
    plan::Input,
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    command: CommandFlags,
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
    pub command: Vec<String>,
}

pub(super) async fn exec(Args { command, flags }: Args) -> Outcome {
    flags.tabulate(&command.input().unwrap_or(Input::ListedCommands)).await
}

impl CommandFlags {
    /// `None` if no command was given.
    pub fn input(self) -> Option<Input> {
        let Self { junit, timeout, command } = self;
        (!command.is_empty()).then_some(Input::Command(ExecInput { words: command, junit, timeout }))
    }
}
