//! On an existing cluster, no deletion takes along what a second client has created meanwhile.

use std::fs;

use crate::project::{NEWEST, Output, Project, eventually};

/// Runs `suite` on the cluster, and `meanwhile` once that waits.
fn visit(visitor: &Project, suite: &str, meanwhile: impl Fn()) -> Output {
    ["waiting", "go"].iter().for_each(|name| drop(fs::remove_file(visitor.path(name))));
    let mut run = visitor
        .command(&["run", suite, "--context", "kubematrix", "--cleanup-timeout", "1s"])
        .spawn()
        .unwrap();
    eventually("the suite waits", || visitor.path("waiting").exists() || run.try_wait().unwrap().is_some());
    if visitor.path("waiting").exists() {
        meanwhile();
    }
    visitor.write("go", "");
    Output::of(run).exits(0)
}

#[test]
fn a_namespace_or_a_crd_goes_only_if_all_in_it_is_ours() {
    let owner = Project::new();
    let holding = owner.start_waiting(&["--versions", NEWEST]);
    let visitor = Project::new().env("KUBECONFIG", owner.path("kubeconfig").display());
    visitor.copy("tests/fixtures/cascades", "");
    let client = |script: &str| {
        let mut shell = visitor.command_for("sh");
        let script = format!("PATH='{}':$PATH; {script}", Project::real_tool("kubectl").parent().unwrap().display());
        Output::of(shell.env("KUBECACHEDIR", visitor.path("cache")).args(["-ec", &script]).spawn().unwrap())
            .exits(0)
            .stdout
    };
    client("kubectl create -f snapshots.yaml; kubectl create configmap theirs -n default");
    let theirs =
        "sed s/THEIR_UID/$(kubectl get configmap theirs -n default -o jsonpath={.metadata.uid})/ theirs.yaml | kubectl";

    let output = visit(&visitor, "suite.yaml", || drop(client(&format!("{theirs} create -f -"))));
    for cell in visitor.cells() {
        assert!(cell.test.starts_with(&cell.status), "{}: {} {}", cell.test, cell.status, cell.message());
    }
    let kuttl = visit(&visitor, "kuttl", || drop(client("kubectl create configmap theirs -n by-kuttl")));
    assert_eq!(visitor.statuses(), ["passed"]);
    kuttl.says("Namespace by-kuttl was left: deleting it would delete ConfigMap by-kuttl/theirs,");

    let alive = "-o custom-columns=:.metadata.name,:.metadata.deletionTimestamp --no-headers | tr -s ' '";
    assert_eq!(client(&format!("{theirs} get -f - {alive}")), "theirs <none>\n".repeat(5), "{}", output.stderr);
    assert_eq!(client(&format!("kubectl get configmap theirs -n by-kuttl {alive}")), "theirs <none>\n");
    let left =
        client("kubectl get crds,namespaces -o name; kubectl get configmaps,statefulsets,pvc -n monitoring -o name");
    assert!(
        !left.contains("unshared") && !left.contains("/ours") && !left.contains("db-0") && !left.contains("/db"),
        "{left}"
    );

    assert_eq!(output.stderr.matches(" was left: ").count(), 6, "{}", output.stderr);
    let output =
        output.says("Namespace monitoring was left: deleting it would delete Secret monitoring/theirs and 1 more");
    visitor.run(&["run", "suite.yaml", "--context", "kubematrix"]).exits(4);
    assert!(visitor.cells()[0].message().contains("exists, and this run did not create it"));
    let advice = output.stderr.lines().find(|line| line.contains("plains.example.com was left")).unwrap();
    client(advice.split('`').nth(1).unwrap());
    assert!(!client("kubectl get crds -o name").contains("plains"));

    owner.write("go", "");
    Output::of(holding).exits(0);
}
