//! Each flag and key has its effect, or is refused or warned about.

use crate::project::{NEWEST, Project, TRIVIAL};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

#[test]
fn a_flag_that_would_be_ignored_is_refused_or_warned_about() {
    let project = Project::new();
    project.write("s.yaml", TRIVIAL).write("map.yaml", MAP).write("results.json", "{}");
    let refused = [
        ("diff 1.33 1.34 --filter a", "--filter has no effect with no PATH"),
        ("diff 1.33 1.34 --strict", "are for manifests and charts"),
        ("diff 1.33 1.34 s.yaml --set a=b", "are for manifests and charts"),
        ("bisect --good 1.33 --bad 1.34 -n a -- true", "are for manifests and charts"),
        ("run s.yaml --watch --github", "cannot be used with"),
        ("run s.yaml --watch --baseline results.json", "cannot be used with"),
        ("report results.json --readme README.md --check --github", "cannot be used with"),
    ];
    for (command, cause) in refused {
        project.run(&command.split(' ').collect::<Vec<_>>()).exits(2).says(cause);
    }
    project
        .run(&["diff", "1.33", "1.34", "s.yaml", "--filter", "none"])
        .exits(4)
        .says("nothing ran");
    project
        .run(&["plan", "s.yaml", "--jobs", "1"])
        .exits(0)
        .says("warning: --out, --jobs and --parallel do not");
    project.write("other.yaml", "clusters: [{version: 1.34, kind: {nodes: 2}}]");
    project
        .run(&["down", "-c", "other.yaml"])
        .exits(0)
        .says("warning: --config does not choose");
    let output = project.run(&["validate", "-c", "other.yaml"]).exits(0);
    output.says("warning: other.yaml:1: `kind` has no effect on this native column");
}

#[test]
fn bisect_and_diff_filter_the_rows_of_a_command_and_of_manifests() {
    let project = Project::new();
    project.write(
        "tests.sh",
        r#"test $KUBEMATRIX_VERSION = 1.34.3 && result='<failure/>'
echo "<testsuite><testcase name='always'><failure/></testcase><testcase name='sought'>$result</testcase></testsuite>" >"$KUBEMATRIX_OUT/r.xml"
exit 1"#,
    );
    let bisect = "bisect --good 1.34.0 --bad 1.34.3 --junit r.xml --filter sought -- sh tests.sh";
    project.run(&bisect.split(' ').collect::<Vec<_>>()).exits(0).says("first bad: 1.34.3");

    project.write("two.yaml", [MAP, &MAP.replace("name: a", "name: b")].join("\n---\n"));
    project
        .run(&["diff", NEWEST, NEWEST, "two.yaml", "--filter", "ConfigMap b"])
        .exits(0)
        .says("in 1 comparison");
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
