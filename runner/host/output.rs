//! What a child prints, and how it ends.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
    task::JoinHandle,
};

use super::{capacity::oom_kills, log::tail, timeout};
use crate::model::Shortage;

/// How much of each output stream is kept. The rest is read and dropped.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// A process that the child left running may hold the pipes open for ever.
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(1);

/// What a finished process left.
pub struct Captured {
    /// `None` if its time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub truncated: bool,
    /// Set if that is why it failed.
    pub shortage: Option<Shortage>,
}

#[derive(Debug, Clone, Copy)]
pub struct Exit {
    pub status: ExitStatus,
    was_out_of_memory: bool,
}

/// The kernel's count of OOM kills when a child started.
#[derive(Clone, Copy)]
pub(super) struct OomKills(Option<u64>);

/// A child's pipes. They are read to their end even once this is dropped, so that no trap dies of SIGPIPE.
pub(super) struct Output {
    stdout: Arc<Mutex<Vec<u8>>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    reading: JoinHandle<()>,
}

impl Captured {
    pub fn last_line(&self) -> Option<String> {
        self.text().lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned)
    }

    /// Both streams, one after the other.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&[&self.stdout[..], &self.stderr].concat()).into_owned()
    }
}

impl OomKills {
    pub fn now() -> Self {
        Self(oom_kills())
    }

    /// For a child that has just ended.
    pub fn exit(self, status: ExitStatus) -> Exit {
        let killed = Signal::SIGKILL as i32;
        // A shell reports a child's signal as its own exit code.
        let was_killed = status.signal() == Some(killed) || status.code() == Some(128 + killed);
        Exit { status, was_out_of_memory: was_killed && self.0.is_some() && oom_kills() > self.0 }
    }
}

impl Exit {
    /// What the machine lacked, if that is why it ended so. `last_lines` are those of its output.
    pub fn shortage(self, last_lines: &str) -> Option<Shortage> {
        if self.was_out_of_memory { Some(Shortage::Memory) } else { Shortage::reported_in(last_lines) }
    }
}

impl Output {
    pub fn of(child: &mut Child) -> Self {
        let (stdout, stderr) = (Arc::default(), Arc::default());
        let first = read(child.stdout.take(), Arc::downgrade(&stdout));
        let second = read(child.stderr.take(), Arc::downgrade(&stderr));
        let reading = tokio::spawn(async {
            tokio::join!(first, second);
        });
        Self { stdout, stderr, reading }
    }

    /// `exit` is `None` if the child's time ran out.
    pub async fn capture(&mut self, exit: Option<Exit>) -> Captured {
        if !self.reading.is_finished() {
            let _ = timeout(LAST_WORDS_LIMIT, &mut self.reading).await;
        }
        let [stdout, stderr] = [&mut self.stdout, &mut self.stderr]
            .map(|kept| std::mem::take(&mut *std::mem::take(kept).lock().unwrap_or_else(PoisonError::into_inner)));
        let truncated = stdout.len().max(stderr.len()) >= MAX_OUTPUT_BYTES;
        let mut captured = Captured { status: exit.map(|exit| exit.status), stdout, stderr, truncated, shortage: None };
        if let Some(exit) = exit.filter(|exit| !exit.status.success()) {
            captured.shortage = exit.shortage(&tail(&captured.text()));
        }
        captured
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, into: Weak<Mutex<Vec<u8>>>) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        if let Some(kept) = into.upgrade() {
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            let room = MAX_OUTPUT_BYTES - kept.len();
            kept.extend_from_slice(&buffer[..count.min(room)]);
        }
    }
}

/// "exited with code 1" or "was killed by SIGKILL".
pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(|number| Signal::try_from(number).ok())) {
        (Some(code), _) => format!("exited with code {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => format!("ended: {status}"),
    }
}
