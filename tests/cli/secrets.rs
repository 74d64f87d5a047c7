//! Tokens, keys and Secret data stay out of everything under `--out`.

use base64::{Engine, engine::general_purpose::STANDARD};

use nix::sys::signal::Signal;

use crate::project::{NEWEST, OLDEST, Output, Project, eventually, signal};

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

/// Searches every byte, and every file's name.
#[track_caller]
fn assert_nothing_planted(project: &Project, out: &str) {
    // The last three are parts of base64, at each alignment.
    let traces = ["PLANT", "P\0L\0A\0N\0T", "504c414e54", "UExBTl", "BMQU5U", "QTEFOV"];
    for entry in walkdir::WalkDir::new(project.path(out)) {
        let path = entry.unwrap().into_path();
        let bytes = if path.is_dir() { Vec::new() } else { std::fs::read(&path).unwrap() };
        for line in String::from_utf8_lossy(&bytes).lines().chain(path.to_str()) {
            assert!(!traces.iter().any(|trace| line.contains(trace)), "{}: {line}", path.display());
        }
    }
}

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

#[test]
fn a_secret_that_is_planted_by_any_route_in_any_encoding_is_nowhere_under_out() {
    let project = Project::new();
    project.copy("tests/fixtures/secrets", "");
    let command = ["sh", "leak.sh", "--token", "PLANTflag", "--url=x://u:PLANT-url@h", "PLANT-word", "PIN=PLANT6"];
    let exec =
        ["exec", "--versions", &format!("{OLDEST},{NEWEST}"), "--junit", "report.xml", "--out", "out/exec", "--"];
    project.run(&[&exec[..], &command].concat()).exits(1).says("--token PLANTflag");
    let set = "--set=greeting=PLANThello,db.password=PLANTset";
    project
        .run(&["check", "chart", set, "--versions", NEWEST, "--out", "out/check"])
        .exits(1)
        .says(set);

    assert_nothing_planted(&project, "out");
    let rows: Vec<_> = project.cells_in("out/exec").into_iter().filter(|cell| cell.version == NEWEST).collect();
    let rows: Vec<_> = rows.iter().map(|cell| (&*cell.test, &*cell.status)).collect();
    assert_eq!(rows, [("s logs in with [hidden]", "passed"), ("s logs in with [hidden] #2", "failed")]);
    assert!(project.read(&format!("out/exec/logs/{NEWEST}/sh.log")).contains("illegal base64 data"), "the cause stays");
    assert!(
        project.cells_in("out/check")[1]
            .rerun
            .as_ref()
            .unwrap()
            .ends_with("'--set=greeting=[hidden]' chart")
    );
}

#[test]
fn what_the_users_own_names_show_is_not_hidden() {
    let project = Project::new();
    project
        .copy("tests/fixtures/secrets", "")
        .run(&["run", "postgres.yaml", "--versions", NEWEST])
        .exits(1);
    let results = project.read("results/results.json");
    assert!(results.contains("GET /api/v1/namespaces/default/services/postgres?note=[hidden]"), "{results}");
    assert_eq!(results.matches("[hidden]").count(), 1);
    let rerun = project.cells().remove(1).rerun.unwrap();
    project.run_script(&rerun.replacen("kubematrix", "\"$0\"", 1)).exits(1).says("1 failed");
}

/// The server refuses each label, and quotes it.
const QUOTES_VALUES: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: refused
  labels:
    {{- range $key, $value := merge .Values.db .Values.image }}
    {{ $key }}: {{ printf "%v!" $value | quote }}
    {{- end }}
"#;

