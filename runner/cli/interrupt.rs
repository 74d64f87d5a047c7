use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::exit::{Exit, Outcome, Stop};
use crate::{
    fault::{Doing, Fault},
    schedule::{Event, Events},
};

/// The first Ctrl-C or SIGTERM winds the work down. The second exits at once, and the guards kill what is left.
pub(super) struct Interrupt {
    pub token: CancellationToken,
    exit: Arc<OnceLock<Exit>>,
}

impl Interrupt {
    pub fn listen(events: Events) -> Result<Self, Fault> {
        let mut interrupts = signal(SignalKind::interrupt()).doing("listen for signals")?;
        let mut terminations = signal(SignalKind::terminate()).doing("listen for signals")?;
        let (token, first) = (CancellationToken::new(), Arc::new(OnceLock::new()));
        let interrupt = Self { token: token.clone(), exit: first.clone() };
        tokio::spawn(async move {
            loop {
                let exit = tokio::select! {
                    _ = interrupts.recv() => Exit::Interrupted,
                    _ = terminations.recv() => Exit::Terminated,
                };
                if first.set(exit).is_err() {
                    std::process::exit(exit as i32);
                }
                events.send(Event::Notice("stopping; interrupt again to quit at once".into()));
                token.cancel();
            }
        });
        Ok(interrupt)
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
