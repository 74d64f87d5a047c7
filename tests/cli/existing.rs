//! The existing provider. The cluster is a real one that another run holds open.

use nix::sys::signal::Signal;

use crate::project::{NEWEST, Output, Project, signal};

const CONTEXT: [&str; 2] = ["--context", "kubematrix"];

const VISIT: &str = "name: s
tests:
  - name: own objects
    steps:
      - create: &role {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ours, finalizers: [a.io/b]}}
      - patch: {<<: *role, metadata: {name: ours, labels: {a: b}}}
      - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: ours, namespace: default}}
      - patch: {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, labels: {a: b}}}
  - {name: patch, steps: [{patch: {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {a: b}}}}]}
  - {name: delete, steps: [{delete: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: view}}}]}
  - {name: collection, steps: [{request: {method: DELETE, path: /api/v1/namespaces/kube-system/configmaps}}]}
  - {name: node, steps: [{create: {apiVersion: v1, kind: Node, metadata: {name: a}}}]}
  - {name: restart, steps: [{restart: apiserver}]}
";

const INSPECTION: &str = "name: s
tests:
  - name: as it was
    steps:
      - get: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ours}}
        expect: {status: 404}
      - get: {apiVersion: v1, kind: ConfigMap, metadata: {name: ours, namespace: default}}
        expect: {status: 404}
      - get: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: view}}
      - get: {apiVersion: v1, kind: Namespace, metadata: {name: default}}
        expect: {body: {metadata: {labels: {a: null}}}}
      # This test's, and that of the run which holds the cluster.
      - list: {apiVersion: v1, kind: Namespace}
        query: {labelSelector: kubematrix.dev/test, fieldSelector: status.phase=Active}
        expect: {cel: size(body.items) == 2}
";

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn only_what_the_run_created_is_changed_and_all_of_it_is_removed() {
    let owner = Project::cold();
    let holding = owner.start_waiting(&["--versions", NEWEST]);
    let kubeconfig = owner.read("kubeconfig");
    let visitor = Project::without_lock().env("KUBECONFIG", owner.path("kubeconfig").display());
    let run = |suite| visitor.write("v.yaml", suite).run(&[&["run", "v.yaml"], &CONTEXT[..]].concat());

    run(VISIT).exits(0);
    let cells = visitor.cells();
    assert_eq!(visitor.statuses(), ["passed", "skipped", "skipped", "skipped", "skipped", "skipped"]);
    assert_eq!((&*cells[0].provider, &*cells[0].version), ("existing", NEWEST));
    assert_eq!(cells[1].message(), "it would change /api/v1/namespaces/default, which this run did not create");

    visitor.write("matrix.yaml", "commands: [{name: envtest, run: 'false', env: {USE_EXISTING_CLUSTER: 'false'}}]");
    visitor.run(&[&["run"], &CONTEXT[..]].concat()).exits(4);
    assert!(visitor.cells()[0].message().ends_with("only native columns have"));
    visitor.write("matrix.yaml", "setup: [start: {name: manager, run: 'sleep 100'}]");
    visitor
        .run(&[&["run", "v.yaml", "--faults"], &CONTEXT[..]].concat())
        .exits(2)
        .says("an existing cluster");
    visitor.write("matrix.yaml", "{}");

    let interrupted = visitor.start_waiting(&CONTEXT);
    signal(&interrupted, Signal::SIGINT);
    Output::of(interrupted).exits(130);
    run(INSPECTION).exits(0);

    visitor.run(&["run", "v.yaml", "--provider", "existing"]).exits(2).says("must be named");
    visitor
        .run(&["run", "v.yaml", "--context", "kubematrx"])
        .exits(2)
        .says("did you mean `kubematrix`?");
    visitor
        .run(&[&["run", "v.yaml", "--versions", "1.30"], &CONTEXT[..]].concat())
        .exits(3)
        .says("not the version");
    assert_eq!(owner.read("kubeconfig"), kubeconfig);

    owner.write("go", "");
    Output::of(holding).exits(0);
    run(INSPECTION).exits(3).says("cannot reach the context kubematrix");
}
