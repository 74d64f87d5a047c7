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

use super::{Captured, Instant, ProcessExit, capacity::oom_kills, output::Output, timeout_at};

/// A shell script that leads the child's process group, and kills the group when its input closes. The kernel closes
/// that pipe however the runner ends, so not even `kill -9` leaves a child or a grandchild behind.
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
        let oom_count = oom_kills();
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let output = Output::of(&mut process.child, None);
        let status = timeout_at(deadline, process.wait()).await.ok().transpose()?;
        process.kill().await;
        Ok(output.capture(status.map(|status| ProcessExit::new(status, oom_count))).await)
    }

    pub fn pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>) {
        (self.child.stdin.take(), self.child.stdout.take())
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Stops or continues the child alone: its guard must keep running.
    pub fn suspend(&self, suspended: bool) {
        send_signal(&self.child, if suspended { Signal::SIGSTOP } else { Signal::SIGCONT });
    }

    /// Kills the group, and waits until the child is gone.
    pub async fn kill(&mut self) {
        kill_group_of(&self.guard);
        let _ = self.child.kill().await;
        let _ = self.guard.wait().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill_group_of(&self.guard);
    }
}

pub(super) fn send_signal(process: &Child, signal: Signal) {
    let _ = id_of(process).map(|id| kill(id, signal));
}

/// Does nothing once `leader` has been waited for, since the group's id may then be another process's.
pub(super) fn kill_group_of(leader: &Child) {
    let _ = id_of(leader).map(|group| killpg(group, Signal::SIGKILL));
}

fn id_of(process: &Child) -> Option<Pid> {
    process.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw)
}
