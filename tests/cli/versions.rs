//! Which versions a selection stands for, and which source gives each program.

use std::fs;

use serde::Deserialize;

use crate::{
    mirror::{Mirror, Mishap, PLATFORMS},
    project::{Project, TRIVIAL, repository},
    sources::{cached, project},
};

const BOTH: &[&str] = &["conda-forge", "official"];

/// As the real sites are: the channel has gaps, ends early, and has no etcd for Arm.
fn sites() -> Mirror {
    let mirror = Mirror::start();
    mirror.conda_for("linux-64", &["1.17.5", "1.25.3", "1.30.3", "1.34.3"], &["3.4.16"]);
    mirror.conda_for("linux-aarch64", &["1.25.3"], &[]);
    mirror.conda_for("osx-arm64", &["1.30.3"], &[]);
    let all = Vec::from_iter((17..=37).map(|minor| format!("1.{minor}.9")));
    mirror.official(&Vec::from_iter(all.iter().map(String::as_str)));
    for version in ["3.6.8", "3.7.1"] {
        mirror.etcd(version, format!("etcd {version}").as_bytes(), &PLATFORMS);
    }
    mirror.envtest("1.30.0");
    mirror
}

fn on(platform: &str, mirror: &Mirror, sources: &[&str]) -> Project {
    project(mirror, sources).env("KUBEMATRIX_PLATFORM", platform)
}

fn columns(project: &Project, flags: &[&str]) -> Vec<String> {
    #[derive(Deserialize)]
    struct Line {
        version: String,
    }
    let output = project.run(&[&["plan", "builtin:lease", "--format", "json"], flags].concat()).exits(0);
    serde_json::from_str::<Vec<Line>>(&output.stdout)
        .unwrap()
        .into_iter()
        .map(|line| line.version)
        .collect()
}

#[test]
fn ranges_cover_every_minor_each_from_the_first_source_that_has_all_of_it() {
    let mirror = sites();
    for (platform, from_conda) in [("linux-amd64", &["1.17.5", "1.25.3", "1.30.3", "1.34.3"][..]), ("linux-arm64", &[])]
    {
        let project = on(platform, &mirror, BOTH);
        let all = columns(&project, &[]);
        assert_eq!(all.len(), 21);
        assert_eq!(Vec::from_iter(all.iter().filter(|version| !version.ends_with(".9"))), from_conda);
        let lock = project.read("matrix.lock");
        mirror.requests();

        let newest = ["1.35.9", "1.36.9", "1.37.9"];
        assert_eq!(columns(&project, &["--versions", "supported"]), newest);
        assert_eq!(columns(&project, &["--versions", ">=1.35"]), newest);
        project.write("matrix.yaml", "versions: [1.20, latest]");
        assert_eq!(columns(&project, &[]), ["1.20.9", "1.37.9"]);
        assert_eq!((mirror.requests(), project.read("matrix.lock")), (vec![], lock));
    }
    let project = on("linux-amd64", &mirror, BOTH);
    assert_eq!(columns(&project, &["--versions", ">1.34.3 <1.35"]), ["1.34.9"]);
    project
        .run(&["plan", "--versions", ">=1.38"])
        .exits(2)
        .says("no source has a version in `>=1.38`");
    project.run(&["plan", "--versions", "newest"]).exits(2).says("supported, latest or next");
    project
        .run(&["plan", "--provider", "k3s", "--versions", "supported"])
        .exits(0)
        .says("1.35.6 k3s");
    on("linux-x86", &mirror, BOTH).run(&["plan"]).exits(2).says("KUBEMATRIX_PLATFORM");
}

