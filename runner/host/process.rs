use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::{Instant, capacity::oom_kills, log::tail, timeout, timeout_at};
use crate::model::Shortage;

/// How much of each output stream is kept. The rest is read and dropped.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// Leads the child's process group, and kills it when its input closes. The kernel closes that pipe however the
/// runner ends, so not even `kill -9` leaves a child or a grandchild behind.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// A child process in a group of its own. Dropping it kills the group.
pub struct Process {
    child: Child,
    /// Never waited for before the group is killed, so the group's id cannot have passed to a stranger.
    guard: Child,
    earlier_oom_kills: Option<u64>,
}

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

impl Captured {
    pub fn last_line(&self) -> Option<String> {
        self.text().lines().rfind(|line| !line.trim().is_empty()).map(str::to_owned)
    }

    /// Both streams, one after the other.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&[&self.stdout[..], &self.stderr].concat()).into_owned()
    }
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = id_of(&guard).ok_or_else(|| io::Error::other("the guard process ended at once"))?;
        Ok(Self { child: command.process_group(group.as_raw()).spawn()?, guard, earlier_oom_kills: oom_kills() })
    }

    /// Runs a command with no input, to its end or to `deadline`, and then ends whatever it left running.
    pub async fn capture(command: &mut Command, deadline: Instant) -> io::Result<Captured> {
        Self::piped(command)?.finish(deadline, false).await
    }

    pub fn piped(command: &mut Command) -> io::Result<Self> {
        Self::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// Reads its output until it ends or `deadline` comes. With `linger`, what it left running goes on until it is
    /// dropped.
    pub async fn finish(&mut self, deadline: Instant, linger: bool) -> io::Result<Captured> {
        let pipes = (self.child.stdout.take(), self.child.stderr.take());
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let status = {
            let mut reading =
                std::pin::pin!(async { tokio::join!(read(pipes.0, &mut stdout), read(pipes.1, &mut stderr)) });
            let mut ending = std::pin::pin!(async {
                let status = timeout_at(deadline, self.wait()).await.ok();
                if status.is_none() || !linger {
                    self.kill().await;
                }
                status
            });
            tokio::select! {
                _ = &mut reading => ending.await,
                status = &mut ending => {
                    // A daemon that left the group may hold the pipes open for ever.
                    let _ = timeout(Duration::from_secs(1), reading).await;
                    status
                }
            }
        };
        let truncated = stdout.len().max(stderr.len()) >= MAX_OUTPUT_BYTES;
        let mut captured = Captured { status: status.transpose()?, stdout, stderr, truncated, shortage: None };
        if let Some(status) = captured.status.filter(|status| !status.success()) {
            captured.shortage = self.shortage(status, &tail(&captured.text()));
        }
        Ok(captured)
    }

    /// What the machine lacked, if that is why it ended so. `last_lines` are those of its output.
    pub fn shortage(&self, status: ExitStatus, last_lines: &str) -> Option<Shortage> {
        let killed = Signal::SIGKILL as i32;
        // A shell reports a child's signal as its own exit code.
        let was_killed = status.signal() == Some(killed) || status.code() == Some(128 + killed);
        match self.earlier_oom_kills {
            Some(earlier) if was_killed && oom_kills() > Some(earlier) => Some(Shortage::Memory),
            _ => Shortage::reported_in(last_lines),
        }
    }

    pub fn pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>) {
        (self.child.stdin.take(), self.child.stdout.take())
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// The child alone: its guard must stay awake.
    pub fn suspend(&self, suspended: bool) {
        if let Some(child) = id_of(&self.child) {
            let _ = kill(child, if suspended { Signal::SIGSTOP } else { Signal::SIGCONT });
        }
    }

    /// Kills the group, and waits until the child is gone.
    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = self.child.kill().await;
        let _ = self.guard.wait().await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = id_of(&self.guard) {
            let _ = killpg(group, signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

fn id_of(process: &Child) -> Option<Pid> {
    process.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw)
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        into.extend_from_slice(&buffer[..count.min(MAX_OUTPUT_BYTES - into.len())]);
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
