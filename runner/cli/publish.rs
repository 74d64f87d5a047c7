//! The flags that say where results go and what fails a run.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Exit, exit::CliResult};
use crate::{
    compare::Comparison,
    judge::Rule,
    report::{Detail, Publication, print_warning, read_results},
    results::{Concern, Results, Status, Tally},
};

#[derive(clap::Args)]
pub(super) struct PublishFlags {
    /// An earlier results.json, or its directory: list regressions, fixes and new versions against it
    #[arg(long, value_name = "RESULTS", value_parser = super::out::results_path())]
    baseline: Option<PathBuf>,
    /// What makes the exit code 1
    #[arg(long, value_enum, value_name = "WHAT", default_value_t = FailOn::Failures, requires_if("regressions", "baseline"))]
    fail_on: FailOn,
    /// Add a row that fails where a command or process made such an API call
    #[arg(long, value_enum, value_name = "KINDS", value_delimiter = ',')]
    pub deny: Vec<Concern>,
    /// For GitHub Actions: annotate failing steps, and write a step summary
    #[arg(long)]
    github: bool,
    #[arg(from_global)]
    verbose: bool,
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

impl PublishFlags {
    /// Warns that these flags, if any is given, have no effect with the flag `other`.
    pub fn warn_unused_with(&self, other: &str) {
        if self.baseline.is_some() || self.fail_on != FailOn::Failures || self.github {
            print_warning(format_args!("--baseline, --fail-on and --github have no effect with {other}"));
        }
    }

    pub fn detail(&self) -> Detail {
        if self.verbose { Detail::Full } else { Detail::Brief }
    }

    /// Call this before a run, which may replace the baseline's file.
    pub fn read_baseline(&self) -> CliResult<Option<Results>> {
        Ok(self.baseline.as_ref().map(|path| read_results(std::slice::from_ref(path))).transpose()?)
    }

    /// Writes the reports, and gives the exit code.
    pub fn publish(
        &self,
        results: &Results,
        baseline: Option<Results>,
        out: &Path,
        took: Option<Duration>,
    ) -> CliResult {
        let comparison = baseline.as_ref().map(|baseline| Comparison::of(results, baseline));
        let (detail, for_github) = (self.detail(), self.github);
        Publication { results, comparison: comparison.as_ref(), took, detail, for_github }.publish(out)?;
        let tally = Tally::of(&results.results);
        let regressed = comparison.is_some_and(|comparison| !comparison.regressions.is_empty());
        let untested = results.untested_inputs();
        let exit = match (self.fail_on, Exit::of(&tally)) {
            (FailOn::Never, _) => return Ok(Exit::Success),
            _ if untested.iter().any(|cell| cell.rule == Some(Rule::UnusableInput)) => Exit::BadInput,
            (FailOn::Failures, Exit::Success) if !untested.is_empty() => Exit::NothingRan,
            (FailOn::Regressions, _) if regressed && !tally.has(Status::Error) => Exit::TestsFailed,
            (FailOn::Regressions, Exit::TestsFailed) => Exit::Success,
            // A shard may be empty. Only the merged results show whether nothing ran.
            (_, Exit::NothingRan) if results.shard.is_some() => Exit::Success,
            (_, exit) => exit,
        };
        Ok(if matches!(exit, Exit::Success) && results.lacks_faults() { Exit::NothingRan } else { exit })
    }
}
