//! Simulated nodes. `tests/containers` runs `workloads.yaml` on real ones too.

use nix::sys::signal::Signal;

use crate::project::{NEWEST, OLDEST, Output, Project, TRIVIAL, eventually};

const READY: &str = "kubectl create deployment a --image=x && kubectl rollout status deployment/a";

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/nodes", "");
    project
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn workloads_get_ready_or_are_refused_as_on_a_real_node_and_every_report_says_how() {
    let project = project();
    let output = project
        .run(&["run", "workloads.yaml", "simulated.yaml", "--versions", &format!("{OLDEST},{NEWEST}")])
        .exits(0);
    output.says("96 passed, 8 skipped").says("The nodes were simulated");
    for report in ["compatibility.md", "index.html", "junit.xml", "badge.svg"] {
        let text = project.read(&format!("results/{report}"));
        assert!(text.contains("nodes were simulated") || text.contains("(simulated nodes)"), "{report}");
    }
    assert!(project.read("results/results.json").contains("\"simulatedNodes\": 3"));
    assert_eq!(project.read("matrix.lock"), Project::new().read("matrix.lock"));
    project.assert_nothing_is_left();
}

#[test]
fn a_test_that_needed_a_container_is_an_error_and_its_neighbours_are_not() {
    let project = project();
    project.run(&["run", "containers.yaml", "--versions", NEWEST, "--nodes", "1"]).exits(3);
    for cell in project.cells() {
        assert!(cell.test.starts_with(&cell.status), "{}: {}", cell.test, cell.message());
        assert_eq!(cell.status == "error", cell.message().contains("use --provider kind or k3s"), "{}", cell.test);
    }
    let logs = project.cells().remove(0);
    assert!(logs.rerun.as_ref().unwrap().contains("--nodes 1"));
    assert!(logs.message().contains("network is unreachable"), "nothing is sent: {}", logs.message());
}

#[test]
fn check_fails_what_that_versions_kubelet_would_not_start() {
    let project = Project::new();
    project.copy("tests/fixtures/kubelet", "");
    let output = project.run(&[
        "check",
        "git-repo-volume.yaml",
        "misspelt-probe-port",
        "no-pods-yet.yaml",
        "--wait",
        "--versions",
        "1.21,1.34",
    ]);
    output
        .exits(1)
        .says("git-repo volume plugin has been disabled")
        .says("it has no port named `htpp`");
    let failed = project.cells().into_iter().filter(|cell| cell.status == "failed");
    let failed = Vec::from_iter(failed.map(|cell| format!("{} on {}", cell.test, cell.version)));
    assert_eq!(
        failed,
        [
            "Pod git on 1.34.3",
            "Deployment web on 1.21.2",
            "Deployment web on 1.34.3",
            "DaemonSet elsewhere on 1.21.2",
            "DaemonSet elsewhere on 1.34.3",
            "CronJob ceph on 1.34.3"
        ]
    );
}

