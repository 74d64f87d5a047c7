//! The `install` step, and the ordering and judging of objects that `check` shares with it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::{Method, StatusCode};
use serde_json::Value;

use super::{Patch, Verb, withheld::excuse_if_dependent};
use crate::{
    api::{Call, Request, Response, media},
    host::{Instant, timeout_at},
    input::Manifest,
    matching::dropped_fields,
    model::{Fault, Object, Timeout},
    results::StepFailure,
    secrets,
    session::{Finding, Halt, Limit, Miss, Session, StepState, Stopped, Target, until_served},
};

const OBJECT_TIMEOUT: Timeout = Timeout(Duration::from_secs(120));

#[derive(Debug, Clone)]
pub struct InstallStep(pub Arc<[Manifest]>);

#[derive(Debug, Clone)]
pub struct InstallOptions {
    /// For objects that name none.
    pub namespace: String,
    pub server_side: bool,
    /// Whether a warning or a dropped field is a failure.
    pub strict: bool,
    /// Whether an object that a setup or Kubernetes itself has created is updated, instead of being a conflict.
    pub updates_existing: bool,
}

pub struct Installer<'a> {
    pub options: &'a InstallOptions,
    pub session: &'a mut Session,
}

pub struct NamedManifest {
    /// The name of its row in the table.
    pub row: String,
    pub manifest: Manifest,
}

/// How the install of one object came out.
pub struct Installed {
    pub finding: Finding,
    /// The name that the server stored it under, if it did.
    pub name: Option<String>,
    timed_out: bool,
}

/// Within a phase, objects keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Namespaces,
    Kinds,
    Rest,
    /// Last, since whatever they call is not running.
    Interceptors,
}

impl Phase {
    fn of(object: &Object) -> Self {
        match (object.api_version().split('/').next(), object.kind()) {
            (Some("v1"), "Namespace") => Self::Namespaces,
            _ if object.is_crd() => Self::Kinds,
            (Some("admissionregistration.k8s.io" | "apiregistration.k8s.io"), _) => Self::Interceptors,
            _ => Self::Rest,
        }
    }
}

impl InstallStep {
    /// Tries every object, and fails with the first that is not installed.
    pub(super) async fn run(&self, session: &mut Session) -> Result<(), Halt> {
        let options =
            InstallOptions { namespace: "default".into(), server_side: false, strict: false, updates_existing: false };
        let installed = Installer { options: &options, session }.install_all(self.0.to_vec()).await?;
        let Some(first) = installed.into_iter().find(|one| one.finding.outcome.is_err()) else { return Ok(()) };
        match first.finding.outcome {
            Ok(()) => Ok(()),
            Err(Stopped::Fault(fault)) => Err(fault.into()),
            Err(Stopped::Skipped(reason)) => Err(Halt::Skipped(reason)),
            Err(Stopped::Failed(failure)) => {
                let StepFailure { file, line, exchange, .. } = failure.step;
                let message = format!("{} ({file}:{line}): {}", first.finding.name, failure.message);
                Err(Box::new(Miss { message, exchange, timed_out: first.timed_out, ..Miss::default() }).into())
            }
        }
    }
}

