//! What `init` recognises. `tests/go/` runs what it writes for a Go operator.

use std::collections::BTreeSet;

use crate::project::{NEWEST, Project};

#[test]
fn a_kubebuilder_project_gets_its_manager_its_envtest_packages_and_its_chainsaw_tests() {
    let project = Project::new();
    project.copy("examples/go-operator", "");
    std::fs::remove_file(project.path("matrix.yaml")).unwrap();
    project.run(&["init"]).exits(0).says("found a kubebuilder project");
    let matrix = project.read("matrix.yaml");
    assert!(
        matrix.contains("serviceAccount: website-system/website-manager") && matrix.contains("webhookPort"),
        "{matrix}"
    );
    let suites =
        ["operator: 1 test", "test/chainsaw: 2 tests", "internal/controller: 1 test", "internal/webhook/v1: 1 test"];
    suites
        .into_iter()
        .fold(project.run(&["validate"]).exits(0), |output, suite| output.says(suite));
}

#[test]
fn charts_and_kuttl_suites_are_listed_under_any_name() {
    let project = Project::new();
    project
        .copy("examples/chart", "charts/a: #b")
        .copy("examples/chart", "charts/a: #b/charts/inner");
    project.write("e2e/kuttl-test.yaml", "apiVersion: kuttl.dev/v1beta1\nkind: TestSuite\ntestDirs: [cases]\n");
    project.write("e2e/cases/a/00-assert.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    project
        .run(&["init"])
        .exits(0)
        .says("next: kubematrix run")
        .says("next: kubematrix check");
    let matrix = project.read("matrix.yaml");
    assert!(matrix.ends_with("checks:\n  - path: charts\n    eachValues: only\n"), "{matrix}");
    project.run(&["validate"]).exits(0).says("suite e2e: 1 test");
    assert!(!project.path("suites").exists());
}

#[test]
fn what_chart_testing_would_install_is_checked() {
    let project = Project::new();
    let named = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Values.name }}'}}";
    for chart in ["stable/app", "stable/old", "stable/retired", "stable/examples/demo", "elsewhere/app"] {
        project.chart(chart, named);
    }
    let config = "chart-dirs: stable,incubator\nexcluded-charts: [old]\nexclude-deprecated: true\nupgrade: true
chart-repos: ['mine=https://example.invalid/a?b=c']\nvalidate-maintainers: false";
    project
        .write("stable/app/ci/a-values.yaml", "name: a")
        .write("stable/retired/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0, deprecated: true}")
        .write(".github/workflows/ct.yaml", "on: push")
        .write(".github/linters/ct.yaml", config)
        .run(&["init"])
        .exits(0)
        .says("there is no chart in incubator")
        .says("`upgrade` was not taken over");
    assert!(
        project
            .read("matrix.yaml")
            .contains("chartRepositories:\n  mine: \"https://example.invalid/a?b=c\"\n")
    );
    project.chart("stable/added", named).write("stable/added/values.yaml", "name: b");
    project.run(&["check", "--versions", NEWEST]).exits(0).says("[2/2] ");
    let inputs = BTreeSet::from_iter(project.cells().into_iter().map(|cell| cell.suite));
    assert_eq!(Vec::from_iter(inputs), ["stable/added", "stable/app (ci/a-values.yaml)"]);
}
