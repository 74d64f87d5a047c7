//! Charts whose `charts/` lacks their dependencies, with a chart repository on loopback.

use std::{fs, os::unix::fs::symlink};

use crate::{
    mirror::Mirror,
    project::{NEWEST, Project},
};

/// With the user's binaries, and a cache of charts and a helm configuration of its own.
fn project() -> Project {
    let project = Project::new();
    fs::create_dir(project.path("cache")).unwrap();
    let helm = Project::real_tool("helm");
    symlink(Project::cache().join("bin"), project.path("cache/bin")).unwrap();
    let path = format!("{}:{}", helm.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let dirs = [("KUBEMATRIX_CACHE", "cache"), ("HELM_CONFIG_HOME", "helm"), ("HELM_CACHE_HOME", "helm")];
    dirs.into_iter().fold(project.env("PATH", path), |project, (name, dir)| {
        let dir = project.path(dir);
        project.env(name, dir.display())
    })
}

fn depend(project: &Project, chart: &str, dependencies: &str) {
    let name = chart.rsplit('/').next().unwrap();
    let about = format!("{{apiVersion: v2, name: {name}, version: 1.0.0, dependencies: [{dependencies}]}}");
    project.write(&format!("{chart}/Chart.yaml"), about);
}

fn config_maps(project: &Project) -> Vec<String> {
    let named = |cell: crate::project::Cell| Some(format!("{}: {}", cell.suite, cell.test.strip_prefix("ConfigMap ")?));
    project.cells().into_iter().filter_map(named).collect()
}

#[test]
fn dependencies_come_from_the_lock_and_then_from_the_cache_and_the_tree_stays_as_it_is() {
    let (project, mirror) = (project(), Mirror::start());
    let url = format!("{}/stable", mirror.url);
    mirror.charts("stable", "db", &["1.0.0"]);
    depend(&project, "repo/common", &format!("{{name: db, version: '^1', repository: '{url}'}}"));
    depend(&project, "repo/app", "{name: common, version: 1.0.0, repository: 'file://../common'}");
    project
        .run_script("helm dependency update repo/common && rm -r repo/common/charts helm")
        .exits(0);
    mirror.charts("stable", "db", &["1.1.0", "1.0.0"]);
    let tree = || project.run_script("find repo").stdout;
    let before = tree();
    let check = |flags: &[&str]| project.run(&[&["check", "repo/app", "--versions", NEWEST], flags].concat());

    check(&["--offline"]).exits(2).says("neither in charts/ nor in the cache");
    check(&[]).exits(0).says("fetching the dependencies of common");
    assert_eq!(config_maps(&project), ["repo/app: db-1.0.0"]);
    assert_eq!(tree(), before);
    assert!(!project.path("helm/repositories.yaml").exists());

    mirror.requests();
    check(&["--reuse", "results"]).exits(0);
    assert!(project.cells().iter().all(|cell| cell.reused_from.is_some()));
    // A chart's ignore file does not reach into a packed dependency.
    project.write("repo/app/.helmignore", "tests/");
    check(&["--offline"]).exits(0);
    project
        .write("repo/common/templates/tests/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}");
    check(&["--offline", "--reuse", "results"]).exits(1);
    assert_eq!(project.failed_rows(), ["repo/app/ConfigMap Not_Valid"]);
    assert_eq!(mirror.requests(), [""; 0]);

    depend(&project, "repo/common", &format!("{{name: db, version: '^1.1', repository: '{url}'}}"));
    check(&[]).exits(2).says("is out of sync");
}

#[test]
fn each_release_gets_its_own_dependencies_and_a_chart_that_cannot_get_them_stops_no_other() {
    let (project, mirror) = (project(), Mirror::start());
    mirror.charts("stable", "db", &["2.0.0", "1.0.0"]);
    let on =
        |version: &str, repository: &str| format!("{{name: db, version: '{version}', repository: '{repository}'}}");
    depend(&project, "old/app", &on("1.0.0", "@stable"));
    depend(&project, "new/app", &on("*", "@stable"));
    depend(&project, "new/gone", &on("1.0.0", &format!("{}/gone", mirror.url)));
    depend(&project, "new/unnamed", &on("1.0.0", "@unknown"));
    project.write("matrix.yaml", format!("chartRepositories: {{stable: '{}/stable'}}", mirror.url));
    project
        .run(&["check", "new", "--from", "old", "--versions", NEWEST])
        .exits(2)
        .says("/gone/index.yaml : 404")
        .says("chartRepositories");
    assert_eq!(config_maps(&project), ["new/app: db-2.0.0", "new/app (upgrade): db-2.0.0"]);
    assert!(mirror.requests().contains(&"/stable/db-1.0.0.tgz".to_owned()));

    // With no lock, a range is resolved on each run.
    mirror.charts("stable", "db", &["3.0.0"]);
    project.run(&["check", "new/app", "--versions", NEWEST]).exits(0);
    assert_eq!(config_maps(&project), ["new/app: db-3.0.0"]);
}
