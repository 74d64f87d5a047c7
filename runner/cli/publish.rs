//! What becomes of results, whether they are fresh or saved: the reports, the closing words and the exit code.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use super::{
    exit::{Exit, Outcome},
    say, tell,
};
use crate::{
    config::{
        InputError, Problem,
        yaml::{Document, Position},
    },
    fault::{Doing, Fault},
    report::{self, github, history},
    results::{Comparison, FORMAT, Results, Status, Tally, merge},
};

#[derive(clap::Args)]
pub(super) struct PublishFlags {
    /// An earlier results.json, or its folder: list regressions, fixes and new versions against it
    #[arg(long, value_name = "RESULTS")]
    baseline: Option<PathBuf>,
    /// What makes the exit code 1
    #[arg(long, value_enum, value_name = "WHAT", default_value_t = FailOn::Failures, requires_if("regressions", "baseline"))]
    fail_on: FailOn,
    /// For GitHub Actions: annotate failing steps, and write a step summary
    #[arg(long)]
    github: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// Any cell that is not as expected
    Failures,
    /// Only a cell that worked in the baseline, and does not now
    Regressions,
    /// Nothing in the results, not even an error
    Never,
}

pub(super) struct Publisher<'a> {
    flags: &'a PublishFlags,
    baseline: Option<Results>,
}

impl PublishFlags {
    /// Reads the baseline at once: the run may be about to replace it.
    pub fn open(&self) -> Outcome<Publisher<'_>> {
        Ok(Publisher {
            flags: self,
            baseline: self.baseline.as_ref().map(|path| read_all(std::slice::from_ref(path))).transpose()?,
        })
    }
}

impl Publisher<'_> {
    pub fn show(&self, results: &Results, took: Option<Duration>) -> Tally {
        let tally = Tally::of(&results.results);
        let took = took.map(|took| format!(" in {:.1} s", took.as_secs_f64())).unwrap_or_default();
        tell(format_args!("\n{}\n{tally}{took}", report::closing(results)));
        tally
    }

    pub fn publish(&self, results: &Results, out: &Path, took: Option<Duration>) -> Outcome {
        let written = fs::create_dir_all(out)
            .doing(format_args!("create {}", out.display()))
            .and_then(|()| report::write_all(results, out));
        let tally = self.show(results, took);
        if written.is_ok() {
            tell(format_args!("reports in {}: {}", out.display(), report::FILES.join(", ")));
        }
        let comparison = self.baseline.as_ref().map(|baseline| Comparison::of(results, baseline));
        for (heading, lines) in comparison.as_ref().map(history::changes).unwrap_or_default() {
            tell(format_args!("against the baseline: {heading}"));
            lines.iter().for_each(|line| tell(format_args!("  - {line}")));
        }
        report::verdicts(results).iter().for_each(tell);
        if self.flags.github {
            to_github(results, comparison.as_ref())?;
        }
        written?;
        let regressed = comparison.is_some_and(|comparison| !comparison.regressions.is_empty());
        Ok(match (self.flags.fail_on, Exit::of(&tally)) {
            (FailOn::Never, _) => Exit::Success,
            (FailOn::Regressions, _) if regressed && !tally.has(Status::Error) => Exit::TestsFailed,
            (FailOn::Regressions, Exit::TestsFailed) => Exit::Success,
            // Whether anything ran at all is for the merge to say.
            (_, Exit::NothingRan) if results.shard.is_some() => Exit::Success,
            (_, exit) => exit,
        })
    }
}

fn to_github(results: &Results, comparison: Option<&Comparison<'_>>) -> Result<(), Fault> {
    let top = env::var_os("GITHUB_WORKSPACE").and_then(|top| Path::new(&top).canonicalize().ok());
    let base = top.and_then(|top| Some(env::current_dir().ok()?.strip_prefix(top).ok()?.to_owned()));
    github::annotations(results, &base.unwrap_or_default()).iter().for_each(say);
    let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(github::summary(results, comparison).as_bytes()))
        .doing("write the step summary")
}

/// Each path is a results.json, a folder with one, or a folder of such folders.
pub(super) fn read_all(paths: &[PathBuf]) -> Outcome<Results> {
    let mut parts = Vec::new();
    for path in paths {
        let inside = |folder: &Path| Some(folder.join(report::FILES[0])).filter(|file| file.is_file());
        let mut files: Vec<PathBuf> = match inside(path) {
            None if path.is_dir() => {
                fs::read_dir(path).into_iter().flatten().flatten().filter_map(|entry| inside(&entry.path())).collect()
            }
            own => vec![own.unwrap_or_else(|| path.clone())],
        };
        if files.is_empty() {
            return Err(InputError::about(path.display(), Problem::new("there is no results.json here")).into());
        }
        files.sort();
        for file in files {
            parts.push((file.display().to_string(), read(&file)?));
        }
    }
    Ok(merge(parts)?)
}

fn read(path: &Path) -> Result<Results, Box<InputError>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let bytes = fs::read(path).map_err(|cause| InputError::unreadable(path, &cause))?;
    let document = Document::from_bytes(path.display().to_string(), &bytes)?;
    let refuse = |cause: serde_json::Error| {
        let said = cause.to_string();
        let problem =
            Problem::new(format!("this is not a results.json: {}", said.split(" at line ").next().unwrap_or_default()));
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
