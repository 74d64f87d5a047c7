//! The table with a row for each suite, as the page and a README have it.

use super::{
    headline::Headline,
    terms::{INSTALLS, Terms},
    text::symbol,
};
use crate::{
    model::Column,
    results::{Score, Section, Skips, Status},
};

pub(super) struct Overview {
    pub terms: Terms,
    /// The table is about what changes between versions, so known failures get no cross.
    about_changes: bool,
}

impl Overview {
    pub fn new(sections: &[Section<'_>], headline: &Headline) -> Self {
        let terms = Terms::of(sections);
        Self { terms, about_changes: headline.is_about_changes() && terms != INSTALLS }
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

    /// `✓`, `✓ 1/5` if four tests were skipped, or `✗ 12/16`.
    pub fn mark(&self, score: Score) -> String {
        let fraction = format!("{}/{}", score.working, score.rows());
        match score.works() {
            Some(true) if score.skipped > 0 => format!("✓\u{a0}{fraction}"),
            Some(true) => symbol(Status::Passed).to_owned(),
            Some(false) if self.about_changes && score.unexpected_failures() == 0 => {
                let unknown = if score.unknown > 0 { "?\u{a0}" } else { "" };
                format!("{unknown}{fraction}")
            }
            Some(false) => format!("✗\u{a0}{fraction}"),
            None => symbol(if score.unknown > 0 { Status::Error } else { Status::Skipped }).to_owned(),
        }
    }

    pub fn legend(&self) -> String {
        let Terms { row, work, .. } = self.terms;
        let cross = if self.about_changes { "some fail unexpectedly" } else { "some fail" };
        format!("n/m: n of m {row}s {work} · ✓ none fails · ✗ {cross} · – skipped · ? unknown.")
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
        assert_eq!(marks, ["1/2", "?\u{a0}0/2", "✗\u{a0}0/2"]);
    }
}
