//! What a child prints, and how it ends.

use std::{fs::File, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc, time::Duration};

use nix::sys::signal::Signal;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
};
use tokio_util::sync::CancellationToken;

use super::{capacity::oom_kills, head_and_tail::HeadAndTail, timeout};
use crate::{model::Shortage, secrets};

const BUFFER_BYTES: usize = 64 << 10;
/// For the rest of a line. Test runners name the test that hangs, and end the line only with its result.
const LINE_LIMIT: Duration = Duration::from_secs(1);
/// From this exit code up, a shell says that a program could not start or was killed.
const SHELL_CODES: i32 = 126;
/// A process that the child left running may hold the pipes open for ever.
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(1);

/// What a finished process left.
pub struct Captured {
    /// `None` if its time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the middle of a stream was left out.
    pub truncated: bool,
    /// Set if that is why it failed.
    pub shortage: Option<Shortage>,
}

#[derive(Debug, Clone, Copy)]
pub struct Exit {
    pub status: ExitStatus,
    /// Set if the kernel killed it for lack of memory.
    pub shortage: Option<Shortage>,
}

/// The kernel's count of OOM kills when a child started.
#[derive(Clone, Copy)]
pub(super) struct OomKills(Option<u64>);

/// A child's pipes. They are read to their end even once this is dropped, so that no trap dies of SIGPIPE.
#[derive(Clone)]
pub(super) struct Output {
    stdout: Stream,
    stderr: Stream,
    is_read: CancellationToken,
}

/// `None` once it has been captured.
#[derive(Clone)]
struct Stream(Arc<Mutex<Option<HeadAndTail>>>);

impl Captured {
    /// Whether it ran to its own end, successful or not.
    pub fn is_complete(&self) -> bool {
        self.status.and_then(|status| status.code()).is_some_and(|code| code < SHELL_CODES)
    }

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
        Exit { status, shortage: (was_killed && self.0.is_some() && oom_kills() > self.0).then_some(Shortage::Memory) }
    }
}

impl Output {
    /// With a `log`, both streams count as standard output, and go to that file too as they come.
    pub fn of(child: &mut Child, log: Option<File>) -> Self {
        let is_merged = log.is_some();
        let output = Self { stdout: Stream::new(log), stderr: Stream::new(None), is_read: CancellationToken::new() };
        let first = output.stdout.clone().read(child.stdout.take(), is_merged);
        let second = if is_merged { &output.stdout } else { &output.stderr }
            .clone()
            .read(child.stderr.take(), is_merged);
        let is_read = output.is_read.clone();
        tokio::spawn(async move {
            tokio::join!(first, second);
            is_read.cancel();
        });
        output
    }

    /// For a child that has ended.
    pub async fn until_read(&self) {
        let _ = timeout(LAST_WORDS_LIMIT, self.is_read.cancelled()).await;
    }

    /// `exit` is `None` if the child's time ran out.
    pub async fn capture(&self, exit: Option<Exit>) -> Captured {
        self.until_read().await;
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|stream| stream.lock().take().unwrap_or_default());
        let truncated = stdout.has_gap() || stderr.has_gap();
        let (stdout, stderr) = (stdout.into_bytes(), stderr.into_bytes());
        [&stdout, &stderr].into_iter().for_each(|bytes| secrets::learn_traced(bytes));
        let (status, shortage) = (exit.map(|exit| exit.status), exit.and_then(|exit| exit.shortage));
        Captured { status, stdout, stderr, truncated, shortage }
    }
}

impl Stream {
    fn new(log: Option<File>) -> Self {
        Self(Arc::new(Mutex::new(Some(HeadAndTail::new(log)))))
    }

    fn lock(&self) -> MutexGuard<'_, Option<HeadAndTail>> {
        self.0.lock()
    }

    /// With `as_text` it keeps whole lines, so that the other pipe cannot cut a secret in two.
    async fn read(self, pipe: Option<impl AsyncRead + Unpin>, as_text: bool) {
        let Some(mut pipe) = pipe else { return };
        let mut pending = Vec::with_capacity(2 * BUFFER_BYTES);
        loop {
            let read = match pending.is_empty() {
                true => Ok(pipe.read_buf(&mut pending).await),
                false => timeout(LINE_LIMIT, pipe.read_buf(&mut pending)).await,
            };
            let ready = match (read, memchr::memrchr(b'\n', &pending)) {
                (Ok(Ok(0) | Err(_)), _) => break,
                (Ok(_), Some(end)) if as_text => end + 1,
                (Ok(_), None) if as_text && pending.len() < BUFFER_BYTES => 0,
                _ => pending.len(),
            };
            self.keep(pending.drain(..ready).as_slice(), as_text);
        }
        self.keep(&pending, as_text);
    }

    fn keep(&self, bytes: &[u8], as_text: bool) {
        let text = as_text.then(|| String::from_utf8_lossy(bytes));
        let bytes = text.as_ref().map_or(bytes, |text| text.as_bytes());
        self.lock().iter_mut().for_each(|kept| kept.push(bytes));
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
