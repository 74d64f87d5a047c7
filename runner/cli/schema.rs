use schemars::generate::SchemaSettings;

use super::{Exit, exit::CliResult};
use crate::{cluster::ProfileFile, project::MatrixFile, report::print_line, suite::SuiteFile};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Which file to describe
    #[arg(value_enum, default_value_t = File::Suite)]
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Suite,
    Matrix,
    Profile,
}

pub(super) fn print(args: &Args) -> CliResult {
    // The draft that editors support best.
    let generator = SchemaSettings::draft07().into_generator();
    let schema = match args.file {
        File::Suite => generator.into_root_schema_for::<SuiteFile>(),
        File::Matrix => generator.into_root_schema_for::<MatrixFile>(),
        File::Profile => generator.into_root_schema_for::<ProfileFile>(),
    };
    print_line(format_args!("{:#}", schema.as_value()));
    Ok(Exit::Success)
}
