//! `--reuse`: exactly the cells that something has changed for run again.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use crate::project::{NEWEST, Project, TRIVIAL, repeats};

const MATRIX: &str = "# Comments decide nothing.
clusters:
  - {version: 1.34.3, name: x, nodes: 1}
  - {version: 1.34.3, name: y, nodes: 1, featureGates: {AnyVolumeDataSource: true}}
setup: [{assert: '1 == 1'}]
suites: [s.yaml, other.yaml, kuttl]
checks:
  - {path: a, values: a-values.yaml, set: {tag: one}}
  - {path: b, with: first.yaml, helm: ./helm}
  - {path: plain.yaml, from: old.yaml, strict: false}
";
const SUITE: &str = "name: s
setup: [{assert: '2 == 2'}]
tests:
  - {name: anchor, steps: [{create: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: anchored}}}]}
  - {name: alias, steps: [{create: *map}]}
  - {name: file, steps: [{create: {file: map.yaml}}]}
  - {name: install, steps: [{install: installed.yaml}]}
  - name: fails
    knownFailure: {reason: it is meant to}
    steps: [{request: {path: /nowhere}}]
";

/// One thing to change, and the cells that it decides: as `SUITE/TEST`, `SUITE/` or `/`, on every column or `@` one.
struct Edit {
    command: &'static str,
    file: &'static str,
    from: &'static str,
    to: &'static str,
    reruns: &'static [&'static str],
}

const fn edit(command: &'static str, [file, from, to]: [&'static str; 3], reruns: &'static [&'static str]) -> Edit {
    Edit { command, file, from, to, reruns }
}

const EDITS: [Edit; 22] = [
    edit("run", ["s.yaml", "anchored", "renamed"], &["s/anchor", "s/alias"]),
    edit("run", ["map.yaml", "name: map", "name: renamed"], &["s/file"]),
    edit("run", ["installed.yaml", "name: installed", "name: renamed"], &["s/install"]),
    edit("run", ["s.yaml", "2 == 2", "3 == 3"], &["s/"]),
    // A failure names its line.
    edit("run", ["s.yaml", "  - name: fails", "  # moved\n  - name: fails"], &["s/fails"]),
    edit("run", ["s.yaml", "it is meant to", "another reason"], &["s/fails"]),
    edit("run", ["kuttl/one/00-map.yaml", "name: one", "name: renamed"], &["kuttl/one"]),
    edit("run", ["matrix.yaml", "1 == 1", "4 == 4"], &["/"]),
    edit("run", ["matrix.yaml", "Comments", "Remarks"], &[]),
    edit("run", ["matrix.yaml", "featureGates: {AnyVolumeDataSource: true}", "featureGates: {}"], &["/@y"]),
    edit("check", ["a/templates/map.yaml", "name: a", "name: renamed"], &["a/"]),
    edit("check", ["a/README.md", "ignored", "unread"], &[]),
    edit("check", ["a-values.yaml", "size: 1", "size: 2"], &["a/"]),
    edit("check", ["matrix.yaml", "tag: one", "tag: two"], &["a/"]),
    edit("check", ["first.yaml", "name: first", "name: renamed"], &["b/"]),
    edit("check", ["helm", "exec ", "exec  "], &["b/"]),
    // As when a version manager's shim leads to another release.
    edit("check", ["shim/helm", "exec ", "case $1 in version) echo v4.0.99; exit ;; esac; exec "], &["b/"]),
    edit("check", ["plain.yaml", "k: v", "k: new"], &["plain.yaml"]),
    edit("check", ["old.yaml", "k: v", "k: old"], &["plain.yaml (upgrade)/"]),
    edit("check", ["matrix.yaml", "strict: false", "strict: true"], &["plain.yaml"]),
    edit("check", ["matrix.yaml", "name: x, nodes: 1", "name: x, nodes: 2"], &["/@x"]),
    edit("check", ["tools/kubectl", "exec ", "exec  "], &["b/", "plain.yaml"]),
];

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{k: v}}\n")
}

