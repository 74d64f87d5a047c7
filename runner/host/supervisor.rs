//! The process that stands between the runner and a user's command, and ends all that the command started.
//!
//! The supervisor is this program under another name. Its standard input is a socket to the runner, which sends a
//! [`CommandSpec`] and gets [`CommandEvent`]s. The kernel closes that socket however the runner ends, which stops the
//! command.

use super::time_limits::STOP_TIMEOUT;
use std::{
    collections::HashMap,
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{self, Pid},
};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tokio::{
    io::AsyncReadExt,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

/// The name has no "kubematrix" in it, so that `pkill kubematrix` leaves the supervisor to do its job.
pub(super) const NAME: &str = "km-supervisor";
/// How long to wait after SIGKILL. What is left then belongs to another user, or is stuck in the kernel.
pub(super) const KILL_LIMIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// Whether an orphan becomes a child of the supervisor, and not of init.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
/// The supervisor shares the command's process group, so it must survive a script's `kill 0`.
const CAUGHT_SIGNALS: [Signal; 9] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
];

/// The command to run. It is not passed as arguments, which a test's `pkill -f` would match.
#[derive(Serialize, Deserialize)]
pub(super) struct CommandSpec {
    program: OsString,
    arguments: Vec<OsString>,
    dir: Option<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum CommandEvent {
    Started,
    NotStarted {
        errno: Option<i32>,
        cause: String,
    },
    /// The raw `wait` status of the command itself, whatever it left running.
    Exited(i32),
}

struct Supervisor {
    runner: UnixStream,
    command: Child,
    has_exited: bool,
}

impl CommandSpec {
    pub fn of(command: &Command) -> Self {
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            dir: command.get_current_dir().map(Into::into),
            env: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
        }
    }

    fn spawn(self) -> io::Result<Child> {
        let mut command = Command::new(self.program);
        command.args(self.arguments).stdin(Stdio::null());
        if let Some(dir) = self.dir {
            command.current_dir(dir);
        }
        for (name, value) in self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.spawn()
    }
}

/// Whether this process was started to be a supervisor.
pub fn is_supervisor() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// Returns once nothing of the command is left.
pub fn supervise() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_child_subreaper(true)?;
        nix::sys::prctl::set_name(&std::ffi::CString::new(NAME)?)?;
    }
    let mut runner = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&runner).read_line(&mut line)?;
    let spec: CommandSpec = serde_json::from_str(&line)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        catch_signals()?;
        let child_exits = signal(SignalKind::child())?;
        let null = File::options().write(true).open("/dev/null")?;
        runner.set_nonblocking(true)?;
        let control = tokio::net::UnixStream::from_std(runner.try_clone()?)?;
        match spec.spawn() {
            Ok(command) => {
                // The runner reads the output to its end, which must not wait for this process.
                let _ = unistd::dup2_stdout(&null).and(unistd::dup2_stderr(&null));
                send(&mut runner, &CommandEvent::Started);
                Supervisor { runner, command, has_exited: false }.watch(child_exits, control).await;
            }
            Err(cause) => {
                send(&mut runner, &CommandEvent::NotStarted { errno: cause.raw_os_error(), cause: cause.to_string() })
            }
        }
        Ok(())
    })
}

/// Caught rather than ignored or blocked, which the command would inherit.
pub(super) fn catch_signals() -> io::Result<()> {
    CAUGHT_SIGNALS
        .into_iter()
        .try_for_each(|caught| signal(SignalKind::from_raw(caught as i32)).map(drop))
}

impl Supervisor {
    async fn watch(&mut self, mut child_exits: tokio::signal::unix::Signal, mut control: tokio::net::UnixStream) {
        while self.reap() {
            tokio::select! {
                _ = child_exits.recv() => {}
                // A byte asks for a crash, and the end of the stream for a stop.
                byte = control.read_u8() => {
                    let grace = if byte.is_ok() { Duration::ZERO } else { STOP_TIMEOUT.get() };
                    return self.terminate_all(&mut child_exits, grace).await;
                }
            }
        }
    }

    async fn terminate_all(&mut self, child_exits: &mut tokio::signal::unix::Signal, grace: Duration) {
        // Each process gets SIGTERM once, and what a trap starts gets none.
        let group = unistd::getpgrp();
        let mut strays = descendants();
        strays.retain(|process| unistd::getpgid(Some(*process)) != Ok(group));
        for signal in [Signal::SIGTERM, Signal::SIGCONT].into_iter().filter(|_| !grace.is_zero()) {
            let _ = killpg(group, signal);
            strays.iter().for_each(|stray| _ = kill(*stray, signal));
        }
        let began = std::time::Instant::now();
        while self.reap() && began.elapsed() < grace + KILL_LIMIT {
            if began.elapsed() >= grace {
                descendants().into_iter().for_each(|process| _ = kill(process, Signal::SIGKILL));
            }
            tokio::select! {
                _ = child_exits.recv() => {}
                () = sleep(POLL) => {}
            }
        }
    }

    /// Collects the children that have ended, and gives whether any descendant is left.
    fn reap(&mut self) -> bool {
        let command = Pid::from_raw(self.command.id().cast_signed());
        // `try_wait` knows every signal, while nix has no name for a real-time one.
        if !self.has_exited
            && let Ok(Some(status)) = self.command.try_wait()
        {
            self.report_exit(status);
        }
        loop {
            let status = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(process, code)) if process == command => code << 8,
                Ok(WaitStatus::Signaled(process, signal, _)) if process == command => signal as i32,
                Err(Errno::EINVAL) if kill(command, None).is_err() => Signal::SIGKILL as i32,
                Ok(WaitStatus::StillAlive) => return true,
                Err(Errno::ECHILD) => return !ADOPTS_ORPHANS && !descendants().is_empty(),
                _ => continue,
            };
            self.report_exit(ExitStatus::from_raw(status));
        }
    }

    fn report_exit(&mut self, status: ExitStatus) {
        if !std::mem::replace(&mut self.has_exited, true) {
            send(&mut self.runner, &CommandEvent::Exited(status.into_raw()));
        }
    }
}

/// Ignores errors, since the runner may be gone.
fn send(runner: &mut UnixStream, event: &CommandEvent) {
    let _ = runner.write_all(format!("{}\n", serde_json::json!(event)).as_bytes());
}

/// Found by parent ids. Where orphans go to init, the members of this process's group count as its children.
fn descendants() -> Vec<Pid> {
    let own = Pid::this();
    let id = |process: sysinfo::Pid| Pid::from_raw(process.as_u32().cast_signed());
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (process, about) in system.processes() {
        let process = id(*process);
        let is_member = !ADOPTS_ORPHANS
            && process != own
            && about.status() != ProcessStatus::Zombie
            && unistd::getpgid(Some(process)) == Ok(own);
        if let Some(parent) = if is_member { Some(own) } else { about.parent().map(id) } {
            children.entry(parent).or_default().push(process);
        }
    }
    let mut found = children.remove(&own).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}
