//! `*.gotmpl.yaml`: Go templates, with the commonly used functions of sprig.

use std::{env, fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use gotmpl::{TemplateError, Value};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::{
    input::{Document, InputError},
    model::Problem,
    suite::Loaded,
};

/// The limit for `repeat`, `indent` and `until`, whose result a small template can make as large as it likes.
const MAX_RESULT_BYTES: usize = 1 << 24;

type Function = fn(&Arguments<'_>) -> gotmpl::Result<Value>;

/// The value that is piped into a function is its last argument.
const FUNCTIONS: &[(&str, Function)] = &[
    ("default", |args| Ok(args.0.get(1).filter(|given| given.is_truthy()).unwrap_or(args.value(0)?).clone())),
    ("empty", |args| Ok(Value::Bool(!args.value(0)?.is_truthy()))),
    ("coalesce", |args| Ok(args.0.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("ternary", |args| args.value(if args.value(2)?.is_truthy() { 0 } else { 1 }).cloned()),
    ("fail", |args| Err(TemplateError::Exec(args.text(0)?.to_owned()))),
    ("env", |args| text(env::var(args.text(0)?).unwrap_or_default())),
    ("toString", |args| text(args.value(0)?.to_string())),
    ("quote", |args| args.each_joined(|word| serde_json::Value::from(word).to_string())),
    ("squote", |args| args.each_joined(|word| format!("'{word}'"))),
    ("cat", |args| args.each_joined(|word| word)),
    ("upper", |args| text(args.text(0)?.to_uppercase())),
    ("lower", |args| text(args.text(0)?.to_lowercase())),
    ("trim", |args| text(args.text(0)?.trim())),
    ("trimAll", |args| text(args.text(1)?.trim_matches(&args.text(0)?.chars().collect::<Vec<_>>()[..]))),
    ("trimPrefix", |args| text(args.text(1)?.strip_prefix(args.text(0)?).unwrap_or(args.text(1)?))),
    ("trimSuffix", |args| text(args.text(1)?.strip_suffix(args.text(0)?).unwrap_or(args.text(1)?))),
    ("trunc", |args| text(truncate(args.text(1)?, args.integer(0)?))),
    ("replace", |args| text(args.text(2)?.replace(args.text(0)?, args.text(1)?))),
    ("contains", |args| Ok(Value::Bool(args.text(1)?.contains(args.text(0)?)))),
    ("hasPrefix", |args| Ok(Value::Bool(args.text(1)?.starts_with(args.text(0)?)))),
    ("hasSuffix", |args| Ok(Value::Bool(args.text(1)?.ends_with(args.text(0)?)))),
    ("repeat", |args| text(args.text(1)?.repeat(args.copies(args.text(1)?.len())?))),
    ("indent", |args| text(args.indented()?)),
    ("nindent", |args| text(format!("\n{}", args.indented()?))),
    ("b64enc", |args| text(STANDARD.encode(args.text(0)?))),
    ("b64dec", |args| text(String::from_utf8_lossy(&STANDARD.decode(args.text(0)?).map_err(failure)?))),
    ("sha256sum", |args| text(hex::encode(Sha256::digest(args.text(0)?)))),
    ("toJson", |args| text(go_json(&to_json(args.value(0)?)))),
    ("list", |args| Ok(Value::List(args.0.into()))),
    ("until", |args| Ok(Value::List((0..).take(args.copies(size_of::<Value>())?).map(Value::Int).collect()))),
    ("first", |args| Ok(args.list(0)?.first().cloned().unwrap_or(Value::Nil))),
    ("last", |args| Ok(args.list(0)?.last().cloned().unwrap_or(Value::Nil))),
    ("has", |args| Ok(Value::Bool(args.list(1)?.contains(args.value(0)?)))),
    ("join", |args| text(args.list(1)?.iter().join(args.text(0)?))),
    ("splitList", |args| Ok(Value::List(args.text(1)?.split(args.text(0)?).map(Value::from).collect()))),
    ("dict", |args| Ok(Value::Map(Arc::new(args.0.chunks(2).filter_map(dict_entry).collect())))),
    ("get", |args| Ok(args.value(0)?.field(args.text(1)?).cloned().unwrap_or(Value::String("".into())))),
    ("hasKey", |args| Ok(Value::Bool(args.value(0)?.field(args.text(1)?).is_some()))),
    ("int", |args| args.integer(0).map(Value::Int)),
    ("int64", |args| args.integer(0).map(Value::Int)),
    ("atoi", |args| args.integer(0).map(Value::Int)),
    ("add1", |args| Ok(Value::Int(args.integer(0)?.wrapping_add(1)))),
    ("add", |args| args.fold(i64::checked_add)),
    ("sub", |args| args.fold(i64::checked_sub)),
    ("mul", |args| args.fold(i64::checked_mul)),
    ("div", |args| args.fold(i64::checked_div)),
    ("mod", |args| args.fold(i64::checked_rem)),
    ("max", |args| args.fold(|a, b| Some(a.max(b)))),
    ("min", |args| args.fold(|a, b| Some(a.min(b)))),
];

/// Whether any action of the template has the word `env`.
pub(super) fn may_read_environment(document: &Document) -> bool {
    // `}}` may be part of a string, so an action is taken to run to the last one before the next action.
    let actions = document.text().split("{{").skip(1);
    let actions = actions.map(|rest| rest.rsplit_once("}}").map_or(rest, |(action, _)| action));
    let is_separator = |c: char| !c.is_alphanumeric() && !"._$".contains(c);
    actions.flat_map(|action| action.split(is_separator)).any(|word| word == "env")
}

struct Arguments<'a>(&'a [Value]);

pub(super) fn render(source: &Document, data: &serde_json::Value) -> Loaded<Document> {
    let mut template = gotmpl::Template::new("");
    for (name, function) in FUNCTIONS {
        template = template.func(name, |values| function(&Arguments(values)));
    }
    let parsed = template.parse(source.text());
    let rendered = parsed.and_then(|parsed| parsed.execute_to_string(&gotmpl::to_value(data)?));
    let problem = match rendered {
        Ok(text) => return Ok(Document::new(source.name(), &text)),
        Err(TemplateError::UndefinedFunction(name)) => {
            let known = FUNCTIONS.iter().map(|(name, _)| name).join(", ");
            let problem = Problem::new(format!("the template function `{name}` is not supported"));
            problem.hint(format!("of sprig's functions, there are: {known}"))
        }
        Err(cause) => Problem::new(format!("bad template: {cause}")),
    };
    Err(InputError::about(source.name(), problem))
}

impl Arguments<'_> {
    fn value(&self, index: usize) -> gotmpl::Result<&Value> {
        self.0.get(index).ok_or_else(|| failure("a function has too few arguments"))
    }

    fn text(&self, index: usize) -> gotmpl::Result<&str> {
        let value = self.value(index)?;
        let mismatch = TemplateError::TypeMismatch { expected: "string", got: value.type_name() };
        value.as_str().ok_or(mismatch)
    }

    fn list(&self, index: usize) -> gotmpl::Result<&[Value]> {
        match self.value(index)? {
            Value::List(items) => Ok(items),
            other => Err(TemplateError::TypeMismatch { expected: "list", got: other.type_name() }),
        }
    }

    /// As in sprig, anything that is not a number is 0.
    fn integer(&self, index: usize) -> gotmpl::Result<i64> {
        Ok(match self.value(index)? {
            Value::String(text) => text.parse().unwrap_or(0),
            Value::Bool(flag) => i64::from(*flag),
            Value::Float(number) => *number as i64,
            other => other.as_int().unwrap_or(0),
        })
    }

    /// The first argument, as a count of copies that take `bytes` each.
    fn copies(&self, bytes: usize) -> gotmpl::Result<usize> {
        let count = usize::try_from(self.integer(0)?).ok();
        let count = count.filter(|count| count.saturating_mul(bytes) <= MAX_RESULT_BYTES);
        count.ok_or_else(|| failure("a count is negative, or the result would be over 16 MiB"))
    }

    fn indented(&self) -> gotmpl::Result<String> {
        let text = self.text(1)?;
        let padding = " ".repeat(self.copies(text.split('\n').count())?);
        Ok(format!("{padding}{}", text.replace('\n', &format!("\n{padding}"))))
    }

    fn fold(&self, operation: fn(i64, i64) -> Option<i64>) -> gotmpl::Result<Value> {
        let step = |result, index| {
            operation(result, self.integer(index)?).ok_or_else(|| failure("division by zero, or overflow"))
        };
        (1..self.0.len()).try_fold(self.integer(0)?, step).map(Value::Int)
    }

    /// Joins the arguments that are not nil with spaces.
    fn each_joined(&self, write: fn(String) -> String) -> gotmpl::Result<Value> {
        let given = self.0.iter().filter(|value| !matches!(value, Value::Nil));
        text(given.map(Value::to_string).map(write).join(" "))
    }
}

fn text(text: impl AsRef<str>) -> gotmpl::Result<Value> {
    Ok(Value::String(text.as_ref().into()))
}

fn failure(cause: impl fmt::Display) -> TemplateError {
    TemplateError::Exec(cause.to_string())
}

fn dict_entry(pair: &[Value]) -> Option<(Arc<str>, Value)> {
    Some((pair.first()?.to_string().into(), pair.get(1).cloned().unwrap_or(Value::String("".into()))))
}

/// A negative length keeps the end.
fn truncate(text: &str, length: i64) -> &str {
    let bytes = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX);
    match length {
        0.. => &text[..text.floor_char_boundary(bytes)],
        _ => &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..],
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (key.to_string(), to_json(value))).collect(),
        _ => serde_json::Value::Null,
    }
}

