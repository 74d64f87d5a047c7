//! Columns that imitate other kinds of cluster.

use serde_json::{Value, json};

use crate::project::{NEWEST, OLDEST, Project, TRIVIAL};

const BUILT_IN: &str = "baseline,restricted,quota,tenant,eks,gke,autopilot,openshift";

/// A Pod's spec that every profile admits, with `changes` merged in.
fn pod(changes: &Value) -> Value {
    let mut spec = json!({"containers": [container(&json!({}))]});
    json_patch::merge(&mut spec, changes);
    spec
}

fn container(changes: &Value) -> Value {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    let mut container = json!({
        "name": "app",
        "image": "app",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    json_patch::merge(&mut container, changes);
    container
}

fn deployment(changes: &Value) -> String {
    let labels = json!({"app": "a"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod(changes)}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec})
    )
}

fn hook(event: &str, changes: &Value) -> String {
    let mut spec = pod(changes);
    spec["restartPolicy"] = "Never".into();
    let metadata = json!({"name": event, "annotations": {"helm.sh/hook": event}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}})
    )
}

/// The inputs that fail under `profile`.
fn failing(project: &Project, profile: &str) -> String {
    let cells = project
        .cells()
        .into_iter()
        .filter(|cell| cell.profile.as_deref().unwrap_or("default") == profile);
    let mut inputs =
        Vec::from_iter(cells.filter(|cell| cell.status == "failed").map(|cell| cell.suite.replace("c/", "")));
    inputs.dedup();
    inputs.join(" ")
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn each_built_in_profile_refuses_what_its_kind_of_cluster_does_and_no_more() {
    let project = Project::cold();
    let fixed_user = json!({"securityContext": {"runAsUser": 1001, "fsGroup": 1001}});
    let grant = "---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:openshift:scc:nonroot-v2'}
subjects: [{kind: ServiceAccount, name: default}]
";
    let as_hook = "metadata: {name: a, annotations: {helm.sh/hook: pre-delete}}";
    let hook_grant = grant.replace("metadata: {name: a}", as_hook);
    let hook_account = format!("---\napiVersion: v1\nkind: ServiceAccount\n{as_hook}\n");
    let role = format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\n{as_hook}\n");
    let with_account = json!({"serviceAccountName": "a", "securityContext": {"runAsUser": 1001}});
    let by_version = "---
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data: {random: a{{ randAlpha 9 }}, api: {{ if semverCompare \">=1.21\" .Capabilities.KubeVersion.Version }}new{{ else }}old{{ end }}}
";
    let unlimited = json!({"initContainers": [container(&json!({"name": "init", "resources": null}))]});
    let unhardened = json!({"containers": [container(&json!({"securityContext": null}))]});
    for (name, template) in [
        (
            "cluster-role",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}".to_owned(),
        ),
        ("critical", deployment(&json!({"priorityClassName": "system-cluster-critical"}))),
        ("fixed-user", hook("pre-upgrade", &fixed_user)),
        ("granted", deployment(&fixed_user) + grant),
        (
            "hook-granted",
            hook("pre-delete", &with_account) + &hook_account + &hook_grant.replace("name: default", "name: a"),
        ),
        ("hook-not-granted", hook("pre-delete", &with_account) + &hook_account + grant),
        (
            "hook-role",
            role + &hook_grant.replace("ClusterRole, name: 'system:openshift:scc:nonroot-v2'", "Role, name: a"),
        ),
        ("host-network", deployment(&json!({"hostNetwork": true})) + grant),
        ("plain-range", deployment(&json!({}))),
        ("portable", deployment(&json!({})) + by_version),
        ("unhardened", hook("pre-install", &unhardened)),
        ("unlimited", deployment(&unlimited)),
    ] {
        project.chart(&format!("c/{name}"), &template);
    }
    project.write("c/plain-range/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0, kubeVersion: '>=1.21.0'}");
    let check = ["check", "c", "--declared", "--versions", NEWEST, "--profile", BUILT_IN];
    let output = project.run(&[&check[..], &["-v"]].concat()).exits(1);
    for (profile, expected) in [
        ("baseline", "host-network"),
        ("restricted", "host-network unhardened"),
        ("quota", "unlimited"),
        ("tenant", "cluster-role granted hook-granted hook-not-granted host-network"),
        ("eks", "plain-range"),
        ("gke", "critical plain-range"),
        ("autopilot", "critical host-network plain-range"),
        ("openshift", "fixed-user hook-not-granted host-network"),
    ] {
        assert_eq!(failing(&project, profile), expected, "{profile}");
    }
    assert!(!output.stderr.contains("cannot be reset"), "{}", output.stderr);
    output
        .says(".spec.securityContext.fsGroup: Invalid value: [1001]: 1001 is not an allowed group")
        .says("[denied by autogke-disallow-hostnamespaces] hostNetwork")
        .says("the suffix -gke.1200 changes what it renders")
        .says("`-0`): ConfigMap a: data.api is \"old\", not \"new\"\n");
    let table = project.read("results/compatibility.md");
    assert!(
        table.contains("| c/granted, like OpenShift | ✓ | 1.34 |") && table.contains("none is the real thing"),
        "{table}"
    );

    let again = ["--reuse", "results", "--baseline", "results", "--fail-on", "regressions", "--out", "again"];
    let output = project.run(&[&check[..], &again].concat()).exits(0);
    assert!(!output.stderr.contains("ready in"), "{}", output.stderr);
}

#[test]
fn openshift_grants_what_an_input_ships_in_the_namespaces_that_it_creates() {
    let project = Project::cold();
    let suite = "name: s
tests:
  - name: an SCC is granted to the accounts that it names, and for what it allows
    steps:
      - create: {apiVersion: v1, kind: Namespace, metadata: {name: other}}
      - create: {apiVersion: v1, kind: ServiceAccount, metadata: {name: agent, namespace: other}}
      - create:
          apiVersion: security.openshift.io/v1
          kind: SecurityContextConstraints
          metadata: {name: agent}
          allowHostPID: true
          allowedCapabilities: null
          runAsUser: {type: MustRunAsRange}
          seLinuxContext: {type: MustRunAs}
          users: ['system:serviceaccount:other:agent']
      - create: &set
          apiVersion: apps/v1
          kind: ReplicaSet
          metadata: {name: granted, namespace: other}
          spec:
            selector: {matchLabels: {a: b}}
            template: {metadata: &labels {labels: {a: b}}, spec: &spec {serviceAccountName: agent, hostPID: true, containers: [{name: a, image: a}]}}
      - assert:
          apiVersion: v1
          kind: Pod
          metadata: {namespace: other, annotations: {openshift.io/scc: agent}}
          spec: {containers: [{securityContext: {runAsUser: 1007310000}}]}
      - create:
          <<: *set
          metadata: {name: more, namespace: other}
          spec: {selector: {matchLabels: {a: b}}, template: {metadata: *labels, spec: {<<: *spec, hostIPC: true}}}
      - assert: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: more, namespace: other}, status: {conditions: [{reason: FailedCreate}]}}
        expect: {cel: \"body.status.conditions[0].message.contains('provider agent: .spec.hostIPC')\"}
  - name: a Route is served
    steps: [{create: {apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: a}, spec: {to: {name: a}}}}]
  - name: the defaults hold after a restart
    steps:
      - restart: apiserver
      - create: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
        expect: {body: {metadata: {annotations: {openshift.io/scc: anyuid}}}}
";
    project
        .write("s.yaml", suite)
        .run(&["run", "s.yaml", "--versions", NEWEST, "--profile", "openshift"])
        .exits(0)
        .says("3 passed");
}

#[test]
fn a_users_profile_holds_for_tests_commands_and_shells_on_a_warm_cluster() {
    let project = Project::cold();
    let policy = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: a}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE]}]}
  validations: [{expression: \"object.spec.type != 'NodePort' || namespaceObject.metadata.?labels.team.orValue('') == 'edge'\", message: no node ports}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: a}, spec: {policyName: a, validationActions: [Deny]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: b}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [namespaces, serviceaccounts], operations: [CREATE]}]}
  validations: [{expression: \"object.metadata.?labels.owner.hasValue()\"}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: b, validationActions: [Deny]}}
";
    let suite = "name: s
setup:
  - create: {apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {owner: admin}}}
  - create: {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: new}}
    expect: {status: 403, cel: \"body.message.contains('exceeded quota: none')\"}
tests:
  - name: cluster role
    knownFailure: {profiles: tenant, reason: it needs an admin, message: tenant}
    steps: [{create: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}}]
  - name: own namespace
    knownFailure: {profiles: [default, gke], reason: not under this profile}
    steps:
      - assert: {apiVersion: v1, kind: Namespace, metadata: {name: '${{ namespace }}', labels: {team: apps}}}
      - create: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
        expect: {status: 403, cel: \"body.message.contains('must specify limits.cpu')\"}
      - create: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 1}]}}
