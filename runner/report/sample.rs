//! Results for the reports' tests.

use serde_json::json;

use crate::results::Results;

pub fn results() -> Results {
    let cell = |test, version, status, more: serde_json::Value| {
        let mut cell = json!({"suite": "lease", "test": test, "version": version, "provider": "native", "status": status, "durationMs": 559});
        json_patch::merge(&mut cell, &more);
        cell
    };
    let step = json!({
        "file": "suites/lease.yaml", "line": 12,
        "request": "GET /apis/coordination.k8s.io/v1/namespaces/a/leases/b", "answer": "200 OK\n{\"spec\":{}}",
        "differences": [{"path": "spec.holderIdentity", "expected": "\"me\"", "actual": null}],
    });
    let failed =
        json!({"message": "get Lease b: spec.holderIdentity is missing", "step": step, "rerun": "kubematrix run"});
    serde_json::from_value(json!({
        "format": 1,
        "startedAt": "2026-01-02T03:04:05Z",
        "clusters": [
            {"version": "1.21.2", "provider": "native", "logs": "results/logs/1.21.2"},
            {"version": "1.22.4", "provider": "native", "logs": "results/logs/1.22.4"},
            {"version": "1.24.3", "provider": "native", "logs": "results/logs/1.24.3"},
        ],
        "suites": [{"name": "lease", "description": "About leases.\n\nA second\nparagraph.", "tests": []}],
        "results": [
            cell("v1beta1", "1.21.2", "passed", json!({})),
            cell("v1beta1", "1.22.4", "known-failure", json!({"message": "got 404", "reason": "it was removed"})),
            cell("v1beta1", "1.24.3", "unexpected-pass", json!({"message": "passed, but is marked"})),
            cell("holder", "1.21.2", "failed", failed),
            cell("holder", "1.22.4", "skipped", json!({"message": "only for <1.22"})),
            cell("holder", "1.24.3", "error", json!({"message": "etcd was killed", "log": "one\ntwo"})),
        ],
    }))
    .unwrap()
}

/// One failure, with `text` wherever a user's or a server's text can be.
pub fn with_text(text: &str, millis: u64) -> Results {
    let step = json!({"file": text, "line": 1, "request": text, "answer": text});
    serde_json::from_value(json!({
        "format": 1,
        "clusters": [{"version": "1.34.3", "provider": "native"}],
        "suites": [{"name": text, "description": text, "tests": [{"name": text, "description": text}]}],
        "results": [{
            "suite": text, "test": text, "version": "1.34.3", "provider": "native",
            "status": "failed", "message": text, "step": step, "durationMs": millis,
        }],
    }))
    .unwrap()
}
