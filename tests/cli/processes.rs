//! A user's commands end with all their descendants, and get the time to run their traps.

use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::project::{NEWEST, Output, Project, eventually, signal};

/// Leaves a process behind by each way out of a process group, and notes their ids.
const ESCAPE: &str = r#"
setsid sh -c 'echo $$ >>ids; exec sleep 600' >/dev/null 2>&1 &
bash -c 'set -m; sleep 600 >/dev/null 2>&1 & echo $! >>ids'
timeout 600 sh -c 'echo $$ >>ids; exec sleep 600' &
(env -i setsid sh -c 'sleep 600 & echo $! >>ids' &)
until [ "$(wc -l <ids)" = 4 ]; do sleep 0.05; done
"#;

const SUITE: &str = r#"name: s
tests:
  - name: none outlives its step
    steps:
      - run: . ./escape.sh
      - run: for id in $(cat ids); do test ! -e /proc/$id; done
  - name: a trap prints and uses the cluster
    steps: [{run: "trap 'echo bye; kubectl get --raw /version >step-trap' TERM; sleep 600 & wait", timeout: 2s}]
  - name: SIGTERM is ignored
    steps: [{run: "(trap '' TERM; touch deaf; exec setsid sleep 600) & until test -e deaf; do sleep 0.05; done"}]
  - name: a script ends its own group
    steps: [{run: "trap '' TERM; sleep 600 & kill 0; kill -9 $!; exit 7", expect: {status: 7}}]
  - name: a real-time signal
    steps: [{run: "sleep 600 & kill -34 $$", expect: {status: 162}}]
  - name: a controller
    steps:
      - start:
          name: p
          run: trap 'kubectl get --raw /version >start-trap' TERM; echo up; sleep 600 & wait
          ready: {log: up}
"#;

fn project() -> Project {
    let project = Project::cold().env("KUBEMATRIX_STOP_TIMEOUT", "3s");
    project.write("escape.sh", ESCAPE).write("ids", "");
    project
}

#[test]
fn all_descendants_of_a_step_end_and_nobody_else() {
    let project = project();
    let mut bystander = project.command_for("sleep").arg("600").spawn().unwrap();
    project.write("s.yaml", SUITE).run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    assert_eq!(project.statuses(), ["passed", "failed", "passed", "passed", "passed", "passed"]);
    for trap in ["step-trap", "start-trap"] {
        assert!(project.read(trap).contains(NEWEST), "{trap}");
    }
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn they_end_however_a_command_is_stopped() {
    let script = ". ./escape.sh; trap 'echo bye >trapped; exit' TERM; touch waiting; sleep 600 & wait";
    let start = |flags: &[&str]| {
        let project = project();
        let arguments = [&["exec", "--versions", NEWEST], flags, &["--", "sh", "-c", script]].concat();

        // The tests themselves may run under nohup.
        let mut command = project.command_for("env");
        let child = command
            .args(["--default-signal=HUP", env!("CARGO_BIN_EXE_kubematrix")])
            .args(arguments)
            .spawn()
            .unwrap();
        eventually("the command waits", || project.path("waiting").exists());
        (project, child)
    };

    let (project, child) = start(&["--timeout", "3s"]);
    Output::of(child).exits(1).says("timed out after 3s");
    assert_eq!(project.read("trapped"), "bye\n");
    project.assert_nothing_is_left();

    let (project, child) = start(&[]);
    // As a terminal and then its shell would.
    for _ in 0..2 {
        signal(&child, Signal::SIGHUP);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    Output::of(child).exits(129);
    assert_eq!((project.statuses(), project.read("trapped")), (vec!["error".into()], "bye\n".into()));
    project.assert_nothing_is_left();

    let (project, mut child) = start(&[]);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("all have ended", || project.processes().is_empty());
    assert_eq!(project.read("trapped"), "bye\n");
}

#[test]
fn a_run_under_nohup_ignores_sighup() {
    let project = Project::new();
    project.borrow_clusters(&["exec", "--versions", NEWEST]);
    let mut nohup = project.command_for("nohup");
    nohup.args([env!("CARGO_BIN_EXE_kubematrix"), "exec", "--versions", NEWEST, "--", "sh", "-c"]);
    let child = nohup
        .arg("touch waiting; until test -e go; do sleep 0.05; done")
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the command waits", || project.path("waiting").exists());
    signal(&child, Signal::SIGHUP);
    project.write("go", "");
    Output::of(child).exits(0);
}
