//! Releases that are newer than conda-forge's. `.ci/releases` builds them, and names them in `RELEASES`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/project.rs"]
mod project;

use std::env;

use project::Project;

fn project() -> (Project, String) {
    let variable = |name| env::var(name).expect("run these tests with .ci/releases");
    (Project::cold().env("KUBEMATRIX_SOURCES", variable("KUBEMATRIX_SOURCES")), variable("RELEASES"))
}

fn minor(version: &str) -> u16 {
    version.split('.').nth(1).unwrap().parse().unwrap()
}

#[test]
fn every_node_case_holds() {
    let (project, versions) = project();
    project.copy("tests/fixtures/nodes", "");
    project
        .run(&["run", "workloads.yaml", "simulated.yaml", "--versions", &versions])
        .exits(0);
    assert!(project.statuses().iter().all(|status| status == "passed"), "{:?}", project.statuses());
    project.run(&["run", "containers.yaml", "--versions", &versions, "--nodes", "1"]).exits(3);
    for cell in project.cells() {
        assert!(cell.test.starts_with(&cell.status), "{cell:?}");
    }
}

#[test]
fn check_follows_each_kubelet_and_its_feature_gates() {
    let (project, versions) = project();
    project.copy("tests/fixtures/kubelet", "");
    let inputs =
        ["git-repo-volume.yaml", "misspelt-probe-port", "restart-all-containers.yaml", "own-restart-policy.yaml"];
    project
        .run(&[&["check", "--wait", "--versions", &versions], &inputs[..]].concat())
        .exits(1);
    let cells = project.cells().into_iter().filter(|cell| cell.test != "the chart renders");
    assert_eq!(cells.inspect(expect_kubelets_verdict).count(), inputs.len() * versions.split(',').count());

    project.write("matrix.yaml", "featureGates: {GitRepoVolumeDriver: true}");
    project.run(&["check", "--wait", "--versions", "1.34", inputs[0]]).exits(0);
}

fn expect_kubelets_verdict(cell: &project::Cell) {
    let starts = cell.test == "Pod own-policy" || (cell.test == "Pod restarts" && minor(&cell.version) >= 36);
    assert_eq!(cell.status, if starts { "passed" } else { "failed" }, "{cell:?}");
}

#[test]
fn nodes_declare_new_features_after_an_upgrade() {
    let (project, versions) = project();
    let suite = "name: s
tests:
  - name: t
    steps:
      - upgrade: cluster
      - run: kubectl create -f restart-all-containers.yaml && kubectl wait --for=condition=Ready pod/restarts
";
    let newest = versions.rsplit(',').next().unwrap();
    let path = format!("1.34:{newest}");
    project.copy("tests/fixtures/kubelet", "").write("s.yaml", suite);
    project
        .run(&["run", "s.yaml", "--upgrade", &path, "--nodes", "1"])
        .exits(i32::from(minor(newest) < 36));
}

#[test]
fn a_warm_cluster_is_reset() {
    let (project, versions) = project();
    let flags = ["--versions", &versions, "--nodes", "1"];
    let script = "kubectl create namespace left && kubectl -n default create deployment a --image=x \
        && kubectl -n default rollout status deployment/a";
    project.run(&[&["up"], &flags[..]].concat()).exits(0);
    let etcds = || Vec::from_iter(project.processes().into_iter().filter(|(program, _)| program == "etcd"));
    let before = etcds();
    for _ in 0..2 {
        let output = project.run(&[&["exec"], &flags[..], &["--", "sh", "-c", script]].concat()).exits(0);
        assert_eq!(output.stderr.matches(": warm").count(), before.len(), "{}", output.stderr);
    }
    assert_eq!(etcds(), before, "a cluster was replaced, not reset");
    project.run(&["down"]).exits(0);
}
