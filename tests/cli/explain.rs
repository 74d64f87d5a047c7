//! `diff` and `bisect`.

use serde_json::{Value, json};

use crate::project::{NEWEST, Project};

/// Random names, allocated addresses and ports, a Secret, and an object that a controller works on.
const VARYING: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: filtered-out}}
---
{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: NodePort, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
";
const OLD_LEASE: &str = "{apiVersion: coordination.k8s.io/v1beta1, kind: Lease, metadata: {name: a}}";

#[test]
fn a_version_does_not_differ_from_itself() {
    let project = Project::new();
    project
        .write("varying.yaml", VARYING)
        .run(&["diff", NEWEST, NEWEST, "varying.yaml", "--filter", r" a(-\*)?$"])
        .exits(0)
        .says("no differences in 4");
    project
        .run(&["diff", NEWEST, NEWEST, "builtin:lease", "builtin:create-or-replace"])
        .exits(0)
        .says("no differences");
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn one_change_in_many_objects_is_one_line_and_can_be_ignored() {
    let project = Project::new();
    let maps = (0..50).map(|n| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{n}}}}}\n"));
    project.write("maps.yaml", maps.collect::<Vec<_>>().join("---\n"));
    let output = project
        .run(&["diff", "1.17", "1.34", "maps.yaml", "--ignore", "metadata.managedFields"])
        .exits(1);
    let expected = "1.17.5 → 1.34.3: 1 difference in 50 comparisons\n- metadata.selfLink";
    assert!(
        output.stdout.starts_with(expected) && output.stdout.ends_with("(50 answers: ConfigMap)\n"),
        "{}",
        output.stdout
    );

    // Numbered manifests are no KUTTL case.
    project
        .write("deploy/01-lease.yaml", "apiVersion: coordination.k8s.io/v1beta1\nkind: Lease\nmetadata: {name: a}")
        .write("matrix.yaml", "diff: {ignore: ['ConfigMap:metadata.self*', metadata.managedFields]}");
    let output = project.run(&["diff", "1.17", "1.34", "maps.yaml", "deploy", "--json"]).exits(1);
    let diff: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(diff["changes"].as_array().unwrap().len(), 1, "{diff:#}");
    assert_eq!([&diff["changes"][0]["subject"], &diff["changes"][0]["before"]], ["status", "201 Created"]);
    assert_eq!(diff["verdicts"][0]["test"], "Lease a");
}

#[test]
fn with_no_path_the_apis_are_compared() {
    let output = Project::new()
        .run(&["diff", "1.17", "1.34", "--format", "markdown", "--filter", "a"])
        .exits(1)
        .says("warning: --filter has no effect with no PATH");
    output
        .says("| removed | extensions/v1beta1 | Ingress |")
        .says("| added | core.v1.PodSpec.os | PodOS |");
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn bisect_finds_a_removal_and_ends_with_the_diff_across_it() {
    let project = Project::new();
    project.write("lease.yaml", OLD_LEASE);
    let output = project
        .run(&["bisect", "--good", "1.17", "--bad", "1.22", "--check", "lease.yaml", "--json"])
        .exits(0);
    let answer: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!([&answer["lastGood"], &answer["firstBad"]], ["1.21.2", "1.22.4"]);
    assert_eq!(answer["untested"], json!(["1.22.0", "1.22.1", "1.22.2", "1.22.3"]));
    assert_eq!(answer["diff"]["changes"][0]["before"], "201 Created");
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn bisect_finds_a_fix_among_patches_and_passes_over_a_version_that_does_not_start() {
    let project = Project::new();
    project.link_programs("1.33.4");
    project.link_programs("1.34.3");
    project.write("bin/1.34.1/etcd", "not a program");
    let project = project.env("KUBEMATRIX_SOURCES", "local=bin");
    let test = ["--", "sh", "-c", "test $KUBEMATRIX_VERSION = 1.34.3"];
    let output = project
        .run(&[&["bisect", "--good", "1.34", "--bad", "1.33"], &test[..]].concat())
        .exits(0);
    output
        .says("1.34.1 is untested")
        .says("last bad: 1.33.4\nfirst fixed: 1.34.3")
        .says("1.34.0, 1.34.1, 1.34.2")
        .says("one boundary");
    project
        .run(&[&["bisect", "--good", "1.33", "--bad", "1.34"], &test[..]].concat())
        .exits(1)
        .says("1.33.4 is not good");
}
