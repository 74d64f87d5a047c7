//! The commands of the matrix workflow and of the action, in their order.

use std::{collections::BTreeMap, fs};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    actions::{Action, Machine, Steps, Words, read},
    mirror::Mirror,
    project::{Project, TRIVIAL},
};

#[derive(Deserialize)]
struct Workflow {
    jobs: BTreeMap<String, Steps>,
}

fn words<const N: usize>(pairs: [(&str, &str); N]) -> Words {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

#[test]
fn no_script_has_an_expression_in_it() {
    let files = ["ci", "containers", "matrix", "release", "releases", "sources"]
        .map(|name| read::<Workflow>(&format!(".github/workflows/{name}.yaml")));
    let jobs = files
        .into_iter()
        .flat_map(|file| file.jobs.into_values())
        .chain([read::<Action>("action.yml").runs]);
    let scripts: Vec<String> = jobs.flat_map(|job| job.steps).filter_map(|step| step.run).collect();
    assert!(scripts.len() > 10 && scripts.iter().all(|script| !script.contains("${{")));
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn the_weekly_run_takes_up_a_new_release_and_its_shards_merge_to_one_run() {
    let project = Project::new();
    project.borrow_clusters(&["run", "--versions", "1.34"]);
    let suite = format!("{TRIVIAL}---\nname: u\ntests: [{{name: v, versions: <1.0, steps: [{{assert: 'true'}}]}}]");
    project
        .write("suites/s.yaml", suite)
        .write("README.md", "<!-- kubematrix:start -->\n<!-- kubematrix:end -->\n");
    project.write("matrix.yaml", "versions: '>=1.34'\ncommands: [{name: c, run: 'true'}]");
    project.run(&["run"]).exits(0);
    project.run(&["report", "results", "--readme", "README.md"]).exits(0);
    project.write("matrix.lock", project.read("matrix.lock").replacen(", \"1.34.3\"]", "]", 1));
    project.run(&["plan"]).exits(0).says("1.34.0: 2 tests, 1 skipped");

    let jobs = read::<Workflow>(".github/workflows/matrix.yaml").jobs;
    let mut plan = Machine::new(&project, "plan", "schedule");
    assert_eq!(plan.play(&jobs["plan"].steps), Ok(()), "{}", plan.log);
    let matrix: Value = serde_json::from_str(&plan.context["steps.plan.outputs.matrix"]).unwrap();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 3);
    for (entry, index) in matrix["include"].as_array().unwrap().iter().zip(1..) {
        let mut merge = Machine::new(&project, &format!("early-{index}"), "schedule");
        assert_eq!(merge.play(&jobs["merge"].steps), Err(2), "{}", merge.log);
        let mut shard = Machine::new(&project, &format!("shard-{index}"), "schedule");
        shard.context.extend(words([
            ("matrix.shard", entry["shard"].as_str().unwrap()),
            ("matrix.index", &entry["index"].to_string()),
        ]));
        assert_eq!(shard.play(&jobs["shard"].steps), Ok(()), "{}", shard.log);
    }
    let mut merge = Machine::new(&project, "merge", "schedule");
    assert_eq!(merge.play(&jobs["merge"].steps), Ok(()), "{}", merge.log);
    let cells = |folder| {
        project
            .cells_in(folder)
            .into_iter()
            .map(|cell| (cell.suite, cell.test, cell.version, cell.status))
            .collect::<Vec<_>>()
    };
    assert_eq!(cells("../artifacts/github-pages"), cells("results"));
    assert!(project.path("../artifacts/github-pages/index.html").exists());
}

#[test]
fn the_action_installs_a_checked_release_and_annotates_the_failing_step() {
    let project = Project::new();
    project.write("e2e/matrix.lock", project.read("matrix.lock"));
    project.write(
        "e2e/my $(touch ran).yaml",
        "name: s\ntests:\n  - name: a, b\n    steps:\n      - request: {path: /nowhere}\n",
    );
    project.write(
        "o/r/releases/download/v1.2.3/pack",
        "tar -cf - -C \"$1\" kubematrix | gzip -1 >kubematrix-Linux-X64.tar.gz; sha256sum *.gz >SHA256SUMS",
    );
    let (release, built) =
        (project.path("o/r/releases/download/v1.2.3"), std::path::Path::new(env!("CARGO_BIN_EXE_kubematrix")));
    assert!(
        project
            .command_for("sh")
            .arg("pack")
            .arg(built.parent().unwrap())
            .current_dir(&release)
            .status()
            .unwrap()
            .success()
    );
    project.borrow_clusters(&["run", "--versions", "1.34"]);
    let attempt = |name| {
        let mut machine = Machine::new(&project, name, "push");
        machine.transfer("actions/checkout", &Words::new());
        machine
            .context
            .extend(words([("github.action_repository", "o/r"), ("github.action_ref", "v1.2.3")]));
        machine
            .env
            .extend(words([("GITHUB_SERVER_URL", url::Url::from_file_path(project.path("")).unwrap().as_str())]));
        let with = words([("args", "'my $(touch ran).yaml'"), ("versions", ">=1.34"), ("working-directory", "e2e")]);
        (machine.action(with), machine)
    };
    let (outcome, machine) = attempt("good");
    let annotation = "\n::error file=e2e/my $(touch ran).yaml,line=5,title=failed%3A s/a%2C b on 1.34.3::problem";
    assert!(outcome == Err(1) && machine.log.contains(annotation), "{}", machine.log);
    assert!(
        fs::read_to_string(machine.temporary.join("GITHUB_STEP_SUMMARY"))
            .unwrap()
            .starts_with("## kubematrix: 1 failed")
    );
    assert!(!machine.workspace.join("e2e/ran").exists());

    fs::write(release.join("kubematrix-Linux-X64.tar.gz"), "tampered").unwrap();
    let (outcome, machine) = attempt("tampered");
    assert!(outcome.is_err() && machine.log.contains("FAILED") && !machine.log.contains("running"), "{}", machine.log);

    fs::remove_dir_all(&release).unwrap();
    let (outcome, machine) = attempt("no-archive");
    let built = concat!("Compiling with Rust ", env!("CARGO_PKG_RUST_VERSION"));
    assert!(outcome == Err(1) && machine.log.contains(built) && machine.log.contains(annotation), "{}", machine.log);
}

#[test]
fn the_action_at_a_commit_builds_once_and_keeps_its_downloads_after_a_failure() {
    // Its programs are text, so the run fails.
    let mirror = Mirror::start();
    mirror.conda(&["1.30.1"]);
    let project = Project::without_lock();
    project.write("s.yaml", TRIVIAL);
    let attempt = |name| {
        let mut machine = Machine::new(&project, name, "push");
        machine.transfer("actions/checkout", &Words::new());
        machine.context.extend(words([("github.action_ref", &"a".repeat(40))]));
        machine
            .env
            .extend(words([("KUBEMATRIX_CACHE", ""), ("KUBEMATRIX_SOURCES", &format!("conda-forge={}", mirror.url))]));
        assert_eq!(machine.action(words([("args", "s.yaml")])), Err(3), "{}", machine.log);
        (machine.log.contains("Compiling"), mirror.requests().len())
    };
    assert_eq!([attempt("first"), attempt("second")], [(true, 3), (false, 0)]);
}

#[test]
fn the_action_reuses_the_results_of_its_last_run() {
    let project = Project::new();
    project.borrow_clusters(&["run", "--versions", "1.34"]);
    let attempt = |run_id, second: &str| {
        project.write("s/a.yaml", TRIVIAL).write("s/b.yaml", TRIVIAL.replace("name: s", second));
        let mut machine = Machine::new(&project, run_id, "pull_request");
        machine.transfer("actions/checkout", &Words::new());
        machine.context.extend(words([("github.run_id", run_id)]));
        let with = words([("args", "s"), ("versions", "1.34"), ("reuse", "true")]);
        assert_eq!(machine.action(with), Ok(()), "{}", machine.log);
        project
            .cells_in(&format!("../{run_id}/work/results"))
            .iter()
            .filter(|cell| cell.reused_from.is_some())
            .count()
    };
    assert_eq!([attempt("1", "name: old"), attempt("2", "name: new"), attempt("3", "name: new")], [0, 1, 2]);
}
