//! `--faults`, on a controller that is a shell script. `tests/go/faults.rs` has a bug for each kind.

use serde_json::{Value, json};

use crate::project::{NEWEST, Project};

/// If it dies after making the store, it never makes the receipt.
const CONTROLLER: &str = r#"kubectl get configmaps -A --watch --field-selector metadata.name=order --no-headers -o custom-columns=:metadata.namespace |
  while read -r namespace; do
    kubectl -n "$namespace" create configmap store && kubectl -n "$namespace" create configmap receipt
  done"#;

const MATRIX: &str = "suites: s.yaml\nfaultTimeout: 1s\nsetup: [{start: {name: controller, run: ./controller}}]\n";

const SUITE: &str = "name: s
tests:
  - name: t
    steps:
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: order}}
      - assert: {apiVersion: v1, kind: ConfigMap, metadata: {name: store}}
";

fn project() -> Project {
    let project = Project::new();
    project.script("controller", CONTROLLER).write("s.yaml", SUITE);
    project.write("matrix.yaml", format!("versions: [{NEWEST}]\n{MATRIX}"));
    project
}

fn rows(project: &Project) -> Vec<String> {
    project
        .cells()
        .iter()
        .map(|cell| format!("{}/{} {}", cell.suite, cell.test, cell.status))
        .collect()
}

