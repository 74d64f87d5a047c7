//! Interpolation into a shell script, such that a value is never run as code.

use std::collections::BTreeMap;

use crate::expression::{EvalError, Piece, Scope, Text};

/// Gives the script, and the environment variables that it needs. A plain word is written into the script. Any other
/// value is passed in a variable, quoted to suit its place.
pub(super) fn interpolate(text: &Text, scope: &Scope) -> Result<(String, BTreeMap<String, String>), EvalError> {
    let (mut script, mut env) = (String::new(), BTreeMap::new());
    let mut quote = None;
    for piece in text.pieces() {
        let value = piece.render(scope)?;
        let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "_./:@%+,-".contains(c));
        if matches!(piece, Piece::Literal(_)) || plain {
            quote = open_quote_after(quote, &value);
            script += &value;
            continue;
        }
        let name = format!("KUBEMATRIX_VALUE_{}", env.len() + 1);
        script += &match quote {
            None => format!("\"${{{name}}}\""),
            Some('"') => format!("${{{name}}}"),
            Some(_) => format!("'\"${{{name}}}\"'"),
        };
        env.insert(name, value);
    }
    Ok((script, env))
}

fn open_quote_after(mut quote: Option<char>, code: &str) -> Option<char> {
    let mut characters = code.chars();
    let mut previous = ' ';
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '#') if previous.is_whitespace() => drop(characters.find(|c| *c == '\n')),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        previous = character;
    }
    quote
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_stays_one_word_of_text_inside_any_quotes() {
        let text = "# it's a comment\nprintf '[%s]' ${{ x }} \"a ${{ x }}\" 'b ${{ x }}'".parse().unwrap();
        for value in ["plain", "", "two  words", "$(echo ran) `echo ran`; echo ran", "'\"\\ *\n"] {
            let (text, env) = interpolate(&text, &Scope::default().with("x", json!(value))).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &text]).envs(env).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{value}][a {value}][b {value}]"));
        }
    }
}
