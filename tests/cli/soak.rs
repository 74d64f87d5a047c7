//! Runs on two versions, each with a signal or a killed server at a seeded random moment. `docs/reliability.md` has
//! the figures of a long one.

use std::{collections::BTreeMap, fs, time::Instant};

use nix::sys::signal::Signal;

use crate::project::{Output, Project, eventually, repeats, signal};

const RUN: [&str; 6] = ["run", "builtin:lease", "builtin:trigger", "builtin:taint-apply", "--versions", "1.17,1.34"];
/// With no server's name, the signal goes to the runner.
const BLOWS: [(&str, Signal); 6] = [
    ("", Signal::SIGINT),
    ("", Signal::SIGTERM),
    ("", Signal::SIGKILL),
    ("etcd", Signal::SIGKILL),
    ("kube-apiserver", Signal::SIGKILL),
    ("kube-controller", Signal::SIGKILL),
];

#[test]
fn no_blow_leaves_a_process_a_folder_or_a_wrong_cell() {
    let project = Project::new();
    project.run(&["fetch", "--versions", "1.17,1.34"]).exits(0);
    let began = Instant::now();
    project.run(&RUN).exits(0);
    let (usual, right) = (began.elapsed(), project.statuses());
    let mut random = fastrand::Rng::with_seed(repeats("SOAK_SEED", 1));
    let (mut exits, mut verdicts, mut errors) = (BTreeMap::<_, u32>::new(), 0, 0);
    for run in 0..repeats("SOAK_RUNS", 2) {
        let _ = fs::remove_file(project.path("results/results.json"));
        let _ = fs::remove_file(project.path("results/junit.xml"));
        let ((server, sent), moment) = (random.choice(BLOWS).unwrap(), usual.mul_f64(random.f64()));
        let child = project.command(&RUN).spawn().unwrap();
        std::thread::sleep(moment);
        if server.is_empty() {
            signal(&child, sent)
        } else {
            project.signal(server, sent)
        }
        let output = Output::of(child);
        let blow = format!("run {run}: {sent} for {server:?} after {moment:?}\n{}{}", output.stderr, output.stdout);
        *exits.entry(output.code).or_default() += 1;

        if project.path("results/results.json").exists() {
            let cells = project.cells();
            assert_eq!(cells.len(), right.len(), "{blow}");
            for (cell, right) in cells.iter().zip(&right) {
                assert!(cell.status == *right || cell.status == "error", "{cell:?}\n{blow}");
                *if cell.status == "error" { &mut errors } else { &mut verdicts } += 1;
            }
            assert!(output.code != Some(0) || cells.iter().all(|cell| cell.status != "error"), "{blow}");
        } else {
            assert!(server.is_empty() && (sent == Signal::SIGKILL || !output.stderr.contains("running")), "{blow}");
        }
        eventually("every process is gone", || project.processes().is_empty());
        if output.code.is_none() {
            project.run(&["down"]).exits(0);
        }
        project.assert_nothing_is_left();
    }
    println!("exit codes: {exits:?}; {verdicts} cells right, {errors} marked as errors");
}
