//! Each step and each kind of expectation, passing and failing, on real servers.

use regex::Regex;
use serde_json::Value;

use crate::project::{NEWEST, Project, repository};

fn fixture(name: &str) -> String {
    repository("tests/fixtures/steps").join(name).display().to_string()
}

#[test]
fn every_step_can_pass() {
    let project = Project::new().env("FROM_THE_TEST", "yes");
    project.run(&["run", &fixture("passing.yaml"), "--versions", "1.17,1.34"]).exits(0);
    assert!(project.statuses().iter().all(|status| status == "passed"));
}

#[test]
fn every_expectation_can_fail() {
    let project = Project::new();
    project.run(&["run", &fixture("failing.yaml"), "--versions", NEWEST]).exits(1);
    let results: Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
    let tests = results["suites"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|suite| suite["tests"].as_array().unwrap());
    let cells = project.cells();
    assert_eq!(tests.clone().count(), cells.len());
    for (test, cell) in tests.zip(cells) {
        let pattern = Regex::new(test["description"].as_str().unwrap()).unwrap();
        assert!(cell.status == "failed" && pattern.is_match(cell.message()), "{cell:#?}\nshould match {pattern}");
    }
    project.assert_nothing_is_left();
}

#[test]
fn a_failure_says_where_and_why_and_its_rerun_command_runs_that_cell_alone() {
    let project = Project::cold();
    project.write(
        "a suite.yaml",
        "name: s
tests:
  - name: it's (not) $so
    steps:
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: v}}
        expect: {body: {data: {k: w}}}
  - name: it's (not) $so either
    knownFailure: {reason: supposedly}
    steps: [{request: {path: /version}}]
",
    );
    let output = project.run(&["run", "a suite.yaml", "--versions", "1.34", "-v"]).exits(1);
    assert!(!output.stderr.contains("not reused"));
    let expected = [
        r#"failed rule="not-as-expected""#,
        "step      a suite.yaml:5",
        "request   POST /api/v1/namespaces/",
        "answer    201 Created",
        "expected \"w\"",
        "actual   \"v\"",
        "logs      results/logs/1.34.3",
    ];
    expected.into_iter().fold(output, |output, text| output.says(text));
    assert!(project.read("results/logs/1.34.3/kube-apiserver.log").contains("Serving securely"));
    assert_eq!(project.statuses(), ["failed", "unexpected-pass"]);

    let rerun = shell_words::split(project.cells()[0].rerun.as_ref().unwrap()).unwrap();
    project.run(&rerun.iter().skip(1).map(String::as_str).collect::<Vec<_>>()).exits(1);
    let again: Vec<_> = project.cells_in("results/rerun").into_iter().map(|cell| cell.test).collect();
    assert_eq!(again, ["it's (not) $so"]);
}

#[test]
fn what_a_test_created_is_gone_before_the_next_and_an_exclusive_test_is_alone() {
    let project = Project::new();
    project.write(
        "s.yaml",
        r#"name: s
tests:
  - name: first
    exclusive: true
    steps: &steps
      - list: {apiVersion: v1, kind: Namespace}
        query: {labelSelector: kubematrix.dev/test, fieldSelector: status.phase=Active}
        expect: {body: {items: [{metadata: {name: "${{ namespace }}"}}]}}
      - create: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, finalizers: [a.io/b]}}
      - request: {method: POST, path: /api/v1/namespaces/default/configmaps, body: {metadata: {name: a}}}
      - create: {apiVersion: v1, kind: Namespace, metadata: {name: fixed}}
  - {name: second, steps: *steps}
"#,
    );
    project.write("matrix.yaml", "clusters: [{version: 1.34}, {version: 1.34, name: bare, controllers: false}]");
    project.run(&["run", "s.yaml"]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 4]);
}

#[test]
fn a_restart_keeps_the_data_and_disturbs_no_other_test() {
    let project = Project::cold();
    project.write(
        "s.yaml",
        r#"name: s
tests:
  - name: restarts
    steps: &restart
      - create: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
      - restart: apiserver
      - get: *map
  - {name: restarts too, steps: *restart}
  - name: is busy meanwhile
    steps: [{run: sleep 0.5}, {create: *map}, {run: sleep 0.5}, {get: *map}]
"#,
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(0);
    let starts = project.read("results/logs/1.34.3/kube-apiserver.log").matches("Serving securely").count();
    assert!((2..=3).contains(&starts), "{starts} starts");
}

#[test]
fn a_fixed_namespace_goes_with_the_test_that_made_it_also_with_no_controllers() {
    let project = Project::new();
    let steps = "steps: [{run: kubectl create configmap a}]";
    project.write("s.yaml", format!("name: s\nnamespace: shop\ntests: [{{name: a, {steps}}}, {{name: b, {steps}}}]"));
    project.write(
        "matrix.yaml",
        format!("clusters: [{{version: {NEWEST}}}, {{version: {NEWEST}, name: lone, controllers: false}}]"),
    );
    project.run(&["run", "s.yaml"]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 4]);
}
