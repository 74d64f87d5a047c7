//! Learns the credentials among values that have names: a chart's values, and environment variables.

use std::{ffi::OsStr, path::Path};

use lazy_regex::{Lazy, Regex, lazy_regex};
use regex::{Captures, Match};
use serde_json::Value;

use super::{
    HIDDEN, learn, learn_selector, learn_short,
    names::{is_credential, is_harmless},
};

const SWITCHES: [&str; 9] = ["", "true", "false", "null", "none", "yes", "no", "on", "off"];
/// Up to this length, a value of lower-case letters alone is likely a word such as `postgres`.
const LONGEST_WORD: usize = 10;

/// What comes before a value in a configuration file, a connection string, a URL's query or a command line.
static NAME: Lazy<Regex> = lazy_regex!(
    r#"(?m)([A-Za-z0-9_.-]+)["']? *[:=>] *|(?:^| )(--?[A-Za-z0-9_.-]+) +|^ *([A-Za-z0-9_.-]+) +[^ \n]+ *$"#
);
static VALUE: Lazy<Regex> = lazy_regex!(r#"^(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|(([^ \t\r\n;&<]+)[^\r\n]*))"#);
/// A password in a URL, or in a DSN of Go's MySQL driver.
static PASSWORD: Lazy<Regex> = lazy_regex!(r"://[^/:@ \n]*:([^ \n]+)@|:([^ \n]+)@(?:tcp|unix)\(");

pub fn learn_variable(name: &OsStr, value: &OsStr) {
    let path = Path::new(value);
    if !(path.is_absolute() && path.exists()) {
        learn_named(&name.to_string_lossy(), &value.to_string_lossy());
    }
}

/// Learns the variables that a script sets itself, from the trace that `set -x` prints.
pub fn learn_traced(output: &[u8]) {
    for line in output.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"+")) {
        let line = String::from_utf8_lossy(line);
        // Some shells quote nothing in a trace, so the value may be the rest of the line.
        let words = shell_words::split(&line).unwrap_or_default();
        let whole = line.trim_start_matches(['+', ' ']).trim_start_matches("export ");
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        for (name, value) in words.iter().map(String::as_str).chain([whole]).filter_map(|word| word.split_once('=')) {
            if is_name(name) && !value.starts_with('/') {
                learn_if_credential(name, value);
            }
        }
    }
}

/// Learns the credentials in a chart's values.
pub fn learn_values(values: &Value) {
    learn_under("", values);
}

fn learn_under(path: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| learn_under(&format!("{path}.{key}"), field));
            // As in a container's `env`.
            let name = ["name", "key"].iter().find_map(|key| fields.get(*key)?.as_str());
            if let Some((name, value)) = name.zip(fields.get("value")) {
                learn_under(name, value);
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| learn_under(path, item));
            for (flag, value) in items.iter().filter_map(Value::as_str).zip(items.iter().skip(1)) {
                let is_next_flag = value.as_str().is_some_and(|next| next.starts_with("--"));
                if flag.starts_with('-') && !flag.contains(['=', ' ']) && !is_next_flag {
                    learn_under(flag, value);
                }
            }
        }
        Value::String(text) => learn_named(path, text),
        Value::Number(number) => {
            // helm reads a number as a float, which a template prints as 1.2345678e+07.
            let float = format!("{:e}", number.as_f64().unwrap_or_default());
            learn_if_credential(path, float.split('e').next().filter(|digits| digits.len() > 6).unwrap_or_default());
            learn_if_credential(path, &number.to_string());
        }
        Value::Bool(_) | Value::Null => {}
    }
}

fn learn_named(name: &str, value: &str) {
    learn_inside(value);
    learn_if_credential(name, value);
}

fn learn_if_credential(name: &str, value: &str) {
    if !is_credential(name) || SWITCHES.contains(&&*value.trim().to_lowercase()) {
        return;
    }
    // Hiding a common word in the names of tests would change the table, and give the word away.
    if value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return learn_selector(value);
    }
    learn(value);
    if name.rsplit('.').next().is_some_and(is_credential) {
        learn_short(value);
    }
}

/// Learns the credentials in text that names them itself, such as a configuration file or a URL.
pub fn learn_inside(text: &str) {
    let names = text.contains([':', '=', '>', ' ']).then(|| NAME.captures_iter(text));
    for name in names.into_iter().flatten().filter_map(|found| groups(&found).next()) {
        let after_name = text[name.end()..].trim_start_matches(['"', '\'']).trim_start();
        let rest = after_name.trim_start_matches([':', '=', '>']).trim_start_matches(' ');
        // A variable or a template only says where the credential is.
        let is_reference = rest.trim_start_matches('"').starts_with(['$', '{']);
        if is_credential(name.as_str()) && !is_reference {
            for value in VALUE.captures(rest).iter().flat_map(groups) {
                learn_if_credential(name.as_str(), &value.as_str().trim_end().replace("\\\"", "\""));
            }
        }
    }
    if text.contains('@') {
        for password in PASSWORD.captures_iter(text).filter_map(|found| groups(&found).next()) {
            learn_if_credential("password", password.as_str());
        }
    }
}

