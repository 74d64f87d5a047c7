//! The `checks` for a project's charts, which follow chart-testing's configuration where there is one.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};
use walkdir::WalkDir;

use super::{FOREIGN_DIRS, list, scalar, shown};
use crate::{
    input::{CHART_FILE, ChartFile, Document, InputError, data_files, dir_entries},
    model::OneOrMany,
};

/// In order of preference. A project may have one file for linting and one for installing.
const CONFIG_NAMES: [&str; 5] = ["ct-install", "ct", ".ct", "chart-testing", "ct-lint"];
const CONFIG_DEPTH: usize = 3;
/// chart-testing's keys that change an install, each with what does the same here.
const OTHER_KEYS: [(&str, &str); 4] = [
    ("helm-extra-set-args", "`set` or `values`"),
    ("namespace", "`namespace`"),
    ("upgrade", "`fromLastTag` or `from`"),
    ("helm-repo-extra-args", "`helm repo add`, whose credentials are used"),
];

#[derive(Default)]
pub(super) struct Charts {
    /// Each a chart or a directory of charts, from the project's directory, with the patterns for what to leave out.
    entries: Vec<(PathBuf, Vec<String>)>,
    repositories: BTreeMap<String, String>,
    pub found: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ChartTesting {
    chart_dirs: Option<OneOrMany<String>>,
    charts: Option<OneOrMany<String>>,
    excluded_charts: Option<OneOrMany<String>>,
    exclude_deprecated: bool,
    chart_repos: Option<OneOrMany<String>>,
}

impl Charts {
    /// `files` are the project's own, below `root`.
    pub fn of(root: &Path, files: &[PathBuf]) -> Result<Self, Box<InputError>> {
        let files = Vec::from_iter(files.iter().filter_map(|file| file.strip_prefix(root).ok()));
        let mut charts = match find_config(root) {
            Some(config) => Self::from_config(root, &config)?,
            None => Self::default(),
        };
        if charts.entries.is_empty() {
            charts.entries = directories(&files)
                .into_iter()
                .map(|dir| (dir.to_owned(), foreign_dirs(&root.join(dir))))
                .collect();
        }
        let describe = |(path, _): &(PathBuf, _)| {
            format!("{} in {}", if is_chart(&root.join(path)) { "a chart" } else { "charts" }, shown(path))
        };
        charts.found.extend(charts.entries.iter().map(describe));
        Ok(charts)
    }

    fn from_config(root: &Path, path: &Path) -> Result<Self, Box<InputError>> {
        let (document, name) = (Document::read(path)?, shown(path.strip_prefix(root).unwrap_or(path)));
        let config: ChartTesting = document.parse()?.unwrap_or_default();
        let mut charts = Self { found: vec![format!("chart-testing's configuration in {name}")], ..Self::default() };
        let keys: BTreeMap<String, IgnoredAny> = document.parse()?.unwrap_or_default();
        let unread = OTHER_KEYS.iter().filter(|(key, _)| keys.contains_key(*key));
        charts
            .warnings
            .extend(unread.map(|(key, ours)| format!("{name}: `{key}` was not taken over; see {ours}")));
        let repositories = items(config.chart_repos);
        let repositories = repositories.iter().filter_map(|entry| entry.split_once('='));
        charts.repositories = repositories.map(|(name, url)| (name.to_owned(), url.to_owned())).collect();

        let excluded = items(config.excluded_charts);
        let is_excluded = |chart: &PathBuf| {
            excluded.iter().any(|name| chart.ends_with(name))
                || (config.exclude_deprecated && ChartFile::of(chart).deprecated)
        };
        let lists = [items(config.charts), items(config.chart_dirs), vec!["charts".to_owned()]];
        for listed in lists.into_iter().find(|paths| !paths.is_empty()).unwrap_or_default() {
            let (path, dir) =
                (PathBuf::from(listed.trim_start_matches("./").trim_end_matches('/')), root.join(&listed));
            let inside = dir_entries(&dir)
                .unwrap_or_default()
                .into_iter()
                .filter(|one| is_chart(one))
                .collect_vec();
            if is_chart(&dir) {
                charts.entries.push((path, Vec::new()));
            } else if inside.is_empty() {
                charts.warnings.push(format!("{name}: there is no chart in {listed}"));
            } else {
                // chart-testing looks no deeper than a directory's own entries.
                let deeper = chart_files(&dir).into_iter().filter_map(|file| Some(dir.join(file.iter().next()?)));
                let left_out = deeper.dedup().filter(|one| !is_chart(one) || is_excluded(one));
                let pattern =
                    |one: PathBuf| glob::Pattern::escape(&shown(&path.join(one.file_name().unwrap_or_default())));
                charts.entries.push((path.clone(), left_out.map(pattern).collect()));
            }
        }
        Ok(charts)
    }

