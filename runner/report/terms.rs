//! The words for a table's parts: `check` installs inputs and objects, and all else tests.

use itertools::Itertools;
use serde::Serialize;

use crate::results::{Section, Status, VersionChange};

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct Terms {
    pub suite: &'static str,
    pub row: &'static str,
    pub work: &'static str,
}

const TESTS: Terms = Terms { suite: "suite", row: "test", work: "work" };
pub(super) const INSTALLS: Terms = Terms { suite: "input", row: "object", work: "install" };

impl Terms {
    pub fn of<'a>(sections: impl IntoIterator<Item = &'a Section<'a>>) -> Self {
        let mut sections = sections.into_iter().peekable();
        if sections.peek().is_some() && sections.all(|section| section.install) { INSTALLS } else { TESTS }
    }

    pub fn works_on(self) -> String {
        format!("{}s on", self.work)
    }

    /// "5 tests stop working, 1 test starts working".
    pub fn summarize(self, change: &VersionChange<'_>) -> String {
        let counts = [(change.stops.len(), "stop"), (change.starts.len(), "start")];
        let part = |(count, verb)| format!("{} {}ing", self.counted(count, verb), self.work);
        counts.into_iter().filter(|(count, _)| *count > 0).map(part).join(", ")
    }

    /// "1 test differs" or "2 tests differ".
    pub fn counted(self, count: usize, verb: &str) -> String {
        let Self { row, .. } = self;
        if count == 1 { format!("1 {row} {verb}s") } else { format!("{count} {row}s {verb}") }
    }

    pub fn meaning(self, status: Status) -> String {
        let Self { work, .. } = self;
        match status {
            Status::Passed => format!("{work}s"),
            Status::Flaky => format!("{work}s, but not every time"),
            Status::KnownFailure => format!("does not {work}, as expected"),
            Status::Skipped => "skipped".into(),
            Status::Failed if self == INSTALLS => format!("does not {work}"),
            Status::Failed => format!("does not {work}, unexpectedly"),
            Status::UnexpectedPass => format!("{work}s, unexpectedly"),
            Status::Error => "unknown, because the infrastructure failed".into(),
        }
    }
}
