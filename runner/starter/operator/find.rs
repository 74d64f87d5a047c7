//! Finds the kustomization, the chart or the manifests that deploy a project's operator.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use super::bundle::{Bundle, objects_in};
use crate::{
    input::{Abort, CHART_FILE, Layout, data_files, dir_entries},
    install::{Content, PackageLoader, Source},
    model::{Object, OneOrMany, Problem},
    starter::shown,
};

/// Where kubebuilder and Operator SDK deploy from.
const SCAFFOLD: &str = "config/default";
const MOST_CANDIDATES: usize = 12;
/// Directories with what the project uses or shows, and does not ship.
const ASIDES: [&str; 12] = [
    "test",
    "tests",
    "e2e",
    "integration",
    "hack",
    "tools",
    "doc",
    "docs",
    "example",
    "examples",
    "samples",
    "third_party",
];

pub(super) fn is_aside(path: &Path) -> bool {
    path.components()
        .any(|part| matches!(part, Component::Normal(name) if ASIDES.iter().any(|aside| name == *aside)))
}

/// The first candidate that has CRDs, or else the first that deploys a controller at all.
pub(super) async fn best_bundle(
    root: &Path,
    files: &[PathBuf],
    loader: &mut PackageLoader<'_, '_>,
    warnings: &mut Vec<String>,
) -> Result<Option<Bundle>, Abort> {
    let mut best = None;
    let mut refusals = Vec::new();
    for dir in candidates(root, files) {
        let is_scaffold = dir == Path::new(SCAFFOLD);
        let refusal = match load(root, &dir, loader).await {
            Ok(bundle) if bundle.controllers().is_empty() => continue,
            Ok(bundle) => match bundle.missing_reference() {
                Some(problem) => problem.one_line(),
                None if is_scaffold || bundle.has_crds() => {
                    best = Some(bundle);
                    break;
                }
                None => {
                    best.get_or_insert(bundle);
                    continue;
                }
            },
            Err(Abort::Input(error)) => error.message,
            Err(fault) => return Err(fault),
        };
        refusals.push((is_scaffold, format!("{} is not used: {refusal}", shown(&dir))));
    }
    warnings.extend(
        refusals
            .into_iter()
            .filter(|(is_scaffold, _)| *is_scaffold || best.is_none())
            .map(|(_, text)| text),
    );
    Ok(best)
}

/// Directories from `root`, the likeliest first.
fn candidates(root: &Path, files: &[PathBuf]) -> Vec<PathBuf> {
    let dirs = files
        .iter()
        .filter_map(|file| file.parent()?.strip_prefix(root).ok())
        .unique()
        .filter(|dir| !is_aside(dir));
    let rank = |dir: &Path| {
        let layout = Layout::of(&root.join(dir)).0;
        let is_below = |layout| dir.ancestors().skip(1).any(|above| Layout::of(&root.join(above)).0 == layout);
        let has_deployment = || {
            let mut own = files.iter().filter(|file| file.parent() == Some(&root.join(dir)));
            own.any(|file| objects_in(file).iter().any(|object| object.kind() == "Deployment"))
        };
        let order = match layout {
            _ if dir == Path::new(SCAFFOLD) => 0,
            _ if is_below(Layout::Chart) => return None,
            // The scaffold's other directories are its parts.
            Layout::Kustomization if dir.starts_with("config") => 4,
            Layout::Kustomization => 1,
            Layout::Manifests if has_deployment() => 2,
            Layout::Manifests => return None,
            Layout::Chart => 3,
        };
        Some((order, dir.components().count(), dir.to_owned()))
    };
    dirs.filter_map(rank).sorted().map(|(.., dir)| dir).take(MOST_CANDIDATES).collect()
}

async fn load(root: &Path, dir: &Path, loader: &mut PackageLoader<'_, '_>) -> Result<Bundle, Abort> {
    let path = root.join(dir);
    let exclude = match Layout::of(&path).0 {
        Layout::Manifests => beside_manifests(&path)?,
        _ => Vec::new(),
    };
    let source = Source { exclude: OneOrMany(exclude.iter().map(|name| name.parse()).try_collect()?), ..path.into() };
    let manifests = match loader.load(&source, None).await?.map(|package| package.content) {
        Some(Content::Manifests(manifests)) => manifests.to_vec(),
        Some(Content::Chart(chart)) => chart.objects().await.map_err(|fault| Problem::new(fault.message))?,
        None => Vec::new(),
    };
    Ok(Bundle::new(Source { path: dir.to_owned(), ..source }, root.join(dir).join(CHART_FILE).is_file(), &manifests))
}

/// Patterns for the entries of `dir` that are not part of the install: samples, other YAML, and most directories.
fn beside_manifests(dir: &Path) -> Result<Vec<String>, Abort> {
    let mut patterns = Vec::new();
    let entries = dir_entries(dir)?;
    let objects_below = |entry: &PathBuf| {
        let files = data_files(entry).unwrap_or_default();
        files.iter().map(|file| objects_in(file)).collect_vec()
    };
    let all = entries.iter().map(objects_below).collect_vec();
    let crds = all.iter().flatten().flatten().filter(|object| object.is_crd()).collect_vec();
    let is_sample = |object: &Object| crds.iter().any(|crd| crd.defines_kind_of(object));
    for (entry, files) in entries.iter().zip(&all).filter(|(_, files)| !files.is_empty()) {
        let is_part = |objects: &Vec<Object>| match entry.is_dir() {
            true => objects.iter().all(Object::is_crd),
            false => !objects.iter().any(is_sample),
        };
        if !files.iter().all(|objects| !objects.is_empty() && is_part(objects)) {
            patterns.push(glob::Pattern::escape(&entry.file_name().unwrap_or_default().to_string_lossy()));
        }
    }
    Ok(patterns)
}
