use std::{collections::BTreeMap, str::FromStr};

use derive_more::Display;
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::{EvalError, Expression, Scope, program::outside_literals};
use crate::{
    input::Located,
    model::{Problem, from_text},
};

pub type Texts = BTreeMap<String, Located<Text>>;

/// A string in which each `${{ CEL }}` is replaced by its value.
#[derive(Debug, Clone, Display)]
#[display("{}", _0.iter().format(""))]
pub struct Text(Box<[Piece]>);

#[derive(Debug, Clone, Display)]
pub enum Piece {
    Literal(String),
    #[display("${{{{ {_0} }}}}")]
    Expression(Box<Expression>),
}

impl Text {
    pub fn literal(text: &str) -> Self {
        Self(Box::new([Piece::Literal(text.to_owned())]))
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    pub fn as_literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Expression(one) = piece { Some(&**one) } else { None })
    }

    pub fn render(&self, scope: &Scope) -> Result<String, EvalError> {
        self.0.iter().map(|piece| piece.render(scope)).collect()
    }

    /// Like [`Self::render`], but a string that is one expression keeps the type of its value.
    pub fn value(&self, scope: &Scope) -> Result<Value, EvalError> {
        match &self.0[..] {
            [Piece::Expression(expression)] => expression.evaluate(scope),
            _ => self.render(scope).map(Value::String),
        }
    }
}

impl Piece {
    pub fn render(&self, scope: &Scope) -> Result<String, EvalError> {
        match self {
            Self::Literal(text) => Ok(text.clone()),
            Self::Expression(expression) => expression.evaluate(scope).map(into_text),
        }
    }
}

/// A string as it is, and any other value as JSON.
pub fn into_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

impl FromStr for Text {
    type Err = Problem;

    fn from_str(mut rest: &str) -> Result<Self, Problem> {
        let mut pieces = Vec::new();
        while let Some((before, inside)) = rest.split_once("${{") {
            let end = closing_braces(inside).ok_or_else(|| {
                Problem::new("`${{` has no closing `}}`")
                    .hint("for the three characters themselves, write `${{ '${{' }}`")
            })?;
            pieces.extend((!before.is_empty()).then(|| Piece::Literal(before.to_owned())));
            pieces.push(Piece::Expression(Box::new(inside[..end].parse()?)));
            rest = &inside[end + 2..];
        }
        pieces.extend((!rest.is_empty()).then(|| Piece::Literal(rest.to_owned())));
        Ok(Self(pieces.into()))
    }
}

/// The `}}` that ends an expression, which may hold maps and strings with braces of their own.
fn closing_braces(source: &str) -> Option<usize> {
    let mut depth = 0usize;
    let bytes = source.as_bytes();
    outside_literals(source).flatten().find(|&at| {
        match bytes[at] {
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            b'}' => return bytes.get(at + 1) == Some(&b'}'),
            _ => {}
        }
        false
    })
}

from_text!(Text, {"type": ["string", "number", "boolean"]});

/// A regular expression. Interpolated values match as plain text.
#[derive(Debug, Clone)]
pub struct Pattern(pub Text);

impl Pattern {
    pub fn compile(&self, scope: &Scope) -> Result<Regex, EvalError> {
        let piece = |piece: &Piece| match piece {
            Piece::Literal(text) => Ok(text.clone()),
            Piece::Expression(_) => piece.render(scope).map(|value| regex::escape(&value)),
        };
        let source: String = self.0.pieces().iter().map(piece).try_collect()?;
        Self::regex(&source).map_err(|problem| EvalError { expression: self.0.to_string(), cause: problem.message })
    }

    pub fn regex(source: &str) -> Result<Regex, Problem> {
        Regex::new(source).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            Problem::new(format!("`{source}` is not a regular expression: {cause}"))
                .hint(r"put a backslash before a ( [ { . * + or ? that stands for itself")
        })
    }
}

impl FromStr for Pattern {
    type Err = Problem;

    fn from_str(source: &str) -> Result<Self, Problem> {
        let text: Text = source.parse()?;
        let sample = |piece: &Piece| if let Piece::Literal(text) = piece { text.clone() } else { "x".to_owned() };
        Self::regex(&text.0.iter().map(sample).collect::<String>())?;
        Ok(Self(text))
    }
}

from_text!(Pattern, {"type": ["string", "number"], "description": "A regular expression"});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn value(source: &str, x: Value) -> Value {
        source.parse::<Text>().unwrap().value(&Scope::default().with("x", x)).unwrap()
    }

    #[test]
    fn only_a_lone_expression_keeps_its_type() {
        assert_eq!(value("${{ x }}", json!(3)), json!(3));
        assert_eq!(value("${{ x }}${{x}}", json!(3)), json!("33"));
        assert_eq!(value("is ${{ x }}", json!([1])), json!("is [1]"));
    }

    #[test]
    fn braces_and_quotes_inside_do_not_end_it() {
        assert_eq!(value("${{ {'a': {'b': x}}}}", json!(1)), json!({"a": {"b": 1}}));
        assert_eq!(value("${{ '${{' }} it's ${{ \"}}\" }}", json!(1)), json!("${{ it's }}"));
        assert!("${{ x }".parse::<Text>().is_err());
    }

    #[test]
    fn a_value_in_a_pattern_is_plain_text() {
        let scope = Scope::default().with("x", json!("a.c"));
        let regex = "^${{ x }}$".parse::<Pattern>().unwrap().compile(&scope).unwrap();
        assert!(regex.is_match("a.c") && !regex.is_match("abc"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_are_inserted_once_and_unchanged(before in "[^$]+", x in ".*(\\$\\{\\{ x \\}\\})?", after in "[^$]*") {
            let rendered = value(&format!("{before}${{{{ x }}}}{after}"), json!(x));
            prop_assert_eq!(rendered, json!(format!("{before}{x}{after}")));
        }

        #[test]
        fn no_text_makes_the_parser_panic(source in r#"(\$\{\{|\}\}|['"\\{}é rx.(]|namespace){0,12}"#) {
            if let Ok(text) = source.parse::<Text>() {
                prop_assert_eq!(text.as_literal().is_some(), !source.contains("${{"));
            }
        }
    }
}
