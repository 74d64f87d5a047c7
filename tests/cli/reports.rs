//! `report` and `plan`, which need no cluster.

use serde_json::{Value, json};

use crate::project::Project;

/// Each cell is a test, a version and a status.
fn results(cells: &[(&str, &str, &str)]) -> String {
    let mut versions: Vec<&str> = cells.iter().map(|cell| cell.1).collect();
    versions.dedup();
    let clusters: Vec<Value> =
        versions.iter().map(|version| json!({"version": version, "provider": "native"})).collect();
    let cell = |(test, version, status): &(&str, &str, &str)| json!({"suite": "s", "test": test, "version": version, "provider": "native", "status": status, "message": null});
    json!({"format": 1, "clusters": clusters, "results": cells.iter().map(cell).collect::<Vec<_>>()}).to_string()
}

#[test]
fn a_readme_is_updated_and_checked() {
    let project = Project::new();
    project
        .write("a.json", results(&[("t", "1.33.4", "passed"), ("t", "1.34.3", "known-failure")]))
        .write("README.md", "# A\n");
    project
        .run(&["report", "a.json", "--readme", "README.md"])
        .exits(2)
        .says("README.md: it has no marked block");
    project.write("README.md", "# A\n<!-- kubematrix:start -->\n<!-- kubematrix:end -->\nB\n");
    project
        .run(&["report", "a.json", "--readme", "README.md", "--check"])
        .exits(1)
        .says("is stale");
    assert!(!project.path("results").exists());
    project.run(&["report", "a.json", "--readme", "README.md"]).exits(0);
    assert!(project.read("README.md").contains("| s | ✓ | ✗\u{a0}1\u{a0}fails | 1.33 |"));
    assert!(project.read("results/badge.svg").contains("<title>kubernetes: 1.33</title>"));
    project.run(&["report", "results", "--readme", "README.md", "--check"]).exits(0);
}

#[test]
fn a_baseline_tells_regressions_from_old_failures() {
    let project = Project::new();
    project
        .write("old.json", results(&[("a", "1.33.2", "passed"), ("b", "1.33.2", "failed"), ("c", "1.33.2", "failed")]));
    let with = |a| {
        results(&[("a", "1.33.4", a), ("b", "1.33.4", "passed"), ("c", "1.33.4", "failed"), ("a", "1.34.3", "failed")])
    };
    let report = |a| {
        project.write("new.json", with(a)).run(&[
            "report",
            "new.json",
            "--baseline",
            "old.json",
            "--fail-on",
            "regressions",
        ])
    };
    report("passed")
        .exits(0)
        .says("0 regressions")
        .says("1 fix\n  - s/b on 1.33.4")
        .says("- 1.33.4, compared with 1.33.2\n  - 1.34.3");
    report("failed").exits(1).says("1 regression\n  - s/a on 1.33.4\n");
    report("error").exits(3).says("1 cell that worked, now without a verdict");
}

#[test]
fn what_cannot_be_merged_is_refused_and_a_gap_is_no_pass() {
    let project = Project::new();
    project.write("a.json", results(&[("a", "1.33.4", "passed"), ("b", "1.33.4", "passed")]));
    let with = |other: &str| project.write("b.json", other).run(&["report", "a.json", "b.json"]);
    with(&results(&[("a", "1.33.4", "failed")]))
        .exits(2)
        .says("is passed in a.json, and failed in b.json");
    with(r#"{"format": 2}"#).exits(2).says("b.json: this is format 2");
    with("{\"format\": 1,\n\"clusters\": [")
        .exits(2)
        .says("b.json:2:13: this is not a results.json");
    assert!(!project.path("results").exists());
    with(&results(&[("a", "1.34.3", "passed")])).exits(0);
    assert!(project.read("results/badge.svg").contains("<title>kubernetes: 1.33</title>"));
}

#[test]
fn shards_keep_a_versions_tests_together_where_they_can() {
    let project = Project::new();
    let plan = |shards| {
        project
            .run(&["plan", "builtin:lease", "--versions", "1.32-1.34", "--format", "github", "--shards", shards])
            .exits(0)
            .stdout
    };
    let expected =
        r#"{"include":[{"shard":"1/2","index":1,"name":"1.32.3, 1.34.3"},{"shard":"2/2","index":2,"name":"1.33.4"}]}"#;
    assert_eq!(plan("2").trim(), expected);
    assert!(plan("4").contains(r#""2/4","index":2,"name":"1.33.4"}"#) && plan("4").matches("1.32.3").count() == 2);
    project.run(&["run", "--shard", "0/2"]).exits(2).says("with I from 1 to N");
}

#[test]
fn an_object_with_a_random_name_has_one_row_and_a_chart_in_this_directory_its_own_name() {
    let project = Project::new();
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    project.chart("app", &[map("a-{{ randAlpha 6 | lower }}-z"), map("fixed")].join("\n---\n"));
    let mut check = project.command(&["check", ".", "--versions", "1.21,1.34", "--out", "../results"]);
    assert!(check.current_dir(project.path("app")).output().unwrap().status.success());
    let rows =
        Vec::from_iter(project.cells().into_iter().step_by(2).map(|cell| format!("{}/{}", cell.suite, cell.test)));
    assert_eq!(rows, ["c/the chart renders", "c/ConfigMap a-*-z", "c/ConfigMap fixed"]);
}
