//! `check` against the tools that it speaks for: real kubectl, helm 3 and helm 4, run directly on the same inputs.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/project.rs"]
mod project;

use std::collections::BTreeMap;

use project::Project;

const OLD: &str = "1.21.2";
const NEW: &str = "1.34.3";

/// An input of `tests/fixtures/check`.
struct Case {
    name: &'static str,
    /// Its entry of `checks`, if it needs more than its path.
    entry: &'static str,
    /// What a user would run, if not the plain `kubectl apply` or `helm install`. `$n` is a new namespace.
    script: &'static str,
    /// What the report of the new version must say.
    says: &'static str,
}

const fn case(name: &'static str, says: &'static str) -> Case {
    Case { name, entry: "", script: "", says }
}

const MANIFESTS: [Case; 14] = [
    case("misspelt", "resorces"),
    case("misspelt-false", "allowPrivilegeEscalaton"),
    case("dup-keys", "duplicate key `app`; the last one wins"),
    case("existing-objects", ""),
    case("generate-name", ""),
    case("placeholder-ca", "InvalidCABundle"),
    case("stray-yaml", "it cannot be used: stray-yaml/values.yaml"),
    case("pod-no-sa", "its Pods do not start: pods \"web\" is forbidden"),
    case("pod-psa", "violates PodSecurity"),
    case("pod-no-cm", "its Pods do not start: CreateContainerConfigError"),
    Case { entry: "path: pod-no-sa, wait: true", script: "rolls_out pod-no-sa $n", ..case("wait-no-sa", "nobody") },
    Case {
        entry: "path: pod-psa, wait: true",
        script: "rolls_out pod-psa locked",
        ..case("wait-psa", "violates PodSecurity")
    },
    Case { entry: "path: pod-no-cm, wait: true", script: "rolls_out pod-no-cm $n", ..case("wait-no-cm", "absent") },
    Case {
        entry: "path: setup-ignored/cr.yaml, with: setup-ignored/crd.yaml",
        script: "kubectl apply -f setup-ignored/crd.yaml && kubectl wait --for condition=established crd/widgets.example.test \
                 && kubectl apply -n $n -f setup-ignored/cr.yaml",
        ..case("with-its-crd", "")
    },
];

const CHARTS: [Case; 10] = [
    case("chart-branches-on-api", ""),
    case("chart-crd-and-cr-in-templates", "its CRD must be in crds/"),
    case("chart-dup-label", "duplicate key `app`"),
    case("chart-hook-order", "error looking up service account"),
    case("chart-library", "a library chart cannot be installed"),
    case("chart-lookup", ""),
    case("chart-misspelt", "resorces"),
    case("chart-upgrade-hook", "hook would fail"),
    Case {
        entry: "path: chart-upgrade-hook, from: chart-upgrade-hook",
        script: "upgrades chart-upgrade-hook chart-upgrade-hook",
        ..case("chart-upgraded-to-itself", "policy/v1beta1 PodDisruptionBudget is not served")
    },
    Case {
        entry: "path: chart-selector-changes/v2, from: chart-selector-changes/v1",
        script: "upgrades chart-selector-changes/v1 chart-selector-changes/v2",
        ..case("chart-selector-changes", "field is immutable")
    },
];

const FUNCTIONS: &str = "
rolls_out() { kubectl apply -f $1 -n $2 && kubectl rollout status deployment/web -n $2 --timeout 10s; }
upgrades() { helm install release ./$1 -n $n && helm upgrade release ./$2 -n $n; }
";

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/check", "");
    project
}

fn input_of(cell: &project::Cell) -> &str {
    cell.suite.trim_end_matches(" (upgrade)")
}

