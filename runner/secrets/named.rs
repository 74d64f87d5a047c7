//! Learns the credentials among values that have names: a chart's values, and environment variables.
//!
//! Each function gives whether it found any, even one that is too short to be hidden.

use std::{ffi::OsStr, path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{HIDDEN, learn, learn_short, names::Meaning};

const SWITCHES: [&str; 9] = ["", "true", "false", "null", "none", "yes", "no", "on", "off"];

/// A name and its value in a configuration file, a connection string or a URL's query. A value may hold further names.
static NAME: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r#"([A-Za-z0-9_.-]+)["']? *[:=] *"#));
static VALUE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r#"^(?:"([^"\n]*)"|'([^'\n]*)'|([^ \t\r\n;&]+))"#));
static URL_PASSWORD: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"://[^/:@ \n]*:([^/ \n]+)@"));

pub fn learn_variable(name: &OsStr, value: &OsStr) -> bool {
    let path = Path::new(value);
    let is_path = path.is_absolute() && path.exists();
    !is_path && learn_named(&name.to_string_lossy(), &value.to_string_lossy())
}

/// For a values file's content.
pub fn learn_values(values: &Value) -> bool {
    learn_under("", values)
}

fn learn_under(path: &str, value: &Value) -> bool {
    let found: Vec<bool> = match value {
        Value::Object(fields) => {
            // As in a container's `env`.
            let own_name = fields.get("name").and_then(Value::as_str);
            let key = |key| own_name.filter(|_| key == "value").unwrap_or(key);
            fields
                .iter()
                .map(|(name, field)| learn_under(&format!("{path}.{}", key(name)), field))
                .collect()
        }
        Value::Array(items) => items.iter().map(|item| learn_under(path, item)).collect(),
        Value::String(text) => vec![learn_named(path, text)],
        Value::Number(number) => {
            // helm reads a number as a float, which a template prints as 1.2345678e+07.
            let float = format!("{:e}", number.as_f64().unwrap_or_default());
            let mantissa = float.split('e').next().filter(|digits| digits.len() > 6).unwrap_or_default();
            vec![learn_named(path, &number.to_string()), learn_named(path, mantissa)]
        }
        Value::Bool(_) | Value::Null => Vec::new(),
    };
    found.contains(&true)
}

pub(super) fn learn_named(name: &str, value: &str) -> bool {
    learn_inside(value) | learn_if_credential(name, value)
}

fn learn_if_credential(name: &str, value: &str) -> bool {
    let is_credential = Meaning::of(name) == Meaning::Credential && !SWITCHES.contains(&&*value.trim().to_lowercase());
    if is_credential {
        learn(value);
        if name.rsplit('.').next().is_some_and(|own_key| Meaning::of(own_key) == Meaning::Credential) {
            learn_short(value);
        }
    }
    is_credential
}

/// For text that names its credentials itself.
pub fn learn_inside(text: &str) -> bool {
    let mut found = false;
    for name in NAME.iter().filter(|_| text.contains([':', '='])).flat_map(|one| one.captures_iter(text)) {
        let rest = &text[name.get_match().end()..];
        // A variable, a template or a path only says where the credential is.
        if Meaning::of(&name[1]) == Meaning::Credential
            && let Some(value) = VALUE.iter().find_map(|one| one.captures(rest)?.iter().skip(1).flatten().next())
            && !value.as_str().starts_with(['$', '{', '/'])
        {
            found |= learn_if_credential(&name[1], value.as_str());
        }
    }
    for parts in URL_PASSWORD.iter().filter(|_| text.contains('@')).flat_map(|one| one.captures_iter(text)) {
        found |= learn_if_credential("password", &parts[1]);
    }
    found
}

/// For a `--set` that is written in a file.
pub fn learn_setting(setting: &str) -> bool {
    let parts = assignments(setting);
    let name_beside = |key: &str| {
        let name_key = format!("{}.name", key.strip_suffix(".value")?);
        parts.iter().find(|(other, _)| *other == name_key).map(|(_, name)| name)
    };
    parts
        .iter()
        .fold(false, |found, (key, value)| learn_named(name_beside(key).unwrap_or(key), value) | found)
}

/// The command line is how CI passes secrets, under any name, so here only a harmless name spares a value.
pub fn learn_setting_argument(setting: &str) {
    for (_, value) in assignments(setting).iter().filter(|(key, _)| Meaning::of(key) != Meaning::Harmless) {
        learn(value);
    }
}

/// A `--set` of the command line, as a report may show it.
pub fn stored_setting(setting: &str) -> String {
    let is_harmless = |(key, value): &(String, String)| Meaning::of(key) == Meaning::Harmless && !learn_inside(value);
    match setting.split_once('=') {
        Some(_) if assignments(setting).iter().all(is_harmless) && super::redact(setting) == setting => {
            setting.to_owned()
        }
        Some((key, _)) => format!("{key}={HIDDEN}"),
        None => HIDDEN.to_owned(),
    }
}

/// Each key with its value. helm takes `a=1,b={2,3}`, and a backslash before a comma that is part of a value.
fn assignments(setting: &str) -> Vec<(String, String)> {
    let (mut all, mut key, mut text) = (Vec::new(), None::<String>, String::new());
    let mut is_in_list = false;
    let mut characters = setting.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => text.extend(characters.next()),
            '=' if key.is_none() => key = Some(std::mem::take(&mut text)),
            '{' if key.is_some() && text.is_empty() && !is_in_list => is_in_list = true,
            '}' if is_in_list => is_in_list = false,
            ',' => {
                let key = if is_in_list { key.clone() } else { key.take() };
                all.push((key.unwrap_or_default(), std::mem::take(&mut text)));
            }
            other => text.push(other),
        }
    }
    all.push((key.unwrap_or_default(), text));
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::redact;

    #[test]
    fn values_are_hidden_by_their_keys_at_any_depth() {
        assert!(!learn_values(&json!({"image": {"tag": "v1.2.3-readable"}, "auth": {"password": "", "token": false}})));
        assert!(learn_values(&json!({
            "db": {"password": "by-its-key", "adminPassword": "Zq7w", "url": "pg://u:in-a-url@h/d?password=in-a-query"},
            "env": [{"name": "API_TOKEN", "value": "by-its-name"}, {"name": "REGION", "value": "eu-readable"}],
            "config": "[db]\nuser = readable\npassword = \"in a file\"\n",
            "pinKey": 87_654_321,
        })));
        let text =
            "v1.2.3-readable by-its-key Zq7w aZq7w in-a-url in-a-query by-its-name eu-readable in a file 8.7654321e+07";
        assert_eq!(redact(text).replace(HIDDEN, "…"), "v1.2.3-readable … … aZq7w … … … eu-readable … …e+07");
    }

    #[test]
    fn a_setting_needs_a_credentials_name_in_a_file_and_a_harmless_one_on_the_command_line() {
        assert!(learn_setting(r"a=stays-readable,token=first\,value,keys={second-value,third-value=}"));
        assert!(learn_setting("env[0].name=DB_PASSWORD,env[0].value=fourth-value"));
        learn_setting_argument("greeting=fifth-value,image.tag=v9-readable");
        let text = "stays-readable first,value second-value third-value= fourth-value fifth-value v9-readable";
        assert_eq!(redact(text).replace(HIDDEN, "…"), "stays-readable … … … … … v9-readable");
        let stored = ["image.tag=v9", "image.tag=v9,token=a", "a=b"].map(stored_setting);
        assert_eq!(stored, ["image.tag=v9", "image.tag=[hidden]", "a=[hidden]"]);
    }
}
