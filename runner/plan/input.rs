//! The kinds of input that a command can test, whether it then writes a table, a diff or the result of a bisection.

use std::time::Duration;

use regex::Regex;

use super::{Audience, Job, Planner, Work};
use crate::{
    check::{CheckInput, Checks},
    exec::ExecInput,
    input::Abort,
    install::PackageLoader,
    model::{Place, Problem, Timeout},
    secrets,
    steps::{Action, RawRequest, Step},
    suite::{Rows, Steps, Suite, Test},
};

#[derive(Clone)]
pub enum Input {
    /// Suites of any format. With no paths, those of the matrix file.
    Suites {
        paths: Vec<String>,
        filter: Option<Regex>,
    },
    Manifests(Box<CheckInput>),
    Command(ExecInput),
    /// The matrix file's `commands`.
    ListedCommands,
    /// The APIs that the server serves.
    Apis,
}

impl Input {
    pub(super) async fn load(&self, planner: &Planner) -> Result<Work, Abort> {
        let project = &planner.project;
        match self {
            Self::Suites { paths, filter } => {
                let mut work = Work::load(paths, project)?;
                if let Some(filter) = filter {
                    work.retain(|suite, test| filter.is_match(&format!("{}/{}", suite.name, test.name)));
                }
                work.suites.retain(|suite| !suite.tests.is_empty());
                Ok(work)
            }
            Self::Manifests(input) => {
                let load = async |loader: &mut PackageLoader<'_, '_>| {
                    input.load(project.checks(), project.helm(), loader).await
                };
                let Checks { suites, warnings, unusable } = planner.with_loader(load).await?;
                Ok(Work { setup: project.setup()?, suites, warnings, unusable, wants_nodes: true })
            }
            Self::Command(input) => {
                Ok(Work { setup: project.setup()?, suites: vec![input.suite()], ..Work::default() })
            }
            Self::ListedCommands => {
                let work = Work { setup: project.setup()?, suites: project.commands(), ..Work::default() };
                let hint = "put one after `--`, or list `commands` in matrix.yaml";
                let none = Problem::new("there is no command to run").hint(hint);
                if work.suites.is_empty() { Err(none.into()) } else { Ok(work) }
            }
            Self::Apis => Ok(Work { suites: vec![api_survey()], ..Work::default() }),
        }
    }

    /// The subcommand and its own flags.
    pub(super) fn command_line(&self) -> Vec<String> {
        match self {
            Self::Suites { paths, .. } => [&["run".to_owned()], &paths[..]].concat(),
            Self::Manifests(input) => input.command_line(),
            Self::Command(input) => input.command_line(),
            Self::ListedCommands | Self::Apis => vec!["run".to_owned()],
        }
    }

    /// The words that end a command line, and select one job.
    pub(super) fn selecting(&self, Job { suite, test, .. }: &Job, audience: Audience) -> Vec<String> {
        match self {
            Self::Manifests(input) if audience == Audience::Public => input.without_values().selecting(suite, test),
            Self::Manifests(input) => input.selecting(suite, test),
            Self::Command(input) if audience == Audience::Public => {
                [vec!["--".to_owned()], secrets::redact_command(&input.words)].concat()
            }
            Self::Command(input) => [&["--".to_owned()], &input.words[..]].concat(),
            Self::Suites { .. } | Self::ListedCommands | Self::Apis => {
                // `regex::escape` also escapes `-`, which only makes the command harder to read.
                let name = regex::escape(&format!("{}/{}", suite.name, test.name)).replace(r"\-", "-");
                vec!["--filter".into(), format!("^{name}$")]
            }
        }
    }
}

/// One request, for the server's OpenAPI document.
fn api_survey() -> Suite {
    let action = Action::Request(RawRequest::get("/openapi/v2"));
    let step = Step { retry: true, ..Step::new(Place::whole("diff"), action, Timeout(Duration::from_secs(120))) };
    let test = Test::new("they are published", Steps { steps: vec![step], ..Steps::default() });
    Suite::single("APIs".into(), Rows::Tests, test)
}
