//! Runs on two versions, each with a signal or a killed server at a seeded random moment. `docs/reliability.md` has
//! the figures of a long one.

use std::{collections::BTreeMap, fs, time::Instant};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::project::{Cell, NEWEST, OLDEST, Output, Project, eventually, repeats, signal};

/// It keeps each column running until the blow has landed, and must not pass on a cluster that has died meanwhile.
const HOLDS: &str = "name: holds
tests:
  - name: t
    requires: controllers
    steps: [{run: 'touch results/$KUBEMATRIX_VERSION; until test -e go; do sleep 0.05; done', timeout: 5m}, {absent: {apiVersion: v1, kind: Pod}}]
";
const RUN: [&str; 7] =
    ["run", "holds.yaml", "builtin:lease", "builtin:trigger", "builtin:taint-apply", "--versions", "1.17,1.34"];
const SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL];
/// No request shows that the first has died, so the shortest soak kills that one.
const SERVERS: [&str; 3] = ["kube-controller-manager", "etcd", "kube-apiserver"];

#[derive(Debug, Clone, Copy)]
enum Blow {
    Runner(Signal),
    Server { program: &'static str, version: &'static str },
}

/// Gives whether there was such a server. It is known by the log that it writes to.
fn kill_server(project: &Project, program: &str, version: &str) -> bool {
    let log = format!("logs/{version}/{program}.log");
    let is_it = |id: &i32| fs::read_link(format!("/proc/{id}/fd/1")).is_ok_and(|output| output.ends_with(&log));
    let mut ids = project.processes().into_iter().map(|(_, id)| id);
    let Some(server) = ids.find(is_it).map(Pid::from_raw) else { return false };
    kill(server, Signal::SIGKILL).unwrap();
    eventually("the server is gone", || kill(server, None).is_err());
    true
}

/// The versions whose columns the runner had not reported as finished when it saw the signal.
fn unfinished(stderr: &str) -> Vec<&'static str> {
    let Some((before, _)) = stderr.split_once("stopping; interrupt again") else { return vec![OLDEST, NEWEST] };
    let has_tally = |version: &str| {
        before.lines().any(|line| {
            line.starts_with(&format!("{version}: ")) && line.contains(" passed") && !line.contains("error")
        })
    };
    [OLDEST, NEWEST].into_iter().filter(|version| !has_tally(version)).collect()
}

/// The cells that differ from `right`, but for errors on the versions that were `hit`.
fn wrong<'a>(cells: &'a [Cell], right: &[String], hit: &[&str]) -> Vec<&'a Cell> {
    assert_eq!(cells.len(), right.len());
    let is_excused = |cell: &Cell| cell.status == "error" && hit.contains(&&*cell.version);
    cells
        .iter()
        .zip(right)
        .filter(|(cell, right)| cell.status != **right && !is_excused(cell))
        .map(|(cell, _)| cell)
        .collect()
}

#[test]
fn a_wrong_verdict_and_an_error_on_a_cluster_that_was_not_hit_are_both_caught() {
    let is_wrong = |version: &str, status: &str| {
        let cell =
            serde_json::json!({"suite": "s", "test": "t", "version": version, "provider": "native", "status": status});
        !wrong(&[serde_json::from_value(cell).unwrap()], &["passed".into()], &[OLDEST]).is_empty()
    };
    assert!(is_wrong(OLDEST, "failed") && is_wrong(NEWEST, "error"));
    assert!(!is_wrong(OLDEST, "error") && !is_wrong(NEWEST, "passed"));
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn no_blow_leaves_a_process_a_folder_or_a_wrong_cell() {
    let project = Project::cold();
    project.run(&["fetch", "--versions", "1.17,1.34"]).exits(0);
    project.write("holds.yaml", HOLDS).write("go", "");
    let began = Instant::now();
    project.run(&RUN).exits(0);
    let (usual, right) = (began.elapsed(), project.statuses());
    let mut random = fastrand::Rng::with_seed(repeats("SOAK_SEED", 1));
    let (mut exits, mut verdicts, mut errors) = (BTreeMap::<_, u32>::new(), 0, 0);
    for run in 0..repeats("SOAK_RUNS", 2) {
        let _ = fs::remove_dir_all(project.path("results"));
        fs::remove_file(project.path("go")).unwrap();
        let blow = match run % 3 {
            0 | 2 => Blow::Server {
                program: SERVERS[usize::try_from(run / 3 % 3).unwrap()],
                version: random.choice([OLDEST, NEWEST]).unwrap(),
            },
            _ => Blow::Runner(random.choice(SIGNALS).unwrap()),
        };
        let moment = usual.mul_f64(random.f64());
        let child = project.command(&RUN).spawn().unwrap();
        match blow {
            // A random moment often falls into the boot, where no cell can be wrong yet.
            Blow::Server { version, .. } if run % 3 == 0 => {
                eventually("the tests run", || project.path("results").join(version).exists())
            }
            _ => std::thread::sleep(moment),
        }
        let killed = match blow {
            Blow::Runner(sent) => {
                signal(&child, sent);
                None
            }
            Blow::Server { program, version } => {
                eventually("the server has started", || kill_server(&project, program, version));
                Some(version)
            }
        };
        project.write("go", "");
        let output = Output::of(child);
        let hit = if matches!(blow, Blow::Runner(_)) { unfinished(&output.stderr) } else { Vec::from_iter(killed) };
        let story = format!("run {run}: {blow:?} after {moment:?}\n{}{}", output.stderr, output.stdout);
        let expected = match blow {
            Blow::Server { .. } => Some(3),
            Blow::Runner(Signal::SIGKILL) => None,
            // Until the runner listens for signals, they end it as they end any process.
            Blow::Runner(_) if !output.stderr.contains("running") => output.code,
            Blow::Runner(sent) => Some(128 + sent as i32),
        };
        assert_eq!(output.code, expected, "{story}");
        *exits.entry(output.code).or_default() += 1;

        if project.path("results/results.json").exists() {
            let cells = project.cells();
            let wrong = wrong(&cells, &right, &hit);
            assert!(wrong.is_empty(), "{wrong:?}\n{story}");
            let marked = cells.iter().filter(|cell| cell.status == "error").count();
            assert!(marked > 0, "the blow went unnoticed: {story}");
            errors += marked;
            verdicts += cells.len() - marked;
        } else {
            let never_began = matches!(blow, Blow::Runner(_)) && !output.stderr.contains("running");
            assert!(never_began || matches!(blow, Blow::Runner(Signal::SIGKILL)), "{story}");
        }
        eventually("every process is gone", || project.processes().is_empty());
        if output.code.is_none() {
            project.run(&["down"]).exits(0);
        }
        project.assert_nothing_is_left();
    }
    println!("exit codes: {exits:?}; {verdicts} cells right, {errors} marked as errors");
}
