//! `check` on single inputs: Pods, hooks, and what only a running container would do. `tests/tools/` compares it with the
//! real tools.

use crate::project::{Cell, NEWEST, OLDEST, Project};

fn project() -> Project {
    let project = Project::new();
    project.copy("tests/fixtures/install", "");
    project
}

fn workloads(project: &Project) -> Vec<Cell> {
    let kinds = ["Deployment ", "StatefulSet ", "DaemonSet ", "Job "];
    project
        .cells()
        .into_iter()
        .filter(|cell| kinds.iter().any(|kind| cell.test.starts_with(kind)))
        .collect()
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn refused_pods_fail_and_others_that_cannot_start_warn_and_fail_the_wait() {
    let project = project();
    project
        .run(&["check", "workloads.yaml", "--versions", "1.17,1.34"])
        .exits(1)
        .says(r#"serviceaccount "nobody" not found"#)
        .says("Unschedulable: 0/3 nodes are available")
        .says(r#"storageclasses.storage.k8s.io "gp2" not found"#)
        .says(r#"CreateContainerConfigError: secret "misspelt" not found"#)
        .says(r#"configmap "absent" not found"#)
        .says("not exercised: the Secret generated is left to Job starts-generator");
    assert_eq!(workloads(&project).len(), 26);
    for cell in workloads(&project) {
        let seen = (cell.status == "failed", cell.warnings.len(), cell.message().contains("not exercised"));
        let is = |word| cell.test.contains(word);
        assert_eq!(seen, (is("refused"), is("blocked").into(), is("unknown")), "{cell:?}");
    }

    // A wait that ran to its time-out would say so.
    project.run(&["check", "workloads.yaml", "--versions", NEWEST, "--wait"]).exits(1);
    assert_eq!(workloads(&project).len(), 13);
    for cell in workloads(&project) {
        assert_eq!(cell.status == "failed", cell.test.contains("blocked") || cell.test.contains("refused"), "{cell:?}");
        assert_eq!(cell.status == "skipped", cell.test.contains("unknown-provisioner"), "{cell:?}");
        assert_eq!(cell.status == "failed", cell.message().starts_with("its Pods do not start: "), "{cell:?}");
    }
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn a_charts_webhook_api_service_and_generated_secret_fail_nothing() {
    let project = project();
    for (helm, version) in [("3", OLDEST), ("4", NEWEST)] {
        // For an old server, helm itself refuses this object if the new CRD's schema is published in time.
        let has_partial = version == NEWEST;
        if has_partial {
            let partial = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: partial}, spec: {}}";
            project.write("operator/templates/partial.yaml", partial);
        }
        project
            .run(&["check", "operator", "--wait", "--helm", helm, "--versions", version])
            .exits(0);
        assert!(project.read("results/results.json").contains(&format!(r#""helm": "{helm}."#)));
        assert_eq!(project.statuses().iter().filter(|status| *status == "passed").count(), 14);
        assert_eq!(project.cells().len(), 14 + usize::from(has_partial));
        let remarks = project
            .cells()
            .into_iter()
            .filter(|cell| cell.message.is_some() || !cell.warnings.is_empty());
        let mut remarks: Vec<_> =
            remarks.map(|cell| format!("{} {}: {}", cell.test, cell.status, cell.message())).collect();
        remarks.sort();
        let expected = [
            "APIService v1.metrics.example.com passed: created, but its API server was not exercised",
            "Deployment operator passed: not exercised: the Secret tls is left to Job create-certificate",
            "Job verify passed: not exercised: the Secret tls is left to Job create-certificate",
            "MutatingWebhookConfiguration operator passed: created, but its webhooks were not exercised",
            "Pod smoke passed: a test hook: checked as a dry run only",
            "Widget partial skipped: not exercised: it lacks a field that the webhook defaults.example.com may fill in",
        ];
        assert_eq!(remarks.len(), expected.len() - usize::from(!has_partial), "{remarks:#?}");
        assert!(remarks.iter().zip(expected).all(|(remark, start)| remark.starts_with(start)), "{remarks:#?}");
    }
}

#[test]
fn a_hook_that_needs_the_charts_own_secret_too_early_ends_the_install() {
    let project = project();
    let hook = "{helm.sh/hook: pre-install, helm.sh/hook-weight: '1'}";
    let pod = "{restartPolicy: Never, containers: [{name: c, image: x, envFrom: [{secretRef: {name: db}}]}]}";
    let objects = [
        "{apiVersion: v1, kind: Secret, metadata: {name: db}}".to_owned(),
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: migrate, annotations: {hook} }}, spec: {pod} }}"),
    ];
    project
        .write("operator/templates/more.yaml", objects.join("\n---\n"))
        .run(&["check", "operator", "--versions", NEWEST])
        .exits(1)
        .says(r#"helm would wait for it in vain: its Pods do not start: CreateContainerConfigError: secret "db" not"#);
    assert_eq!(project.failed_rows(), ["operator/Pod migrate"]);
}

#[test]
fn what_is_too_large_for_a_tool_is_told_from_what_is_too_large_for_the_server() {
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut map = |name: &str, bytes: usize| {
        let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect();
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: x{text}}}}}")
    };
    project
        .write("large.yaml", map("large", 300 << 10))
        .write("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("chart/templates/a.yaml", map("a", 600 << 10));
    project
        .run(&["check", "large.yaml", "chart", "--versions", NEWEST])
        .exits(1)
        .says("it needs `--server-side` or `kubectl create`")
        .says(r#"helm install fails: create: failed to create: Secret "sh.helm.release.v1.release.v1" is invalid"#);
    assert_eq!(project.failed_rows(), ["chart/it installs"]);
}

#[test]
#[ignore = "slow: pass --ignored, as .ci/run does"]
fn an_old_kubectl_refuses_unknown_fields_in_a_custom_resource_but_not_newer_ones_in_its_crd() {
    let project = project();
    let rule = "type: object, x-kubernetes-validations: [{rule: 'true'}], required";
    let crd = project.read("operator/crds/widgets.yaml").replace("type: object, required", rule);
    let widget = |name, more| {
        format!(
            "---\n{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{size: 1{more}}}}}\n"
        )
    };
    project.write("all.yaml", crd + &widget("right", "") + &widget("wrong", ", large: false"));
    project
        .run(&["check", "all.yaml", "--versions", "1.21,1.34"])
        .exits(1)
        .says("widgets.example.com on 1.21: this version's kubectl needs `--validate=false`");
    assert_eq!(project.failed_rows(), ["all.yaml/Widget wrong"; 2]);
    for cell in project.cells().iter().filter(|cell| cell.status == "failed") {
        let is_by_kubectl = cell.message().starts_with("kubectl refuses it: ");
        assert!(cell.message().contains("large") && is_by_kubectl == cell.version.starts_with("1.21"), "{cell:?}");
    }
}

#[test]
fn the_install_step_takes_a_chart_and_a_kustomization_and_commands_have_helm() {
    let project = project();
    project
        .write(
            "overlay/kustomization.yaml",
            "{namePrefix: my-, configMapGenerator: [{name: a, options: {disableNameSuffixHash: true}}]}",
        )
        .write(
            "s.yaml",
            "name: s
setup:
  - install: {path: operator, namespace: system}
  - install: overlay
tests:
  - {name: release, steps: [{run: 'helm status operator --namespace system | grep STATUS..deployed'}]}
  - {name: overlay, steps: [{get: {apiVersion: v1, kind: ConfigMap, metadata: {name: my-a, namespace: default}}}]}
  - name: its webhook is in force
    steps:
      - create: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}
        query: {dryRun: All}
        retry: true
        expect: {status: 500, message: failed calling webhook}
",
        );
    project.run(&["run", "s.yaml", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 3]);
}
