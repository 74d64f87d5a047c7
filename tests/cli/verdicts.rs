//! A tick is earned: what is broken or untested is not green, and no guess decides a cell.

use crate::project::{Cell, NEWEST, Project};

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/verdicts", "");
    project
}

/// Those that did not simply pass, each as `input/row: rule`.
fn rulings(project: &Project) -> Vec<String> {
    let ruling = |cell: Cell| format!("{}/{}: {}", cell.suite, cell.test, cell.rule.unwrap());
    project
        .cells()
        .into_iter()
        .map(ruling)
        .filter(|line| !line.ends_with(": as-expected"))
        .collect()
}

fn check(project: &Project, arguments: &str) -> crate::project::Output {
    project.run(&Vec::from_iter(["check", "--versions", NEWEST].into_iter().chain(arguments.split(' '))))
}

#[test]
fn what_the_server_refuses_fails_with_no_flag_and_whatever_its_neighbours_are() {
    let project = project();
    project.chart("own-class", &project.read("neighbours/storage/sc.yaml"));
    let broken = "pods-refused cron-job-no-account hook-uses-removed-api invalid-resource";
    check(&project, &format!("{broken} neighbours/storage own-class neighbours/web"))
        .exits(1)
        .says("violates PodSecurity")
        .says(r#"serviceaccount "nope" not found"#)
        .says("policy/v1beta1 PodDisruptionBudget is not served")
        .says(r#"Unsupported value: "nonsense""#);
    let expected = [
        "pods-refused/Deployment locked/web: pods-refused",
        "cron-job-no-account/CronJob backup: pods-refused",
        "hook-uses-removed-api/PodDisruptionBudget p: hook-refused",
        "invalid-resource/Widget broken: not-as-expected",
    ];
    assert_eq!(rulings(&project), expected);
}

#[test]
fn only_an_exact_name_or_the_user_excuses_what_is_missing() {
    let project = project();
    check(&project, "--wait misspelt-secret misspelt-key own-scheduler")
        .exits(1)
        .says("pass --assume-present secret/release-tpyo")
        .says("couldn't find key levle");
    assert!(
        project
            .cells()
            .pop()
            .unwrap()
            .message()
            .ends_with("my-scheduler is left to Deployment my-scheduler")
    );
    let expected = [
        "misspelt-secret/Deployment web: not-ready",
        "misspelt-key/Deployment web: not-ready",
        "own-scheduler/Deployment web: not-exercised",
    ];
    assert_eq!(rulings(&project), expected);

    check(&project, "--wait misspelt-secret misspelt-key --assume-present secret/release-tpyo").exits(1);
    assert_eq!(rulings(&project), ["misspelt-secret/Deployment web: assumed-present", expected[1]]);
    assert!(project.read("results/results.json").contains("--assume-present=secret/release-tpyo"));
    check(&project, "misspelt-key --assume-present pod/a")
        .exits(2)
        .says("KIND is one of secret, configmap");
}

#[test]
fn an_input_that_was_not_tested_spoils_every_claim() {
    let project = project();
    let is_green = || {
        let table = project.read("results/compatibility.md");
        let is_clean = !project.read("results/junit.xml").contains("<error");
        [table.contains("Every input installs"), is_clean, project.read("results/badge.svg").contains("1.34")]
    };
    let template = "one-does-not-render/app/templates/all.yaml";
    let broken = project.read(template);
    project.write(template, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    check(&project, "one-does-not-render").exits(0);
    assert_eq!(is_green(), [true; 3]);
    project.write("baseline.json", project.read("results/results.json"));

    for (text, code) in [(&*broken, 2), ("", 4)] {
        project.write(template, text);
        check(&project, "one-does-not-render").exits(code);
        assert_eq!(is_green(), [false; 3]);
        project.run(&["report", "results"]).exits(code);
        let compared = project.run(&["report", "results", "--baseline", "baseline.json", "--fail-on", "regressions"]);
        assert_ne!(compared.says("1 regression").code, Some(0));
    }
    check(&project, "declares-nothing --declared")
        .exits(2)
        .says("no version of Kubernetes meets its kubeVersion");
}

#[test]
fn an_upgrade_does_not_stand_in_for_a_fresh_install() {
    let project = project();
    check(&project, "new-crd-invalid/new --from new-crd-invalid/old").exits(1);
    assert_eq!(project.failed_rows(), ["new-crd-invalid/new/CustomResourceDefinition vs.ex.io"]);
}

#[test]
fn the_earlier_release_has_the_dependencies_of_its_own_commit() {
    let project = Project::new();
    let immutable = |value| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, immutable: true, data: {{a: {value}}}}}")
    };
    let dependency = "{name: c, version: 1.0.0, repository: 'file://../common'}";
    project
        .chart("common", &immutable("old"))
        .write("app/Chart.yaml", format!("{{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{dependency}]}}"))
        .run_script("git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a")
        .exits(0);
    project.chart("common", &immutable("new"));
    project.run_script("mkdir app/charts && tar czf app/charts/c-1.0.0.tgz common").exits(0);
    check(&project, "app --from git:HEAD").exits(1).says("field is immutable");
    assert_eq!(project.failed_rows(), ["app (upgrade)/ConfigMap a"]);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn what_someone_else_asked_of_a_container_is_only_a_hint() {
    let project = project();
    let run = |command, case: &str| {
        project.write(&format!("{case}/matrix.lock"), project.read("matrix.lock"));
        project
            .run(&[command, "--config", &format!("{case}/matrix.yaml"), "--versions", NEWEST, "--out", "results"])
            .exits(1)
    };
    run("run", "operator-execs").says("asked for pods/exec of db");
    assert_eq!(project.statuses(), ["failed"]);
    run("exec", "one-test-reads-logs");
    assert_eq!(project.statuses(), ["skipped", "failed", "passed"]);
}

#[test]
fn a_report_hides_no_failure_behind_a_namesake_or_a_mark() {
    let project = project();
    let crashes = "echo '<testsuite><testcase name=\"known\"><failure/></testcase>' >\"$KUBEMATRIX_OUT/r.xml\"
        case $KUBEMATRIX_VERSION in 1.17*) echo '<testcase name=\"later\"/>' ;; esac >>\"$KUBEMATRIX_OUT/r.xml\"
        echo '</testsuite>' >>\"$KUBEMATRIX_OUT/r.xml\"; exit 1";
    let commands = "commands:
  - {name: twice, run: [sh, same-name-twice.sh], junit: '*.xml', versions: '>=1.34'}
  - {name: crashes, run: [sh, crashes.sh], junit: '*.xml', tests: {known: {knownFailure: {reason: it is}}}}";
    project.write("crashes.sh", crashes).write("matrix.yaml", commands);
    project.run(&["exec", "--versions", "1.17,1.34"]).exits(1).says("lacks 1 of the tests");
    assert_eq!(project.failed_rows(), ["twice/client lists", "crashes/the command succeeds"]);
}

