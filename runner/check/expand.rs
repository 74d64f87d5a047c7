//! From an entry to its variants: one for each chart of a directory, and for each of a chart's CI values files.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{CheckEntry, previous::Previous};
use crate::{
    input::{
        CHART_FILE, ChartFile, Document, FileSelection, InputError, Layout, Manifest, OwnFiles, charts_below,
        data_files_where, dir_entries,
    },
    install::Source,
    model::{Problem, from_text},
};

pub(super) const STDIN: &str = "stdin";
const CI_VALUES_DIR: &str = "ci";

/// What a chart's CI values files do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum EachValues {
    #[default]
    No,
    /// Each gives a run, beside that with the chart's defaults.
    Also,
    /// As in chart-testing, the defaults are tried only if there are no such files.
    Only,
}

impl FromStr for EachValues {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match &*text.to_lowercase() {
            "false" | "no" | "n" | "off" => Ok(Self::No),
            "true" | "yes" | "y" | "on" => Ok(Self::Also),
            "only" => Ok(Self::Only),
            _ => Err(Problem::new(format!("`{text}` is not `true`, `false` or `only`"))),
        }
    }
}

from_text!(EachValues, {"enum": [true, false, "only"]});

/// One input with one set of values, which becomes one part of the table.
#[derive(Default)]
pub(super) struct Variant {
    pub name: String,
    pub entry: CheckEntry,
    /// A values file, relative to the chart.
    pub ci_values: Option<PathBuf>,
    /// This variant has the chart's default values, and others have CI values.
    pub has_ci_values: bool,
    /// The chart was found in a directory, so an earlier release may not have it.
    pub is_from_directory: bool,
}

impl Variant {
    /// A path that does not exist may have been meant as a chart.
    pub fn may_be_chart(&self) -> bool {
        Layout::of(&self.entry.path).0 == Layout::Chart || !self.entry.path.exists() && self.name != STDIN
    }

    /// The variant's input as it is at `path`. An earlier release has its own CI values, if it has the file.
    pub fn source(&self, path: &Path) -> Source {
        let mut source = Source { path: path.to_owned(), ..self.entry.source() };
        if let Some(file) = &self.ci_values {
            let own = Some(path.join(file)).filter(|own| own.is_file());
            source.values.0.insert(0, own.unwrap_or_else(|| self.entry.path.join(file)));
        }
        source
    }
}

pub(super) fn variants_of(
    entry: &CheckEntry,
    own: &OwnFiles,
    warnings: &mut Vec<String>,
) -> Result<Vec<Variant>, Box<InputError>> {
    let selection = FileSelection { exclude: &entry.exclude.0, own };
    if selection.excludes(&entry.path) {
        return Ok(Vec::new());
    }
    let name = name_of(entry);
    let charts = charts_below(&entry.path, selection)?;
    if charts.is_empty() {
        return with_ci_values(Variant { name, entry: entry.clone(), ..Variant::default() }, selection);
    }
    warnings.extend(unchecked_manifests(&entry.path, selection)?);
    let mut variants = Vec::new();
    for path in charts {
        let inner = path.strip_prefix(&entry.path).unwrap_or(&path).to_owned();
        let name = Path::new(&name).join(&inner).display().to_string().trim_start_matches("./").to_owned();
        let mut entry = CheckEntry { path, ..entry.clone() };
        if let Some(Previous::Path(old)) = &mut entry.from {
            old.push(&inner);
        }
        let variant = Variant { name, entry, is_from_directory: true, ..Variant::default() };
        variants.extend(with_ci_values(variant, selection)?);
    }
    Ok(variants)
}

pub(super) fn name_of(entry: &CheckEntry) -> String {
    let by_path = || if entry.path == Path::new("-") { STDIN.to_owned() } else { entry.path.display().to_string() };
    // `.` says nothing to a reader.
    let chart = entry.path.file_name().is_none().then(|| ChartFile::of(&entry.path));
    entry
        .name
        .clone()
        .or(chart.map(|chart| chart.name).filter(|name| !name.is_empty()))
        .unwrap_or_else(by_path)
}

fn with_ci_values(base: Variant, selection: FileSelection<'_>) -> Result<Vec<Variant>, Box<InputError>> {
    let chart = &base.entry.path;
    let dir = chart.join(CI_VALUES_DIR);
    let is_wanted = base.entry.each_values != EachValues::No && chart.join(CHART_FILE).is_file() && dir.is_dir();
    let mut files = if is_wanted { dir_entries(&dir)? } else { Vec::new() };
    files.retain(|file| file.to_string_lossy().ends_with("-values.yaml") && !selection.excludes(file));
    let variant = |file: &PathBuf| {
        let relative = Path::new(CI_VALUES_DIR).join(file.file_name().unwrap_or_default());
        let name = format!("{} ({})", base.name, relative.display());
        Variant { name, entry: base.entry.clone(), ci_values: Some(relative), ..base }
    };
    let mut variants: Vec<Variant> = files.iter().map(variant).collect();
    if variants.is_empty() || base.entry.each_values != EachValues::Only {
        variants.insert(0, Variant { has_ci_values: !variants.is_empty(), ..base });
    }
    Ok(variants)
}

/// A warning, if a directory of charts also has manifests.
fn unchecked_manifests(dir: &Path, selection: FileSelection<'_>) -> Result<Option<String>, Box<InputError>> {
    let is_selected = selection.below(dir);
    let files = data_files_where(dir, |path| is_selected(path) && !path.join(CHART_FILE).is_file())?;
    let objects = |file: &Path| Manifest::all_as_applied(&Document::read(file)?);
    let first = files.iter().find(|file| objects(file).is_ok_and(|all| !all.is_empty()));
    Ok(first.map(|file| {
        let (dir, file) = (dir.display(), file.display());
        format!("{dir}: only its charts are checked; name manifests such as {file} as inputs of their own")
    }))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_directory_gives_a_variant_for_each_chart_and_each_ci_values_file() {
        let dir = tempfile::tempdir().unwrap();
        let files = "a/Chart.yaml a/ci/x-values.yaml a/ci/notes.yaml a/charts/sub/Chart.yaml b/Chart.yaml c/Chart.yaml pod.yaml";
        for file in files.split(' ').map(|file| dir.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "{apiVersion: v1, kind: Pod, metadata: {name: a}}").unwrap();
        }
        let yaml = format!("{{path: {:?}, name: all, from: old, eachValues: true, exclude: c}}", dir.path());
        let entry: CheckEntry = Document::new("entry", &yaml).parse().unwrap().unwrap();
        let mut warnings = Vec::new();
        let variants = variants_of(&entry, &OwnFiles::default(), &mut warnings).unwrap();
        let summary =
            |one: &Variant| format!("{} {} {}", one.name, one.entry.from.as_ref().unwrap(), one.has_ci_values);
        let expected = ["all/a old/a true", "all/a (ci/x-values.yaml) old/a false", "all/b old/b false"];
        assert_eq!(Vec::from_iter(variants.iter().map(summary)), expected);
        // An earlier release that lacks the CI values file gets the new one.
        assert_eq!(variants[1].source(&dir.path().join("b")).values.0, [dir.path().join("a/ci/x-values.yaml")]);
        assert!(matches!(&warnings[..], [only] if only.contains("pod.yaml")), "{warnings:?}");

        let only =
            variants_of(&CheckEntry { each_values: EachValues::Only, ..entry }, &OwnFiles::default(), &mut warnings);
        assert_eq!(Vec::from_iter(only.unwrap().iter().map(summary)), expected[1..]);
    }
}
