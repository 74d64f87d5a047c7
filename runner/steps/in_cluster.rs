//! `inCluster`: a process finds its credentials at the fixed path where a Pod has them. It gets a mount namespace of its
//! own for that, so nothing on the machine changes.

use std::{fs, path::Path, time::Duration};

use tokio::process::Command;

use crate::{
    api::Access,
    host::{run_tool, write_private},
    model::{Fault, FaultContext},
};

/// The rest of /var/run stays visible through a second mount. `$0` is the process's own directory.
const MOUNT: &str = r#"mount --rbind /var/run "$0/run" && mount -t tmpfs tmpfs /var/run &&
for entry in "$0"/run/*; do [ "${entry##*/}" = secrets ] || ln -s "$entry" /var/run/; done &&
mkdir -p /var/run/secrets/kubernetes.io && ln -s "$0/serviceaccount" /var/run/secrets/kubernetes.io/ && exec "$@""#;
/// The flags for root, and those for any other user.
const UNSHARE_FLAGS: [&[&str]; 2] = [&["--mount"], &["--mount", "--map-root-user"]];

pub(super) async fn as_in_pod(
    command: &Command,
    access: &Access,
    token: &str,
    namespace: &str,
    dir: &Path,
) -> Result<Command, Fault> {
    let (host, port, authority) = access.server()?;
    let account = dir.join("serviceaccount");
    for made in [&account, &dir.join("run")] {
        fs::create_dir_all(made).doing("make a directory for the controller")?;
    }
    for (name, content) in [("token", token.as_bytes()), ("namespace", namespace.as_bytes()), ("ca.crt", &authority)] {
        write_private(&account.join(name), content)?;
    }

    let own = command.as_std();
    let mut wrapped = unshare(working_flags(dir).await?, dir);
    wrapped.arg(own.get_program()).args(own.get_args());
    wrapped.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.envs([("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port.to_string())]);
    if let Some(working_dir) = own.get_current_dir() {
        wrapped.current_dir(working_dir);
    }
    Ok(wrapped)
}

fn unshare(flags: &[&str], dir: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(flags).args(["/bin/sh", "-c", MOUNT]).arg(dir);
    command
}

async fn working_flags(dir: &Path) -> Result<&'static [&'static str], Fault> {
    let mut cause = String::new();
    for flags in UNSHARE_FLAGS {
        match run_tool(unshare(flags, dir).arg("true"), Duration::from_secs(10)).await {
            Ok(_) => return Ok(flags),
            Err(fault) => cause = fault.message,
        }
    }
    Err(Fault::unavailable(format!("`inCluster` needs Linux, `unshare`, and leave to make a user namespace: {cause}"))
        .remedy("on Ubuntu, set the sysctl kernel.apparmor_restrict_unprivileged_userns=0; or let the process read KUBECONFIG"))
}
