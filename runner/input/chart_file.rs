//! What a chart says about itself. helm reports whatever is wrong with that, so what cannot be read counts as absent.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde::Deserialize;

use super::{CHART_FILE, Document, dir_entries};

/// The `requirements` files are those of `apiVersion: v1`.
const LOCK_FILES: [&str; 2] = ["Chart.lock", "requirements.lock"];
const REQUIREMENTS_FILE: &str = "requirements.yaml";
/// All that `helm dependency build` reads of a chart.
pub const DEPENDENCY_FILES: [&str; 4] = [CHART_FILE, REQUIREMENTS_FILE, LOCK_FILES[0], LOCK_FILES[1]];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChartFile {
    pub name: String,
    pub version: String,
    pub deprecated: bool,
    pub dependencies: Vec<ChartDependency>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct ChartDependency {
    pub name: String,
    pub version: Option<String>,
    pub repository: Option<String>,
}

/// Where a dependency comes from.
pub enum Origin<'a> {
    /// It must be in `charts/`.
    Vendored,
    /// A directory, relative to the chart.
    Local(&'a Path),
    /// A repository's URL or alias.
    Remote(&'a str),
}

impl ChartFile {
    /// Of a chart's directory or archive.
    pub fn of(chart: &Path) -> Self {
        if !chart.is_dir() {
            return Self::in_archive(chart).unwrap_or_default();
        }
        let mut own = Self::read(&chart.join(CHART_FILE)).unwrap_or_default();
        own.dependencies =
            Self::read(&chart.join(REQUIREMENTS_FILE)).map_or(own.dependencies, |file| file.dependencies);
        own
    }

    /// The dependencies as the chart's lock has them, if it has one.
    pub fn locked(chart: &Path) -> Option<Vec<ChartDependency>> {
        LOCK_FILES.iter().find_map(|name| Some(Self::read(&chart.join(name))?.dependencies))
    }

    /// Each entry of the chart's `charts/`.
    pub fn subcharts(chart: &Path) -> Vec<(PathBuf, Self)> {
        let entries = dir_entries(&chart.join("charts")).unwrap_or_default();
        entries.into_iter().map(|path| (path.clone(), Self::of(&path))).collect()
    }

    fn read(path: &Path) -> Option<Self> {
        Document::read(path).ok()?.parse_all_leniently().ok()?.into_iter().next()
    }

    fn in_archive(path: &Path) -> Option<Self> {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(path).ok()?));
        let is_own = |path: &Path| path.ends_with(CHART_FILE) && path.iter().count() == 2;
        let mut entries = archive.entries().ok()?.map_while(Result::ok);
        let entry = entries.find(|entry| entry.path().is_ok_and(|path| is_own(&path)))?;
        let document = Document::from_bytes(String::new(), &Document::read_limited(entry).ok()?).ok()?;
        document.parse_all_leniently().ok()?.into_iter().next()
    }
}

impl ChartDependency {
    pub fn origin(&self) -> Origin<'_> {
        match self.repository.as_deref().unwrap_or_default() {
            "" => Origin::Vendored,
            url => url
                .strip_prefix("file://")
                .map_or(Origin::Remote(url), |path| Origin::Local(path.as_ref())),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.origin(), Origin::Remote(_))
    }
}
