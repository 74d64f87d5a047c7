use std::{
    io::Write,
    sync::{Arc, OnceLock},
};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Outcome, Stop};
use crate::fault::{Doing, Fault};

/// The first Ctrl-C or SIGTERM winds the work down. The second exits at once, and the guards kill what is left.
#[derive(Clone, Default)]
pub(super) struct Interrupt {
    pub token: CancellationToken,
    exit: Arc<OnceLock<Exit>>,
}

static LISTENING: OnceLock<Result<(Interrupt, tokio::task::AbortHandle), Fault>> = OnceLock::new();

impl Interrupt {
    /// There is one for the whole process, so that no signal is lost between two runs.
    pub fn listen() -> Result<Self, Fault> {
        let start = || {
            let mut interrupts = signal(SignalKind::interrupt()).doing("listen for signals")?;
            let mut terminations = signal(SignalKind::terminate()).doing("listen for signals")?;
            let interrupt = Self::default();
            let Self { token, exit: first } = interrupt.clone();
            let listener = tokio::spawn(async move {
                loop {
                    let exit = tokio::select! {
                        _ = interrupts.recv() => Exit::Interrupted,
                        _ = terminations.recv() => Exit::Terminated,
                    };
                    if first.set(exit).is_err() {
                        std::process::exit(exit as i32);
                    }
                    let _ = writeln!(std::io::stderr(), "\nstopping; interrupt again to quit at once");
                    token.cancel();
                }
            });
            Ok((interrupt, listener.abort_handle()))
        };
        LISTENING.get_or_init(start).clone().map(|(interrupt, _)| interrupt)
    }

    /// From here on both signals are ignored: Ctrl-C is for the program in the foreground.
    pub fn stand_aside() {
        LISTENING.get().into_iter().flatten().for_each(|(_, listener)| listener.abort());
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit.get().copied()
    }

    pub fn check(&self) -> Outcome<()> {
        self.exit().map_or(Ok(()), |exit| Err(Stop::Signal(exit)))
    }

    /// Gives up `work` on a signal.
    pub async fn or<T>(&self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let outcome = self.token.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(Stop::Signal(self.exit().unwrap_or(Exit::Interrupted))))
    }
}