";
    project
        .write("config/policies/a.yaml", policy)
        .write(
            "config/acme.yaml",
            "extends: quota\nobjects: [policies]\nnamespaces: [{labels: {team: apps}, objects: [none.yaml]}]",
        )
        .write(
            "config/none.yaml",
            "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {secrets: 0}}}",
        )
        .write("matrix.yaml", format!("versions: {NEWEST}\nprofiles: config/acme.yaml+tenant\nsuites: s.yaml"))
        .write("s.yaml", suite);
    project.run(&["up"]).exits(0);
    let before = project.processes();
    project.run(&["run"]).exits(0).says("1.34.3 acme + tenant: warm");
    assert_eq!(project.statuses(), ["known-failure", "passed"]);
    let script = "test $KUBEMATRIX_PROFILE = acme+tenant; kubectl create configmap a -n $NAMESPACE
        kubectl create service nodeport a --tcp=1 2>&1 | grep 'no node ports'
        kubectl get pods -n kube-system 2>&1 | grep 'User \"tenant\" cannot list'";
    project.write("role.yaml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}");
    project
        .run(&["check", "role.yaml", "--nodes", "0"])
        .exits(1)
        .says("User \"tenant\" cannot get resource \"clusterroles\"");
    project.run(&["exec", "--", "sh", "-ec", script]).exits(0).says(": warm");
    project
        .run(&["shell", NEWEST, "--profile", "acme+tenant", "--", "sh", "-ec", script])
        .exits(0);
    let etcd = |all: Vec<(String, i32)>| Vec::from_iter(all.into_iter().filter(|(program, _)| program == "etcd"));
    assert_eq!(etcd(project.processes()), etcd(before));
    project.run(&["down"]).exits(0);
}

