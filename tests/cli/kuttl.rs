//! KUTTL suites, unchanged.

use regex::Regex;

use crate::project::{NEWEST, Project};

const SUITE: &str = "apiVersion: kuttl.dev/v1beta1\nkind: TestSuite\ntestDirs: [cases]\n";
const STEP: &str = "apiVersion: kuttl.dev/v1beta1\nkind: TestStep\n";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

#[test]
fn every_feature_can_pass_and_the_matrix_file_marks_cases() {
    let project = Project::new();
    project
        .copy("tests/fixtures/kuttl/passing", "passing")
        .write("passing/matrix.lock", project.read("matrix.lock"));
    let output = project.run(&["run", "-c", "passing/matrix.yaml", "--versions", "1.17,1.34"]).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    let cells = project.cells();
    let others = cells.iter().filter(|cell| cell.status != "passed");
    let others: Vec<_> = others.map(|cell| format!("{} {} {}", cell.test, cell.version, cell.status)).collect();
    let expected = [
        "expressions 1.17.5 skipped",
        "marked 1.34.3 known-failure",
        "two-clusters 1.17.5 skipped",
        "two-clusters 1.34.3 skipped",
    ];
    assert_eq!((cells.len(), others), (22, expected.map(String::from).to_vec()));
    project.assert_nothing_is_left();
}

