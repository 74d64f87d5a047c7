//! Nothing is green without evidence: skips, regressions, and logs that belong to one process.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::project::{NEWEST, Project};

#[test]
fn a_claim_says_what_was_skipped_and_a_test_with_no_step_is_skipped() {
    let project = Project::new();
    project.write("README.md", "<!-- kubematrix:start -->\n<!-- kubematrix:end -->\n").write(
        "s.yaml",
        "name: app
tests:
  - {name: trivial, steps: [{request: {path: /version}}]}
  - {name: needs pods, requires: pods, steps: [{assert: 'false'}]}
  - {name: no step runs, steps: [{assert: 'false', versions: <1.20}]}
---
name: idle
tests: [{name: t, requires: pods, steps: [{assert: 'false'}]}]
",
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed", "skipped", "skipped", "skipped"]);
    project.run(&["report", "results", "--readme", "README.md"]).exits(0);
    let readme = project.read("README.md");
    assert!(
        readme.contains("| app | ✓\u{a0}2\u{a0}skipped | 1.34 (2 of 3 skipped) |\n| idle | – | not tested |"),
        "{readme}"
    );
    let page = project.read("results/index.html");
    assert!(page.contains(">1.34</strong>, with 3 of 4 tests skipped") && !page.contains("Every test works"));
    let badge = project.read("results/badge.svg");
    assert!(
        badge.contains("<title>kubernetes: 1.34 (3 of 4 tests skipped)</title>") && !badge.contains("#1a7f37"),
        "{badge}"
    );
}

#[test]
fn a_total_break_is_a_regression_and_a_removed_test_is_not() {
    let project = Project::new();
    let exec = |flags: &[&str], cases: &str| {
        let script = format!("test -n '{cases}' && echo '<testsuite>{cases}</testsuite>' >\"$KUBEMATRIX_OUT/r.xml\"");
        project
            .run(&[&["exec", "--versions", NEWEST, "--junit", "r.xml"], flags, &["--", "sh", "-c", &script]].concat())
    };
    let compared = ["--baseline", "old", "--fail-on", "regressions"];
    exec(&["--out", "old"], r#"<testcase name="a"/><testcase name="b"/>"#).exits(0);
    exec(&compared, "").exits(1).says("1 regression\n  - sh/the command succeeds on 1.34.3");
    exec(&compared, r#"<testcase name="renamed"/>"#).exits(0).says("0 regressions");

    let check = |flags: &[&str]| project.run(&[&["check", "deploy", "--versions", NEWEST], flags].concat());
    project.write("deploy/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    check(&["--out", "old"]).exits(0);
    project.write("deploy/b.yaml", "{apiVersion: v1, kind: Nonsense, metadata: {name: b}}");
    check(&compared).exits(1).says("1 regression\n  - deploy/Nonsense b on 1.34.3");
}

#[test]
fn a_process_gets_ready_on_its_own_log_alone() {
    let project = Project::new();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: prints it
    steps:
      - start: {name: op, run: 'until test -e started; do sleep 0.05; done; echo READY; sleep 600', ready: {log: READY}}
      - run: sleep 2
  - name: never prints it
    steps: [{start: {name: op, run: 'sleep 1; touch started; sleep 600', ready: {log: READY}}, timeout: 5s}]
  - name: is named like a server
    steps: [{start: {name: etcd, run: echo mine; sleep 600, ready: {log: mine}}}]
",
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    assert_eq!(project.statuses(), ["passed", "failed", "passed"]);
    assert_eq!(project.read("results/logs/1.34.3/etcd-2.log"), "mine\n");
}

#[test]
fn a_restart_is_done_only_when_the_controllers_act_again() {
    let project = Project::cold().env("KUBEMATRIX_SOURCES", "local=bin");
    project.link_programs(NEWEST);
    let manager = project.path("bin/1.34.3/kube-controller-manager");
    fs::rename(&manager, manager.with_extension("real")).unwrap();
    let slow_the_second_time = "#!/bin/sh\ntest -e started && /bin/sleep 7; : >started; exec \"$0.real\" \"$@\"";
    fs::write(&manager, slow_the_second_time).unwrap();
    fs::set_permissions(&manager, fs::Permissions::from_mode(0o755)).unwrap();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: t
    steps:
      - restart: apiserver
      - create: {apiVersion: v1, kind: Namespace, metadata: {name: new}}
      - {assert: {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: new}}, timeout: 5s}
      - {list: {apiVersion: v1, kind: ReplicationController, metadata: {namespace: kube-system}}, expect: {body: {items: []}}}
",
    );
    project.run(&["run", "s.yaml"]).exits(0);
}