#[test]
fn a_released_lock_keeps_its_columns_until_it_is_updated() {
    let mirror = sites();
    let project = on("linux-amd64", &mirror, BOTH);
    let lock = fs::read_to_string(repository("tests/fixtures/format-1/matrix.lock")).unwrap();
    project.write("matrix.lock", &lock);
    let before = columns(&project, &[]);
    assert_eq!((before.len(), before[13].as_str()), (14, "1.34.3"));
    project.run(&["plan"]).exits(0).says("Kubernetes 1.35–1.37 are out").says("--update");
    assert!(!project.run(&["plan", "--versions", "<1.35"]).exits(0).stderr.contains("are out"));
    assert_eq!((mirror.requests(), project.read("matrix.lock")), (vec![], lock));

    assert_eq!(columns(&project, &["--versions", "1.27,latest"]), ["1.27.9", "1.37.9"]);
    assert_eq!(columns(&project, &["--versions", ">=1.36"]), ["1.36.9", "1.37.9"]);
    assert_eq!(columns(&project, &[]), before);
    assert_eq!(project.read("matrix.lock").matches("status:").count(), 1, "earlier releases must still read it");

    assert_eq!(columns(&project, &["--update"]).len(), 21);
    assert_eq!(columns(&project, &[]).len(), 21);
    assert!(!project.run(&["plan"]).exits(0).stderr.contains("are out"));
    assert!(project.read("matrix.lock").contains("source: official"), "1.34.3 keeps an etcd that is too old");
}

#[test]
fn a_source_that_does_not_answer_is_a_warning_and_is_not_asked_again_until_an_update() {
    let mirror = sites();
    let project = on("linux-amd64", &mirror, BOTH).env("KUBEMATRIX_DOWNLOAD_TIMEOUT", "5s");
    let official = Mirror::start();
    official.official(&["1.37.0"]);
    official.spoil("stable.txt", &[Mishap::Silence]);
    let project = project.env("KUBEMATRIX_SOURCES", format!("conda-forge={},official={}", mirror.url, official.url));
    project
        .run(&["fetch"])
        .exits(0)
        .says("the official source is left out")
        .says("too old for streaming lists");
    assert_eq!(official.requests(), ["/release/stable.txt"]);
    mirror.requests();

    // The programs are text, so every cell is an error.
    let note = "Newer releases were not looked up";
    project
        .write("s.yaml", TRIVIAL)
        .run(&["run", "s.yaml"])
        .exits(3)
        .says(note)
        .says("`--update` asks it again");
    project.run(&["report", "results", "--out", "again"]).exits(3);
    for report in ["compatibility.md", "index.html"] {
        assert!(project.read(&format!("again/{report}")).contains(note), "{report}");
    }
    assert!(!project.run(&["run", "s.yaml", "--versions", "1.30"]).exits(3).stdout.contains(note));
    assert_eq!([mirror.requests(), official.requests()].concat(), [""; 0]);

    assert_eq!(columns(&project, &["--update", "--versions", "latest"]), ["1.37.0"]);
    official.spoil("stable.txt", &[Mishap::Silence]);
    assert_eq!(columns(&project, &["--update", "--versions", "latest"]), ["1.37.0"]);
    mirror.spoil("repodata.json.zst", &[Mishap::RateLimit; 4]);
    official.spoil("stable.txt", &[Mishap::RateLimit; 4]);
    project.run(&["fetch", "--update"]).exits(3).says("429");
}

#[test]
fn each_release_gets_an_etcd_that_it_supports() {
    let mirror = sites();
    let etcd = |platform, sources: &[&str], version: &str| {
        let project = on(platform, &mirror, sources);
        project.run(&["fetch", "--versions", version]).exits(0);
        // From the lock alone.
        fs::remove_dir_all(project.path("cache")).unwrap();
        project.run(&["fetch", "--versions", version]).exits(0);
        cached(&project).remove(0)
    };
    for (version, expected) in [("1.30", "3.4.16"), ("1.33", "3.5.21"), ("1.34.3", "3.6.8"), ("1.37", "3.7.1")] {
        assert_eq!(etcd("linux-amd64", BOTH, version), format!("etcd {expected}"));
    }
    assert_eq!(etcd("linux-amd64", &["conda-forge"], "1.34"), "etcd 3.4.16");
    assert_eq!(etcd("darwin-arm64", &["envtest", "conda-forge"], "1.30.3"), "etcd 1.30.0");
    assert_eq!(etcd("darwin-arm64", BOTH, "1.30"), "etcd 3.5.21");
    let alone = on("linux-arm64", &mirror, &["conda-forge"]);
    alone
        .run(&["fetch"])
        .exits(3)
        .says("there is no etcd for 1.25.3 on linux-arm64; list a source that has one");
}

#[test]
fn a_source_with_no_controllers_is_the_last_choice() {
    let mirror = sites();
    let project = on("darwin-arm64", &mirror, &["envtest", "conda-forge", "official"]);
    assert_eq!(columns(&project, &[]), ["1.30.3"]);
    assert_eq!(columns(&project, &["--versions", "1.30.0"]), ["1.30.0"]);
}