#[test]
fn a_charts_values_are_hidden_by_their_keys_and_cannot_be_guessed_from_a_fingerprint() {
    let check = |project: &Project, password: &str, flags: &[&str]| {
        project
            .chart("chart", QUOTES_VALUES)
            .write("values.yaml", format!("db: {{password: {password}, pin_key: 98765432, url: 'x://u:PLANTurl@h'}}"))
            .write(
                "matrix.yaml",
                "versions: 1.34\nchecks: [{path: chart, set: {db.apiToken: PLANTset, image.tag: v1.2.3-file}}]",
            )
            .run(&[&["check", "--values", "values.yaml", "--set", "image.repository=example/app"], flags].concat())
            .exits(1);
        let results: serde_json::Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
        [&results["results"][1]["fingerprint"], &results["suites"][0]["charts"][0]]
            .map(|one| one.as_str().unwrap().to_owned())
    };
    let project = Project::new();
    let fingerprints = check(&project, "PLANTfile", &[]);
    assert_nothing_planted(&project, "results");
    let refusal = project.cells().remove(1);
    assert!(["v1.2.3-file!", "example/app!"].iter().all(|shown| refusal.message().contains(shown)), "{refusal:?}");
    assert!(!refusal.message().contains("8765432"), "{refusal:?}");

    let right_guess = check(&Project::new(), "PLANTfile", &[]);
    assert!(right_guess.iter().all(|fingerprint| !fingerprints.contains(fingerprint)));
    for (password, is_reused) in [("PLANTfile", true), ("PLANTother", false)] {
        check(&project, password, &["--reuse", "results"]);
        assert_eq!(project.cells()[1].reused_from.is_some(), is_reused);
    }
}

const TRACED: &str = r#"set -x
: "$NPM_TOKEN" "$REGISTRY_PASSWORD" "$DATABASE_URL" "$OWN_SECRET" "$IMAGE_TAG"
API_KEY=PLANTscript
echo "$API_KEY"
kubectl create secret generic a --from-literal=a=PLANTsecret
env >"$KUBEMATRIX_OUT/$NPM_TOKEN.env"
ln -s "$PWD/matrix.yaml" "$KUBEMATRIX_OUT/link"
touch waiting
sleep 600"#;

#[test]
fn the_environment_is_hidden_by_names_and_nothing_unredacted_is_ever_under_out() {
    let project = Project::cold()
        .env("NPM_TOKEN", "PLANTnpm")
        .env("REGISTRY_PASSWORD", "PLANT it's")
        .env("DATABASE_URL", "x://u:PLANTurl@h")
        .env("IMAGE_TAG", "v1.2.3-readable");
    project.script("traced.sh", TRACED).write(
        "matrix.yaml",
        "versions: 1.34
setup: [{start: {name: talker, run: 'echo $NPM_TOKEN; sleep 600', ready: {log: P.ANT}}}]
commands: [{name: traced, run: [bash, traced.sh], env: {OWN_SECRET: PLANTown}}]",
    );
    for stop in [Signal::SIGKILL, Signal::SIGTERM] {
        let _ = std::fs::remove_file(project.path("waiting"));
        let mut run = project.command(&["exec"]).spawn().unwrap();
        eventually("the script waits", || project.path("waiting").exists() || run.try_wait().unwrap().is_some());
        assert_nothing_planted(&project, "results");
        signal(&run, stop);
        Output::of(run);
        eventually("its processes are gone", || project.processes().is_empty());
        assert_nothing_planted(&project, "results");
    }
    let logs = |name: &str| project.read(&format!("results/logs/{NEWEST}/{name}"));
    assert!(
        logs("traced.log").contains("v1.2.3-readable")
            && logs("traced.out/[hidden].env").contains("NPM_TOKEN=[hidden]")
    );
    assert_eq!(logs("talker.log"), "[hidden]\n");
    project.assert_nothing_is_left();
}

#[test]
fn a_secret_in_a_suite_or_a_manifest_cannot_be_guessed_from_a_fingerprint() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hunter22}}";
    let fingerprints = |key: &str| {
        let project = Project::new().env("KUBEMATRIX_FINGERPRINT_KEY", key);
        let suite = |name: &str, step: &str| format!("name: {name}\ntests: [{{name: t, steps: [{step}]}}]");
        project
            .write("secret.yaml", secret)
            .write("a.yaml", suite("a", &format!("{{create: {secret}}}")))
            .write("b.yaml", suite("b", "{create: {file: secret.yaml}}"))
            .write("c.yaml", suite("c", "{install: {path: secret.yaml, namespace: c}}"))
            .write("d.yaml", suite("d", "{request: {path: /version}}"))
            .run(&["run", "a.yaml", "b.yaml", "c.yaml", "d.yaml", "--versions", NEWEST])
            .exits(0);
        let results: serde_json::Value = serde_json::from_str(&project.read("results/results.json")).unwrap();
        [0, 1, 2, 3].map(|index| results["results"][index]["fingerprint"].as_str().unwrap().to_owned())
    };
    let are_equal = fingerprints("one").into_iter().zip(fingerprints("two")).map(|(one, two)| one == two);
    assert_eq!(Vec::from_iter(are_equal), [false, false, false, true]);
}
