//! What is found out about an input once its tool has ended. Each stage gathers evidence, and the judge weighs it.

mod backends;
mod hooks;
mod pod_admission;

use std::time::Duration;

use http::StatusCode;

use super::{Installation, Installer, Row};
use crate::{
    judge::{Effect, Evidence, ObjectEvidence, Rule, judge_object},
    model::{Fault, Object},
    session::Failure,
};

/// Admission reads some kinds from a cache, which may be just behind the install.
const CACHE_LAG: Duration = Duration::from_millis(500);

/// Those kinds. Of others, such as ServiceAccounts, admission asks the server or never hears.
const CACHED_KINDS: [&str; 6] =
    ["Namespace", "PriorityClass", "RuntimeClass", "LimitRange", "ResourceQuota", "SecurityContextConstraints"];

impl Installer<'_> {
    /// Whether a refusal of a Pod may be for want of what the input has just written. Under a profile most refusals are
    /// not, and a wait for each would double the run.
    fn may_admission_lag(&self) -> bool {
        let Some(profile) = &self.session.testbed.options.profile else { return true };
        let asks_authorizer = profile.has_sccs() || self.session.testbed.version().before(25);
        let is_cached = |header: &Object| match header.group() {
            "admissionregistration.k8s.io" => true,
            "rbac.authorization.k8s.io" => asks_authorizer,
            _ => CACHED_KINDS.contains(&header.kind()),
        };
        self.inventory.objects(is_cached).next().is_some()
    }

    /// Runs the stages, for an input that is under test and not just a prerequisite.
    pub async fn run_stages(&mut self, Installation { refusal, rows, .. }: &mut Installation) -> Result<(), Fault> {
        if refusal.is_none() {
            self.check_pods(rows).await?;
            self.check_backends(rows).await?;
        }
        self.check_unrun_hooks(rows).await
    }

    /// Whether the Pods are admitted, and whether they start.
    pub async fn check_pods(&self, rows: &mut [Row]) -> Result<(), Fault> {
        self.check_pod_admission(rows).await?;
        let startup = self.pod_startup(rows, self.options.wait).await?;
        let workloads = rows.iter_mut().filter(|row| row.is_installed_workload());
        workloads.zip(startup).for_each(|(row, evidence)| self.apply_evidence(row, evidence));
        Ok(())
    }

    /// Skips each object that the server refused for want of something that the write policy held back.
    pub(super) async fn skip_dependents(&self, rows: &mut [Row]) -> Result<(), Fault> {
        for row in rows {
            if row.refusal().is_some_and(|call| call.response.status == StatusCode::FORBIDDEN) {
                let dependency = self.skipped_dependency_of(row).await?;
                self.apply_evidence(row, dependency.map(ObjectEvidence::NeedsSkipped));
            }
        }
        Ok(())
    }

    /// Asks the judge about each piece of evidence, and writes its answer into the row.
    fn apply_evidence(&self, row: &mut Row, found: impl IntoIterator<Item = ObjectEvidence>) {
        for evidence in found {
            let is_blocked = matches!(evidence, ObjectEvidence::PodsBlocked(_));
            match judge_object(evidence, self.capabilities, self.options.wait) {
                Effect::Note(rule, text) => {
                    row.result.passed_by = row.result.passed_by.or((rule != Rule::AsExpected).then_some(rule));
                    row.note(&text);
                }
                Effect::Warn(text) => {
                    row.result.pods_blocked |= is_blocked;
                    row.warn(text);
                }
                Effect::Skip(skip) => row.skip(skip),
                Effect::Fail(rule, message) => {
                    let (timed_out, evidence) = (rule == Rule::TimedOut, vec![Evidence::ViolatedRule(rule)]);
                    row.fail(Box::new(Failure { message, timed_out, evidence, ..Failure::default() }));
                    let waited = timed_out.then_some(self.options.timeout.0);
                    row.failure().into_iter().for_each(|failure| failure.waited = waited);
                }
            }
        }
    }
}