/// The capture groups that took part in a match.
fn groups<'text>(found: &Captures<'text>) -> impl Iterator<Item = Match<'text>> {
    found.iter().skip(1).flatten()
}

/// Learns the credentials in a `--set` that is written in a file.
pub fn learn_setting(setting: &str) {
    let parts = assignments(setting);
    for (key, value) in &parts {
        learn_named(key, value);
        let name_key = key.strip_suffix(".value").map(|item| format!("{item}.name"));
        let beside = parts.iter().filter(|(other, _)| Some(other) == name_key.as_ref());
        beside.for_each(|(_, name)| learn_if_credential(name, value));
    }
}

/// The command line is how CI passes secrets, under any name, so here only a harmless name spares a value.
pub fn learn_setting_argument(setting: &str) {
    for (_, value) in assignments(setting).iter().filter(|(key, _)| !is_harmless(key)) {
        learn(value);
    }
}

/// A `--set` of the command line, as a report may show it.
pub fn redact_setting(setting: &str) -> String {
    let Some((first_key, _)) = setting.split_once('=') else { return HIDDEN.to_owned() };
    let is_safe = assignments(setting).iter().all(|(key, _)| is_harmless(key)) && super::redact(setting) == setting;
    if is_safe { setting.to_owned() } else { format!("{first_key}={HIDDEN}") }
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
        learn_values(&json!({
            "image": {"tag": "v1.2.3-shown"},
            "db": {"password": "by-its-key", "adminPassword": "Zq7w", "url": "pg://u:in/a-url@h/d?password=in-a-query"},
            "env": [{"name": "API_TOKEN", "value": "by-its-name"}, {"name": "REGION", "value": "eu-shown"}],
            "args": ["--password", "after-a-flag", "--requirepass beside-a-flag", "--level", "info-shown"],
            "config": "user = a-shown\npassword = \"in \\\"a file\"\nsecret: two words\nrequirepass on-a-line\n<token>in-an-element</token>",
            "dsn1": {"host": "u:in-a-dsn@tcp(db)/"},
            "pinKey": 87_654_321,
        }));
        let hidden = "by-its-key,Zq7w,in/a-url,in-a-query,by-its-name,after-a-flag,beside-a-flag,in \"a file,two words,\
                      on-a-line,in-an-element,in-a-dsn,8.7654321";
        hidden.split(',').for_each(|value| assert_eq!(redact(value), HIDDEN));
        let shown = "v1.2.3-shown aZq7w Zq7w_a eu-shown info-shown a-shown";
        assert_eq!(redact(shown), shown);
    }

    #[test]
    fn a_traced_variable_is_hidden_everywhere_and_a_common_word_not_in_a_tests_name() {
        learn_traced(b"+ export npm_token=by-dash x\n++ MYSQL_PWD='by bash' login\n+ LEVEL=debug-shown\n");
        assert_eq!(redact("by-dash, by bash, debug-shown").replace(HIDDEN, "…"), "…, …, debug-shown");
        learn_variable("A_PASSWORD".as_ref(), "admin".as_ref());
        learn_variable("A_PASSWORD".as_ref(), "grafana".as_ref());
        assert_eq!(redact("admin grafana"), "admin [hidden]");
        crate::secrets::note_reported_name("grafana logs in");
        assert_eq!(redact("grafana logs in"), "grafana logs in");
    }

    #[test]
    fn a_setting_needs_a_credentials_name_in_a_file_and_a_harmless_one_on_the_command_line() {
        learn_setting(r"a=stays-readable,token=first\,value,keys={second-value,third-value=}");
        learn_setting("env[0].name=DB_PASSWORD,env[0].value=fourth-value");
        learn_setting_argument("greeting=fifth-value,image.tag=v9-readable");
        let text = "stays-readable first,value second-value third-value= fourth-value fifth-value v9-readable";
        assert_eq!(redact(text).replace(HIDDEN, "…"), "stays-readable … … … … … v9-readable");
        let stored = ["image.tag=v9", "image.tag=v9,token=a", "a=b"].map(redact_setting);
        assert_eq!(stored, ["image.tag=v9", "image.tag=[hidden]", "a=[hidden]"]);
    }
}
