//! `check` on a whole repository: directories of charts, `checks` in the matrix file, and inputs that cannot be used.

use crate::project::{NEWEST, Project};

const WIDGET: &str = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}";
const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: a}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}
  validations: [{expression: 'false', message: the policy is in force}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: a}
spec: {policyName: a, validationActions: [Warn]}
";

fn chart(project: &Project, name: &str, metadata: &str, template: &str) {
    project
        .write(&format!("{name}/Chart.yaml"), format!("{{apiVersion: v2, name: c, version: 1.0.0, {metadata}}}"))
        .write(&format!("{name}/templates/a.yaml"), template);
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn rows(project: &Project) -> Vec<String> {
    project
        .cells()
        .iter()
        .map(|cell| format!("{}/{}: {}", cell.suite, cell.test, cell.status))
        .collect()
}

#[test]
fn a_directory_of_charts_is_checked_around_those_that_cannot_be_used() {
    let project = Project::new();
    let required = config_map(r#"{{ required "give a name" .Values.name }}"#);
    chart(&project, "charts/app", "", &required);
    project
        .write("charts/app/ci/odd-values.yaml", "name: Not_Valid")
        .write("charts/app/ci/notes.yaml", "a: b");
    chart(&project, "charts/app/charts/inner", "type: library", "");
    chart(&project, "charts/future", "kubeVersion: '>=1.40.0'", &config_map("a"));
    chart(&project, "charts/incomplete", "dependencies: [{name: db, version: 1.0.0}]", "");
    chart(&project, "charts/library", "type: library", "");
    chart(&project, "charts/needy", "", &required);
    chart(&project, "charts/old", "", "{{ if }}");
    project
        .write("ct.yaml", "target-branch: main")
        .run(&[
            "check",
            ".",
            "--each-values",
            "--declared",
            "--exclude",
            "charts/old",
            "--release",
            "mine",
            "--versions",
            NEWEST,
        ])
        .exits(2)
        .says("charts/library is skipped: a library chart cannot be installed")
        .says("charts/incomplete: helm cannot render it")
        .says("charts/needy: helm cannot render it: execution error at (c/templates/a.yaml:4:11): give a name");
    let expected = [
        "charts/app/it installs: skipped",
        "charts/app (ci/odd-values.yaml)/the chart renders: passed",
        "charts/app (ci/odd-values.yaml)/ConfigMap Not_Valid: failed",
        "charts/future/the chart renders: known-failure",
        "charts/incomplete/it installs: skipped",
        "charts/library/it installs: skipped",
        "charts/needy/it installs: skipped",
    ];
    assert_eq!(rows(&project), expected);
    assert!(
        project
            .read("results/compatibility.md")
            .contains("the chart declares kubeVersion >=1.40.0")
    );

    let rerun = project.cells().remove(2).rerun.unwrap();
    project.run_script(&rerun.replacen("kubematrix", "\"$0\"", 1)).exits(1);
    assert_eq!(project.cells_in("results/rerun").len(), 2);
}

#[test]
fn a_bare_check_takes_its_inputs_and_their_settings_from_the_matrix_file() {
    let project = Project::new();
    project.run(&["check"]).exits(2).says("list `checks` in matrix.yaml");
    let typed = r#"{{ .Release.Name }}-{{ kindOf .Values.a }}-{{ kindOf .Values.b }}"#;
    chart(&project, "ci/chart", "", &format!("{}---\n{WIDGET}", config_map(typed)));
    project.write("ci/policy.yaml", POLICY);
    project.copy("tests/fixtures/pods", "ci").write("ci/widget.yaml", WIDGET).write(
        "ci/matrix.yaml",
        "versions: 1.34
checks:
  - {path: chart, with: [widgets.yaml, policy.yaml, chart], release: mine, set: {a: 1}, setString: [b=1], helm: 3}
  - {path: widget.yaml, knownFailure: {reason: it needs the CRD, message: --with PATH}}
  - {path: widget.yaml, name: old, versions: '<1.30'}
",
    );
    std::fs::rename(project.path("matrix.lock"), project.path("ci/matrix.lock")).unwrap();
    project
        .run(&["check", "--config", "ci/matrix.yaml"])
        .exits(0)
        .says("(helm 3.")
        .says("the policy is in force");
    let expected = [
        "chart/the chart renders: passed",
        "chart/ConfigMap mine-int64-string: passed",
        "chart/Widget a: passed",
        "widget.yaml/Widget a: known-failure",
        "old/it installs: skipped",
    ];
    assert_eq!(rows(&project), expected);
}

#[test]
fn our_own_files_are_no_part_of_an_input() {
    let (manifests, charted) = (Project::new(), Project::new());
    manifests
        .write("a.yaml", config_map("a"))
        .write("suites/s.yaml", crate::project::TRIVIAL)
        .write("values.yaml", "replicas: 2")
        .run(&["check", "."])
        .exits(2)
        .says("pass --exclude values.yaml");
    chart(&charted, ".", "", &config_map("a"));
    for project in [manifests, charted] {
        project.write("matrix.yaml", "versions: 1.34");
        for dir in ["results", "results/rerun"] {
            project.write(&format!("{dir}/results.json"), include_str!("../fixtures/format-1/results.json"));
            project.write(&format!("{dir}/compatibility.md"), "");
        }
        // More than helm takes for one file of a chart.
        project.write("results/logs/1.33.4/kube-apiserver.log", vec![b'a'; 6 << 20]);
        project
            .run(&["check", ".", "--exclude", "values.yaml"])
            .exits(0)
            .says(" installs on 1.34");
    }
}