#[test]
fn helm_installs_a_chart_with_a_hook_a_statefulset_and_claims_and_waits_for_it() {
    let project = project();
    let script = "helm install app ./chart --wait --timeout 2m && kubectl logs db-1";
    let output = project.run(&["exec", "--nodes", "1", "--versions", NEWEST, "--", "sh", "-c", script]);
    output.exits(1).says("STATUS: deployed").says("asked for pods/log of db-1");
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn nodes_follow_an_upgrade_and_serve_kuttl_in_place_of_kind() {
    let project = Project::new();
    let suite = "name: s
tests:
  - name: t
    steps:
      - run: READY
      - upgrade: cluster
      - {list: {apiVersion: v1, kind: Node}, expect: {body: {items: [{status: {nodeInfo: {kubeletVersion: vNEWEST}}}]}}}
      - run: kubectl scale deployment/a --replicas=2 && kubectl rollout status deployment/a
";
    project.write("s.yaml", suite.replace("READY", READY).replace("NEWEST", NEWEST));
    project
        .run(&["run", "s.yaml", "--upgrade", &format!("1.33.4:{NEWEST}"), "--nodes", "1"])
        .exits(0)
        .says("1 passed");

    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";
    project.write(
        "kuttl-test.yaml",
        "{apiVersion: kuttl.dev/v1beta1, kind: TestSuite, startKIND: true, testDirs: [cases]}",
    );
    project.write("cases/a/00-pod.yaml", format!("{pod}spec: {{containers: [{{name: a, image: x}}]}}"));
    project.write("cases/a/00-assert.yaml", format!("{pod}status: {{phase: Running}}"));
    project
        .run(&["run", "kuttl-test.yaml", "--versions", NEWEST, "--nodes", "1"])
        .exits(0)
        .says("1 passed");
}

#[test]
fn a_warm_cluster_gets_its_nodes_back_and_serves_a_shell() {
    let project = Project::cold();
    let flags = ["--versions", NEWEST, "--nodes", "1"];
    project.run(&[&["up"], &flags[..]].concat()).exits(0);
    let spoils = format!("{READY} && kubectl cordon simulated-1");
    for script in [READY, &spoils, READY] {
        project
            .run(&[&["exec"], &flags[..], &["--", "sh", "-c", script]].concat())
            .exits(0)
            .says(": warm");
    }
    project
        .run(&["shell", NEWEST, "--nodes", "1", "--", "sh", "-c", READY])
        .exits(0)
        .says("successfully rolled out");
    project.run(&["down"]).exits(0);
    eventually("all have ended", || project.processes().is_empty());
}

#[test]
fn a_scheduler_that_dies_or_a_pod_that_cannot_be_read_gives_an_error() {
    let project = Project::cold();
    let child = project.start_waiting(&["--versions", NEWEST, "--nodes", "1"]);
    project.signal("kube-scheduler", Signal::SIGKILL);
    Output::of(child).exits(3).says("kube-scheduler was killed");

    let status = r#"{"status": {"startTime": "9999-12-31T23:59:59Z"}}"#;
    let script = format!("kubectl run a --image=x; kubectl patch pod a --subresource=status -p '{status}'; sleep 120");
    project
        .run(&["exec", "--versions", NEWEST, "--nodes", "1", "--", "sh", "-c", &script])
        .exits(3)
        .says("the simulated nodes stopped: cannot read the Pod \"a\"");
}

#[test]
fn what_cannot_have_simulated_nodes_says_so() {
    let project = Project::cold();
    project.write("s.yaml", TRIVIAL.replace("name: t,", "name: t, requires: nodes,"));
    let run = |matrix: &str| project.write("matrix.yaml", matrix).run(&["run", "s.yaml", "--versions", NEWEST]);
    run("nodes: 0").exits(4);
    assert_eq!(project.cells()[0].message(), "needs nodes: this column has none; pass --nodes 1");
    run("nodes: 1\ncontrollers: false")
        .exits(2)
        .says("simulated nodes need the controller-manager");
    run("nodes: {labels: {a: b}}\nprovider: k3s")
        .exits(2)
        .says("the k3s provider cannot honour `nodes`");
    run("nodes: {capacity: {cpu: lots}}")
        .exits(2)
        .says("matrix.yaml:1:")
        .says("`lots` is not a quantity");
    run("nodes: {taints: [{key: a, effect: NoSchedul}]}")
        .exits(2)
        .says("did you mean `NoSchedule`?");

    project.link_programs(NEWEST);
    let _ = std::fs::remove_file(project.path(&format!("bin/{NEWEST}/kube-scheduler")));
    let local = project.env("KUBEMATRIX_SOURCES", "local=bin");
    local
        .write("matrix.yaml", "nodes: 1")
        .run(&["run", "s.yaml"])
        .exits(2)
        .says("need kube-scheduler, which the local source lacks");
}
