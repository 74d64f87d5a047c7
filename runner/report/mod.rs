//! Reports: functions of results, and the one listener that shows events as they come. Only this module prints.

mod badge;
mod baseline;
mod calls;
mod cause;
mod changes;
mod explain;
mod files;
mod github;
mod headline;
mod html;
mod junit;
mod live;
mod local_paths;
mod loops;
mod markdown;
mod overview;
mod print;
mod profiles;
mod publish;
mod readme;
mod removed;
mod roles;
mod terminal;
mod terms;
mod text;

pub use changes::{boundary_as_text, diff_as_markdown, diff_as_text};
pub use explain::Detail;
pub use files::{check_dir, has_results, read_parts, read_results, write_all};
pub use live::Live;
pub use print::{log_decisions, print_error, print_input_error, print_line, print_note, print_text, print_warning};
pub use publish::{Publication, print_table};
pub use readme::{have_same_results, with_block};
pub use roles::roles_as_yaml;
pub use terminal::problems_as_text;
pub use text::{counted, inert, one_line};

#[cfg(test)]
mod sample;

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::{terminal::closing, *};
    use crate::results::Results;

    fn hostile() -> impl Strategy<Value = String> {
        let markup = ["<script>", "</script>", "<!--", "|", "]]>", "\"", "a"];
        let controls = ["\x1b[31m", "\0", "\n", "\r", "::error::", "##[error]", "%0A"];
        let pieces = [markup, controls].concat();
        prop::collection::vec(prop::sample::select(pieces), 1..8).prop_map(|pieces| format!("a{}", pieces.concat()))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_stays_text_in_every_format(text in hostile()) {
            let (results, plain) = (sample::with_text(&text, 1), sample::with_text("a", 1));
            let tags = |results| html::render(&files::ReportInput { results, comparison: None, dir: Path::new("") }).unwrap().replace("<p>", "").replace("</p>", "").matches('<').count();
            prop_assert_eq!(tags(&results), tags(&plain));
            for render in [markdown::render, readme::block, |results: &Results| github::summary(results, None)] {
                let shape = |results| [render(results).replace("\\|", "").matches('|').count(), render(results).matches('<').count()];
                prop_assert_eq!(shape(&results), shape(&plain));
            }
            roxmltree::Document::parse(&junit::render(&results).unwrap()).unwrap();
            roxmltree::Document::parse(&badge::render(&results)).unwrap();
            for line in inert(&closing(&results, Detail::Full)).lines() {
                prop_assert!(!line.trim_start().starts_with("::") && !line.contains("##[") && !line.contains(['\x1b', '\r', '\0']));
            }
            let annotations = github::annotations(&results, Path::new(""));
            let (properties, message) = annotations[0].trim_start_matches("::").split_once("::").unwrap();
            prop_assert!(properties.matches(',').count() == 2 && message.starts_with("problem") && !annotations[0].contains(['\n', '\r']));
        }
    }
}