#[test]
fn next_is_the_newest_prerelease_as_locked_and_no_range_has_one() {
    let mirror = sites();
    let project = on("linux-amd64", &mirror, BOTH);

    project
        .run(&["plan", "--versions", "next"])
        .exits(2)
        .says("no source has a pre-release of the coming minor");
    project
        .run(&["plan", "--versions", "latest,next"])
        .exits(0)
        .says("`next` is left out")
        .says("1.37.9: ");

    mirror.prerelease("1.38.0-alpha.3");
    mirror.prerelease("1.38.0-beta.0");
    let both = ["--versions", "next,latest"];
    assert_eq!(columns(&project, &["--versions", "next,latest", "--offline"]), ["1.37.9"]);
    assert_eq!(columns(&project, &["--versions", "next,latest", "--update"]), ["1.37.9", "1.38.0-beta.0"]);
    mirror.prerelease("1.38.0-rc.0");
    mirror.prerelease("1.39.0-alpha.0");
    let named = ["1.38.0-alpha.3", "1.38.0-rc.0"];
    assert_eq!(columns(&project, &["--versions", "1.38.0-rc.0,v1.38.0-alpha.3"]), named);
    mirror.requests();
    assert_eq!(columns(&project, &both), ["1.37.9", "1.38.0-beta.0"]);
    assert_eq!(mirror.requests(), [""; 0]);
    for selection in ["all", "supported", "latest", ">=1.37"] {
        assert_eq!(columns(&project, &["--versions", selection]).pop().unwrap(), "1.37.9", "{selection}");
    }
    for missing in ["1.38", "1.38.0", "1.38.0-rc.1"] {
        project
            .run(&["plan", "--versions", missing])
            .exits(2)
            .says("no source has Kubernetes 1.38");
    }
    project.run(&["plan", "--upgrade", "1.37:next"]).exits(0).says("1.37.9→1.38.0-beta.0");
    project
        .run(&["fetch", "--versions", "next", "--update"])
        .exits(0)
        .says("1.38.0-rc.0: ready");
    assert!(cached(&project).contains(&"kube-apiserver 1.38.0-rc.0".into()));
    assert!(!project.read("matrix.lock").contains("beta"));

    mirror.official(&["1.38.0"]);
    assert_eq!(columns(&project, &["--versions", "latest", "--update"]), ["1.38.0"]);
    assert_eq!(columns(&project, &both), ["1.38.0", "1.39.0-alpha.0"]);

    mirror.spoil("latest-1.39.txt", &[Mishap::Cut; 4]);
    project
        .run(&["plan", "--versions", "latest,next", "--update"])
        .exits(3)
        .says("cannot look up `next`");
}

#[test]
fn a_local_source_has_prereleases_and_kubectl() {
    let project = Project::without_lock().env("KUBEMATRIX_SOURCES", "local=bin").env("PATH", "/nonexistent");
    for version in ["1.98.0-rc.1", "1.98.0", "1.99.0-alpha.2", "1.99.0-alpha.10"] {
        for program in ["etcd", "kube-apiserver", "kubectl"] {
            project.write(&format!("bin/{version}/{program}"), "");
        }
    }
    assert_eq!(columns(&project, &["--versions", "all,next"]), ["1.98.0", "1.99.0-alpha.10"]);
    project.write("matrix.yaml", "commands: [{name: c, run: kubectl}]");
    let output = project.run(&["fetch", "--versions", "next", "-v"]).exits(0);
    output.says("bin/1.99.0-alpha.10/kubectl");
}

