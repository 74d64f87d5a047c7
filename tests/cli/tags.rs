//! `check --from-last-tag`.

use crate::project::{NEWEST, Project};

/// Gives each chart a ConfigMap that cannot be upgraded to any other `value`.
fn commit(project: &Project, value: &str, charts: &[&str], tags: &[&str]) {
    for chart in charts {
        let template = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, immutable: true, data: {{a: {value}}}}}"
        );
        project.chart(&format!("charts/{chart}"), &template);
    }
    let tagging: String = tags.iter().map(|tag| format!(" && git tag {tag}")).collect();
    let script = "git init -q && git add charts && git -c user.name=a -c user.email=a@example.com commit -qm a";
    project.run_script(&format!("{script}{tagging}")).exits(0);
}

#[test]
fn each_chart_is_upgraded_from_its_own_last_release_before_the_commit() {
    let project = Project::new();
    commit(&project, "first", &["app", "app-db", "plain"], &["app-1.9.0", "app-db-3.0.0", "v1.0.0"]);
    commit(&project, "second", &["app"], &["app-1.10.0"]);
    commit(&project, "third", &["app-db", "new"], &["app-db-4.0.0"]);
    let check = |path| project.run(&["check", path, "--from-last-tag", "--versions", NEWEST]);
    check("charts")
        .exits(1)
        .says("from git:app-1.10.0:charts/app\n")
        .says("from git:app-db-3.0.0:charts/app-db\n")
        .says("from git:v1.0.0:charts/plain\n")
        .says("charts/new: there is no git:v1.0.0:charts/new, so it is only installed");
    assert_eq!(project.failed_rows(), ["charts/app-db (upgrade)/ConfigMap a"]);

    project.write("charts/app-db/templates/more.yaml", "");
    check("charts/app-db").exits(0).says("from git:app-db-4.0.0:");

    project.run_script("git clone -q --depth 1 --no-tags \"file://$PWD\" shallow").exits(0);
    check("shallow/charts/app")
        .exits(2)
        .says("this is a shallow clone")
        .says("fetch-depth: 0");
}

#[test]
fn a_tag_whose_chart_cannot_be_used_leaves_only_the_upgrade_untested() {
    let project = Project::new();
    commit(&project, "'{{ if }}'", &["app"], &["app-1.0.0"]);
    commit(&project, "mended", &["app"], &[]);
    project
        .run(&["check", "charts/app", "--from-last-tag", "--versions", NEWEST])
        .exits(2)
        .says("git:app-1.0.0:charts/app: helm cannot render it")
        .says("input charts/app installs on 1.34");
}
