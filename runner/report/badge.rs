//! `badge.svg`: the verdict in a few words.

use minijinja::HtmlEscape;

use super::{
    one_line,
    verdict::{Expected, Kind, Verdict},
};
use crate::results::{Cell, Results};

const LABEL: &str = "kubernetes";
const GREEN: &str = "#1a7f37";
const BLUE: &str = "#0969da";
const AMBER: &str = "#9a6700";
const RED: &str = "#cf222e";
const GREY: &str = "#6e7781";

pub(super) fn render(results: &Results) -> String {
    let Verdict { kind, versions, limits, .. } = Verdict::of(results);
    let versions = one_line(&versions.unwrap_or_default());
    let (colour, mut text) = match kind {
        Kind::Unknown => (GREY, "unknown".to_owned()),
        Kind::Nowhere => (RED, "none".to_owned()),
        Kind::Works { is_weak } => (if is_weak { AMBER } else { GREEN }, versions),
        Kind::AsExpected(expected) => {
            let colour = match expected {
                Expected::Everywhere => BLUE,
                Expected::WhereKnown => AMBER,
                Expected::NotEverywhere => RED,
            };
            (colour, format!("as expected on {versions}"))
        }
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
