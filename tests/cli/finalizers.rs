//! What a test created is cleaned up in time, and the user's controller gets to finish with it before it is stopped.

use nix::sys::signal::Signal;

use crate::project::{NEWEST, Output, Project, eventually, signal};

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/finalizers", "");
    project
}

#[track_caller]
fn assert_released(project: &Project, names: &[&str]) {
    for name in names {
        assert!(project.path(&format!("released-{name}")).exists(), "{name} leaked");
    }
    assert!(project.cells().iter().all(|cell| cell.warnings.is_empty()));
    project.assert_nothing_is_left();
}

#[test]
fn a_slow_controller_releases_what_each_test_made() {
    let project = project();
    project.run(&["run", "releases.yaml"]).exits(0);
    assert_released(&project, &["first", "last", "command"]);
}

#[test]
fn it_releases_what_a_command_made_also_after_a_signal() {
    let project = project();
    let script = "sh bucket.sh interrupted; touch waiting; sleep 600";
    let child = project.command(&["exec", "--", "sh", "-c", script]).spawn().unwrap();
    eventually("the command waits", || project.path("waiting").exists());
    signal(&child, Signal::SIGINT);
    Output::of(child).exits(130);
    assert!(project.path("releasing-interrupted").exists());

    project.run(&["exec", "--", "sh", "bucket.sh", "finished"]).exits(0);
    assert_released(&project, &["finished"]);
}

#[test]
fn a_finalizer_that_stays_is_forced_and_named_on_its_test_unless_no_process_could_remove_it() {
    let project = project();
    let warning =
        "ConfigMap a still had the finalizer infra.x-k8s.io/never 1s after it was deleted; it was removed by force";
    project.run(&["run", "stuck.yaml", "--cleanup-timeout", "1s"]).exits(0).says(warning);
    let cells = project.cells();
    assert!(matches!(&cells[0].warnings[..], [only] if only.starts_with(warning)) && cells[1].warnings.is_empty());

    project.write("matrix.yaml", "cleanupTimeout: 1h");
    project.run(&["run", "stuck.yaml", "--versions", NEWEST, "--parallel", "1"]).exits(0);
    assert_released(&project, &[]);
}

#[test]
fn a_tests_node_goes_with_it_even_when_no_test_is_left_to_start() {
    let project = Project::new();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: makes a Node
    steps:
      - create: &node {apiVersion: v1, kind: Node, metadata: {name: bare, finalizers: [example.com/hold]}}
      - assert: &seen {apiVersion: v1, kind: Node, metadata: {name: bare, labels: {seen: 'yes'}}}
  - name: outlasts it
    steps: [{assert: *node}, {patch: *seen}, {absent: *node}]
",
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(0);
}
