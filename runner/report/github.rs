//! Annotations and a step summary for GitHub Actions, within its limits.

use std::path::{Component, Path, PathBuf};

use itertools::Itertools;

use super::{
    baseline,
    calls::concerns,
    counted,
    explain::{explain, group_problems},
    markdown::{self, paragraph},
    one_line, readme,
    text::prefixed,
};
use crate::{
    compare::Comparison,
    results::{Cell, Results, Tally},
};

const MAX_ANNOTATIONS: usize = 10;
const ANNOTATION_BYTES: usize = 4000;
/// GitHub drops a summary over 1 MiB whole. This leaves room for what the step itself adds.
const SUMMARY_BYTES: usize = 1000 << 10;

/// `base` is the working directory, from the top of the repository.
pub fn annotations(results: &Results, base: &Path) -> Vec<String> {
    let property = |value: &str| encode(&one_line(value)).replace(':', "%3A").replace(',', "%2C");
    let annotation = |group: &Vec<&Cell>| {
        let step = group[0].step.as_ref().filter(|step| step.line > 0 && !step.file.starts_with("builtin:"));
        let place = step.map(|step| {
            let file = normalize(&base.join(&step.file));
            format!("file={},line={},", property(&file.to_string_lossy()), step.line)
        });
        let text = explain(results, group[0]);
        let text = encode(text[..text.floor_char_boundary(ANNOTATION_BYTES)].trim_end());
        format!("::error {}title={}::{text}", place.unwrap_or_default(), property(&title(group)))
    };
    group_problems(results, MAX_ANNOTATIONS).0.iter().map(annotation).collect()
}

/// The most important parts first, and as many as fit.
pub fn summary(results: &Results, comparison: Option<&Comparison<'_>>) -> String {
    let shard = prefixed(", shard ", results.shard.as_ref().map(|info| info.shard));
    let mut blocks = vec![format!("## kubematrix{shard}: {}", Tally::of(&results.results))];
    let list = |lines: Vec<String>| lines.iter().map(|line| format!("- {}", paragraph(line))).join("\n");
    for (heading, lines) in comparison.map(baseline::changes).unwrap_or_default() {
        blocks.extend([format!("**{heading}**"), list(lines)]);
    }
    let (groups, left) = group_problems(results, 100);
    let problem = |group: &Vec<&Cell>| format!("{}: {}", title(group), group[0].message.as_deref().unwrap_or_default());
    blocks.push(list(groups.iter().map(problem).chain((left > 0).then(|| counted(left, "more cell"))).collect()));
    blocks.push(list(concerns(results).into_iter().take(100).collect()));
    blocks.push(readme::block(results));
    blocks.push(format!("<details><summary>Every test</summary>\n\n{}\n</details>", markdown::render(results)));
    let mut text = String::new();
    for block in blocks.iter().filter(|block| !block.is_empty()) {
        let fits = text.len() + block.len() < SUMMARY_BYTES;
        text += if fits { block } else { "*A part is too long to show here; see index.html.*" };
        text += "\n\n";
    }
    text
}

fn title(group: &[&Cell]) -> String {
    let columns = group.iter().map(|cell| cell.column.to_string()).dedup().join(", ");
    format!("{}: {}/{} on {columns}", group[0].status, group[0].suite, group[0].test)
}

fn encode(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// Resolves `.` and `..`, since GitHub matches the path as text.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match part {
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn a_huge_failing_run_stays_within_the_limits() {
        let mut results = sample::with_text("a", 0);
        let cell = results.results[0].clone();
        results.results = (0..12_000).map(|n| Cell { test: format!("{n:0100}"), ..cell.clone() }).collect();
        assert_eq!(annotations(&results, Path::new("")).len(), 10);
        let text = summary(&results, None);
        assert!(text.len() < 1 << 20 && text.contains("too long to show") && text.contains("11900 more cells"));
    }
}
