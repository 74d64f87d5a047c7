//! A run on a cluster that other people use leaves their objects and their requests alone.

use crate::project::{Cell, NEWEST, Output, Project, eventually};

/// A directory with more manifests, charts and KUTTL suites to put on the cluster, such as other projects' releases.
const MORE_INPUTS: &str = "SHARED_CLUSTER_INPUTS";

const MATRIX: &str = "cleanupTimeout: 2s
clusters: [{provider: existing, existing: {context: kubematrix, allow: [rules.their.example.com, replicasets]}}]
";

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn other_peoples_objects_stay_as_they_were_and_their_client_sees_no_error() {
    let owner = Project::new();
    owner.copy("tests/fixtures/shared-cluster", "");
    let mut client = owner.command(&["exec", "--versions", NEWEST, "--", "sh", "client.sh"]).spawn().unwrap();
    eventually("the client is busy", || owner.path("waiting").exists() || client.try_wait().unwrap().is_some());
    assert!(owner.path("waiting").exists(), "{}", Output::of(client).stdout);
    let visitor = Project::new().env("KUBECONFIG", owner.path("kubeconfig").display());
    visitor
        .copy("tests/fixtures/shared-cluster", "")
        .copy("examples/chart", "chart")
        .copy("examples/operator", "operator");

    check_hazards(&visitor);
    check_hazards_by_helm(&visitor);
    check_lifecycle(&visitor);
    visitor.run(&["matrix", "--context", "kubematrix"]).exits(0);
    let skipped = |cell: &Cell| {
        cell.message()
            .starts_with("on an existing cluster")
            .then(|| format!("{}: {}", cell.test, cell.message()))
    };
    assert_eq!(visitor.cells().iter().filter_map(skipped).collect::<Vec<_>>(), [""; 0]);
    assert!(visitor.statuses().iter().filter(|status| *status == "passed").count() > 20);
    run_more_inputs(&visitor);
    run_steps(&visitor);

    owner.write("go", "");
    Output::of(client).exits(0);
    let is_reported = |line: &&str| line.starts_with("ConfigMap kept ") || line.starts_with("ConfigMap held ");
    let after = owner.read("after");
    let (left, rest): (Vec<&str>, Vec<&str>) = after.lines().partition(is_reported);
    assert_eq!((left.len(), rest), (2, owner.read("before").lines().collect()));
    assert!(owner.read("before").contains("Pod theirs-1"));
    assert_eq!([owner.read("errors"), owner.read("intruders")], ["", ""]);
    assert!(owner.read("answers").lines().count() > 5);
    // Kubernetes' own four, and the client's.
    assert_eq!(owner.read("namespaces").lines().count(), 5);
}

fn check_hazards(visitor: &Project) {
    visitor
        .run(&["check", "hazards.yaml", "chart", "operator/deploy", "--context", "kubematrix"])
        .exits(1);
    let cells = visitor.cells();
    let (hazards, examples): (Vec<&Cell>, Vec<&Cell>) = cells.iter().partition(|cell| cell.suite == "hazards.yaml");
    assert_eq!(hazards.len(), 30);
    for cell in hazards {
        let status = ["passed", "failed"]
            .into_iter()
            .find(|status| cell.test.contains(status))
            .unwrap_or("skipped");
        assert_eq!(cell.status, status, "{}: {}", cell.test, cell.message());
    }
    let skipped: Vec<_> = examples
        .iter()
        .filter(|cell| cell.status != "passed")
        .map(|cell| (&*cell.test, &*cell.status))
        .collect();
    assert_eq!(
        skipped,
        [("ClusterRoleBinding greeter", "skipped"), ("ValidatingWebhookConfiguration greeter", "skipped")]
    );
    let webhook = cells.iter().find(|cell| cell.test.ends_with("skipped-webhook")).unwrap();
    assert!(
        webhook
            .message()
            .ends_with("list validatingwebhookconfigurations.admissionregistration.k8s.io in `existing.allow`")
    );
}

/// helm 4 would take over what it finds in `crds/`, and a hook first deletes whatever has its name.
fn check_hazards_by_helm(visitor: &Project) {
    let crd = visitor
        .read("theirs.yaml")
        .split("---\n")
        .find(|one| one.contains("kind: CustomResourceDefinition"))
        .unwrap()
        .to_owned();
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default, annotations: {helm.sh/hook: pre-install}}}";
    visitor
        .copy("tests/fixtures/install/operator", "intruder")
        .write("intruder/crds/theirs.yaml", crd.replace("type: object", "type: object, description: ours"))
        .write("intruder/templates/theirs.yaml", hook);
    for helm in ["3", "4"] {
        visitor.run(&["check", "intruder", "--helm", helm, "--context", "kubematrix"]).exits(0);
        let status = |row: &str| visitor.cells().into_iter().find(|cell| cell.test == row).unwrap().status;
        let rows = [
            "Deployment operator",
            "Widget whole",
            "MutatingWebhookConfiguration operator",
            "APIService v1.metrics.example.com",
        ];
        assert!(!visitor.read("results/results.json").contains("podsBlocked"), "its hook would make the Secret");
        assert_eq!(rows.map(status), ["passed", "passed", "skipped", "skipped"], "helm {helm}");
    }
}

/// An uninstall of `theirs.yaml` would delete all that the other people have.
fn check_lifecycle(visitor: &Project) {
    for chart in ["looked-up", "kept-hook"] {
        visitor.copy(&format!("tests/fixtures/lifecycle/{chart}"), chart);
    }
    visitor.run(&[
        "check",
        "looked-up",
        "kept-hook",
        "theirs.yaml",
        "--lifecycle=second,uninstall",
        "--context",
        "kubematrix",
    ]);
    let scenarios = visitor.cells().into_iter().filter(|cell| cell.scenario.is_some());
    assert_eq!(
        Vec::from_iter(scenarios.map(|cell| cell.status)),
        ["passed", "passed", "skipped", "skipped", "skipped"]
    );
}

fn run_steps(visitor: &Project) {
    let refused = "ConfigMap default/kept was left: its deletion got 422";
    let held =
        "ConfigMap default/held was left: it still had the finalizer their.example.com/b 2s after it was deleted";
    let output = visitor.write("matrix.yaml", MATRIX).run(&["run", "steps.yaml"]).exits(0);
    assert_eq!(visitor.statuses(), [["skipped"; 4].as_slice(), &["passed"; 5], &["known-failure"]].concat());
    assert_eq!(output.stderr.matches(" was left: ").count(), 2, "{}", output.stderr);
    assert!(!visitor.read("results/results.json").contains("short42lived"));
    let warnings: Vec<_> = visitor.cells().into_iter().map(|cell| cell.warnings.concat()).collect();
    assert!(
        warnings[..7].concat().is_empty() && warnings[7].starts_with(refused) && warnings[8] == held,
        "{warnings:?}"
    );
}

fn run_more_inputs(visitor: &Project) {
    let Some(dir) = std::env::var_os(MORE_INPUTS) else { return };
    for path in std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() || path.extension().is_some_and(|extension| extension == "yaml") {
            let command = if path.join("kuttl-test.yaml").exists() { "run" } else { "check" };
            let output = visitor.run(&[command, path.to_str().unwrap(), "--context", "kubematrix"]);
            println!("{}\n{}", output.stderr, output.stdout);
            assert!(matches!(output.code, Some(0 | 1)));
        }
    }
}
