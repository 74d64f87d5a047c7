use std::str::FromStr;

use derive_more::Display;

use super::{Problem, from_text, to_text};

/// Something that happens to a release after its first install.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display)]
#[display(rename_all = "lowercase")]
pub enum Scenario {
    Reapply,
    Render,
    Second,
    Uninstall,
    Test,
}

impl Scenario {
    pub const ALL: [Self; 5] = [Self::Reapply, Self::Render, Self::Second, Self::Uninstall, Self::Test];

    /// What holds if the scenario passes.
    pub fn claim(self) -> &'static str {
        match self {
            Self::Reapply => "An upgrade that changes nothing succeeds, keeps each Secret, and restarts no Pod.",
            Self::Render => "Two renderings without `lookup`, as Argo CD makes them, are the same.",
            Self::Second => "Two releases can be installed side by side, in different namespaces.",
            Self::Uninstall => "It can be uninstalled, and then installed again.",
            Self::Test => "`helm test` passes.",
        }
    }

    pub fn needs_chart(self) -> bool {
        !matches!(self, Self::Reapply | Self::Uninstall)
    }
}

impl FromStr for Scenario {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let found = Self::ALL.into_iter().find(|one| one.to_string() == text);
        found.ok_or_else(|| Problem::unknown("scenario", text, &Self::ALL.map(|one| one.to_string())))
    }
}

from_text!(Scenario, {"enum": Scenario::ALL});
to_text!(Scenario);
