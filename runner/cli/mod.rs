//! Arguments in, exit code out: one short file for each command.

mod bisect;
mod check;
mod context;
mod diff;
mod doctor;
mod exec;
mod exit;
mod faults;
mod fetch;
mod init;
mod options;
mod out;
mod plan;
mod profiles;
mod publish;
mod rbac;
mod report;
mod run;
mod schema;
mod shell;
mod table;
mod validate;
mod versions;
mod warm;
mod watch;

use clap::{CommandFactory, Parser, Subcommand};
pub use exit::Exit;

use self::exit::{CliError, CliResult};
use crate::report::print_line;

/// Runs tests on a real cluster of each Kubernetes version, and writes JUnit and a compatibility table.
#[derive(Parser)]
#[command(version, max_term_width = 120, after_help = exit::HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log each decision, and print each failure in full
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run suites on each version
    #[command(visible_alias = "matrix", after_help = exit::HELP)]
    Run(run::Args),
    /// Find out on which versions manifests, a kustomization or a chart install
    #[command(after_help = exit::HELP)]
    Check(check::Args),
    /// Run your own test command on each version
    #[command(after_help = exit::HELP)]
    Exec(exec::Args),
    /// Show what two versions answer differently. It exits 1 if anything
    Diff(diff::Args),
    /// Find the first version on which suites, manifests or a command fail
    Bisect(bisect::Args),
    /// Merge saved results or shards, and write the reports again
    Report(report::Args),
    /// Print the least roles that cover the API calls in saved results, and the permissions never used
    Rbac(rbac::Args),
    /// Show what would run, or print a job matrix for GitHub
    Plan(plan::Args),
    /// Keep clusters running in the background, for later runs to use
    Up(warm::UpArgs),
    /// End the clusters that are kept
    Down(warm::DownArgs),
    /// Open a shell with KUBECONFIG and kubectl for one version
    Shell(shell::Args),
    #[command(hide = true)]
    Keeper,
    /// Check matrix.yaml, matrix.lock and suites, with no cluster and no network
    Validate(validate::Args),
    /// List the versions on offer
    Versions(versions::Args),
    /// List the kinds of cluster that --profile can imitate
    Profiles(profiles::Args),
    /// Download what a run needs, and write matrix.lock
    Fetch(fetch::Args),
    /// Say which providers can work on this machine, and how to mend the others
    Doctor(doctor::Args),
    /// Write a matrix.yaml for the operator, charts or tests that are here, or else a first suite
    Init(init::Args),
    /// Print the JSON Schema of a suite, of matrix.yaml or of a profile, for editors
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub async fn execute(self) -> Exit {
        if self.verbose {
            crate::report::log_decisions();
        }
        let outcome = match self.command {
            Command::Run(args) => run::run(args).await,
            Command::Check(args) => check::check(args).await,
            Command::Exec(args) => exec::exec(args).await,
            Command::Diff(args) => diff::diff(args).await,
            Command::Bisect(args) => bisect::bisect(args).await,
            Command::Report(args) => report::report(&args),
            Command::Rbac(args) => rbac::rbac(args).await,
            Command::Plan(args) => plan::plan(args).await,
            Command::Up(args) => warm::up(args).await,
            Command::Down(args) => warm::down(args).await,
            Command::Shell(args) => shell::shell(args).await,
            Command::Keeper => warm::keeper().await,
            Command::Validate(args) => validate::validate(&args).await,
            Command::Versions(args) => versions::list(args).await,
            Command::Profiles(args) => profiles::list(&args),
            Command::Fetch(args) => fetch::fetch(args).await,
            Command::Doctor(args) => doctor::doctor(args).await,
            Command::Init(args) => init::init(&args).await,
            Command::Schema(args) => schema::print(&args),
            Command::Completions { shell } => completions(shell),
        };
        outcome.unwrap_or_else(CliError::report)
    }
}

fn completions(shell: clap_complete::Shell) -> CliResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubematrix", &mut script);
    print_line(String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Success)
}
