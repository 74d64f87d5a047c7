//! The record of API calls, on real servers' audit logs.

use serde_json::{Value, json};

use crate::project::{NEWEST, OLDEST, Project};

/// Each fails on some version. The watch is the only call to its API.
const CALLS: &str = r#"get() { kubectl get --raw "$@" || true; }
kubectl create secret generic a --from-literal=k=body-of-a-request
get '/apis/batch/v1beta1/cronjobs?watch=true&timeoutSeconds=1'
get /api/v1/namespaces/default/configmaps/name-of-an-object
get /apis/apps/v1/namespaces/default/gadgets/a
get /api/v1/nodes --as ada
"#;

/// A controller that wants more than its role gives.
const DENIED: &str = r#"name: s
setup:
  - create: {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: default}}
  - run: |
      kubectl create clusterrole robot --verb=list,delete --resource=configmaps
      kubectl create clusterrolebinding robot --clusterrole=robot --serviceaccount=default:robot
  - start:
      name: operator
      run: until kubectl get configmaps -A; do :; done; echo Error':' harmless; seq 20; kubectl get pods -A || echo gave up; sleep 300
      serviceAccount: default/robot
      ready: {log: gave up}
tests:
  - name: waits
    steps: [{assert: {apiVersion: v1, kind: ConfigMap, metadata: {name: never}}, timeout: 200ms}, {run: touch reached}]
    finally: [{run: exit 1}, {run: touch tidied}]
  - name: dies
    steps: [{start: {name: p, run: 'echo unable to load in-cluster configuration; exit 1', ready: {log: never}}}]
    finally: [{run: touch tidied-after-a-death}]
"#;

/// The first test's CRD has gone by the time of the second.
const NEIGHBOURS: &str = r#"name: s
setup:
  - run: |
      kubectl create serviceaccount robot -n default
      kubectl create clusterrolebinding robot --clusterrole=cluster-admin --serviceaccount=default:robot
      echo '{"metadata": {"name": "a", "namespace": "default"}}' >role.json
  - start:
      name: first
      run: kubectl create --raw /apis/rbac.authorization.k8s.io/v1/clusterroles -f role.json; echo done; sleep 300
      serviceAccount: default/robot
      ready: {log: done}
  - start: {name: second, run: 'kubectl get pods -A; echo done; sleep 300', serviceAccount: default/robot, ready: {log: done}}
