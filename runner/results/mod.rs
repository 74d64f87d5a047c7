//! What a run found, folded from its events. Every report is made from this alone. No I/O.

mod calls;
mod collector;
mod deny;
mod event;
mod failure;
mod merge;
mod migrate;
mod model;
mod reuse;
mod rows;
#[cfg(test)]
pub mod sample;
mod score;
mod shard;
mod summary;
mod table;
mod transcript;
mod version_changes;
mod writes;

pub use crate::judge::Status;
pub use calls::{
    ApiCall, CallRecord, Caller, Concern, Endpoint, Grant, ImpliedNeed, NeedCause, PolicyRule, Refusal, Roles,
};
pub use collector::{Collected, Collector};
pub use event::{DownloadProgress, Event, Events, RunInfo};
pub use failure::{Difference, Exchange, FailureReport, Peer, StepFailure, clip, first_few};
pub use merge::merge;
pub use model::{Cell, ClusterInfo, FORMAT, Results, RowId, SuiteInfo, TestInfo};
pub use reuse::{EarlierCells, Fingerprints, RowList};
pub use rows::{Entries, Entry, FoundRow};
pub use score::{Score, Scores, Skips, WorksOn};
pub use shard::{Shard, ShardInfo};
pub use summary::{Tally, untested_minors, works_on};
pub use table::{MOST_UNFOLDED, Row, Section};
pub use transcript::{Observation, Transcript};
pub use version_changes::VersionChange;
pub use writes::{HotLoop, ProcessWrites};