#[test]
fn a_crash_between_two_writes_is_found_and_told_and_a_failing_test_gets_no_faults() {
    let project = project();
    project.write("s.yaml", format!("{SUITE}  - {{name: broken, steps: [{{run: 'false'}}]}}\n"));
    project.run(&["run", "--faults=crash"]).exits(1).says("2 faults to inject");
    let expected = [
        "s/t passed",
        "s/broken failed",
        "s (faults)/t: crash:create:configmaps:1 failed",
        "s (faults)/t: crash:create:configmaps:2 passed",
        "s (faults)/broken: faults not tried skipped",
    ];
    assert_eq!(rows(&project), expected);
    let cell = &project.cells()[2];
    assert_eq!(cell.message(), "killed after its create of configmaps/store; ConfigMap/receipt is missing");
    assert!(
        cell.rerun
            .as_ref()
            .unwrap()
            .ends_with("--filter '^s/t$' --fault-timeout 1s --fault crash:create:configmaps:1"),
        "{cell:?}"
    );
    let results: Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
    assert_eq!(
        results["results"][2]["fault"],
        json!({"kind": "crash", "verb": "create", "resource": "configmaps", "occurrence": 1})
    );
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow"]
fn shards_divide_the_faults_and_a_known_failure_names_one_and_the_budget_says_what_it_left_out() {
    let project = project();
    let mark = "    knownFailure: {fault: 'crash:create:configmaps', reason: no receipt, message: receipt}\n";
    project.write("s.yaml", format!("{SUITE}{mark}"));
    for index in ["1", "2"] {
        project
            .run(&[
                "run",
                "--faults=expire",
                "--fault=crash:create:configmaps:1",
                "--fault=crash:create:configmaps:2",
                "--fault-budget=2",
                "--shard",
                &format!("{index}/2"),
                "--out",
                index,
            ])
            .exits(0);
    }
    let faults = ["1", "2"].map(|dir| project.cells_in(dir).iter().filter(|cell| cell.test.contains("crash")).count());
    assert_eq!(faults.iter().sum::<usize>(), 2);
    project.run(&["report", "1", "2", "--out", "results"]).exits(0);
    let expected = [
        "s/t passed",
        "s (faults)/t: crash:create:configmaps:1 known-failure",
        "s (faults)/t: crash:create:configmaps:2 passed",
        "s (faults)/t: faults not tried skipped",
    ];
    assert_eq!(rows(&project), expected);
    assert_eq!(project.cells()[3].message(), "--fault-budget leaves out 1 more: expire:create:configmaps:1");
}

#[test]
#[ignore = "slow"]
fn a_kuttl_case_keeps_its_objects_until_they_are_compared_and_a_fault_that_never_fires_is_no_pass() {
    let project = project();
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    project
        .write("kuttl/case/00-order.yaml", map("order"))
        .write("kuttl/case/00-assert.yaml", map("store"));
    project.write("kuttl-test.yaml", "{apiVersion: kuttl.dev/v1beta1, kind: TestSuite, testDirs: [kuttl]}");
    project
        .run(&["run", "kuttl-test.yaml", "--fault=crash:create:configmaps:1"])
        .exits(1)
        .says("ConfigMap/receipt");
    project.run(&["run", "--fault=crash:delete:pods"]).exits(4).says("did not fire");
    assert_eq!(project.statuses(), ["passed", "skipped"]);
}

#[test]
#[ignore = "slow"]
fn a_flaky_test_gets_no_faults_and_the_faults_of_another_do_not_make_that_a_success() {
    let project = project();
    project
        .write("s.yaml", format!("{SUITE}  - {{name: flaky, steps: [{{run: 'test -e again || ! touch again'}}]}}\n"));
    project
        .run(&["run", "--retries=1", "--fault=crash:create:configmaps:2"])
        .exits(4)
        .says("too unstable");
    assert_eq!(project.statuses(), ["passed", "flaky", "passed", "skipped"]);
}

#[test]
fn faults_that_cannot_be_injected_are_refused_before_any_cluster_starts() {
    let project = project();
    project.run(&["run", "--faults=crahs"]).exits(2).says("crash");
    project
        .run(&["run", "--fault", "conflict:create:pods"])
        .exits(2)
        .says("verb for conflict");
    project.run(&["run", "--fault", "crash"]).exits(2).says("KIND:VERB:RESOURCE:N");
    project.write("matrix.yaml", "suites: s.yaml");
    project.run(&["run", "--faults", "--versions", NEWEST]).exits(2).says("a `start` step");
}

#[test]
#[ignore = "slow"]
fn a_write_that_changes_nothing_does_not_take_the_fault_and_a_slow_restart_is_waited_for() {
    let project = project();
    let receipt = r#"echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "receipt-"}}' | kubectl -n "$namespace" create --validate=false -f -"#;
    let slow = CONTROLLER.replace("do\n", &format!("do\n{receipt}\n"));
    project.script("controller", &format!("kubectl get namespace default; sleep 1\n{slow}"));
    project
        .run(&["run", "--fault=crash:create:configmaps:3"])
        .exits(1)
        .says("there are 2 of ConfigMap/receipt-*");

    let idle = CONTROLLER.replace("do\n", "do\nkubectl -n \"$namespace\" create configmap order || true\n");
    project
        .script("controller", &idle)
        .write("s.yaml", format!("{SUITE}        timeout: 5s\n"));
    project
        .run(&["run", "--fault=throttle:create:configmaps:1"])
        .exits(1)
        .says("its create of configmaps/store got a 429");
}

#[test]
#[ignore = "slow"]
fn an_end_that_slow_answers_alone_bring_about_is_neither_laid_to_the_fault_nor_a_success() {
    let project = project();
    let maps = ["store", "a", "b", "c", "d", "e"]
        .map(|name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
    project.write("maps.yaml", maps.map(|map| format!("---\n{map}\n")).concat());
    let in_time = r#"began=$(date +%s); kubectl -n "$namespace" create --validate=false -f maps.yaml && [ $(($(date +%s) - began)) -lt 3 ]"#;
    project.script("controller", &CONTROLLER.replace(r#"kubectl -n "$namespace" create configmap store"#, in_time));
    project
        .run(&["run", "--fault=crash:create:configmaps:1", "--fault=crash:create:configmaps:7"])
        .exits(4)
        .says("too unstable");
    assert_eq!(project.statuses(), ["passed", "skipped", "passed"]);
    project
        .run(&["report", "results", "--out=again", "--baseline=results", "--fail-on=regressions"])
        .exits(4);
    let expected =
        "the test is not stable: with slow answers and no fault it ends the same: ConfigMap/receipt is missing";
    assert_eq!(project.cells()[1].message(), expected);
}
