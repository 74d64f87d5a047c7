//! The `chainsaw` key of `matrix.yaml`: what Chainsaw takes on its command line, and what its files cannot say.

use std::{path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    binaries::ChainsawVersion,
    model::{OneOrMany, Problem, from_text},
    suite::MarkTable,
};

/// Flags that decide which tests there are and how they share a cluster, or that shape the output that we parse.
const RESERVED: [&str; 14] = [
    "config",
    "exclude-test-regex",
    "full-name",
    "include-test-regex",
    "namespace",
    "parallel",
    "pause-on-failure",
    "report-format",
    "report-name",
    "report-path",
    "shard-count",
    "shard-index",
    "test-dir",
    "test-file",
];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChainsawOptions {
    /// The release to use. Default: the one on PATH, or else 0.2.15.
    pub version: Option<ChainsawVersion>,
    /// Its configuration. Default: the nearest `.chainsaw.yaml` at or above the tests.
    pub(super) config: Option<PathBuf>,
    /// Files for `--values`.
    #[serde(default)]
    pub(super) values: OneOrMany<PathBuf>,
    /// More arguments for `chainsaw test`, such as `--remarshal`.
    #[serde(default)]
    pub(super) args: Vec<Argument>,
    /// Marks for tests, by `TEST` or `SUITE/TEST`.
    #[serde(default)]
    pub tests: MarkTable,
}

#[derive(Debug, Clone)]
pub(super) struct Argument(pub String);

impl FromStr for Argument {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match text.split('=').next().and_then(|flag| flag.strip_prefix("--")) {
            Some(name) if RESERVED.contains(&name) => {
                Err(Problem::new(format!("`--{name}` cannot be passed to Chainsaw"))
                    .hint("kubematrix must know it too: set it in Chainsaw's configuration, and name that in `config`"))
            }
            _ => Ok(Self(text.to_owned())),
        }
    }
}

from_text!(Argument, {"type": "string"});
