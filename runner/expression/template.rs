use std::{fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{EvalError, Scope, Text};
use crate::{
    input::{Located, Manifest, check_key_count},
    model::{Object, with_schema},
};

/// JSON whose strings and keys may hold `${{ CEL }}`.
#[derive(Debug, Clone)]
pub enum Template {
    /// A value whose strings are not interpolated.
    Fixed(Arc<Value>),
    /// An object from a file, whose strings are not interpolated.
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

    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(key, _)| key.as_literal() == Some(name)).map(|(_, value)| value)
    }

    /// The string at the end of `path`, as written. Meant for an object's `apiVersion`, `kind` and names.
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

    /// How many values the template has, at any depth.
    pub fn size(&self) -> usize {
        match self {
            Self::Fixed(_) | Self::File(_) | Self::Text(_) => 1,
            Self::List(items) => 1 + items.iter().map(Self::size).sum::<usize>(),
            Self::Map(fields) => 1 + fields.iter().map(|(_, value)| value.size()).sum::<usize>(),
        }
    }

    /// `None` if the template has expressions.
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

/// A [`Template`] whose position is not known yet.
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
