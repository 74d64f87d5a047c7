//! `up`, `down`, `shell`, `--keep` and `--watch`.

use std::{fs::File, io::Write, process::Stdio, time::Duration};

use nix::sys::signal::Signal;

use crate::project::{NEWEST, Output, Project, TRIVIAL, eventually, repeats, signal};

/// Leaves all that could sway a later run, behind the runner's back, and then waits to be killed.
const LITTER: &str = r#"
kubectl create clusterrolebinding everyone --clusterrole=cluster-admin --group=system:authenticated
kubectl delete clusterrole system:basic-user
kubectl label namespace default changed=yes
kubectl create -f - <<END
apiVersion: v1
kind: Node
metadata: {name: a, finalizers: [a.dev/a]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.a.dev}
spec:
  {group: a.dev, scope: Cluster, names: {kind: Widget, plural: widgets},
   versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: refuses-everything}
webhooks:
  - {name: a.a.dev, clientConfig: {service: {name: a, namespace: a}}, admissionReviewVersions: [v1], sideEffects: None,
     rules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['*']}]}
END
touch littered-$KUBEMATRIX_VERSION; sleep 600
"#;
const PRISTINE: &str = "name: s
tests:
  - name: nothing is left
    steps:
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}
      - {request: {path: /apis/a.dev/v1/widgets}, expect: {status: 404}}
      - {list: {apiVersion: v1, kind: Node}, expect: {body: {items: []}}}
      - {request: {path: /api/v1/secrets, headers: {Impersonate-User: nobody}}, expect: {status: 403}}
      - get: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:basic-user'}}
      - {get: {apiVersion: v1, kind: Namespace, metadata: {name: default}}, expect: {raw: {notContains: changed}}}
";

fn etcds(project: &Project) -> Vec<i32> {
    project
        .processes()
        .into_iter()
        .filter(|(program, _)| program == "etcd")
        .map(|(_, id)| id)
        .collect()
}