impl Installer<'_> {
    pub async fn install_all(&mut self, manifests: Vec<Manifest>) -> Result<Vec<Installed>, Fault> {
        let mut installed = Vec::new();
        let mut withheld = Vec::new();
        for named in self.prepare(manifests).await? {
            let mut one = self.install(&named).await?;
            if !self.session.testbed.cluster.is_disposable() {
                excuse_if_dependent(self.session, &mut one.finding, &withheld).await?;
            }
            if matches!(one.finding.outcome, Err(Stopped::Skipped(_))) {
                withheld.push(named.manifest.header);
            }
            installed.push(one);
        }
        Ok(installed)
    }

    /// Puts the objects in order and names their rows. Creates the default namespace, unless one of them is it.
    pub async fn prepare(&mut self, mut manifests: Vec<Manifest>) -> Result<Vec<NamedManifest>, Fault> {
        manifests.sort_by_key(|manifest| Phase::of(&manifest.header));
        let namespace = self.options.namespace.as_str();
        let is_namespace = |object: &Object| Phase::of(object) == Phase::Namespaces && object.name() == Some(namespace);
        if !manifests.iter().any(|manifest| is_namespace(&manifest.header)) {
            self.session.namespace.ensure_other(&self.session.testbed, namespace).await?;
        }
        let mut seen = HashMap::new();
        // Where the session's namespace stands in for `default`, rows must still line up with other columns'.
        let own = self.session.namespace.name();
        let stand_in = (own == namespace && own == self.session.namespace.id()).then_some(own);
        let name =
            |manifest: Manifest| NamedManifest { row: row_name(&manifest.header, stand_in, &mut seen), manifest };
        Ok(manifests
            .into_iter()
            .map(name)
            .inspect(|named| secrets::note_public(&named.row))
            .collect())
    }

    pub async fn install(&mut self, NamedManifest { row, manifest }: &NamedManifest) -> Result<Installed, Fault> {
        let began = Instant::now();
        let mut finding = Finding::new(row, Ok(()), Duration::ZERO);
        let mut state = Self::state();
        let deadline = state.limit.deadline;
        let created = timeout_at(deadline, self.create(manifest, &mut finding, &mut state)).await;
        let created = created.unwrap_or(Err(Halt::OutOfTime));
        let name = created.as_ref().ok().cloned().flatten();
        let timed_out = match &created {
            Err(Halt::Missed(miss)) => miss.timed_out,
            other => matches!(other, Err(Halt::OutOfTime)),
        };
        finding.outcome = Self::outcome(manifest, created.map(drop), &mut state)?;
        finding.took = began.elapsed();
        Ok(Installed { finding, name, timed_out })
    }

    /// For the work on one object.
    pub fn state() -> StepState {
        StepState::new(Limit::after(OBJECT_TIMEOUT))
    }

    /// What an object's row says. A fault ends the whole install.
    pub fn outcome(
        manifest: &Manifest,
        done: Result<(), Halt>,
        state: &mut StepState,
    ) -> Result<Result<(), Stopped>, Fault> {
        Ok(match done {
            Ok(()) => Ok(()),
            Err(Halt::Fault(fault)) => return Err(fault),
            Err(Halt::Skipped(reason)) => Err(Stopped::Skipped(reason)),
            Err(Halt::Missed(miss)) => Err(miss.at(&manifest.place)),
            Err(Halt::OutOfTime) if state.last_miss.is_none() => {
                return Err(Fault::timeout(format!(
                    "the server gave no answer about {} in 2 minutes",
                    manifest.header
                )));
            }
            Err(Halt::OutOfTime) => Err(state.out_of_time().at(&manifest.place)),
        })
    }

    /// Tells a refusal of the object from what the cluster could not do. `preface` opens the message of a refusal.
    pub fn check_accepted(preface: &str, object: &Object, call: &Call) -> Result<(), Halt> {
        let response = &call.response;
        if response.is_success() {
            return Ok(());
        }
        let said = response.message();
        if response.status.is_server_error() && said.contains("conversion webhook for") {
            return Err(Halt::Skipped("not exercised: it needs a conversion webhook, which has no backend".into()));
        }
        if response.status == StatusCode::GATEWAY_TIMEOUT || said.starts_with("etcdserver: request timed out") {
            return Err(Fault::timeout(format!("the server could not store {object}: {response}")).into());
        }
        let mut message = format!("{preface}got {response}");
        if response.status == StatusCode::NOT_FOUND && response.body()["details"]["name"].is_null() {
            message += &format!(" ({} {} is not served)", object.api_version(), object.kind());
        }
        Err(Miss::new(message).seen_in(call).into())
    }

    /// Gives the name that the server stored it under.
    async fn create(
        &mut self,
        manifest: &Manifest,
        finding: &mut Finding,
        state: &mut StepState,
    ) -> Result<Option<String>, Halt> {
        let InstallOptions { namespace, server_side, strict, .. } = self.options;
        let session = &mut *self.session;
        let resource = session.api().locate(&manifest.header, namespace).await?;
        let Ok(object) = manifest.object() else {
            let post = Request::new(Method::POST, resource.collection).bytes(media::JSON, manifest.json.clone());
            return Self::check_accepted("", &manifest.header, &session.call(post).await?).map(|()| None);
        };
        let target = Target::new(object, resource);
        let object = &target.object;
        let verb = if *server_side { Verb::Apply { force: false } } else { Verb::Create };
        let mut call = verb.send(session, &target).await?;
        // The setup may have installed the very files that are being checked.
        let may_update = |name| session.may_update_anothers(&target.resource.item(name));
        if self.options.updates_existing
            && call.response.status != StatusCode::CREATED
            && object.name().is_some_and(may_update)
        {
            call = update_existing(session, &target, call, *server_side).await?;
        }
        let is_foreign = |name| session.is_foreign(&target.resource.item(name));
        if self.options.updates_existing && is_taken(object, &call) && object.name().is_some_and(is_foreign) {
            let reason = format!("it would replace what this run did not create: got {}", call.response);
            return Err(Halt::Skipped(reason));
        }
        session.record(&finding.name, &call);
        Self::check_accepted("", object, &call)?;
        match Phase::of(object) {
            Phase::Namespaces => {
                session
                    .namespace
                    .prepare_other(&session.testbed, object.name().unwrap_or(namespace))
                    .await?;
            }
            Phase::Kinds => until_served(session, state, &call, None).await?,
            Phase::Rest | Phase::Interceptors => {}
        }
        finding.note = unexercised(object).map(|what| format!("created, but {what} not exercised"));
        let warnings = warnings(object, &call.response);
        if *strict && !warnings.is_empty() {
            return Err(Miss::new(format!("--strict: {}", warnings.join("; "))).seen_in(&call).into());
        }
        finding.warnings = warnings;
        Ok(call.response.body()["metadata"]["name"].as_str().map(str::to_owned))
    }
}

