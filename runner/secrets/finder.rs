//! Finds many byte strings in one pass, at a cost to build that does not grow with their length.

use std::{ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, BuildError};

/// Only this much of each needle goes into the automaton, and the rest is compared. The automaton is rebuilt for each
/// new Secret while all output waits, and a helm release is a Secret of up to a megabyte.
const HEAD: usize = 24;

pub(super) struct Finder {
    heads: AhoCorasick,
    needles: Vec<Arc<[u8]>>,
}

impl Finder {
    pub fn new(needles: Vec<Arc<[u8]>>) -> Result<Self, BuildError> {
        let heads = AhoCorasick::new(needles.iter().map(|needle| &needle[..needle.len().min(HEAD)]))?;
        Ok(Self { heads, needles })
    }

    /// Matches may overlap.
    pub fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.heads.find_overlapping_iter(text).filter_map(move |head| {
            let (start, needle) = (head.start(), &self.needles[head.pattern()]);
            text[start..].starts_with(needle).then(|| start..start + needle.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needle(tail: &str) -> String {
        format!("{}{tail}", "h".repeat(HEAD))
    }

    #[test]
    fn needles_with_one_head_are_told_apart_and_a_head_alone_is_no_match() {
        let finder = Finder::new(["one", "two"].map(|tail| needle(tail).as_bytes().into()).into()).unwrap();
        let text = ["two", "six", "one", "on"].map(needle).join(" ");
        let found: Vec<_> = finder.find(text.as_bytes()).map(|span| &text[span]).collect();
        assert_eq!(found, ["two", "one"].map(needle));
    }

    #[test]
    fn a_long_needle_makes_the_automaton_no_larger() {
        let finder = |length| Finder::new(vec![needle(&"h".repeat(length)).as_bytes().into()]).unwrap();
        assert_eq!(finder(100_000).heads.memory_usage(), finder(1).heads.memory_usage());
    }
}
