use std::{env, ffi::OsString};

use super::{
    Exit,
    context::{Context, EngineFlags},
    exit::CliResult,
    options::{ClusterFlags, ConfigFlag, SourceFlags},
};
use crate::{
    engine::Shell,
    host::{Interrupt, Terminations},
    model::{FaultContext, Problem},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A version, or a column by its name or as in logs/. A cluster that --keep left is preferred
    #[arg(value_name = "VERSION")]
    column: String,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    sources: SourceFlags,
    /// A command to run in place of $SHELL
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(super) async fn shell(args: Args) -> CliResult {
    let open = async |Context { planner, engine }: &mut Context| {
        engine.pool.use_warm = true;
        // This starts the cluster through a keeper, which removes it even if this process is killed.
        engine.pool.keep_on_failure = true;
        let choice = args.cluster.choice();
        if choice.profiles.len() > 1 {
            return Err(Problem::new("a shell has one cluster")
                .hint("give one profile, or combine them with `+`")
                .into());
        }
        Ok(engine
            .interrupt
            .run_until_interrupted(Shell::open(&args.column, &choice, planner, engine))
            .await?)
    };
    let shell = EngineFlags::of(&args.config, &args.sources).with_context(open).await?;
    let user_shell = env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let (program, arguments) = args.command.split_first().unwrap_or((&user_shell, &[]));
    let mut command = shell.environment.command(program);
    command.args(arguments).kill_on_drop(true);
    let mut terminations = Terminations::listen()?;
    Interrupt::stop_listening();
    let status = tokio::select! {
        status = command.status() => Ok(status),
        signal = terminations.next() => Err(signal),
    };
    shell.cluster.release().await;
    match status {
        Ok(status) => {
            let status = status.doing(format_args!("run {}", program.display()))?;
            Ok(if status.success() { Exit::Success } else { Exit::TestsFailed })
        }
        Err(signal) => Ok(signal.into()),
    }
}
