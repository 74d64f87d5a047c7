//! Finds a value that has been escaped for JSON, Go, XML or a URL, perhaps several times over.

use std::ops::Range;

/// Such as JSON in a string in XML.
const MAX_LAYERS: usize = 3;
const SHORTEST_WRAP: usize = 60;

/// Each is the byte that begins an escape, and a reader of what follows it. Only one kind is undone at a time, since a
/// value may itself hold what looks like another.
const KINDS: [(u8, Reader); 3] = [(b'\\', backslash), (b'&', entity), (b'%', percent)];

/// Gives what is meant, and how many bytes said it.
type Reader = fn(&[u8]) -> Option<(Meant, usize)>;
type Find<'a> = &'a dyn Fn(&[u8]) -> Vec<Range<usize>>;

enum Meant {
    Byte(u8),
    Character(char),
}

struct Unescaped {
    text: Vec<u8>,
    /// The end of each escape: in `text`, and in the original.
    ends: Vec<(usize, usize)>,
}

/// What `find` finds in `text`, and under its escapes.
pub(super) fn find_through(text: &[u8], find: Find<'_>) -> Vec<Range<usize>> {
    let mut spans = find(text);
    spans.extend(across_lines(text, find));
    let mut start = 0;
    // Most lines have no escape, and few have several kinds.
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        spans.extend(
            under(&text[start..end], MAX_LAYERS, find)
                .into_iter()
                .map(|span| start + span.start..start + span.end),
        );
        start = end + 1;
    }
    spans
}

fn under(text: &[u8], layers: usize, find: Find<'_>) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for (first, read) in KINDS.into_iter().filter(|_| layers > 0) {
        if let Some(plain) = Unescaped::of(text, first, read) {
            let found = find(&plain.text).into_iter().chain(across_lines(&plain.text, find)).chain(under(
                &plain.text,
                layers - 1,
                find,
            ));
            spans.extend(found.map(|span| plain.original(span.start)..plain.original(span.end).min(text.len())));
        }
    }
    spans.retain(|span| span.start < span.end);
    spans
}

/// `base64` and PEM break their output into lines.
fn across_lines(text: &[u8], find: Find<'_>) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let mut plain = Unescaped { text: Vec::new(), ends: Vec::new() };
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
    find(&plain.text)
        .into_iter()
        .map(|span| plain.original(span.start)..plain.original(span.end - 1) + 1)
        .collect()
}

impl Unescaped {
    /// `None` if there is no such escape.
    fn of(text: &[u8], first: u8, read: Reader) -> Option<Self> {
        let mut plain = Self { text: Vec::new(), ends: Vec::new() };
        let mut done = 0;
        for at in memchr::memchr_iter(first, text) {
            let Some((meant, length)) = read(&text[at + 1..]).filter(|_| at >= done) else { continue };
            plain.text.extend_from_slice(&text[done..at]);
            match meant {
                Meant::Byte(byte) => plain.text.push(byte),
                Meant::Character(c) => plain.text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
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

fn backslash(rest: &[u8]) -> Option<(Meant, usize)> {
    let unit = |at: usize| u16::try_from(number(rest.get(at..at + 4)?, 16)?).ok();
    let byte = match *rest.first()? {
        b'u' => {
            let second = unit(7).filter(|_| rest.get(5..7) == Some(b"\\u"));
            let c = char::decode_utf16([unit(1)?].into_iter().chain(second)).next()?.ok()?;
            return Some((Meant::Character(c), 6 * c.len_utf16() - 1));
        }
        b'U' => return Some((Meant::Character(char::from_u32(number(rest.get(1..9)?, 16)?)?), 9)),
        b'x' => return percent(&rest[1..]).map(|(meant, length)| (meant, length + 1)),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        // A shell may put one before any of these.
        other if other.is_ascii_punctuation() || other == b' ' => other,
        _ => return None,
    };
    Some((Meant::Byte(byte), 1))
}

fn entity(rest: &[u8]) -> Option<(Meant, usize)> {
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
    Some((Meant::Character(c), length + 1))
}

fn percent(rest: &[u8]) -> Option<(Meant, usize)> {
    Some((Meant::Byte(u8::try_from(number(rest.get(..2)?, 16)?).ok()?), 2))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
