//! `exec`, and `commands` in the matrix file: a user's own test command, with its JUnit as rows.

mod envtest;
mod go;
mod junit;
mod run;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

pub use go::{GoPackage, go_packages};
use lazy_regex::regex_is_match;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    judge::{KnownFailure, RowMarks, Rule},
    model::{OneOrMany, Problem, Range, Requirement, Timeout, from_text},
    secrets,
    suite::{Rows, Suite, Test},
};

const OWN_ROW: &str = "the command succeeds";
const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30 * 60));

/// A command that runs once on each cluster, which it has to itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CommandEntry {
    /// Names its part of the table.
    pub name: String,
    /// A shell script, or a list of a program and its arguments. `{out}` and `{version}` are replaced in a list.
    pub run: Script,
    /// Its JUnit files, whose tests become rows: in its output directory or, from `./`, in the working directory.
    #[serde(default)]
    pub junit: OneOrMany<Glob>,
    /// Default: 30m.
    pub timeout: Option<Timeout>,
    /// The versions that it is for. It is skipped on the others.
    pub versions: Option<Range>,
    /// For the command as a whole, and for any of its tests that fails and has no mark under `tests`.
    #[serde(default)]
    pub known_failure: OneOrMany<KnownFailure>,
    /// What the cluster must have. It is skipped where something is lacking.
    #[serde(default)]
    pub requires: OneOrMany<Requirement>,
    /// Skip it everywhere, for this reason.
    pub skip: Option<String>,
    /// Marks for the tests that it reports, by the name of their row. `*` stands for anything.
    #[serde(default)]
    pub tests: BTreeMap<String, RowMarks>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a shell script, or a list of strings: put quotes around numbers")]
pub enum Script {
    Shell(String),
    Words(Vec<String>),
}

struct Exec {
    entry: CommandEntry,
    /// The command as reports show it.
    shown: String,
    dir: PathBuf,
    /// Held while the command runs, if it writes files that all columns share.
    lock: Mutex<()>,
    go_tests: OnceCell<Vec<GoPackage>>,
}

/// A command that is given on the command line.
#[derive(Clone)]
pub struct ExecInput {
    pub words: Vec<String>,
    pub junit: Vec<Glob>,
    pub timeout: Option<Timeout>,
}

#[derive(Debug, Clone)]
pub struct Glob(pub String);

impl Glob {
    /// Whether the pattern is outside the output directory, so that all columns write to the same files.
    pub fn is_shared(&self) -> bool {
        ["./", "../", "/"].iter().any(|start| self.0.starts_with(start))
    }
}

impl FromStr for Glob {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let text = text.strip_prefix("{out}/").unwrap_or(text);
        match glob::Pattern::new(text) {
            Ok(_) => Ok(Self(text.to_owned())),
            Err(error) => {
                Err(Problem::new(format!("`{text}` is not a file pattern: {}", error.msg)).hint("such as '*.xml'"))
            }
        }
    }
}

from_text!(Glob, {"type": "string"});

impl CommandEntry {
    pub fn suite(self, dir: &Path) -> Suite {
        let shown = match &self.run {
            Script::Shell(text) => text.trim().to_owned(),
            Script::Words(words) => shell_words::join(words),
        };
        self.suite_shown_as(shown, dir)
    }

    fn suite_shown_as(self, shown: String, dir: &Path) -> Suite {
        let mut row_marks = self.tests.clone();
        if !self.known_failure.0.is_empty() {
            let marks = RowMarks { known_failure: self.known_failure.clone(), ..RowMarks::default() };
            row_marks.insert(OWN_ROW.to_owned(), marks);
        }
        let (lock, go_tests) = Default::default();
        let test =
            Test::new(OWN_ROW, Exec { entry: self.clone(), shown, dir: Path::new(".").join(dir), lock, go_tests });
        let skip = self.skip.map(|reason| Rule::Marked.skip(reason));
        let requires = self.requires.0.into_iter().collect();
        Suite::single(self.name, Rows::Reported, Test { versions: self.versions, skip, requires, row_marks, ..test })
    }
}

impl Exec {
    /// Ginkgo's own command compiles each suite into its package's directory, and then deletes the file. Any script or
    /// Makefile may run it.
    async fn shares_files(&self) -> bool {
        let may_run_ginkgo = async || self.go_tests().await.iter().any(|package| package.uses_ginkgo);
        self.entry.junit.0.iter().any(Glob::is_shared)
            || self.entry.run.words().iter().any(|word| regex_is_match!("^([^@]*/)?ginkgo(@|$)", word))
            || (self.entry.run.go_test_patterns().is_none() && may_run_ginkgo().await)
    }
}

impl Script {
    fn words(&self) -> Vec<&str> {
        match self {
            Self::Shell(text) => text.split_whitespace().collect(),
            Self::Words(words) => words.iter().map(String::as_str).collect(),
        }
    }

    /// The local packages that the command names, if it is one run of `go test` or gotestsum.
    fn go_test_patterns(&self) -> Option<Vec<&str>> {
        let words = self.words();
        let is_one_command = !matches!(self, Self::Shell(text) if text.trim().contains([';', '&', '|', '\n']));
        let patterns = Vec::from_iter(words.iter().copied().filter(|word| *word == "." || word.starts_with("./")));
        (is_one_command && !patterns.is_empty() && matches!(words[..], ["go", "test", ..] | ["gotestsum", ..]))
            .then_some(patterns)
    }
}

impl ExecInput {
    /// The suite is named after the program.
    pub fn suite(&self) -> Suite {
        let program = self.words.first().map(String::as_str).unwrap_or_default();
        let name = Path::new(program).file_name().and_then(OsStr::to_str).unwrap_or(program);
        let entry = CommandEntry {
            name: name.to_owned(),
            run: Script::Words(self.words.clone()),
            junit: OneOrMany(self.junit.clone()),
            timeout: self.timeout,
            versions: None,
            known_failure: OneOrMany::default(),
            requires: OneOrMany::default(),
            skip: None,
            tests: BTreeMap::new(),
            env: BTreeMap::new(),
        };
        secrets::learn_command(&self.words);
        entry.suite_shown_as(shell_words::join(secrets::redact_command(&self.words)), Path::new(""))
    }

    /// The subcommand and its flags, without the user's command.
    pub fn command_line(&self) -> Vec<String> {
        let mut words = vec!["exec".to_owned()];
        words.extend(self.junit.iter().flat_map(|glob| ["--junit".into(), glob.0.clone()]));
        words.extend(self.timeout.iter().flat_map(|timeout| ["--timeout".into(), timeout.to_string()]));
        words
    }
}
