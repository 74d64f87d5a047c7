//! The first Ctrl-C, SIGTERM or SIGHUP winds the work down. The second exits at once, and leaves the children to their
//! guards and supervisors.

use std::sync::{Arc, LazyLock, OnceLock};

use nix::sys::signal::{SIGHUP, SigHandler};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::AbortHandle,
};
use tokio_util::sync::CancellationToken;

use crate::model::{Fault, FaultContext};

#[derive(Clone, Default)]
pub struct Interrupt {
    token: CancellationToken,
    first_signal: Arc<OnceLock<StopSignal>>,
}

/// A signal's value is the exit code that a shell would give for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopSignal {
    HangUp = 129,
    Interrupt = 130,
    Terminate = 143,
}

/// SIGTERM, and SIGHUP unless the runner was started under `nohup`.
pub struct Terminations {
    terminations: Signal,
    hang_ups: Option<Signal>,
}

/// One listener for the whole process, so that no signal is lost between two runs.
static LISTENER: OnceLock<Result<(Interrupt, AbortHandle), Fault>> = OnceLock::new();

impl Interrupt {
    pub fn listen() -> Result<Self, Fault> {
        LISTENER.get_or_init(start_listener).clone().map(|(interrupt, _)| interrupt)
    }

    /// From here on stop signals are ignored, so that Ctrl-C is left to the program in the foreground.
    pub fn stop_listening() {
        if let Some(Ok((_, task))) = LISTENER.get() {
            task.abort();
        }
    }

    /// The first signal that this process got, if any.
    pub fn signal() -> Option<StopSignal> {
        let (interrupt, _) = LISTENER.get()?.as_ref().ok()?;
        interrupt.first_signal.get().copied()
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
    pub async fn run_until_interrupted<T, E: From<Fault>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let outcome = self.token.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(Fault::interrupted().into()))
    }
}

impl Terminations {
    pub fn listen() -> Result<Self, Fault> {
        static IS_UNDER_NOHUP: LazyLock<bool> = LazyLock::new(|| {
            #[allow(unsafe_code, reason = "the only portable way to read a disposition is to set one")]
            // SAFETY: no handler is installed, and nothing has installed one for SIGHUP before this.
            let earlier = unsafe { nix::sys::signal::signal(SIGHUP, SigHandler::SigIgn) };
            matches!(earlier, Ok(SigHandler::SigIgn))
        });
        let listen = |kind| signal(kind).doing("listen for signals");
        let hang_ups = if *IS_UNDER_NOHUP { None } else { Some(listen(SignalKind::hangup())?) };
        Ok(Self { terminations: listen(SignalKind::terminate())?, hang_ups })
    }

    pub async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.terminations.recv() => StopSignal::Terminate,
            Some(()) = async { self.hang_ups.as_mut()?.recv().await } => StopSignal::HangUp,
        }
    }
}

fn start_listener() -> Result<(Interrupt, AbortHandle), Fault> {
    let mut interrupts = signal(SignalKind::interrupt()).doing("listen for signals")?;
    let mut terminations = Terminations::listen()?;
    let interrupt = Interrupt::default();
    let Interrupt { token, first_signal } = interrupt.clone();
    let task = tokio::spawn(async move {
        loop {
            let received = tokio::select! {
                _ = interrupts.recv() => StopSignal::Interrupt,
                received = terminations.next() => received,
            };
            // A terminal that closes may send SIGHUP twice: once itself, and once through the shell.
            if first_signal.set(received).is_err() && received != StopSignal::HangUp {
                std::process::exit(received as i32);
            }
            token.cancel();
        }
    });
    Ok((interrupt, task.abort_handle()))
}
