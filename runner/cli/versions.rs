use itertools::Itertools;
use serde::Serialize;

use super::{
    Exit,
    exit::CliResult,
    options::{ConfigFlag, SourceFlags},
};
use crate::{
    binaries::{Resolver, Store},
    model::{Interval, Version, VersionSelection},
    project::Project,
    report::{Live, print_line},
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFlag,
    /// Only what these stand for: supported, latest, next, '>=1.29' or 1.29,1.34.0 [default: all]
    #[arg(long, value_name = "VERSIONS")]
    versions: Option<VersionSelection>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: SourceFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    version: Version,
    source: String,
    cached: bool,
    other_patches: Vec<Version>,
}

pub(super) async fn list(args: Args) -> CliResult {
    let project = args.config.load()?;
    let live = Live::start();
    let store = args.sources.open(&project, &live.events)?;
    let lines = lines(&args, &project, &store).await;
    live.finish().await;
    let lines = lines?;
    if args.json {
        print_line(format_args!("{:#}", serde_json::json!(lines)));
        return Ok(Exit::Success);
    }
    let width = lines.iter().map(|line| line.version.to_string().len()).fold(8, usize::max);
    print_line(format!("{:width$} source       cached  other patches", "version"));
    for Line { version, source, cached, other_patches } in lines {
        let others = other_patches.iter().join(" ");
        let cached = if cached { "yes" } else { "no" };
        print_line(format!("{:width$} {source:12} {cached:7} {others}", version.to_string()).trim_end());
    }
    Ok(Exit::Success)
}

/// Does not write the lock.
async fn lines(args: &Args, project: &Project, store: &Store) -> CliResult<Vec<Line>> {
    let mut resolver = Resolver::new(store, project.lock_path())?;
    let selection = args.versions.clone().unwrap_or_else(VersionSelection::all);
    let mut lines = Vec::new();
    for release in resolver.select(&selection).await? {
        let version = release.version;
        let offered = resolver.offered(&Interval::of_minors(version.minor, version.minor)).await?;
        let is_other_patch = |other: &Version| other.minor == version.minor && *other != version;
        let other_patches = offered.into_iter().filter(is_other_patch).collect();
        lines.push(Line { version, source: release.source(), cached: store.has(&release), other_patches });
    }
    Ok(lines)
}
