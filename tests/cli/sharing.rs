//! One boot serves many inputs, and none of them can tell.

use std::fs;

use nix::sys::signal::Signal;
use regex::Regex;

use crate::project::{NEWEST, OLDEST, Output, Project, eventually, repeats, repository};

/// It passes only on a cluster that has nothing of another input.
const SENSITIVE: &str = "path: capabilities";

fn project() -> Project {
    let project = Project::cold();
    project.copy("tests/fixtures/check", "").copy("tests/fixtures/sharing", "");
    project
}

/// Inputs run in the order of their names, so each entry's begins with its place.
fn check(project: &Project, entries: &[&str], flags: &[&str]) -> Output {
    let entry = |(place, entry): (usize, &&str)| format!("  - {{name: '{place:03} {entry}', {entry}}}\n");
    project.write("matrix.yaml", format!("checks:\n{}", entries.iter().enumerate().map(entry).collect::<String>()));
    project.run(&[&["check"], flags].concat())
}

fn boots(output: &Output) -> usize {
    output.stderr.matches(": ready in ").count()
}

/// All that the cells say, apart from each input's place and the generated ends of names.
fn cells(project: &Project) -> Vec<String> {
    let generated = Regex::new(r"-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b").unwrap();
    let all = project.cells().into_iter().map(|cell| {
        let said = format!("{} {:?}", cell.message(), cell.warnings);
        format!(
            "{}/{} on {}: {} {}",
            &cell.suite[4..],
            cell.test,
            cell.version,
            cell.status,
            generated.replace_all(&said, "")
        )
    });
    let mut all: Vec<String> = all.collect();
    all.sort();
    all
}

