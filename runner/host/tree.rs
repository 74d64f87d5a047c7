//! A user's command with all its descendants, as the runner sees them through their [`supervisor`].

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    process::{Child, Command},
    sync::watch,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    Captured, Instant, ProcessExit,
    capacity::oom_kills,
    describe_exit,
    output::Output,
    process::{kill_group_of, send_signal},
    supervisor::{self, CommandEvent, CommandSpec, KILL_LIMIT},
    time_limits::STOP_TIMEOUT,
    timeout, timeout_at,
};
use crate::{
    model::{Fault, FaultContext},
    secrets,
};

const START: &str = "start a command's supervisor";

/// Starts commands, and knows which are not yet gone.
#[derive(Default)]
pub struct ProcessTrees {
    tasks: TaskTracker,
    stop_all: CancellationToken,
}

/// Dropping the tree ends the command and its descendants: SIGTERM first, and SIGKILL after a grace period.
pub struct ProcessTree {
    state: watch::Receiver<TreeState>,
    stop: DropGuard,
    /// If this is cancelled before `stop`, the command gets no SIGTERM.
    crash: CancellationToken,
    output: Output,
}

#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    /// The command itself could not start, such as a program that is not there.
    #[error(transparent)]
    Command(io::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
}

#[derive(Clone, Copy, Default)]
struct TreeState {
    exit: Option<ProcessExit>,
    is_gone: bool,
}

/// The runner's side of a supervisor.
struct SupervisorLink {
    supervisor: Child,
    events: Lines<BufReader<OwnedReadHalf>>,
    /// Closing this half of the socket tells the supervisor to stop the command.
    control: OwnedWriteHalf,
}

impl ProcessTrees {
    /// Runs a command to its end or to `deadline`, and then ends whatever it left running. `log` gets its output even if
    /// this is cancelled.
    pub async fn capture(
        &self,
        command: &Command,
        deadline: Instant,
        log: Option<&Path>,
    ) -> Result<Captured, NotStarted> {
        let log = log.map(open_log).transpose()?;
        let tree = self.spawn(command, [Stdio::piped(), Stdio::piped()], log).await?;
        let exit = timeout_at(deadline, tree.exited()).await.ok().flatten();
        tree.stop().await;
        Ok(tree.output.capture(exit).await)
    }

    /// For [`ProcessTree::capture_and_linger`].
    pub async fn piped(&self, command: &Command) -> Result<ProcessTree, NotStarted> {
        self.spawn(command, [Stdio::piped(), Stdio::piped()], None).await
    }

    /// Appends the command's output to `log`.
    pub async fn logged(&self, command: &Command, log: &Path) -> Result<ProcessTree, NotStarted> {
        self.spawn(command, [open_log(log)?.into(), open_log(log)?.into()], None).await
    }

    /// Ends every command, and waits until all are gone.
    pub async fn stop_all(&self) {
        self.stop_all.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn spawn(
        &self,
        command: &Command,
        streams: [Stdio; 2],
        log: Option<File>,
    ) -> Result<ProcessTree, NotStarted> {
        for (name, value) in command.as_std().get_envs() {
            secrets::learn_variable(name, value.unwrap_or_default());
        }
        let oom_count = oom_kills();
        let mut link = SupervisorLink::open(streams).doing(START)?;
        let output = Output::of(&mut link.supervisor, log);
        let pipes = output.clone();
        let spec = serde_json::to_string(&CommandSpec::of(command.as_std())).doing(START)? + "\n";
        let stop = self.stop_all.child_token();
        let (changes, state) = watch::channel(TreeState::default());
        let (started, outcome) = tokio::sync::oneshot::channel();
        let crash = CancellationToken::new();
        let (stopping, crashing) = (stop.clone(), crash.clone());
        // A task from the first moment, so that a caller which is cancelled leaves nothing untracked.
        self.tasks.spawn(async move {
            let _ = started.send(link.start(&spec).await);
            let on_exit = |status| {
                changes
                    .send_modify(|state| state.exit = state.exit.or_else(|| Some(ProcessExit::new(status, oom_count))));
            };
            link.follow(&stopping, &crashing, on_exit).await;
            changes.send_modify(|state| state.is_gone = true);
            pipes.drain().await;
        });
        let tree = ProcessTree { state, stop: stop.drop_guard(), crash, output };
        outcome.await.doing(START)?.map(|()| tree)
    }
}

impl ProcessTree {
    /// How the command itself ended, if it has.
    pub fn exit(&self) -> Option<ProcessExit> {
        self.state.borrow().exit
    }

