//! Makes the namespaces, and runs the command in them.

use std::{
    env, fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus},
};

use nix::{
    errno::Errno,
    sched::{CloneFlags, unshare},
    sys::signal::{Signal, raise},
    unistd::{chroot, getegid, geteuid},
};

use super::{Sandbox, Spec, network, root::Root};
use crate::{
    host::supervisor::catch_signals,
    model::{Fault, FaultContext},
};

pub(super) fn run(
    Spec { sandbox: Sandbox { mounts, network, container_values }, root, words }: Spec,
) -> Result<ExitCode, Fault> {
    let dir = env::current_dir().doing("find the working directory")?;
    let values = env::vars_os().map(|(_, value)| value).chain(words.clone());
    let values = values.filter(|value| !container_values.iter().any(|own| value == own.as_str()));
    let mut needed: Vec<PathBuf> = values.flat_map(|value| Vec::from_iter(env::split_paths(&value))).collect();
    needed.extend([dir.clone(), root.clone()]);

    enter_mount_namespace().doing("make a mount namespace")?;
    if let Some(network) = &network {
        network::enter(network).doing("make a network namespace")?;
    }
    Root::new(mounts, &needed).build(&root).doing("mount the Pod's files")?;
    chroot(&root).doing("enter the sandbox")?;
    env::set_current_dir(dir).doing("enter the working directory")?;

    let Some((program, arguments)) = words.split_first() else { return Ok(ExitCode::SUCCESS) };
    let mut command = Command::new(program);
    command.args(arguments);
    let ended = if network.is_some() { outlive(&mut command) } else { Err(command.exec()) };
    let status = ended.doing(format_args!("start `{}`", program.display()))?;
    // The runner tells a kill for want of memory by this signal.
    if status.signal() == Some(Signal::SIGKILL as i32) {
        let _ = raise(Signal::SIGKILL);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

/// A user who is not root needs a user namespace too, and keeps their ids in it.
fn enter_mount_namespace() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    match unshare(CloneFlags::CLONE_NEWNS) {
        Err(Errno::EPERM) => unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?,
        other => return Ok(other?),
    }
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// This process carries the command's connections, which the command still needs while it shuts down.
fn outlive(command: &mut Command) -> io::Result<ExitStatus> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    catch_signals()?;
    command.status()
}