#[test]
fn every_feature_can_fail() {
    let expected = [
        ("all", "^assert: timed out after 4s: `map.data.k == 'w'` is false$"),
        ("any", "none of assertAny holds"),
        ("apply", "^apply ConfigMap Not_A_Name: got 422"),
        ("assert-command", "^assert `echo not yet; false`: timed out after 4s: got exit code 1: not yet$"),
        ("command", "got exit code 3$"),
        ("command-missing", "cannot start `no-such-program`"),
        ("command-time", "^run `sleep 600`: timed out after 1s"),
        ("delete", "^delete ConfigMap a: timed out after 4s: a is still there$"),
        ("errors", "^errors ConfigMap: .* a is still there$"),
        ("labels", "no object is listed$"),
        ("list", "metadata.finalizers is "),
        ("named-file", "^assert ConfigMap a: .* got 404"),
        ("null", "data.other is missing, expected null$"),
        ("pod", r#"status.phase is "Pending", expected "Running": it waits for pods/a, .* --provider kind"#),
        ("reference", "ConfigMap a: got 404"),
        ("template", r#"data.k is "v", expected "km-"#),
        ("together", "timed out after 4s"),
        ("type", r#"data.k is "1", expected 1$"#),
        ("value", r#"^assert ConfigMap a: timed out after 4s: data.k is "v", expected "w"$"#),
    ];
    let project = Project::new();
    project.copy("tests/fixtures/kuttl/failing", "e2e");
    let output = project
        .run(&["run", "e2e", "--versions", NEWEST, "--verbose"])
        .exits(3)
        .says("e2e/value/00-assert.yaml:11");
    output.says("collected in km-").says("exited with code 7 in the background");
    let cells = project.cells();
    assert_eq!(cells.len(), expected.len());
    for (cell, (name, pattern)) in cells.iter().zip(expected) {
        let fits = cell.test == name
            && cell.status == if name == "pod" { "error" } else { "failed" }
            && Regex::new(pattern).unwrap().is_match(cell.message());
        assert!(fits, "{cell:#?}\nshould match {pattern}");
    }
}

#[test]
fn cases_in_one_namespace_take_turns_and_are_cleaned_up_unless_the_suite_says_not_to() {
    let project = Project::new();
    for (name, more) in [("tidy", ""), ("untidy", "skipDelete: true\n")] {
        project.write(&format!("{name}/kuttl-test.yaml"), format!("{SUITE}namespace: shared\nparallel: 1\n{more}"));
        project.write(&format!("{name}/cases/1/00-create.yaml"), MAP);
        let look = format!("{STEP}commands: [{{command: kubectl get configmap a -n shared}}]\n");
        project.write(&format!("{name}/cases/2/00-look.yaml"), look);
    }
    project
        .run(&["run", "tidy/kuttl-test.yaml", "untidy/cases", "--versions", NEWEST])
        .exits(1);
    // One TestSuite and a folder are read as KUTTL reads `--config FILE FOLDER`.
    assert_eq!(project.statuses(), ["passed", "failed"]);
    project.run(&["run", "untidy/cases", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed", "passed"]);
}

#[test]
fn what_kuttl_would_pass_over_gets_a_warning() {
    let project = Project::new();
    project
        .write("kuttl-test.yaml", format!("{SUITE}crdDir: crds\ntimeuot: 3\n"))
        .write("crds/map.yaml", MAP);
    for name in ["00-error.yaml", "01-create.yml", "02-v1.2.yaml", "03_assert.yaml", "04-pod-assert.yaml"] {
        project.write(&format!("cases/a/{name}"), MAP);
    }
    project.write(
        "cases/a/05-step.yaml",
        format!("{STEP}index: 1\ncommands:\n  - command: a\n    ignoreFailures: true\n"),
    );
    project
        .write("cases/a/06-assert.yaml.j2", MAP)
        .write("cases/a/07-twice.yaml", format!("{MAP}kind: Secret\n"));
    let warnings = [
        "06-assert.yaml.j2: KUTTL skips this file, since its name does not end in .yaml",
        "07-twice.yaml:4:1: duplicate key `kind`; as in KUTTL, the last one wins",
        "kuttl-test.yaml:5: unknown key `timeuot` in a TestSuite",
        "crds/map.yaml:1: KUTTL skips ConfigMap a in `crdDir`",
        "00-error.yaml: KUTTL applies this file; to check it, begin its name with `errors`",
        "01-create.yml: KUTTL skips this file, since its name does not end in .yaml",
        "02-v1.2.yaml: KUTTL skips this file, since its name has a dot",
        "03_assert.yaml: KUTTL skips this file, since its name does not begin with a number",
        "04-pod-assert.yaml: KUTTL applies this file",
        "05-step.yaml:6: unknown key `ignoreFailures`",
        "05-step.yaml:1: KUTTL ignores `index`",
    ];
    warnings
        .into_iter()
        .fold(project.run(&["validate", "."]).exits(0), |output, text| output.says(text));
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    let assert = "apiVersion: kuttl.dev/v1beta1\nkind: TestAssert\n";
    let mistakes = [
        ("cases/a/01-a.yaml", format!("{STEP}kubeconfig: b\n"), "01-a.yaml:3:1: `kubeconfig` is not supported"),
        (
            "cases/a/01-a.yaml",
            format!("{STEP}apply: [https://a.example/b]\n"),
            "`https://a.example/b` is not supported",
        ),
        ("cases/a/01-a.yaml", format!("{STEP}apply: [b.yaml]\n"), "there is no cases/a/b.yaml"),
        ("cases/a/01-a.yaml", format!("{STEP}commands: [{{command: a, script: b}}]\n"), "both `command` and `script`"),
        (
            "cases/a/01-a.yaml",
            format!("{STEP}commands: [{{command: a, timeout: 3s}}]\n"),
            "`commands[0].timeout` of this",
        ),
        ("cases/a/01-a.yaml", assert.to_owned(), "KUTTL fails on a TestAssert in this file"),
        ("cases/a/01-assert.yaml", format!("{assert}assertAll: [{{celExpr: b.c}}]\n"), "unknown variable `b`"),
        ("cases/a/01-a.gotmpl.yaml", "{{ if }}".to_owned(), "01-a.gotmpl.yaml: bad template"),
        ("kuttl-test.yaml", format!("{SUITE}manifestDirs: [b]\n"), "there is no b"),
        (
            "matrix.yaml",
            "suites: .\nkuttl: {cases: {b: {skip: c}}}\n".to_owned(),
            "matrix.yaml:2:20: unknown KUTTL case `b`",
        ),
    ];
    for (file, text, complaint) in mistakes {
        let project = Project::new();
        project
            .write("matrix.yaml", "suites: .")
            .write("kuttl-test.yaml", SUITE)
            .write("cases/a/00-a.yaml", MAP);
        project.write(file, text).run(&["run", "--offline"]).exits(2).says(complaint);
    }
}

#[test]
fn start_kind_chooses_kind_with_its_config_unless_a_provider_is_named() {
    let project = Project::new();
    project
        .write("kuttl-test.yaml", format!("{SUITE}startKIND: true\nkindConfig: kind.yaml\n"))
        .write("cases/a/00-a.yaml", MAP);
    project.write("kind.yaml", "networking: {apiServerAddress: 0.0.0.0}\n");
    project
        .run(&["run", ".", "--versions", "1.34"])
        .exits(2)
        .says("kind.yaml: it would publish a port");
    project.run(&["run", ".", "--versions", "1.34", "--provider", "native"]).exits(0);
}

#[test]
fn a_case_fails_if_its_namespace_cannot_be_deleted_and_waits_for_a_finalizer_that_goes() {
    let project = Project::new();
    let held = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, finalizers: [example.com/a]}\n";
    let release = "until kubectl -n $NAMESPACE get configmap a -o yaml | grep -q deletionTimestamp; do sleep 0.5; done; \
                   kubectl -n $NAMESPACE patch configmap a -p \"metadata: {finalizers: null}\"";
    project.write("kuttl-test.yaml", format!("{SUITE}timeout: 5\n"));
    project
        .write("cases/plain/00-a.yaml", MAP)
        .write("cases/stuck/00-a.yaml", held)
        .write("cases/released/00-a.yaml", held);
    project.write("cases/released/01-b.yaml", format!("{STEP}commands: [{{script: '{release}', background: true}}]\n"));
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {nodeName: a, containers: [{name: a, image: a}]}";
    project
        .write("cases/with-node/00-a.yaml", format!("apiVersion: v1\nkind: Node\nmetadata: {{name: a}}\n---\n{pod}"));
    project.run(&["run", ".", "--versions", NEWEST]).exits(1);
    assert_eq!(project.statuses(), ["passed", "passed", "failed", "passed"]);
    let message = project.cells()[2].message().to_owned();
    assert!(
        message.starts_with("delete the case's namespace: timed out after 5s") && message.contains("example.com/a"),
        "{message}"
    );
}

#[test]
fn duplicate_keys_and_sprigs_functions_are_read_as_kuttl_reads_them() {
    let project = Project::new();
    project.write("kuttl-test.yaml", format!("{SUITE}skipDelete: true\n"));
    project.write(
        "cases/a/00-a.gotmpl.yaml",
        format!("{MAP}data:\n  k: first\n  k: {{{{ .Vars.none | default 1 | quote }}}}\n"),
    );
    project.write("cases/a/00-assert.yaml", format!("{MAP}data: {{k: '1'}}\n"));
    project.run(&["run", ".", "--versions", NEWEST]).exits(0);
}

#[test]
fn a_flag_replaces_every_time_out() {
    let project = Project::new();
    let patient = "apiVersion: kuttl.dev/v1beta1\nkind: TestAssert\ntimeout: 3600\n";
    project.write("cases/a/00-assert.yaml", format!("{patient}---\n{MAP}"));
    let output = project.run(&["run", "cases", "--versions", NEWEST, "--kuttl-timeout", "300ms"]).exits(1);
    output.says("timed out after 300ms").says("--kuttl-timeout 300ms");
}
