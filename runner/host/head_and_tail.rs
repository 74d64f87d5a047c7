//! Output of any length, in a bounded space: its start, and its end, where the failure is.

use std::{
    fs::File,
    io::{self, Write},
};

const LIMIT: usize = if cfg!(test) { 800 } else { 16 << 20 };
const HEAD: usize = LIMIT / 4;
/// The least that is kept of the end. The rest of the limit fills before the middle is dropped again.
const TAIL: usize = LIMIT / 2;
/// How far a cut moves to fall between two lines, so that it does not halve a secret.
const MAX_CUT_SHIFT: usize = LIMIT / 16;

#[derive(Default)]
pub(super) struct HeadAndTail {
    pub bytes: Vec<u8>,
    gap: Option<Gap>,
    /// A file that mirrors `bytes`. It is open for appending.
    log: Option<File>,
}

#[derive(Clone, Copy)]
struct Gap {
    /// `start..end` is the note that replaces the dropped bytes.
    start: usize,
    end: usize,
    left_out: usize,
}

impl HeadAndTail {
    pub fn new(log: Option<File>) -> Self {
        Self { log, ..Self::default() }
    }

    pub fn push(&mut self, more: &[u8]) {
        let mut unchanged = self.bytes.len();
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > LIMIT {
            unchanged = unchanged.min(self.drop_middle());
        }
        // On a full disk the verdict still has the output.
        if self.write_from(unchanged).is_err() {
            self.log = None;
        }
    }

    pub fn has_gap(&self) -> bool {
        self.gap.is_some()
    }

    /// Gives where the gap starts.
    fn drop_middle(&mut self) -> usize {
        let next_line =
            |at: usize| memchr::memchr(b'\n', &self.bytes[at..at + MAX_CUT_SHIFT]).map_or(at, |found| at + found + 1);
        let head = next_line(HEAD);
        let Gap { start, end, left_out } = self.gap.unwrap_or(Gap { start: head, end: head, left_out: 0 });
        let tail = next_line(self.bytes.len() - TAIL - MAX_CUT_SHIFT);
        let left_out = left_out + tail - end;
        let note = format!("[… {left_out} bytes left out …]\n");
        self.gap = Some(Gap { start, end: start + note.len(), left_out });
        self.bytes = [&self.bytes[..start], note.as_bytes(), &self.bytes[tail..]].concat();
        start
    }

    fn write_from(&mut self, start: usize) -> io::Result<()> {
        let Some(log) = &mut self.log else { return Ok(()) };
        log.set_len(start as u64)?;
        log.write_all(&self.bytes[start..])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn both_ends_stay_in_whole_lines_and_every_other_byte_is_counted(lines in 0..2000usize, chunk in 1..1500usize) {
            let all: String = (0..lines).map(|line| format!("{line}\n")).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut kept = HeadAndTail::new(File::options().append(true).open(&file).ok());
            all.as_bytes().chunks(chunk).for_each(|more| kept.push(more));
            let text = String::from_utf8(kept.bytes).unwrap();
            prop_assert_eq!(&std::fs::read_to_string(&file).unwrap(), &text);
            if all.len() <= LIMIT {
                prop_assert_eq!(text, all);
            } else {
                let (head, rest) = text.split_once("[… ").unwrap();
                let (count, tail) = rest.split_once(" bytes left out …]\n").unwrap();
                prop_assert!(all.starts_with(head) && head.ends_with('\n') && all.ends_with(&format!("\n{tail}")), "{}", text);
                prop_assert!(head.len() >= HEAD && tail.len() >= TAIL && text.len() <= LIMIT);
                prop_assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), all.len());
            }
        }
    }
}
