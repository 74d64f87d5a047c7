//! Awkward machines: an ordinary user, closed pipes, a full disk, and a folder with other files in it.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
};

use crate::project::{NEWEST, Output, Project, TRIVIAL};

const NOBODY: u32 = 65534;

#[test]
fn an_ordinary_user_with_a_proxy_and_closed_pipes_gets_the_reports() {
    let project = Project::cold().env("KUBEMATRIX_SOURCES", "local=bin");
    fs::create_dir_all(project.path("bin/1.34.3")).unwrap();
    // Links would lead into a home folder that this user may not enter.
    for program in Project::real_programs(NEWEST)
        .into_iter()
        .chain([env!("CARGO_BIN_EXE_kubematrix").into()])
    {
        fs::copy(&program, project.path("bin/1.34.3").join(program.file_name().unwrap())).unwrap();
    }
    let mut command = project
        .write("s.yaml", TRIVIAL)
        .command_for(project.path("bin/1.34.3/kubematrix").to_str().unwrap());
    command
        .args(["run", "s.yaml", "--out", "out ü"])
        .env("HOME", project.path("home"))
        .env_remove("KUBEMATRIX_CACHE");
    command.envs(["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, "http://127.0.0.1:1")));
    if nix::unistd::geteuid().is_root() {
        for entry in walkdir::WalkDir::new(project.path("..")) {
            chown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        command.uid(NOBODY).gid(NOBODY);
    }
    let mut child = command.spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(project.cells_in("out ü")[0].status, "passed");
    project.assert_nothing_is_left();
}

#[test]
fn a_full_disk_leaves_the_earlier_reports_as_a_set() {
    let project = Project::cold();
    let results = |test| {
        format!(
            r#"{{"format": 1, "clusters": [{{"version": "1.34.3", "provider": "native"}}],
            "results": [{{"suite": "s", "test": "{test}", "version": "1.34.3", "provider": "native", "status": "passed"}}]}}"#
        )
    };
    project
        .write("old.json", results("old"))
        .write("new.json", results("new"))
        .run(&["report", "old.json"])
        .exits(0);
    let files = || {
        fs::read_dir(project.path("results"))
            .unwrap()
            .map(|file| fs::read(file.unwrap().path()).unwrap())
            .collect::<Vec<_>>()
    };
    let before = files();
    // There is room for results.json, which is written first, but not for index.html.
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" report new.json";
    let child = project
        .command_for("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_kubematrix")])
        .spawn()
        .unwrap();
    Output::of(child).exits(3).says("cannot write results/index.html");
    assert_eq!(files(), before);
}

#[test]
fn out_must_be_writable_and_others_files_there_are_spared() {
    let project = Project::new();
    project.write("s.yaml", TRIVIAL).write("file", "");
    let run = |out| project.run(&["run", "s.yaml", "--versions", NEWEST, "--out", out]);
    assert!(!run("file/out").exits(3).says("cannot write to file/out").stderr.contains("ready in"));
    project.write("docs/compatibility.md", "by hand");
    run("docs").exits(2).says("docs/compatibility.md: a report would replace this file");
    assert_eq!(project.read("docs/compatibility.md"), "by hand");

    project.write("bench/results.json", r#"{"format": 1, "results": [1.5]}"#);
    run("bench").exits(2).says("bench/results.json: a report would replace this file");

    let theirs = ["out/notes.txt", "out/logs/notes.txt", "out/logs/1.34.3/notes.log"];
    theirs.iter().for_each(|file| _ = project.write(file, "mine"));
    run("out").exits(0);
    assert!(theirs.iter().all(|file| project.read(file) == "mine"));

    let overwrites = [
        "exec",
        "--versions",
        NEWEST,
        "--out",
        "out",
        "--",
        "sh",
        "-c",
        "echo '<testsuites><testsuite name=\"a\"/></testsuites>' >out/junit.xml",
    ];
    project.run(&overwrites).exits(3).says("out/junit.xml: a report would replace this file");
    assert!(project.read("out/junit.xml").starts_with("<testsuites><testsuite name"));
}
