use std::fs;

use itertools::Itertools;

use super::{
    Exit,
    exit::CliResult,
    options::{ConfigFlag, SourceFlags},
};
use crate::{
    api::Access,
    binaries::Store,
    cluster::{
        Existing,
        container::{ContainerEngine, inotify_advice},
        k3s::K3s,
        kind::Kind,
    },
    host::{Capacity, Scratch, find_program, free_port},
    model::{Fault, FaultContext, ProviderKind},
    plan::check_columns,
    project::Project,
    report::print_line,
    results::Events,
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFlag,
}

/// Fails only for a provider that the matrix uses.
pub(super) async fn doctor(args: Args) -> CliResult {
    let project = args.config.load()?;
    let needed = check_columns(&project)?;
    let store = SourceFlags::default().open(&project, &Events::channel().0)?;
    let kind = find_program("kind").map(|path| format!("kind is {}", path.display()));
    let kind = kind.as_deref().unwrap_or("kind will be fetched");
    let checks = [
        (ProviderKind::Native, native(&store)),
        (ProviderKind::K3s, K3s::engine().await.map(|engine| describe(&engine, "1.20.11"))),
        (ProviderKind::Kind, Kind::engine().await.map(|engine| format!("{}; {kind}", describe(&engine, "1.19")))),
        (ProviderKind::Existing, existing(&project).await),
    ];
    let is_in_containers = |provider: &ProviderKind| matches!(provider, ProviderKind::K3s | ProviderKind::Kind);
    let has_engine = checks.iter().any(|(provider, check)| is_in_containers(provider) && check.is_ok());
    let mut exit = Exit::Success;
    for (provider, check) in checks {
        match check {
            Ok(detail) => print_line(format_args!("✓ {:9} {detail}", provider.to_string())),
            Err(fault) if needed.contains(&provider) => {
                exit = Exit::Infrastructure;
                print_line(format_args!("✗ {:9} {fault}", provider.to_string()));
            }
            Err(fault) => print_line(format_args!("✗ {:9} (not used by this matrix) {fault}", provider.to_string())),
        }
    }
    if let Some(advice) = inotify_advice().filter(|_| has_engine) {
        print_line(format_args!("! {:9} {advice}", "inotify"));
    }
    Ok(exit)
}

fn native(store: &Store) -> Result<String, Fault> {
    let cache = store.cache_dir();
    let remedy = |variable| format!("set {variable} to a directory that can be written");
    let probe = fs::create_dir_all(cache).and_then(|()| tempfile::tempfile_in(cache));
    let probe = probe.doing(format_args!("write to {}", cache.display()));
    probe.map_err(|fault| fault.remedy(remedy("KUBEMATRIX_CACHE")))?;
    Scratch::new().map_err(|fault| fault.remedy(remedy("TMPDIR")))?;
    free_port()?;
    let Capacity { cores, free_bytes, .. } = Capacity::measure();
    Ok(format!("{cores} cores, {} GiB of memory free; the cache is {}", free_bytes >> 30, cache.display()))
}

fn describe(engine: &ContainerEngine, oldest_for_v2: &str) -> String {
    match engine.cgroup_v2 {
        true => format!("{engine}, so Kubernetes {oldest_for_v2} and later"),
        false => format!("{engine}, so Kubernetes up to 1.34"),
    }
}

/// Only contexts that the matrix names are contacted.
async fn existing(project: &Project) -> Result<String, Fault> {
    let entries = project.file.clusters.iter().map(|entry| Some(&entry.value));
    let mut found = Vec::new();
    for settings in [None].into_iter().chain(entries).map(|entry| project.settings(entry).existing).dedup() {
        let Some(context) = settings.context else { continue };
        let access = Access::of_context(settings.kubeconfig.as_deref(), &context);
        let access = access.map_err(|problem| Fault::unavailable(problem.one_line()))?;
        found.push(format!("{context} is {}", Existing::connect(&context, access, Vec::new()).await?.1));
    }
    if found.is_empty() {
        return Err(Fault::unavailable(
            "no context is named; pass --context NAME to `run`, or set `existing.context` in matrix.yaml",
        ));
    }
    Ok(found.join("; "))
}
