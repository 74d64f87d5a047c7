//! Files as people save them, and files past the limits.

use crate::project::{NEWEST, Output, Project};

/// Passes only if its scalars and merge keys are read as kubectl reads them.
const SUITE: &str = "name: NAME
tests:
  - name: t
    steps:
      - create:
          <<: &pod {apiVersion: v1, kind: Pod, metadata: {name: a}}
          spec:
            hostPID: yes
            containers: [{name: a, image: é}]
            volumes: [{name: a, configMap: {name: a, defaultMode: 0644}}]
      - get: *pod
        expect: {cel: 'body.spec.hostPID && body.spec.volumes[0].configMap.defaultMode == 420 && body.spec.containers[0].image == \"\\u00e9\"'}
      - assert: 'LONG'
      - run: |
          test a = a
";

#[test]
fn every_form_of_a_suite_gives_the_same_result() {
    let project = Project::new();
    let utf16 = |text: String, unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let just_within_limits = format!("{}{}1 == 61{}", "(".repeat(32), "1+".repeat(60), ")".repeat(32));
    let named = |name| SUITE.replace("NAME", name).replace("LONG", &just_within_limits);
    let json = r#"{"name": "json", "tests": [{"name": "t", "steps": [{"request": {"path": "\/version"}}]}]}"#;
    project
        .write("s/bom.yaml", format!("\u{feff}{}", named("bom")))
        .write("s/crlf.yml", named("crlf").replace('\n', "\r\n"));
    project.write("s/le.yaml", utf16(named("le").replace('\n', "\r\n"), u16::to_le_bytes));
    project
        .write("s/be.YAML", utf16(named("be"), u16::to_be_bytes))
        .write("s/a.json", json.replace(", ", ",\n\t"));
    project
        .write("s/gaps.yaml", format!("---\n# nothing\n---\n{}---\n...\n", named("gaps")))
        .write("s/empty.yaml", "# nothing\n");
    project.run(&["run", "s", "--versions", NEWEST]).exits(0);
    assert_eq!(project.statuses(), ["passed"; 6]);
}

#[test]
fn every_spelling_of_a_version_is_the_same_column() {
    for spelling in ["1.30", "v1.30", "\"1.30\"", "1.30.x", "v1.30.3+k3s1", "[1.30]"] {
        let project = Project::new();
        project.write(
            "matrix.yaml",
            format!("versions: {spelling}\r\nclusters: [{{version: {}}}]", spelling.trim_matches(['[', ']'])),
        );
        let planned = project.run(&["plan", "builtin:lease"]).exits(0).stdout;
        assert!(planned.starts_with("1.30.3: ") && planned.lines().count() == 2, "{spelling}: {planned}");
    }
}

/// With 1.5 GiB of memory and a minute of CPU.
fn capped(project: &Project, arguments: &str) -> Output {
    let script = format!(
        "ulimit -d 1572864; ulimit -t 60; export RAYON_NUM_THREADS=2 TOKIO_WORKER_THREADS=2; exec \"$0\" {arguments}"
    );
    project.run_script(&script)
}

#[test]
fn what_is_past_a_limit_or_ambiguous_is_refused_with_its_cause() {
    let step = |step: &str| format!("name: s\ntests:\n  - name: t\n    steps:\n      - {step}\n");
    let laughs: String = (1..12)
        .map(|n| format!(", a{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(9)))
        .collect();
    let cases = [
        (step(&format!("create: {{apiVersion: v1, kind: A, a0: &a0 [a]{laughs}}}")), "aliases"),
        (step(&format!("create: {{a: &a {}, b: [{}]}}", "a".repeat(1 << 20), "*a,".repeat(5000))), "aliases"),
        (step(&format!("create: {}{}", "[".repeat(5000), "]".repeat(5000))), "nest"),
        (step(&format!("assert: '{}1'", "1+".repeat(5000))), "over the limit of 8192 bytes"),
        (step(&format!("assert: '{}true{}'", "(".repeat(4000), ")".repeat(4000))), "32 nested brackets"),
        (step(&format!("assert: '{}1'", "1+".repeat(4000))), "256 operators"),
        (step("{assert: 'true', assert: 'false'}"), "duplicate key `assert`"),
        (step("assert: 'true'\n  - {name: t, steps: [{assert: 'true'}]}"), "two tests named `t`"),
        (step("assert: 'true'").replace("    steps", "\tsteps"), "YAML does not allow tabs"),
    ];
    let project = Project::new();
    for (text, cause) in cases {
        capped(project.write("s.yaml", text), "validate s.yaml")
            .exits(2)
            .says("s.yaml:")
            .says(cause);
    }
    capped(&project, "validate /dev/zero").exits(2).says("over the limit of 128 MiB");
    capped(&project, "check - </dev/zero")
        .exits(2)
        .says("stdin: cannot read it: it is over the limit");
}

#[test]
fn a_bundle_of_20_mb_is_ordinary_and_endless_output_is_cut() {
    let project = Project::new();
    let field =
        |n| format!("    field{n}:\n      description: {}\n      type: string\n", "A sentence about it. ".repeat(12));
    let fields: String = (0..1500).map(field).collect();
    let bundle =
        format!("---\napiVersion: a.dev/v1\nkind: A\nmetadata: {{name: a}}\nspec:\n  properties:\n{fields}").repeat(46);
    assert!(bundle.len() > 20_000_000);
    project
        .write("big.yaml", bundle)
        .write("s.yaml", "name: s\ntests: [{name: t, steps: [{create: {file: big.yaml}}]}]");
    capped(&project, "validate s.yaml").exits(0);

    project
        .run(&["exec", "--versions", NEWEST, "--timeout", "2s", "--", "yes"])
        .exits(1)
        .says("timed out after 2s");
    let log = project.read("results/logs/1.34.3/yes.log");
    assert!(log.len() < 17 << 20 && log.matches("bytes left out").count() == 1);
    assert!(project.read("results/results.json").contains("bytes left out"));
}
