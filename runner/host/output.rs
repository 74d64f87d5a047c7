//! What a child prints, and how it ends.

use std::{fs::File, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc, time::Duration};

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
};
use tokio_util::sync::CancellationToken;

use super::{capacity::oom_kills, head_and_tail::HeadAndTail, timeout};
use crate::{model::Shortage, secrets};

const BUFFER_BYTES: usize = 64 << 10;
/// How long to wait for the rest of a line. Test runners print the name of a test that hangs with no newline.
const LINE_LIMIT: Duration = Duration::from_secs(1);
/// From this exit code up, a shell says that a program could not start or was killed.
const FIRST_SHELL_CODE: i32 = 126;
/// How long to read on after a child's exit. A process that it left running may hold the pipes open for ever.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

/// A finished process's exit status and output.
pub struct Captured {
    /// `None` if the process timed out.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the middle of a stream was left out.
    pub truncated: bool,
    /// Set if the process failed because the machine ran out of something.
    pub shortage: Option<Shortage>,
}

#[derive(Debug, Clone, Copy)]
pub struct ProcessExit {
    pub status: ExitStatus,
    /// Set if the process was OOM-killed.
    pub shortage: Option<Shortage>,
}

/// A child's pipes. They are read to their end even once this is dropped, so that no trap dies of SIGPIPE.
#[derive(Clone)]
pub(super) struct Output {
    stdout: PipeBuffer,
    stderr: PipeBuffer,
    drained: CancellationToken,
}

/// What has been read from a pipe. `None` once it has been captured.
#[derive(Clone)]
struct PipeBuffer(Arc<Mutex<Option<HeadAndTail>>>);

impl Captured {
    /// Whether the process ran to its own end, successful or not.
    pub fn is_complete(&self) -> bool {
        self.status.and_then(|status| status.code()).is_some_and(|code| code < FIRST_SHELL_CODE)
    }

    pub fn last_line(&self) -> Option<String> {
        self.text().lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned)
    }

    /// Both streams, one after the other.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&[&self.stdout[..], &self.stderr].concat()).into_owned()
    }
}

impl ProcessExit {
    /// For a child that has just ended. `earlier_oom_kills` is the kernel's count from before the child started.
    pub(super) fn new(status: ExitStatus, earlier_oom_kills: Option<u64>) -> Self {
        let killed = Signal::SIGKILL as i32;
        // A shell reports a child's signal as its own exit code.
        let was_killed = status.signal() == Some(killed) || status.code() == Some(128 + killed);
        let is_oom = was_killed && earlier_oom_kills.is_some() && oom_kills() > earlier_oom_kills;
        Self { status, shortage: is_oom.then_some(Shortage::Memory) }
    }
}

impl Output {
    /// With a `log`, both streams count as standard output, and go to that file too as they come.
    pub fn of(child: &mut Child, log: Option<File>) -> Self {
        let is_merged = log.is_some();
        let drained = CancellationToken::new();
        let output = Self { stdout: PipeBuffer::new(log), stderr: PipeBuffer::new(None), drained: drained.clone() };
        let first = output.stdout.clone().read(child.stdout.take(), is_merged);
        let errors = if is_merged { &output.stdout } else { &output.stderr };
        let second = errors.clone().read(child.stderr.take(), is_merged);
        tokio::spawn(async move {
            tokio::join!(first, second);
            drained.cancel();
        });
        output
    }

    /// Reads what is left in the pipes of a child that has ended.
    pub async fn drain(&self) {
        let _ = timeout(DRAIN_LIMIT, self.drained.cancelled()).await;
    }

    /// `exit` is `None` if the child's time ran out.
    pub async fn capture(&self, exit: Option<ProcessExit>) -> Captured {
        self.drain().await;
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|stream| stream.0.lock().take().unwrap_or_default());
        let truncated = stdout.has_gap() || stderr.has_gap();
        let (stdout, stderr) = (stdout.bytes, stderr.bytes);
        [&stdout, &stderr].into_iter().for_each(|bytes| secrets::learn_traced(bytes));
        let (status, shortage) = (exit.map(|exit| exit.status), exit.and_then(|exit| exit.shortage));
        Captured { status, stdout, stderr, truncated, shortage }
    }
}

impl PipeBuffer {
    fn new(log: Option<File>) -> Self {
        Self(Arc::new(Mutex::new(Some(HeadAndTail::new(log)))))
    }

    /// With `as_text`, only whole lines are added, so that the other pipe cannot cut a secret in two.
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
        self.0.lock().iter_mut().for_each(|kept| kept.push(bytes));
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
