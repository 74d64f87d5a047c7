//! Keeps tokens, keys and Secret data out of whatever gets published.
//!
//! The values that a run has seen are kept for the whole process, since one column's Secret may show in another's log.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, engine::general_purpose::STANDARD};
use regex::{Captures, Regex};
use serde_json::Value;

pub const HIDDEN: &str = "[hidden]";
/// A shorter value would blot out ordinary words. It is still hidden where it is known to be a Secret's data.
const SHORTEST: usize = 6;
const DATA_KEYS: [&str; 2] = ["data", "stringData"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Each is a mark that is quick to look for, and a pattern whose first group is kept.
const SHAPES: [(&str, &str); 6] = [
    ("PRIVATE KEY", r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)"),
    // The same, and certificates, in base64 as in a kubeconfig.
    ("LS0tLS1CRUdJTi", r"()LS0tLS1CRUdJTi[A-Za-z0-9+/=]+"),
    ("eyJ", r"()eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*"),
    ("Bearer ", r"(Bearer )[A-Za-z0-9._~+/=-]{8,}"),
    // kubeadm's and k3s's tokens for joining a cluster.
    ("token", r#"(token"?[ :=]+"?)[a-z0-9]{6}\.[a-z0-9]{16}"#),
    ("K10", r"()K10[0-9a-f]{64}::[^ \n]+"),
];

static PATTERNS: LazyLock<Vec<(&str, Regex)>> =
    LazyLock::new(|| SHAPES.iter().filter_map(|(mark, shape)| Some((*mark, Regex::new(shape).ok()?))).collect());
static KNOWN: Mutex<Known> = Mutex::new(Known { values: BTreeSet::new(), finder: None });

struct Known {
    values: BTreeSet<String>,
    finder: Option<Arc<AhoCorasick>>,
}

pub fn is_secrets_path(path: &str) -> bool {
    path.starts_with("/api/") && path.split('?').next().unwrap_or_default().split('/').any(|part| part == "secrets")
}

/// Notes a value in each form that it may be printed in: as it is, line by line, in base64 and escaped for JSON.
pub fn learn(value: &str) {
    let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    for plain in [value]
        .into_iter()
        .chain(decoded.as_deref())
        .filter(|plain| plain.trim().len() >= SHORTEST)
    {
        let escaped = Value::from(plain).to_string();
        let lines = plain.lines().map(str::trim).filter(|line| line.len() >= 2 * SHORTEST);
        for form in [plain.trim(), &STANDARD.encode(plain), &escaped[1..escaped.len() - 1]]
            .into_iter()
            .chain(lines)
        {
            if known.values.insert(form.to_owned()) {
                known.finder = None;
            }
        }
    }
}

/// Notes the data in a Secret, or in a list, a watch event or a patch of one, and takes it out.
pub fn take_from(body: &mut Value) {
    // Its token has a shape of its own, and its other data is the namespace's name and a certificate.
    let is_public = body["type"] == "kubernetes.io/service-account-token";
    let is_patch = body["path"]
        .as_str()
        .is_some_and(|path| DATA_KEYS.iter().any(|key| path.trim_start_matches('/').starts_with(key)));
    match body {
        Value::Array(items) => items.iter_mut().for_each(take_from),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "data" | "stringData" => take(value, !is_public),
                    "value" if is_patch => take(value, true),
                    LAST_APPLIED => take(value, false),
                    "items" | "object" | "metadata" | "annotations" => take_from(value),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn take(data: &mut Value, note: bool) {
    match data {
        Value::Object(fields) => fields.values_mut().for_each(|value| take(value, note)),
        Value::Null => {}
        value => {
            value.as_str().filter(|_| note).into_iter().for_each(learn);
            *value = HIDDEN.into();
        }
    }
}

/// The body of a request about Secrets, or of its answer, as it may be shown.
pub fn shown_body(bytes: &[u8]) -> String {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(mut body) => {
            take_from(&mut body);
            body.to_string()
        }
        Err(_) if bytes.is_empty() => String::new(),
        Err(_) => HIDDEN.to_owned(),
    }
}

/// Whether a field of a Secret, by its path in a difference, may hold its data.
pub fn is_data(path: &str) -> bool {
    path == "the body"
        || path.contains(LAST_APPLIED)
        || path.split(['.', '[']).any(|part| part == "items" || DATA_KEYS.contains(&part))
}

pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    for (mark, pattern) in PATTERNS.iter() {
        if memchr::memmem::find(text.as_bytes(), mark.as_bytes()).is_some() {
            text = pattern
                .replace_all(&text, |found: &Captures<'_>| format!("{}{HIDDEN}", &found[1]))
                .into_owned();
        }
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.finder.is_none() && !known.values.is_empty() {
        known.finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&known.values)
            .ok()
            .map(Arc::new);
    }
    let Some(finder) = known.finder.clone() else { return text };
    drop(known);
    let mut redacted = String::with_capacity(text.len());
    finder.replace_all_with(&text, &mut redacted, |_, _, redacted| {
        redacted.push_str(HIDDEN);
        true
    });
    redacted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_is_hidden_and_the_text_around_it_stays() {
        let hidden = [
            "-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----".to_owned(),
            STANDARD.encode("-----BEGIN PRIVATE KEY-----\nabc"),
            "eyJhbGciOiJFUzI1.eyJhdWQiOlsi.c2ln".to_owned(),
            format!("K10{}::server:abc", "0".repeat(64)),
        ];
        for secret in hidden {
            assert_eq!(redact(&format!("a {secret} b")), "a [hidden] b");
        }
        assert_eq!(redact("--token abcdef.0123456789abcdef, Bearer 0123456789"), "--token [hidden], Bearer [hidden]");
    }
}
