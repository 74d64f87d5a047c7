//! What is found out about an input once its tool has ended. Each stage returns evidence, and the judge weighs it.

mod backends;
mod hooks;
mod pod_admission;

use http::StatusCode;

use super::{Installation, Installer, Row};
use crate::{
    judge::{Effect, Evidence, ObjectEvidence, Rule, judge_object},
    model::Fault,
    session::Failure,
};

/// Each piece with the index of its row.
pub(super) type Found = Vec<(usize, ObjectEvidence)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Was a Pod refused for want of something that the write policy held back?
    Withheld,
    /// Does the server admit a Pod of each workload and CronJob?
    PodAdmission,
    /// Do the Pods start?
    PodStartup,
    /// Does the Service of each webhook and APIService exist?
    Backends,
    /// Does the server accept the hooks that helm did not run?
    UnrunHooks,
}

impl Installer<'_> {
    /// For an input that is on trial, and not just a prerequisite.
    pub async fn examine(&mut self, installation: &mut Installation) -> Result<(), Fault> {
        let stages: &[Stage] = match installation.refusal {
            None => &[Stage::PodAdmission, Stage::PodStartup, Stage::Backends, Stage::UnrunHooks],
            Some(_) => &[Stage::UnrunHooks],
        };
        for stage in stages {
            self.run_stage(*stage, &mut installation.rows).await?;
        }
        Ok(())
    }

    pub(super) async fn run_stage(&mut self, stage: Stage, rows: &mut [Row]) -> Result<(), Fault> {
        let found = match stage {
            Stage::Withheld => self.withheld(rows).await?,
            Stage::PodAdmission => self.pod_admission(rows).await?,
            Stage::PodStartup => self.pod_startup(rows, self.options.wait).await?,
            Stage::Backends => self.backends(rows).await?,
            Stage::UnrunHooks => self.unrun_hooks(rows).await?,
        };
        for (index, evidence) in found {
            let Some(row) = rows.get_mut(index) else { continue };
            let is_blocked = matches!(evidence, ObjectEvidence::PodsBlocked(_));
            match judge_object(evidence, self.session.testbed.capabilities, self.options.wait) {
                Effect::Note(rule, text) => {
                    row.finding.passed_by = row.finding.passed_by.or((rule != Rule::AsExpected).then_some(rule));
                    row.note(&text);
                }
                Effect::Warn(text) => {
                    row.finding.pods_blocked |= is_blocked;
                    row.warn(text);
                }
                Effect::Skip(skip) => row.skip(skip),
                Effect::Fail(rule, message) => {
                    let timed_out = rule == Rule::TimedOut;
                    row.fail(Box::new(Failure {
                        message,
                        timed_out,
                        evidence: vec![Evidence::Broke(rule)],
                        ..Failure::default()
                    }));
                    let waited = timed_out.then_some(self.options.timeout.0);
                    row.failure().into_iter().for_each(|failure| failure.waited = waited);
                }
            }
        }
        Ok(())
    }

    async fn withheld(&self, rows: &[Row]) -> Result<Found, Fault> {
        let mut found = Found::new();
        for (index, row) in rows.iter().enumerate() {
            if row.refusal().is_some_and(|call| call.response.status == StatusCode::FORBIDDEN) {
                found
                    .extend(self.withheld_need_of(row).await?.map(|what| (index, ObjectEvidence::NeedsWithheld(what))));
            }
        }
        Ok(found)
    }
}
