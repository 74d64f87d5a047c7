//! Upgrades in place.

use crate::project::Project;

const WORKLOADS: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: b}}
  template: {metadata: {labels: {app: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: everything}
webhooks:
  - name: no.backend.dev
    clientConfig: {service: {name: a, namespace: a}}
    rules: [{apiGroups: [apps], apiVersions: ['*'], resources: ['*/*'], operations: ['*']}]
    admissionReviewVersions: [v1]
    sideEffects: None
";

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_workload_that_would_roll_fails_the_check() {
    let project = Project::cold();
    project
        .write("app.yaml", WORKLOADS)
        .write("matrix.yaml", "upgrades: ['1.33.4:1.34.0', '1.33.4:1.34.3']");
    let output = project.run(&["check", "app.yaml"]).exits(1).says("its Pods would restart");
    output.says("does not survive 1.33.4→1.34.0; survives 1.33.4→1.34.3");
    let failed: Vec<_> = project
        .cells()
        .into_iter()
        .filter(|cell| cell.status != "passed")
        .map(|cell| (cell.test, cell.version))
        .collect();
    assert_eq!(failed, [("StatefulSet db".to_owned(), "1.34.0".to_owned())]);
    assert!(project.read("results/results.json").contains(r#""upgradedFrom": "1.33.4""#));
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn an_object_whose_api_is_removed_fails_the_check() {
    let project = Project::cold();
    project.write("a.yaml", "{apiVersion: coordination.k8s.io/v1beta1, kind: Lease, metadata: {name: a}}");
    project
        .run(&["check", "a.yaml", "--upgrade", "1.21:1.22"])
        .exits(1)
        .says("it can no longer be read: got 404");
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn the_step_marks_the_moment_and_other_tests_come_after_it() {
    let project = Project::cold();
    project.write(
        "s.yaml",
        "name: s
setup: [{assert: version == '1.18.8'}]
tests:
  - {name: after, steps: [{request: {path: /version}, expect: {body: {minor: '21'}}}]}
  - name: spans
    steps:
      - {request: {path: /version}, expect: {body: {minor: '18'}}}
      - upgrade: cluster
      - {assert: 'false', versions: '<1.21'}
      - {request: {path: /version}, expect: {body: {minor: '21'}}}
  - name: restarts first
    steps: [{restart: apiserver}, {assert: version == '1.18.8'}, {upgrade: }, {assert: version == '1.21.2'}]
  - {name: fails early, steps: [{assert: 'false'}, {upgrade: cluster}]}
  - {name: elsewhere, steps: [{upgrade: {from: 1.20}}]}
",
    );
    let output = project.run(&["run", "s.yaml", "--upgrade", "1.18:1.21", "--versions", "1.18"]).exits(1);
    output
        .says("the upgrade from 1.18.8 to 1.20.3 skips 1.19")
        .says("(on 1.18.8, before the upgrade)");
    let on = |version| {
        project
            .cells()
            .into_iter()
            .filter(move |cell| cell.version == version)
            .map(|cell| cell.status)
    };
    assert!(on("1.21.2").eq(["passed", "passed", "passed", "failed", "skipped"]));
    assert!(on("1.18.8").eq(["failed", "skipped", "skipped", "skipped", "skipped"]));
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn the_built_in_upgrade_tests_carry_a_v1beta1_crd_to_1_22() {
    let project = Project::cold();
    // With room for three of the four, the last needs another cluster.
    let arguments =
        ["run", "builtin:crd-upgrade", "--upgrade", "1.21:1.22", "--filter", "an upgrade", "--parallel", "3"];
    project.run(&arguments).exits(0);
    assert_eq!(project.statuses(), ["passed", "passed", "known-failure", "passed"]);
}

#[test]
fn a_downgrade_is_refused_and_another_provider_is_skipped() {
    let project = Project::cold();
    project.run(&["run", "--upgrade", "1.34:1.33"]).exits(2).says("1.34:1.33 is a downgrade");
    project
        .run(&["run", "--upgrade", "1.34:1.34.0"])
        .exits(2)
        .says("from 1.34.3 to 1.34.0, which is no upgrade");
    project
        .run(&["run", "builtin:lease", "--upgrade", "1.33:1.34", "--provider", "kind"])
        .exits(4);
    assert_eq!(project.cells()[0].message(), "only a native cluster can be upgraded");
}