#[test]
fn neither_a_time_out_nor_a_schema_that_refers_elsewhere_is_reused() {
    let project = Project::new();
    let absent = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    let tests = format!(
        "[{{name: late, steps: [{{assert: {absent}, timeout: 1s}}]}}, {{name: wrong, steps: [{{get: {absent}}}]}}]"
    );
    project.write("s.yaml", format!("{{name: s, tests: {tests}}}"));
    let reused = || Vec::from_iter(project.cells().iter().map(|cell| cell.reused_from.is_some()));
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(1);
    project.run(&["run", "s.yaml", "--versions", NEWEST, "--reuse", "results"]).exits(1);
    assert_eq!(reused(), [false, true]);

    let common = url::Url::from_file_path(project.path("common.json")).unwrap();
    project
        .chart("chart", absent)
        .write("chart/values.schema.json", format!(r#"{{"$ref": "{common}"}}"#));
    project.write("common.json", "{}");
    check(&project, "chart").exits(0);
    project.write("common.json", r#"{"required": ["size"]}"#);
    check(&project, "chart --reuse results").exits(2).says("size");
}

#[test]
fn one_excuse_or_a_hook_that_is_not_run_hides_nothing() {
    let project = project();
    check(&project, "--wait hidden --assume-present storageclass/gp3").exits(1);
    for cell in project.cells() {
        let expected = ["failed", "skipped"].into_iter().find(|status| cell.test.contains(status));
        assert_eq!(cell.status, expected.unwrap_or("passed"), "{cell:?}");
        assert_ne!(cell.rule.as_deref(), Some("timed-out"), "{cell:?}");
    }
}
