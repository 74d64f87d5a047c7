//! A release that only the official source has, over the etcd that the source pairs with it.

use std::fs;

use crate::{
    NEW, installed,
    mirror::{ARCH, Mirror},
    project::Project,
};

const STREAMING: &str = r#"name: s
tests:
  - name: nothing of an earlier run is left
    steps:
      - create: {apiVersion: v1, kind: Node, metadata: {name: a}}
      - request:
          {method: POST, path: /api/v1/namespaces/default/configmaps, body: {metadata: {name: a, finalizers: [a.dev/a]}}}
  - name: a list can be streamed
    steps:
      - watch: {apiVersion: v1, kind: Namespace}
        query: {sendInitialEvents: "true", allowWatchBookmarks: "true", resourceVersionMatch: NotOlderThan}
        expect: {body: {type: BOOKMARK, object: {metadata: {annotations: {k8s.io/initial-events-end: "true"}}}}}
"#;

#[test]
fn the_suites_streaming_lists_and_a_warm_reset_work_over_etcd_3_6() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.3"]);
    mirror.official(&[NEW]);
    for program in Project::real_programs(NEW) {
        let name = program.file_name().unwrap().to_str().unwrap();
        mirror.official_program(&format!("v{NEW}/bin/linux/{ARCH}/{name}"), fs::read(&program).unwrap());
    }
    mirror.etcd("3.6.8", &fs::read(installed("etcd")).unwrap(), &[("linux", ARCH)]);
    let project = Project::without_lock();
    let cache = project.path("cache");
    let project = project
        .env("KUBEMATRIX_SOURCES", format!("conda-forge={0},official={0}", mirror.url))
        .env("KUBEMATRIX_CACHE", cache.display());
    project.write("matrix.yaml", "versions: latest").write("s.yaml", STREAMING);

    project.run(&["matrix"]).exits(0);
    assert!(project.cells().iter().filter(|cell| cell.version == NEW).count() > 50);
    assert!(project.read(&format!("results/logs/{NEW}/etcd.log")).contains("3.6.8"));

    project.run(&["up"]).exits(0);
    let servers = project.processes();
    let etcd = servers.iter().find(|(program, _)| program == "etcd").unwrap();
    for _ in 0..2 {
        project.run(&["run", "s.yaml"]).exits(0).says("1.34.3: warm");
    }
    assert!(project.processes().contains(etcd), "the cluster was replaced, not reset");
    project.run(&["down"]).exits(0);
}
