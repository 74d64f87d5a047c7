//! The table with a row for each suite, as the page and a README have it.

use itertools::Itertools;

use super::{headline::Headline, terms::Terms};
use crate::{
    model::Column,
    results::{Score, Section, Skips},
};

pub(super) struct Overview {
    pub terms: Terms,
    /// The table is about what changes between versions, so known failures get no cross.
    about_changes: bool,
}

/// How one suite did on one column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    Works,
    Skips,
    Partly,
    Flaky,
    NoPods,
    FailsAsExpected,
    Fails,
    Unknown,
    Skipped,
}

impl Overview {
    pub fn new(sections: &[Section<'_>], headline: &Headline) -> Self {
        let terms = Terms::of(sections);
        Self { terms, about_changes: headline.is_about_changes() && !terms.is_check() }
    }

    pub fn last_heading(&self) -> String {
        if self.about_changes { "between versions".into() } else { self.terms.works_on() }
    }

    pub fn last_cell(&self, section: &Section<'_>, columns: &[&Column]) -> String {
        let scores = section.scores(columns);
        if !self.about_changes {
            return scores.works_on().to_string();
        }
        let differing = section.rows.iter().filter(|row| row.differs()).count();
        let differences =
            if differing == 0 { "no difference".to_owned() } else { self.terms.counted(differing, "differ") };
        let skips = Skips::most_of(&scores.matching(|_| true)).map(|skips| format!(" ({skips})"));
        differences + &skips.unwrap_or_default()
    }

    /// Such as `✓`, `✓ 4 skipped` or `✗ 1 fails`. The words are joined by no-break spaces.
    pub fn mark(&self, score: Score) -> String {
        let kind = self.kind_of(score);
        let count = match kind {
            Mark::Fails | Mark::FailsAsExpected => {
                format!("{} fail{}", score.broken, if score.broken == 1 { "s" } else { "" })
            }
            Mark::Skips => format!("{} skipped", score.skipped),
            _ => String::new(),
        };
        let unknown = if kind == Mark::FailsAsExpected && score.unknown > 0 { "?" } else { "" };
        [kind.symbol(), unknown, &count].join(" ").split_whitespace().join("\u{a0}")
    }

    pub fn kind_of(&self, score: Score) -> Mark {
        match score.works() {
            Some(true) if score.pods_blocked > 0 => Mark::NoPods,
            Some(true) if score.flaky > 0 => Mark::Flaky,
            Some(true) if score.partial > 0 => Mark::Partly,
            Some(true) if score.skipped > 0 => Mark::Skips,
            Some(true) => Mark::Works,
            Some(false) if self.about_changes && score.unexpected_failures() == 0 => Mark::FailsAsExpected,
            Some(false) => Mark::Fails,
            None if score.unknown > 0 => Mark::Unknown,
            None => Mark::Skipped,
        }
    }

    /// For the marks that these sections have.
    pub fn legend(&self, sections: &[Section<'_>], columns: usize) -> String {
        let Terms { row, works, .. } = self.terms;
        let marks = sections
            .iter()
            .cartesian_product(0..columns)
            .map(|(section, column)| self.kind_of(section.score(column)));
        let explain = |mark: Mark| {
            let meaning = match mark {
                Mark::Works => format!("every {row} {works}"),
                Mark::Skips => format!("n skipped: every other {row} {works}"),
                Mark::Partly => "nothing fails, but something was not exercised".to_owned(),
                Mark::Flaky => format!("some {row} fails now and then"),
                Mark::NoPods => "it is accepted, but its Pods do not start".to_owned(),
                Mark::FailsAsExpected => format!("n fail: that many {row}s fail, as expected"),
                Mark::Fails => format!("n fail: that many {row}s fail"),
                Mark::Unknown => "could not be tested".to_owned(),
                Mark::Skipped => "all skipped".to_owned(),
            };
            let colon = if mark.symbol().contains(' ') { ":" } else { "" };
            format!("{}{colon} {meaning}", mark.symbol()).trim_start().to_owned()
        };
        marks.sorted().dedup().map(explain).join(" · ") + "."
    }
}

impl Mark {
    fn symbol(self) -> &'static str {
        match self {
            Self::Works | Self::Skips => "✓",
            Self::Partly => "✓ in part",
            Self::Flaky => "✓ flaky",
            Self::NoPods => "⚠ no Pods",
            Self::FailsAsExpected => "",
            Self::Fails => "✗",
            Self::Unknown => "?",
            Self::Skipped => "–",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    #[test]
    fn among_known_failures_only_an_unexpected_one_gets_a_cross() {
        let results = grid(&["1.20.0", "1.21.0", "1.22.0"], &[("a", "KKK"), ("b", "PEF")]);
        let sections = results.sections();
        let overview = Overview::new(&sections, &Headline::of(&results));
        let marks = [0, 1, 2].map(|column| overview.mark(sections[0].score(column)));
        assert_eq!(marks.map(|mark| mark.replace('\u{a0}', " ")), ["1 fails", "? 1 fails", "✗ 2 fail"]);
        let legend = "n fail: that many tests fail, as expected · ✗ n fail: that many tests fail.";
        assert_eq!(overview.legend(&sections, 3), legend);
    }

    #[test]
    fn a_mark_is_no_greener_than_its_cells() {
        let mut results = grid(&["1.20.0", "1.21.0", "1.22.0"], &[("a", "PPP")]);
        results.results[1].message = Some("not exercised".into());
        results.results[2].pods_blocked = true;
        let sections = results.sections();
        let overview = Overview::new(&sections, &Headline::of(&results));
        let marks = [0, 1, 2].map(|column| overview.mark(sections[0].score(column)).replace('\u{a0}', " "));
        assert_eq!(marks, ["✓", "✓ in part", "⚠ no Pods"]);
    }
}