#[test]
fn a_column_that_cannot_have_its_profile_is_skipped_with_the_reason() {
    let project = Project::cold();
    let matrix = "profiles: gke
clusters:
  - version: 1.17
  - {version: 1.34, provider: k3s}
  - {version: 1.34, controllers: false}
";
    project
        .write("s.yaml", TRIVIAL)
        .write("matrix.yaml", matrix)
        .run(&["run", "s.yaml"])
        .exits(4);
    let reasons = Vec::from_iter(project.cells().into_iter().map(|cell| (cell.rule.unwrap(), cell.message.unwrap())));
    for expected in ["the profile gke is only for >=1.28", "only a native cluster", "needs the controllers"] {
        assert!(
            reasons.iter().any(|(rule, message)| rule == "no-profile" && message.contains(expected)),
            "{reasons:?}"
        );
    }
    project.run(&["shell", OLDEST]).exits(2).says("only for >=1.28");
    project
        .run(&["diff", OLDEST, NEWEST, "--profile", "gke"])
        .exits(2)
        .says("only for >=1.28");
}

#[test]
fn profiles_are_listed_planned_and_checked_with_no_cluster() {
    let project = Project::cold();
    project
        .write("acme.yaml", "extends: openshift\ndescription: Ours.")
        .write("matrix.yaml", "profiles: [default, acme.yaml]");
    project.run(&["profiles"]).exits(0).says("acme        Ours.").says("autopilot");
    project
        .run(&["profiles", "acme"])
        .exits(0)
        .says("acme like OpenShift, on >=1.26")
        .says("leaves out: Every other API");
    let plan = ["plan", "--versions", "1.33,1.34", "--format", "github"];
    project.run(&plan).exits(0).says(r#""name":"1.33.4-acme""#).says(r#""shard":"4/4""#);
    project
        .run(&[&plan[..], &["--profile", "gke+quota"]].concat())
        .exits(0)
        .says("1.34.3-gke+quota");
    project.run(&["plan", "--profile", "openshif"]).exits(2).says("did you mean `openshift`?");
    project.write("other.yaml", "checks: [{path: ., profiles: restriced}]");
    project.run(&["validate", "-c", "other.yaml"]).exits(2).says("did you mean `restricted`?");
    project.write("acme.yaml", "extends: openshift\ninstaler: namespace-admin");
    project.run(&["validate"]).exits(2).says("acme.yaml:2:1").says("installer");
}
