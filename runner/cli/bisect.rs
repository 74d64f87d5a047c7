use super::{
    Exit,
    diff::{CompareFlags, Format},
    exec::CommandFlags,
    exit::{CliError, CliResult},
};
use crate::{
    compare::{BisectError, Bisection, Comparer},
    model::{Problem, VersionSpec},
    report::{boundary_as_text, diff_as_markdown, diff_as_text, inert, print_line},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A version on which it works. If it is the newer of the two, the first fixed version is sought
    #[arg(long, value_name = "VERSION")]
    good: VersionSpec,
    /// A version on which it does not
    #[arg(long, value_name = "VERSION")]
    bad: VersionSpec,
    /// Suites [default: those of the matrix file]
    #[arg(value_name = "PATH", conflicts_with_all = ["check", "command"])]
    paths: Vec<String>,
    /// Manifests, a kustomization or a chart to install, in place of suites; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "command")]
    check: Vec<String>,
    #[command(flatten)]
    command: CommandFlags,
    #[command(flatten)]
    flags: CompareFlags,
}

pub(super) async fn bisect(Args { good, bad, paths, check, command, flags }: Args) -> CliResult {
    if good == bad {
        return Err(Problem::new("--good and --bad are the same version").into());
    }
    flags.check_profiles(1, "give one, or combine them with `+`")?;
    let input = match command.input() {
        Some(command) => command,
        None if check.is_empty() => flags.input(paths)?,
        None => flags.manifests(check),
    };
    let search = async |observer: &Comparer<'_>| Bisection::run(observer, good, bad).await.map_err(cli_error);
    let bisection = flags.observe(&input, "bisect", search).await?;
    let found = boundary_as_text(&bisection);
    print_line(match flags.format {
        Format::Terminal => format!("\n{found}\n\n{}", inert(&diff_as_text(&bisection.diff))),
        Format::Markdown => format!("{}\n\n{}", found.replace('\n', "\n\n"), diff_as_markdown(&bisection.diff)),
        Format::Json => format!("{:#}", serde_json::json!(bisection)),
    });
    Ok(Exit::Success)
}

fn cli_error(error: BisectError) -> CliError {
    match error {
        BisectError::Abort(abort) => abort.into(),
        BisectError::NothingRan(_) => CliError::Message(Exit::NothingRan, error.to_string()),
        BisectError::NotGood(_) | BisectError::NotBad { .. } => CliError::Message(Exit::TestsFailed, error.to_string()),
    }
}
