//! Columns laid out as a grid of versions by profiles.

use itertools::Itertools;

use crate::{
    model::{Column, DEFAULT_PROFILE},
    results::Section,
};

pub(super) struct ProfileGrid {
    /// The run's columns without their profiles, each once.
    pub versions: Vec<Column>,
    pub profiles: Vec<ProfileRow>,
}

pub(super) struct ProfileRow {
    /// `None` in a run with no profiles, whose only row this is.
    pub label: Option<String>,
    /// For each of the grid's versions, the index of the run's column.
    pub columns: Vec<Option<usize>>,
}

impl ProfileGrid {
    pub fn of(columns: &[&Column]) -> Self {
        let versions = columns.iter().map(|column| column.without_profile()).unique().collect_vec();
        let is_named = columns.iter().any(|column| column.profile.is_some());
        let rows = columns.iter().map(|column| &column.profile).sorted().dedup().map(|profile| {
            let index = |version: &Column| {
                columns
                    .iter()
                    .position(|column| column.profile == *profile && column.without_profile() == *version)
            };
            let label = profile.as_ref().map_or(DEFAULT_PROFILE, |profile| &profile.label);
            ProfileRow { label: is_named.then(|| label.to_owned()), columns: versions.iter().map(index).collect() }
        });
        Self { profiles: rows.collect(), versions }
    }

    pub fn has_profiles(&self) -> bool {
        self.profiles.iter().any(|row| row.label.is_some())
    }

    pub fn versions(&self) -> Vec<&Column> {
        self.versions.iter().collect()
    }
}

impl ProfileRow {
    /// "charts/app, like OpenShift".
    pub fn name(&self, section: &Section<'_>) -> String {
        [Some(&section.name), self.label.as_ref()].into_iter().flatten().join(", ")
    }

    /// The section under this profile, with a cell for each of the grid's versions that has it; and those versions.
    pub fn part_of<'a, 'b>(&self, section: &Section<'a>, grid: &'b ProfileGrid) -> (Section<'a>, Vec<&'b Column>) {
        let (versions, indices): (Vec<_>, Vec<_>) = grid
            .versions
            .iter()
            .zip(&self.columns)
            .filter_map(|(version, index)| Some((version, (*index)?)))
            .unzip();
        (section.on_columns(&indices), versions)
    }
}
