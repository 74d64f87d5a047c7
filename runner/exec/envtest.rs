//! Points controller-runtime's envtest at a column's version, whether it uses our cluster or starts its own.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tracing::debug;

use super::{Exec, GoPackage, go_packages};
use crate::{
    audit::audit_flags,
    binaries::Program,
    host::REDUCED_GO_GC,
    model::{Fault, FaultContext},
    session::{Environment, Testbed},
};

const USE_EXISTING: &str = "USE_EXISTING_CLUSTER";
const WITHOUT_PROFILE: &str =
    "a control plane that envtest starts would lack the profile; set USE_EXISTING_CLUSTER=true";
/// envtest's own 20 seconds are for one version at a time, and here the columns share the machine.
const TIME_LIMITS: [&str; 2] = ["KUBEBUILDER_CONTROLPLANE_START_TIMEOUT", "KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT"];
/// With no default route, an apiserver finds no address to advertise, and exits. grep gives 2 where there is no /proc.
const WHEN_OFFLINE: &str = r#"grep -qs '^[^[:space:]]*[[:space:]]00000000' /proc/net/route
[ $? != 1 ] || set -- --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "$@""#;

impl Exec {
    /// The packages that the command tests, or may test. Without Go it has none.
    pub(super) async fn go_tests(&self) -> &[GoPackage] {
        let list = async || {
            let patterns = self.entry.run.go_test_patterns().unwrap_or_else(|| vec!["./..."]);
            let packages = go_packages(&self.dir, &patterns).await.inspect_err(|fault| debug!("{fault}"));
            packages.into_iter().flatten().filter(|package| package.has_tests).collect()
        };
        self.go_tests.get_or_init(list).await
    }

    /// Whether the command asks envtest for a control plane, or is a `go test` of nothing but packages that use envtest.
    pub(super) async fn only_uses_envtest(&self) -> bool {
        if let Some(value) = self.entry.env.get(USE_EXISTING) {
            return starts_control_plane(value);
        }
        if self.entry.run.go_test_patterns().is_none()
            || env::var(USE_EXISTING).is_ok_and(|value| !starts_control_plane(&value))
        {
            return false;
        }
        let packages = self.go_tests().await;
        !packages.is_empty() && packages.iter().all(|package| package.uses_envtest)
    }

    /// Why the command cannot run on this column: envtest would find no programs, those of another version, or no profile.
    pub(super) async fn skip_reason(&self, testbed: &Testbed) -> Option<String> {
        let own = self.entry.env.get(USE_EXISTING);
        let chosen = own.cloned().or_else(|| env::var(USE_EXISTING).ok());
        if testbed.options.profile.is_some() && chosen.is_none_or(|value| starts_control_plane(&value)) {
            return self
                .go_tests()
                .await
                .iter()
                .any(|package| package.uses_envtest)
                .then(|| WITHOUT_PROFILE.to_owned());
        }
        (own.is_some_and(|value| starts_control_plane(value)) && !is_native(testbed)).then(|| {
            format!("its {USE_EXISTING} makes envtest start a control plane, whose programs only native columns have")
        })
    }
}

fn is_native(testbed: &Testbed) -> bool {
    testbed.dirs.programs.join(Program::KubeApiserver.name()).exists()
}

/// Whether this value of [`USE_EXISTING`] makes envtest start its own control plane.
fn starts_control_plane(value: &str) -> bool {
    !value.eq_ignore_ascii_case("true")
}

/// A control plane that did not start says nothing about the code under test. Only the output tells of it.
pub(super) fn start_fault(output: &str, packages: &[GoPackage]) -> Option<Fault> {
    (output.contains("failed to start the controlplane. retried")
        && packages.iter().any(|package| package.uses_envtest))
    .then(|| {
        Fault::unavailable("envtest could not start its control plane").remedy(
            "on a busy machine, lower --jobs or raise KUBEBUILDER_CONTROLPLANE_START_TIMEOUT; \
             KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT=true shows the servers' logs",
        )
    })
}

/// Sets envtest's variables. Where it can, each package starts its own control plane, as it does without kubematrix.
pub(super) fn prepare(environment: &mut Environment, testbed: &Testbed) -> Result<(), Fault> {
    let programs = &testbed.dirs.programs;
    let [etcd, apiserver] = [Program::Etcd, Program::KubeApiserver].map(|program| programs.join(program.name()));
    let is_own = is_native(testbed) && env::var(USE_EXISTING).ok().is_none_or(|value| starts_control_plane(&value));
    environment.set(USE_EXISTING, (!is_own).to_string());
    environment.set("KUBEBUILDER_ASSETS", programs);
    if is_native(testbed) {
        // These outrank KUBEBUILDER_ASSETS, which kubebuilder's Makefile sets to a version of its own.
        environment.set("TEST_ASSET_ETCD", etcd);
        environment.set("TEST_ASSET_KUBE_APISERVER", write_wrapper(&apiserver, testbed)?);
        for name in TIME_LIMITS.into_iter().filter(|name| env::var_os(name).is_none()) {
            environment.set(name, "3m");
        }
    }
    Ok(())
}

/// Runs `apiserver` with the column's flags and, unless it has audit flags already, with a log for our record.
fn write_wrapper(apiserver: &Path, testbed: &Testbed) -> Result<PathBuf, Fault> {
    let dir = testbed.dirs.envtest();
    let audit = shell_words::join(audit_flags(&dir)?);
    let quoted = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
    let (gc, percent) = REDUCED_GO_GC;
    let refusal = testbed
        .options
        .profile
        .as_ref()
        .map(|_| format!("echo '{WITHOUT_PROFILE}' >&2; exit 1\n"))
        .unwrap_or_default();
    let script = format!(
        "#!/bin/sh\n{refusal}{WHEN_OFFLINE}\nset -- \"$@\" {flags}\ncase \" $*\" in *' --audit-'*) ;; *) set -- \"$@\" {audit} --audit-log-path={dir}/$$.log ;; esac\nexport {gc}={percent}\nexec {apiserver} \"$@\"\n",
        flags = shell_words::join(&testbed.options.apiserver_flags),
        dir = quoted(&dir),
        apiserver = quoted(apiserver),
    );
    let wrapper = dir.join(Program::KubeApiserver.name());
    let written =
        fs::write(&wrapper, script).and_then(|()| fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o700)));
    written.doing("write a kube-apiserver for envtest").map(|()| wrapper)
}
