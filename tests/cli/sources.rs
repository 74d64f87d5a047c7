//! Sources, the lock and the cache, against a mirror on loopback.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use crate::{
    mirror::{Mirror, Mishap},
    project::{Output, Project, TRIVIAL},
};

pub fn project(mirror: &Mirror, sources: &[&str]) -> Project {
    let sources: Vec<_> = sources.iter().map(|source| format!("{source}={}", mirror.url)).collect();
    Project::without_lock()
        .env("KUBEMATRIX_CACHE", "cache")
        .env("KUBEMATRIX_SOURCES", sources.join(","))
}

/// What every file in the cache holds.
pub fn cached(project: &Project) -> Vec<String> {
    let files = walkdir::WalkDir::new(project.path("cache/bin")).into_iter().flatten();
    let files = files.filter(|entry| entry.file_type().is_file() && entry.file_name() != ".lock");
    let mut contents: Vec<_> = files.map(|entry| fs::read_to_string(entry.path()).unwrap()).collect();
    contents.sort();
    contents
}

#[test]
fn each_source_gives_just_the_programs_that_are_needed() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.2", "1.30.10"]);
    mirror.official(&["1.30.4", "1.31.0"]);
    mirror.envtest("1.30.0");
    for (source, expected) in [
        (
            "conda-forge",
            &["etcd 3.4.16", "kube-apiserver 1.30.10", "kube-controller-manager 1.30.10", "kube-scheduler 1.30.10"][..],
        ),
        ("official", &["etcd 3.5.21", "kube-apiserver 1.30.4", "kube-controller-manager 1.30.4"]),
        ("envtest", &["etcd 1.30.0", "kube-apiserver 1.30.0"]),
    ] {
        let project = project(&mirror, &[source]);
        project.run(&["fetch", "--versions", "1.30"]).exits(0);
        assert_eq!(cached(&project), expected);
        assert!(!project.read("matrix.lock").contains("127.0.0.1"));
    }
}

#[test]
fn a_scheduler_is_added_to_an_existing_lock_and_cache_only_for_nodes() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.2"]);
    mirror.official(&["1.30.2"]);
    mirror.envtest("1.30.2");
    let with_nodes = ["fetch", "--versions", "1.30", "--nodes", "1"];
    for source in ["conda-forge", "official"] {
        let project = project(&mirror, &[source]);
        project.run(&with_nodes[..3]).exits(0);
        mirror.requests();
        project.run(&with_nodes).exits(0);
        assert_eq!(mirror.requests().is_empty(), source == "conda-forge", "its archive has the scheduler");
        assert!(cached(&project).contains(&"kube-scheduler 1.30.2".into()), "{source}");
        assert_eq!(project.read("matrix.lock").contains("kube-scheduler"), source == "official");
        mirror.requests();
        project.run(&with_nodes).exits(0);
        assert_eq!(mirror.requests(), [""; 0]);
    }
    project(&mirror, &["envtest"])
        .run(&with_nodes)
        .exits(2)
        .says("which the envtest source lacks for 1.30.2");
}

#[test]
fn a_later_source_is_asked_only_for_what_the_first_lacks() {
    let mirror = Mirror::start();
    mirror.conda(&["1.25.3", "1.29.4"]);
    mirror.official(&["1.27.16", "1.29.15"]);
    let project = project(&mirror, &["conda-forge", "official"]);
    project
        .run(&["fetch", "--versions", "1.25,>1.28 <1.30"])
        .exits(0)
        .says("1.25.3: ready\n1.29.4: ready");
    assert!(mirror.requests().iter().all(|path| !path.starts_with("/release")));

    project.run(&["fetch", "--versions", "1.27"]).exits(0).says("1.27.16: ready");
    let missing = project.run(&["fetch", "--versions", "1.28"]).exits(2);
    missing.says("no source has Kubernetes 1.28").says("1.27.16 and 1.29.0");
}

#[test]
fn the_lock_holds_versions_still_and_with_a_full_cache_needs_no_network() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1"]);
    let project = project(&mirror, &["conda-forge"]);
    project.run(&["fetch"]).exits(0);
    let lock = project.read("matrix.lock");

    mirror.conda(&["1.30.1", "1.30.2", "1.31.0"]);
    mirror.requests();
    for selection in ["all", "1.30", ">=1.29"] {
        assert!(
            project
                .run(&["fetch", "--versions", selection])
                .exits(0)
                .stdout
                .starts_with("1.30.1: ready\ncache")
        );
    }
    assert_eq!((mirror.requests(), project.read("matrix.lock")), (vec![], lock));

    fs::remove_dir_all(project.path("cache")).unwrap();
    project.run(&["fetch", "--offline"]).exits(3).says("--offline");
    project.run(&["fetch"]).exits(0);
    assert!(mirror.requests().iter().all(|path| !path.contains("repodata")));

    project.run(&["fetch", "--versions", "1.30.2"]).exits(0);
    project.run(&["fetch", "--versions", "1.30"]).exits(0).says("1.30.1: ready");
    project.run(&["fetch", "--update"]).exits(0).says("1.30.2: ready\n1.31.0: ready");

    fs::remove_file(project.path("matrix.lock")).unwrap();
    project.run(&["fetch", "--offline", "--versions", "1.31"]).exits(0).says("1.31.0: ready");
}

