use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Exit,
    exit::Outcome,
    options::{ConfigFlag, SourceFlags},
};
use crate::{
    binaries::{Needs, Resolver, Store},
    model::{Interval, Minor, Selection, Version},
    project::Project,
    report::{Live, print_line},
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFlag,
    /// Only what these stand for: supported, latest, '>=1.29' or 1.29,1.34.0 [default: all]
    #[arg(long, value_name = "VERSIONS")]
    versions: Option<Selection>,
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

pub(super) async fn list(args: Args) -> Outcome {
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
    print_line("version  source       cached  other patches");
    for Line { version, source, cached, other_patches } in lines {
        let others: Vec<_> = other_patches.iter().map(Version::to_string).collect();
        let cached = if cached { "yes" } else { "no" };
        print_line(format!("{:8} {source:12} {cached:7} {}", version.to_string(), others.join(" ")).trim_end());
    }
    Ok(Exit::Success)
}

/// Looks only: the lock is not written.
async fn lines(args: &Args, project: &Project, store: &Store) -> Outcome<Vec<Line>> {
    let mut resolver = Resolver::new(store, project.lock_path())?;
    let releases = resolver
        .select(args.versions.as_ref().unwrap_or(&Selection::all()), Needs::default())
        .await?;
    let mut patches: BTreeMap<Minor, Vec<Version>> = BTreeMap::new();
    for minor in releases.iter().map(|release| release.version.minor) {
        let offered = resolver.offered(&Interval::of_minors(minor, minor)).await?;
        patches.insert(minor, offered.into_iter().filter(|version| version.minor == minor).collect());
    }
    let lines = releases.iter().map(|release| {
        let same_minor = patches.get(&release.version.minor).into_iter().flatten().copied();
        Line {
            version: release.version,
            source: release.source(),
            cached: store.has(release),
            other_patches: same_minor.filter(|other| *other != release.version).collect(),
        }
    });
    Ok(lines.collect())
}
