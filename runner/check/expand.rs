//! From an entry to its runs: one for each chart of a directory, and for each of a chart's CI values files.

use std::path::{Path, PathBuf};

use super::{CheckEntry, previous::Previous};
use crate::{
    input::{CHART_FILE, Document, FileSelection, InputError, Manifest, charts_below, data_files_where, dir_entries},
    install::{Loader, Source},
};

pub(super) const STDIN: &str = "stdin";
const CI_VALUES_DIR: &str = "ci";

/// What becomes one part of the table.
pub(super) struct Variant {
    pub name: String,
    pub entry: CheckEntry,
    /// Relative to the chart.
    pub ci_values: Option<PathBuf>,
    /// It has the chart's own values, and other runs have CI values.
    pub has_variants: bool,
    /// It was found in a directory, so an earlier release may not have it.
    pub was_found: bool,
}

impl Variant {
    /// Its input as it is at `path`. An earlier release has its own CI values, if it has the file.
    pub fn source(&self, path: &Path) -> Source {
        let mut source = Source { path: path.to_owned(), ..self.entry.source() };
        if let Some(file) = &self.ci_values {
            let own = Some(path.join(file)).filter(|own| own.is_file());
            source.values.0.insert(0, own.unwrap_or_else(|| self.entry.path.join(file)));
        }
        source
    }
}

pub(super) fn runs_of(
    entry: &CheckEntry,
    loader: &Loader<'_, '_>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Variant>, Box<InputError>> {
    let source = entry.source();
    let selection = loader.selection(&source);
    if selection.excludes(&entry.path) {
        return Ok(Vec::new());
    }
    let name = name_of(entry);
    let charts = charts_below(&entry.path, selection)?;
    if charts.is_empty() {
        return with_variants(
            Variant { name, entry: entry.clone(), ci_values: None, has_variants: false, was_found: false },
            selection,
        );
    }
    warnings.extend(unchecked_manifests(&entry.path, selection)?);
    let mut runs = Vec::new();
    for path in charts {
        let inner = path.strip_prefix(&entry.path).unwrap_or(&path).to_owned();
        let from = entry
            .from
            .clone()
            .map(|from| if let Previous::Path(old) = from { Previous::Path(old.join(&inner)) } else { from });
        let name = Path::new(&name).join(&inner).display().to_string();
        let entry = CheckEntry { path, from, ..entry.clone() };
        let run = Variant {
            name: name.trim_start_matches("./").to_owned(),
            entry,
            ci_values: None,
            has_variants: false,
            was_found: true,
        };
        runs.extend(with_variants(run, selection)?);
    }
    Ok(runs)
}

pub(super) fn name_of(entry: &CheckEntry) -> String {
    let by_path = || if entry.path == Path::new("-") { STDIN.to_owned() } else { entry.path.display().to_string() };
    entry.name.clone().unwrap_or_else(by_path)
}

fn with_variants(base: Variant, selection: FileSelection<'_>) -> Result<Vec<Variant>, Box<InputError>> {
    let chart = &base.entry.path;
    let dir = chart.join(CI_VALUES_DIR);
    let mut files = match base.entry.each_values && chart.join(CHART_FILE).is_file() && dir.is_dir() {
        true => dir_entries(&dir)?,
        false => Vec::new(),
    };
    files.retain(|file| file.to_string_lossy().ends_with("-values.yaml") && !selection.excludes(file));
    let variant = |file: &PathBuf| {
        let relative = Path::new(CI_VALUES_DIR).join(file.file_name().unwrap_or_default());
        let name = format!("{} ({})", base.name, relative.display());
        Variant { name, entry: base.entry.clone(), ci_values: Some(relative), ..base }
    };
    let mut runs: Vec<Variant> = files.iter().map(variant).collect();
    runs.insert(0, Variant { has_variants: !runs.is_empty(), ..base });
    Ok(runs)
}

/// A warning, if a directory of charts also has manifests.
fn unchecked_manifests(dir: &Path, selection: FileSelection<'_>) -> Result<Option<String>, Box<InputError>> {
    let is_selected = selection.below(dir);
    let files = data_files_where(dir, |path| is_selected(path) && !path.join(CHART_FILE).is_file())?;
    let has_objects = |file: &&PathBuf| {
        Document::read(file)
            .and_then(|document| Manifest::all_as_applied(&document))
            .is_ok_and(|all| !all.is_empty())
    };
    Ok(files.iter().find(has_objects).map(|file| {
        format!(
            "{}: only its charts are checked; name manifests such as {} as inputs of their own",
            dir.display(),
            file.display()
        )
    }))
}
