use derive_more::Display;
use std::{
    collections::{BTreeSet, HashMap},
    ops::Range as Span,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use cel::{
    Context, Env, ExecutionError, IdedExpr, Program,
    common::ast::{EntryExpr, Expr},
    extensions,
    extractors::This,
};
use serde_json::Value;

use super::Scope;
use crate::model::{Problem, Range, Version, from_text};

const MAX_LENGTH: usize = 8192;
/// Parsing and evaluation recurse for each bracket and each operator.
const MAX_DEPTH: usize = 32;
const MAX_OPERATORS: usize = 256;

/// CEL reserves the word `namespace`, so the variable is renamed before parsing. The same length keeps columns right.
const NAMESPACE_ALIAS: &str = "namespac_";

/// Names that the language defines, and that parse as variables.
const LANGUAGE_NAMES: [&str; 16] = [
    "base64",
    "bool",
    "bytes",
    "double",
    "dyn",
    "google",
    "int",
    "list",
    "lists",
    "map",
    "math",
    "null_type",
    "optional",
    "string",
    "strings",
    "uint",
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders] {
        // This fails only on a clash of names, and the missing function is then reported wherever it is used.
        let _ = env.add_extension(extension);
    }
    Arc::new(env)
});

/// A compiled CEL expression.
#[derive(Debug, Clone, Display)]
#[display("{source}")]
pub struct Expression {
    source: String,
    program: Arc<Program>,
    variables: BTreeSet<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot evaluate `{expression}`: {cause}")]
pub struct EvalError {
    pub expression: String,
    pub cause: String,
}

impl Expression {
    /// Refuses a variable that will not be in scope.
    pub fn check(&self, known: &[&str]) -> Result<(), Problem> {
        let unknown = self.variables.iter().find(|name| !known.contains(&name.as_str()));
        unknown.map_or(Ok(()), |name| Err(Problem::unknown("variable", name, known)))
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.variables.contains(variable) || (LANGUAGE_NAMES.contains(&variable) && self.source.contains(variable))
    }

    /// Whether `name` can be written as a variable.
    pub fn is_variable(name: &str) -> bool {
        name.parse::<Self>().is_ok_and(|parsed| parsed.variables.contains(name))
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<Value, EvalError> {
        let mut context = context();
        for name in &self.variables {
            let value = scope.get(name).ok_or_else(|| self.error(format!("`{name}` has not been saved")))?;
            context.add_variable_from_value(if name == "namespace" { NAMESPACE_ALIAS } else { name }, to_cel(&value));
        }
        // A KUTTL reference may be named `map` or `list`.
        for (name, value) in LANGUAGE_NAMES.into_iter().filter_map(|name| Some((name, scope.get(name)?))) {
            context.add_variable_from_value(name, to_cel(&value));
        }
        let value = self.program.execute(&context).map_err(|cause| self.error(cause))?;
        value.json().map_err(|cause| self.error(cause))
    }

    pub fn is_true(&self, scope: &Scope) -> Result<bool, EvalError> {
        let value = self.evaluate(scope)?;
        value.as_bool().ok_or_else(|| self.error(format!("it gives {value}, not true or false")))
    }

    /// The error says why the expression is not true: it is false, or cannot be evaluated.
    pub fn require_true(&self, scope: &Scope) -> Result<(), String> {
        let is_true = self.is_true(scope).map_err(|error| error.to_string())?;
        if is_true { Ok(()) } else { Err(format!("`{self}` is false")) }
    }

    fn error(&self, cause: impl ToString) -> EvalError {
        EvalError { expression: self.source.clone(), cause: cause.to_string() }
    }
}

impl FromStr for Expression {
    type Err = Problem;

