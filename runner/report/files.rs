//! The files that a run leaves in `--out`, and the reading of `results.json` back.

use std::{
    fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde::Deserialize;

use super::{badge, html, junit, markdown};
use crate::{
    compare::Comparison,
    host::write_together,
    input::{Document, InputError, Position},
    model::{Fault, FaultContext, Problem},
    results::{FORMAT, Results, merge},
};

const RESULTS: &str = "results.json";
const JUNIT: &str = "junit.xml";

/// What the files are made from.
pub(super) struct ReportInput<'a> {
    pub results: &'a Results,
    pub comparison: Option<&'a Comparison<'a>>,
    /// Where the files go.
    pub dir: &'a Path,
}

pub(super) struct ReportFile {
    pub name: &'static str,
    /// Tells our file from another of that name.
    is_ours: fn(&[u8]) -> bool,
    render: fn(&ReportInput<'_>) -> Result<String, Fault>,
}

pub(super) const FILES: [ReportFile; 5] = [
    ReportFile { name: RESULTS, is_ours: |bytes| serde_json::from_slice::<Results>(bytes).is_ok(), render: json },
    ReportFile { name: JUNIT, is_ours: junit::is_ours, render: |report| junit::render(report.results) },
    ReportFile {
        name: "compatibility.md",
        is_ours: |bytes| has(bytes, "Tested by kubematrix"),
        render: |report| Ok(markdown::render(report.results)),
    },
    ReportFile { name: "index.html", is_ours: |bytes| has(bytes, "Made by kubematrix"), render: html::render },
    ReportFile {
        name: "badge.svg",
        is_ours: |bytes| has(bytes, "aria-label=\"kubernetes: "),
        render: |report| Ok(badge::render(report.results)),
    },
];

fn json(report: &ReportInput<'_>) -> Result<String, Fault> {
    Ok(serde_json::to_string_pretty(report.results).doing("write results.json")? + "\n")
}

fn has(bytes: &[u8], mark: &str) -> bool {
    memchr::memmem::find(bytes, mark.as_bytes()).is_some()
}

/// Refuses a directory in which a report would replace a file that is not ours.
pub fn check_dir(dir: &Path) -> Result<(), Box<InputError>> {
    for ReportFile { name, is_ours, .. } in FILES {
        let Ok(bytes) = fs::read(dir.join(name)) else { continue };
        // Our junit.xml never comes alone.
        let is_ours = is_ours(&bytes) && (name != JUNIT || dir.join(RESULTS).exists());
        if !is_ours && !bytes.is_empty() {
            let problem = Problem::new("a report would replace this file, which kubematrix did not write");
            return Err(InputError::about(dir.join(name).display(), problem.hint("move it, or choose another --out")));
        }
    }
    Ok(())
}

/// Writes every report into `dir`, or none. A user's command may have put a file of its own there during the run.
pub fn write_all(results: &Results, comparison: Option<&Comparison<'_>>, dir: &Path) -> Result<(), Fault> {
    fs::create_dir_all(dir).doing(format_args!("create {}", dir.display()))?;
    check_dir(dir).map_err(|error| Fault::io(error.message).remedy("choose another --out"))?;
    let report = ReportInput { results, comparison, dir };
    let contents = FILES.iter().map(|file| (file.render)(&report)).collect::<Result<Vec<_>, _>>()?;
    let paths = FILES.map(|file| dir.join(file.name));
    write_together(paths.into_iter().zip(contents.iter().map(String::as_bytes)))
}

/// Each path is a results.json, a directory with one, or a directory of such directories.
pub fn read_results(paths: &[PathBuf]) -> Result<Results, Box<InputError>> {
    let mut results = merge(read_parts(paths)?)?;
    results.migrate();
    Ok(results)
}

/// The results at `paths` as they are stored, each with the name of its file.
pub fn read_parts(paths: &[PathBuf]) -> Result<Vec<(String, Results)>, Box<InputError>> {
    let mut parts = Vec::new();
    for path in paths {
        let files = files_in(path);
        if files.is_empty() {
            return Err(InputError::about(path.display(), Problem::new("there is no results.json here")));
        }
        for file in files {
            parts.push((file.display().to_string(), read(&file)?));
        }
    }
    Ok(parts)
}

pub fn has_results(path: &Path) -> bool {
    path.exists() && !files_in(path).is_empty()
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    let inside = |dir: &Path| Some(dir.join(RESULTS)).filter(|file| file.is_file());
    match inside(path) {
        None if path.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.filter_map(|entry| inside(&entry.path())).sorted().collect()
        }
        own => vec![own.unwrap_or_else(|| path.to_owned())],
    }
}

fn read(path: &Path) -> Result<Results, Box<InputError>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let bytes = fs::read(path).map_err(|cause| InputError::unreadable(path, &cause))?;
    let document = Document::from_bytes(path.display().to_string(), &bytes)?;
    let refuse = |cause: serde_json::Error| {
        let text = cause.to_string();
        let reason = text.split(" at line ").next().unwrap_or_default();
        let problem = Problem::new(format!("this is not a results.json: {reason}"));
        document.error(Position { line: cause.line(), column: cause.column() }, problem)
    };
    match serde_json::from_str::<Header>(document.text()).map_err(refuse)?.format {
        FORMAT => serde_json::from_str(document.text()).map_err(refuse),
        other => {
            let problem = Problem::new(format!("this is format {other}, and this kubematrix reads format {FORMAT}"));
            Err(InputError::about(path.display(), problem.hint("upgrade kubematrix")))
        }
    }
}
