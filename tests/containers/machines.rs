//! Other kinds of machine, imitated in namespaces of our own. That takes root, as the containers do.

use crate::project::{Output, Project, TRIVIAL};

fn in_namespace(project: &Project, kind: &str, script: &str) -> Output {
    let mut unshare = project.command_for("unshare");
    Output::of(
        unshare
            .args([kind, "sh", "-ec", script, env!("CARGO_BIN_EXE_kubematrix")])
            .spawn()
            .unwrap(),
    )
}

#[test]
fn where_loopback_has_one_address_as_on_macos_a_call_to_a_service_is_still_no_verdict() {
    let project = Project::cold();
    project.write(
        "s.yaml",
        "name: s
tests:
  - name: t
    steps:
      - create: {apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {ports: [{port: 443}]}}
      - create:
          apiVersion: admissionregistration.k8s.io/v1
          kind: ValidatingWebhookConfiguration
          metadata: {name: hook}
          webhooks:
            - name: hook.example.com
              clientConfig: {service: {namespace: '${{ namespace }}', name: hook}}
              rules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
              sideEffects: None
              admissionReviewVersions: [v1]
      - run: sleep 2
      - create: {apiVersion: v1, kind: Secret, metadata: {name: a}}
",
    );
    let script = r#"ip link set lo up; ip address del 127.0.0.1/8 dev lo; ip address add 127.0.0.1/32 dev lo
        ip route add 127.0.0.0/8 dev lo; "$0" run s.yaml --versions 1.30.3 --nodes 1"#;
    in_namespace(&project, "--net", script).exits(3).says("no-route-to-services");
    assert_eq!(project.cells()[0].rule.as_deref(), Some("needs-container"));
}

#[test]
fn with_no_glibc_loader_as_on_alpine_the_default_source_is_official() {
    let project = Project::cold().env("KUBEMATRIX_SOURCES", "");
    project.write("s.yaml", TRIVIAL);
    let plan = r#""$0" plan s.yaml --versions 1.30.3 --offline"#;
    in_namespace(&project, "--mount", plan).exits(0);
    // The loader still works, but under another name.
    let hide = "cp /lib64/ld-linux-x86-64.so.2 loader; mkdir lib64; ln -s \"$PWD/loader\" lib64/ld-linux-x86-64.so.2";
    let output = in_namespace(&project, "--mount", &format!("{hide}; mount --bind lib64 /lib64; {plan}"));
    output.exits(3).says("dl.k8s.io");
}
