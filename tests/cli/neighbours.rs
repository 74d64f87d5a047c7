//! A cell does not depend on the other tests selected, the shard, or a warm cluster.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt};

use crate::project::{NEWEST, Project, TRIVIAL, eventually, repeats};

/// By `suite/test`.
type Table = BTreeMap<String, String>;

fn table(project: &Project) -> Table {
    project
        .cells()
        .into_iter()
        .map(|cell| (format!("{}/{}", cell.suite, cell.test), cell.status))
        .collect()
}

fn crd(default_size: u8) -> String {
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.example.com}}, \
         spec: {{group: example.com, scope: Namespaced, names: {{plural: widgets, kind: Widget}}, versions: [{{name: v1, \
         served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, \
         properties: {{size: {{type: integer, default: {default_size}}}}}}}}}}}]}}}}"
    )
}

/// Suites whose setups meet in every way, each with two tests at random. Also gives what each test gets alone.
fn generate(random: &mut fastrand::Rng) -> (String, Table) {
    let mut setups = [
        (format!("{{create: {}}}", crd(1)), 1),
        (format!("{{create: {}}}", crd(1)), 1),
        (format!("{{create: {}}}", crd(2)), 2),
        ("{install: three.yaml}".to_owned(), 3),
    ];
    random.shuffle(&mut setups);
    let (mut text, mut expected) = (String::new(), Table::new());
    for (index, (setup, size)) in setups.iter().enumerate() {
        text += &format!("---\nname: s{index}\nsetup: [{setup}]\ntests:\n");
        for test in 0..2 {
            let wanted = if random.bool() { *size } else { random.u8(1..=3) };
            let line = if random.bool() { "READY" } else { "other" };
            text += &format!(
                "  - name: t{test}
    exclusive: {}
    steps:
      - {{start: {{name: op, run: 'echo {line}; sleep 600', ready: {{log: READY}}}}, timeout: 3s, versions: '{}'}}
      - create: {{apiVersion: example.com/v1, kind: Widget, metadata: {{name: a}}}}
        expect: {{body: {{size: {wanted}}}}}
",
                random.bool(),
                if test == 0 { "<1.20" } else { "all" },
            );
            let passes = wanted == *size && (test == 0 || line == "READY");
            expected.insert(format!("s{index}/t{test}"), if passes { "passed" } else { "failed" }.into());
        }
    }
    let widget = "{create: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}}";
    text += &format!("---\nname: no-setup\ntests: [{{name: t, steps: [{widget}]}}]\n");
    expected.insert("no-setup/t".into(), "failed".into());
    (text, expected)
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn the_cells_are_the_same_whole_alone_in_shards_and_warm() {
    let (suites, expected) = generate(&mut fastrand::Rng::with_seed(repeats("NEIGHBOURS_SEED", 1)));
    assert!(["passed", "failed"].iter().all(|status| expected.values().any(|other| other == status)));
    let project = Project::cold();
    project
        .write("matrix.yaml", "versions: 1.34\nsuites: s.yaml")
        .write("s.yaml", suites)
        .write("three.yaml", crd(3));
    let run = |flags: &[&str]| {
        project.run(&[&["run", "--fail-on", "never"], flags].concat()).exits(0);
        table(&project)
    };
    assert_eq!(run(&[]), expected, "whole");
    project.run(&["up"]).exits(0);
    let alone: Table = expected.keys().flat_map(|test| run(&["--filter", &format!("^{test}$")])).collect();
    assert_eq!(alone, expected, "alone");
    let sharded: Table = ["1/2", "2/2"].into_iter().flat_map(|shard| run(&["--shard", shard])).collect();
    assert_eq!(sharded, expected, "in shards");

    assert!(!project.run(&["run"]).exits(1).says("1.34.3: warm").stderr.contains("ready in"));
    assert_eq!(table(&project), expected, "warm");
    project.run(&["down"]).exits(0);
}

#[test]
fn equal_and_unrelated_setups_share_a_cluster() {
    let project = Project::cold();
    let test = "tests: [{name: t, steps: [{create: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}}]}]";
    project.write("s/crd.yaml", crd(1));
    project.write("s/a.yaml", format!("name: a\nsetup: [{{create: {{file: crd.yaml}}}}]\n{test}"));
    project.write("s/b.yaml", format!("name: b\nsetup: [{{install: crd.yaml}}]\n{test}"));
    project.write(
        "s/c.yaml",
        TRIVIAL.replace("tests:", "setup: [{create: {apiVersion: v1, kind: Namespace, metadata: {name: c}}}]\ntests:"),
    );
    let output = project.run(&["run", "s", "--versions", NEWEST]).exits(0);
    assert_eq!(output.stderr.matches("ready in").count(), 1, "{}", output.stderr);
}

#[test]
fn a_warm_cluster_is_not_used_for_a_rebuilt_binary_an_edited_policy_or_metrics() {
    let project = Project::cold().env("KUBEMATRIX_SOURCES", "local=bin");
    project.link_programs(NEWEST);
    let apiserver = project.path("bin/1.34.3/kube-apiserver");
    fs::rename(&apiserver, apiserver.with_extension("real")).unwrap();
    let build = |note: &str| {
        fs::write(&apiserver, format!("#!/bin/sh\n# {note}\nexec \"$0.real\" \"$@\"")).unwrap();
        fs::set_permissions(&apiserver, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let policy = |level| format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{{level: {level}}}]");
    let flags = format!("flags: {{apiserver: ['--audit-policy-file={}']}}", project.path("policy.yaml").display());
    project
        .write("matrix.yaml", flags)
        .write("policy.yaml", policy("None"))
        .write("s.yaml", TRIVIAL);
    project.write("metrics.yaml", TRIVIAL.replace("/version", "/metrics"));
    let is_warm = |suite| project.run(&["run", suite]).exits(0).stderr.contains("1.34.3: warm");
    build("one");
    project.run(&["up"]).exits(0);
    build("two");
    assert!(!is_warm("s.yaml"), "a rebuilt binary");
    build("one");
    assert!(is_warm("s.yaml"), "the same content, written again");
    assert!(!is_warm("metrics.yaml"));
    project.write("policy.yaml", policy("Metadata"));
    assert!(!is_warm("s.yaml"), "an edited policy");
    project.run(&["down"]).exits(0);
    eventually("the keeper is gone", || project.processes().is_empty());
}