/// Go escapes what is special in HTML.
fn go_json(json: &serde_json::Value) -> String {
    json.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

#[cfg(test)]
mod tests {
    use super::*;
    fn rendered(template: &str) -> Result<String, String> {
        let data = serde_json::json!({"Vars": {"n": 3, "s": "a b", "l": ["x", 1], "m": {"k": "<v>"}}});
        let document = render(&Document::new("t", template), &data).map_err(|error| error.message)?;
        Ok(document.text().to_owned())
    }

    #[test]
    fn functions_give_what_sprig_gives() {
        let lines: Vec<&str> = include_str!("../../tests/fixtures/kuttl/sprig.txt").lines().skip(1).collect();
        assert_eq!(lines.len(), 14);
        for pair in lines.chunks(2) {
            assert_eq!(rendered(pair[0]).as_deref(), Ok(pair[1]), "{}", pair[0]);
        }
    }

    #[test]
    fn any_other_function_is_named_and_a_misuse_is_an_error() {
        assert_eq!(rendered("{{ randAlpha 3 }}").unwrap_err(), "t: the template function `randAlpha` is not supported");
        for misuse in [
            "upper 1",
            "div 1 0",
            "fail \"no\"",
            "trunc 1",
            "repeat -1 \"a\"",
            "until 99999999",
            "repeat 9999 (repeat 9999 \"a\")",
        ] {
            assert!(rendered(&format!("{{{{ {misuse} }}}}")).unwrap_err().starts_with("t: bad template"), "{misuse}");
        }
    }
}
