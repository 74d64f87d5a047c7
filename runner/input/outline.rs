//! A digest for each item of a YAML file's top-level lists, such as its tests, so that an edit of one changes no other.
//! Comments and layout do not count. An alias counts as what it stands for, and a scalar as it was typed.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Marker, Parser};

use super::{Document, Position};
use crate::model::{Digest, Digester};

/// An item is inside the document's mapping, and a list in that.
const ITEM_DEPTH: usize = 2;

pub struct ItemDigests {
    whole: Digest,
    /// In the file's order.
    items: Vec<Item>,
}

struct Item {
    start: Position,
    /// The end of the item's last scalar or alias.
    end: Position,
    digest: Digest,
}

/// A mapping or a list that has not ended yet.
struct OpenCollection {
    start: Position,
    anchor: usize,
    digester: Digester,
}

impl ItemDigests {
    pub fn of(document: &Document) -> Self {
        Self { whole: Digest::of(document.text()), items: items(document.text()).unwrap_or_default() }
    }

    /// The digest of the item that is written at `at`, or else of the whole file.
    pub fn digest_at(&self, at: Position) -> Digest {
        let item = self.items[..self.items.partition_point(|item| item.start <= at)].last();
        item.filter(|item| at < item.end).map_or(self.whole, |item| item.digest)
    }
}

fn items(text: &str) -> Option<Vec<Item>> {
    let position = |marker: Marker| Position { line: marker.line(), column: marker.col() + 1 };
    let mut items = Vec::new();
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut anchors = HashMap::new();
    let mut end = Position { line: 1, column: 1 };
    for next in Parser::new_from_str(text) {
        let (event, span) = next.ok()?;
        let start = position(span.start);
        let (start, anchor, digest) = match &event {
            Event::SequenceStart(_, anchor, tag) | Event::MappingStart(_, anchor, tag) => {
                let mut digester = Digester::default();
                digester.add((matches!(event, Event::SequenceStart(..)), tag.as_ref().map(ToString::to_string)));
                open.push(OpenCollection { start, anchor: *anchor, digester });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let OpenCollection { start, anchor, digester } = open.pop()?;
                (start, anchor, digester.digest())
            }
            Event::Scalar(value, style, anchor, tag) => {
                end = position(span.end);
                (start, *anchor, Digest::of((value, style, tag.as_ref().map(ToString::to_string))))
            }
            Event::Alias(anchor) => {
                end = position(span.end);
                (start, 0, *anchors.get(anchor)?)
            }
            Event::UnresolvedAlias(_) => return None,
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, digest);
        }
        items.extend((open.len() == ITEM_DEPTH).then_some(Item { start, end, digest }));
        open.last_mut().into_iter().for_each(|parent| parent.digester.add(digest));
    }
    Some(items)
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, de::IgnoredAny};

    use super::*;
    use crate::input::Located;

    fn digests(text: &str) -> Vec<Digest> {
        #[derive(Deserialize)]
        struct File {
            tests: Vec<Located<IgnoredAny>>,
        }
        let document = Document::new("a.yaml", text);
        let outline = ItemDigests::of(&document);
        let tests = document.parse_all::<File>().unwrap().into_iter().flat_map(|file| file.tests);
        tests.map(|test| outline.digest_at(test.at)).collect()
    }

    /// Which tests of `text` differ once `from` is replaced.
    fn changed(text: &str, from: &str, to: &str) -> Vec<usize> {
        let pairs = digests(text).into_iter().zip(digests(&text.replacen(from, to, 1)));
        pairs.enumerate().filter(|(_, (a, b))| a != b).map(|(index, _)| index).collect()
    }

    #[test]
    fn an_edit_changes_its_own_item_and_those_that_refer_to_it() {
        let text = "setup: [&s {x: é1}]\ntests:\n  - &a\n    n: [1.10, &v é2]\n  - {n: *v, m: b}\n  - <<: *s\n    m: c\n  - *a\n\
                    ---\ntests: [{é: d}, {n: e}]\n";
        let edits: [(&str, &str, &[usize]); 8] = [
            ("1.10", "1.1", &[0, 3]),
            ("é2", "z", &[0, 1, 3]),
            ("é1", "z", &[2]),
            ("m: b", "m: 'b'", &[1]),
            ("m: c", "m: [c]", &[2]),
            ("n: e", "n: f", &[5]),
            ("tests:\n", "# a comment\n\ntests:\n", &[]),
            ("{n: *v, m: b}", "n: *v\n    m: b", &[]),
        ];
        for (from, to, expected) in edits {
            assert_eq!(changed(text, from, to), expected, "{from}");
        }
    }

    #[test]
    fn items_that_come_from_elsewhere_depend_on_the_whole_file() {
        assert_eq!(changed("x: {y: &all [{n: a}, {n: b}]}\ntests: *all\n", "n: b", "n: c").last(), Some(&1));
    }
}
