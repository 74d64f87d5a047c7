//! A short table for a README, between two markers.

use super::{
    headline::Headline,
    local_paths::without_local_paths,
    markdown::{details, escape, headline_text, introduction, line, overview_table, version_changes},
    overview::Overview,
    text::REUSE_CAVEAT,
};
use crate::{model::Problem, results::Results};

const START: &str = "<!-- kubematrix:start -->";
const END: &str = "<!-- kubematrix:end -->";

/// The headline, a row for each suite, and the tests that tell versions apart. The block holds no times or messages, so
/// that it changes only when a result does.
pub(super) fn block(results: &Results) -> String {
    let results = &without_local_paths(results);
    let (columns, sections, headline) = (results.columns(), results.sections(), Headline::of(results));
    let overview = Overview::new(&sections, &headline);
    let terms = overview.terms;
    let mut differing = Vec::new();
    for section in &sections {
        for row in section.rows.iter().filter(|row| row.differs()) {
            differing.push(line([escape(&format!("{}: {}", section.name, row.test)), escape(&row.works_on())]));
        }
    }
    let mut blocks = vec![
        headline_text(&headline),
        overview_table(&overview, &sections, &columns),
        format!("{} {}", overview.legend(&sections, columns.len()), introduction(results)),
    ];
    match version_changes(results, &headline) {
        Some(list) => blocks.push(details("What changes at each release", &list)),
        None if differing.is_empty() => {}
        None => {
            let table = format!("| {} | {} |\n|---|---|\n{}", terms.row, terms.works_on(), differing.join("\n"));
            blocks.push(details("Where versions differ", &table));
        }
    }
    blocks.join("\n\n")
}

/// `text` with its block brought up to date. A marker counts only alone on its line, and outside fenced code.
pub fn with_block(text: &str, results: &Results) -> Result<String, Problem> {
    let mut fenced = false;
    let mut offset = 0;
    let mut markers = Vec::new();
    for line in text.split_inclusive('\n') {
        fenced ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        let bare = line.trim_start_matches('\u{feff}').trim();
        markers.extend(([START, END].contains(&bare) && !fenced).then_some((bare, offset, line)));
        offset += line.len();
    }
    let [(START, start, opening), (END, end, _)] = markers[..] else {
        let hint = format!("put the lines `{START}` and `{END}` where the table should go, once");
        return Err(Problem::new("it has no marked block for the table").hint(hint));
    };
    let newline = if opening.ends_with("\r\n") { "\r\n" } else { "\n" };
    let block = format!("\n{}\n\n", block(results)).replace('\n', newline);
    Ok([&text[..start], opening, &block, &text[end..]].concat())
}

/// Whether two READMEs have the same results, reused or not.
pub fn have_same_results(a: &str, b: &str) -> bool {
    let bare = |text: &str| text.replace(&format!(" {REUSE_CAVEAT}"), "");
    bare(a) == bare(b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn only_the_block_changes_and_a_second_update_changes_nothing() {
        let text = format!("a\r\n```\r\n{START}\r\n```\r\n{START}\r\nold\r\n{END}\r\nb");
        let results = sample::with_text(&format!("\n{END}\n```"), 0);
        let updated = with_block(&text, &results).unwrap();
        assert!(updated.starts_with(&text[..text.find("old").unwrap()]));
        assert!(updated.ends_with(&format!("\r\n{END}\r\nb")));
        assert!(!updated.contains("old") && !updated.replace("\r\n", "").contains('\n'));
        assert_eq!(with_block(&updated, &results).unwrap(), updated);
        assert!(with_block(&format!("{END}\n{START}\n"), &results).is_err());
    }
}
