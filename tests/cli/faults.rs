//! Servers that die or hang in the middle of a test, retries, and signals.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::project::{NEWEST, Output, Project, TRIVIAL, eventually, signal};

/// The first test waits for the file `go`, and then would pass or be a known failure by `step`.
fn suite(step: &str, mark: &str) -> String {
    format!(
        "name: s
tests:
  - name: hit
    exclusive: true
    {mark}
    steps:
      - {{run: 'touch waiting; until test -e go; do sleep 0.05; done', timeout: 5m}}
      - {step}
  - {{name: next, steps: [{{request: {{path: /version}}}}]}}
"
    )
}

const ABSENT: &str = "{absent: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, timeout: 2s}";
const ANY_FAILURE: &str = "knownFailure: {reason: this must not hide it}";

/// Runs the suite on one cluster for each of `hits`, and sends each signal to each server while the first test waits.
fn hit(suite: &str, hits: &[(&str, Signal)]) -> Vec<Project> {
    let start = |(program, sent): &(&str, Signal)| {
        let project = Project::cold().env("KUBEMATRIX_SERVER_TIMEOUT", "10s");
        let child = project
            .write("s.yaml", suite)
            .command(&["run", "s.yaml", "--versions", NEWEST])
            .spawn()
            .unwrap();
        eventually("the test waits", || project.path("waiting").exists());
        let (_, id) = project.processes().into_iter().find(|(name, _)| name.starts_with(program)).unwrap();
        project.signal(program, *sent);
        // On a busy machine a large process takes longer to die than the test takes to end.
        eventually("it is gone", || *sent != Signal::SIGKILL || kill(Pid::from_raw(id), None).is_err());
        project.write("go", "");
        (project, child)
    };
    let finish = |(project, child): (Project, _)| {
        Output::of(child).exits(3);
        assert_eq!(project.statuses(), ["error", "passed"], "{:?}", project.cells());
        assert!(project.cells()[0].log.is_some(), "{:?}", project.cells());
        project.assert_nothing_is_left();
        project
    };
    hits.iter().map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_server_that_dies_gives_an_error_and_absent_does_not_pass() {
    let hits = ["etcd", "kube-apiserver", "kube-controller"].map(|program| (program, Signal::SIGKILL));
    for (project, (program, _)) in hit(&suite(ABSENT, ""), &hits).iter().zip(hits) {
        assert!(project.cells()[0].message().starts_with(program), "{:?}", project.cells());
    }
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_server_that_hangs_gives_an_error_and_no_known_failure() {
    let collected = "{assert: {apiVersion: v1, kind: ConfigMap, metadata: {name: never}}, timeout: 2s}";
    let hits = ["etcd", "kube-apiserver", "kube-controller"].map(|program| (program, Signal::SIGSTOP));
    let projects = hit(&suite(collected, ANY_FAILURE), &hits);
    assert_eq!(projects[2].cells()[0].message(), "kube-controller-manager did nothing for 10 s");
}

#[test]
fn a_time_out_during_a_pause_is_an_error_although_the_server_recovers() {
    let project = Project::cold();
    let child = project
        .write("s.yaml", suite(ABSENT, ""))
        .command(&["run", "s.yaml", "--versions", NEWEST])
        .spawn()
        .unwrap();
    eventually("the test waits", || project.path("waiting").exists());
    project.signal("kube-apiserver", Signal::SIGSTOP);
    project.write("go", "");
    std::thread::sleep(Duration::from_secs(4));
    project.signal("kube-apiserver", Signal::SIGCONT);
    Output::of(child).exits(3).says("it paused for");
    assert_eq!(project.statuses(), ["error", "passed"]);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn retries_report_flaky_and_keep_every_attempt() {
    let project = Project::cold();
    project.write(
        "s.yaml",
        "name: s
tests:
  - {name: third time, steps: [{run: 'echo >>tries; echo try $(wc -l <tries); test $(wc -l <tries) = 3'}]}
  - {name: never, steps: [{assert: 'false'}]}
  - {name: always, steps: [{run: 'echo >>once'}]}
",
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST, "--retries", "2"]).exits(1);
    assert_eq!(
        (project.statuses(), project.read("once")),
        (["flaky", "failed", "passed"].map(String::from).to_vec(), "\n".into())
    );
    let results: Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
    let attempts = |cell: usize| results["results"][cell]["attempts"].as_array().unwrap();
    assert_eq!(
        attempts(0)
            .iter()
            .map(|attempt| attempt["step"]["answer"].as_str().unwrap().lines().last())
            .collect::<Vec<_>>(),
        [Some("try 1"), Some("try 2")]
    );
    assert_eq!(attempts(1).len(), 2);

    project
        .run(&["exec", "--versions", NEWEST, "--retries", "1", "--", "sh", "-c", "test -e again || ! touch again"])
        .exits(0);
    assert_eq!(project.statuses(), ["flaky"]);
}

#[test]
fn a_signal_during_the_boot_marks_every_cell() {
    let project = Project::cold();
    let child = project
        .write("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
        .command(&["check", "a.yaml", "--versions", "1.17,1.34", "-j1"])
        .spawn()
        .unwrap();
    eventually("it boots", || project.processes().iter().any(|(program, _)| program == "etcd"));
    signal(&child, Signal::SIGTERM);
    Output::of(child).exits(143);
    assert_eq!(project.statuses(), ["error", "error"]);
    eventually("its servers are gone", || project.processes().is_empty());
    project.assert_nothing_is_left();
}

#[test]
fn a_second_signal_does_not_wait_for_a_slow_stop() {
    let project = Project::cold();
    let child = project.start_waiting(&["--versions", NEWEST, "--keep"]);
    let keeper = project
        .processes()
        .into_iter()
        .find(|(program, id)| program == "kubematrix" && id.unsigned_abs() != child.id());
    let keeper = nix::unistd::Pid::from_raw(keeper.unwrap().1);
    nix::sys::signal::kill(keeper, Signal::SIGSTOP).unwrap();
    signal(&child, Signal::SIGINT);
    signal(&child, Signal::SIGTERM);
    assert!(matches!(Output::of(child).code, Some(130 | 143)) && !project.path("results/results.json").exists());
    nix::sys::signal::kill(keeper, Signal::SIGCONT).unwrap();
    eventually("the children are gone", || project.processes().is_empty());
}

#[test]
fn a_port_that_is_taken_is_tried_again() {
    let (project, taken) =
        (Project::cold().env("KUBEMATRIX_SOURCES", "local=bin"), TcpListener::bind("127.0.0.1:0").unwrap());
    project.link_programs(NEWEST);
    let apiserver = project.path("bin/1.34.3/kube-apiserver");
    fs::rename(&apiserver, apiserver.with_extension("real")).unwrap();
    let first_time =
        format!("test -e tried || {{ : >tried; set -- \"$@\" --secure-port={}; }}", taken.local_addr().unwrap().port());
    fs::write(&apiserver, format!("#!/bin/sh\n{first_time}\nexec \"$0.real\" \"$@\"")).unwrap();
    fs::set_permissions(&apiserver, fs::Permissions::from_mode(0o755)).unwrap();
    project.write("s.yaml", TRIVIAL).run(&["run", "s.yaml"]).exits(0);
    assert!(project.read("results/logs/1.34.3/kube-apiserver.log").contains("address already in use"));
}
