//! k3s and kind on a real engine. `.ci/containers` sets it up, builds the images and runs these one at a time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod machines;
#[allow(dead_code, reason = "shared with the tests that need no engine")]
#[path = "../cli/project.rs"]
mod project;

use std::{fs, process::Command};

use nix::sys::signal::Signal;
use project::{Output, Project, TRIVIAL, eventually, repository, signal};

const SLEEP: &str = "localhost/kubematrix-sleep:local";
const K3S: [&str; 4] = ["--provider", "k3s", "--versions", "1.30.3"];
const KIND: [&str; 4] = ["--provider", "kind", "--versions", "1.30.3"];

fn podman(arguments: &[&str]) -> String {
    assert!(std::env::var_os("KUBEMATRIX_TEST_ENGINE").is_some(), "these tests need `.ci/containers` around them");
    let output = Command::new("podman").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every container, volume and network.
fn inventory() -> String {
    [["ps", "--all"], ["volume", "ls"], ["network", "ls"]]
        .map(|[a, b]| podman(&[a, b, "--quiet"]))
        .concat()
}

/// With the test images, and a kubeconfig of the user's own that would break whatever read it.
fn project(more: &str) -> Project {
    let project = Project::cold();
    let read = |name| fs::read_to_string(repository("tests/containers").join(name)).unwrap();
    project
        .write("matrix.yaml", read("matrix.yaml") + more)
        .write("kind.yaml", read("kind.yaml"));
    let own = project.write("own-kubeconfig", "{{{").path("own-kubeconfig");
    project.env("KUBECONFIG", own.display())
}

#[test]
fn kind_and_k3s_give_the_verdicts_of_native_and_kind_runs_a_pod_of_a_local_image() {
    let before = inventory();
    let project = project(&format!("loadImages: [{SLEEP}]\n"));
    let project = project.env("POD_IMAGE", SLEEP);
    let pods = repository("tests/containers/pods.yaml").display().to_string();
    let suites = repository("suites").display().to_string();
    let columns = ["--cluster", "1.30.3", "--cluster", "1.30.3-kind", "--cluster", "1.29.4-kind"];
    project.run(&[&["run", &suites, &pods], &columns[..]].concat()).exits(0);
    project.run(&["run", &suites, "--cluster", "1.30.3-k3s", "--out", "k3s"]).exits(0);

    let verdicts = |out, provider: &str| {
        let cells = project.cells_in(out).into_iter();
        let cells = cells.filter(|cell| cell.provider == provider && cell.version == "1.30.3" && cell.suite != "pods");
        cells.map(|cell| (cell.test, cell.status)).collect::<Vec<_>>()
    };
    assert!(verdicts("results", "native").len() > 40);
    assert_eq!(verdicts("results", "kind"), verdicts("results", "native"));
    assert_eq!(verdicts("k3s", "k3s"), verdicts("results", "native"));
    let pods: Vec<_> = project
        .cells()
        .into_iter()
        .filter(|cell| cell.suite == "pods")
        .map(|cell| cell.status)
        .collect();
    assert_eq!(pods, ["passed", "skipped", "passed"]);
    assert!(
        project
            .read("results/compatibility.md")
            .contains("| 1.29.4<br>kind | 1.30.3<br>native | 1.30.3<br>kind |")
    );
    assert_eq!((inventory(), project.read("own-kubeconfig")), (before, "{{{".into()));
}

#[test]
fn workloads_get_the_same_verdicts_on_simulated_nodes_and_on_kind() {
    let project = project(&format!("loadImages: [{SLEEP}]\nnodes: 1\n"));
    let workloads = repository("tests/fixtures/nodes/workloads.yaml").display().to_string();
    project
        .run(&["run", &workloads, "--cluster", "1.30.3", "--cluster", "1.30.3-kind"])
        .exits(0);
    let passed = |provider: &str| {
        project
            .cells()
            .iter()
            .filter(|cell| cell.provider == provider && cell.status == "passed")
            .count()
    };
    assert_eq!([passed("native"), passed("kind")], [37, 37]);
    assert!(
        project
            .read("results/compatibility.md")
            .contains("| 1.30.3<br>native<br>simulated | 1.30.3<br>kind |")
    );
}

#[test]
fn on_kind_a_charts_hooks_and_pods_really_run() {
    let checks = "[{path: chart, lifecycle: test}, {path: chart, eachValues: only}]";
    let project = project(&format!("loadImages: [{SLEEP}]\nchecks: {checks}\n"));
    let container =
        |command: &str| format!("containers: [{{name: c, image: '{SLEEP}', command: [/bin/sh, -c, '{command}']}}]");
    let job = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: migrate, annotations: {{helm.sh/hook: pre-install}}}}
spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, {}}}}}}}",
        container("exit {{ .Values.code }}")
    );
    let test = |name: &str, code: u8| {
        let spec = format!("restartPolicy: Never, {}", container(&format!("exit {code}")));
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, annotations: {{helm.sh/hook: test}}}}, spec: {{{spec}}}}}\n"
        )
    };
    let pod = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: app}}\nspec: {{{}}}", container("/bin/sleep 1000"));
    project
        .write("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("chart/templates/tests.yaml", test("a-works", 0) + &test("b-breaks", 1))
        .write("chart/values.yaml", "code: 0")
        .write("chart/ci/failing-values.yaml", "code: 1")
        .write("chart/templates/all.yaml", format!("{job}\n---\n{pod}"));
    project.run(&["check", "--wait", "--cluster", "1.30.3-kind"]).exits(1).says("b-breaks");
    assert_eq!(project.failed_rows(), ["chart (lifecycle)/test", "chart (ci/failing-values.yaml)/Job migrate"]);
    assert_eq!(project.statuses().iter().filter(|status| *status == "passed").count(), 9);
}

#[test]
fn kind_takes_nodes_gates_and_flags_and_keeps_its_logs_on_failure() {
    let before = inventory();
    let project = project(
        "  - {version: 1.30.3, provider: kind, name: big, kind: {nodes: 2}, featureGates: {RelaxedEnvironmentVariableValidation: true},
     flags: {apiserver: [--runtime-config=autoscaling/v1=false]}}\n",
    );
    project.write(
        "s.yaml",
        "name: s
tests:
  - {name: nodes, steps: [{list: {apiVersion: v1, kind: Node}, expect: {cel: size(body.items) == 2}}]}
  - name: gate
    steps:
      - create: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, env: [{name: '1 a'}]}]}}
  - {name: flag, steps: [{list: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler}}]}
",
    );
    project.run(&["run", "s.yaml", "--cluster", "big"]).exits(1);
    assert_eq!(project.statuses(), ["passed", "passed", "failed"]);
    let logs = walkdir::WalkDir::new(project.path("results/logs")).into_iter().flatten();
    assert_eq!(logs.filter(|entry| entry.file_name() == "kubelet.log").count(), 2);
    assert_eq!(inventory(), before);
}

#[test]
fn several_k3s_clusters_run_at_once_each_with_its_settings() {
    let before = inventory();
    let project = project(&format!(
        "  - {{version: 1.30.3, provider: k3s, name: extras, k3s: {{enable: [traefik]}}, loadImages: [{SLEEP}]}}
  - {{version: 1.30.3, provider: k3s, name: broken, k3s: {{args: [--no-such-flag]}}}}
  - {{version: 1.29.4, provider: k3s, name: other, k3s: {{image: 'localhost/kubematrix-k3s:v1.30.3-k3s1'}}}}\n"
    ));
    project.write(
        "s.yaml",
        format!(
            "name: s
tests:
  - name: the image was imported
    steps:
      - get: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: imported, namespace: default}}}}
        expect: {{raw: {{contains: '{SLEEP}'}}}}
"
        ),
    );
    let columns = ["1.30.3-k3s", "extras", "broken", "other"].map(|name| ["--cluster", name]).concat();
    let output = project.run(&[&["run", "s.yaml"], &columns[..]].concat()).exits(3);
    output
        .says("the server is 1.30.3, not the 1.29.4")
        .says("k3s exited with code 1")
        .says("not defined: --no-such-flag");
    assert_eq!(project.statuses(), ["error", "failed", "error", "passed"]);
    let log = project.read("results/logs/1.30.3-k3s/k3s.log");
    assert!(log.contains("arguments: server --disable=traefik --disable=servicelb --disable=metrics-server\n"));
    assert_eq!(inventory(), before);
}

