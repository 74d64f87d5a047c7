//! Keeps tokens, keys, Secret data and other credentials out of whatever gets published.
//!
//! The values that a run has seen are kept for the whole process, since one column's Secret may show in another's log.

mod arguments;
mod dumps;
mod escapes;
mod finder;
mod forms;
mod named;
mod names;
mod objects;
mod shapes;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, LazyLock},
};

pub use arguments::{learn_command, redact_command};
use base64::{Engine, engine::general_purpose::STANDARD};
use finder::Finder;
pub use named::{
    learn_inside, learn_setting, learn_setting_argument, learn_traced, learn_values, learn_variable, redact_setting,
};
pub use objects::{is_data_field, is_secrets_path, redact_body, redact_secret_data};
use parking_lot::Mutex;

pub const HIDDEN: &str = "[hidden]";
/// A shorter value would blot out ordinary words. It is still hidden where it is known to be a Secret's data.
const MIN_LENGTH: usize = 6;
/// A value that is named as a credential is hidden from this length, where it is a whole word.
const MIN_NAMED_LENGTH: usize = 4;
/// Words that any report may show.
const ALWAYS_PUBLIC: &str = "kubematrix kubernetes default kube-system hidden";

static KNOWN: LazyLock<Mutex<Known>> =
    LazyLock::new(|| Mutex::new(Known { public: ALWAYS_PUBLIC.into(), ..Known::default() }));

#[derive(Default)]
struct Known {
    secrets: BTreeSet<String>,
    /// Secrets that may be part of a test's name: arguments that select tests, and passwords that are common words.
    selectors: BTreeSet<String>,
    /// Every encoding of `secrets` and `selectors`.
    forms: BTreeSet<Arc<[u8]>>,
    finder: Option<Arc<Finder>>,
    /// The names that the reports show anyway. Hiding a part of one would only give it away.
    public: String,
}

impl Known {
    fn add_forms(&mut self, forms: Vec<Vec<u8>>) {
        let before = self.forms.len();
        self.forms.extend(forms.into_iter().map(Arc::from));
        if self.forms.len() > before {
            self.finder = None;
        }
    }

    fn finder(&mut self) -> Option<Arc<Finder>> {
        if self.finder.is_none() && !self.forms.is_empty() {
            self.finder = Finder::new(self.forms.iter().cloned().collect()).ok().map(Arc::new);
        }
        self.finder.clone()
    }
}

pub fn learn(value: &str) {
    let mut known = KNOWN.lock();
    if known.secrets.insert(value.to_owned()) {
        known.add_forms(forms::of(value));
    }
}

fn learn_short(value: &str) {
    if (MIN_NAMED_LENGTH..MIN_LENGTH).contains(&value.len()) {
        KNOWN.lock().add_forms(vec![value.into(), STANDARD.encode(value).into()]);
    }
}

fn learn_selector(value: &str) {
    let mut known = KNOWN.lock();
    if known.selectors.insert(value.to_owned()) {
        known.add_forms(forms::of(value));
    }
}

/// Marks as public a name from the user's own files: of a suite, a test, an object or a file.
pub fn note_public(name: &str) {
    KNOWN.lock().public.extend(["\0", name]);
}

/// For the name of a test that a command reported. A selector in it is no secret, unless it is a Secret's value too.
pub fn note_reported_name(name: &str) {
    let mut known = KNOWN.lock();
    let Known { selectors, secrets, public, .. } = &mut *known;
    for argument in selectors.extract_if(.., |argument| name.contains(argument) && !secrets.contains(argument)) {
        public.extend(["\0", &argument]);
    }
}

pub fn redact(text: &str) -> String {
    String::from_utf8_lossy(&redact_bytes(text.as_bytes())).into_owned()
}

/// Borrows if there is nothing to hide. Binary data keeps its length, and so its offsets.
pub fn redact_bytes(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut spans = [shapes::find(bytes), dumps::find(bytes)].concat();
    let finder = KNOWN.lock().finder();
    if let Some(finder) = finder {
        spans.extend(escapes::find_through(bytes, &|text| find_known(&finder, text)));
    }
    if spans.is_empty() { Cow::Borrowed(bytes) } else { Cow::Owned(hide(bytes, spans)) }
}

