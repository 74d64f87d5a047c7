//! `check --lifecycle`, on a chart for each way in which a scenario ends.

use crate::project::{NEWEST, Project};

/// The input, the scenario, the status, and part of the message.
const EXPECTED: [(&str, &str, &str, &str); 29] = [
    ("sound", "reapply", "passed", ""),
    ("sound", "render", "passed", ""),
    ("sound", "second", "passed", ""),
    ("sound", "uninstall", "passed", "left behind: Job clean, PersistentVolumeClaim data-web-0"),
    ("wholly-broken", "reapply", "failed", "Secret login: data.password changes"),
    ("wholly-broken", "render", "failed", "Secret login: stringData.password"),
    ("wholly-broken", "second", "failed", "metadata.name is the same in both: ClusterRole reader"),
    ("wholly-broken", "uninstall", "failed", "can never finish: Job clean"),
    ("looked-up", "reapply", "passed", ""),
    ("looked-up", "render", "failed", "Secret login: data.password"),
    ("created-once", "reapply", "failed", "Secret login: it is deleted; Pod web-1: it is deleted"),
    ("needs-lookup", "render", "failed", "there is no cluster"),
    (
        "timestamp",
        "reapply",
        "failed",
        "Deployment web: its Pods would restart, since spec.template.metadata.annotations.at",
    ),
    ("timestamp", "render", "failed", "Deployment web: spec.template.metadata.annotations.at"),
    ("unsorted", "reapply", "failed", "Secret users: data.all changes"),
    ("unsorted", "render", "failed", "Secret users: stringData.all"),
    ("aggregated", "reapply", "failed", r#"conflict with "clusterrole-aggregation-controller": .rules"#),
    ("autoscaled", "reapply", "passed", "Deployment web sets spec.replicas"),
    ("scaled-up", "reapply", "failed", ".spec.replicas"),
    ("node-port", "second", "known-failure", "spec.ports[0].nodePort"),
    ("host-port", "second", "failed", "free ports"),
    ("one-namespace", "render", "unexpected-pass", "stale"),
    ("one-namespace", "second", "skipped", "it belongs in default"),
    ("kept-hook", "uninstall", "failed", "it cannot be installed again: Job migrate"),
    ("deployment.yaml", "reapply", "passed", ""),
    ("deployment.yaml", "uninstall", "passed", ""),
    ("finalizer.yaml", "uninstall", "failed", "ConfigMap held does not go away: nothing removes its finalizer"),
    ("finalized", "uninstall", "skipped", "unless Deployment web sees to that"),
    ("undeletable.yaml", "uninstall", "failed", "Namespace kube-public cannot be deleted: got 403"),
];

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/lifecycle", "");
    project
}

#[test]
fn each_scenario_has_a_verdict_of_its_own() {
    let project = project();
    project
        .run(&["check"])
        .exits(1)
        .says("input wholly-broken installs on 1.34")
        .says("input looked-up (lifecycle): render fails on 1.34; reapply passes on 1.34")
        .says("sound (lifecycle): second passed");
    let (scenarios, installs): (Vec<_>, Vec<_>) = project.cells().into_iter().partition(|cell| cell.scenario.is_some());
    assert!(installs.iter().all(|cell| cell.status == "passed"), "{installs:#?}");
    assert_eq!(scenarios.len(), EXPECTED.len());
    for (cell, (input, scenario, status, words)) in scenarios.iter().zip(EXPECTED) {
        let found = (&*cell.suite, cell.scenario.as_deref(), &*cell.status, cell.message().contains(words));
        assert_eq!(found, (&*format!("{input} (lifecycle)"), Some(scenario), status, true), "{cell:#?}");
    }
    assert!(!scenarios.iter().any(|cell| cell.message().contains("migrate-1")));
    // The password's start, plain and in base64.
    let results = project.read("results/results.json");
    assert!(!results.contains("opensesame") && !results.contains("b3BlbnNlc2Ft"));

    let rerun = scenarios[5].rerun.as_ref().unwrap();
    project.run_script(&rerun.replacen("kubematrix", "\"$0\"", 1)).exits(1);
    let again = project.cells_in("results/rerun").into_iter().filter_map(|cell| cell.scenario);
    assert_eq!(Vec::from_iter(again), ["render"]);
}

#[test]
fn a_mark_for_the_install_excuses_no_scenario_and_a_scenario_is_reused_by_itself() {
    let project = project();
    let marks = "knownFailure: {reason: it does not install}";
    project.write("matrix.yaml", format!("checks: [{{path: looked-up, {marks}}}]"));
    project.run(&["check", "--lifecycle=render", "--versions", NEWEST]).exits(1);
    assert_eq!(project.failed_rows(), ["looked-up (lifecycle)/render"]);

    project
        .run(&["check", "--lifecycle=render,reapply,test", "--versions", NEWEST, "--reuse", "results"])
        .exits(1);
    let cells = project.cells().into_iter().filter(|cell| cell.scenario.is_some());
    let summary = cells.map(|cell| format!("{} {} {}", cell.test, cell.status, cell.reused_from.is_some()));
    assert_eq!(Vec::from_iter(summary), ["reapply passed false", "render failed true", "test skipped false"]);

    project.run(&["check", "--lifecycle=rendre"]).exits(2).says("did you mean `render`?");
}

#[test]
fn an_input_whose_pods_are_refused_passes_no_scenario() {
    let project = Project::new();
    let pod = "{restartPolicy: Never, serviceAccountName: missing, containers: [{name: a, image: a}]}";
    let spec = format!("{{schedule: '0 0 1 1 *', jobTemplate: {{spec: {{template: {{spec: {pod}}}}}}}}}");
    project.chart("chart", &format!("apiVersion: batch/v1\nkind: CronJob\nmetadata:\n  name: a\nspec: {spec}"));
    project
        .run(&["check", "chart", "--lifecycle=reapply,second,uninstall", "--versions", NEWEST])
        .exits(1);
    let scenarios = project.cells().into_iter().filter(|cell| cell.scenario.is_some());
    let found = scenarios.map(|cell| (cell.message().contains("its Pods do not start"), cell.status));
    assert_eq!(Vec::from_iter(found), vec![(true, "skipped".to_owned()); 3]);
}
