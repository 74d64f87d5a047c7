//! The native provider: its settings, its privacy, and what happens when a cluster or the runner dies.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use nix::sys::signal::Signal;

use crate::project::{NEWEST, OLDEST, Output, Project, TRIVIAL, eventually, signal};

#[test]
fn a_cluster_that_cannot_start_gives_errors_with_its_log_and_the_others_finish() {
    let project = Project::cold();
    project.write("s.yaml", TRIVIAL).write(
        "matrix.yaml",
        "versions: [1.34]
clusters:
  - {version: 1.34, name: gate, featureGates: {NoSuchGate: true}}
  - {version: 1.34, name: manager, flags: {controllerManager: [--no-such-flag]}}
",
    );
    project.run(&["run", "s.yaml"]).exits(3).says("unrecognized feature gate: NoSuchGate");
    let cells = project.cells();
    assert_eq!(project.statuses(), ["passed", "error", "error"]);
    assert!(cells[1].message().starts_with("kube-apiserver exited with code 1"), "{:?}", cells[1]);
    assert!(cells[2].log.as_ref().unwrap().contains("no-such-flag"), "{:?}", cells[2]);
    project.assert_nothing_is_left();
}

#[test]
fn settings_apply_to_their_own_column() {
    let project = Project::cold();
    project.write(
        "matrix.yaml",
        "versions: 1.17
clusters:
  - version: 1.17
    name: changed
    controllers: false
    featureGates: {ServerSideApply: false}
    flags: {apiserver: [--runtime-config=batch/v1beta1=false]}
",
    );
    project.write(
        "s.yaml",
        "name: s
tests:
  - {name: gate, steps: [{apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]}
  - {name: flag, steps: [{list: {apiVersion: batch/v1beta1, kind: CronJob}}]}
  - {name: controllers, requires: controllers, steps: &any [{request: {path: /version}}]}
  - {name: pods, requires: pods, steps: *any}
  - {name: newer, versions: '>=1.18', steps: *any}
  - name: account
    steps: [{create: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}}]
",
    );
    project.run(&["run", "s.yaml"]).exits(1);
    let column = |name: Option<&str>| {
        let cells = project.cells().into_iter().filter(|cell| cell.cluster.as_deref() == name);
        cells.map(|cell| cell.status).collect::<Vec<_>>()
    };
    assert_eq!(column(None), ["passed", "passed", "passed", "skipped", "skipped", "passed"]);
    assert_eq!(column(Some("changed")), ["failed", "failed", "skipped", "skipped", "skipped", "passed"]);
    assert!(!project.path("results/logs/1.17.5-changed/kube-controller-manager.log").exists());

    project
        .run(&["run", "s.yaml", "--cluster", "changed", "--filter", "/(pods|controllers)"])
        .exits(4);
    assert_eq!(project.cells()[0].message(), "needs controllers: this column has `controllers: false`");
}

#[test]
fn the_only_port_is_the_apiservers_the_keys_are_private_and_a_signal_stops_everything() {
    let mut keys = Vec::new();
    for (version, sent, code) in [(OLDEST, Signal::SIGINT, 130), (NEWEST, Signal::SIGTERM, 143)] {
        let project = Project::cold();
        let child = project.start_waiting(&["--versions", version]);

        let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
        let sockets: Vec<Vec<&str>> = tables
            .iter()
            .flat_map(|table| table.lines())
            .map(|line| line.split_whitespace().collect())
            .collect();
        let mut listening = Vec::new();
        for (program, id) in project.processes() {
            for file in fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten() {
                let target = fs::read_link(file.path()).unwrap_or_default();
                let own = |fields: &&Vec<&str>| {
                    fields[3] == "0A" && target.as_os_str() == &*format!("socket:[{}]", fields[9])
                };
                listening.extend(sockets.iter().filter(own).map(|fields| format!("{program} {}", &fields[1][..8])));
            }
        }
        assert_eq!(listening, ["kube-apiserver 0100007F"]);

        let folder = fs::read_dir(project.temporary())
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(|dir| dir.join("ca.key").exists())
            .unwrap();
        let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode(""), mode("ca.key"), mode("controllers.kubeconfig")], [0o700, 0o600, 0o600]);
        keys.push(fs::read(folder.join("ca.key")).unwrap());

        signal(&child, sent);
        Output::of(child).exits(code);
        assert_eq!(project.statuses(), ["passed", "error"]);
        eventually("the command is gone", || project.processes().is_empty());
        project.assert_nothing_is_left();
    }
    assert_ne!(keys[0], keys[1]);
}

#[test]
fn no_child_outlives_a_killed_runner_and_the_next_run_sweeps_only_its_folder() {
    let project = Project::cold();
    let child = project.start_waiting(&["--versions", NEWEST]);
    signal(&child, Signal::SIGKILL);
    Output::of(child);
    eventually("the children are gone", || project.processes().is_empty());
    assert_eq!(fs::read_dir(project.temporary()).unwrap().count(), 2, "that of the cluster, and that of the logs");

    let strangers = project.temporary().join("kubematrix-notes");
    fs::create_dir(&strangers).unwrap();
    Project::new()
        .env("TMPDIR", project.temporary().display())
        .write("s.yaml", TRIVIAL)
        .run(&["run", "s.yaml", "--versions", NEWEST])
        .exits(0);
    fs::remove_dir(strangers).unwrap();
    project.assert_nothing_is_left();
}

#[test]
fn a_crash_in_a_test_is_an_error_and_the_other_tests_get_a_new_cluster() {
    let project = Project::cold();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: a kind of one letter crashes this apiserver
    exclusive: true
    knownFailure: {reason: this must not hide the crash}
    steps:
      - create:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: xs.example.com}
          spec:
            group: example.com
            scope: Cluster
            names: {kind: X, plural: xs}
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
      - {watch: {apiVersion: example.com/v1, kind: X}, timeout: 2m}
  - {name: next, steps: [{request: {path: /version}}]}
",
    );
    project.run(&["run", "s.yaml", "--versions", OLDEST]).exits(3);
    let cells = project.cells();
    assert_eq!(project.statuses(), ["error", "passed"]);
    assert!(cells[0].log.as_ref().unwrap().contains("panic"), "{:?}", cells[0]);
}

#[test]
fn a_local_folder_is_run_in_place_and_must_hold_the_version_that_it_claims() {
    let project = Project::without_lock().env("KUBEMATRIX_SOURCES", "local=bin");
    for folder in ["bin/v1.34.3", "bin/1.33.0/bin"] {
        fs::create_dir_all(project.path(folder)).unwrap();
        // As in envtest's archives, there is no controller-manager.
        for program in Project::real_programs(NEWEST)
            .iter()
            .filter(|path| !path.ends_with("kube-controller-manager"))
        {
            symlink(program, project.path(folder).join(program.file_name().unwrap())).unwrap();
        }
    }
    let needy = "name: z\ntests: [{name: t, requires: controllers, steps: [{request: {path: /version}}]}]";
    project.write("s/a.yaml", TRIVIAL).write("s/b.yaml", needy).run(&["run", "s"]).exits(3);
    assert_eq!(project.statuses(), ["error", "passed", "skipped", "skipped"]);
    assert_eq!(project.cells()[0].message(), "the server is 1.34.3, not the 1.33.0 that was asked for");
}
