//! `check --from`: from one release to the next.

use crate::project::{NEWEST, Project};

const CHART: &str = "{apiVersion: v2, name: c, version: 1.0.0}";

fn crd(kind: &str, version: &str, properties: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = format!(
        "{{openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{{properties}}}}}}}}}}}"
    );
    format!(
        "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.example.com}}
spec:
  group: example.com
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions: [{{name: {version}, served: true, storage: true, schema: {schema}}}]
"
    )
}

fn deployment(name: &str, label: &str, image: &str) -> String {
    let template =
        format!("{{metadata: {{labels: {{app: {label}}}}}, spec: {{containers: [{{name: c, image: {image}}}]}}}}");
    let spec = format!("{{selector: {{matchLabels: {{app: {label}}}}}, template: {template}}}");
    format!("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn widget(name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}

#[test]
fn an_upgrade_from_a_commit_finds_what_a_fresh_install_cannot() {
    let project = Project::new();
    let old_widgets = crd("Widget", "v1", "size: {type: integer}, legacy: {type: boolean}");
    let new_widgets = crd("Widget", "v1", "size: {type: integer, maximum: 5}");
    let old =
        [old_widgets.clone(), crd("Gadget", "v1", ""), deployment("fixed", "a", "x"), deployment("rolls", "b", "x")];
    project
        .write("deploy/all.yaml", old.concat() + &widget("migrated", "legacy: true"))
        .write("chart/Chart.yaml", CHART)
        .write("chart/crds/widgets.yaml", old_widgets)
        .write("chart/templates/a.yaml", deployment("same", "a", "x"))
        .write(
            "samples.yaml",
            widget("fine", "size: 1") + &widget("large", "size: 9") + &widget("pruned", "legacy: false"),
        );
    project
        .run_script(
            "git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git tag v1",
        )
        .exits(0);
    let new =
        [new_widgets.clone(), crd("Gadget", "v2", ""), deployment("fixed", "c", "x"), deployment("rolls", "b", "z")];
    project
        .write("deploy/all.yaml", new.concat() + &widget("migrated", "size: 1"))
        .write("chart/crds/widgets.yaml", new_widgets);

    project
        .run(&["check", "deploy", "chart", "--from", "git:v1", "--stored", "samples.yaml", "--versions", NEWEST])
        .exits(1)
        .says("field is immutable")
        .says("status.storedVersions[0]")
        .says("the new schema refuses the stored object: got 422")
        .says("the new schema prunes spec.legacy from the stored object")
        .says("deploy (upgrade)/Deployment rolls on 1.34: its Pods would restart, since spec.template.spec.containers[0].image changes")
        .says("chart (upgrade)/CustomResourceDefinition widgets.example.com on 1.34: it has changed, and helm upgrade leaves")
        .says("chart (upgrade)/Widget pruned on 1.34: once its CRD is applied, the new schema prunes spec.legacy")
        .says("input chart installs on 1.34")
        .says("input chart (upgrade) upgrades on 1.34");
    let failed = ["CustomResourceDefinition gadgets.example.com", "Deployment fixed", "Widget large", "Widget pruned"];
    assert_eq!(project.failed_rows(), failed.map(|row| format!("deploy (upgrade)/{row}")));
    assert_eq!(project.cells().iter().filter(|cell| cell.message().contains("would restart")).count(), 1);
    assert_eq!(
        project.run_script("git status --short deploy chart").stdout,
        " M chart/crds/widgets.yaml\n M deploy/all.yaml\n"
    );
    project.assert_nothing_is_left();

    project
        .run(&["check", "chart", "--from", "git:v0"])
        .exits(2)
        .says("git:v0")
        .says("fetch-depth: 0");
    project
        .run(&["check", "chart", "--from", "deploy"])
        .exits(2)
        .says("deploy: this cannot be upgraded to chart");
}

#[test]
fn a_resource_that_only_a_conversion_webhook_could_read_is_not_exercised() {
    let project = Project::new();
    let old = crd("Widget", "v1", "");
    let second = "{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}";
    let webhook = "{conversionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: a}}}";
    let new = old.replace(
        "versions: [",
        &format!("conversion: {{strategy: Webhook, webhook: {webhook}}}\n  versions: [{second}, "),
    );
    project
        .write("old.yaml", old + &widget("a", ""))
        .write("new.yaml", new + &widget("a", "").replace("/v1", "/v2"))
        .run(&["check", "new.yaml", "--from", "old.yaml", "--versions", NEWEST])
        .exits(0);
    assert_eq!(project.statuses(), ["passed", "skipped", "passed", "skipped"]);
}

#[test]
fn where_the_earlier_release_does_not_install_only_the_fresh_install_has_a_verdict() {
    let project = Project::new();
    let lease = |version| format!("{{apiVersion: coordination.k8s.io/{version}, kind: Lease, metadata: {{name: a}}}}");
    project.write("old.yaml", lease("v1beta1")).write("new.yaml", lease("v1"));
    project.run(&["check", "new.yaml", "--from", "old.yaml", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed", "skipped"]);
    assert!(
        project.cells()[1]
            .message()
            .starts_with("old.yaml does not install on 1.34.3, so there is nothing to upgrade: Lease a")
    );
}
