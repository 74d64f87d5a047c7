//! Installs a set of objects, with a finding for each.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Finding, Session, Stopped,
    dropped::dropped,
    miss::{Halt, Miss},
    namespace::{self, NAMESPACES},
    objects::Target,
};
use crate::{
    api::{Object, Request, Resource, Response},
    fault::Fault,
    suite::{Content, Install, Manifest, Verb},
};

pub(super) const OBJECT_LIMIT: Duration = Duration::from_secs(120);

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

impl Session {
    pub(super) async fn install(&mut self, install: &Install) -> Result<Vec<Finding>, Fault> {
        let (mut findings, rows) = self.lay_out(install).await?;
        for (name, manifest) in &rows {
            findings.push(self.place(install, name, manifest).await?.0);
        }
        Ok(findings)
    }

    /// Gives the row of a chart's rendering, and the objects in order with the names of their rows.
    pub(super) async fn lay_out(
        &mut self,
        install: &Install,
    ) -> Result<(Vec<Finding>, Vec<(String, Manifest)>), Fault> {
        let (findings, mut manifests) = match &install.content {
            Content::Objects(manifests) => (Vec::new(), manifests.to_vec()),
            Content::Chart(chart) => {
                let (rendering, manifests) = self.render(chart, &install.namespace).await?;
                (vec![rendering], manifests)
            }
        };
        manifests.sort_by_key(|manifest| Phase::of(&manifest.object));
        let defines = |manifest: &Manifest| {
            Phase::of(&manifest.object) == Phase::Namespaces && manifest.object.name() == Some(&install.namespace)
        };
        if !manifests.iter().any(defines) {
            let body = json!({"metadata": {"name": install.namespace}});
            namespace::ensure(&self.stage, self.namespace.id(), NAMESPACES, body).await?;
            self.until_usable(&install.namespace).await?;
        }
        let mut seen = HashMap::new();
        Ok((
            findings,
            manifests.into_iter().map(|manifest| (row_name(&manifest.object, &mut seen), manifest)).collect(),
        ))
    }

    /// Also gives the name that the server stored it under.
    pub(super) async fn place(
        &mut self,
        install: &Install,
        row: &str,
        manifest: &Manifest,
    ) -> Result<(Finding, Option<String>), Fault> {
        let began = Instant::now();
        let mut finding = Finding::new(row, Ok(()), Duration::ZERO);
        self.last_miss = None;
        let placed = tokio::time::timeout(OBJECT_LIMIT, self.put(install, &manifest.object, &mut finding)).await;
        let placed = placed.unwrap_or(Err(Halt::OutOfTime));
        let name = placed.as_ref().ok().cloned().flatten();
        finding.outcome = self.outcome_for(manifest, placed.map(drop))?;
        Ok((Finding { took: began.elapsed(), ..finding }, name))
    }

    pub(super) fn outcome_for(
        &mut self,
        manifest: &Manifest,
        done: Result<(), Halt>,
    ) -> Result<Result<(), Stopped>, Fault> {
        Ok(match done {
            Ok(()) => Ok(()),
            Err(Halt::Fault(fault)) => return Err(fault),
            Err(Halt::Forbidden(reason)) => Err(Stopped::Skipped(reason)),
            Err(Halt::Missed(miss)) => Err(miss.at(&manifest.place)),
            Err(Halt::OutOfTime) if self.last_miss.is_none() => {
                return Err(Fault::new(format!("the server gave no answer about {} in 2 minutes", manifest.object)));
            }
            Err(Halt::OutOfTime) => Err(self.out_of_time("2m").at(&manifest.place)),
        })
    }

