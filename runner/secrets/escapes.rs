//! Finds a value that has been escaped for JSON, Go, XML or a URL, perhaps several times over.

use std::ops::Range;

use super::find_in_lines;

/// How many times a value may be escaped, as by JSON in a string in XML.
const MAX_LAYERS: usize = 3;
const SHORTEST_WRAP: usize = 60;

/// The byte that begins each kind of escape, and a decoder of what follows it. Only one kind is undone at a time, since
/// a value may itself hold what looks like another.
const ESCAPES: [(u8, Decoder); 3] = [(b'\\', backslash), (b'&', entity), (b'%', percent)];

/// Gives what an escape stands for, and how many bytes it took.
type Decoder = fn(&[u8]) -> Option<(Decoded, usize)>;
type Find<'a> = &'a dyn Fn(&[u8]) -> Vec<Range<usize>>;

enum Decoded {
    Byte(u8),
    Character(char),
}

#[derive(Default)]
struct Unescaped {
    text: Vec<u8>,
    /// The end of each escape: in `text`, and in the original.
    ends: Vec<(usize, usize)>,
}

/// What `find` finds in `text`, and under its escapes.
pub(super) fn find_through(text: &[u8], find: Find<'_>) -> Vec<Range<usize>> {
    let find = |text: &[u8]| [find(text), across_lines(text, find)].concat();
    // Line by line, since most lines have no escape, and few have several kinds.
    [find(text), find_in_lines(text, |line| under_escapes(line, MAX_LAYERS, &find))].concat()
}

fn under_escapes(text: &[u8], layers: usize, find: Find<'_>) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for (first, decode) in ESCAPES.into_iter().filter(|_| layers > 0) {
        if let Some(plain) = Unescaped::of(text, first, decode) {
            let found = find(&plain.text).into_iter().chain(under_escapes(&plain.text, layers - 1, find));
            spans.extend(found.map(|span| plain.original(span.start)..plain.original(span.end).min(text.len())));
        }
    }
    spans.retain(|span| span.start < span.end);
    spans
}

/// `base64` and PEM break their output into lines.
fn across_lines(text: &[u8], find: Find<'_>) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let mut plain = Unescaped::default();
    let mut done = 0;
    for at in memchr::memchr_iter(b'\n', text) {
        let line = text[..at].strip_suffix(b"\r").unwrap_or(&text[..at]);
        let next = text.len() - text[at..].trim_ascii_start().len();
        if line.last_chunk::<SHORTEST_WRAP>().is_some_and(|end| end.iter().all(is_base64))
            && text.get(next).is_some_and(is_base64)
        {
            plain.text.extend_from_slice(&text[done..line.len()]);
            done = next;
            plain.ends.push((plain.text.len(), done));
        }
    }
    if done == 0 {
        return Vec::new();
    }
    plain.text.extend_from_slice(&text[done..]);
    let in_original = |span: Range<usize>| plain.original(span.start)..plain.original(span.end - 1) + 1;
    find(&plain.text).into_iter().map(in_original).collect()
}

impl Unescaped {
    /// `None` if there is no such escape.
    fn of(text: &[u8], first: u8, decode: Decoder) -> Option<Self> {
        let mut plain = Self::default();
        let mut done = 0;
        for at in memchr::memchr_iter(first, text) {
            let Some((decoded, length)) = decode(&text[at + 1..]).filter(|_| at >= done) else { continue };
            plain.text.extend_from_slice(&text[done..at]);
            match decoded {
                Decoded::Byte(byte) => plain.text.push(byte),
                Decoded::Character(c) => plain.text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            done = at + 1 + length;
            plain.ends.push((plain.text.len(), done));
        }
        (done > 0).then(|| {
            plain.text.extend_from_slice(&text[done..]);
            plain
        })
    }

    fn original(&self, position: usize) -> usize {
        let earlier = &self.ends[..self.ends.partition_point(|(end, _)| *end <= position)];
        earlier.last().map_or(position, |(end, original)| original + position - end)
    }
}

fn backslash(rest: &[u8]) -> Option<(Decoded, usize)> {
    let unit = |at: usize| u16::try_from(number(rest.get(at..at + 4)?, 16)?).ok();
    let byte = match *rest.first()? {
        b'u' => {
            let second = unit(7).filter(|_| rest.get(5..7) == Some(b"\\u"));
            let c = char::decode_utf16([unit(1)?].into_iter().chain(second)).next()?.ok()?;
            return Some((Decoded::Character(c), 6 * c.len_utf16() - 1));
        }
        b'U' => return Some((Decoded::Character(char::from_u32(number(rest.get(1..9)?, 16)?)?), 9)),
        b'x' => return percent(&rest[1..]).map(|(decoded, length)| (decoded, length + 1)),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        // A shell may put one before any of these.
        other if other.is_ascii_punctuation() || other == b' ' => other,
        _ => return None,
    };
    Some((Decoded::Byte(byte), 1))
}

fn entity(rest: &[u8]) -> Option<(Decoded, usize)> {
    let length = rest.iter().take(10).position(|byte| *byte == b';')?;
    let c = match &rest[..length] {
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        _ => return None,
    };
    Some((Decoded::Character(c), length + 1))
}

fn percent(rest: &[u8]) -> Option<(Decoded, usize)> {
    Some((Decoded::Byte(u8::try_from(number(rest.get(..2)?, 16)?).ok()?), 2))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