    /// The lines for `matrix.yaml`, if there is any chart.
    pub fn section(&self) -> Option<String> {
        let mut text = String::new();
        if !self.repositories.is_empty() {
            text += "# For dependencies that name their repository as @NAME.\nchartRepositories:\n";
            text.extend(
                self.repositories
                    .iter()
                    .map(|(name, url)| format!("  {}: {}\n", scalar(name), scalar(url))),
            );
        }
        text +=
            "# For `kubematrix check`: each chart with each of its ci/*-values.yaml, or else with its own values.\n";
        text += "# Add `lifecycle: true` and `fromLastTag: true` to try what comes after the install.\nchecks:\n";
        for (path, exclude) in &self.entries {
            text += &format!("  - path: {}\n    eachValues: only\n", scalar(&shown(path)));
            text.extend((!exclude.is_empty()).then(|| format!("    exclude: {}\n", list(exclude))));
        }
        (!self.entries.is_empty()).then_some(text)
    }
}

fn find_config(root: &Path) -> Option<PathBuf> {
    let is_searched = |entry: &walkdir::DirEntry| {
        let is_foreign = FOREIGN_DIRS.iter().chain(&[".git"]).any(|name| entry.file_name() == *name);
        entry.depth() == 0 || !(is_foreign || is_chart(entry.path()))
    };
    let entries = WalkDir::new(root).max_depth(CONFIG_DEPTH).into_iter().filter_entry(is_searched).flatten();
    let ranked = entries.filter_map(|entry| {
        let name = entry.file_name().to_str()?;
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"))?;
        let is_workflow = entry.path().parent()?.ends_with("workflows");
        let rank = CONFIG_NAMES.iter().position(|known| *known == stem).filter(|_| !is_workflow)?;
        Some((rank, entry.depth(), entry.into_path()))
    });
    ranked.min().map(|(.., path)| path)
}

/// chart-testing takes a list, or one text with commas.
fn items(setting: Option<OneOrMany<String>>) -> Vec<String> {
    let texts = setting.unwrap_or_default().0;
    texts
        .iter()
        .flat_map(|text| text.split(','))
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The directory around each chart, so that a new chart is checked too. A lone chart among other files stands for itself.
fn directories<'a>(files: &[&'a Path]) -> Vec<&'a Path> {
    let charts = outermost(
        files
            .iter()
            .filter(|file| file.ends_with(CHART_FILE))
            .filter_map(|file| file.parent())
            .collect(),
    );
    let around = |chart: &&'a Path| {
        let dir = chart.parent().unwrap_or(chart);
        let has_sibling = charts.iter().any(|other| other != chart && other.parent() == Some(dir));
        let is_alone =
            dir != Path::new("") && files.iter().all(|file| file.starts_with(chart) || !file.starts_with(dir));
        if has_sibling || is_alone || dir.ends_with("charts") { dir } else { *chart }
    };
    outermost(charts.iter().map(around).unique().collect())
}

fn outermost(dirs: Vec<&Path>) -> Vec<&Path> {
    dirs.iter()
        .copied()
        .filter(|dir| !dirs.iter().any(|other| other != dir && dir.starts_with(other)))
        .collect()
}

/// The names of the directories below `dir` whose charts are not the project's.
fn foreign_dirs(dir: &Path) -> Vec<String> {
    let files = if is_chart(dir) { Vec::new() } else { chart_files(dir) };
    let has_chart = |name: &&str| files.iter().any(|file| file.iter().any(|part| part == *name));
    FOREIGN_DIRS.into_iter().filter(has_chart).map(str::to_owned).collect()
}

/// Relative to `dir`.
fn chart_files(dir: &Path) -> Vec<PathBuf> {
    let files = data_files(dir).unwrap_or_default().into_iter().filter(|file| file.ends_with(CHART_FILE));
    files.filter_map(|file| Some(file.strip_prefix(dir).ok()?.to_owned())).collect()
}

fn is_chart(dir: &Path) -> bool {
    dir.join(CHART_FILE).is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charts_are_listed_by_their_directory_unless_one_is_alone_among_other_files() {
        let table = [
            ("Chart.yaml charts/sub/Chart.yaml", vec![""]),
            ("app/Chart.yaml", vec!["app"]),
            ("a/Chart.yaml b/Chart.yaml more/c/Chart.yaml", vec![""]),
            ("charts/a/Chart.yaml charts/index.yaml", vec!["charts"]),
            ("helm/a/Chart.yaml helm/a/charts/b/Chart.yaml", vec!["helm"]),
            (
                "deploy/chart/Chart.yaml deploy/crds.yaml x/a/Chart.yaml x/b/Chart.yaml x/c.yaml",
                vec!["deploy/chart", "x"],
            ),
        ];
        for (files, expected) in table {
            let found = directories(&files.split(' ').map(Path::new).collect_vec());
            assert_eq!(found, expected.into_iter().map(Path::new).collect_vec(), "{files}");
        }
    }
}
