//! Hot loops: the `settles` step, and the writes that reports show.

use serde_json::Value;

use crate::project::{NEWEST, Project};

/// Renews a Lease all the time, and stamps each ConfigMap named `hot` again and again.
const OPERATOR: &str = r#"echo '{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "leader"}}' | kubectl create --validate=false -f -
while sleep 0.5; do kubectl patch lease leader --type merge -p "{\"spec\": {\"holderIdentity\": \"$(date +%N)\"}}"; done &
kubectl get configmaps -A --watch --field-selector metadata.name=hot --no-headers -o custom-columns=:metadata.namespace |
  while read -r namespace; do
    kubectl -n "$namespace" patch configmap hot -p "{\"data\": {\"seen\": \"$(date +%N)\"}}" || true
  done"#;

const SUITE: &str = r#"name: s
setup:
  - start: {name: operator, run: ./operator, ready: {log: patched}}
tests:
  - name: calm
    steps: [{create: {apiVersion: v1, kind: ConfigMap, metadata: {name: cold}}}, {settles: operator, stays: 1s}]
  - name: loops
    steps: [{create: &hot {apiVersion: v1, kind: ConfigMap, metadata: {name: hot}}}, {settles: operator, timeout: 6s}]
  - name: unchecked
    steps: [{create: *hot}, {assert: *hot, stays: 6s}]
  - name: neighbour
    steps: [{absent: *hot, stays: 2s}]
  - name: idle
    steps: [{start: {name: idle, run: sleep 600}}, {settles: idle, stays: 100ms, timeout: 1s}]
"#;

#[test]
fn a_loop_fails_settles_and_is_pointed_out_without_it_and_a_lease_is_none() {
    let project = Project::new();
    project.script("operator", OPERATOR).write("s.yaml", SUITE);
    let output = project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    output.says("hot loop: on 1.34, operator keeps writing configmaps/hot after s/unchecked, ");
    assert_eq!(project.statuses(), ["passed", "failed", "passed", "passed", "failed"]);
    let cells = project.cells();
    let message = "settles operator: timed out after 6s: it keeps writing configmaps/hot, and changing data.seen";
    assert_eq!(cells[1].message(), message);
    assert!(cells[1].hints[0].contains(" times a "), "{:?}", cells[1]);
    assert!(cells[4].message().ends_with("it has not made any API call"), "{:?}", cells[4]);

    let results: Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
    let has_written = |row: usize| results["results"][row]["writes"][0]["count"].as_u64().unwrap() > 0;
    assert_eq!([0, 1, 2, 3].map(has_written), [false, true, true, false]);
    for file in ["junit.xml", "index.html"] {
        assert!(project.read(&format!("results/{file}")).contains("operator made 0 writes"), "{file}");
    }
    let table = project.read("results/compatibility.md");
    assert!(!table.contains(" times a ") && !table.contains("made 0"), "{table}");
}

#[test]
fn a_process_that_backs_off_or_loops_in_its_setups_namespace_has_not_settled() {
    let suite = r#"name: s
setup:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: own}}
  - create: {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: taken, namespace: default}}
  - start: {name: loop, run: 'while :; do kubectl annotate --overwrite configmap own at=$(date +%N); done', ready: {log: annotated}}
tests:
  - name: loop
    steps: [{settles: loop, timeout: 5s}]
  - name: denied
    steps:
      - start: {name: p, serviceAccount: default/default, run: 'until kubectl get nodes; do sleep 2; done', ready: {log: orbidden}}
      - &settles {settles: p, stays: 200ms, timeout: 3s}
  - name: standby
    steps: [{start: {name: p, run: 'while kubectl -n default get lease taken; do sleep 2; done', ready: {log: taken}}}, *settles]
  - name: asked once
    steps:
      - start: {name: p, serviceAccount: default/default, run: 'kubectl get nodes || sleep 600', ready: {log: orbidden}}
      - {settles: p, stays: 200ms}
"#;
    let project = Project::new();
    project.write("s.yaml", suite).run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    assert_eq!(project.statuses(), ["failed", "failed", "failed", "passed"]);
    let causes = ["keeps writing configmaps/own", "its `list` of nodes is still refused", "waiting for its Lease"];
    for (cell, cause) in project.cells().iter().zip(causes) {
        assert!(cell.message().contains(cause), "{cell:?}");
    }
}