#[test]
fn helm_is_the_newest_that_fits_at_any_source() {
    let mirror = sites();
    for version in ["3.19.0", "3.19.2", "3.22.1", "4.0.0"] {
        mirror.helm(version);
    }
    for (sources, wanted, expected, source) in [
        (BOTH, "3", "3.22.1", "official"),
        (BOTH, "3.19", "3.19.2", "official"),
        (BOTH, "v3.19.0", "3.19.0", "official"),
        (BOTH, "4", "4.0.0", "conda-forge"),
        (&["official"], "null", "4.0.0", "official"),
    ] {
        let project = on("linux-amd64", &mirror, sources).env("PATH", "/nonexistent");
        project.write("matrix.yaml", format!("helm: {wanted}\nversions: 1.30\ncommands: [{{name: c, run: helm}}]"));
        project
            .run(&["fetch", "-v"])
            .exits(0)
            .says(&format!("program=helm version={expected} source={source}"));
        assert!(cached(&project).contains(&format!("helm {expected}")));
        mirror.requests();
        project.run(&["fetch"]).exits(0);
        assert_eq!(mirror.requests(), [""; 0]);
    }
    let project = on("linux-amd64", &mirror, BOTH).env("PATH", "/nonexistent");
    project.write("matrix.yaml", "helm: 3\nversions: 1.30\ncommands: [{name: c, run: helm}]");
    mirror.put("helm/helm-v3.22.1-linux-amd64.tar.gz", "tampered");
    project.run(&["fetch"]).exits(3).says("is pinned");
}

#[test]
fn kubectl_comes_from_whichever_source_has_that_minor() {
    let mirror = sites();
    let kubectls = |sources: &[&str], versions| {
        let project = on("linux-amd64", &mirror, sources).env("PATH", "/nonexistent");
        project.write("matrix.yaml", "commands: [{name: c, run: kubectl}]");
        project.run(&["fetch", "--versions", versions]).exits(0);
        mirror.requests();
        project.run(&["fetch", "--versions", versions]).exits(0);
        assert_eq!(mirror.requests(), [""; 0]);
        Vec::from_iter(cached(&project).iter().filter_map(|file| Some(file.strip_prefix("kubectl ")?.to_owned())))
    };
    assert_eq!(kubectls(BOTH, "1.27,1.34-1.36"), ["1.27.9", "1.34.3", "1.35.9", "1.36.9"]);
    assert_eq!(kubectls(&["envtest"], "1.30"), ["1.30.0"]);
}

#[test]
fn a_mirror_that_lacks_files_costs_only_what_it_lacks() {
    let mirror = sites();
    let project = on("linux-amd64", &mirror, BOTH);
    mirror.remove("release/v1.19.9/");
    project.run(&["plan"]).exits(0).says("1.19 is left out of the official source");
    let lock = project.read("matrix.lock");
    mirror.requests();
    project.run(&["versions", "--versions", "1.30,1.36"]).exits(0);
    assert_eq!((columns(&project, &[]).len(), mirror.requests()), (20, vec![]));

    mirror.remove("etcd-io/");
    columns(&project, &["--update"]);
    assert_eq!(project.read("matrix.lock"), lock, "an update must not fall back on an older etcd");
    on("linux-amd64", &mirror, BOTH)
        .run(&["plan", "--versions", "latest"])
        .exits(0)
        .says("too old for streaming lists");

    let alone = on("linux-amd64", &mirror, &["conda-forge"]);
    alone.write("matrix.lock", lock).run(&["fetch", "--versions", "1.34"]).exits(0);
    assert_eq!(cached(&alone).remove(0), "etcd 3.4.16");
}

#[test]
fn naming_a_newer_minor_does_not_move_a_range() {
    let mirror = sites();
    let project = on("linux-amd64", &mirror, BOTH);
    let supported = columns(&project, &["--versions", "supported"]);
    mirror.official(&["1.38.0"]);
    assert_eq!(columns(&project, &["--versions", "1.38"]), ["1.38.0"]);
    mirror.requests();
    assert_eq!(columns(&project, &["--versions", "1.38"]), ["1.38.0"]);
    assert_eq!((columns(&project, &["--versions", "supported"]), mirror.requests()), (supported, vec![]));
}

#[test]
fn a_source_that_keeps_failing_is_tried_for_one_file() {
    let (mirror, official) = (sites(), Mirror::start());
    official.official(&["1.37.0"]);
    official.spoil("stable.txt", &[Mishap::Stall]);
    official.spoil("SHA256SUMS", &[Mishap::RateLimit; 99]);
    let project = on("linux-amd64", &mirror, BOTH)
        .env("KUBEMATRIX_DOWNLOAD_TIMEOUT", "3s")
        .env("KUBEMATRIX_SOURCES", format!("conda-forge={},official={}", mirror.url, official.url));
    mirror.conda_for("linux-64", &["1.31.0", "1.32.0", "1.33.0"], &["3.4.16"]);
    assert_eq!(columns(&project, &[]).len(), 3);
    assert_eq!(official.requests().len(), 1 + 4);
}
