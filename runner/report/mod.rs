//! Reports: pure functions of results, and one listener that shows events as they come.

mod changes;
mod explain;
mod junit;
mod live;
mod markdown;
mod terminal;
mod text;

use std::path::Path;

pub use changes::{boundary_as_text, diff_as_markdown, diff_as_text};
pub use live::Live;
pub use terminal::{closing, verdicts};
pub use text::{counted, one_line};

use crate::{
    fault::{Doing, Fault},
    host::write_atomically,
    results::Results,
};

pub const FILES: [&str; 3] = ["results.json", "junit.xml", "compatibility.md"];

/// Writes every report into `folder`.
pub fn write_all(results: &Results, folder: &Path) -> Result<(), Fault> {
    let json = serde_json::to_string_pretty(results).doing("write results.json")? + "\n";
    let contents = [json, junit::render(results)?, markdown::render(results)];
    FILES.iter().zip(contents).try_for_each(|(name, content)| write_atomically(&folder.join(name), content.as_bytes()))
}

#[cfg(test)]
mod sample;
