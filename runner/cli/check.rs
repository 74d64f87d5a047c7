use super::{exit::Outcome, table::RunFlags};
use crate::{check::CheckInput, plan::Input, steps::InstallOptions};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifest files or directories, kustomizations, Helm charts, or - for standard input. Each is installed alone
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    #[command(flatten)]
    options: InstallFlags,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(Clone, Default, PartialEq, clap::Args)]
pub(super) struct InstallFlags {
    /// The namespace for objects that name none; it is created if need be [default: default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Apply server-side, instead of creating
    #[arg(long)]
    server_side: bool,
    /// Fail on a warning, or on a field that the server dropped
    #[arg(long)]
    strict: bool,
    /// A values file for charts; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<String>,
    /// A value for charts; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub(super) async fn check(Args { paths, options, flags }: Args) -> Outcome {
    flags.tabulate(&options.input(paths)).await
}

impl InstallFlags {
    pub fn input(&self, paths: Vec<String>) -> Input {
        let Self { namespace, server_side, strict, values, set } = self.clone();
        let namespace = namespace.unwrap_or_else(|| "default".into());
        let options = InstallOptions { namespace, server_side, strict, updates_existing: true };
        Input::Manifests(CheckInput { paths, options, values, set })
    }
}
