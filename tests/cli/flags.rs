//! Each flag and key has its effect, or is refused or warned about.

use crate::project::{Project, TRIVIAL};

#[test]
fn a_flag_that_has_no_effect_gets_a_warning() {
    let project = Project::new();
    project
        .write("s.yaml", TRIVIAL)
        .write("README.md", "<!-- kubematrix:start -->\n<!-- kubematrix:end -->\n");
    project.copy("tests/fixtures/format-1", "old");
    project.write("other.yaml", "clusters: [{version: 1.34, kind: {nodes: 2}}]");
    let cases = [
        (
            "diff 1.33 1.34 s.yaml --set a=b --filter none",
            4,
            "--namespace, --strict, --set and the other flags for installing have no",
        ),
        ("run missing.yaml --watch --github", 2, "--baseline, --fail-on and --github have no effect with --watch"),
        (
            "report old/results.json --readme README.md --check --github",
            1,
            "--baseline, --fail-on and --github have no",
        ),
        ("exec --reuse old --versions 1.34 -- true", 0, "--reuse has no effect"),
        ("plan s.yaml --jobs 1", 0, "--out, --jobs and --parallel do not"),
        ("down -c other.yaml", 0, "--config does not choose"),
        ("validate -c other.yaml", 0, "other.yaml:1: `kind` has no effect on this native column"),
    ];
    for (command, exit, warning) in cases {
        project
            .run(&command.split(' ').collect::<Vec<_>>())
            .exits(exit)
            .says(&format!("warning: {warning}"));
    }
}

#[test]
fn bisect_filters_the_rows_of_a_command() {
    let project = Project::new();
    project.write(
        "tests.sh",
        r#"test $KUBEMATRIX_VERSION = 1.34.3 && result='<failure/>'
echo "<testsuite><testcase name='always'><failure/></testcase><testcase name='sought'>$result</testcase></testsuite>" >"$KUBEMATRIX_OUT/r.xml"
exit 1"#,
    );
    let bisect = "bisect --good 1.34.0 --bad 1.34.3 --junit r.xml --filter sought -- sh tests.sh";
    project.run(&bisect.split(' ').collect::<Vec<_>>()).exits(0).says("first bad: 1.34.3");
}

#[test]
fn a_setup_that_starts_the_input_ends_before_it_installs_it() {
    let project = Project::new();
    project.write("before.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    project.write("input.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}");
    project.write("other.yaml", project.read("input.yaml"));
    let start = "{start: {name: a, run: 'touch started; echo up; sleep 600', ready: {log: up}}}";
    project.write("matrix.yaml", format!("setup: [{{install: before.yaml}}, {{install: ./input.yaml}}, {start}]"));
    for (input, starts) in [("input.yaml", false), ("other.yaml", true)] {
        project.run(&["check", input, "--versions", "1.34"]).exits(0);
        assert_eq!(project.path("started").exists(), starts, "{input}");
    }
}

#[test]
fn check_runs_the_setup_and_can_check_the_files_that_the_setup_installs() {
    let project = Project::new();
    project
        .copy("tests/fixtures/pods", "")
        .write("matrix.yaml", "versions: 1.34\nsetup: [{install: widgets.yaml}]");
    project.write("widget.yaml", "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}");
    project.run(&["check", "widget.yaml", "widgets.yaml"]).exits(0);
    assert_eq!(project.statuses(), ["passed", "passed"]);
}

#[test]
fn an_object_that_the_setup_made_is_updated() {
    let project = Project::new();
    let service = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30001}]}}";
    project.copy("tests/fixtures/pods", "").write("service.yaml", service);
    let setup = "[{install: deployment.yaml}, {run: kubectl apply -n default -f service.yaml}]";
    project.write("matrix.yaml", format!("versions: 1.34\nsetup: {setup}"));
    let part = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}";
    project.write("all.yaml", format!("{part}\n---\n{service}"));
    for flags in [&[][..], &["--server-side"]] {
        project.run(&[&["check", "all.yaml"], flags].concat()).exits(0);
        assert_eq!(project.statuses(), ["passed", "passed"], "{flags:?}");
    }
}

#[test]
fn a_mark_excuses_no_crash_and_a_commands_own_mark_covers_the_tests_that_fail() {
    let project = Project::new();
    project.write("r.xml", "<testsuite><testcase name='a'/><testcase name='old'><failure/></testcase></testsuite>");
    let command = |name, ending, mark| {
        format!("  - {{name: {name}, junit: '*.xml', run: 'cp r.xml \"$KUBEMATRIX_OUT\"; {ending}', {mark}}}\n")
    };
    let commands = [
        command("crashes", "exit 139", "tests: {old: {skip: a}}"),
        command("cut", r#"echo "<testsuite" >"$KUBEMATRIX_OUT/z.xml"; exit 1"#, "tests: {old: {skip: a}}"),
        command("known", "exit 1", "knownFailure: {reason: a}"),
        command("quotes", "echo want too many open files; exit 1", "env: {}"),
    ];
    project.write("matrix.yaml", format!("versions: 1.34\ncommands:\n{}", commands.concat()));
    project.run(&["run"]).exits(1).says("z.xml is not JUnit");
    let rows = |suite| {
        let cells = project.cells().into_iter().filter(|cell| cell.suite == suite);
        cells.map(|cell| cell.status).collect::<Vec<_>>().join(" ")
    };
    let expected = ["passed skipped failed", "passed skipped failed", "passed known-failure", "passed failed"];
    assert_eq!(["crashes", "cut", "known", "quotes"].map(rows), expected);
}

#[test]
fn the_rows_of_a_command_can_be_marked() {
    let project = Project::new();
    let failing = |name| format!("<testcase name='{name}'><failure message='got 404'/></testcase>");
    let cases = ["known[1]", "known[2]", "newer", "off"].map(failing).concat();
    project.write("r.xml", format!("<testsuite>{cases}<testcase name='fine'/></testsuite>"));
    let matrix = |marks: &str| {
        let text = format!(
            "versions: 1.34
commands:
  - name: tests
    run: cp r.xml \"$KUBEMATRIX_OUT\"; exit 1
    junit: r.xml
    tests:
      known[*]: {{knownFailure: {{versions: '>=1.22', reason: it was removed, message: '404'}}}}
      newer: {{versions: '>=1.99'}}
      'off': {{skip: it needs a cloud}}
      {marks}
  - {{name: whole, run: exit 7, knownFailure: {{reason: it is broken, message: code 7}}}}
  - {{name: not now, run: 'false', skip: it is slow}}
"
        );
        project.write("matrix.yaml", text).run(&["run"])
    };
    matrix("fien: {skip: a}")
        .exits(0)
        .says("warning: matrix.yaml: `tests` reported no test `fien`; did you mean `fine`?");
    let expected = ["known-failure", "known-failure", "skipped", "skipped", "passed", "known-failure", "skipped"];
    assert_eq!(project.statuses(), expected);
    matrix("fine: {knownFailure: {reason: a}}").exits(1);
    assert_eq!(project.statuses()[4], "unexpected-pass");
}
