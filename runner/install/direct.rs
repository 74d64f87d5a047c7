//! Requests of our own about one object, and what the server's answer means for its row.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value;

use super::{
    Installer, Row,
    not_exercised::{needs_conversion, no_conversion},
    relay::disarm,
    row::Phase,
};
use crate::{
    api::{Call, Request, Resource, Response, media},
    host::{Instant, timeout, timeout_at},
    matching::dropped_fields,
    model::{Fault, Object, Timeout},
    session::{Failure, Limit, StepError, StepState, until_served},
};

const OBJECT_TIMEOUT: Timeout = Timeout(Duration::from_secs(120));

/// `Apply` updates an object that exists. `strict` asks the server to refuse unknown fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteMode {
    Create,
    Apply { strict: bool },
    DryRun { strict: bool },
}

impl Installer<'_> {
    pub(super) async fn send(&mut self, row: &mut Row, mode: WriteMode) -> Result<(), Fault> {
        let began = Instant::now();
        if let Some(reason) = self.skip_for_unserved_kind(row).await? {
            row.skip(reason);
            return Ok(());
        }
        match timeout(OBJECT_TIMEOUT.0, self.write(row, mode)).await.unwrap_or(Err(StepError::TimedOut)) {
            Ok(call) if matches!(mode, WriteMode::DryRun { .. }) && already_exists(&row.manifest.header, &call) => {}
            Ok(call) => self.record_answer(row, &call)?,
            Err(error) => row.conclude(error)?,
        }
        row.result.took += began.elapsed();
        Ok(())
    }

    async fn write(&self, row: &Row, mode: WriteMode) -> Result<Call, StepError> {
        let session = &*self.session;
        let header = &*row.manifest.header;
        let resource = session.api().locate(header, &row.namespace).await?;
        let request = |method, path, media_type| {
            let mut request = Request::new(method, path).bytes(media_type, row.manifest.json.clone());
            if matches!(mode, WriteMode::Apply { strict: true } | WriteMode::DryRun { strict: true }) {
                request = request.query("fieldValidation", "Strict");
            }
            match mode {
                WriteMode::Create => request,
                WriteMode::Apply { .. } if self.capabilities.runs_containers() => request,
                WriteMode::Apply { .. } => disarm::rewrite(request, |_| true),
                WriteMode::DryRun { .. } => request.dry_run(),
            }
        };
        let created = session.call(request(Method::POST, resource.collection.clone(), media::JSON)).await?;
        let must_update = matches!(mode, WriteMode::Apply { .. }) && already_exists(header, &created);
        let Some(name) = header.name().filter(|_| must_update) else { return Ok(created) };
        let path = resource.item(name);
        match session.api().get(&path).await?.status {
            StatusCode::NOT_FOUND => Ok(created),
            _ => session.call(request(Method::PATCH, path, media::MERGE_PATCH)).await,
        }
    }

    /// Reads an object that a tool has left unwritten because it was up to date.
    pub(super) async fn read_back(&mut self, row: &mut Row) -> Result<(), Fault> {
        let call = self.session.api().call(Request::get(self.path_of(row).await?)).await?;
        self.record_answer(row, &call)
    }

    pub async fn path_of(&self, row: &Row) -> Result<String, Fault> {
        let header = &row.manifest.header;
        let resource = self.session.api().locate(header, &row.namespace).await?;
        Ok(resource.item(header.name().unwrap_or_default()))
    }

    /// Sets the row's result from `call`, which wrote or read its object.
    pub(super) fn record_answer(&mut self, row: &mut Row, call: &Call) -> Result<(), Fault> {
        let Call { request, response } = call;
        self.session.record(&row.result.name, call);
        let is_dry_run = request.is_dry_run();
        row.answer = (is_dry_run || !response.is_success()).then(|| Box::new(call.clone()));
        if let Err(error) = check_accepted("", &row.manifest.header, call) {
            row.lacks_crd = is_unserved(response) && row.manifest.header.is_custom();
            return row.conclude(error);
        }
        row.result.outcome = Ok(());
        let stored = response.body();
        let object = row.manifest.object().ok();
        let dropped = object.iter().flat_map(|object| dropped_field_warnings(object, &stored, response));
        response.warnings.iter().cloned().chain(dropped).for_each(|warning| row.warn(warning));
        if is_dry_run {
            return Ok(());
        }
        let (path, name) = (request.bare_path(), stored["metadata"]["name"].as_str().unwrap_or_default());
        row.stored_at = Some(if request.method == Method::POST { Resource::item_in(path, name) } else { path.into() });
        row.was_updated = response.status != StatusCode::CREATED;
        let is_by_helm = request.parameter("fieldManager").as_deref() == Some("helm");
        let is_exercised = is_by_helm && self.capabilities.runs_containers();
        if let Some(what) = object.as_ref().and_then(unexercised_part).filter(|_| !is_exercised) {
            row.note(&format!("created, but {what} not exercised"));
        }
        Ok(())
    }

    /// Waits until a namespace takes Pods, or until a CRD is served.
    pub(super) async fn until_usable(&mut self, row: &mut Row) -> Result<(), Fault> {
        let Some(path) = &row.stored_at else { return Ok(()) };
        let (session, header) = (&mut *self.session, &row.manifest.header);
        if Phase::of(header) == Phase::Namespaces {
            let name = header.name().unwrap_or(&row.namespace);
            return session.namespace.prepare_other(&session.testbed, name).await;
        }
        if !header.is_crd() {
            return Ok(());
        }
        self.schemas.note_write(row.was_updated);
        let current = session.api().call(Request::get(path)).await?;
        // A hook's policy never deletes a CRD, but on a real cluster an operator might.
        if !current.response.is_success() {
            return Ok(());
        }
        let mut state = StepState::new(Limit::after(OBJECT_TIMEOUT));
        match timeout_at(state.limit.deadline, until_served(session, &mut state, &current, None)).await {
            Ok(Ok(())) => {}
            Ok(Err(StepError::Failed(_))) if self.awaits_injected_ca(row, &current.response).await? => {
                row.note("it is not served until cert-manager has injected its CA");
            }
            Ok(Err(error)) => row.conclude(error)?,
            Err(_) => row.fail(state.out_of_time()),
        }
        Ok(())
    }
}

