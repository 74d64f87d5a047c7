//! A first suite for an operator: a test for each of the project's samples.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::{
    bundle::{Bundle, objects_in},
    manager::Manager,
};
use crate::{model::Object, starter::scalar};

const MOST_SAMPLES: usize = 10;
/// Tests' own files may be invalid on purpose, or rely on earlier steps.
const TEST_DIRS: [&str; 5] = ["test", "tests", "e2e", "integration", "conformance"];
const HEAD: &str = "name: operator\n# The manager runs beside these. Add an `assert` for what it should make of each object.\ntests:\n";

pub(super) fn suite(
    root: &Path,
    files: &[PathBuf],
    bundle: &Bundle,
    managers: &[Manager],
    warnings: &mut Vec<String>,
) -> String {
    let settles = managers
        .iter()
        .map(|manager| format!("      - settles: {}\n", scalar(&manager.name)))
        .join("");
    let mut tests = format!("{HEAD}  - name: it starts, and settles\n    steps:\n{settles}");
    let samples = samples(root, files, bundle);
    if samples.is_empty() {
        warnings
            .push("no sample was found, so the suite tests only that the manager starts; add tests to it".to_owned());
    } else if samples.len() > MOST_SAMPLES {
        warnings.push(format!("only the first {MOST_SAMPLES} of {} samples have a test", samples.len()));
    }
    let stems = samples.iter().counts_by(|(path, _)| path.file_stem());
    for (path, objects) in samples.iter().take(MOST_SAMPLES) {
        let name = path
            .file_stem()
            .filter(|stem| stems.get(&Some(stem)) == Some(&1))
            .unwrap_or(path.as_os_str());
        match steps(path, objects, bundle) {
            Ok(steps) => {
                tests += &format!(
                    "  - name: {}\n    steps:\n{steps}{settles}",
                    json!(format!("{} is accepted, and settles", name.display()))
                )
            }
            Err(cause) => warnings.push(format!("{} has no test, since {cause}", path.display())),
        }
    }
    tests
}

/// The files that have one of the operator's kinds: those in config/samples, if any is there.
fn samples(root: &Path, files: &[PathBuf], bundle: &Bundle) -> Vec<(PathBuf, Vec<Object>)> {
    let is_own = |object: &Object| bundle.objects.iter().any(|crd| crd.defines_kind_of(object));
    let is_candidate = |path: &&Path| !path.iter().any(|part| TEST_DIRS.iter().any(|dir| part == *dir));
    let paths = files.iter().filter_map(|file| file.strip_prefix(root).ok()).filter(is_candidate);
    let all = paths.map(|path| (path.to_owned(), objects_in(&root.join(path))));
    let is_sample = |objects: &[Object]| {
        objects.iter().any(is_own) && !objects.iter().any(|object| object.is_crd() || bundle.objects.contains(object))
    };
    let (scaffolded, others): (Vec<_>, Vec<_>) = all
        .filter(|(_, objects)| is_sample(objects))
        .partition(|(path, _)| path.starts_with("config/samples"));
    if scaffolded.is_empty() { others } else { scaffolded }
}

/// The steps that create the sample, or why none can.
fn steps(path: &Path, objects: &[Object], bundle: &Bundle) -> Result<String, String> {
    let is_served = |object: &Object| {
        let mut crds = bundle.objects.iter().filter(|crd| crd.defines_kind_of(object));
        let version = object.api_version().rsplit('/').next().unwrap_or_default();
        crds.any(|crd| {
            let versions = crd.value()["spec"]["versions"].as_array();
            versions.is_none_or(|all| all.iter().any(|one| one["name"] == version && one["served"] == true))
        })
    };
    if let Some(object) = objects.iter().find(|object| object.is_custom() && !is_served(object)) {
        return Err(format!("nothing that is installed serves {} {}", object.api_version(), object.kind()));
    }
    let is_created = |name: &str| {
        bundle.creates_namespace(name)
            || objects.iter().any(|object| object.kind() == "Namespace" && object.name() == Some(name))
    };
    let namespaces = objects.iter().filter_map(Object::namespace).unique().filter(|name| !is_created(name));
    let mut creates = namespaces
        .map(|name| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}", scalar(name)))
        .collect_vec();
    creates.push(match objects {
        // A server refuses the scaffolded sample, whose `spec` is null.
        [only] if only.value().get("spec").is_some_and(|spec| spec.is_null()) => {
            let (api_version, kind) = (scalar(only.api_version()), scalar(only.kind()));
            format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: sample}}, spec: {{}}}}")
        }
        _ => format!("{{file: {}}}", scalar(&format!("../{}", path.display()))),
    });
    Ok(creates.iter().map(|object| format!("      - createOrReplace: {object}\n")).join(""))
}
