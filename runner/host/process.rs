//! Our own servers and tools. A daemon that one of them starts, as a container engine does, is left alone.

use std::{
    io,
    process::{ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{
    Captured, Instant,
    output::{OomKills, Output},
    timeout_at,
};

/// Leads the child's process group, and kills it when its input closes. The kernel closes that pipe however the
/// runner ends, so not even `kill -9` leaves a child or a grandchild behind.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// A child process in a group of its own. Dropping it kills the group.
pub struct Process {
    child: Child,
    /// Never waited for before the group is killed, so the group's id cannot have passed to a stranger.
    guard: Child,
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
        Ok(Self { child: command.process_group(group.as_raw()).spawn()?, guard })
    }

    /// Runs a command with no input, to its end or to `deadline`, and then kills its group.
    pub async fn capture(command: &mut Command, deadline: Instant) -> io::Result<Captured> {
        let oom_kills = OomKills::now();
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let output = Output::of(&mut process.child, None);
        let status = timeout_at(deadline, process.wait()).await.ok().transpose()?;
        process.kill().await;
        Ok(output.capture(status.map(|status| oom_kills.exit(status))).await)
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

pub(super) fn id_of(process: &Child) -> Option<Pid> {
    process.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw)
}
