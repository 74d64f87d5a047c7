//! `badge.svg`: the headline in a few words.

use minijinja::HtmlEscape;

use super::{
    headline::{Conclusion, Expected, Headline},
    one_line,
};
use crate::results::{Cell, Results};

const LABEL: &str = "kubernetes";
const GREEN: &str = "#1a7f37";
const BLUE: &str = "#0969da";
const AMBER: &str = "#9a6700";
const RED: &str = "#cf222e";
const GREY: &str = "#6e7781";

pub(super) fn render(results: &Results) -> String {
    let Headline { conclusion, versions, limits, .. } = Headline::of(results);
    let versions = one_line(&versions.unwrap_or_default());
    let as_expected = format!("as expected on {versions}");
    let (colour, mut text) = match conclusion {
        Conclusion::Unknown => (GREY, "unknown".to_owned()),
        Conclusion::Nowhere => (RED, "failing".to_owned()),
        Conclusion::Works { is_weak } => (if is_weak { AMBER } else { GREEN }, versions),
        Conclusion::AsExpected(Expected::Everywhere) => (BLUE, as_expected),
        Conclusion::AsExpected(Expected::WhereKnown) => (AMBER, as_expected),
        Conclusion::AsExpected(Expected::NotEverywhere) => (RED, as_expected),
    };
    if !limits.is_empty() {
        text += &format!(" ({})", limits.join(", "));
    }
    if results.columns().iter().any(|column| column.simulated_nodes.is_some()) {
        text += " (simulated nodes)";
    }
    if results.results.iter().any(Cell::is_reused) {
        text += " (with reused results)";
    }
    // `textLength` fits the text to this estimate, whatever the font.
    let [left, right] =
        [LABEL, &text].map(|text| text.chars().map(|c| if " .,".contains(c) { 4 } else { 7 }).sum::<usize>());
    let text = HtmlEscape(&text);
    let middle = left + 12;
    let width = left + right + 24;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="{LABEL}: {text}">
<title>{LABEL}: {text}</title>
<rect width="{width}" height="20" rx="3" fill="{colour}"/>
<path d="M3 0H{middle}V20H3Q0 20 0 17V3Q0 0 3 0" fill="#444d56"/>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
<text x="6" y="14" textLength="{left}">{LABEL}</text>
<text x="{}" y="14" textLength="{right}">{text}</text>
</g>
</svg>
"##,
        middle + 6
    )
}
