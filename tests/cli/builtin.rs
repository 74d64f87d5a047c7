//! The built-in suites on the oldest and the newest version.

use std::{collections::BTreeMap, fs};

use crate::project::{NEWEST, OLDEST, Project, repository};

/// The mark of each test on `version`, without its footnote.
fn marks(table: &str, version: &str) -> BTreeMap<String, String> {
    let rows = table
        .lines()
        .filter(|line| line.starts_with("| "))
        .map(|line| line.split(" | ").collect::<Vec<_>>());
    let rows: Vec<_> = rows.collect();
    let column = rows[0].iter().position(|heading| *heading == version).unwrap();
    rows.iter()
        .map(|row| (row[0].to_owned(), row[column].split('<').next().unwrap().to_owned()))
        .collect()
}

#[test]
fn they_pass_and_agree_with_the_committed_table() {
    // Loopback traffic must not go to a proxy; this one would refuse it.
    Project::real_programs(OLDEST);
    Project::real_programs(NEWEST);
    let project = Project::cold().env("HTTPS_PROXY", "http://127.0.0.1:1");
    let output = project.run(&["matrix", "--versions", "1.17,1.34"]).exits(0);
    assert_eq!(output.stderr.matches("ready in").count(), 2, "the suites must share one cluster a version");
    project.assert_nothing_is_left();

    let cells = project.cells();
    for suite in ["lease", "trigger", "taint-apply", "create-or-replace", "crd-upgrade"] {
        let of_suite = || cells.iter().filter(|cell| cell.suite == suite && cell.version == NEWEST);
        assert!(of_suite().count() >= 8, "{suite}");
    }
    let badge = project.read("results/badge.svg");
    assert!(badge.contains("as expected on 2 versions"), "{badge}");

    let committed = fs::read_to_string(repository("docs/compatibility.md")).unwrap();
    assert!(!committed.contains("| none |"), "a cross must mean that versions differ");
    for version in [OLDEST, NEWEST] {
        let fresh = marks(&project.read("results/compatibility.md"), version);
        assert_eq!(fresh, marks(&committed, version), "run `cargo run matrix`, and copy its table to docs/");
    }

    let junit = project.read("results/junit.xml");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    assert_eq!(junit.descendants().filter(|node| node.has_tag_name("testcase")).count(), cells.len());
}