/// Each as `INPUT on VERSION: TOOL'S VERDICT, OURS`.
fn differences(cases: &[Case], settings: &str, exit_code: i32) -> Vec<String> {
    let project = project();
    let mut checks = String::new();
    let mut script = FUNCTIONS.to_owned();
    for Case { name, entry, script: own, .. } in cases {
        checks += &if entry.is_empty() { format!("  - {name}\n") } else { format!("  - {{name: {name}, {entry}}}\n") };
        let plain = match *name {
            "pod-psa" => format!("kubectl apply -f {name}"),
            _ if name.starts_with("chart-") => format!("helm install release ./{name} -n $n"),
            _ => format!("kubectl apply -n $n -f {name}"),
        };
        let own = if own.is_empty() { &plain } else { *own };
        script += &format!(
            "n={name}; kubectl create namespace $n; until kubectl get sa default -n $n; do sleep 0.1; done
             if {own}; then verdict=passed; else verdict=failed; fi; echo \"{name} $KUBEMATRIX_VERSION $verdict\" >>verdicts\n"
        );
    }
    project
        .write("real.sh", script)
        .write("matrix.yaml", format!("versions: [{OLD}, {NEW}]\n{settings}\nchecks:\n{checks}"));
    // A reset takes a third of the time of a boot. `tests/cli/` has `check` on new clusters.
    project.run(&["up", "--nodes", "3"]).exits(0);
    project.run(&["exec", "--nodes", "3", "--out", "real", "--", "sh", "real.sh"]).exits(0);
    project.run(&["check"]).exits(exit_code);
    project.run(&["down"]).exits(0);

    let cells = project.cells();
    for Case { name, says, .. } in cases {
        let own = cells.iter().filter(|cell| input_of(cell) == *name && cell.version == NEW);
        let said: String = own.map(|cell| format!("{} {}\n", cell.message(), cell.warnings.join(" "))).collect();
        assert!(said.contains(says), "{name} does not say `{says}`:\n{said}");
    }
    let mut ours: BTreeMap<(&str, &str), &str> = BTreeMap::new();
    for cell in &cells {
        let verdict = ours.entry((input_of(cell), &cell.version)).or_insert("passed");
        if cell.status != "passed" && *verdict != "failed" {
            *verdict = &cell.status;
        }
    }
    let verdicts = project.read("verdicts");
    assert_eq!((verdicts.lines().count(), ours.len()), (2 * cases.len(), 2 * cases.len()));
    let difference = |line: &str| {
        let [name, version, real] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        (ours[&(name, version)] != real).then(|| format!("{name} on {version}: {real}, {}", ours[&(name, version)]))
    };
    let mut all: Vec<String> = verdicts.lines().filter_map(difference).collect();
    all.sort();
    all
}

#[test]
fn manifests_get_kubectls_verdict() {
    let intended = [
        // `kubectl apply` refuses it, and `kubectl create` takes it.
        "generate-name on 1.21.2: failed, passed",
        "generate-name on 1.34.3: failed, passed",
        // kubectl does not look whether a CRD gets served.
        "placeholder-ca on 1.34.3: passed, failed",
        // Nor whether the server admits a workload's Pods.
        "pod-no-sa on 1.21.2: passed, failed",
        "pod-no-sa on 1.34.3: passed, failed",
        "pod-psa on 1.34.3: passed, failed",
        // A file that is no manifest says nothing about a version. The exit code is 2.
        "stray-yaml on 1.21.2: failed, skipped",
        "stray-yaml on 1.34.3: failed, skipped",
    ];
    assert_eq!(differences(&MANIFESTS, "", 2), intended);
}

#[test]
fn charts_get_the_verdict_of_each_helm() {
    let intended = [
        // It is not meant to be installed.
        "chart-library on 1.21.2: failed, skipped",
        "chart-library on 1.34.3: failed, skipped",
        // It installs, and could never be upgraded.
        "chart-upgrade-hook on 1.34.3: passed, failed",
    ];
    for helm in ["helm: 3", "helm: 4"] {
        assert_eq!(differences(&CHARTS, helm, 1), intended, "{helm}");
    }
}

#[test]
fn a_release_that_names_a_removed_api_cannot_be_upgraded_by_either_helm() {
    let project = project();
    project.write(
        "s.yaml",
        "name: real
tests:
  - name: helm
    steps:
      - run: helm install release ./chart-branches-on-api
      - upgrade: cluster
      - {run: helm upgrade release ./chart-branches-on-api, expect: {status: 1}}
",
    );
    for helm in [3, 4] {
        project.write("matrix.yaml", format!("{{upgrades: ['1.24:1.25'], helm: {helm}}}"));
        project.run(&["run", "s.yaml"]).exits(0);
        project
            .run(&["check", "chart-branches-on-api"])
            .exits(1)
            .says("has it stored as policy/v1beta1");
        assert_eq!(project.failed_rows(), ["chart-branches-on-api/PodDisruptionBudget p"]);
    }
}
