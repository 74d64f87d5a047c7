//! The real `chainsaw`, through us and directly.

use std::{collections::BTreeMap, env, fs};

use flate2::{Compression, write::GzEncoder};
use regex::Regex;
use sha2::{Digest, Sha256};

use crate::{
    BOTH, NEW, OLD, edit, installed,
    mirror::{ARCH, Mirror},
    project::Project,
    verdicts,
};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}";

fn test(name: &str, spec: &str) -> String {
    format!("apiVersion: chainsaw.kyverno.io/v1alpha1\nkind: Test\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn trying(name: &str, operations: &str) -> String {
    test(name, &format!("{{steps: [{{name: only, try: [{operations}]}}]}}"))
}

/// Deleting each test's namespace is most of Chainsaw's time.
fn config(more: &str) -> String {
    format!(
        "apiVersion: chainsaw.kyverno.io/v1alpha2\nkind: Configuration\nmetadata: {{name: c}}\nspec:\n  timeouts: {{assert: 3s}}\n  {more}\n"
    )
}

#[test]
fn its_own_examples_get_the_same_verdicts_and_a_falsified_assert_fails_only_its_row() {
    let project = Project::new();
    let source = env::var("CHAINSAW_SOURCE").expect("run these tests with .ci/go");
    project.copy(&format!("{source}/testdata/e2e"), "e2e");
    // It would create a cluster with kind.
    fs::remove_dir_all(project.path("e2e/examples/dynamic-clusters")).unwrap();
    let config = project.read("e2e/config.yaml").replace("failFast: true", "failFast: false");
    project.write(
        "e2e/config.yaml",
        config.replace("parallel: 1", "parallel: 16") + "\n  timeouts: {assert: 15s, apply: 15s, cleanup: 2m}\n",
    );
    // As it is written, it goes on before discovery lists its CRD, which is later even than `Established`.
    let applied = "file: ./crd.yaml\n";
    let listed = "until kubectl get --raw /apis/example.example.com/v1alpha1; do sleep 1; done";
    let waiting = format!("{applied}    - script: {{timeout: 1m, content: '{listed}'}}\n");
    edit(&project, "e2e/examples/update-crd/chainsaw-test.yaml", applied, &waiting);
    // It expects its Pod to have no condition but its own, which holds only until a node has the Pod.
    let containers = "  containers:\n";
    let unscheduled = format!("  schedulerName: none\n            {containers}");
    edit(&project, "e2e/examples/patch/chainsaw-test.yaml", containers, &unscheduled);
    // One second is too short beside fifteen other tests.
    for example in ["orphan", "yaml-anchors"] {
        edit(&project, &format!("e2e/examples/{example}/chainsaw-test.yaml"), "timeout: 1s", "timeout: 15s");
    }
    edit(&project, "e2e/examples/basic/configmap-assert.yaml", "bar", "falsified");
    project.write(
        "matrix.yaml",
        "nodes: 1
suites: [e2e]
chainsaw:
  config: e2e/config.yaml
  values: e2e/values.yaml
  args: [--remarshal, --set=env=poc, --set=clusterDirectory=my-cluster, --set-string=image.tag=01]
# One example looks at the cluster's DNS, which a native cluster does not have.
setup:
  - run: kubectl -n kube-system create deployment dns --image=dns
  - patch: {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: dns, labels: {k8s-app: kube-dns}}}",
    );
    let report = project.run(&["run", "--versions", BOTH]).exits(1).says("falsified").stdout;

    let direct = r#"chainsaw test e2e --no-color --remarshal --config e2e/config.yaml --values e2e/values.yaml \
        --set=env=poc --set=clusterDirectory=my-cluster --set-string=image.tag=01 >"direct-$KUBEMATRIX_VERSION""#;
    project
        .run(&["exec", "--versions", BOTH, "--out", "direct", "--", "sh", "-c", direct])
        .exits(1);
    let result = Regex::new(r"--- (PASS|FAIL|SKIP): chainsaw/(\S*\[\S+\])").unwrap();
    for version in [OLD, NEW] {
        let mut theirs = BTreeMap::new();
        for found in result.captures_iter(&project.read(&format!("direct-{version}"))) {
            let status = [("PASS", "passed"), ("FAIL", "failed"), ("SKIP", "skipped")]
                .into_iter()
                .find(|(word, _)| *word == &found[1]);
            // A test with scenarios comes once for each.
            let known = theirs.entry(found[2].to_owned()).or_insert("passed");
            *known = if *known == "passed" { status.unwrap().1 } else { known };
        }
        // We put the directory before a name only if another test has that name too.
        let bare = |row: String| row.rsplit('[').next().unwrap().replace(']', "");
        let mut ours: Vec<String> = verdicts(&project, version).into_iter().map(bare).collect();
        let mut theirs: Vec<String> =
            theirs.iter().map(|(name, status)| format!("{name}: {status}")).map(bare).collect();
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs, "on {version}\n{report}");
        assert!(ours.len() > 35 && ours.contains(&"basic: failed".to_owned()), "{ours:?}");
    }
    let failed: Vec<String> = verdicts(&project, NEW).into_iter().filter(|row| row.ends_with("failed")).collect();
    assert_eq!(failed, ["basic: failed"]);
}

