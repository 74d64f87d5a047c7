//! Mistakes are refused with their place and a hint, before any cluster starts.

use crate::project::{NEWEST, Project, TRIVIAL};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

#[track_caller]
fn refused(project: &Project, place: &str, cause: &str, hint: &str) {
    for command in ["validate", "run"] {
        project.run(&[command, "s.yaml"]).exits(2).says(place).says(cause).says(hint);
    }
    assert!(!project.path("results").exists());
}

#[test]
fn mistakes_in_a_step() {
    let cases = [
        ("get: MAP\n        expct: {}", "6:9", "unknown key `expct`", "did you mean `expect`?"),
        ("get: MAP\n        expect: {raw: {notContain: a}}", "6:24", "unknown key", "did you mean `notContains`?"),
        ("get: MAP\n        lists: unorderd", "6:16", "unknown value", "did you mean `unordered`?"),
        ("get: MAP\n        timeout: 8", "6:18", "`8` is not a time-out", "`8s`"),
        ("get: MAP\n        versions: '=>1.22'", "6:19", "not a version or a range", "\">=1.22\""),
        ("get: MAP\n        expect: {cel: 'body.a =='}", "6:23", "bad expression", "CEL"),
        ("get: MAP\n        expect: {cel: bdy.a}", "6:23", "unknown variable `bdy`", "did you mean `body`?"),
        ("get: MAP\n        expect: {message: 'a('}", "6:27", "not a regular expression", "backslash"),
        ("get: MAP\n        expect: {status: 20}", "6:26", "not an HTTP status", "100 to 599"),
        ("get: MAP\n        expect: {status: \"201\"}", "6:26", "is in quotes, so it is text", "write 201 without"),
        ("get: MAP\n        save: my-map", "6:15", "cannot name a saved value", "letters, digits"),
        ("get: MAP\n        force: true", "5:9", "`force` has no effect on this `get` step", "remove it"),
        ("get: MAP\n        delete: MAP", "5:9", "two actions", "step of its own"),
        ("absent: MAP\n        expect: {status: 404}", "5:9", "`expect` has no effect", "remove it"),
        ("stop: operator", "5:15", "unknown started process `operator`", "can be used here"),
        ("restart: apiservr", "5:18", "unknown started process", "did you mean `apiserver`?"),
        ("get: MAP\n        stays: 1s", "5:9", "`stays` has no effect", "remove it"),
        ("get: MAP\n        as: {usr: a}", "5:9", "`as` does not name a user", "serviceAccount"),
        ("start: {name: a, run: a, inCluster: true}", "5:45", "needs a `serviceAccount`", "its Pod"),
        ("save: a", "5:9", "no action", "`create`"),
        ("request: {path: '/a/${{ namespce }}'}", "5:25", "unknown variable", "did you mean `namespace`?"),
        ("request: {path: '/a/${{ id'}", "5:25", "no closing", "three characters"),
        ("request: {path: /, method: GTE}", "5:36", "unknown value `GTE`", "did you mean `GET`?"),
        ("get: {kind: Pod, metadata: {name: a}}", "5:9", "no `apiVersion`", "{file: PATH}"),
        ("get: {apiVersion: v1, kind: Pod}", "5:9", "needs the object's name", "metadata"),
        ("create: {apiVersion: v1, kind: Pod, expect: {}}", "5:9", "`expect` is inside the object", "indent"),
        ("create: {file: nothing.yaml}", "5:24", "cannot read nothing.yaml", "relative to the suite file"),
        ("webhook: {type: validating}", "5:9", "needs `rules`", "apiGroups"),
    ];
    for (step, place, cause, hint) in cases {
        let project = Project::cold();
        project.write(
            "s.yaml",
            format!("name: s\ntests:\n  - name: t\n    steps:\n      - {}\n", step.replace("MAP", MAP)),
        );
        refused(&project, &format!("s.yaml:{place}:"), cause, hint);
    }
}

#[test]
fn mistakes_in_a_suite() {
    let twice = "name: s\ntests:\n  - {name: t, steps: &s [{run: a}]}\n  - {name: t, steps: *s}\n";
    let setup = "name: s\nsetup: [{run: a}]\ntests: []\n";
    let apart = format!("{setup}---\n{setup}namespace: two\n");
    let cases = [
        (&*apart, "s.yaml:5:7", "differ in `namespace`", "give them the same"),
        (twice, "s.yaml:4:12", "two tests named `t`", "the other is at s.yaml:3"),
        ("name: s\ntest: []\n", "s.yaml:2:1", "unknown key `test`", "did you mean `tests`?"),
        ("name: s\ntests: [{name: t, steps: []}]\n", "s.yaml:2:16", "no steps", "add a step"),
        ("name: s\ntests:\n- name: t\n  knownFailure: {verions: 1.2}\n", "s.yaml:4:18", "verions", "`versions`?"),
        ("name: s\ntests:\n- name: t\n  versions: >=1.22\n", "s.yaml:4:13", "block scalar", "put quotes"),
        ("# nothing\n", "s.yaml", "the file is empty", "`tests`"),
    ];
    for (text, place, cause, hint) in cases {
        refused(Project::cold().write("s.yaml", text), place, cause, hint);
    }
}

