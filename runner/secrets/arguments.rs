//! The arguments of a command that is given on the command line.

use std::path::Path;

use itertools::Itertools;

use super::{HIDDEN, MIN_LENGTH, learn, learn_selector, names::is_credential};

/// The flags by which pytest, Go, Ginkgo, Jest, Maven, Gradle and others select tests.
const SELECTOR_FLAGS: [&str; 9] = ["k", "t", "run", "test", "tests", "Dtest", "filter", "focus", "ginkgo.focus"];

/// Splits a word into a prefix, which is empty or such as `--name=` and `NAME=`, and a value that may be a secret.
/// `None` for a flag's name, a file, or a path in the command's own output directory.
fn split_value(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_flag = match word.strip_prefix("--") {
        Some(name) => name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c)),
        None => word.starts_with('-') && word.len() <= 2,
    };
    let assigned = word.split_once('=').filter(|(name, value)| {
        let is_named = name.starts_with('-') || !name.contains(char::is_lowercase);
        // An `=` with no value after it may be the padding of base64.
        is_named && is_name(name) && !value.is_empty() && !value.starts_with('=')
    });
    let (prefix, value) = word.split_at(assigned.map_or(0, |(name, _)| name.len() + 1));
    let is_path = value.starts_with("{out}") || Path::new(value.trim_end_matches("/...")).exists();
    if is_flag || is_path || value == "{version}" { None } else { Some((prefix, value)) }
}

/// A program and its arguments, as a report may show them.
pub fn redact_command(words: &[String]) -> Vec<String> {
    let stored = |(index, word): (usize, &String)| {
        let is_subcommand = index == 1 && word.len() < MIN_LENGTH && word.chars().all(|c| c.is_ascii_lowercase());
        match split_value(word) {
            Some((prefix, _)) if index > 0 && !is_subcommand => format!("{prefix}{HIDDEN}"),
            _ => word.clone(),
        }
    };
    words.iter().enumerate().map(stored).collect()
}

/// Learns a command's arguments, in case it prints them. A plain word, such as a make target, is hidden only in the
/// command.
pub fn learn_command(words: &[String]) {
    for (previous, word) in words.iter().tuple_windows() {
        let Some((prefix, value)) = split_value(word) else { continue };
        let flag =
            if prefix.is_empty() && previous.starts_with('-') && !previous.contains('=') { previous } else { prefix };
        let is_identifier = value.chars().all(|c| c.is_alphabetic() || "_:./".contains(c));
        match value {
            _ if is_credential(flag) => learn(value),
            word if word.chars().all(char::is_alphabetic) => {}
            _ if SELECTOR_FLAGS.contains(&flag.trim_matches(['-', '='])) || (flag.is_empty() && is_identifier) => {
                learn_selector(value)
            }
            _ => learn(value),
        }
        learn_parts(word);
    }
}

/// Learns the credentials in a script, a header or a URL.
fn learn_parts(value: &str) {
    let words = shell_words::split(&value.replace(';', " ")).unwrap_or_default();
    let pairs = words.iter().tuple_windows::<(_, _)>();
    let after_flag = pairs.filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
    let assigned = words.iter().filter_map(|word| word.split_once('='));
    for (name, value) in after_flag.map(|(flag, value)| (&**flag, &**value)).chain(assigned) {
        if is_credential(name) && !value.starts_with(['-', '$']) && !Path::new(value).exists() {
            learn(value);
        }
    }
    let urls = words.iter().filter_map(|word| url::Url::parse(word).ok());
    urls.for_each(|url| url.password().into_iter().for_each(learn));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::redact;

    #[test]
    fn a_stored_command_keeps_flags_and_files_but_no_value() {
        let words = "go test ./... -v -pPIN --pin 1234 --url=u A_B=c QUJD== runner --junit={out}/a.xml".split(' ');
        let stored = redact_command(&words.map(String::from).collect_vec());
        let shown = stored.join(" ").replace(HIDDEN, "…");
        assert_eq!(shown, "go test ./... -v … --pin … --url=… A_B=… … runner --junit={out}/a.xml");
    }

    #[test]
    fn values_are_learnt_from_scripts_and_urls() {
        let words = ["make", "integration", "TOKEN=fourthvalue; login --password fifthvalue", "x://u:sixthvalue@h"];
        learn_command(&words.map(String::from));
        let shown = redact("integration fourthvalue; fifthvalue sixthvalue");
        assert_eq!(shown.replace(HIDDEN, "…"), "integration …; … …");
    }
}