    /// Whether the command or any descendant still runs.
    pub fn is_alive(&self) -> bool {
        !self.state.borrow().is_gone
    }

    pub async fn exited(&self) -> Option<ProcessExit> {
        self.state.clone().wait_for(|state| state.exit.is_some()).await.ok()?.exit
    }

    /// Waits for the command's output. Unless it timed out, what it leaves running goes on until the tree is dropped.
    pub async fn capture_and_linger(&self, deadline: Instant) -> Captured {
        let exit = timeout_at(deadline, self.exited()).await.ok().flatten();
        if exit.is_none() {
            self.stop().await;
        }
        self.output.capture(exit).await
    }

    /// Like [`Self::stop`], but with SIGKILL at once.
    pub async fn kill(&self) {
        self.crash.cancel();
        self.stop().await;
    }

    /// Ends the command and its descendants, and waits until all are gone.
    pub async fn stop(&self) {
        self.stop.token().cancel();
        let _ = self.state.clone().wait_for(|state| state.is_gone).await;
    }
}

impl SupervisorLink {
    fn open([stdout, stderr]: [Stdio; 2]) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (events, control) = UnixStream::from_std(ours)?.into_split();
        let supervisor = Command::new(own_program()?)
            .arg0(supervisor::NAME)
            .stdin(OwnedFd::from(theirs))
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0)
            .spawn()?;
        Ok(Self { supervisor, events: BufReader::new(events).lines(), control })
    }

    async fn start(&mut self, spec: &str) -> Result<(), NotStarted> {
        let _ = self.control.write_all(spec.as_bytes()).await;
        match next_event(&mut self.events).await {
            Some(CommandEvent::NotStarted { errno, cause }) => {
                Err(NotStarted::Command(errno.map_or_else(|| io::Error::other(cause), io::Error::from_raw_os_error)))
            }
            Some(_) => Ok(()),
            None => match self.kill_group().await {
                // A command can kill its whole group before the report is sent.
                status if status.signal() == Some(Signal::SIGKILL as i32) => Ok(()),
                status => Err(Fault::exited(format!("cannot {START}: it {}", describe_exit(status))).into()),
            },
        }
    }

    /// Returns once the supervisor is gone. The first call of `exited` says how the command ended.
    async fn follow(mut self, stop: &CancellationToken, crash: &CancellationToken, exited: impl Fn(ExitStatus)) {
        let Self { supervisor, events, control } = &mut self;
        let reading = async {
            while let Some(event) = next_event(events).await {
                if let CommandEvent::Exited(status) = event {
                    exited(ExitStatus::from_raw(status));
                }
            }
        };
        let stopping = async {
            stop.cancelled().await;
            if crash.is_cancelled() {
                let _ = control.write_u8(0).await;
            }
            let _ = control.shutdown().await;
            send_signal(supervisor, Signal::SIGCONT);
            // Past this, the supervisor itself is stuck.
            let _ =
                timeout(STOP_TIMEOUT.get() + KILL_LIMIT + Duration::from_secs(3), std::future::pending::<()>()).await;
        };
        tokio::select! {
            () = reading => {}
            () = stopping => {}
        }
        let status = self.kill_group().await;
        // With no report, the command went with its supervisor.
        exited(if status.success() { killed() } else { status });
    }

    /// For when the supervisor was killed or is stuck.
    async fn kill_group(&mut self) -> ExitStatus {
        kill_group_of(&self.supervisor);
        self.supervisor.wait().await.unwrap_or_else(|_| killed())
    }
}

fn open_log(log: &Path) -> Result<File, Fault> {
    let file = File::options().create(true).append(true).open(log);
    file.doing(format_args!("write {}", log.display()))
}

async fn next_event(events: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<CommandEvent> {
    serde_json::from_str(&events.next_line().await.ok()??).ok()
}

fn killed() -> ExitStatus {
    ExitStatus::from_raw(Signal::SIGKILL as i32)
}

/// On Linux the path still works after a build has replaced the file.
pub(super) fn own_program() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { std::env::current_exe() }
}
