//! Interpolation into a shell script, such that a value is never run as code.

use crate::expression::{EvalError, Piece, Scope, Text};

#[derive(Clone, Copy, PartialEq)]
enum Quote {
    None,
    Single,
    Double,
}

pub(super) struct Script {
    pub text: String,
    pub env: Vec<(String, String)>,
}

/// A plain word is written into the script. Anything else travels in a variable, quoted to suit its place.
pub(super) fn script(text: &Text, scope: &Scope) -> Result<Script, EvalError> {
    let mut script = Script { text: String::new(), env: Vec::new() };
    let mut quote = Quote::None;
    for piece in text.pieces() {
        let value = piece.render(scope)?;
        let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "_./:@%+,-".contains(c));
        if matches!(piece, Piece::Literal(_)) || plain {
            quote = after(quote, &value);
            script.text += &value;
            continue;
        }
        let name = format!("KUBEMATRIX_VALUE_{}", script.env.len() + 1);
        script.text += &match quote {
            Quote::None => format!("\"${{{name}}}\""),
            Quote::Single => format!("'\"${{{name}}}\"'"),
            Quote::Double => format!("${{{name}}}"),
        };
        script.env.push((name, value));
    }
    Ok(script)
}

fn after(mut quote: Quote, code: &str) -> Quote {
    let mut characters = code.chars();
    let mut previous = ' ';
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Quote::None | Quote::Double, '\\') => drop(characters.next()),
            (Quote::None, '#') if previous.is_whitespace() => drop(characters.find(|c| *c == '\n')),
            (Quote::None, '\'') => quote = Quote::Single,
            (Quote::None, '"') => quote = Quote::Double,
            (Quote::Single, '\'') | (Quote::Double, '"') => quote = Quote::None,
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
            let Script { text, env } = script(&text, &Scope::default().with("x", json!(value))).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &text]).envs(env).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{value}][a {value}][b {value}]"));
        }
    }
}