#[test]
fn each_way_of_failing_is_told_apart() {
    installed("chainsaw");
    let project = Project::new();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}";
    let run_pod = format!("{{create: {{resource: {pod}, spec: {{containers: [{{name: a, image: a}}]}}}}}}}}");
    let cases = [
        (
            "assert",
            trying(
                "assert",
                &format!(
                    "{{create: {{resource: {MAP}, data: {{k: v}}}}}}}}, {{assert: {{resource: {MAP}, data: {{k: w}}}}}}}}"
                ),
            ),
        ),
        ("assert/inner", trying("inner", "{script: {content: 'true'}}")),
        ("broken", test("broken", "{steps: [{tyr: []}]}")),
        ("excluded", trying("excluded", "{script: {content: 'false'}}")),
        ("missing", trying("missing", "{apply: {file: nowhere.yaml}}")),
        ("pod", trying("pod", &format!("{run_pod}, {{assert: {{resource: {pod}, status: {{phase: Running}}}}}}}}"))),
        ("script", trying("script", "{script: {content: 'echo no luck >&2; exit 3'}}")),
        (
            "wait",
            trying(
                "wait",
                &format!(
                    "{run_pod}, {{wait: {{apiVersion: v1, kind: Pod, name: a, timeout: 2s, for: {{condition: {{name: Ready}}}}}}}}"
                ),
            ),
        ),
    ];
    for (dir, text) in cases {
        project.write(&format!("e2e/{dir}/chainsaw-test.yaml"), text);
    }
    project.write(
        "e2e/.chainsaw.yaml",
        config("discovery: {excludeTestRegex: chainsaw/excl}\n  execution: {parallel: 8, failFast: true}"),
    );
    project.run(&["run", "e2e", "--versions", NEW]).exits(3);
    let expected = [
        ("failed", r#"step "only", operation 2 (assert): v1/ConfigMap/"#),
        ("passed", ""),
        ("error", "with no verdict"),
        ("skipped", "configuration leaves it out"),
        ("failed", "nowhere.yaml"),
        ("error", "pass --nodes 1"),
        ("failed", "exit status 3: no luck"),
        ("error", "pass --nodes 1"),
    ];
    assert_eq!(project.cells().len(), expected.len());
    for (cell, (status, says)) in project.cells().into_iter().zip(expected) {
        assert!(cell.status == status && cell.message().contains(says), "{cell:#?}");
    }
    project
        .run(&["run", "e2e", "--versions", NEW, "--nodes", "1", "--filter", "pod|wait"])
        .exits(0);
    assert_eq!(project.statuses(), ["passed"; 2]);

    for name in ["first", "second"] {
        let steps = format!("[{{try: [{{create: {{resource: {MAP}}}}}}}, {{sleep: {{duration: 1s}}}}]}}]");
        project.write(
            &format!("e2e/{name}/chainsaw-test.yaml"),
            test(name, &format!("{{namespace: shop, steps: {steps}}}")),
        );
    }
    project.write(
        "matrix.yaml",
        format!("clusters: [{{version: {NEW}}}, {{version: {NEW}, name: lone, controllers: false}}]"),
    );
    project.run(&["run", "e2e", "--filter", "first|second"]).exits(0);
    assert_eq!(project.statuses(), ["passed", "skipped", "passed", "skipped"]);
}

#[test]
fn its_release_is_pinned_and_marks_shards_and_bisect_work() {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    archive.append_path_with_name(installed("chainsaw"), "chainsaw").unwrap();
    let packed = archive.into_inner().unwrap().finish().unwrap();
    let (sum, file) = (hex::encode(Sha256::digest(&packed)), format!("chainsaw_linux_{ARCH}.tar.gz"));
    let mirror = Mirror::start();
    let release = "kyverno/chainsaw/releases/download/v0.2.15";
    mirror.put(&format!("{release}/checksums.txt"), format!("{}  {file}.sbom\n{sum}  {file}\n", "0".repeat(64)));
    mirror.put(&format!("{release}/{file}"), packed);
    let without_it = env::split_paths(&env::var_os("PATH").unwrap())
        .filter(|dir| !dir.join("chainsaw").exists())
        .collect::<Vec<_>>();
    let project = Project::new().env("PATH", env::join_paths(without_it).unwrap().display());

    let job = "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}, spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}";
    project.write("e2e/cron/chainsaw-test.yaml", trying("cron", &format!("{{create: {{resource: {job}}}}}")));
    project.write("e2e/map/chainsaw-test.yaml", trying("map", &format!("{{create: {{resource: {MAP}}}}}}}")));
    project.write(".chainsaw.yaml", config("cleanup: {skipDelete: true}"));
    project.write(
        "matrix.yaml",
        "suites: [e2e]\nchainsaw:\n  tests: {cron: {knownFailure: {versions: '>=1.25', reason: removed}}}",
    );
    project.run(&["run", "--versions", NEW]).exits(3).says("add official to the sources");

    let project = project.env("KUBEMATRIX_SOURCES", format!("conda-forge,official={}", mirror.url));
    for shard in ["1", "2"] {
        project
            .run(&["run", "--versions", NEW, "--shard", &format!("{shard}/2"), "--out", &format!("parts/{shard}")])
            .exits(0);
        assert_eq!(project.cells_in(&format!("parts/{shard}")).len(), 1);
    }
    project.run(&["report", "parts"]).exits(0);
    assert_eq!(verdicts(&project, NEW), ["cron: known-failure", "map: passed"]);
    assert!(project.read("matrix.lock").contains(&sum) && !mirror.requests().is_empty());

    project
        .run(&["bisect", "--good", "1.24", "--bad", "1.25", "--filter", "cron"])
        .exits(0)
        .says("first bad: 1.25");
    assert!(mirror.requests().is_empty());
    fs::remove_dir_all(Project::cache().join("bin").join(sum)).unwrap();
}