    /// As a step, which fails at the first object that does.
    pub(super) async fn install_all(&mut self, install: &Install) -> Result<(), Halt> {
        let findings = self.install(install).await?;
        match findings.into_iter().find_map(|finding| Some((finding.name, finding.outcome.err()?))) {
            None => Ok(()),
            Some((_, Stopped::Fault(fault))) => Err(fault.into()),
            Some((_, Stopped::Skipped(reason))) => Err(Halt::Forbidden(reason)),
            Some((name, Stopped::Failed(failure))) => {
                let message = format!("{name} ({}:{}): {}", failure.step.file, failure.step.line, failure.message);
                Err(Box::new(Miss { message, exchange: failure.step.exchange, ..Miss::default() }).into())
            }
        }
    }

    async fn put(&mut self, install: &Install, object: &Object, finding: &mut Finding) -> Result<Option<String>, Halt> {
        let resource = self.stage.api().locate(object, &install.namespace).await?;
        let verb = if install.server_side { Verb::Apply { force: false } } else { Verb::Create };
        let (request, response) = self.exchange(&verb, &Target::plain(object.clone(), resource)).await?;
        self.record(finding.name.clone(), &request, &response);
        accepted("", object, &request, &response)?;
        match Phase::of(object) {
            Phase::Namespaces => self.until_usable(object.name().unwrap_or(&install.namespace)).await?,
            Phase::Kinds => self.until_kind_is_served(&request, &response, None).await?,
            Phase::Rest | Phase::Interceptors => {}
        }
        finding.note = unexercised(object).map(|what| format!("created, but {what} not exercised"));
        finding.warnings = warnings(object, &response);
        if install.strict && !finding.warnings.is_empty() {
            let miss = Miss::new(format!("--strict: {}", std::mem::take(&mut finding.warnings).join("; ")));
            return Err(miss.seen_in(&request, &response).into());
        }
        Ok(response.body()["metadata"]["name"].as_str().map(str::to_owned))
    }

    /// A Pod is admitted only once its namespace has the default ServiceAccount.
    async fn until_usable(&self, name: &str) -> Result<(), Fault> {
        let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, name));
        if self.stage.api().send(&Request::get(format!("{accounts}/default"))).await?.is_success() {
            return Ok(());
        }
        namespace::add_default_account(&self.stage, self.namespace.id(), name).await
    }
}

/// `preface` opens the message of a refusal.
pub(super) fn accepted(preface: &str, object: &Object, request: &Request, response: &Response) -> Result<(), Halt> {
    if response.is_success() {
        return Ok(());
    }
    if response.status.is_server_error() && response.message().contains("conversion webhook for") {
        return Err(Halt::Forbidden("not exercised: it needs a conversion webhook, which has no backend".into()));
    }
    if response.status == http::StatusCode::GATEWAY_TIMEOUT
        || response.message().starts_with("etcdserver: request timed out")
    {
        return Err(Fault::new(format!("the server could not store {object}: {response}")).into());
    }
    let missing = response.status == http::StatusCode::NOT_FOUND && response.body()["details"]["name"].is_null();
    let cause =
        if missing { format!(" ({} {} is not served)", object.api_version(), object.kind()) } else { String::new() };
    Err(Miss::new(format!("{preface}got {response}{cause}")).seen_in(request, response).into())
}

/// The answer to a write is the object as it was stored, before any controller could change it.
fn warnings(object: &Object, response: &Response) -> Vec<String> {
    let named = |drop: &String| {
        let path = drop.rsplit(' ').next().unwrap_or_default();
        response.warnings.contains(&format!("unknown field {}", Value::from(path)))
    };
    let drops = dropped(object.value(), &response.body()).into_iter().filter(|drop| !named(drop));
    response.warnings.iter().cloned().chain(drops).collect()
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
fn row_name(object: &Object, seen: &mut HashMap<String, usize>) -> String {
    let generated = || format!("{}*", object.value()["metadata"]["generateName"].as_str().unwrap_or_default());
    let namespace = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let name = format!("{} {namespace}{}", object.kind(), object.name().map_or_else(generated, str::to_owned));
    match seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => name,
        count => format!("{name} #{count}"),
    }
}
