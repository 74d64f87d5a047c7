//! Runs one input on chosen versions, and keeps what each answered.

use std::path::PathBuf;

use regex::Regex;

use super::{Diff, answers::compare_answers, apis::compare_apis};
use crate::{
    engine::Engine,
    input::Abort,
    matching::Ignore,
    model::{Column, DEFAULT_PROFILE, Fault, Problem, VersionSpec},
    plan::{ColumnChoice, Input, PlannedColumn, Planner, Work},
    results::{CallRecord, Cell, ClusterInfo, Collected, Status, Transcript},
};

pub struct Comparer<'a> {
    pub planner: &'a Planner,
    /// An engine that records answers.
    pub engine: &'a Engine,
    pub input: &'a Input,
    pub work: Work,
    /// Selects among the rows that the work finds.
    pub row_filter: Option<Regex>,
    pub choice: ColumnChoice,
    /// The fields to leave out of a diff.
    pub ignored: Vec<Ignore>,
    /// The directory for the logs.
    pub out: PathBuf,
}

/// All that was seen on one version.
pub(super) struct Side {
    pub column: Column,
    pub cells: Vec<Cell>,
    pub transcripts: Vec<Transcript>,
    pub record: CallRecord,
}

impl Comparer<'_> {
    pub async fn diff(&self, from: VersionSpec, to: VersionSpec) -> Result<Diff, Abort> {
        let [from, to] = self.observe_pair([from, to]).await?;
        Ok(match self.input {
            Input::Apis => compare_apis(&from, &to, &self.ignored)?,
            _ => compare_answers(&from, &to, &self.ignored),
        })
    }

    /// A version on which the infrastructure failed can be compared with nothing, so that is a fault.
    pub(super) async fn observe_pair(&self, versions: [VersionSpec; 2]) -> Result<[Side; 2], Abort> {
        let sides = self.observe(&versions).await?;
        for Side { column, cells, .. } in &sides {
            if let Some(cell) = cells.iter().find(|cell| cell.status == Status::Error) {
                let fault = Fault::unavailable(cell.message.clone().unwrap_or_default()).with_log(cell.log.clone());
                return Err(fault.context(format_args!("{column} could not be tested")).into());
            }
        }
        let not_two = |_| Fault::unavailable("the two versions did not give two clusters");
        Ok(sides.try_into().map_err(not_two)?)
    }

    /// Runs all the versions at once. Of two profiles, each version gets its own; those of the matrix file do not count.
    pub(super) async fn observe(&self, versions: &[VersionSpec]) -> Result<Vec<Side>, Abort> {
        let default = [DEFAULT_PROFILE.to_owned()];
        let profiles = if self.choice.profiles.is_empty() { &default[..] } else { &self.choice.profiles };
        let mut columns: Vec<PlannedColumn> = Vec::new();
        for (version, profile) in versions.iter().zip(profiles.iter().cycle()) {
            let choice = ColumnChoice { profiles: vec![profile.clone()], ..self.choice.of_version(*version) };
            for mut planned in self.planner.columns(&choice, &self.work).await? {
                if let Some(reason) = &planned.lacks_profile {
                    return Err(Problem::new(format!("{}: {reason}", planned.column.versions())).into());
                }
                if columns.iter().any(|other| other.column == planned.column) {
                    planned.column.name = "again".parse().ok();
                }
                columns.push(planned);
            }
        }
        let plan = self.planner.plan_on(self.input, &self.work, columns, self.choice.provider);
        let Collected { results, mut transcripts } = self.engine.run(&plan, &self.out).await?;
        self.engine.interrupt.check()?;
        let mut cells = results.results;
        if let Some(filter) = &self.row_filter {
            let selects = |suite: &str, row: &str| filter.is_match(&format!("{suite}/{row}"));
            cells.retain(|cell| cell.status == Status::Error || selects(&cell.suite, &cell.test));
            for Transcript { suite, observations, .. } in &mut transcripts {
                observations.retain(|observation| selects(suite, &observation.source));
            }
        }
        let side = |ClusterInfo { column, record, .. }| Side {
            record,
            cells: cells.extract_if(.., |cell| cell.column == column).collect(),
            transcripts: transcripts.extract_if(.., |transcript| transcript.column == column).collect(),
            column,
        };
        Ok(results.clusters.into_iter().map(side).collect())
    }
}
