//! Tokens, keys and Secret data stay out of everything under `--out`.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::project::{NEWEST, Project};

const SUITE: &str = r#"name: s
tests:
  - name: a Secret that is sent, and a short value that differs
    steps:
      - create: {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: "${{ env.SENT }}", b: "${{ env.SHORT }}"}}
        expect: {body: {data: {b: other}}}
  - name: a token
    steps:
      - request: {method: POST, path: "/api/v1/namespaces/${{ namespace }}/serviceaccounts/default/token", body: {spec: {}}}
        expect: {status: 200}
  - name: a command's own Secret, which is gone again, and its kubeconfig
    steps:
      - run: |
          kubectl create secret generic a --from-literal=a=$MADE -o yaml
          kubectl delete secret a; echo $MADE; cat "$KUBECONFIG"; cp "$KUBECONFIG" kubeconfig; false
  - name: a controller's log
    steps: [{start: {name: talker, run: 'cat "$KUBECONFIG" "$TMPDIR"/*/*/tls.key; echo $SENT; exit 1', ready: {log: never}}}]
"#;

#[test]
fn no_report_log_or_diff_holds_a_secret() {
    let values = [("SENT", "correct-horse-battery"), ("SHORT", "z9Q"), ("MADE", "made-by-kubectl")];
    let project = values.iter().fold(Project::new(), |project, (name, value)| project.env(name, value));
    let output = project
        .write("s.yaml", SUITE)
        .run(&["run", "s.yaml", "--versions", NEWEST, "--github"])
        .exits(1);
    assert_eq!(project.statuses(), ["failed"; 4]);
    project.write(
        "secret.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: correct-horse-battery}, immutable: true}",
    );
    let diff = project.run(&["diff", "1.17", "1.34", "secret.yaml", "--json"]).exits(1);

    let files = walkdir::WalkDir::new(project.path("results"))
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file());
    let mut published: Vec<_> = files
        .map(|file| (file.path().display().to_string(), std::fs::read_to_string(file.path()).unwrap()))
        .collect();
    published.push(("the output".into(), [output.stdout, output.stderr, diff.stdout].concat()));
    let kubeconfig: serde_json::Value = serde_json::from_str(&project.read("kubeconfig")).unwrap();
    let key = &kubeconfig["users"][0]["user"]["client-key-data"].as_str().unwrap()[100..160];
    let forms = values.iter().flat_map(|(_, value)| [(*value).to_owned(), STANDARD.encode(value)]);
    for secret in forms.chain([key, "eyJhbGci", "PRIVATE KEY-----\nM"].map(String::from)) {
        assert!(
            published.iter().all(|(_, text)| !text.contains(&secret)),
            "{secret} is in {:?}",
            published.iter().find(|(_, text)| text.contains(&secret)).unwrap().0
        );
    }
    assert!(project.read("results/logs/1.34.3/talker.log").contains("[hidden]"));
}
