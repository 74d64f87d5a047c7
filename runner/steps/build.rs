//! `build` in `start`: a command that runs once for all columns, with the machine's network.

use std::{path::Path, time::Duration};

use serde_json::json;
use tokio::sync::OnceCell;

use super::UserCommand;
use crate::{
    host::{Instant, Scratch, describe_exit, log_tail},
    model::Fault,
    session::{Session, StepError},
};

const LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Build {
    pub command: UserCommand,
    /// The directory that expressions know as `bin`.
    built: OnceCell<Result<Scratch, Fault>>,
}

impl Build {
    pub fn new(command: UserCommand) -> Self {
        Self { command, built: OnceCell::new() }
    }

    /// Gives `bin`. A build that fails is a fault, since it says nothing about any version.
    pub(super) async fn once(&self, name: &str, session: &Session) -> Result<&Path, Fault> {
        let built = self.built.get_or_init(|| self.run(name, session)).await;
        built
            .as_ref()
            .map(Scratch::path)
            .map_err(|fault| fault.clone().context(format_args!("cannot build {name}")))
    }

    async fn run(&self, name: &str, session: &Session) -> Result<Scratch, Fault> {
        let bin = Scratch::new()?;
        let log = session.testbed.dirs.logs.new_log(&format!("{name}-build")).path;
        let scope = session.scope.clone().with("bin", json!(bin.path().to_string_lossy()));
        let run = async {
            let mut command = self.command.prepare(session, &scope, &[]).await?;
            // What one column's variables made it build would be run on all.
            command.env("KUBECONFIG", "/dev/null");
            for name in ["KUBEMATRIX_VERSION", "KUBEMATRIX_PROFILE", "NAMESPACE"] {
                command.env_remove(name);
            }
            session.capture(&command, Instant::now() + LIMIT, Some(&log)).await
        };
        let problem = match run.await.map(|captured| captured.status) {
            Ok(Some(status)) if status.success() => return Ok(bin),
            Ok(Some(status)) => format!("`{}` {}", self.command.line, describe_exit(status)),
            Err(StepError::Fault(fault)) => return Err(fault),
            Err(StepError::Failed(failure)) => failure.message,
            Ok(None) | Err(_) => "it did not end in 30m".to_owned(),
        };
        Err(Fault::exited(problem).with_log(log_tail(&log)))
    }
}
