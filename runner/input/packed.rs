//! A value as compact JSON text, which takes a tenth of the memory of a tree. No tree is built on the way.

use std::fmt;

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

pub(super) struct Packed(pub Bytes);

/// Appends one value.
struct Writer<'a>(&'a mut Vec<u8>);

/// Appends one key, which is text whatever it looks like.
struct KeyWriter<'a>(&'a mut Vec<u8>);

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        Writer(&mut json).deserialize(deserializer)?;
        Ok(Self(json.into_boxed_slice().into()))
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> DeserializeSeed<'de> for KeyWriter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(Writer(self.0))
    }
}

impl Writer<'_> {
    fn scalar<E: Error>(self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    /// Ends a list or a mapping, and removes the comma after its last item.
    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}

macro_rules! visit_scalars {
    ($($visit:ident($type:ty)),+) => {
        $(fn $visit<E: Error>(self, value: $type) -> Result<(), E> {
            self.scalar(value)
        })+
    };
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Writer(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        let mut keys = 0;
        while entries.next_key_seed(KeyWriter(self.0))?.is_some() {
            keys += 1;
            super::check_key_count(keys)?;
            self.0.push(b':');
            entries.next_value_seed(Writer(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::input::Document;

    #[test]
    fn it_says_what_the_tree_would() {
        let text = r#"
base: &b {mode: 0644, flag: yes, 80: http, true: 1, 1.50: x, "a,": ","}
merged: {<<: *b, mode: 1}
scalars: [~, "", -1, 1.5, 1e3, 18446744073709551615, 18446744073709551616, 0x1f, 2020-01-01, "é\n\"", !!str 1, !!binary YQ==]
empty: [{}, [], [[]], {a: }]
"#;
        let document = Document::new("a", text);
        let Packed(json) = document.parse().unwrap().unwrap();
        assert_eq!(json, document.parse::<Value>().unwrap().unwrap().to_string());
    }
}
