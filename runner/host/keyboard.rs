use std::io::{self, BufRead, IsTerminal};

use nix::unistd::{getpgrp, tcgetpgrp};
use tokio::sync::mpsc;

/// Each line on standard input counts as a press of Enter.
pub struct EnterKey(mpsc::Receiver<()>);

impl EnterKey {
    pub fn listen() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        // A job in the background would be stopped for reading its terminal.
        if !io::stdin().is_terminal() || tcgetpgrp(io::stdin()) == Ok(getpgrp()) {
            let read = move || {
                let lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
                lines.for_each(|_| _ = sender.try_send(()));
            };
            let _ = std::thread::Builder::new().spawn(read);
        }
        Self(receiver)
    }

    /// Never returns once standard input has ended.
    pub async fn pressed(&mut self) {
        if self.0.recv().await.is_none() {
            std::future::pending().await
        }
    }
}
