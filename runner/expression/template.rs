use std::{fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{EvalError, Scope, Text};
use crate::{
    input::{Located, Manifest, check_key_count},
    model::{Object, Problem, with_schema},
};

/// JSON whose strings and keys may hold `${{ CEL }}`.
#[derive(Debug, Clone)]
pub enum Template {
    /// Taken as it is, whatever its strings hold.
    Fixed(Arc<Value>),
    /// The same for an object of a file.
    File(Manifest),
    Text(Located<Text>),
    List(Box<[Template]>),
    Map(Box<[(Located<Text>, Template)]>),
}

impl Template {
    pub fn render(&self, scope: &Scope) -> Result<Value, EvalError> {
        match self {
            Self::Fixed(value) => Ok(Value::clone(value)),
            Self::File(manifest) => manifest
                .object()
                .map(Object::into_value)
                .map_err(|cause| EvalError { expression: manifest.place.to_string(), cause: cause.to_string() }),
            Self::Text(text) => text.value(scope),
            Self::List(items) => items.iter().map(|item| item.render(scope)).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(key, value)| Ok((key.render(scope)?, value.render(scope)?))).collect()
            }
        }
    }

    pub fn check(&self, known: &[String]) -> Result<(), Located<Problem>> {
        let check = |text: &Located<Text>| text.check(known).map_err(|value| Located { value, at: text.at });
        match self {
            Self::Fixed(_) | Self::File(_) => Ok(()),
            Self::Text(text) => check(text),
            Self::List(items) => items.iter().try_for_each(|item| item.check(known)),
            Self::Map(fields) => {
                fields.iter().try_for_each(|(key, value)| check(key).and_then(|()| value.check(known)))
            }
        }
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(key, _)| key.as_literal() == Some(name)).map(|(_, value)| value)
    }

    /// The string at the end of `path`, as it is written. It is for an object's `apiVersion`, `kind` and names.
    pub fn text_at(&self, path: &[&str]) -> Option<Text> {
        match (self, path) {
            (Self::Fixed(value), _) => {
                path.iter().try_fold(&**value, |value, key| value.get(key))?.as_str().map(Text::literal)
            }
            (Self::File(manifest), _) => Self::Fixed(Arc::new(manifest.header.value().clone())).text_at(path),
            (Self::Text(text), []) => Some(text.value.clone()),
            (_, [key, rest @ ..]) => self.field(key)?.text_at(rest),
            _ => None,
        }
    }

    /// How many values are written in it.
    pub fn size(&self) -> usize {
        match self {
            Self::Fixed(_) | Self::File(_) | Self::Text(_) => 1,
            Self::List(items) => 1 + items.iter().map(Self::size).sum::<usize>(),
            Self::Map(fields) => 1 + fields.iter().map(|(_, value)| value.size()).sum::<usize>(),
        }
    }

    /// Its value, if it has no expressions.
    pub fn as_literal(&self) -> Option<Value> {
        match self {
            Self::Fixed(value) => Some(Value::clone(value)),
            Self::File(manifest) => manifest.object().ok().map(Object::into_value),
            Self::Text(text) => text.as_literal().map(Value::from),
            Self::List(items) => items.iter().map(Self::as_literal).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(key, value)| Some((key.as_literal()?, value.as_literal()?))).collect()
            }
        }
    }
}

enum Node {
    Text(Text),
    Other(Template),
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Located { value, at } = Located::deserialize(deserializer)?;
        Ok(match value {
            Node::Text(value) => Self::Text(Located { value, at }),
            Node::Other(template) => template,
        })
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

fn fixed<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok(Node::Other(Template::Fixed(Arc::new(value.into()))))
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        fixed(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        fixed(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        fixed(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        fixed(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        fixed(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        fixed(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        text.parse().map(Node::Text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Node, A::Error> {
        Box::deserialize(de::value::SeqAccessDeserializer::new(items)).map(|items| Node::Other(Template::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut fields = Vec::new();
        while let Some(field) = map.next_entry()? {
            fields.push(field);
            check_key_count(fields.len())?;
        }
        Ok(Node::Other(Template::Map(fields.into())))
    }
}

with_schema!(Template, {});
