//! Runs `helm dependency build` outside the user's tree, and keeps what it downloads in the cache.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use lazy_regex::regex_is_match;
use serde_json::{Value, json};

use super::{Helm, error_of, repositories::Repositories};
use crate::{
    binaries::Store,
    host::{Scratch, require_tool_success, run_captured},
    input::{
        Abort, CHART_FILE, ChartDependency, ChartFile, DEPENDENCY_FILES, Document, InputError, Origin, dir_entries,
    },
    model::{Digest, Fault, FaultContext, FaultKind, Problem},
    results::DownloadProgress,
};

const BUILD_LIMIT: Duration = Duration::from_secs(15 * 60);

pub struct DependencyBuilder<'a> {
    store: &'a Store,
    repositories: Repositories,
    /// By the key in the cache: how each build of this run has ended.
    built: HashMap<Digest, Result<(), Problem>>,
}

impl<'a> DependencyBuilder<'a> {
    /// `aliases` are the URLs of repositories that charts name as `@NAME`.
    pub fn new(store: &'a Store, aliases: BTreeMap<String, String>) -> Self {
        Self { store, repositories: Repositories::new(aliases), built: HashMap::new() }
    }

    /// The archives of the chart's dependencies that come from repositories.
    pub(super) async fn build(
        &mut self,
        helm: &Helm,
        chart: &Path,
        declared: &[ChartDependency],
    ) -> Result<Vec<PathBuf>, Abort> {
        let stand_ins = stand_ins(chart, declared);
        let versions = Vec::from_iter(stand_ins.iter().map(|(_, file)| (&file.name, &file.version)));
        let key = Digest::of((
            DEPENDENCY_FILES.map(|name| about_dependencies(&chart.join(name))),
            versions,
            &self.repositories.aliases,
        ));
        let dir = self.store.cache_dir().join("charts").join(key.to_string());
        let has_remote = declared.iter().any(ChartDependency::is_remote);
        // A range may have a newer release by now.
        let is_current =
            ChartFile::locked(chart).is_some() || declared.iter().filter(|one| one.is_remote()).all(is_exact);
        let outcome = match self.built.get(&key) {
            Some(known) => known.clone(),
            None if dir.is_dir() && (is_current || self.store.offline) => Ok(()),
            None if has_remote && self.store.offline => {
                let problem =
                    Problem::new("its dependencies are neither in charts/ nor in the cache, and this run is offline");
                Err(problem.hint("run once without --offline, or run `helm dependency build`"))
            }
            None => {
                let what = format!("the dependencies of {}", ChartFile::of(chart).name);
                let report = |progress| has_remote.then(|| self.store.report_download(&what, progress));
                report(DownloadProgress::Started { bytes: None });
                let outcome = run_build(helm, &mut self.repositories, chart, declared, &stand_ins, &dir).await;
                report(DownloadProgress::Ended);
                outcome?
            }
        };
        self.built.insert(key, outcome.clone());
        outcome.map_err(|problem| InputError::about(chart.display(), problem))?;
        Ok(dir_entries(&dir)?)
    }
}

