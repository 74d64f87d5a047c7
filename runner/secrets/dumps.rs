//! A Secret that kubectl or the server quotes in a message. One that was refused is never stored, so its data is not
//! known and has to be told by its place.

use std::{ops::Range, sync::LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(Patterns::new);

struct Patterns {
    /// That a line's `data` is a Secret's. A refused patch does not name its kind.
    about_secret: Regex,
    /// The start of the data: its key, the backslashes before each quote, and its bracket.
    data: Regex,
    /// Where a server quotes the bytes around a mistake, or a value that is no string.
    excerpt: Regex,
}

impl Patterns {
    fn new() -> Option<Self> {
        Some(Self {
            about_secret: Regex::new(
                r#"(?-u)[kK]ind\\*"?[:=] ?\\*"?Secret(?:List)?\b|as a Secret|v1\.Secret\b|patch: Invalid value|patch object: \.(?:data|stringData)\b"#,
            )
            .ok()?,
            data: Regex::new(r#"(?-u)(?:^|[^A-Za-z:])(data|stringData)(\\*)("?): ?(\{|map\[)"#).ok()?,
            excerpt: Regex::new(r"(?-u)byte of \.\.\.\|(?:(.*)\|\.\.\.\W*$|(.*))|expected \w+, got (.*)").ok()?,
        })
    }
}

pub(super) fn find(text: &[u8], spans: &mut Vec<Range<usize>>) {
    let has = |line: &[u8], mark: &str| memmem::find(line, mark.as_bytes()).is_some();
    let is_suspect = |line: &[u8]| {
        ["Secret", "stringData", "patch: Invalid", "patch object: .data"]
            .iter()
            .any(|mark| has(line, mark))
    };
    let Some(patterns) = is_suspect(text).then(|| PATTERNS.as_ref()).flatten() else { return };
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        if is_suspect(&text[start..end]) {
            spans.extend(
                in_line(&text[start..end], patterns)
                    .into_iter()
                    .map(|span| start + span.start..start + span.end),
            );
        }
        start = end + 1;
    }
}

fn in_line(line: &[u8], patterns: &Patterns) -> Vec<Range<usize>> {
    let is_about_secret = patterns.about_secret.is_match(line);
    let mut spans = Vec::new();
    for found in patterns
        .data
        .captures_iter(line)
        .filter(|found| is_about_secret || &found[1] == b"stringData")
    {
        let start = found.get_match().end();
        match found[3].is_empty() {
            false => spans.extend(values(line, start, found[2].len())),
            // Go's `map[key:value]` has no quotes, so a value's own `]` looks like the end.
            true if &found[4] == b"map[" => {
                spans.push(start..memchr::memrchr(b']', line).filter(|end| *end >= start).unwrap_or(line.len()))
            }
            true => {}
        }
    }
    if is_about_secret {
        let excerpts = patterns.excerpt.captures_iter(line);
        spans.extend(excerpts.filter_map(|found| found.iter().skip(1).flatten().next().map(|part| part.range())));
    }
    spans
}

/// The values of the mapping whose first key is at `start`. Its quotes each follow `escapes` backslashes.
fn values(line: &[u8], start: usize, escapes: usize) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut is_in_string = false;
    let mut value_start = None;
    let mut backslashes = 0;
    for (at, byte) in line.iter().enumerate().skip(start) {
        match byte {
            b'"' if backslashes % (2 * escapes + 2) == escapes => {
                is_in_string = !is_in_string;
                match value_start {
                    Some(_) if is_in_string => value_start = Some(at + 1),
                    _ => spans.extend(value_start.take().map(|start| start..at - escapes)),
                }
            }
            _ if is_in_string => {}
            b':' => value_start = Some(at + 1),
            b' ' if value_start == Some(at) => value_start = Some(at + 1),
            b',' | b' ' | b'}' | b']' => {
                spans.extend(value_start.take().map(|start| start..at).filter(|span| &line[span.clone()] != b"null"));
                if matches!(byte, b'}' | b']') {
                    return spans;
                }
            }
            _ => {}
        }
        backslashes = if *byte == b'\\' { backslashes + 1 } else { 0 };
    }
    spans.extend(value_start.map(|start| start..line.len()));
    spans
}

#[cfg(test)]
mod tests {
    use crate::secrets::redact;

    #[test]
    fn the_data_is_hidden_and_the_cause_stays() {
        let cases = [
            r#"{"data":{"a":"«x\"}y»","n":«12»},"kind":"Secret","metadata":{"name":"a"}}"#,
            r#"Invalid value: "{\"kind\":\"Secret\",\"data\":{\"a\":\"«x\\\"}y\\\\»\",\"b\":null}}": why"#,
            r#"Object: &{map["kind":"Secret" "stringData":map["a":"«x] y»" "b":"«z»"] "type":"Opaque"]}"#,
            r#"patch: Invalid value: "map[data:map[«a:x]y b:z]»]": why"#,
            r#"as a Secret: why, error found in #10 byte of ...|«x"},"k|..., bigger context ...|abc»|..."#,
            r#"(default/a; /v1, Kind=Secret): .stringData.n: expected string, got «&value.valueUnstructured{Value:12}»"#,
            r#"{"kind":"ConfigMap","data":{"a":"the Secret's name"}}"#,
        ];
        let marked = regex::Regex::new("«[^»]*»").unwrap();
        for case in cases {
            let shown = redact(&case.replace(['«', '»'], ""));
            assert_eq!(shown, marked.replace_all(case, "[hidden]"));
            assert_eq!(redact(&shown).matches("[hidden").count(), shown.matches("[hidden").count());
        }
    }
}