tests:
  - name: asks too early
    exclusive: true
    steps:
      - run: kubectl get --raw /apis/a.dev/v1/widgets || kubectl get --raw /apis/a.dev/v1 || true
      - create:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: widgets.a.dev}
          spec:
            {group: a.dev, scope: Cluster, names: {kind: Widget, plural: widgets},
             versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
      - {run: kubectl get --raw /apis/a.dev/v1/widgets && kubectl get --raw /apis/a.dev/v1, retry: true}
  - name: has no CRD
    exclusive: true
    steps:
      - run: kubectl create secret generic a --from-literal=user=hunter2hunter2; kubectl get pods --as hunter2hunter2 || true
      - {request: {path: /apis/a.dev/v1/widgets}, expect: {status: 404}, retry: true}
      - run: kubectl get --raw /apis/a.dev/v1/widgets || true
"#;

/// Each call on one column that has `key`, as `VERB RESOURCE`.
fn calls_with(project: &Project, dir: &str, column: usize, key: &str) -> Vec<String> {
    let results: Value = serde_json::from_str(&project.read(&format!("{dir}/results.json"))).unwrap();
    let calls = results["clusters"][column]["api"]["calls"].as_array().unwrap().iter();
    let shown =
        |call: &Value| format!("{} {}", call["verb"].as_str().unwrap(), call["resource"].as_str().unwrap_or("a path"));
    calls.filter(|call| call[key] != json!(null)).map(shown).collect()
}

#[test]
fn calls_are_told_apart_on_each_version_and_can_be_denied() {
    let project = Project::new();
    project.write("calls.sh", CALLS);
    let versions = format!("{OLDEST},1.21.2,{NEWEST}");
    let output = project.run(&["exec", "--versions", &versions, "--", "sh", "calls.sh"]).exits(0);
    output.says("on 1.21, a command called batch/v1beta1 cronjobs, which is deprecated, and removed in 1.25");
    let unserved = [&["get gadgets"][..], &["get gadgets"], &["get gadgets", "watch cronjobs"]];
    for (column, unserved) in unserved.into_iter().enumerate() {
        assert_eq!(calls_with(&project, "results", column, "notServed"), unserved);
        assert_eq!(calls_with(&project, "results", column, "denied"), ["list nodes"]);
        // Nothing of the runner's or the control plane's.
        assert_eq!(calls_with(&project, "results", column, "resource").len(), 5);
    }
    let stored = project.read("results/results.json");
    assert!(!stored.contains("body-of-a-request") && !stored.contains("name-of-an-object"));
    assert!(
        project
            .read("results/compatibility.md")
            .contains("| batch/v1beta1 cronjobs | ✓ | ⚠ | ✗ | watch |")
    );
    assert!(project.read("results/index.html").contains("may not list v1 nodes"));

    project
        .run(&["report", "results", "--out", "denied", "--deny", "deprecated,forbidden"])
        .exits(1);
    let statuses: Vec<String> = project.cells_in("denied").into_iter().skip(3).map(|cell| cell.status).collect();
    assert_eq!(statuses, ["skipped", "failed", "skipped", "failed", "failed", "failed"]);
}

#[test]
fn diff_shows_the_calls_of_a_command_whose_status_changed() {
    let project = Project::new();
    project.write("calls.sh", CALLS);
    let output = project.run(&["diff", OLDEST, NEWEST, "--", "sh", "calls.sh"]).exits(1);
    output
        .says("~ watch batch/v1beta1 cronjobs: 200 OK → 404 Not Found (not served)")
        .says("1 difference");
}

#[test]
fn shards_of_one_column_merge_and_a_users_own_audit_flags_are_left_alone() {
    let project = Project::new();
    let test = |name, flags| format!("{{name: {name}, steps: [{{run: 'kubectl get {name} {flags} || true'}}]}}");
    project.write("s.yaml", format!("name: s\ntests: [{}, {}]", test("pods", "--as ada"), test("secrets", "")));
    let run =
        |more: &[&str]| project.run(&[&["run", "s.yaml", "--versions", NEWEST, "--deny", "forbidden"], more].concat());
    run(&["--shard", "1/2", "--out", "parts/1"]).exits(1);
    run(&["--shard", "2/2", "--out", "parts/2"]).exits(0);
    project.run(&["report", "parts"]).exits(1);
    assert_eq!(project.statuses(), ["passed", "passed", "failed"]);
    assert_eq!(calls_with(&project, "results", 0, "resource"), ["list pods", "list secrets"]);

    project.write("policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]");
    let flags = [("policy-file", "policy.yaml"), ("log-path", "own.log")]
        .map(|(flag, file)| format!("--audit-{flag}={}", project.path(file).display()));
    project.write("matrix.yaml", json!({"flags": {"apiserver": flags}}).to_string());
    run(&[]).exits(0);
    assert_eq!(project.statuses(), ["passed", "passed", "skipped"]);
    assert!(["system:apiserver", "\"ada\""].iter().all(|user| project.read("own.log").contains(user)));
    project.run(&["rbac", "results"]).exits(2).says("no API calls");
}

#[test]
fn a_failure_shows_the_denials_and_the_controllers_log_and_finally_still_runs() {
    let project = Project::new();
    let output = project.write("s.yaml", DENIED).run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    output
        .says("denied    operator (as default/robot) may not list v1 pods")
        .says("`inCluster: true`");
    assert_eq!(project.statuses(), ["failed", "failed"]);
    let log = project.cells().remove(0).log.unwrap();
    assert!(
        ["in `finally`", "operator.log", "pods is forbidden"]
            .iter()
            .all(|text| log.contains(text)),
        "{log}"
    );
    assert_eq!(
        ["reached", "tidied", "tidied-after-a-death"].map(|file| project.path(file).exists()),
        [false, true, true]
    );

    let roles = project.run(&["rbac", "results"]).exits(0).says("some tests did not finish");
    assert!(roles.stdout.contains("- configmaps\n") && roles.stdout.contains("- pods\n"), "{}", roles.stdout);
    roles.says("are missing:\n# - list pods\n").says("never used:\n# - delete configmaps");
}

#[test]
fn another_tests_crd_excuses_nothing_and_a_shared_account_gets_one_role() {
    let project = Project::new();
    project.write("s.yaml", NEIGHBOURS);
    let run = |filter| project.run(&["run", "s.yaml", "--versions", NEWEST, "--deny", "unserved", "--filter", filter]);
    run("early").exits(0);
    run(".").exits(1).says("a command called a.dev/v1 widgets, which is not served");
    assert!(!project.read("results/results.json").contains("hunter2"));

    let roles = project.run(&["rbac", "results", "--process", "second"]).exits(0).stdout;
    assert_eq!(roles.matches("\nkind: ").count(), 2, "{roles}");
    assert!(
        ["first or second", "\nkind: ClusterRole\n", "- clusterroles\n", "- pods\n"]
            .iter()
            .all(|text| roles.contains(text)),
        "{roles}"
    );
}

#[test]
fn an_answer_before_an_upgrade_does_not_excuse_a_call_after_it() {
    let project = Project::new();
    let get = |api| format!("{{run: 'kubectl get --raw /apis/{api} || true'}}");
    let [jobs, slices] = ["batch/v1beta1/cronjobs", "discovery.k8s.io/v1beta1/endpointslices"].map(get);
    project.write(
        "s.yaml",
        format!("name: s\ntests: [{{name: t, steps: [{jobs}, {slices}, {{upgrade: cluster}}, {jobs}]}}]"),
    );
    project.write("matrix.yaml", "upgrades: ['1.24:1.25']");
    project.run(&["run", "s.yaml", "--deny", "unserved"]).exits(1);
    assert_eq!(calls_with(&project, "results", 0, "notServed"), ["list cronjobs"]);
}
