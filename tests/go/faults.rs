//! `--faults` on the controllers of `tests/fixtures/faults`, each of which has a bug for each kind of fault.

use std::process::Command;

use crate::{NEW, OLD, edit, installed, project::Project};

/// Each kind, with a fault that shows its bug and what that must say.
const BUGS: [(&str, &str); 6] = [
    ("crash:create:configmaps:3", "killed after its create of configmaps/store; ConfigMap/receipt is missing"),
    ("conflict:update:configmaps:2", "its update of configmaps/order got a 409; assert"),
    ("lost:create:configmaps:4", "was lost; there are 2 of ConfigMap/receipt-*, and 1 after a clean run"),
    ("throttle:create:configmaps:3", "its create of configmaps/store got a 429"),
    ("expire:delete:configmaps:1", "its watches missed the delete of configmaps/order, and ended with a 410; absent"),
    ("stale:delete:configmaps:1", "it deleted configmaps/"),
];

fn python() -> Project {
    installed("python3");
    let project = Project::new();
    project
        .copy("tests/fixtures/faults", "")
        .write("matrix.yaml", project.read("python.yaml"));
    project
}

fn go() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/faults", "").write("matrix.yaml", project.read("go.yaml"));
    let mut build = Command::new(installed("go"));
    build
        .args(["-C", "examples/go-operator", "build", "-o"])
        .args([project.path("controller"), project.path("main.go")]);
    assert!(build.status().unwrap().success());
    project
}

fn finds_each_bug(project: &Project, version: &str) {
    edit(project, "orders.yaml", "12s", "6s");
    let matrix = project.read("matrix.yaml");
    for (fault, story) in BUGS {
        let kind = fault.split(':').next().unwrap();
        project.write("matrix.yaml", matrix.replace("BUG: none", &format!("BUG: {kind}")));
        project.run(&["run", "--versions", version, &format!("--faults={kind}")]).exits(1);
        let cells = project.cells();
        assert_eq!(cells[0].status, "passed");
        let cell = cells.iter().find(|cell| cell.test == format!("again: {fault}")).unwrap();
        assert!(cell.status == "failed" && cell.message().contains(story), "{cell:?}");
    }
}

#[test]
fn each_kind_of_fault_finds_its_bug_in_go() {
    finds_each_bug(&go(), NEW);
}

#[test]
fn each_kind_of_fault_finds_its_bug_in_python() {
    finds_each_bug(&python(), OLD);
}

#[test]
fn sound_controllers_survive_every_fault() {
    for (project, version) in [(go(), OLD), (python(), NEW)] {
        project.run(&["run", "--versions", version, "--faults"]).exits(0);
        assert_eq!(project.statuses(), ["passed"; 38]);
    }
}

#[test]
fn a_client_with_protobuf_survives_one_fault_of_each_kind_and_a_stale_cache_shows_its_bug() {
    let project = go();
    let faults = BUGS.map(|(fault, _)| format!("--fault={fault}"));
    let faults = faults.each_ref().map(String::as_str);
    project.run(&[&["run", "--versions", NEW], &faults[..]].concat()).exits(0);
    assert_eq!(project.statuses(), ["passed"; 7]);
    edit(&project, "matrix.yaml", "BUG: none", "BUG: stale");
    project.run(&["run", "--versions", NEW, faults[5]]).exits(1).says(BUGS[5].1);
}

#[test]
fn the_example_operator_survives_crashes_in_a_chainsaw_test_with_its_webhooks_and_its_lease() {
    let project = Project::new();
    project.copy("examples/go-operator", "");
    project
        .run(&["run", "--versions", NEW, "--filter", "/deploy$", "--faults=crash", "--fault-budget=2"])
        .exits(0);
    assert_eq!(project.statuses(), ["passed", "passed", "passed", "skipped"]);
}

#[test]
fn throttle_waits_for_its_object_where_a_body_in_yaml_hides_the_name() {
    let project = python();
    edit(&project, "controller.py", "application/json", "application/yaml");
    edit(&project, "controller.py", "json.dumps(body).encode()", r#"b"---\n" + json.dumps(body).encode()"#);
    edit(&project, "matrix.yaml", "BUG: none", "BUG: throttle");
    project
        .run(&["run", "--versions", NEW, "--fault=throttle:create:configmaps:4"])
        .exits(1)
        .says("its create of configmaps/receipt got a 429");
}

#[test]
fn the_proxy_passes_an_upgraded_connection() {
    let project = python();
    let watch = r#"
connection = TLS.wrap_socket(__import__("socket").create_connection(("127.0.0.1", os.environ["KUBERNETES_SERVICE_PORT"])), server_hostname="127.0.0.1")
headers = {**HEADERS, "Host": "a", "Origin": "http://a", "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "a" * 22 + "=="}
lines = ["GET /api/v1/namespaces?watch=true HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
connection.sendall("\r\n".join(lines).encode())
answer = connection.makefile("rb")
assert b" 101 " in answer.readline() and any(b"ADDED" in line for line in answer)
while True:"#;
    edit(&project, "controller.py", "\nwhile True:", watch);
    project.run(&["run", "--versions", NEW, "--fault=lost:create:configmaps"]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 2]);
}