#[test]
fn nothing_that_an_input_leaves_reaches_the_next() {
    let project = project();
    let litter = ["path: stateful", "path: crd.yaml", "path: locked.yaml", "path: limits.yaml"];
    let mut entries = vec!["path: ports.yaml"; 2];
    entries.extend(litter.into_iter().flat_map(|entry| [entry, SENSITIVE]));
    let output = check(&project, &entries, &["--versions", &format!("{OLDEST},{NEWEST}"), "--jobs", "2"]).exits(0);
    assert!(
        project.cells().iter().all(|cell| cell.status == "passed" && cell.warnings.is_empty()),
        "{}",
        output.stdout
    );
    assert_eq!(boots(&output), 4, "a LimitRange alone calls for a new cluster:\n{}", output.stderr);
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn an_earlier_inputs_schema_is_not_held_against_the_next() {
    let project = project();
    for field in ["old", "new"] {
        let schema = format!("{{type: object, properties: {{{field}: {{type: string}}}}}}");
        project.write(&format!("{field}/Chart.yaml"), "{apiVersion: v2, name: a, version: 1.0.0}");
        project.write(&format!("{field}/crds/a.yaml"), project.read("crd.yaml").replace("{type: object}", &schema));
        let monitor = format!("apiVersion: example.com/v1\nkind: Monitor\nmetadata: {{name: a}}\n{field}: x");
        project.write(&format!("{field}/templates/a.yaml"), monitor);
    }
    // On this version helm validates by the OpenAPI document.
    let output =
        check(&project, &["path: old", "path: new"].repeat(4), &["--versions", "1.21", "--jobs", "1"]).exits(0);
    assert_eq!(boots(&output), 1);
}

#[test]
fn what_a_command_has_removed_itself_is_not_remembered_either() {
    let project = project();
    let commands = r#"commands:
  - {name: a, run: kubectl apply -f crd.yaml -f ports.yaml && until kubectl get --raw /openapi/v2 | grep -q com.example.v1.Monitor; do sleep 0.1; done && kubectl delete -f crd.yaml}
  - {name: b, run: 'kubectl apply -f ports.yaml --dry-run=server && ! kubectl get --raw /openapi/v2 | grep -q com.example.v1.Monitor'}
  - {name: c, run: kubectl apply -f limits.yaml && kubectl delete --wait=false -f limits.yaml}
  - {name: d, run: 'true'}
"#;
    let output = project.write("matrix.yaml", commands).run(&["run", "--versions", NEWEST]).exits(0);
    assert_eq!(boots(&output), 2, "the LimitRange calls for a new cluster");
}

#[test]
fn inputs_are_spread_over_the_clusters_that_may_run() {
    let project = project();
    let output = check(&project, &["path: ports.yaml"; 4], &["--versions", NEWEST, "--jobs", "2"]).exits(0);
    assert_eq!((boots(&output), project.statuses()), (2, vec!["passed".to_owned(); 4]));
    assert!(project.path(&format!("results/logs/{NEWEST}/cluster-2/kube-apiserver.log")).exists());

    let setup = "setup: [{run: mkdir held && sleep 1 && rmdir held}]";
    let inputs = ["check", "ports.yaml", "crd.yaml", "--versions", NEWEST, "--jobs", "2"];
    assert_eq!(boots(&project.write("matrix.yaml", setup).run(&inputs).exits(0)), 1, "a setup's commands take turns");
    project.assert_nothing_is_left();
}

#[test]
fn a_used_cluster_that_is_lost_gives_way_to_a_new_one_before_anything_is_blamed() {
    let project = Project::cold();
    // The first command plants what ends the server during the second.
    let commands = "commands:\n  - {name: a, run: touch planted}\n  \
                    - {name: b, run: 'if rm planted; then touch waiting; sleep 600; fi'}";
    let run = project
        .write("matrix.yaml", commands)
        .command(&["run", "--versions", NEWEST])
        .spawn()
        .unwrap();
    eventually("the second command waits", || project.path("waiting").exists());
    project.signal("kube-apiserver", Signal::SIGKILL);
    let output = Output::of(run).exits(0);
    assert_eq!((boots(&output), project.statuses()), (2, vec!["passed".to_owned(); 2]));
}

/// `SHARING_VERSIONS=1.17,1.21,1.34 SHARING_ORDERS=10` makes it a wider search.
#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn shared_and_fresh_clusters_give_the_same_cells_in_any_order() {
    let project = project();
    let special = [
        "path: chart-selector-changes/v2, from: chart-selector-changes/v1",
        "path: setup-ignored/cr.yaml",
        "path: setup-ignored/cr.yaml, with: setup-ignored/crd.yaml",
        "path: chart-upgrade-hook, from: chart-upgrade-hook",
    ];
    let names = ["check", "sharing"]
        .into_iter()
        .flat_map(|dir| fs::read_dir(repository("tests/fixtures").join(dir)).unwrap());
    let mut entries: Vec<String> =
        names.map(|entry| format!("path: {}", entry.unwrap().file_name().display())).collect();
    entries.retain(|entry| !["path: chart-selector-changes", "path: setup-ignored"].contains(&&**entry));
    entries.sort();
    let mut entries: Vec<&str> = entries.iter().map(String::as_str).chain(special).collect();
    let versions = std::env::var("SHARING_VERSIONS").unwrap_or(NEWEST.into());

    // One of them cannot be used.
    let fresh = check(&project, &entries, &["--versions", &versions, "--fresh"]).exits(2);
    let expected = cells(&project);
    assert!(boots(&fresh) >= entries.len() - 2 && project.failed_rows().len() > 5, "{}", fresh.stderr);
    for seed in 0..repeats("SHARING_ORDERS", 2) {
        fastrand::Rng::with_seed(seed).shuffle(&mut entries);
        let shared = check(&project, &entries, &["--versions", &versions]).exits(2);
        assert_eq!(cells(&project), expected, "seed {seed}");
        assert!(boots(&shared) * 4 < boots(&fresh), "seed {seed}:\n{}", shared.stderr);
    }
}