#[test]
fn a_file_that_differs_from_the_lock_is_refused_and_gives_error_cells() {
    let mirror = Mirror::start();
    mirror.official(&["1.30.0"]);
    let project = project(&mirror, &["official"]);
    project.run(&["fetch"]).exits(0);
    fs::remove_dir_all(project.path("cache")).unwrap();

    mirror.put(&format!("release/v1.30.0/bin/linux/{}/kube-apiserver", crate::mirror::ARCH), "tampered");
    project.write("s.yaml", TRIVIAL).run(&["run", "s.yaml"]).exits(3).says("is pinned");
    assert_eq!(project.statuses(), ["error"]);
    assert!(!cached(&project).contains(&"tampered".to_owned()));
}

#[test]
fn a_passing_mishap_is_retried_and_a_lasting_one_leaves_the_cache_clean() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1"]);
    let project = project(&mirror, &["conda-forge"]).env("KUBEMATRIX_DOWNLOAD_TIMEOUT", "2s");
    mirror.spoil("repodata.json.zst", &[Mishap::Cut, Mishap::RateLimit]);
    mirror.spoil("1.30.1-0.tar.bz2", &[Mishap::Cut; 4]);
    project.run(&["fetch"]).exits(3).says("tried 4 times");
    assert_eq!(cached(&project), ["etcd 3.4.16"]);

    mirror.spoil("1.30.1-0.tar.bz2", &[Mishap::Stall, Mishap::Corrupt, Mishap::RateLimit]);
    project.run(&["fetch"]).exits(0);
    assert_eq!(cached(&project).len(), 4);
}

#[test]
fn runs_at_once_download_a_file_once() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1", "1.31.0"]);
    let project = project(&mirror, &["conda-forge"]);
    let runs: Vec<_> = (0..4).map(|_| project.command(&["fetch"]).spawn().unwrap()).collect();
    runs.into_iter().for_each(|run| drop(Output::of(run).exits(0)));
    assert_eq!(mirror.requests().iter().filter(|path| path.ends_with(".tar.bz2")).count(), 3);
}

#[test]
fn a_lock_that_cannot_be_written_is_a_warning() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1"]);
    let project = project(&mirror, &["conda-forge"]);
    // Permissions would not stop root. Nobody can create a file in /proc.
    let output = project.run(&["plan", "builtin:lease", "--config", "/proc/self/fd/0"]).exits(0);
    output
        .says("warning: cannot write /proc/self/fd/matrix.lock")
        .says("not pinned")
        .says("1.30.1: ");
}

#[test]
fn the_channels_index_serves_other_projects_for_a_day() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1"]);
    let project = project(&mirror, &["conda-forge"]);
    let downloads_index = |flags: &[&str]| {
        let _ = fs::remove_file(project.path("matrix.lock"));
        project.run(&[&["plan"], flags].concat()).exits(0);
        mirror.requests().iter().any(|path| path.contains("repodata"))
    };
    assert_eq!([downloads_index(&[]), downloads_index(&[]), downloads_index(&["--update"])], [true, false, true]);
    mirror.conda(&["1.30.1", "1.31.0"]);
    assert!(downloads_index(&["--versions", "1.31"]));

    let index = fs::read_dir(project.path("cache/index")).unwrap().next().unwrap().unwrap().path();
    let yesterday = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
    fs::File::open(&index).unwrap().set_modified(yesterday).unwrap();
    assert_eq!([downloads_index(&["--offline"]), downloads_index(&[])], [false, true]);
    fs::write(&index, "[{").unwrap();
    assert_eq!([downloads_index(&[]), downloads_index(&[])], [true, false]);
}

#[test]
fn verbose_says_which_source_was_chosen() {
    let mirror = Mirror::start();
    mirror.conda(&["1.30.2"]);
    mirror.official(&["1.30.4", "1.31.0"]);
    let project = project(&mirror, &["conda-forge", "official"]);
    let output = project.run(&["plan", "--versions", "1.30,1.31", "-v"]).exits(0);
    output.says("version=1.30.2 source=conda-forge").says("version=1.31.0 source=official");
    assert!(!project.run(&["plan", "--versions", "1.30"]).exits(0).stderr.contains("source="));
}