#[test]
fn an_interrupted_or_killed_run_leaves_nothing_and_others_containers_are_spared() {
    let stranger =
        podman(&["create", "--label=io.x-k8s.kind.cluster=kubematrix-mine", "--name=kubematrix-mine", SLEEP]);
    let before = inventory();
    let project = project("");
    let sweep = || project.write("t.yaml", TRIVIAL).run(&["run", "t.yaml", "--versions", "1.30.3"]).exits(0);
    let is_up = || podman(&["ps", "--format={{.Ports}}"]).contains("6443");
    for flags in [K3S, KIND] {
        // While the cluster is still being made.
        let child = project.write("t.yaml", TRIVIAL).command(&["run", "t.yaml"]).args(flags).spawn().unwrap();
        eventually("a container runs", is_up);
        signal(&child, Signal::SIGINT);
        Output::of(child).exits(130);
        assert_eq!(inventory(), before);

        let child = project.start_waiting(&flags);
        let ports = podman(&["ps", "--format={{.Ports}}"]);
        assert!(ports.starts_with("127.0.0.1:") && ports.matches("->").count() == 1, "{ports}");
        sweep();
        assert!(is_up(), "a living run's cluster was swept");
        signal(&child, Signal::SIGKILL);
        Output::of(child);
        assert!(is_up());
        sweep();
        assert_eq!(inventory(), before);
    }
    podman(&["rm", stranger.trim()]);
}

#[test]
fn a_failed_pull_is_an_error_with_a_remedy_and_doctor_sees_the_engine() {
    let project = project("");
    project.run(&["doctor"]).exits(0).says("✓ k3s       podman").says("✓ kind      podman");
    project.write("t.yaml", TRIVIAL).write("matrix.yaml", "k3s: {registry: '127.0.0.1:1'}");
    let output = project.run(&["run", "t.yaml", "--provider", "k3s", "--versions", "1.30"]).exits(3);
    output
        .says("127.0.0.1:1/rancher/k3s:v1.30.14-k3s2")
        .says("set `k3s.registry` or `k3s.image`");
    assert_eq!(project.statuses(), ["error"]);
}

#[test]
fn a_kuttl_suite_gets_kind_with_its_images_and_keep_leaves_it_until_down() {
    let before = inventory();
    let project = project("");
    let own = |kind: &str| format!("apiVersion: kuttl.dev/v1beta1\nkind: {kind}\n");
    let suite = format!("startKIND: true\nkindContainers: ['{SLEEP}']\ntestDirs: [cases]\ntimeout: 180\n");
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";
    project.write("kuttl-test.yaml", own("TestSuite") + &suite);
    project.write("cases/a/00-pod.yaml", format!("{pod}spec: {{containers: [{{name: a, image: '{SLEEP}'}}]}}"));
    project.write("cases/a/00-assert.yaml", format!("{pod}status: {{phase: Running}}"));
    project.write("cases/b/00-assert.yaml", format!("{}timeout: 1\n---\n{pod}", own("TestAssert")));
    project
        .run(&["run", ".", "--versions", "1.30.3", "--keep"])
        .exits(1)
        .says("`kubematrix shell 1.30.3-kind`");
    assert_eq!(project.statuses(), ["passed", "failed"]);
    assert_ne!(inventory(), before);
    project.run(&["down"]).exits(0).says("1.30.3 kind: down");
    assert_eq!(inventory(), before);
}

#[test]
fn k3s_follows_dockers_context_and_a_relay_that_drops_calls_is_no_verdict() {
    let before = inventory();
    let project = project(&format!("loadImages: [{SLEEP}]\n"));
    let config = project.path("docker");
    let project = project.env("DOCKER_CONFIG", config.display()).env("DOCKER_HOST", "");
    let socket = std::env::var("DOCKER_HOST").unwrap();
    project
        .run_script(&format!("docker context create own --docker host={socket} && docker context use own"))
        .exits(0);
    project.run(&["doctor"]).exits(0).says("✓ k3s       docker");
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: t
    steps:
      - get: {apiVersion: v1, kind: ConfigMap, metadata: {name: imported, namespace: default}}
      - run: docker exec $(docker ps --quiet) sh -c '! test -e /etc/passwd && ln -s /dev/null /etc/passwd'
      - webhook: {type: validating, rules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}
",
    );
    project
        .run(&[&["run", "s.yaml"], &K3S[..]].concat())
        .exits(3)
        .says("cannot relay webhooks");
    assert_eq!((project.statuses(), inventory()), (vec!["error".to_owned()], before));
}
