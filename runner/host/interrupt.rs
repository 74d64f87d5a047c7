//! The first Ctrl-C or SIGTERM winds the work down. The second exits at once, and the guards kill what is left.

use std::sync::{Arc, OnceLock};

use tokio::{
    signal::unix::{SignalKind, signal},
    task::AbortHandle,
};
use tokio_util::sync::CancellationToken;

use crate::model::{Doing, Fault};

#[derive(Clone, Default)]
pub struct Interrupt {
    token: CancellationToken,
    first: Arc<OnceLock<StopSignal>>,
}

/// Each has the exit code that a shell would give.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopSignal {
    Interrupt = 130,
    Terminate = 143,
}

struct Listener {
    interrupt: Interrupt,
    task: AbortHandle,
}

/// One for the whole process, so that no signal is lost between two runs.
static LISTENER: OnceLock<Result<Listener, Fault>> = OnceLock::new();

impl Interrupt {
    pub fn listen() -> Result<Self, Fault> {
        let listener = LISTENER.get_or_init(Listener::start).as_ref();
        listener.map(|listener| listener.interrupt.clone()).map_err(Fault::clone)
    }

    /// From here on both signals are ignored, so that Ctrl-C is left to the program in the foreground.
    pub fn stop_listening() {
        if let Some(Ok(listener)) = LISTENER.get() {
            listener.task.abort();
        }
    }

    /// The first signal that this process got, if any.
    pub fn signal() -> Option<StopSignal> {
        LISTENER.get()?.as_ref().ok()?.interrupt.first.get().copied()
    }

    pub fn token(&self) -> &CancellationToken {
        &self.token
    }

    pub fn is_received(&self) -> bool {
        self.token.is_cancelled()
    }

    pub fn check(&self) -> Result<(), Fault> {
        if self.is_received() { Err(Fault::interrupted()) } else { Ok(()) }
    }

    /// Gives up `work` on a signal.
    pub async fn unless_received<T, E: From<Fault>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let outcome = self.token.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(Fault::interrupted().into()))
    }
}

impl Listener {
    fn start() -> Result<Self, Fault> {
        let mut interrupts = signal(SignalKind::interrupt()).doing("listen for signals")?;
        let mut terminations = signal(SignalKind::terminate()).doing("listen for signals")?;
        let interrupt = Interrupt::default();
        let Interrupt { token, first } = interrupt.clone();
        let task = tokio::spawn(async move {
            loop {
                let received = tokio::select! {
                    _ = interrupts.recv() => StopSignal::Interrupt,
                    _ = terminations.recv() => StopSignal::Terminate,
                };
                if first.set(received).is_err() {
                    std::process::exit(received as i32);
                }
                token.cancel();
            }
        });
        Ok(Self { interrupt, task: task.abort_handle() })
    }
}
