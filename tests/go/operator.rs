//! `examples/go-operator`, as its owner would run it.

use std::fs;

use crate::{BOTH, NEW, OLD, edit, installed, project::Project, verdicts};

fn example() -> Project {
    installed("go");
    let project = Project::new();
    project.copy("examples/go-operator", "");
    project
}

#[test]
fn it_passes_with_its_least_roles_and_fails_with_one_rule_fewer() {
    let project = example();
    project.run(&["run", "--deny", "deprecated,forbidden"]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 14]);
    let roles = project
        .run(&["rbac", "results"])
        .exits(0)
        .says("# - delete, get, update deployments (apps)")
        .stdout;

    // In place of its own, which then bind nobody.
    project.write("least.yaml", &roles);
    edit(&project, "config/rbac/kustomization.yaml", ", role.yaml, role_binding.yaml, leader_election.yaml", "");
    edit(&project, "matrix.yaml", "  - start:", "  - install: least.yaml\n  - start:");
    project.run(&["run", "--deny", "forbidden"]).exits(0);

    let rule = "- apiGroups:\n  - apps\n  resources:\n  - deployments\n  verbs:\n  - create\n";
    edit(&project, "least.yaml", rule, rule.trim_end_matches("  - create\n"));
    let denied = project.run(&["run", "--versions", NEW, "--filter", "/deploy$"]).exits(1);
    denied.says("denied    manager (as website-system/website-manager) may not create apps/v1 deployments");
}

#[test]
fn a_manager_that_rewrites_its_status_for_ever_does_not_settle() {
    let project = example();
    edit(
        &project,
        "internal/controller/website_controller.go",
        "ReadyReplicas = deployment.Status.ReadyReplicas",
        "ReadyReplicas += 100",
    );
    let output = project
        .run(&["run", "test/lifecycle.yaml", "--versions", NEW, "--filter", "undone"])
        .exits(1);
    output.says("it keeps writing websites/shop, and changing status.readyReplicas");
}

#[test]
fn a_manager_that_expects_a_pod_is_told_so_and_runs_with_in_cluster() {
    let project = example();
    let plain = r#"serviceAccount: website-system/website-manager
      ports: [webhook]
      webhookPort: webhook"#;
    edit(&project, "matrix.yaml", "deployment: website-system/website-manager", plain);
    let flags = r#"manager", --leader-elect, --health-probe-bind-address=0, "--webhook-port=${{ ports.webhook }}"]"#;
    edit(&project, "matrix.yaml", "manager\"]", flags);
    let run = || project.run(&["run", "test/lifecycle.yaml", "--versions", NEW, "--filter", "undone"]);
    run().exits(1).says("it expects to be in a Pod");
    edit(&project, "matrix.yaml", "      ports:", "      inCluster: true\n      ports:");
    run().exits(0);
    project.run(&["rbac", "results"]).exits(0).says("kind: Role\n").says("- leases");
}

#[test]
fn what_init_writes_runs_its_envtest_suites_and_a_failing_spec_fails_only_its_row() {
    let project = example();
    fs::remove_file(project.path("matrix.yaml")).unwrap();
    fs::remove_dir_all(project.path("test")).unwrap();
    let helper =
        "package indirect\nimport \"sigs.k8s.io/controller-runtime/pkg/envtest\"\nvar Own envtest.Environment\n";
    project
        .write("indirect/own.go", helper)
        .write("indirect/own_test.go", "package indirect\n");
    project.run(&["init"]).exits(0).says("found envtest in ./indirect");
    edit(&project, "internal/webhook/v1/website_webhook_test.go", "needs a tag", "needs a digest");
    project.run(&["run", "--versions", BOTH]).exits(1).says("needs a digest");
    for version in [OLD, NEW] {
        let mut rows = verdicts(&project, version);
        rows.sort();
        let expected = [
            "Controller A Website gets a Deployment, and reports how much of it is ready: passed",
            "Controller A Website leaves the directory before it goes: passed",
            "Webhooks A Website gets one replica, which v1alpha1 calls its size: passed",
            "Webhooks A Website is refused with no tag: failed",
            "it starts, and settles: passed",
            "website is accepted, and settles: passed",
        ];
        assert_eq!(rows.into_iter().filter(|row| !row.starts_with("the command")).collect::<Vec<_>>(), expected);
        let has_log = |name: &str| project.path(&format!("results/logs/{version}/{name}.log")).exists();
        assert_eq!([has_log("manager"), has_log("manager-2")], [true, false], "an envtest command started the manager");
    }
}

/// With no matrix file, and with kubebuilder's Makefile's way of naming envtest's programs.
#[test]
fn gotestsum_and_ginkgo_run_unchanged_on_each_columns_own_version() {
    let project = example();
    installed("gotestsum");
    fs::remove_file(project.path("matrix.yaml")).unwrap();
    let exec = |command: &str| {
        let script = format!("KUBEBUILDER_ASSETS=/nowhere {command}");
        project
            .run(&["exec", "--versions", BOTH, "--junit", "report.xml", "--", "sh", "-c", &script])
            .exits(0)
    };
    exec("gotestsum --junitfile \"$KUBEMATRIX_OUT/report.xml\" -- -short ./...");
    let skipped = project.cells().into_iter().find(|cell| cell.status == "skipped").unwrap();
    assert!(skipped.message().ends_with("it tries a million sizes"), "{skipped:?}");
    assert_eq!(verdicts(&project, OLD).iter().filter(|row| row.ends_with("passed")).count(), 2);
    // Through the audit logs of envtest's own servers.
    assert!(
        project
            .read("results/compatibility.md")
            .contains("| apps/v1 deployments/status | ✓ | ✓ | update |")
    );

    exec(
        "go run github.com/onsi/ginkgo/v2/ginkgo -r --junit-report=report.xml --output-dir=\"$KUBEMATRIX_OUT\" internal",
    );
    assert_eq!(project.statuses(), ["passed"; 8]);
}

#[test]
fn envtest_starts_with_no_network_and_a_server_that_does_not_start_is_no_verdict() {
    let project = example();
    fs::remove_file(project.path("matrix.yaml")).unwrap();
    let exec = |script: &str| {
        let script = format!("{script} go test ./internal/controller -ginkgo.junit-report=\"$KUBEMATRIX_OUT/r.xml\"");
        let isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", &script];
        project.run(&[&["exec", "--versions", NEW, "--junit", "r.xml", "--"], &isolated[..]].concat())
    };
    exec("ip link set lo up &&").exits(0);
    exec("ip link set lo up && KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=1ms")
        .exits(3)
        .says("envtest could not start");
}
