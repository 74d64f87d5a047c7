//! Runs the steps of a case, or of a suite's setup, as KUTTL does.

use async_trait::async_trait;
use http::{Method, StatusCode};
use serde_json::json;

use super::{assert::Asserts, command::KuttlCommand, teardown::tear_down};
use crate::{
    api::{Call, Request, media},
    host::Instant,
    input::Manifest,
    matching::{Lists, MatchRules},
    model::{Digest, Object, Place, Timeout},
    session::{
        CrdWrite, Failure, Limit, Lookup, NotPassed, RowResult, RunnableStep, Session, StepError, StepState, Target,
        Timing, run_step,
    },
    steps::StepResult,
    suite::{Body, InputDigest, Setup},
};

/// KUTTL compares lists in order, and an expected `null` does not match a missing key.
pub(super) const RULES: MatchRules = MatchRules { lists: Lists::Ordered, null_matches_missing: false };

pub(super) struct KuttlSteps {
    pub steps: Vec<KuttlStep>,
    /// The digest of all that the steps were read from. `None` if that includes the environment.
    pub digest: Option<Digest>,
}

/// One part of what KUTTL calls a step.
pub(super) struct KuttlStep {
    pub place: Place,
    pub timeout: Timeout,
    pub action: KuttlAction,
}

pub(super) enum KuttlAction {
    /// Deletes any objects that match by name or labels, and waits until they are gone.
    Delete(Vec<Object>),
    Run(KuttlCommand),
    /// Creates the object, or merge-patches it if it exists.
    Apply(Manifest),
    Assert(Asserts),
    /// The last step of a case whose namespace is not kept.
    Teardown,
}

#[async_trait]
impl Body for KuttlSteps {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        let began = Instant::now();
        let outcome = self.set_up(session).await;
        Ok(vec![RowResult::new(name, outcome, began.elapsed())])
    }

    fn runs_commands(&self) -> bool {
        self.steps.iter().any(|step| match &step.action {
            KuttlAction::Run(_) => true,
            KuttlAction::Assert(asserts) => asserts.has_commands() || !asserts.collectors.is_empty(),
            KuttlAction::Delete(_) | KuttlAction::Apply(_) | KuttlAction::Teardown => false,
        })
    }

    fn starts_processes(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(&step.action, KuttlAction::Run(run) if run.written.background))
    }

    fn input_digest(&self) -> Option<InputDigest> {
        let digest = self.digest.filter(|_| !Body::runs_commands(self))?;
        Some(InputDigest::of((digest, Vec::from_iter(self.steps.iter().map(|step| step.timeout.0)))))
    }
}

#[async_trait]
impl Setup for KuttlSteps {
    async fn set_up(&self, session: &mut Session) -> Result<(), NotPassed> {
        for step in &self.steps {
            // With no controllers, a deleted namespace never goes away. Under `--faults`, the objects are yet to be read.
            let is_kept = !session.testbed.capabilities.has_controllers() || session.testbed.rig().is_some();
            if matches!(step.action, KuttlAction::Teardown) && is_kept {
                continue;
            }
            let mut outcome = run_step(session, step, Limit::after(step.timeout)).await;
            if let (Err(NotPassed::Failed(failure)), KuttlAction::Assert(asserts)) = (&mut outcome, &step.action) {
                asserts.collect(session, failure).await;
            }
            outcome?;
        }
        Ok(())
    }

    fn only_installs_crds(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(&step.action, KuttlAction::Apply(one) if one.header.is_crd()))
    }
}

#[async_trait]
impl RunnableStep for KuttlStep {
    fn place(&self) -> &Place {
        &self.place
    }

    fn timing(&self) -> Timing {
        let is_self_timed = matches!(self.action, KuttlAction::Run(_) | KuttlAction::Teardown);
        if is_self_timed { Timing::SelfTimed } else { Timing::Cancelled }
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> StepResult {
        match &self.action {
            KuttlAction::Delete(objects) => self.delete(objects, session, state).await,
            KuttlAction::Run(command) => command.run_as_step(session, state).await,
            KuttlAction::Apply(manifest) => self.apply(manifest.object()?, session, state).await,
            KuttlAction::Assert(asserts) => asserts.until_all_pass(session, state).await,
            KuttlAction::Teardown => tear_down(self.timeout, session, state).await,
        }
    }
}

impl KuttlStep {
    async fn apply(&self, object: Object, session: &mut Session, state: &mut StepState) -> StepResult {
        state.activity = format!("apply {object}");
        let target = Target::locate(session, object).await?;
        let crd_write = CrdWrite::begin(session, &target, true).await?;
        let call = create_or_patch(session, &target).await?;
        self.require_success(session, &call)?;
        let Some(write) = crd_write else { return Ok(()) };
        match write.finish(session, state, &call).await {
            // Whether a CRD is served is left to the asserts.
            Err(StepError::Failed(_)) => Ok(()),
            served => served,
        }
    }

    async fn delete(&self, objects: &[Object], session: &mut Session, state: &mut StepState) -> StepResult {
        let mut deleted = Vec::new();
        for object in objects {
            state.activity = format!("delete {object}");
            let mut target = Target::locate(session, object.clone()).await?;
            let Lookup { call, candidates } = target.look_up(session).await?;
            if !target.resource.served || !call.response.is_not_found() {
                self.require_success(session, &call)?;
            }
            for found in &candidates {
                // By its uid, so that a successor of the same name is not waited for.
                let metadata = json!({"name": found["metadata"]["name"], "uid": found["metadata"]["uid"]});
                let one = json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata});
                let one = Object::try_from(one).map_err(|cause| Failure::new(cause.to_string()))?;
                let one = Target::new(one, target.resource.clone());
                let call = session.call(one.item(Method::DELETE)?).await?;
                if !call.response.is_not_found() {
                    self.require_success(session, &call)?;
                }
                deleted.push(one);
            }
        }
        for mut target in deleted {
            state.activity = format!("delete {}", target.object);
            target.until_absent(session, state, RULES).await?;
        }
        Ok(())
    }

    fn require_success(&self, session: &mut Session, call: &Call) -> Result<(), Box<Failure>> {
        session.record(&self.place, call);
        Failure::unless_success(call)
    }
}

async fn create_or_patch(session: &Session, target: &Target) -> StepResult<Call> {
    let object = target.object.value();
    let is_new = match target.object.name() {
        Some(_) => session.call(target.item(Method::GET)?).await?.response.is_not_found(),
        None => true,
    };
    if is_new {
        let created = session.call(Request::post(&target.resource.collection, object)).await?;
        if created.response.status != StatusCode::CONFLICT {
            return Ok(created);
        }
    }
    session.call(target.item(Method::PATCH)?.json(media::MERGE_PATCH, object)).await
}
