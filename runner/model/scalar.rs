//! Small YAML shapes that several files share.

use std::{borrow::Cow, fmt, marker::PhantomData, path::PathBuf, str::FromStr, time::Duration};

use derive_more::Display;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_saphyr::Spanned;

use super::Problem;

/// Reads a type through its `FromStr`, from a scalar exactly as it was typed.
macro_rules! from_text {
    ($type:ty, $($schema:tt)+) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
        $crate::model::with_schema!($type, $($schema)+);
    };
}

/// Gives a type with a hand-written `Deserialize` its JSON Schema.
macro_rules! with_schema {
    ($type:ty, $($schema:tt)+) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($($schema)+)
            }
        }
    };
}

/// Writes a type through its `Display`.
macro_rules! to_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

pub(crate) use from_text;
pub(crate) use to_text;
pub(crate) use with_schema;

/// A length of time, such as `8s` or `1m30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{}", humantime::format_duration(*_0))]
pub struct Timeout(pub Duration);

impl Timeout {
    pub const LONGEST: Self = Self(Duration::from_secs(7 * 24 * 3600));
}

impl FromStr for Timeout {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match humantime::parse_duration(text) {
            Ok(duration) if !duration.is_zero() && duration <= Self::LONGEST.0 => Ok(Self(duration)),
            _ => Err(Problem::new(format!("`{text}` is not a time-out"))
                .hint("give a number above 0 and a unit, such as `500ms`, `8s` or `2m`; a week at most")),
        }
    }
}

from_text!(Timeout, {"type": "string", "examples": ["8s", "2m"]});

/// Reads a `T` by the shape of the YAML value. Unlike an untagged enum, this keeps the places of errors.
struct ByShape<T>(PhantomData<T>);

/// Reads one scalar or a list that is not empty. Each is parsed from the text as typed: `1.30` is not `1.3`.
pub(super) fn version_list<'de, D: Deserializer<'de>, T: FromStr<Err = Problem>>(
    deserializer: D,
) -> Result<impl Iterator<Item = T>, D::Error> {
    let spanned = Spanned::<Versions<T>>::deserialize(deserializer)?;
    let parse = |text: &str| text.parse().map(Parsed).map_err(de::Error::custom);
    let items = match spanned.value {
        Versions::List(items) if items.is_empty() => {
            return Err(de::Error::custom(Problem::new("the list of versions is empty").hint("name a version")));
        }
        Versions::List(items) => items,
        Versions::Text(text) => vec![parse(&text)?],
        Versions::Float(number) => {
            // The parser has dropped trailing zeros, but the span still tells how many digits there were.
            let whole = number.trunc().to_string().len();
            let decimals = (spanned.defined.span().len() as usize).saturating_sub(whole + 1).min(9);
            vec![parse(&format!("{number:.decimals$}"))?]
        }
    };
    Ok(items.into_iter().map(|Parsed(item)| item))
}

enum Versions<T> {
    Text(String),
    Float(f64),
    List(Vec<Parsed<T>>),
}

struct Parsed<T>(T);

impl<'de, T: FromStr<Err = Problem>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

impl<'de, T: FromStr<Err = Problem>> Deserialize<'de> for Versions<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape::<Self>(PhantomData))
    }
}

impl<'de, T: FromStr<Err = Problem>> Visitor<'de> for ByShape<Versions<T>> {
    type Value = Versions<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list of values")
    }

    fn visit_str<E>(self, text: &str) -> Result<Versions<T>, E> {
        Ok(Versions::Text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Versions<T>, E> {
        Ok(Versions::Text(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Versions<T>, E> {
        Ok(Versions::Float(number))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Versions<T>, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Versions::List)
    }
}

/// A mapping with a `path` key, or just that path.
#[derive(Debug, Clone)]
pub struct PathOr<T>(pub T);

impl<'de, T: Deserialize<'de> + From<PathBuf>> Deserialize<'de> for PathOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape::<Self>(PhantomData)).map(Self)
    }
}

impl<'de, T: Deserialize<'de> + From<PathBuf>> Visitor<'de> for ByShape<PathOr<T>> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or a mapping with `path`; put quotes around a path that is a number")
    }

    fn visit_str<E>(self, path: &str) -> Result<T, E> {
        Ok(PathBuf::from(path).into())
    }

    fn visit_u64<E: de::Error>(self, path: u64) -> Result<T, E> {
        self.visit_str(&path.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

impl<T: JsonSchema> JsonSchema for PathOr<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("PathOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}

#[derive(Debug, Clone)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ByShape::<Self>(PhantomData)).map(Self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ByShape<OneOrMany<T>> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one entry or a list of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        let as_number = |number| T::deserialize(de::value::U64Deserializer::<E>::new(number));
        match T::deserialize(de::value::StrDeserializer::<E>::new(text)) {
            Err(_) if text.parse().is_ok_and(|number| as_number(number).is_ok()) => {
                let problem = Problem::new(format!("\"{text}\" is in quotes, so it is text and not a number"));
                Err(E::custom(problem.hint(format!("write {text} without the quotes"))))
            }
            one => Ok(vec![one?]),
        }
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(de::value::U64Deserializer::new(number))?])
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(map))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({"anyOf": [one, {"type": "array", "items": one}]})
    }
}
