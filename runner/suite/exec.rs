//! A user's own test command.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::{Body, Suite};
use crate::config::{
    Problem, Range,
    scalar::{OneOrMany, Timeout, from_text},
};

const DEFAULT_TIMEOUT: Timeout = Timeout(Duration::from_secs(30 * 60));

/// A command that runs once on each cluster, which it has to itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandEntry {
    /// Names its part of the table.
    pub name: String,
    /// A shell script, or a list of a program and its arguments. `{out}` and `{version}` are replaced in a list.
    pub run: Script,
    /// Its JUnit files, whose tests become rows: in its output folder or, from `./`, in the working folder.
    #[serde(default)]
    pub junit: OneOrMany<Glob>,
    /// Default: 30m.
    pub timeout: Option<Timeout>,
    /// The versions that it is for. It is skipped on the others.
    pub versions: Option<Range>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a shell script, or a list of strings: put quotes around numbers")]
pub enum Script {
    Shell(String),
    Words(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Exec {
    pub name: String,
    pub words: Vec<String>,
    pub is_script: bool,
    pub shown: String,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    pub junit: Vec<Glob>,
    pub timeout: Timeout,
    /// Held while it runs, if its reports go to a folder that all versions share.
    pub turns: Option<Arc<Mutex<()>>>,
}

#[derive(Debug, Clone)]
pub struct Glob(pub String);

impl Glob {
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
    pub fn suite(self, folder: &Path) -> Suite {
        let Self { name, run, junit: OneOrMany(junit), timeout, versions, env } = self;
        let is_script = matches!(run, Script::Shell(_));
        let (shown, words) = match run {
            Script::Shell(text) => (text.trim().to_owned(), vec!["/bin/sh".into(), "-ec".into(), text]),
            Script::Words(words) => (shell_words::join(&words), words),
        };
        let exec = Exec {
            name: name.clone(),
            words,
            is_script,
            shown,
            folder: Path::new(".").join(folder),
            env,
            turns: junit.iter().any(Glob::is_shared).then(Arc::default),
            junit,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        };
        Suite::single(name, "the command succeeds", versions, Body::Exec(exec))
    }
}
