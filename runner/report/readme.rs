//! A short table for a README, between two markers.

use super::{
    markdown::{escape, head, introduction, line},
    text::{has_partial_mark, score_mark},
};
use crate::{model::Problem, results::Results};

const START: &str = "<!-- kubematrix:start -->";
const END: &str = "<!-- kubematrix:end -->";

/// A row for each suite, and the tests that tell versions apart. It holds no times or messages, so that it changes only
/// when a verdict does.
pub(super) fn block(results: &Results) -> String {
    let columns = results.columns();
    let sections = results.sections();
    let mut table = head("suite", &columns);
    let mut differing = vec!["| test | works on |\n|---|---|".to_owned()];
    for section in &sections {
        let marks = (0..columns.len()).map(|index| score_mark(section.score(index)));
        let range = escape(&section.scores(&columns).claim().to_string());
        table.push(line([escape(section.suite)].into_iter().chain(marks).chain([range]).collect()));
        let rows = section.rows.iter().filter(|row| row.differs());
        differing.extend(
            rows.map(|row| line(vec![escape(&format!("{}: {}", section.suite, row.test)), escape(&row.works_on())])),
        );
    }
    let partial = match has_partial_mark(&sections, columns.len()) {
        true => " · ✓ n/m: n of m work, and the rest were skipped",
        false => "",
    };
    let legend = format!("✓ every test works{partial} · ✗ n: so many do not · – skipped · ? unknown.");
    let mut blocks = vec![table.join("\n"), format!("{legend} {}", introduction(results))];
    if differing.len() > 1 {
        blocks.push(format!(
            "<details><summary>Where versions differ</summary>\n\n{}\n\n</details>",
            differing.join("\n")
        ));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn only_the_block_changes_and_a_second_update_changes_nothing() {
        let text = format!("a\r\n```\r\n{START}\r\n```\r\n{START}\r\nold\r\n{END}\r\nb");
        let results = sample::with_text(&format!("\n{END}\n```"), 0);
        let updated = with_block(&text, &results).unwrap();
        assert!(
            updated.starts_with(&text[..text.find("old").unwrap()]) && updated.ends_with(&format!("\r\n{END}\r\nb"))
        );
        assert!(!updated.contains("old") && !updated.replace("\r\n", "").contains('\n'));
        assert_eq!(with_block(&updated, &results).unwrap(), updated);
        assert!(with_block(&format!("{END}\n{START}\n"), &results).is_err());
    }
}