    fn from_str(source: &str) -> Result<Self, Problem> {
        let source = source.trim();
        if source.len() > MAX_LENGTH {
            return Err(Problem::new(format!("this expression is over the limit of {MAX_LENGTH} bytes")));
        }
        check_size(source)?;
        let program = ENV.compile(&rename_namespace(source)).map_err(|errors| {
            let cause = errors.errors.first().map_or(String::new(), |error| {
                let cause = error.msg.split(" expecting ").next().unwrap_or_default();
                format!("{} at character {}", cause.trim_start_matches("Syntax error: "), error.pos.1)
            });
            let hint = if source.starts_with("${{") {
                "this key takes a bare expression: leave out `${{` and `}}`"
            } else {
                "expressions are CEL, such as `lease.metadata.name == 'a'` or `size(body.items) > 0`"
            };
            Problem::new(format!("bad expression `{source}`: {cause}")).hint(hint)
        })?;
        if let Some(unknown) = program.references().functions().into_iter().find(|name| !function_exists(name)) {
            return Err(Problem::new(format!("unknown function `{unknown}` in `{source}`"))
                .hint("CEL's standard functions and its strings, lists, math and base64 extensions are available"));
        }
        let mut variables = BTreeSet::new();
        free_variables(program.expression(), &[], &mut variables);
        Ok(Self { source: source.to_owned(), program: Arc::new(program), variables })
    }
}

from_text!(Expression, {"type": "string", "description": "A CEL expression"});

fn check_size(source: &str) -> Result<(), Problem> {
    let mut depth = 0usize;
    let mut operators = 0;
    for byte in outside_literals(source).flat_map(|code| source[code].bytes()) {
        depth = (depth + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        operators += usize::from(b"+-*/%.?!<>=[".contains(&byte));
        if depth > MAX_DEPTH || operators > MAX_OPERATORS {
            let limit = format!("{MAX_DEPTH} nested brackets or {MAX_OPERATORS} operators");
            return Err(Problem::new(format!("this expression is over the limit of {limit}")).hint("split it"));
        }
    }
    Ok(())
}

fn context() -> Context<'static, 'static> {
    fn within(This(version): This<Arc<String>>, range: Arc<String>) -> Result<bool, ExecutionError> {
        let refuse = |problem: Problem| ExecutionError::function_error("within", problem.message);
        let range: Range = range.parse().map_err(refuse)?;
        Ok(range.contains(version.parse::<Version>().map_err(refuse)?))
    }
    let mut context = Context::with_env(ENV.clone());
    let _ = context.add_function("within", within);
    context
}

/// The cel crate lists no functions, but it answers a call of an unknown one with its own kind of error.
fn function_exists(name: &str) -> bool {
    let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
    let declared = |receiver: &&str| {
        let outcome = ENV.compile(&format!("{receiver}{name}()")).map(|program| program.execute(&context()));
        !matches!(outcome, Ok(Err(ExecutionError::UndeclaredReference(_))))
    };
    is_operator || ["", "''.", "base64.", "lists.", "math.", "optional.", "strings."].iter().any(declared)
}

fn free_variables(node: &IdedExpr, bound: &[&str], found: &mut BTreeSet<String>) {
    let mut visit = |child: &IdedExpr| free_variables(child, bound, found);
    match &node.expr {
        Expr::Ident(name) if name == NAMESPACE_ALIAS => drop(found.insert("namespace".into())),
        Expr::Ident(name) if bound.contains(&name.as_str()) || LANGUAGE_NAMES.contains(&name.as_str()) => {}
        Expr::Ident(name) => drop(found.insert(name.clone())),
        Expr::Select(select) => visit(&select.operand),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).for_each(visit),
        Expr::List(list) => list.elements.iter().for_each(visit),
        Expr::Map(map) => {
            for entry in &map.entries {
                if let EntryExpr::MapEntry(entry) = &entry.expr {
                    visit(&entry.key);
                    visit(&entry.value);
                }
            }
        }
        Expr::Comprehension(each) => {
            visit(&each.iter_range);
            visit(&each.accu_init);
            let own = [Some(&each.iter_var), each.iter_var2.as_ref(), Some(&each.accu_var)];
            let inner: Vec<&str> = bound.iter().copied().chain(own.into_iter().flatten().map(String::as_str)).collect();
            for child in [&each.loop_cond, &each.loop_step, &each.result] {
                free_variables(child, &inner, found);
            }
        }
        Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn rename_namespace(source: &str) -> String {
    let mut renamed = source.to_owned();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    for code in outside_literals(source) {
        for (offset, word) in source[code.clone()].match_indices("namespace") {
            let start = code.start + offset;
            let end = start + word.len();
            let is_field = source[..start].trim_end().trim_end_matches('?').ends_with('.');
            if !is_field && !source[..start].ends_with(is_word) && !source[end..].starts_with(is_word) {
                renamed.replace_range(start..end, NAMESPACE_ALIAS);
            }
        }
    }
    renamed
}

/// The stretches of `source` that lie between CEL's string literals.
pub(super) fn outside_literals(source: &str) -> impl Iterator<Item = Span<usize>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next?;
        let Some(open) = source[start..].find(['\'', '"']).map(|offset| start + offset) else {
            next = None;
            return Some(start..source.len());
        };
        let bytes = source.as_bytes();
        let quote = &bytes[open..open + if bytes[open..].starts_with(&[bytes[open]; 3]) { 3 } else { 1 }];
        let raw = source[..open].ends_with(['r', 'R']);
        let mut at = open + quote.len();
        while at < bytes.len() && !bytes[at..].starts_with(quote) {
            at += if bytes[at] == b'\\' && !raw { 2 } else { 1 };
        }
        next = (at < bytes.len()).then_some(at + quote.len());
        Some(start..open)
    })
}

/// The cel crate's own conversion makes non-negative integers `uint`, which cannot be added to a literal `1`.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or(number.as_f64().unwrap_or(f64::NAN).into(), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(to_cel)).into(),
        Value::Object(fields) => fields.iter().map(|(k, v)| (k.as_str(), to_cel(v))).collect::<HashMap<_, _>>().into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(source: &str) -> Result<Value, EvalError> {
        let scope = Scope::default()
            .with("namespace", json!("ns"))
            .with("version", json!("1.30.3"))
            .with("pod", json!({"namespace": "other", "replicas": 2}));
        source.parse::<Expression>().unwrap().evaluate(&scope)
    }

    #[test]
    fn namespace_is_a_variable_but_stays_a_field_and_a_word() {
        let value = evaluate(r#"namespace + ' namespace ' + pod.namespace + "\"namespace" + pod.?namespace.value()"#);
        assert_eq!(value.unwrap(), json!("ns namespace other\"namespaceother"));
    }

    #[test]
    fn integers_extensions_and_ranges_work() {
        assert_eq!(evaluate("pod.replicas + 1").unwrap(), json!(3));
        assert_eq!(evaluate("base64.encode(bytes('A'.lowerAscii()))").unwrap(), json!("YQ=="));
        assert_eq!(evaluate("[version.within('>=1.30'), version.within('<1.30')]").unwrap(), json!([true, false]));
    }

    #[test]
    fn mistakes_are_found_without_running() {
        let check = |source: &str| source.parse::<Expression>().and_then(|parsed| parsed.check(&["lease"]));
        assert_eq!(check("lease.items.all(i, type(i) == int)"), Ok(()));
        assert_eq!(check("laese.a").unwrap_err().hint.unwrap(), "did you mean `lease`?");
        assert!(check("[1].all(i, i > 0) && i > 0").is_err());
        assert!(check("sise(lease)").unwrap_err().message.contains("unknown function `sise`"));
        assert!(check("1 +").unwrap_err().message.contains("at character 4"));
    }
}