/// helm works on a copy of the few files that it reads, at the chart's own path below a temporary directory.
async fn run_build(
    helm: &Helm,
    repositories: &mut Repositories,
    chart: &Path,
    declared: &[ChartDependency],
    stand_ins: &[(PathBuf, ChartFile)],
    dir: &Path,
) -> Result<Result<(), Problem>, Fault> {
    let scratch = Scratch::new()?;
    let mirrored = |path: &Path| scratch.path().join(path.strip_prefix("/").unwrap_or(path));
    let copy = mirrored(&normalized(chart));
    let prepare = || -> io::Result<()> {
        for (path, ChartFile { name, version, .. }) in stand_ins {
            fs::create_dir_all(mirrored(path))?;
            let text = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
            fs::write(mirrored(path).join(CHART_FILE), text)?;
        }
        fs::create_dir_all(&copy)?;
        let mut files = DEPENDENCY_FILES.iter().filter(|name| chart.join(name).is_file());
        files.try_for_each(|name| fs::write(copy.join(name), fs::read(chart.join(name))?))
    };
    prepare().doing(format_args!("copy the list of dependencies of {}", chart.display()))?;

    let mut command = helm.command();
    command
        .args(["dependency", "build"])
        .args(repositories.flags(helm, declared).await?)
        .arg(&copy);
    let captured = run_captured(&mut command, BUILD_LIMIT).await?;
    match require_tool_success(&command, &captured) {
        Ok(()) => {}
        Err(fault) if fault.kind == FaultKind::Exited => {
            let (printed, errors) =
                (String::from_utf8_lossy(&captured.stdout), String::from_utf8_lossy(&captured.stderr));
            // helm tells of a repository that does not answer only among its progress.
            let unreachable =
                printed.split_once("...Unable to get an update").and_then(|(_, rest)| rest.lines().nth(1));
            let cause = unreachable.map_or_else(|| error_of(&errors), |line| line.trim().to_owned());
            let cause = cause.replace(&*scratch.path().to_string_lossy(), "");
            let hint = cause
                .contains("no repository definition")
                .then(|| "give its URL under `chartRepositories` in matrix.yaml".into());
            return Ok(Err(Problem { message: format!("helm cannot build its dependencies: {cause}"), hint }));
        }
        Err(fault) => return Err(fault),
    }
    let mut archives = ChartFile::subcharts(&copy);
    archives
        .retain(|(path, file)| path.is_file() && declared.iter().any(|one| one.is_remote() && one.name == file.name));
    keep(archives.iter().map(|(path, _)| &**path), dir)
        .doing(format_args!("write {}", dir.display()))
        .map(Ok)
}

/// All that helm reads in that file. A new version of the chart itself needs no new download.
fn about_dependencies(file: &Path) -> Option<[String; 3]> {
    let content: Value = Document::read(file).ok()?.parse_all_leniently().ok()?.into_iter().next()?;
    Some(["apiVersion", "dependencies", "digest"].map(|key| content[key].to_string()))
}

/// `dir` appears whole or not at all.
fn keep<'p>(mut archives: impl Iterator<Item = &'p Path>, dir: &Path) -> io::Result<()> {
    let parent = dir.parent().unwrap_or(dir);
    fs::create_dir_all(parent)?;
    let fresh = tempfile::tempdir_in(parent)?;
    archives.try_for_each(|path| fs::copy(path, fresh.path().join(path.file_name().unwrap_or_default())).map(drop))?;
    // Another run may have got there first, and be reading the same releases.
    let names = |dir| {
        Vec::from_iter(
            dir_entries(dir)
                .unwrap_or_default()
                .into_iter()
                .map(|path| path.file_name().map(ToOwned::to_owned)),
        )
    };
    if names(dir) != names(fresh.path()) {
        let _ = fs::remove_dir_all(dir);
    }
    fs::rename(fresh.path(), dir).or_else(|cause| if dir.is_dir() { Ok(()) } else { Err(cause) })
}

/// The dependencies that are on disk, each with the path where helm looks for it. helm needs only its name and version.
fn stand_ins(chart: &Path, declared: &[ChartDependency]) -> Vec<(PathBuf, ChartFile)> {
    let path = |one: &ChartDependency| match one.origin() {
        Origin::Vendored => Some(normalized(&chart.join("charts").join(&one.name))),
        _ => local_path(chart, one),
    };
    let paths = declared.iter().filter_map(path).filter(|path| path.join(CHART_FILE).is_file());
    paths.map(|path| (path.clone(), ChartFile::of(&path))).collect()
}

pub(super) fn local_path(chart: &Path, dependency: &ChartDependency) -> Option<PathBuf> {
    if let Origin::Local(path) = dependency.origin() { Some(normalized(&chart.join(path))) } else { None }
}

/// The absolute path with each `..` resolved by name, as Go does.
fn normalized(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_default().components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            _ => whole.push(part),
        }
    }
    whole
}

fn is_exact(dependency: &ChartDependency) -> bool {
    dependency
        .version
        .as_ref()
        .is_some_and(|version| regex_is_match!(r"^=?v?\d+\.\d+\.\d+([-+][\w.+-]*)?$", version))
}
