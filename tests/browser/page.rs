//! A page made from results that a test describes.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

pub const MARKUP: &str = "</script><img src=x onerror=\"document.title='ran'\"> a/b #%";
pub const VERSIONS: [&str; 3] = ["1.21.2", "1.22.4", "1.24.3"];
pub const DEPRECATED: &str = "v1beta1 Thing is deprecated";

/// Each row has a word for each version: a status, or `warns`, or `notes`.
pub fn results(rows: &[(&str, [&str; 3])]) -> Value {
    let cell = |test: &str, version: &str, word: &str| {
        let step = json!({"file": "a.yaml", "line": 7, "request": "GET /a", "answer": MARKUP,
            "differences": [{"path": "spec.a", "expected": "1", "actual": "2"}]});
        let mut cell = json!({"suite": "s", "test": test, "version": version, "provider": "native", "status": word,
            "rerun": format!("kubematrix run --versions {version}")});
        let more = match word {
            "failed" => {
                json!({"step": step, "message": "got 422: A \"a\" is invalid: [spec.a: Required value, spec.b: Forbidden: a, b]"})
            }
            "known-failure" => {
                json!({"reason": "it was removed", "message": "ERROR: no such field\n | self.a\n | ....^"})
            }
            "warns" => json!({"status": "passed", "warnings": [DEPRECATED]}),
            "notes" => json!({"status": "passed", "message": "not exercised"}),
            _ => json!({}),
        };
        json_patch::merge(&mut cell, &more);
        cell
    };
    let cells = rows
        .iter()
        .flat_map(|(test, words)| VERSIONS.iter().zip(words).map(|(version, word)| cell(test, version, word)));
    json!({
        "format": 1,
        "clusters": VERSIONS.map(|version| json!({"version": version, "provider": "native"})),
        "suites": [{"name": "s", "tests": [{"name": rows[0].0, "description": "It is the first."}]}],
        "results": Vec::from_iter(cells),
    })
}

/// Gives the page's URL.
pub fn write(dir: &Path, results: &Value, baseline: Option<&Value>) -> String {
    fs::write(dir.join("a.json"), results.to_string()).unwrap();
    let mut report = Command::new(env!("CARGO_BIN_EXE_kubematrix"));
    report.args(["report", "a.json", "--fail-on", "never"]).current_dir(dir);
    if let Some(baseline) = baseline {
        fs::write(dir.join("b.json"), baseline.to_string()).unwrap();
        report.args(["--baseline", "b.json"]);
    }
    assert!(report.output().unwrap().status.success());
    url::Url::from_file_path(dir.join("results/index.html")).unwrap().to_string()
}