/// `first` created nothing. What is stored would fill in the fields that the object lacks, so it must also be valid alone.
async fn update_existing(session: &Session, target: &Target, first: Call, server_side: bool) -> Result<Call, Halt> {
    if !server_side {
        let exists = is_taken(&target.object, &first) && Verb::Get.send(session, target).await?.response.is_success();
        return if exists { Verb::Patch(Patch::Merge).send(session, target).await } else { Ok(first) };
    }
    if !first.response.is_success() && first.response.status != StatusCode::CONFLICT {
        return Ok(first);
    }
    let trial = target
        .collection(Method::POST)
        .json(media::JSON, target.object.value())
        .query("dryRun", "All");
    let alone = session.call(trial).await?;
    match alone.response.is_success() || is_taken(&target.object, &alone) {
        true => Verb::Apply { force: true }.send(session, target).await,
        false => Ok(alone),
    }
}

/// A create is validated before its name is looked up, but after a Service's address and ports are taken.
fn is_taken(object: &Object, call: &Call) -> bool {
    call.response.status == StatusCode::CONFLICT
        || (object.kind() == "Service" && call.response.message().contains("already allocated"))
}

/// The answer to a write is the object as it was stored, before any controller could change it.
fn warnings(object: &Object, response: &Response) -> Vec<String> {
    let mut warnings = response.warnings.clone();
    for field in dropped_fields(object.value(), &response.body()) {
        if !response.warnings.contains(&format!("unknown field {}", Value::from(&*field.path))) {
            warnings.push(field.to_string());
        }
    }
    warnings
}

fn unexercised(object: &Object) -> Option<&'static str> {
    match object.kind() {
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => Some("its webhooks were"),
        "APIService" if object.value()["spec"]["service"].is_object() => Some("its API server was"),
        _ if object.is_crd() && object.value()["spec"]["conversion"]["strategy"] == "Webhook" => {
            Some("its conversion webhook was")
        }
        _ if Phase::of(object) == Phase::Interceptors && object.kind().ends_with("Binding") => Some("its policy was"),
        _ => None,
    }
}

/// Without the API version, so that a chart's branches for one object share a row.
fn row_name(object: &Object, stand_in: Option<&str>, seen: &mut HashMap<String, usize>) -> String {
    let generated = || format!("{}*", object.value()["metadata"]["generateName"].as_str().unwrap_or_default());
    let namespace = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let name = format!("{} {namespace}{}", object.kind(), object.name().map_or_else(generated, str::to_owned));
    let name = stand_in.map_or_else(|| name.clone(), |stand_in| name.replace(stand_in, "default"));
    match seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => name,
        count => format!("{name} #{count}"),
    }
}
