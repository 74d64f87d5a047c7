//! What goes wrong before a container starts. The engine and kind here are scripts that only inject the fault.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use crate::project::{Project, TRIVIAL};

/// With nothing on PATH but kind and `docker`, and no engine's socket.
fn project(docker: Option<&str>) -> Project {
    let project = Project::cold();
    for (name, script) in [("kind", Some("echo kind v0.23.0 go1.22 linux/amd64")), ("docker", docker)] {
        if let Some(script) = script {
            let path = project
                .write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"))
                .path("bin")
                .join(name);
            fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        }
    }
    let bin = project.write("s.yaml", TRIVIAL).path("bin");
    project
        .env("PATH", bin.display())
        .env("DOCKER_HOST", "unix:///nonexistent")
        .env("KIND_EXPERIMENTAL_PROVIDER", "")
}

#[test]
fn no_engine_is_an_error_with_a_remedy() {
    let project = project(None);
    for provider in ["k3s", "kind"] {
        let output = project.run(&["run", "s.yaml", "--provider", provider, "--versions", "1.30"]).exits(3);
        output.says("no container engine").says("or use --provider native");
        assert_eq!(project.statuses(), ["error"]);
    }
    project
        .run(&["doctor"])
        .exits(0)
        .says("✓ native")
        .says("✗ kind      (not used by this matrix) no container engine");
    project
        .write("matrix.yaml", "provider: k3s")
        .run(&["doctor"])
        .exits(3)
        .says("install or start Docker or Podman");
}

#[test]
fn a_version_too_old_for_the_hosts_cgroups_is_refused() {
    let project = project(Some("echo 2 28.0.0"));
    project.write("matrix.yaml", "provider: kind\nkind: {image: 'node:v{version}'}");
    let output = project.run(&["run", "s.yaml", "--versions", "1.18.20"]).exits(3);
    output.says("1.18.20 is too old for this host's cgroup v2; use 1.19 or later");
}

#[test]
fn kinds_release_chooses_the_image_and_it_is_pulled_by_digest() {
    let project = project(Some(r#"[ "$1" = info ] && echo 2 28.0.0 && exit; echo "Error: refused $*" >&2; exit 1"#));
    let output = project.run(&["run", "s.yaml", "--provider", "kind", "--versions", "1.30"]).exits(3);
    output
        .says("refused pull docker.io/kindest/node:v1.30.0@sha256:047357ac")
        .says("set `kind.registry`");
    project
        .run(&["run", "s.yaml", "--provider", "kind", "--versions", "1.31"])
        .exits(2)
        .says("no kind image is known");
}

#[test]
fn settings_that_a_provider_cannot_honour_are_refused() {
    let project = project(None);
    let refused =
        |matrix: &str, cause| drop(project.write("matrix.yaml", matrix).run(&["validate"]).exits(2).says(cause));
    refused(
        "clusters:\n- {version: 1.30, provider: kind, controllers: false}",
        "matrix.yaml:2:3: the kind provider cannot",
    );
    refused("provider: existing", "the current context is never assumed");
    refused("clusters: [{provider: k3s}]", "the key `version` is missing");
    project.write("kind.yaml", "nodes: [{extraPortMappings: [{containerPort: 80, listenAddress: 0.0.0.0}]}]");
    refused("provider: kind\nkind: {config: kind.yaml}", "kind.yaml: it would publish a port on 0.0.0.0");
}

#[test]
fn a_docker_context_on_another_machine_is_refused_before_it_is_used() {
    let project =
        project(Some(r#"[ "$1" = context ] && echo ssh://me@build.invalid && exit; : >used"#)).env("DOCKER_HOST", "");
    for provider in ["k3s", "kind"] {
        let output = project.run(&["run", "s.yaml", "--provider", provider, "--versions", "1.30"]).exits(3);
        output.says("Docker's current context is build.invalid");
    }
    assert!(!project.path("used").exists());
}
