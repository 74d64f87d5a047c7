//! The encodings in which a program may print a value. Escapes are undone in the text instead, since they vary.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use itertools::Itertools;

use super::MIN_LENGTH;

/// A longer value is a file, such as a helm release, and all its forms would take too much memory.
const LONGEST_WITH_RARE_FORMS: usize = 512;

/// `value` may itself be base64, as in a Secret's `data`.
pub(super) fn of(value: &str) -> Vec<Vec<u8>> {
    let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let mut forms = Vec::new();
    for whole in [value].into_iter().chain(decoded.as_deref()) {
        let plain = whole.trim();
        if plain.len() < MIN_LENGTH {
            continue;
        }
        let mut texts = vec![plain.to_owned(), STANDARD.encode(whole)];
        let long_lines = plain.lines().map(str::trim).filter(|line| line.len() >= 2 * MIN_LENGTH);
        texts.extend(long_lines.map(str::to_owned));
        if plain.len() <= LONGEST_WITH_RARE_FORMS {
            texts.extend(inside_base64(plain).chain(as_numbers(plain)).chain(quoted(plain)));
            forms.push(plain.encode_utf16().flat_map(u16::to_le_bytes).collect());
            forms.push(plain.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        forms.extend(texts.into_iter().map(String::into_bytes));
    }
    forms
}

/// For a value inside longer base64: the characters that do not depend on its neighbours, at each of the three offsets.
fn inside_base64(plain: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |before: usize| {
        let bytes = [&vec![0; before], plain.as_bytes()].concat();
        let own = (before * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|engine| engine.encode(&bytes)[own.clone()].to_owned())
    })
}

/// In hexadecimal, and as Go prints a `[]byte`.
fn as_numbers(plain: &str) -> [String; 4] {
    let decimal = plain.bytes().join(" ");
    let go_syntax = plain.bytes().map(|byte| format!("{byte:#x}")).join(", ");
    [hex::encode(plain), hex::encode_upper(plain), decimal, go_syntax]
}

/// Inside the single quotes of YAML and of shells, and in a query string.
fn quoted(plain: &str) -> [String; 4] {
    [("'", "''"), ("'", r"'\''"), ("'", r#"'"'"'"#), (" ", "+")].map(|(from, to)| plain.replace(from, to))
}
