//! The process that stands between the runner and a user's command, and ends all that the command started.
//!
//! It is this program under another name. Its standard input is a socket to the runner, which sends a [`Spec`] and gets
//! [`Report`]s. The kernel closes that socket however the runner ends, and that is the order to stop.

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

/// Without "kubematrix" in it, so that `pkill kubematrix` leaves it to do its job.
pub(super) const NAME: &str = "km-supervisor";
/// Between SIGTERM and SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// After SIGKILL. What is left then belongs to another user, or is stuck in the kernel.
pub(super) const KILL_LIMIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// Whether an orphan becomes a child of the supervisor, and not of init.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");
/// It shares the command's process group, so a script's `kill 0` reaches it too.
const SURVIVED: [Signal; 9] = [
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

/// The command. It is not passed as arguments, which a test's `pkill -f` would match.
#[derive(Serialize, Deserialize)]
pub(super) struct Spec {
    program: OsString,
    arguments: Vec<OsString>,
    dir: Option<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started,
    NotStarted {
        errno: Option<i32>,
        cause: String,
    },
    /// The command itself, whatever it left running. This is a status as `wait` gives it.
    Exited(i32),
}

struct Supervisor {
    runner: UnixStream,
    command: Child,
    has_exited: bool,
}

impl Spec {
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
    let spec: Spec = serde_json::from_str(&line)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Caught rather than ignored or blocked, which the command would inherit.
        for survived in SURVIVED {
            drop(signal(SignalKind::from_raw(survived as i32))?);
        }
        let deaths = signal(SignalKind::child())?;
        let null = File::options().write(true).open("/dev/null")?;
        runner.set_nonblocking(true)?;
        let orders = tokio::net::UnixStream::from_std(runner.try_clone()?)?;
        match spec.spawn() {
            Ok(command) => {
                // The runner reads the output to its end, which must not wait for this process.
                let _ = unistd::dup2_stdout(&null).and(unistd::dup2_stderr(&null));
                send(&mut runner, &Report::Started);
                Supervisor { runner, command, has_exited: false }.watch(deaths, orders).await;
            }
            Err(cause) => {
                send(&mut runner, &Report::NotStarted { errno: cause.raw_os_error(), cause: cause.to_string() })
            }
        }
        Ok(())
    })
}

impl Supervisor {
    async fn watch(&mut self, mut deaths: tokio::signal::unix::Signal, mut orders: tokio::net::UnixStream) {
        while self.reap() {
            tokio::select! {
                _ = deaths.recv() => {}
                _ = orders.read_u8() => return self.end_all(&mut deaths).await,
            }
        }
    }

    async fn end_all(&mut self, deaths: &mut tokio::signal::unix::Signal) {
        // Each gets SIGTERM once, and what a trap starts gets none.
        let group = unistd::getpgrp();
        let mut strays = descendants();
        strays.retain(|process| unistd::getpgid(Some(*process)) != Ok(group));
        for signal in [Signal::SIGTERM, Signal::SIGCONT] {
            let _ = killpg(group, signal);
            send_to(&strays, signal);
        }
        let began = std::time::Instant::now();
        while self.reap() && began.elapsed() < GRACE + KILL_LIMIT {
            if began.elapsed() >= GRACE {
                send_to(&descendants(), Signal::SIGKILL);
            }
            tokio::select! {
                _ = deaths.recv() => {}
                () = sleep(POLL) => {}
            }
        }
    }

    /// Collects the children that have ended, and gives whether any descendant is left.
    fn reap(&mut self) -> bool {
        let command = Pid::from_raw(self.command.id().cast_signed());
        // This knows every signal, where nix has no name for a real-time one.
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
            send(&mut self.runner, &Report::Exited(status.into_raw()));
        }
    }
}

/// The runner may be gone.
fn send(runner: &mut UnixStream, report: &Report) {
    let _ = runner.write_all(format!("{}\n", serde_json::json!(report)).as_bytes());
}

fn send_to(processes: &[Pid], signal: Signal) {
    for process in processes {
        let _ = kill(*process, signal);
    }
}

/// By parentage. Where orphans go to init, the members of this process's group count as its children.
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
