//! Reports: pure functions of results, and one listener that shows events as they come.

mod badge;
mod changes;
mod explain;
pub mod github;
pub mod history;
mod html;
mod junit;
mod live;
mod markdown;
mod readme;
mod terminal;
mod text;

use std::path::Path;

pub use changes::{boundary_as_text, diff_as_markdown, diff_as_text};
pub use live::Live;
pub use readme::with_block;
pub use terminal::{closing, verdicts};
pub use text::{counted, inert, one_line};

use crate::{
    config::{InputError, Problem},
    fault::{Doing, Fault},
    host::write_together,
    results::Results,
};

pub const FILES: [&str; 5] = ["results.json", "junit.xml", "compatibility.md", "index.html", "badge.svg"];

/// Refuses a folder in which a report would replace a file that is not ours.
pub fn check_folder(folder: &Path) -> Result<(), Box<InputError>> {
    let marks =
        ["\"format\"", "<testsuites", "Tested by kubematrix", "Made by kubematrix", "aria-label=\"kubernetes: "];
    for (name, mark) in FILES.into_iter().zip(marks) {
        let Ok(bytes) = std::fs::read(folder.join(name)) else { continue };
        // Any tool may have written a junit.xml, but ours never comes alone.
        let is_ours = memchr::memmem::find(&bytes, mark.as_bytes()).is_some()
            && (name != FILES[1] || folder.join(FILES[0]).exists());
        if !is_ours && !bytes.is_empty() {
            let problem = Problem::new("a report would replace this file, which kubematrix did not write");
            return Err(InputError::about(
                folder.join(name).display(),
                problem.hint("move it, or choose another --out"),
            ));
        }
    }
    Ok(())
}

/// Writes every report into `folder`, or none.
pub fn write_all(results: &Results, folder: &Path) -> Result<(), Fault> {
    let json = serde_json::to_string_pretty(results).doing("write results.json")? + "\n";
    let contents =
        [json, junit::render(results)?, markdown::render(results), html::render(results)?, badge::render(results)];
    write_together(FILES.iter().zip(&contents).map(|(name, content)| (folder.join(name), content.as_bytes())))
}

#[cfg(test)]
mod sample;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hostile() -> impl Strategy<Value = String> {
        let pieces = vec![
            "<script>",
            "</script>",
            "<!--",
            "|",
            "]]>",
            "\x1b[31m",
            "\0",
            "\n",
            "\r",
            "::error::",
            "##[error]",
            "%0A",
            "\"",
            "a",
        ];
        prop::collection::vec(prop::sample::select(pieces), 1..8).prop_map(|pieces| format!("a{}", pieces.concat()))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_stays_text_in_every_format(text in hostile()) {
            let (results, plain) = (sample::with_text(&text, 1), sample::with_text("a", 1));
            let tags = |results| html::render(results).unwrap().replace("<p>", "").replace("</p>", "").matches('<').count();
            prop_assert_eq!(tags(&results), tags(&plain));
            for render in [markdown::render, readme::block, |results: &Results| github::summary(results, None)] {
                let shape = |results| [render(results).replace("\\|", "").matches('|').count(), render(results).matches('<').count()];
                prop_assert_eq!(shape(&results), shape(&plain));
            }
            roxmltree::Document::parse(&junit::render(&results).unwrap()).unwrap();
            roxmltree::Document::parse(&badge::render(&results)).unwrap();
            for line in inert(&closing(&results)).lines() {
                prop_assert!(!line.trim_start().starts_with("::") && !line.contains("##[") && !line.contains(['\x1b', '\r', '\0']));
            }
            let annotations = github::annotations(&results, Path::new(""));
            let (properties, message) = annotations[0].trim_start_matches("::").split_once("::").unwrap();
            prop_assert!(properties.matches(',').count() == 2 && message.starts_with("problem") && !annotations[0].contains(['\n', '\r']));
        }
    }
}
