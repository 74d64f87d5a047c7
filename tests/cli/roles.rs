//! The roles that `rbac` prints must pass the tests that they came from.

use crate::project::{NEWEST, OLDEST, Project};

const MATRIX: &str = r#"flags: {apiserver: [--enable-admission-plugins=OwnerReferencesPermissionEnforcement]}
controllers: false
suites: s.yaml
setup:
  - create: {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: default}}
  - install: roles.yaml
"#;

const ADMIN: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: robot},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: robot, namespace: default}]}";

const OPERATOR: &str = r#"kubectl() { command kubectl --namespace "$1" $2 "$3"; }
owners=$(kubectl "$1" 'get secret owner -o' 'jsonpath={"{"}"ownerReferences": [{"{"}"apiVersion": "v1", "kind": "Secret",
  "name": "owner", "blockOwnerDeletion": true, "uid": "{.metadata.uid}"{"}"}]{"}"}')
kubectl "$1" 'patch configmap adopted -p' "{\"metadata\": $owners}"
echo '{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "made"},
  "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}' | kubectl "$1" 'create --validate=false -f' -
kubectl "$1" 'create rolebinding made --clusterrole=view --user' ada
[ ! -e more ] || { kubectl "$1" get services && kubectl "$1" get endpoints; }
echo done; exec sleep 600"#;

const SUITE: &str = r#"name: s
tests:
  - name: t
    steps:
      - create: {apiVersion: v1, kind: Secret, metadata: {name: owner}}
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}
      - start: {name: op, run: [./operator, "${{ namespace }}"], serviceAccount: default/robot, ready: {log: done}}
      - get: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}
        expect: {body: {metadata: {ownerReferences: [{name: owner}]}}}
      - get: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: made}}
      - get: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: made}}
      - run: test ! -e broken
"#;

fn project(versions: &str) -> Project {
    let project = Project::new();
    project.write("matrix.yaml", format!("versions: [{versions}]\n{MATRIX}"));
    project
        .write("roles.yaml", ADMIN)
        .write("s.yaml", SUITE)
        .script("operator", OPERATOR)
        .run(&["run"])
        .exits(0);
    project
}

#[test]
fn the_roles_cover_owner_references_and_written_roles_and_a_403_from_admission_counts() {
    let project = project(&format!("{OLDEST}, {NEWEST}"));
    let roles = project.run(&["rbac", "results"]).exits(0).stdout;
    let implied = "# - delete configmaps\n# - list pods\n# - update secrets/finalizers\n# - bind clusterroles (rbac.authorization.k8s.io) named view\n";
    assert!(roles.contains(implied), "{roles}");
    project.write("roles.yaml", &roles).run(&["run", "--deny", "forbidden"]).exits(0);

    project
        .write("roles.yaml", roles.replace("- secrets/finalizers", "- nodes/finalizers").replace("- pods", "- nodes"));
    let output = project.run(&["run", "--deny", "forbidden"]).exits(1);
    output
        .says("may not patch v1 configmaps: `blockOwnerDeletion` needs")
        .says("v1 roles: it would grant permissions");
    assert_eq!(project.statuses(), ["failed"; 4]);
}

#[test]
fn verify_adds_what_is_denied_and_says_whether_the_tests_pass() {
    let project = project(NEWEST);
    let verified = project
        .write("more", "")
        .run(&["rbac", "--verify"])
        .exits(0)
        .says("run again with wider roles");
    let expected = ["# Verified: the tests pass with only these roles on 1.34.", "- services\n", "- endpoints\n"];
    assert!(expected.iter().all(|text| verified.stdout.contains(text)), "{}", verified.stdout);

    std::fs::remove_file(project.path("more")).unwrap();
    let refused = project
        .write("broken", "")
        .run(&["rbac", "--verify"])
        .exits(1)
        .says("not verified: some tests fail");
    assert!(!refused.stdout.contains("Verified"));
}

#[test]
#[ignore = "slow"]
fn verify_reads_results_that_have_faults() {
    let project = project(NEWEST);
    project.run(&["run", "--fault=crash:delete:pods"]).exits(4);
    assert!(project.run(&["rbac", "--verify"]).exits(0).stdout.contains("# Verified"));
}

#[test]
fn verify_counts_a_call_that_only_a_later_binding_allowed() {
    let suite = r#"name: s
tests:
  - name: t
    steps:
      - start:
          name: op
          serviceAccount: default/robot
          run: until [ -e bound ]; do sleep 0.1; done; kubectl get pods; [ ! -e more ] || kubectl get secrets; touch done; sleep 600
      - install: later.yaml
      - run: until kubectl auth can-i list secrets --as system:serviceaccount:default:robot; do sleep 0.1; done; touch bound
      - {run: rm done && rm bound, retry: true}
"#;
    let project = Project::new();
    project
        .write("matrix.yaml", format!("versions: [{NEWEST}]\n{MATRIX}"))
        .write("s.yaml", suite);
    project
        .write("roles.yaml", ADMIN)
        .write("later.yaml", ADMIN.replacen("{name: robot}", "{name: later}", 1));
    project.run(&["run"]).exits(0);
    let roles = project.write("more", "").run(&["rbac", "--verify"]).exits(0).stdout;
    assert!(roles.contains("- secrets\n"), "{roles}");
}