#[test]
fn mistakes_in_the_matrix_and_the_lock() {
    let cases = [
        ("matrix.yaml", "version: [1.30]", "1:1", "unknown key `version`", "did you mean `versions`?"),
        ("matrix.yaml", "versions:\n- 1.30\n- 1.25-1.22", "3:3", "no version is in the range", "older version first"),
        ("matrix.yaml", "sources: [condaforge]", "1:11", "unknown source", "did you mean `conda-forge`?"),
        ("matrix.yaml", "flags: {apiserver: [--bind-address=0.0.0.0]}", "1:21", "cannot be changed", "private"),
        ("matrix.yaml", "clusters: [{version: 1.30, name: ../a}]", "1:34", "cannot name a cluster", "log directory"),
        ("matrix.lock", "format: 2\nnew: key", "1:9", "this is format 2", "upgrade kubematrix"),
    ];
    for (file, text, place, cause, hint) in cases {
        let project = Project::cold();
        refused(project.write("s.yaml", TRIVIAL).write(file, text), &format!("{file}:{place}:"), cause, hint);
    }
}

#[test]
fn mistakes_on_the_command_line() {
    let project = Project::cold();
    project.run(&["run", "--versions", "1.x"]).exits(2).says("`1.x` is not a version");
    project
        .run(&["run", "--versions", "1.3"])
        .exits(2)
        .says("older than the oldest supported");
    project.run(&["run", "--filter", "("]).exits(2).says("not a regular expression");
    project.run(&["run", "lease"]).exits(2).says("write builtin:lease");
    project.run(&["run", "builtin:laese"]).exits(2).says("did you mean `lease`?");
    project.run(&["run", "--cluster", "1.34.2"]).exits(2).says("did you mean `1.34.3`?");
    project.run(&["run", "--filter", "no such test"]).exits(4).says("nothing ran");
    project
        .write("taken", "")
        .run(&["run", "--out", "taken"])
        .exits(3)
        .says("cannot write to taken");
    project
        .env("KUBEMATRIX_STOP_TIMEOUT", "5")
        .run(&["run"])
        .exits(2)
        .says("KUBEMATRIX_STOP_TIMEOUT: `5` is not a time-out");
}

#[test]
fn a_folder_may_hold_other_files_but_a_broken_suite_is_not_passed_over() {
    let project = Project::cold();
    project
        .write("s/a.yml", TRIVIAL)
        .write("s/map.yaml", MAP)
        .write("s/values.yaml", "replicas: 1");
    project.write("s/b.json", r#"{"name": "s", "tests": [{"name": "u", "steps": [{"run": "true"}]}]}"#);
    project.run(&["validate", "s"]).exits(0).says("suite s: 2 tests");
    project
        .write("s/c.yaml", "name: s\ntests: [\n")
        .run(&["validate", "s"])
        .exits(2)
        .says("s/c.yaml:");
}

#[test]
fn a_no_break_space_is_named_wherever_it_takes_the_place_of_a_space() {
    let suite = "name: s\ntests:\n  - name: t\n    steps:\n      - request: {path: /version, method: GET}\n";
    let project = Project::cold();
    for (at, _) in suite.match_indices(' ') {
        let line = suite[..at].matches('\n').count() + 1;
        let text = format!("{}\u{a0}{}", &suite[..at], &suite[at + 1..]);
        let output = project.write("s.yaml", text).run(&["validate", "s.yaml"]).exits(2);
        output.says(&format!("line {line} has a no-break space (U+00A0)"));
    }
    project
        .write("s.yaml", suite.replace("name: t", "name: a\u{a0}test"))
        .run(&["validate", "s.yaml"])
        .exits(0);
}

#[test]
fn memory_follows_the_text_of_a_manifest_and_not_its_tree() {
    let object = |items: usize| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, x: [{}]}}\n", "{a},".repeat(items))
    };
    let project = Project::cold();
    project
        .write("one.yaml", object(500_000))
        .write("many.yaml", vec![object(1_000); 500].join("---\n"));
    // As trees, the two take 500 MB. Threads and their arenas count towards the cap too.
    let few_threads = "export RAYON_NUM_THREADS=1 TOKIO_WORKER_THREADS=1 MALLOC_ARENA_MAX=1";
    let script = format!("{few_threads}; ulimit -v 600000; $0 check one.yaml many.yaml --offline --versions 1.99");
    project.run_script(&script).exits(2).says("no source has Kubernetes 1.99");

    project.write(
        "large.yaml",
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: '{}'}}}}", "x,".repeat(3 << 20)),
    );
    Project::new()
        .run(&["check", project.path("large.yaml").to_str().unwrap(), "--versions", NEWEST])
        .exits(1)
        .says("ConfigMap a")
        .says("got 413");
}
