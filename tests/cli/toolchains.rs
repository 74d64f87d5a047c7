//! People's own kubectl, helm, kubeconfigs and file names.

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::Value;

use crate::project::{NEWEST, Output, Project, TRIVIAL};

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

/// Its `shims/` comes first on PATH, and its HOME is `home/`.
fn with_shims() -> Project {
    let project = Project::new();
    let path = format!("{}:{}", project.path("shims").display(), std::env::var("PATH").unwrap());
    let home = project.path("home");
    project.write("a.yaml", CONFIG_MAP).chart("chart", CONFIG_MAP);
    project
        .env("PATH", path)
        .env("HOME", home.display())
        .env("KUBEMATRIX_CACHE", Project::cache().display())
}

/// `first` is a line that runs before the real tool.
fn shim(project: &Project, tool: &str, first: &str) {
    project.script(&format!("shims/{tool}"), &format!("{first}\nexec '{}' \"$@\"", Project::real_tool(tool).display()));
}

#[test]
fn a_shim_gets_the_users_home_and_working_directory_and_leaves_nothing_there() {
    let project = with_shims();
    project
        .write("home/.installs", "")
        .write(".tool-versions", "")
        .write("k/kustomization.yaml", "resources: [a.yaml]");
    project.write("k/a.yaml", CONFIG_MAP);
    for tool in ["kubectl", "helm"] {
        shim(
            &project,
            tool,
            "test -e ~/.installs && test -e .tool-versions && test -e \"${0%/*}/helm\" || exit 1\necho $1 >>calls",
        );
    }
    project.run(&["check", "a.yaml", "k", "chart", "--versions", NEWEST]).exits(0);
    assert!(["apply", "kustomize", "install"].iter().all(|verb| project.read("calls").contains(verb)));
    assert_eq!(std::fs::read_dir(project.path("home")).unwrap().count(), 1);
}

#[test]
fn a_tool_that_dies_is_an_error_and_no_verdict() {
    let project = with_shims();
    let check = || project.run(&["check", "a.yaml", "chart", "--versions", NEWEST]).exits(3);
    for tool in ["kubectl", "helm"] {
        shim(&project, tool, "case $1 in apply | install) echo 'no version is set' >&2; exit 1; esac");
    }
    check().says("kubectl exited with code 1 before its first request: no version is set");
    assert_eq!(project.statuses(), ["error"; 2]);

    // A shim that waits for its tool reports the tool's signal as an exit code.
    let asks = format!("'{}' get namespaces", Project::real_tool("kubectl").display());
    shim(&project, "kubectl", &format!("test $1 = apply && {asks} && exit 137"));
    shim(&project, "helm", &format!("test $1 = install && {asks} && kill -s KILL $$"));
    check().says("helm was killed by SIGKILL");
    assert_eq!(project.statuses(), ["error"; 2]);

    shim(&project, "helm", "test $1 = template && kill -s SEGV $$");
    check().says("was killed by SIGSEGV");
}

#[test]
fn a_server_whose_own_certificate_is_the_authority_is_accepted_as_by_kubectl() {
    let self_signed = || {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    };
    let (certificate, key) = self_signed();
    let owner = Project::cold();
    let flag = format!("--tls-sni-cert-key={},{}", owner.path("tls.crt").display(), owner.path("tls.key").display());
    owner.write("tls.crt", &certificate).write("tls.key", key);
    let holding = owner
        .write("matrix.yaml", format!("flags: {{apiserver: ['{flag}']}}"))
        .start_waiting(&["--versions", NEWEST]);

    let visitor = Project::without_lock().env("KUBECONFIG", "kubeconfig");
    let mut kubeconfig: Value = serde_json::from_str(&owner.read("kubeconfig")).unwrap();
    for (authority, codes) in [(certificate, [0, 0]), (self_signed().0, [1, 3])] {
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        cluster["certificate-authority-data"] = STANDARD.encode(authority).into();
        cluster["tls-server-name"] = "api.test".into();
        visitor.write("kubeconfig", kubeconfig.to_string()).write("s.yaml", TRIVIAL);
        visitor
            .run_script(&format!("'{}' get --raw /version", Project::real_tool("kubectl").display()))
            .exits(codes[0]);
        visitor.run(&["run", "s.yaml", "--context", "kubematrix"]).exits(codes[1]);
    }
    let key = STANDARD
        .decode(kubeconfig["users"][0]["user"]["client-key-data"].as_str().unwrap())
        .unwrap();
    assert!(key.starts_with(b"-----BEGIN EC PRIVATE KEY-----"), "fabric8 reads no other form");
    owner.write("go", "");
    Output::of(holding).exits(0);
}

#[test]
fn a_path_may_have_commas_and_quotes() {
    let project = Project::new();
    let temporary = project.path("t,\"mp");
    let project = project.env("TMPDIR", temporary.display());
    project
        .write("t,\"mp/.keep", "")
        .write("a,\"b\".yaml", "name: mine")
        .write("a.yaml", CONFIG_MAP);
    project.chart("chart", &CONFIG_MAP.replace("{name: a}", "\n  name: {{ .Values.name }}"));
    project
        .run(&["check", "chart", "a.yaml", "-f", "a,\"b\".yaml", "--versions", NEWEST])
        .exits(0)
        .says("ConfigMap mine");
}

#[test]
fn a_misspelt_chart_file_and_an_invalid_namespace_are_bad_input() {
    let project = Project::new();
    project
        .write("a.yaml", CONFIG_MAP)
        .write("c/values.yaml", "a: 1")
        .write("c/templates/t.yaml", "{{ end }}");
    project.write("c/chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0\n");
    let check = |words: &[&str]| project.run(&[&["check", "--versions", NEWEST], words].concat()).exits(2);
    check(&["c"]).says("c/chart.yaml: helm finds a chart only by a file named exactly Chart.yaml");
    for name in ["My_App", "a.b", "a-", "", &"a".repeat(64)] {
        check(&["a.yaml", "--namespace", name]).says("cannot name a namespace");
    }
    project.write("matrix.yaml", "checks:\n  - {path: a.yaml, namespace: My_App}");
    check(&[]).says("matrix.yaml:2:").says("`My_App` cannot name a namespace");
}
