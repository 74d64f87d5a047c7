//! `bisect`: probes versions between a good one and a bad one, until it has two neighbours.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    Boundary, Comparer, Diff,
    answers::compare_answers,
    observe::Side,
    search::{Criterion, ProbeResult, Search},
};
use crate::{
    input::Abort,
    model::{Column, Fault, Interval, ProviderKind, Version, VersionSelection, VersionSpec},
    plan::ColumnChoice,
    results::{Cell, Status},
};

/// Two at a time takes hardly more clusters than one at a time, and two thirds of the rounds.
const DEFAULT_WIDTH: usize = 2;

#[derive(Serialize)]
pub struct Bisection {
    #[serde(flatten)]
    pub boundary: Boundary,
    pub probes: BTreeMap<Version, ProbeResult>,
    /// Whether the first bad version fails other tests than the bad end does.
    #[serde(skip)]
    pub fails_other_tests: bool,
    /// Between the last good version and the first bad one.
    pub diff: Diff,
}

#[derive(Debug, thiserror::Error)]
pub enum BisectError {
    #[error(transparent)]
    Abort(#[from] Abort),
    #[error("nothing ran on {0}")]
    NothingRan(Box<Column>),
    #[error("{} is not good: {}/{}: {}", .0.column, .0.suite, .0.test, .0.message.as_deref().unwrap_or_default())]
    NotGood(Box<Cell>),
    #[error("{bad} is not bad: nothing fails there that works on {good}")]
    NotBad { good: Box<Column>, bad: Box<Column> },
}

impl Bisection {
    pub async fn run(observer: &Comparer<'_>, good: VersionSpec, bad: VersionSpec) -> Result<Self, BisectError> {
        let [good, bad] = observer.observe_pair([good, bad]).await?;
        let criterion = criterion(&good, &bad)?;
        let release = |side: &Side| side.column.version.release;
        let mut search = Search::new(release(&good), release(&bad), &offered(observer, good.column.provider).await?);
        let mut sides = BTreeMap::from([good, bad].map(|side| (release(&side), side)));
        let width = observer.engine.concurrency.clusters.map_or(DEFAULT_WIDTH, |limit| limit.get().into());
        while let probes @ [_, ..] = &search.next(width)[..] {
            let specs: Vec<VersionSpec> = probes.iter().copied().map(VersionSpec::Exact).collect();
            for (version, side) in probes.iter().zip(observer.observe(&specs).await?) {
                let result = criterion.classify(&side.cells);
                observer.engine.events.notice(format_args!("{version} is {result}"));
                search.probes.insert(*version, result);
                sides.insert(*version, side);
            }
        }
        let boundary = search.boundary();
        let Boundary { last_good, first_bad, .. } = boundary;
        let not_probed = |version: Version| Abort::from(Fault::bug(format!("{version} was not probed")));
        let side = |version| sides.get(&version).ok_or_else(|| not_probed(version));
        Ok(Self {
            diff: compare_answers(side(last_good.min(first_bad))?, side(last_good.max(first_bad))?, &observer.ignored),
            fails_other_tests: criterion.new_failures(&side(first_bad)?.cells) != criterion.target,
            probes: search.probes,
            boundary,
        })
    }
}

fn criterion(good: &Side, bad: &Side) -> Result<Criterion, BisectError> {
    let is_idle = |side: &&Side| side.cells.iter().all(|cell| cell.status == Status::Skipped);
    if let Some(idle) = [good, bad].into_iter().find(is_idle) {
        return Err(BisectError::NothingRan(idle.column.clone().into()));
    }
    if let Some(cell) = good.cells.iter().find(|cell| cell.status == Status::Failed) {
        return Err(BisectError::NotGood(Box::new(cell.clone())));
    }
    let not_bad = || BisectError::NotBad { good: good.column.clone().into(), bad: bad.column.clone().into() };
    Criterion::new(&good.cells, &bad.cells).ok_or_else(not_bad)
}

async fn offered(observer: &Comparer<'_>, provider: ProviderKind) -> Result<BTreeSet<Version>, Abort> {
    let Comparer { planner, work, .. } = observer;
    if provider == ProviderKind::Native {
        return planner
            .interrupt
            .run_until_interrupted(planner.resolver()?.offered(&Interval::all()))
            .await;
    }
    let choice =
        ColumnChoice { versions: Some(VersionSelection::all()), provider: Some(provider), ..ColumnChoice::default() };
    let columns = planner.columns(&choice, work).await?;
    Ok(columns.iter().map(|planned| planned.column.version.release).collect())
}
