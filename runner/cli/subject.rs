//! What a command puts to the test, whether it then writes a table, a diff or a boundary.

use std::sync::Arc;

use regex::Regex;

use super::{check::Manifests, engine::Engine, exec::Program, exit::Outcome};
use crate::{
    schedule::Rerun,
    suite::{Suite, Test, Work},
};

pub(super) enum Subject {
    Suites {
        paths: Vec<String>,
        filter: Option<Regex>,
    },
    Manifests(Manifests),
    Command(Program),
    /// What the server serves.
    Apis,
}

impl Subject {
    pub async fn load(&self, engine: &Engine<'_>) -> Outcome<Work> {
        match self {
            Self::Suites { paths, filter } => {
                let mut work = Work::load(paths, &engine.project)?;
                for Suite { name, tests, .. } in &mut work.suites {
                    tests.retain(|test| {
                        filter.as_ref().is_none_or(|filter| filter.is_match(&format!("{name}/{}", test.name)))
                    });
                }
                work.suites.retain(|suite| !suite.tests.is_empty());
                Ok(work)
            }
            Self::Manifests(manifests) => manifests.load(engine).await,
            Self::Command(program) => program.load(&engine.project),
            Self::Apis => Ok(Work::survey()),
        }
    }

    /// The subcommand and its own flags, and how to select one test.
    pub fn again(&self) -> Rerun {
        let run =
            |paths: &[String]| Rerun { words: [&["run".to_owned()], paths].concat(), selecting: Arc::new(by_filter) };
        match self {
            Self::Suites { paths, .. } => run(paths),
            Self::Manifests(manifests) => manifests.again(),
            Self::Command(program) => program.again().unwrap_or_else(|| run(&[])),
            Self::Apis => run(&[]),
        }
    }
}

fn by_filter(suite: &Suite, test: &Test) -> Vec<String> {
    // `regex::escape` also escapes `-`, which only makes the command harder to read.
    let name = regex::escape(&format!("{}/{}", suite.name, test.name)).replace(r"\-", "-");
    vec!["--filter".into(), format!("^{name}$")]
}