impl Row {
    /// Fails or skips the row. A fault is returned instead, since it ends the whole install.
    pub fn conclude(&mut self, error: StepError) -> Result<(), Fault> {
        match error {
            StepError::Fault(fault) => return Err(fault),
            StepError::Skipped(reason) => self.skip(reason),
            StepError::Failed(failure) => self.fail(failure),
            StepError::TimedOut => {
                let header = &self.manifest.header;
                return Err(Fault::timeout(format!("the server gave no answer about {header} in {OBJECT_TIMEOUT}")));
            }
        }
        Ok(())
    }
}

/// Tells a refusal of the object from what the cluster could not do. `preface` opens the message of a refusal.
pub fn check_accepted(preface: &str, object: &Object, call: &Call) -> Result<(), StepError> {
    let response = &call.response;
    if response.is_success() {
        return Ok(());
    }
    if needs_conversion(response) {
        return Err(StepError::Skipped(no_conversion()));
    }
    if response.status == StatusCode::GATEWAY_TIMEOUT || response.message().starts_with("etcdserver: request timed out")
    {
        return Err(Fault::timeout(format!("the server could not store {object}: {response}")).into());
    }
    let mut message = format!("{preface}got {response}");
    if is_unserved(response) {
        message += &format!(" ({} {} is not served)", object.api_version(), object.kind());
    }
    Err(Failure::new(message).seen_in(call).into())
}

fn is_unserved(response: &Response) -> bool {
    response.is_not_found() && response.body()["details"]["name"].is_null()
}

/// A create is validated before its name is looked up, but after a Service's address and ports are taken.
fn already_exists(object: &Object, call: &Call) -> bool {
    call.response.status == StatusCode::CONFLICT
        || (object.kind() == "Service" && call.response.message().contains("already allocated"))
}

/// The answer to a write is the object as it was stored, before any controller could change it.
fn dropped_field_warnings(object: &Object, stored: &Value, response: &Response) -> Vec<String> {
    let is_warned_of = |path: &str| response.warnings.contains(&format!("unknown field {}", Value::from(path)));
    let dropped = dropped_fields(object.value(), stored);
    dropped
        .iter()
        .filter(|field| !is_warned_of(&field.path))
        .map(ToString::to_string)
        .collect()
}

fn unexercised_part(object: &Object) -> Option<&'static str> {
    let spec = &object.value()["spec"];
    match object.kind() {
        "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" => Some("its webhooks were"),
        "APIService" if spec["service"].is_object() => Some("its API server was"),
        _ if object.is_crd() && spec["conversion"]["strategy"] == "Webhook" => Some("its conversion webhook was"),
        _ if Phase::of(object) == Phase::Interceptors && object.kind().ends_with("Binding") => Some("its policy was"),
        _ => None,
    }
}
