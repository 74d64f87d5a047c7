//! A user's own project: `check`, `exec`, and a controller under test.

use crate::project::{NEWEST, OLDEST, Project, repository};

const BUNDLE: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
  - {name: a.b.io, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: a, name: a}},
     rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: [CREATE]}]}
---
apiVersion: batch/v1beta1
kind: CronJob
metadata: {name: a, namespace: a}
spec:
  schedule: '@yearly'
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}], containers: [{name: a, image: a}]}}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: a}}
";

fn rows(project: &Project) -> Vec<String> {
    project
        .cells()
        .iter()
        .map(|cell| format!("{} {} {}", cell.test, cell.version, cell.status))
        .collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn check_orders_objects_reports_drops_and_keeps_inputs_apart() {
    let project = Project::new();
    project
        .write("a.yaml", BUNDLE)
        .write("k/a.yaml", BUNDLE)
        .write("k/kustomization.yaml", "resources: [a.yaml]");
    let output = project.run(&["check", "a.yaml", "k", "--versions", "1.17,1.34"]).exits(1);
    let output = output
        .says("the server dropped spec.jobTemplate.spec.template.spec.topology")
        .says("its webhooks were not exercised");
    output
        .says("a.yaml installs on 1.17; not tested: 1.18–1.33")
        .says("k installs on 1.17;")
        .says("a.yaml:8");
    assert_eq!(
        rows(&project).iter().filter(|row| row.ends_with("failed")).collect::<Vec<_>>(),
        ["CronJob a/a 1.34.3 failed"; 2]
    );
    project
        .run(&["check", "a.yaml", "--versions", OLDEST, "--strict", "--server-side"])
        .exits(1)
        .says("--strict: the server dropped");
}

#[test]
fn a_chart_sees_each_servers_own_apis() {
    let project = Project::new();
    let chart = repository("examples/chart").display().to_string();
    project
        .run(&["check", &chart, "--versions", "1.17,1.34"])
        .exits(0)
        .says("installs on 1.17, 1.34");
}

#[test]
fn what_cannot_be_checked_is_named() {
    let project = Project::new();
    project
        .write("text.yaml", "just words")
        .write("bare.yaml", "apiVersion: v1")
        .write("empty/notes.txt", "");
    project
        .write("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("chart/templates/t.yaml", "{{ if }}");
    for (path, message) in [
        ("text.yaml", "text.yaml:1:1: this is not a mapping"),
        ("bare.yaml", "bare.yaml:1:1: the object has no `kind`"),
        ("empty", "empty: there are no Kubernetes objects here"),
        ("chart", "templates/t.yaml"),
    ] {
        project.run(&["check", path, "--versions", NEWEST]).exits(2).says(message);
    }
}

#[test]
fn exec_makes_rows_of_junit_and_hides_no_exit_code() {
    let project = Project::new();
    let exec = |flags: &[&str], cases: &str, then: &str| {
        let script = format!("echo '<testsuite>{cases}</testsuite>' >\"$KUBEMATRIX_OUT/r.xml\"; {then}");
        project
            .run(&[&["exec", "--versions", NEWEST, "--junit", "*.xml"], flags, &["--", "sh", "-c", &script]].concat())
    };
    let passing = r#"<testcase name="a"/>"#;
    exec(
        &[],
        passing,
        "kubectl get namespace default && test -x \"$KUBEBUILDER_ASSETS/etcd\" && env | grep START_TIMEOUT=3m",
    )
    .exits(0);
    assert_eq!(rows(&project), ["a 1.34.3 passed"]);
    exec(&[], passing, "exit 3").exits(1).says("exited with code 3");
    exec(&[], r#"<testcase name="a"><skipped/></testcase>"#, "true").exits(4);
    exec(&["--timeout", "1s"], passing, "sleep 600 & sleep 600")
        .exits(1)
        .says("timed out after 1s");
    project.assert_nothing_is_left();
}

#[test]
fn envtest_gets_a_control_plane_of_its_own_unless_the_user_says_otherwise() {
    let project = Project::new();
    project.write("go.mod", "require sigs.k8s.io/controller-runtime v0.22.0\n");
    project.write("a/suite_test.go", "var environment = &envtest.Environment{}\n");
    project.write(
        "matrix.yaml",
        "commands:
  - {name: plain, run: 'test $USE_EXISTING_CLUSTER = false'}
  - {name: chosen, run: 'test $USE_EXISTING_CLUSTER = true', env: {USE_EXISTING_CLUSTER: 'true'}}
",
    );
    project.run(&["exec", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 2]);
}

#[test]
fn a_controller_has_only_its_accounts_rights_and_its_death_fails_the_tests_with_its_log() {
    let project = Project::new();
    project.write(
        "s.yaml",
        "name: s
setup:
  - start:
      name: operator
      serviceAccount: default/default
      run: echo up; until test -e go; do sleep 0.05; done; kubectl get secrets
      ready: {log: up}
tests:
  - name: t
    steps: [{run: touch go}, {assert: {apiVersion: v1, kind: ConfigMap, metadata: {name: never}}, timeout: 5m}]
",
    );
    let output = project
        .run(&["run", "s.yaml", "--versions", NEWEST])
        .exits(1)
        .says("operator exited with code 1");
    output.says("system:serviceaccount:default:default\" cannot list");
}
