//! The table of removed APIs, against real servers, and the advice that comes from it.

use std::fs;

use serde_json::json;

use crate::project::{NEWEST, Project, repository};

fn minor(text: &str) -> u16 {
    text.strip_prefix("1.").unwrap().parse().unwrap()
}

/// A test that `kind` is served by `api_version` on these minors.
fn served(api_version: &str, kind: &str, versions: &str, is_served: bool) -> serde_json::Value {
    let cel = format!("(status == 200 && body.resources.exists(one, one.kind == '{kind}')) == {is_served}");
    let step =
        json!({"request": {"path": format!("/apis/{api_version}")}, "expect": {"status": [200, 404], "cel": cel}});
    json!({"name": format!("{api_version} {kind} on {versions}: {is_served}"), "versions": versions, "steps": [step]})
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn each_api_goes_and_its_replacement_comes_when_the_table_says() {
    let table = fs::read_to_string(repository("runner/report/removed_apis.txt")).unwrap();
    let mut tests = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let [removed, old, new, since, ref kinds @ ..] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        for kind in kinds {
            tests.push(served(old, kind, &format!(">={removed}"), false));
            // No source here has 1.26–1.28, so some are seen on an earlier minor.
            let last = if (27..=29).contains(&minor(removed)) { 25 } else { minor(removed) - 1 };
            tests.extend((last >= 17).then(|| served(old, kind, &format!("1.{last}"), true)));
            let is_prose = new.contains('_');
            if !is_prose {
                tests.push(served(new, kind, &format!(">={since}"), true));
                tests.push(served(new, kind, &format!("<{since}"), false));
            }
        }
    }
    tests.sort_by_key(|test| test["name"].to_string());
    tests.dedup();
    let project = Project::new();
    project.write("s.yaml", json!({"name": "s", "tests": tests}).to_string());
    project.write("matrix.yaml", "controllers: false");
    project
        .run(&["run", "s.yaml", "--versions", "1.17,1.21,1.22,1.24,1.25,1.29,1.31,1.32"])
        .exits(0);
    assert!(project.statuses().iter().filter(|status| *status == "passed").count() > 400);
}

#[test]
fn a_failure_takes_a_few_lines_names_the_removal_and_the_verdict_comes_last() {
    let project = Project::new();
    let lease =
        "{apiVersion: coordination.k8s.io/v1beta1, kind: Lease, metadata: {name: a}, spec: {holderIdentity: someone}}";
    project.write("lease.yaml", lease).write(
        "s.yaml",
        format!(
            "name: s
tests:
  - {{name: request, steps: [{{create: {lease}}}]}}
  - {{name: command, steps: [{{run: 'seq 1000 1900; pwd; kubectl create -f lease.yaml'}}]}}
"
        ),
    );
    let suite = project.path("s.yaml");
    let brief = project.run(&["run", suite.to_str().unwrap(), "--versions", NEWEST]).exits(1).stdout;
    let hint = "hint      coordination.k8s.io/v1beta1 Lease was removed in 1.22; use coordination.k8s.io/v1\n";
    assert_eq!(brief.matches(hint).count(), 2, "{brief}");
    assert!(brief.lines().count() < 40 && !brief.contains("someone") && !brief.contains("| 1500"), "{brief}");
    assert!(brief.ends_with("\nSome tests fail on 1.34.\n"), "{brief}");
    for published in ["index.html", "compatibility.md"] {
        let text = project.read(&format!("results/{published}"));
        assert!(text.contains("was removed in 1.22") && !text.contains("café"), "{published} has a local path");
    }
    assert!(project.read("results/index.html").contains("\"logs/1.34.3/kube-apiserver.log\""));

    let full = project.run(&["report", "results", "--verbose"]).exits(1);
    full.says("command   seq 1000")
        .says("| 1500\n")
        .says("request   POST /apis/")
        .says("someone");
}
