//! What the machine, the runner or the kind of cluster caused is never a failure.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    project::{NEWEST, Output, Project, eventually, signal},
    proxy,
};

fn rows(project: &Project) -> Vec<String> {
    project.cells().iter().map(|cell| format!("{} {}", cell.test, cell.status)).collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_low_limit_on_open_files_is_raised_or_respected_and_running_out_is_an_error() {
    let project = Project::new();
    let tests: String = (0..100).map(|n| format!("  - {{name: t{n}, steps: [{{run: sleep 1}}]}}\n")).collect();
    project.write("s.yaml", format!("name: s\ntests:\n{tests}"));
    let run = |limit: &str, flags: &str| {
        let script = format!("ulimit {limit}; exec \"$0\" run s.yaml --versions {NEWEST} {flags}");
        project.run_script(&script)
    };
    run("-Sn 256", "--parallel 100").exits(0);
    run("-n 400", "").exits(0);
    run("-n 300", "--parallel 100")
        .exits(3)
        .says("ran out of file descriptors; raise `ulimit -Hn`");
    assert!(!project.statuses().contains(&"failed".to_owned()));
}

#[test]
fn a_command_that_finds_no_kubectl_is_an_error_and_words_of_a_shortage_are_a_hint() {
    let project = Project::cold()
        .env("KUBEMATRIX_CACHE", "cache")
        .env("KUBEMATRIX_SOURCES", "local=bin,conda-forge");
    project.link_programs(NEWEST);
    let project = project.env("PATH", "/nonexistent");
    project.write(
        "s.yaml",
        "name: s
tests:
  - {name: descriptors, steps: [{run: 'ulimit -n 3; exec 3</dev/null'}]}
  - {name: controller, steps: [{start: {name: a, run: 'ulimit -n 3; exec 3</dev/null', ready: {log: never}}}]}
  - {name: kubectl, steps: [{run: [kubectl, version]}]}
  - {name: kubectl in a script, steps: [{run: kubectl version}]}
  - {name: another program, steps: [{run: [no-such-program]}]}
  - {name: no kubectl needed, steps: [{run: 'true'}]}
",
    );
    let output = project.run(&["run", "s.yaml", "--offline"]).exits(3).says("there is no kubectl");
    output.says("1.34.3: warning: no kubectl of this version: it is not in the cache, and --offline is set");
    assert_eq!(project.statuses(), ["failed", "failed", "error", "error", "failed", "passed"], "{:?}", project.cells());
    assert!(
        project.cells()[..2].iter().all(|cell| cell.hints.concat().contains("ulimit -Hn")),
        "{:?}",
        project.cells()
    );
    project.write("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    project
        .run(&["check", "a.yaml", "--offline", "--nodes", "0"])
        .exits(3)
        .says("there is no kubectl");
    assert_eq!(project.statuses(), ["error"]);
}

#[test]
fn the_time_for_which_the_runner_is_stopped_does_not_count() {
    let project = Project::new();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: t
    timeout: 5s
    steps: [{run: 'touch waiting; until test -e go; do sleep 0.05; done', timeout: 4s}]
",
    );
    let child = project.command(&["run", "s.yaml", "--versions", NEWEST]).spawn().unwrap();
    eventually("the test waits", || project.path("waiting").exists());
    signal(&child, Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(5));
    signal(&child, Signal::SIGCONT);
    std::thread::sleep(Duration::from_millis(500));
    project.write("go", "");
    Output::of(child).exits(0);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn waiting_for_a_pod_with_no_node_is_an_error_and_any_other_wait_a_failure() {
    let project = Project::new();
    project
        .copy("tests/fixtures/pods", "")
        .run(&["run", "pods.yaml", "--versions", NEWEST])
        .exits(3);
    for cell in project.cells() {
        let has_remedy = cell
            .message()
            .contains("use --provider kind or k3s, or mark the test with `requires: pods`");
        let status = cell.suite.split(' ').next().unwrap();
        assert_eq!((&*cell.status, has_remedy), (status, status == "error"), "{cell:#?}");
        assert!(!cell.suite.ends_with("in a Pod") || cell.hints.concat().contains("--nodes 1"), "{cell:#?}");
    }
}

#[test]
fn throttling_is_waited_out_and_an_api_that_is_down_is_not_taken_for_one_that_is_gone() {
    let owner = Project::new();
    owner.write(
        "s.yaml",
        "name: s\ntests: [{name: t, steps: [{run: 'exec kubectl proxy --port=0 >port', timeout: 5m}]}]",
    );
    let holding = owner.command(&["run", "s.yaml", "--versions", NEWEST]).spawn().unwrap();
    let port = || {
        fs::read_to_string(owner.path("port"))
            .ok()?
            .strip_suffix('\n')?
            .rsplit(':')
            .next()?
            .parse()
            .ok()
    };
    eventually("the cluster is served", || port().is_some());
    let (writes, discoveries) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let port = proxy::start(port().unwrap(), move |line| match line {
        _ if line.contains("/secrets/busy") => Some("429 Too Many Requests"),
        _ if line.starts_with("POST") => {
            (writes.fetch_add(1, Ordering::SeqCst) % 2 == 0).then_some("429 Too Many Requests")
        }
        _ if line.starts_with("GET /apis/apps/v1 ") => Some("503 Service Unavailable"),
        _ if line.starts_with("GET /apis/batch/v1 ") => {
            (discoveries.fetch_add(1, Ordering::SeqCst) < 3).then_some("503 Service Unavailable")
        }
        _ => None,
    });
    let visitor = Project::without_lock().env("KUBECONFIG", "kubeconfig");
    let kubeconfig = json!({
        "contexts": [{"name": "busy", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
        "users": [{"name": "a", "user": {}}],
    });
    visitor.write("kubeconfig", kubeconfig.to_string()).write(
        "s.yaml",
        "name: s
tests:
  - {name: throttled once, steps: [{create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]}
  - {name: throttled throughout, steps: [{get: {apiVersion: v1, kind: Secret, metadata: {name: busy}}, timeout: 3s}]}
  - {name: briefly down, steps: [{absent: {apiVersion: batch/v1, kind: Job}}]}
  - {name: down, steps: [{absent: {apiVersion: apps/v1, kind: Deployment}, timeout: 3s}]}
  - {name: gone, steps: [{absent: {apiVersion: apps/v1beta1, kind: Deployment}}]}
",
    );
    let output = visitor.run(&["run", "s.yaml", "--context", "busy"]);
    signal(&holding, Signal::SIGINT);
    Output::of(holding);
    output
        .exits(3)
        .says("the server throttles GET")
        .says("cannot find out what apps/v1 serves: 503");
    let expected =
        ["throttled once passed", "throttled throughout error", "briefly down passed", "down error", "gone failed"];
    assert_eq!(rows(&visitor), expected);
}

#[test]
fn a_crd_that_will_never_be_established_fails_with_the_servers_reason() {
    let project = Project::new();
    project.write(
        "crd.yaml",
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: parcels.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Parcel, plural: parcels}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: a, name: a}}}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
",
    );
    project.run(&["check", "crd.yaml", "--versions", NEWEST]).exits(1);
    let message = project.cells()[0].message().to_owned();
    assert!(message.starts_with("it was accepted, but will not be served: InvalidCABundle: "), "{message}");
}
