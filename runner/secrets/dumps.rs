//! Finds the data of a Secret that kubectl or the server quotes in a message. A refused Secret is never stored, so its
//! data is not known, and has to be found by its place in the text.

use std::ops::Range;

use lazy_regex::bytes_regex;
use memchr::memmem;

use super::find_in_lines;

/// A quick test that spares most text the patterns.
fn may_quote_secret(text: &[u8]) -> bool {
    let marks = ["Secret", "stringData", "patch: Invalid", "patch object: .data"];
    marks.iter().any(|mark| memmem::find(text, mark.as_bytes()).is_some())
}

pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    if may_quote_secret(text) { find_in_lines(text, in_line) } else { Vec::new() }
}

fn in_line(line: &[u8]) -> Vec<Range<usize>> {
    if !may_quote_secret(line) {
        return Vec::new();
    }
    // Signs that the line's `data` is a Secret's. A refused patch does not name its kind.
    let is_about_secret = bytes_regex!(
        r#"(?-u)[kK]ind\\*"?[:=] ?\\*"?Secret(?:List)?\b|as a Secret|v1\.Secret\b|patch: Invalid value|patch object: \.(?:data|stringData)\b"#
    )
    .is_match(line);
    // The start of the data: its key, the backslashes before each quote, and its bracket.
    let data = bytes_regex!(r#"(?-u)(?:^|[^A-Za-z:])(data|stringData)(\\*)("?): ?(\{|map\[)"#);
    let mut spans = Vec::new();
    for found in data.captures_iter(line).filter(|found| is_about_secret || &found[1] == b"stringData") {
        let start = found.get_match().end();
        if !found[3].is_empty() {
            spans.extend(values(line, start, found[2].len()));
        } else if &found[4] == b"map[" {
            // Go's `map[key:value]` has no quotes, so a value's own `]` looks like the end.
            spans.push(start..memchr::memrchr(b']', line).filter(|end| *end >= start).unwrap_or(line.len()));
        }
    }
    if is_about_secret {
        // Where a server quotes the bytes around a mistake, or a value that is no string.
        let excerpt = bytes_regex!(r"(?-u)byte of \.\.\.\|(?:(.*)\|\.\.\.\W*$|(.*))|expected \w+, got (.*)");
        let excerpts = excerpt.captures_iter(line).filter_map(|found| found.iter().skip(1).flatten().next());
        spans.extend(excerpts.map(|part| part.range()));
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
