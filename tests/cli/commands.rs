//! The helper commands.

use serde_json::Value;

use crate::project::Project;

#[test]
fn what_init_writes_passes_and_is_never_overwritten() {
    let project = Project::new();
    project.run(&["init"]).exits(0);
    project.run(&["run", "--versions", "1.34"]).exits(0);
    assert_eq!(project.statuses(), ["passed", "known-failure"]);

    project
        .write("matrix.yaml", "# mine")
        .run(&["init"])
        .exits(2)
        .says("matrix.yaml: it exists already");
    assert_eq!(project.read("matrix.yaml"), "# mine");
}

#[test]
fn versions_come_from_the_lock_as_they_were_typed() {
    let project = Project::new();
    let listed = |selection| {
        let output = project.run(&["versions", "--offline", "--json", "--versions", selection]).exits(0);
        let lines: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
        lines.iter().map(|line| line["version"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(listed("all").len(), 14);
    assert_eq!(listed("v1.30,1.20.x,1.30.3+k3s1"), ["1.20.3", "1.30.3"]);
    assert_eq!(listed("1.25-1.29"), ["1.25.3", "1.29.4"]);
}

#[test]
fn schemas_describe_the_keys_and_refuse_others() {
    let project = Project::new();
    let schema = |file| serde_json::from_str::<Value>(&project.run(&["schema", file]).exits(0).stdout).unwrap();
    let step = &schema("suite")["definitions"]["StepEntry"];
    assert!(step["properties"]["createOrReplace"]["description"].is_string());
    assert_eq!((&step["additionalProperties"], &step["required"]), (&Value::Bool(false), &Value::Null));
    assert!(schema("matrix")["properties"]["featureGates"].is_object());
}

#[test]
fn completions_know_the_flags() {
    Project::new().run(&["completions", "bash"]).exits(0).says("--versions");
}
