//! What a run keeps under `--out`, and how that gets on with the user's own files.

use nix::sys::signal::Signal;

use crate::project::{NEWEST, Output, Project, eventually, signal};

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

#[test]
fn both_ends_of_a_commands_output_outlast_sigterm_and_a_second_signal() {
    // It outlives SIGTERM, so the run is still winding down when the second signal comes.
    let script = "trap 'echo trapped' TERM; echo first; yes $(seq 200) | head -c 40000000; echo; sleep 1; echo last >&2; \
                  printf 'no line break'; touch waiting; until test -e go; do sleep 0.05 || true; done";
    for is_hurried in [false, true] {
        let project = Project::new().env("KUBEMATRIX_STOP_TIMEOUT", if is_hurried { "5s" } else { "1s" });
        let log = format!("results/logs/{NEWEST}/hangs.log");
        project.script("hangs", script);
        let mut run = project.command(&["exec", "--versions", NEWEST, "--", "./hangs"]).spawn().unwrap();
        eventually("it hangs", || project.path("waiting").exists() || run.try_wait().unwrap().is_some());
        signal(&run, Signal::SIGTERM);
        if is_hurried {
            eventually("the log is there", || project.path(&log).exists() || run.try_wait().unwrap().is_some());
            if run.try_wait().unwrap().is_none() {
                signal(&run, Signal::SIGTERM);
            }
        }
        Output::of(run).exits(143);
        let log = project.read(&log);
        assert!(
            log.starts_with("first\n")
                && log.contains("\nlast\n")
                && log.contains("trapped\n")
                && log.contains("no line break")
        );
        assert!(log.len() <= 16 << 20 && log.contains(" bytes left out …]\n1 2 3"));
        assert!(is_hurried || project.cells()[0].log.as_ref().unwrap().contains("\nlast"));
        eventually("its processes are gone", || project.processes().is_empty());
    }
}

#[test]
fn only_what_we_wrote_is_left_out_of_an_input() {
    let project = Project::new();
    let flags = ["--versions", NEWEST, "--out", "."];
    let writes_json = ["--", "sh", "-c", "echo '[1]' >\"$KUBEMATRIX_OUT/coverage.json\""];
    project.run(&[&["exec"], &flags[..], &writes_json].concat()).exits(0);
    project.write("a.yaml", CONFIG_MAP).write("logs/kube-apiserver.log", "");
    for dir in ["logs", "diff", "rerun/deeper"] {
        project
            .write(&format!("{dir}/theirs.yaml"), CONFIG_MAP.replace("name: a", &format!("name: Bad-{}", &dir[..4])));
    }
    project.run(&[&["check", "."], &flags[..]].concat()).exits(1);
    assert_eq!(project.cells_in(".").iter().filter(|cell| cell.status == "failed").count(), 3);
}

#[test]
fn a_charts_package_gets_no_reports() {
    let project = Project::new();
    let packaged = || {
        let script =
            format!("'{}' package . -d .. >&2 && tar -tzf ../c-1.0.0.tgz", Project::real_tool("helm").display());
        project.run_script(&script).exits(0).stdout
    };
    project.chart(".", CONFIG_MAP);
    let before = packaged();
    let output = project.run(&["check", ".", "--versions", NEWEST]).exits(0).says("list it in");
    assert_eq!(packaged(), before);
    let (out, _) = output.stdout.split_once("reports in ").unwrap().1.split_once(": ").unwrap();
    project.run(&["report", "results"]).exits(0);
    assert_eq!(packaged(), before);
    std::fs::remove_dir_all(out).unwrap();

    project.write(".helmignore", "/results/\n");
    let before = packaged();
    project.run(&["check", ".", "--versions", NEWEST]).exits(0).says("reports in results:");
    assert_eq!(packaged(), before);
}
