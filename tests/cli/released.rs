//! What users stored with the first release still opens whole. The fixtures were read and written by that release.

use serde_json::Value;

use crate::project::Project;

fn project() -> Project {
    let project = Project::without_lock();
    project.copy("tests/fixtures/format-1", "");
    project
}

fn table(project: &Project, folder: &str) -> Vec<String> {
    let cells = project.cells_in(folder).into_iter();
    cells
        .map(|cell| format!("{}/{} {} {:?} {}", cell.suite, cell.test, cell.version, cell.cluster, cell.status))
        .collect()
}

#[test]
fn its_results_keep_every_key_and_its_shards_merge() {
    let project = project();
    let read = |file| serde_json::from_str::<Value>(&project.read(file)).unwrap();
    project.run(&["report", "results.json", "--out", "again"]).exits(1);
    assert_eq!(read("again/results.json"), read("results.json"));

    project.run(&["report", "shard-1.json", "shard-2.json", "--out", "merged"]).exits(1);
    assert_eq!(table(&project, "merged"), table(&project, "."));
}

#[test]
fn its_matrix_lock_and_suite_give_the_same_table() {
    let project = project();
    let lock = project.read("matrix.lock");
    project.run(&["run", "--baseline", "results.json", "--fail-on", "regressions"]).exits(0);
    assert_eq!(table(&project, "results"), table(&project, "."));
    assert_eq!(project.read("matrix.lock"), lock);
}

#[test]
fn the_results_of_the_second_release_keep_every_key() {
    let project = Project::without_lock();
    project.copy("tests/fixtures/format-1-later", "");
    let read = |file| serde_json::from_str::<Value>(&project.read(file)).unwrap();
    project.run(&["report", "results.json", "--out", "again"]).exits(1);
    assert_eq!(read("again/results.json"), read("results.json"));
}