fn down(project: &Project) {
    project.run(&["down"]).exits(0);
    eventually("the keepers are gone", || project.processes().is_empty());
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn nothing_of_a_killed_run_reaches_the_next_and_no_cluster_boots_again() {
    let project = Project::cold();
    project
        .write("matrix.yaml", "versions: [1.17, 1.34]")
        .write("litter.sh", LITTER)
        .write("s.yaml", PRISTINE);
    project.run(&["up"]).exits(0).says("1.17.5: up");
    let before = etcds(&project);
    let litterer = project
        .command(&["exec", "--out", "other", "--", "sh", "-e", "litter.sh"])
        .spawn()
        .unwrap();
    eventually("it has littered", || {
        ["1.17.5", NEWEST]
            .iter()
            .all(|version| project.path(&format!("littered-{version}")).exists())
    });
    project.run(&["run", "s.yaml", "--versions", "1.34"]).exits(0).says("1.34.3: ready in");
    signal(&litterer, Signal::SIGKILL);
    Output::of(litterer).says("1.17.5: warm");

    for _ in 0..2 {
        project.run(&["run", "s.yaml"]).exits(0).says("1.17.5: warm").says("1.34.3: warm");
    }
    assert_eq!(etcds(&project), before);
    project.run(&["up"]).exits(0).says("1.34.3: already up");
    project
        .write("other.yaml", "versions: 1.34\ncontrollers: false")
        .run(&["run", "s.yaml", "-c", "other.yaml"])
        .exits(0)
        .says("ready in");
    down(&project);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn warm_runs_give_the_cold_table_even_after_one_is_killed() {
    let project = Project::cold();
    project.write("matrix.yaml", "versions: [1.17, 1.34]").run(&["run"]).exits(0);
    let (cold, runs) = (project.read("results/compatibility.md"), repeats("WARM_RUNS", 2));
    project.run(&["up"]).exits(0);
    for run in 0..runs {
        if run == (runs - 1) / 2 {
            let child = project.command(&["run"]).spawn().unwrap();
            std::thread::sleep(Duration::from_secs(3));
            signal(&child, Signal::SIGKILL);
            Output::of(child);
        } else {
            project.run(&["run"]).exits(0).says("1.17.5: warm").says("1.34.3: warm");
            assert_eq!(project.read("results/compatibility.md"), cold);
        }
    }
    down(&project);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_cluster_that_cannot_be_shown_clean_or_that_dies_is_replaced_and_an_idle_one_ends() {
    let project = Project::cold();
    let policy = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: a}, \
                  spec: {policyName: a, validationActions: [Deny]}}";
    project
        .write("matrix.yaml", "versions: 1.34")
        .write("policy.yaml", policy)
        .write("s.yaml", TRIVIAL);
    project.run(&["up", "--idle", "10s"]).exits(0);
    let first = etcds(&project);
    project.run(&["check", "policy.yaml", "--nodes", "0"]).exits(0).says("warm");
    project.run(&["run", "s.yaml"]).exits(0).says("warm");
    assert_ne!(etcds(&project), first);
    project.signal("kube-apiserver", Signal::SIGKILL);
    project
        .run(&["shell", "1.34", "--", "kubectl", "get", "namespace", "default"])
        .exits(0)
        .says("Active");
    eventually("it has ended by itself", || project.processes().is_empty());
    project.assert_nothing_is_left();
}

#[test]
fn keep_leaves_a_failed_tests_objects_for_a_shell() {
    let project = Project::cold();
    let steps = "[{create: {apiVersion: v1, kind: ConfigMap, metadata: {name: evidence}}}, {assert: 'false'}]";
    project.write(
        "s.yaml",
        format!("name: s\ntests: [{{name: a, steps: {steps}}}, {{name: b, steps: [{{assert: 'true'}}]}}]"),
    );
    project.run(&["run", "s.yaml", "--versions", NEWEST, "--keep", "--filter", "/b"]).exits(0);
    eventually("a cluster with no failure is gone", || project.processes().is_empty());
    let output = project
        .run(&["run", "s.yaml", "--versions", NEWEST, "--keep", "--parallel", "1"])
        .exits(1);
    output.says("s/a is left in the namespace km-").says("`kubematrix shell 1.34.3`");
    for _ in 0..2 {
        project
            .run(&["shell", "1.34", "--", "kubectl", "get", "configmaps"])
            .exits(0)
            .says("evidence");
    }
    down(&project);
}

#[test]
fn watch_reruns_the_tests_whose_files_changed_and_outlives_a_mistake() {
    let project = Project::cold();
    let suite = |name: &str, step: &str| {
        format!("name: {name}\ntests: [{{name: t, steps: [{{run: echo {name} >>ran}}, {step}]}}]")
    };
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    project
        .write("s/a.yaml", suite("a", "{create: {file: map.yaml}}"))
        .write("s/map.yaml", map("a"));
    project.write("s/b.yaml", suite("b", "{run: kubectl get leases}"));
    let log = File::create(project.path("log")).unwrap();
    let mut command = project.command(&["run", "s", "--watch", "--versions", NEWEST]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap();
    let round = |count| eventually("a round has ended", || project.read("log").matches("watching").count() >= count);
    round(1);
    let cluster = etcds(&project);
    project.write("s/map.yaml", map("Not_A_Name"));
    round(2);
    assert_eq!(project.statuses(), ["failed", "passed"]);
    project.run(&["rbac", "results"]).exits(0).says("- leases");
    project.write("s/c.yaml", "name: c\ntests: [");
    round(3);
    project.write("s/c.yaml", suite("c", "{assert: 'true'}"));
    round(4);
    assert!(
        project.read("s/ran").ends_with("\na\nc\n") && project.read("s/ran").lines().count() == 4,
        "{}",
        project.read("log")
    );
    assert_eq!(
        (project.statuses(), etcds(&project)),
        (["failed", "passed", "passed"].map(String::from).to_vec(), cluster)
    );
    project
        .write("s/d.sh", "true")
        .write("s/d.yaml", "name: d\ntests: [{name: t, steps: [{run: sh d.sh}]}]");
    round(5);
    project.write("s/d.sh", "false");
    round(6);
    assert_eq!((project.statuses()[3].as_str(), project.read("s/ran").lines().count()), ("failed", 4));
    writeln!(child.stdin.take().unwrap()).unwrap();
    round(7);
    assert_eq!(project.read("s/ran").lines().count(), 7);
    signal(&child, Signal::SIGINT);
    Output::of(child).exits(130);
    eventually("its cluster is gone", || project.processes().is_empty());
    project.assert_nothing_is_left();
}
