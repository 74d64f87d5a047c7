//! What `init` recognises. `tests/go/` runs what it writes for a Go operator.

use std::collections::BTreeSet;

use crate::project::{NEWEST, Project, repository};

/// It has no account, and another project's kind.
const DEPLOY: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: op},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: op, namespace: system}]}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: op}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: op, namespace: op}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: op, containers: [{name: c, image: op, args: [pods]}]}}}}";

fn operator() -> Project {
    let project = Project::new();
    let crd = std::fs::read_to_string(repository("examples/operator/deploy/operator.yaml")).unwrap();
    let sample = "{apiVersion: example.kubematrix.dev/v1, kind: Greeting, metadata: {name: a, namespace: demo}}";
    project
        .write("deploy/crd.yaml", crd.split("---").next().unwrap())
        .write("deploy/op.yaml", DEPLOY)
        .write("deploy/hello.yaml", sample)
        .write("src/op.sh", "kubectl get -A \"$1\" && exec sleep 600")
        .write("Dockerfile", "FROM scratch\nCOPY src /app\nENTRYPOINT [\"sh\", \"/app/op.sh\"]\nCMD unused");
    project
}

#[test]
fn an_operator_in_any_language_runs_as_init_writes_it() {
    let project = operator();
    let found = project
        .run(&["init"])
        .exits(0)
        .says("found the Deployment op/op in deploy, which runs `sh ./src/op.sh`");
    found.says("has no CRD for ServiceMonitor").says("lacks the ServiceAccount op");
    project
        .run(&["run", "--versions", NEWEST])
        .exits(0)
        .says("hello is accepted, and settles");
    assert_eq!(project.statuses(), ["passed"; 2]);
}

#[test]
fn an_operator_that_could_not_start_is_left_out_with_the_cause() {
    let cases = [
        (
            "Dockerfile",
            "FROM scratch\nENTRYPOINT no-such-program".to_owned(),
            "`no-such-program`, which is not on PATH",
        ),
        ("Dockerfile", "FROM scratch\nENTRYPOINT [\"./manager\"]".to_owned(), "names none of the project's files"),
        (
            "Dockerfile",
            "FROM scratch\nCOPY --from=a /x /x\nENTRYPOINT sh /x".to_owned(),
            "names none of the project's files",
        ),
        ("Dockerfile", "FROM scratch\nCOPY src /app\nENTRYPOINT sh /app/op.sh $A".to_owned(), "is left out"),
        ("deploy/op.yaml", DEPLOY.replace("args:", "envFrom: [{secretRef: {name: gone}}], args:"), "no Secret gone"),
    ];
    for (file, text, cause) in cases {
        let project = operator();
        project.write(file, text).run(&["init"]).exits(0).says(cause);
        assert!(!project.read("matrix.yaml").contains("setup"));
        project.run(&["validate"]).exits(0);
    }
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