fn find_known(finder: &Finder, text: &[u8]) -> Vec<Range<usize>> {
    let is_public =
        |span: &Range<usize>| memchr::memmem::find(KNOWN.lock().public.as_bytes(), &text[span.clone()]).is_some();
    let is_inside_word = |span: &Range<usize>| {
        let neighbours = [text[..span.start].last(), text.get(span.end)];
        neighbours.into_iter().flatten().any(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    };
    let is_secret = |span: &Range<usize>| (span.len() >= MIN_LENGTH || !is_inside_word(span)) && !is_public(span);
    finder.find(text).filter(is_secret).collect()
}

/// Runs `find` on each line, and gives its spans as offsets in `text`.
fn find_in_lines(text: &[u8], find: impl Fn(&[u8]) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    let (mut spans, mut start) = (Vec::new(), 0);
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        spans.extend(find(&text[start..end]).iter().map(|span| start + span.start..start + span.end));
        start = end + 1;
    }
    spans
}

/// Spans that overlap get one mark.
fn hide(bytes: &[u8], mut spans: Vec<Range<usize>>) -> Vec<u8> {
    spans.sort_by_key(|span| span.start);
    let mut hidden = Vec::with_capacity(bytes.len());
    let keeps_length = memchr::memchr(0, bytes).is_some();
    let mut done = 0;
    for span in spans.into_iter().filter(|span| !span.is_empty()) {
        if span.start >= done {
            hidden.extend_from_slice(&bytes[done..span.start]);
            hidden.extend_from_slice(HIDDEN.as_bytes());
        }
        done = done.max(span.end);
        if keeps_length {
            hidden.resize(done, b'*');
        }
    }
    hidden.extend_from_slice(&bytes[done..]);
    hidden
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// As Go, Python, an XML writer and a URL would.
    fn escaped(text: &str, how: u8) -> String {
        let one = |c: char| match (how, c) {
            (_, 'a'..='z' | 'A'..='Z' | '0'..='9') => c.to_string(),
            (0 | 1, '"' | '\\') => format!("\\{c}"),
            (0, '&' | '<' | '>') | (1, '\u{80}'..) => {
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            }
            (2, '&') => "&amp;".into(),
            (2, '<') => "&lt;".into(),
            (2, '"') => "&#34;".into(),
            (2, '\u{80}'..) => format!("&#x{:X};", u32::from(c)),
            (3, _) => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            _ => c.to_string(),
        };
        text.chars().map(one).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_value_is_found_under_up_to_three_escapes(
            middle in r#"([a&<>"\\/%é😀 ]|%41|&lt;|\\n){1,6}"#,
            ways in prop::collection::vec(0..4u8, 0..=3),
        ) {
            let value = format!("Qx7{middle}7xQ");
            learn(&value);
            let text = ways.iter().fold(value, |text, how| escaped(&text, *how));
            prop_assert_eq!(redact(&format!("a\\n&amp; {text} %20b")), "a\\n&amp; [hidden] %20b");
        }
    }

    #[test]
    fn a_value_is_found_inside_base64_wherever_it_begins() {
        learn("inside-base64");
        for user in ["a:", "ab:", "abc:"] {
            let shown = redact(&STANDARD.encode(format!("{user}inside-base64@host")));
            assert!(shown.replace(HIDDEN, "").len() <= 16, "{shown}");
        }
    }

    #[test]
    fn what_a_name_shows_is_no_secret_but_a_longer_value_is() {
        ["mariadb", "mariadb-s3cret", "default"].into_iter().for_each(learn);
        note_public("tests/mariadb.yaml");
        assert_eq!(redact("default mariadb, mariadb-s3cret"), "default mariadb, [hidden]");
    }

    #[test]
    fn a_reported_name_reveals_a_selector_but_no_other_argument() {
        learn_command(&["pytest", "-k", "test_renewal", "--dsn", "t0ken-in-name", "other-arg-1"].map(String::from));
        let name = "test_renewal[t0ken-in-name]";
        note_reported_name(name);
        assert_eq!(redact(&format!("{name} other-arg-1")), "test_renewal[[hidden]] [hidden]");
    }

    #[test]
    fn base64_is_found_across_the_lines_that_it_is_wrapped_into() {
        let value = "wrapped-".repeat(20);
        learn(&value);
        let encoded = STANDARD.encode(&value);
        for line_break in ["\n", "\r\n  ", "\\n"] {
            let wrapped = [&encoded[..76], &encoded[76..152], &encoded[152..]].join(line_break);
            assert_eq!(redact(&format!("a\n{wrapped}\nb")), "a\n[hidden]\nb");
        }
    }
}
