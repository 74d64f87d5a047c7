//! The little of Kubernetes' JSON and protobuf that the proxy reads and writes.

use bytes::{Buf, Bytes, BytesMut};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::model::WriteVerb;

/// Begins an object in protobuf. An envelope with its type and its bytes follows.
const MAGIC: &[u8] = b"k8s\0";
const EXPIRED: (u16, &str, &str) = (410, "Expired", "too old resource version");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Json,
    Protobuf,
}

/// An object's metadata, or the details of the Status that answers a deletion.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonObject {
    kind: String,
    metadata: Metadata,
}

impl Metadata {
    /// Empty for anything that is no object, such as a JSON patch.
    pub fn of(object: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Status {
            details: Metadata,
        }
        match object.strip_prefix(MAGIC) {
            Some(envelope) => Self::of_protobuf(envelope).unwrap_or_default(),
            None => match serde_json::from_slice(object).unwrap_or_default() {
                JsonObject { kind, .. } if kind == "Status" => {
                    serde_json::from_slice(object).map(|Status { details }| details).unwrap_or_default()
                }
                JsonObject { metadata, .. } => metadata,
            },
        }
    }

    fn of_protobuf(envelope: &[u8]) -> Option<Self> {
        let object = field(envelope, 2)?;
        let text = |message, number| {
            Some(String::from_utf8_lossy(field(message, number).filter(|text| !text.is_empty())?).into_owned())
        };
        if field(field(envelope, 1)?, 2)? == b"Status" {
            let details = field(object, 5)?;
            return Some(Self { name: text(details, 1), uid: text(details, 6), ..Self::default() });
        }
        let metadata = field(object, 1)?;
        Some(Self {
            name: text(metadata, 1),
            generate_name: text(metadata, 2),
            namespace: text(metadata, 3),
            uid: text(metadata, 5),
            resource_version: text(metadata, 6),
            deletion_timestamp: field(metadata, 9).map(|_| IgnoredAny),
            finalizers: field(metadata, 14).map(|_| vec![IgnoredAny]),
        })
    }

    pub fn revision(&self) -> Option<u64> {
        self.resource_version.as_ref()?.parse().ok()
    }

    /// The write that removes the last finalizer is answered with the object's old revision.
    pub fn is_finalized(&self) -> bool {
        self.deletion_timestamp.is_some() && self.finalizers.as_ref().is_none_or(Vec::is_empty)
    }
}

impl Encoding {
    pub fn of(headers: &http::HeaderMap) -> Self {
        let media = headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if media.is_some_and(|media| media.contains("protobuf")) { Self::Protobuf } else { Self::Json }
    }

    /// Takes one whole event from the start of a watch's bytes.
    pub fn next_frame(self, buffer: &mut BytesMut) -> Option<Bytes> {
        let length = match self {
            Self::Json => memchr::memchr(b'\n', buffer)? + 1,
            Self::Protobuf => 4 + buffer.get(..4)?.get_u32() as usize,
        };
        (length <= buffer.len()).then(|| buffer.split_to(length).freeze())
    }

    /// `None` for a bookmark or an error.
    pub fn change_in(self, frame: &[u8]) -> Option<(WriteVerb, Metadata)> {
        #[derive(Deserialize)]
        struct Event {
            r#type: String,
            object: JsonObject,
        }
        let (name, metadata) = match self {
            Self::Json => serde_json::from_slice(frame)
                .ok()
                .map(|event: Event| (event.r#type.into_bytes(), event.object.metadata))?,
            Self::Protobuf => {
                (field(frame.get(4..)?, 1)?.to_vec(), Metadata::of(field(field(frame.get(4..)?, 2)?, 1)?))
            }
        };
        let verbs = [("ADDED", WriteVerb::Create), ("MODIFIED", WriteVerb::Update), ("DELETED", WriteVerb::Delete)];
        verbs
            .into_iter()
            .find(|(known, _)| known.as_bytes() == name)
            .map(|(_, verb)| (verb, metadata))
    }

    /// The event that ends a watch whose revision the server no longer has.
    pub fn expiry(self) -> Bytes {
        let (code, reason, message) = EXPIRED;
        if self == Self::Json {
            return format!("{}\n", json!({"type": "ERROR", "object": status(code, reason, message)})).into();
        }
        let texts =
            [(1, ""), (2, "Failure"), (3, message), (4, reason)].map(|(number, text)| encoded(number, text.as_bytes()));
        let status = [texts.concat(), vec![6 << 3], varint(code.into())].concat();
        let envelope =
            [MAGIC, &encoded(1, &[encoded(1, b"v1"), encoded(2, b"Status")].concat()), &encoded(2, &status)].concat();
        let event = [encoded(1, b"ERROR"), encoded(2, &encoded(1, &envelope))].concat();
        [&(event.len() as u32).to_be_bytes()[..], &event].concat().into()
    }
}

pub(super) fn status(code: u16, reason: &str, message: &str) -> serde_json::Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": message, "reason": reason, "code": code})
}

/// The first string or message with that number. Kubernetes' messages have only those and varints.
fn field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    loop {
        let (tag, value) = (read_varint(&mut message)?, read_varint(&mut message)?);
        if tag & 7 == 2 {
            let content = message.split_off(..usize::try_from(value).ok()?)?;
            if tag >> 3 == number {
                return Some(content);
            }
        }
    }
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    )
}

fn varint(value: usize) -> Vec<u8> {
    let low = (value & 0x7f) as u8;
    if value < 0x80 { vec![low] } else { [vec![low | 0x80], varint(value >> 7)].concat() }
}

fn encoded(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(content.len()), content].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_encodings_give_the_same_change_however_the_stream_is_cut() {
        let name = "a".repeat(200);
        let metadata =
            [encoded(1, name.as_bytes()), encoded(2, b""), vec![7 << 3, 0x81, 1], encoded(6, b"42")].concat();
        let object = [MAGIC, &encoded(1, &encoded(2, b"Pod")), &encoded(2, &encoded(1, &metadata))].concat();
        let event = [encoded(1, b"DELETED"), encoded(2, &encoded(1, &object))].concat();
        let protobuf = [&(event.len() as u32).to_be_bytes()[..], &event].concat();
        let json = format!(
            "{}\n",
            json!({"type": "DELETED", "object": {"metadata": {"name": name, "resourceVersion": "42"}}})
        );
        for (encoding, bytes) in [(Encoding::Protobuf, &protobuf[..]), (Encoding::Json, json.as_bytes())] {
            let (mut buffer, mut changes) = (BytesMut::new(), Vec::new());
            for byte in [bytes, &encoding.expiry()].concat() {
                buffer.extend([byte]);
                changes.extend(encoding.next_frame(&mut buffer).map(|frame| encoding.change_in(&frame)));
            }
            let expected =
                Metadata { name: Some(name.clone()), resource_version: Some("42".into()), ..Metadata::default() };
            assert_eq!(changes, [Some((WriteVerb::Delete, expected)), None]);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_are_read_with_no_panic_and_nothing_is_made_up(bytes: Vec<u8>) {
            prop_assert_eq!(Metadata::of(&[MAGIC, &bytes].concat()).revision(), None);
            prop_assert!(Encoding::Protobuf.change_in(&bytes).is_none());
        }
    }
}
