//! The command that runs one cell again.

use std::{env, path::PathBuf};

use super::{Input, Job, PlannedColumn};
use crate::{
    faults::FaultOptions,
    model::{Injection, ProviderKind, Timeout},
};

/// The flags of this run that a rerun needs too.
#[derive(Clone, Default)]
pub struct RerunFlags {
    pub config: Option<PathBuf>,
    pub out: PathBuf,
    pub kuttl_timeout: Option<Timeout>,
}

/// Who will read a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    User,
    /// The values of `--set` and a command's arguments may be secrets.
    Public,
}

pub struct Rerun {
    input: Input,
    /// The command line, without the flags that select the column and the test.
    words: Vec<String>,
}

impl Rerun {
    pub(super) fn new(input: &Input, flags: &RerunFlags, provider: Option<ProviderKind>) -> Self {
        let by_cargo = env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "kubematrix");
        let program: &[&str] = if by_cargo { &["cargo", "run", "--"] } else { &["kubematrix"] };
        let mut words: Vec<String> = program.iter().map(ToString::to_string).chain(input.command_line()).collect();
        if let Some(config) = &flags.config {
            words.extend(["--config".into(), config.display().to_string()]);
        }
        if let Some(provider) = provider {
            words.extend(["--provider".into(), provider.to_string()]);
        }
        words.extend(flags.kuttl_timeout.iter().flat_map(|time| ["--kuttl-timeout".into(), time.to_string()]));
        // A directory of its own, so that one cell does not replace the whole table.
        let out = if flags.out.ends_with("rerun") { flags.out.clone() } else { flags.out.join("rerun") };
        words.extend(["--out".into(), out.display().to_string()]);
        Self { input: input.clone(), words }
    }

    /// What follows [`Self::command`] for a row of `--faults`.
    pub fn fault_flags(fault: Option<&Injection>, options: Option<&FaultOptions>) -> String {
        let timeout = options
            .map(|options| options.timeout)
            .filter(|time| *time != FaultOptions::DEFAULT_TIMEOUT);
        let timeout = timeout
            .map(|time| format!(" --fault-timeout {}", Timeout(time).to_string().replace(' ', "")))
            .unwrap_or_default();
        fault.map_or_else(|| format!("{timeout} --faults"), |fault| format!("{timeout} --fault {fault}"))
    }

    pub fn command(&self, column: &PlannedColumn, job: &Job, audience: Audience) -> String {
        let selecting_job = self.input.selecting(job, audience);
        shell_words::join(self.words.iter().chain(&column.selecting_flags).chain(&selecting_job))
    }
}
