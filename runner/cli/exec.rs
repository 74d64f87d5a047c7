use std::{path::Path, sync::Arc};

use super::{
    exit::Outcome,
    run::{RunFlags, tabulate},
    subject::Subject,
};
use crate::{
    config::{
        Problem,
        matrix::Project,
        scalar::{OneOrMany, Timeout},
    },
    schedule::Rerun,
    suite::{CommandEntry, Glob, Script, Work},
};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    flags: RunFlags,
}

#[derive(clap::Args)]
pub(super) struct Program {
    /// The command's JUnit files, whose tests become rows: in $KUBEMATRIX_OUT or, from ./, in the working folder; may be repeated
    #[arg(long, value_name = "GLOB", requires = "command")]
    junit: Vec<Glob>,
    /// When to end the command, with all its children [default: 30m]
    #[arg(long, value_name = "TIME", requires = "command")]
    timeout: Option<Timeout>,
    /// The command; {out} and {version} in it are replaced
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

pub(super) async fn exec(Args { program, flags }: Args) -> Outcome {
    tabulate(&flags, &Subject::Command(program)).await
}

impl Program {
    /// With no command, the matrix file's.
    pub fn load(&self, project: &Project) -> Outcome<Work> {
        let listed = Work::commands(project)?;
        let Some(program) = self.command.first() else {
            let none = Problem::new("there is no command to run")
                .hint("put one after `--`, or list `commands` in matrix.yaml");
            return if listed.suites.is_empty() { Err(none.into()) } else { Ok(listed) };
        };
        let entry = CommandEntry {
            name: Path::new(program).file_name().map_or_else(|| program.clone(), |name| name.to_string_lossy().into()),
            run: Script::Words(self.command.clone()),
            junit: OneOrMany(self.junit.clone()),
            timeout: self.timeout,
            versions: None,
            env: Default::default(),
        };
        Ok(Work { suites: vec![entry.suite(Path::new(""))], ..listed })
    }

    pub fn again(&self) -> Option<Rerun> {
        let mut words = vec!["exec".to_owned()];
        words.extend(self.junit.iter().flat_map(|glob| ["--junit".into(), glob.0.clone()]));
        words.extend(self.timeout.iter().flat_map(|timeout| ["--timeout".into(), timeout.to_string()]));
        let command = [&["--".to_owned()], &self.command[..]].concat();
        (!self.command.is_empty()).then(|| Rerun { words, selecting: Arc::new(move |_, _| command.clone()) })
    }
}