fn project() -> Project {
    let project = Project::cold();
    let real = ["helm", "kubectl"].map(|name| Project::real_tool(name).display().to_string());
    for (name, real) in [("helm", "shim/helm"), ("shim/helm", &real[0]), ("tools/kubectl", &real[1])] {
        project.write(name, format!("#!/bin/sh\nexec {real} \"$@\"\n"));
        fs::set_permissions(project.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project
        .write("matrix.yaml", MATRIX)
        .write("s.yaml", SUITE)
        .write("other.yaml", TRIVIAL.replace("name: s", "name: o"));
    for (file, name) in [
        ("map.yaml", "map"),
        ("installed.yaml", "installed"),
        ("first.yaml", "first"),
        ("plain.yaml", "plain"),
        ("old.yaml", "plain"),
        ("kuttl/one/00-map.yaml", "one"),
        ("kuttl/two/00-map.yaml", "two"),
    ] {
        project.write(file, config_map(name));
    }
    for chart in ["a", "b"] {
        project.write(&format!("{chart}/Chart.yaml"), format!("{{apiVersion: v2, name: {chart}, version: 1.0.0}}"));
        project.write(&format!("{chart}/templates/map.yaml"), config_map(chart));
    }
    project
        .write("a/.helmignore", "*.md")
        .write("a/README.md", "ignored")
        .write("a-values.yaml", "size: 1");
    let path = format!("{}:{}", project.path("tools").display(), std::env::var("PATH").unwrap());
    project.env("PATH", path)
}

/// Each as `SUITE/TEST@COLUMN`: all of them, and those that ran.
fn cells(project: &Project, out: &str) -> [BTreeSet<String>; 2] {
    [true, false].map(|all| {
        let cells = project.cells_in(out).into_iter().filter(|cell| all || cell.reused_from.is_none());
        cells
            .map(|cell| format!("{}/{}@{}", cell.suite, cell.test, cell.cluster.unwrap_or_default()))
            .collect()
    })
}

fn ran(project: &Project) -> Vec<String> {
    let cells = project.cells().into_iter().filter(|cell| cell.reused_from.is_none());
    cells.map(|cell| cell.test).collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn one_deciding_thing_at_a_time_reruns_exactly_the_cells_that_it_decides() {
    let project = project();
    let run = |command| project.run(&[command, "--out", command, "--reuse", command]).exits(0);
    let mut edits = Vec::from_iter(&EDITS);
    fastrand::Rng::with_seed(repeats("REUSE_SEED", 1)).shuffle(&mut edits);
    // After an edit of a column's settings, its warm cluster no longer matches.
    edits.sort_by_key(|edit| edit.reruns.iter().any(|rerun| rerun.contains('@')));
    // Both read matrix.yaml, so one's edits come before the other's.
    for command in ["check", "run"] {
        project.run(&["up"]).exits(0);
        run(command).says("there are no results to reuse");
        for Edit { file, from, to, reruns, .. } in edits.iter().filter(|edit| edit.command == command) {
            assert!(project.read(file).contains(from), "{from}");
            project.write(file, project.read(file).replacen(from, to, 1));
            run(command);
            let is_decided = |cell: &String| {
                reruns.iter().any(|rerun| {
                    let (row, column) = rerun.split_once('@').unwrap_or((rerun, ""));
                    cell.starts_with(row.trim_start_matches('/')) && cell.ends_with(column)
                })
            };
            let [all, ran] = cells(&project, command);
            assert_eq!(ran, all.into_iter().filter(is_decided).collect(), "after `{from}` became `{to}`");
            assert_eq!(ran.is_empty(), reruns.is_empty());
        }
        let table = project.read(&format!("{command}/compatibility.md"));
        project.run(&[command]).exits(0);
        let rows = |table: &str| {
            Vec::from_iter(table.lines().filter(|line| line.starts_with('|')).map(|line| line.replace('↺', "")))
        };
        assert_eq!(rows(&table), rows(&project.read("results/compatibility.md")));
    }
    project.run(&["down"]).exits(0);
}

#[test]
fn a_wholly_reused_version_is_neither_fetched_nor_booted_and_every_report_says_so() {
    let project = Project::new();
    project
        .write("s.yaml", TRIVIAL)
        .write("README.md", "<!-- kubematrix:start -->\n<!-- kubematrix:end -->\n");
    project.run(&["run", "s.yaml", "--versions", NEWEST, "--out", "first"]).exits(0);
    project.run(&["report", "first", "--out", "first", "--readme", "README.md"]).exits(0);
    let empty = project.path("cache");
    let project = project.env("KUBEMATRIX_CACHE", empty.display()).env("GITHUB_STEP_SUMMARY", "summary.md");
    let again =
        |earlier| project.run(&["run", "s.yaml", "--versions", NEWEST, "--offline", "--github", "--reuse", earlier]);
    again("first").exits(0).says("✓↺").says("1 passed; 1 of the 1 reused");
    let found = project.cells()[0].reused_from.clone().unwrap();
    let marks = [
        ("junit.xml", &*found),
        ("compatibility.md", "| ✓↺ |"),
        ("index.html", "<small>↺"),
        ("badge.svg", "reused"),
        ("../summary.md", "✓↺"),
    ];
    for (report, mark) in marks {
        assert!(project.read(&format!("results/{report}")).contains(mark), "{report}");
    }
    project.run(&["report", "results", "--readme", "README.md", "--check"]).exits(0);
    again("results").exits(0);
    assert!(project.read("first/results.json").contains(&found) && project.cells()[0].reused_from == Some(found));

    // The same version from another file must run, which it cannot here.
    let lock = project.read("matrix.lock");
    let checksum = &lock.split(&format!("\"{NEWEST}\":")).nth(1).unwrap().split("sha256:").nth(1).unwrap()[..64];
    project.write("matrix.lock", lock.replace(checksum, &"0".repeat(64)));
    again("first").exits(3);
    project.write("first/results.json", "{");
    again("first").exits(2).says("first/results.json:1");
}

#[test]
fn what_runs_a_command_reads_the_environment_or_changes_meanwhile_always_runs() {
    let project = Project::new().env("A", "a");
    let suite = r#"name: s
tests:
  - {name: plain, steps: [{assert: "{'env': 1}.env == 1"}]}
  - {name: command, steps: [{run: 'touch chart/templates/$$.txt'}]}
  - {name: environment, steps: [{request: {path: /version}, expect: {cel: "env.A == 'a'"}}]}
  - {name: chart, steps: [{install: chart}]}
---
name: after
setup: [{assert: "env.A == 'a'"}]
tests: [{name: a setup that reads it, steps: [{assert: 'true'}]}]
"#;
    project
        .write("s.yaml", suite)
        .write("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    project.write("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a");
    let run = || project.run(&["run", "s.yaml", "--versions", NEWEST, "--reuse", "results", "-v"]).exits(0);
    run();
    let added = fs::read_dir(project.path("chart/templates")).unwrap().flatten().map(|entry| entry.path());
    added
        .filter(|path| !path.ends_with("map.yaml"))
        .for_each(|path| fs::remove_file(path).unwrap());
    run()
        .says("s/command is not reused: it depends on more")
        .says("s/chart is not reused: no earlier cell")
        .says(r#"s/plain: passed rule="as-expected" reused=true"#);
    assert_eq!(ran(&project), ["command", "environment", "chart", "a setup that reads it"]);
}
