//! Publishes results, fresh or saved: as files, on the terminal, and to GitHub Actions.

use std::{env, fs::File, io::Write, path::Path, time::Duration};

use super::{Detail, baseline, files::FILES, github, print_line, print_text, terminal, write_all};
use crate::{
    compare::Comparison,
    model::{Fault, FaultContext},
    results::{Results, Tally},
};

pub struct Publication<'a> {
    pub results: &'a Results,
    pub comparison: Option<&'a Comparison<'a>>,
    /// `None` for saved results.
    pub took: Option<Duration>,
    pub detail: Detail,
    pub for_github: bool,
}

impl Publication<'_> {
    /// The terminal gets the table even if the files cannot be written.
    pub fn publish(&self, out: &Path) -> Result<(), Fault> {
        let written = write_all(self.results, self.comparison, out);
        print_table(self.results, self.took, self.detail);
        if written.is_ok() {
            print_text(format_args!("reports in {}: {}", out.display(), FILES.map(|file| file.name).join(", ")));
        }
        for (heading, lines) in self.comparison.map(baseline::changes).unwrap_or_default() {
            print_text(format_args!("against the baseline: {heading}"));
            lines.iter().for_each(|line| print_text(format_args!("  - {line}")));
        }
        let sent = if self.for_github { self.send_to_github() } else { Ok(()) };
        terminal::last_lines(self.results).iter().for_each(print_text);
        sent.and(written)
    }

    fn send_to_github(&self) -> Result<(), Fault> {
        let top = env::var_os("GITHUB_WORKSPACE").and_then(|top| Path::new(&top).canonicalize().ok());
        let base = top.and_then(|top| Some(env::current_dir().ok()?.strip_prefix(top).ok()?.to_owned()));
        github::annotations(self.results, &base.unwrap_or_default()).iter().for_each(print_line);
        let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
        let summary = github::summary(self.results, self.comparison);
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| write!(file, "{summary}")).doing("write the step summary")
    }
}

pub fn print_table(results: &Results, took: Option<Duration>, detail: Detail) {
    let took = took.map(|took| format!(" in {:.1} s", took.as_secs_f64())).unwrap_or_default();
    print_text(format_args!("\n{}\n{}{took}", terminal::closing(results, detail), Tally::of(&results.results)));
}
