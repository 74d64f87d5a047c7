//! Healthy inputs, each broken in one place. No mutant may be green.

use std::{fs, io::Write};

use regex::Regex;
use serde_json::{Value, json};

use crate::project::{NEWEST, Project, repeats, repository};

/// The spec of a Pod that is to start now.
const POD: &str = "^(Deployment|StatefulSet|Job)/spec/template/spec$";
const ANY_POD: &str = "^[A-Za-z]+/spec/(jobTemplate/spec/)?template/spec$";

enum Edit {
    Misspell,
    /// As a JSON merge patch.
    Merge(&'static str),
}

/// Each with the places that it fits: a kind, and then a JSON pointer.
const MUTATIONS: [(&str, &str, Edit); 25] = [
    ("secret-in-env", "/secret(Key)?Ref/name$", Edit::Misspell),
    ("config-map-in-env", "/configMap(Key)?Ref/name$", Edit::Misspell),
    ("secret-volume", r"/volumes/\d+/secret/secretName$", Edit::Misspell),
    ("config-map-volume", r"/volumes/\d+/configMap/name$", Edit::Misspell),
    ("key", "/(secret|configMap)KeyRef/key$", Edit::Misspell),
    ("claim", "^(Deployment|StatefulSet)/.*/persistentVolumeClaim/claimName$", Edit::Misspell),
    ("mount", r"/volumeMounts/\d+/name$", Edit::Misspell),
    ("account", "^(Deployment|StatefulSet|DaemonSet|Job)/spec/template/spec/serviceAccountName$", Edit::Misspell),
    ("cron-job-account", "^CronJob/.*/serviceAccountName$", Edit::Misspell),
    ("cron-job-secret", "^CronJob/.*/secret(Key)?Ref/name$", Edit::Misspell),
    ("cron-job-claim", "^CronJob/.*/claimName$", Edit::Misspell),
    ("kind", "^[A-Za-z]+/kind$", Edit::Misspell),
    ("selector", "^(Deployment|StatefulSet|DaemonSet)/spec/selector/matchLabels/[^/]+$", Edit::Misspell),
    ("webhook-service", r"/webhooks/\d+/clientConfig/service/name$", Edit::Misspell),
    ("field", r"/containers/\d+$", Edit::Merge(r#"{"resorces": {}}"#)),
    ("port", r"/containers/\d+/ports/\d+$", Edit::Merge(r#"{"containerPort": 70000}"#)),
    ("image", r"/containers/\d+$", Edit::Merge(r#"{"image": "a:b:c"}"#)),
    ("root", r"/containers/\d+$", Edit::Merge(r#"{"securityContext": {"runAsNonRoot": true, "runAsUser": 0}}"#)),
    ("removed-api", "^(Deployment|StatefulSet|DaemonSet)$", Edit::Merge(r#"{"apiVersion": "apps/v1beta2"}"#)),
    ("priority-class", ANY_POD, Edit::Merge(r#"{"priorityClassName": "absent"}"#)),
    ("runtime-class", ANY_POD, Edit::Merge(r#"{"runtimeClassName": "absent"}"#)),
    ("storage-class", r"/volumeClaimTemplates/\d+/spec$", Edit::Merge(r#"{"storageClassName": "absent"}"#)),
    ("scheduler", POD, Edit::Merge(r#"{"schedulerName": "absent"}"#)),
    ("node", POD, Edit::Merge(r#"{"nodeSelector": {"pool": "absent"}}"#)),
    (
        "upgrade-hook",
        "^Service$",
        Edit::Merge(r#"{"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}, "spec": {"type": "Absent"}}"#),
    ),
];

/// Leaves out what an install does not depend on.
fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let hook = value["metadata"]["annotations"]["helm.sh/hook"].as_str();
    if value["optional"] == true
        || value["spec"]["replicas"] == 0
        || hook.is_some_and(|events| events.starts_with("test"))
    {
        return;
    }
    all.push(at.to_owned());
    for (key, field) in value.as_object().into_iter().flatten() {
        pointers(field, &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), all);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, &format!("{at}/{index}"), all);
    }
}

/// With the place that it has changed. `None` if the mutation fits nowhere.
fn mutant(objects: &[Value], pattern: &str, edit: &Edit, random: &mut fastrand::Rng) -> Option<(Vec<Value>, String)> {
    let pattern = Regex::new(pattern).unwrap();
    let mut places = Vec::new();
    for (index, object) in objects
        .iter()
        .enumerate()
        .filter(|(_, object)| object["kind"] != "CustomResourceDefinition")
    {
        let mut all = Vec::new();
        pointers(object, "", &mut all);
        let kind = object["kind"].as_str()?;
        places.extend(
            all.into_iter()
                .filter(|at| pattern.is_match(&format!("{kind}{at}")))
                .map(|at| (index, at)),
        );
    }
    let (index, at) = random.choice(places)?;
    let mut objects = objects.to_vec();
    let place = format!("{} {} {at}", objects[index]["kind"], objects[index]["metadata"]["name"]);
    let value = objects[index].pointer_mut(&at)?;
    match edit {
        Edit::Misspell => *value = json!(format!("{}x", value.as_str()?)),
        Edit::Merge(patch) => json_patch::merge(value, &serde_json::from_str(patch).unwrap()),
    }
    Some((objects, place))
}

fn write_input(project: &Project, name: &str, objects: &[Value], as_chart: bool) {
    project.write(
        &format!("{name}/all.yaml"),
        objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>(),
    );
    if as_chart {
        project.chart(name, r#"{{ .Files.Get "all.yaml" }}"#);
    }
}

/// Those of the inputs that have no failure. None may have an error.
fn green(project: &Project, inputs: &[&str]) -> Vec<String> {
    let flags = ["check", "--wait", "--helm", "4", "--versions", NEWEST];
    let output = project.run(&[&flags, inputs].concat());
    assert!(matches!(output.code, Some(0 | 1)), "{}{}", output.stderr, output.stdout);
    let failed = project.failed_rows();
    let is_green = |input: &&&str| !failed.iter().any(|row| row.starts_with(&format!("{input}/")));
    inputs.iter().filter(is_green).map(ToString::to_string).collect()
}

fn objects_in(text: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(text).unwrap();
    all.into_iter().filter(Value::is_object).collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn no_mutant_is_green() {
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(repeats("MUTANT_SEED", 1));
    let objects = objects_in(&fs::read_to_string(repository("tests/fixtures/mutants/healthy.yaml")).unwrap());
    let mut inputs = vec!["healthy-manifests", "healthy-chart"];
    inputs
        .iter()
        .for_each(|name| write_input(&project, name, &objects, name.ends_with("chart")));
    for (name, pattern, edit) in &MUTATIONS {
        let (objects, _) = mutant(&objects, pattern, edit, &mut random).expect(name);
        write_input(&project, name, &objects, random.bool() || name.ends_with("hook"));
        inputs.push(name);
    }
    assert_eq!(green(&project, &inputs), inputs[..2]);
}

/// `MUTANT_CHARTS` lists the directories, as PATH does.
#[test]
#[ignore = "needs MUTANT_CHARTS"]
fn no_mutant_of_other_peoples_charts_is_green() {
    let Some(charts) = std::env::var_os("MUTANT_CHARTS") else {
        // The test harness would swallow `eprintln!`.
        return writeln!(std::io::stderr(), "NOT RUN: MUTANT_CHARTS names no charts").unwrap();
    };
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(repeats("MUTANT_SEED", 1));
    let (mut unbroken, mut mutants) = (Vec::new(), Vec::new());
    for (number, chart) in std::env::split_paths(&charts).enumerate() {
        let mut helm = project.command_for(Project::real_tool("helm").to_str().unwrap());
        let rendered = helm
            .args(["template", "release", "--kube-version", NEWEST, "--api-versions", "apiregistration.k8s.io/v1"])
            .arg(&chart)
            .output()
            .unwrap();
        let objects = objects_in(&String::from_utf8(rendered.stdout).unwrap());
        let name = format!("{number}-{}", chart.file_name().unwrap().display());
        let write = |input: &str, objects: &[Value]| {
            write_input(&project, input, objects, true);
            if chart.join("crds").is_dir() {
                std::os::unix::fs::symlink(chart.join("crds"), project.path(input).join("crds")).unwrap();
            }
        };
        write(&name, &objects);
        let mut order = Vec::from_iter(&MUTATIONS);
        random.shuffle(&mut order);
        let fitting = order
            .iter()
            .filter_map(|(how, pattern, edit)| Some((how, mutant(&objects, pattern, edit, &mut random)?)));
        for (how, (objects, place)) in fitting.take(repeats("MUTANTS_EACH", 5).try_into().unwrap()) {
            write(&format!("{name}.{how}"), &objects);
            mutants.push((format!("{name}.{how}"), place));
        }
        unbroken.push(name);
    }
    let names = unbroken.iter().chain(mutants.iter().map(|(name, _)| name));
    let green = green(&project, &Vec::from_iter(names.map(String::as_str)));
    unbroken.retain(|name| !green.contains(name));
    let survivors = Vec::from_iter(mutants.iter().filter(|(name, _)| green.contains(name)));
    println!("{} mutants", mutants.len());
    assert!(survivors.is_empty() && unbroken.is_empty(), "survivors: {survivors:#?}\nnot green unbroken: {unbroken:?}");
}
