//! From what helm did with a release, a row for each object.

use std::sync::Arc;

use http::StatusCode;
use itertools::Itertools;

use super::{
    Chart, HelmVerb, OUTSIDE_KUBE_VERSION, blame,
    render::Rendered,
    run::{Ending, HelmCommand},
};
use crate::{
    host::Instant,
    input::Manifest,
    install::{
        Installation, Installer, Row,
        direct::WriteMode,
        relay::{Answer, ObjectKey},
        row::Refusal,
    },
    judge::{Rule, Skip},
    model::{Fault, Object, Place},
    session::{Failure, NotPassed, RowResult},
};

const RENDERS: &str = "the chart renders";
/// How helm says that a name is taken.
const NAME_TAKEN: [&str; 2] = ["cannot be imported into the current release", "name that is still in use"];

/// The row of one object of a chart, while its result is worked out.
pub(super) struct ChartRow {
    pub row: Row,
    /// `None` if the object's kind was not served when helm ended.
    key: Option<ObjectKey>,
    pub role: HelmRole,
    pub is_decided: bool,
    /// Whether helm's refusal is about this object.
    is_cause: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum HelmRole {
    Template,
    /// A hook for this install or upgrade.
    Hook,
    OtherHook,
    /// An object of `crds/`.
    Crd,
}

impl Installer<'_> {
    pub(in crate::install) async fn run_helm(
        &mut self,
        chart: &Chart,
        namespace: &str,
        previous: Option<&Installation>,
    ) -> Result<Installation, Fault> {
        let began = Instant::now();
        let verb = if previous.is_some() { HelmVerb::Upgrade } else { HelmVerb::Install };
        let (run, rendered, mut rendering) = loop {
            let run = self.start_helm(chart, namespace, verb).await?;
            let (rendered, rendering) = match self.objects_of(&run).await? {
                Ok(rendered) => (rendered, Ok(())),
                Err(failure) => (Rendered::default(), Err(failure.at(&Place::whole(chart.path.display())))),
            };
            // helm refuses to take an object over before it stores the release.
            if run.log.release.is_some() || !self.remove_default_storage_class(&rendered.templates).await? {
                break (run, rendered, rendering);
            }
        };
        let by_suffix = run.suffix_effect(self.session, &rendered).await?;
        let mut objects = self.chart_rows(&run, rendered).await?;
        self.read_writes(&run, &mut objects).await?;
        let mut unmet_range = None;
        if let Ending::Failed { error, .. } = &run.ending {
            self.find_causes(&run, error, &mut objects).await?;
            blame_stored_release(error, previous, &mut objects);
            let rest = error.split_once(OUTSIDE_KUBE_VERSION).map(|(_, rest)| rest);
            let range = rest.and_then(|rest| rest.trim_start_matches([':', ' ']).split(" which is").next());
            unmet_range = range.map(str::to_owned);
        }
        let mut warnings = run.warnings.clone();
        match (by_suffix, &mut rendering) {
            (Some(effect), Err(NotPassed::Failed(failure))) => {
                // The version is within the range that the chart declares, so that is no excuse.
                unmet_range = None;
                failure.hints.push(effect);
            }
            (effect, _) => warnings.extend(effect),
        }
        self.send_unsent(&run, &mut objects).await?;
        let refusal = self.refusal(&run, &objects, rendering.is_err());
        let rendering = RowResult { warnings, ..RowResult::new(RENDERS, rendering, began.elapsed()) };
        let rows = objects.into_iter().map(|one| one.row).collect();
        Ok(Installation { rendering: Some(rendering), refusal, rows, unmet_range })
    }

    /// Reads the stored release, which has the exact names that helm used. It lacks `crds/`, which come from the writes.
    async fn objects_of(&self, run: &HelmCommand<'_>) -> Result<Result<Rendered, Box<Failure>>, Fault> {
        let render = || run.render(self.session, None);
        let Some(release) = &run.log.release else { return render().await };
        let stored = run.chart.objects_of_release(release)?;
        let early = || run.log.writes.iter().filter(|write| write.precedes_release);
        let has_unsent_crds = run.verb == HelmVerb::Upgrade && run.chart.may_have_crds();
        if has_unsent_crds || early().any(|write| matches!(write.answer, Answer::Faked(_))) {
            return Ok(Ok(Rendered { crds: render().await?.unwrap_or_default().crds, ..stored }));
        }
        if run.verb == HelmVerb::Upgrade {
            return Ok(Ok(stored));
        }
        let place = Place::whole(run.chart.path.join("crds").display());
        let sent = early().unique_by(|write| &write.key).filter_map(|write| {
            let Answer::Server(call) = &write.answer else { return None };
            Object::try_from(serde_json::from_slice::<serde_json::Value>(&call.request.body).ok()?).ok()
        });
        let crds = sent.filter(|object| (object.kind(), object.name()) != ("Namespace", Some(run.namespace)));
        Ok(Ok(Rendered { crds: crds.map(|object| Manifest::of(&object, place.clone())).collect(), ..stored }))
    }

    async fn chart_rows(&self, run: &HelmCommand<'_>, rendered: Rendered) -> Result<Vec<ChartRow>, Fault> {
        let Rendered { crds, templates, hooks } = rendered;
        // A CRD that helm has just installed may not be known yet, and what was known may be gone.
        self.session.api().clear_discovery_cache();
        let is_among =
            |list: &[Manifest], row: &Row| list.iter().any(|one| Arc::ptr_eq(&one.header, &row.manifest.header));
        let mut objects = Vec::new();
        for mut row in self.rows([&crds[..], &templates, &hooks].concat(), run.namespace) {
            let role = match &is_among(&hooks, &row).then(|| row.manifest.object()) {
                Some(Ok(hook)) if run.verb.runs(hook) => HelmRole::Hook,
                Some(Ok(_)) => HelmRole::OtherHook,
                _ if is_among(&crds, &row) => HelmRole::Crd,
                _ => HelmRole::Template,
            };
            row.is_template = role == HelmRole::Template;
            row.is_hook = matches!(role, HelmRole::Hook | HelmRole::OtherHook);
            let is_served_by_pod = self.inventory.api_service_of(row.manifest.header.api_version()).is_some();
            let key = match is_served_by_pod && !self.capabilities.runs_containers() {
                true => None,
                false => ObjectKey::of_row(self.session.api(), &row).await?,
            };
            objects.push(ChartRow { row, key, role, is_decided: false, is_cause: false });
        }
        Ok(objects)
    }

    async fn read_writes(&mut self, run: &HelmCommand<'_>, objects: &mut [ChartRow]) -> Result<(), Fault> {
        let succeeded = matches!(run.ending, Ending::Succeeded);
        for ChartRow { row, key, role, is_decided, is_cause } in objects.iter_mut() {
            let is_sent_by_helm = match role {
                HelmRole::Template => true,
                HelmRole::Hook => run.runs_hooks,
                HelmRole::Crd => run.verb == HelmVerb::Install,
                HelmRole::OtherHook => false,
            };
            let Some(key) = key.as_ref().filter(|_| is_sent_by_helm) else { continue };
            match run.log.last_relevant(key, succeeded) {
                Some(write) => {
                    row.result.took = write.took;
                    match &write.answer {
                        Answer::Faked(reason) => row.skip(reason.clone()),
                        // helm leaves a CRD that is there already as it is.
                        Answer::Server(call)
                            if *role == HelmRole::Crd && call.response.status == StatusCode::CONFLICT =>
                        {
                            self.read_back(row).await?
                        }
                        Answer::Server(call) => {
                            self.record_answer(row, call)?;
                            *is_cause = !call.response.is_success();
                        }
                    }
                }
                None if succeeded && *role == HelmRole::Hook => continue,
                None if succeeded => self.read_back(row).await?,
                None => continue,
            }
            *is_decided = true;
            self.until_usable(row).await?;
            // helm does not wait for the CRDs among its templates.
            if succeeded
                && !self.options.wait
                && let Some(failure) = row.failure()
            {
                let message = failure.message.clone();
                row.result.outcome = Ok(());
                row.warn(message);
            }
            *is_cause |= run.explain_wait(key, row);
        }
        self.inventory.add(objects.iter().map(|one| &one.row));
        Ok(())
    }

    /// Marks the objects that helm has refused by itself, or has given up waiting for.
    async fn find_causes(&mut self, run: &HelmCommand<'_>, error: &str, objects: &mut [ChartRow]) -> Result<(), Fault> {
        if objects.iter().any(|one| one.is_cause) {
            return Ok(());
        }
        let crds = objects.iter().map(|one| &one.row.manifest).filter(|manifest| manifest.header.is_crd());
        let own_crds: Vec<Object> = crds.filter_map(|crd| crd.object().ok()).collect();
        for one in objects.iter_mut().filter(|one| one.role != HelmRole::OtherHook) {
            let Ok(object) = one.row.manifest.object() else { continue };
            // helm 4 words a kind that it cannot map in several ways.
            let is_unstored_template = one.role == HelmRole::Template && run.log.release.is_none();
            let is_unmapped = one.key.is_none() && (blame::cannot_map(error, &object) || is_unstored_template);
            if is_unmapped {
                self.send(&mut one.row, WriteMode::DryRun { strict: false }).await?;
                let has_own_crd = own_crds.iter().any(|crd| crd.defines_kind_of(&object));
                if let Some(failure) = one.row.failure().filter(|_| has_own_crd) {
                    failure.message += match run.verb {
                        HelmVerb::Upgrade => "; helm looks up every kind first, and an upgrade does not install crds/",
                        _ => "; helm looks up every kind before it creates any template, so its CRD must be in crds/",
                    };
                    one.row.lacks_crd = false;
                }
            } else if let Some(complaint) = blame::complaint_about(error, &object) {
                match self.is_owned_by_others(error) {
                    true => one.row.skip(would_replace(&complaint)),
                    false => one.row.fail(run.failure(format!("helm refuses it: {complaint}"))),
                }
            } else {
                continue;
            }
            one.is_decided = true;
            one.is_cause = one.row.result.outcome.is_err();
        }
        Ok(())
    }

    fn refusal(&self, run: &HelmCommand<'_>, objects: &[ChartRow], failed_to_render: bool) -> Option<Refusal> {
        let error = match &run.ending {
            Ending::Succeeded => return None,
            Ending::Failed { error, .. } | Ending::Stuck(_, error) => error,
            Ending::NotExercised(_, skip) => &skip.reason,
        };
        let causes = || objects.iter().filter(|one| one.is_cause).map(|one| &one.row.result);
        let has_failed_row = causes().any(RowResult::has_failed);
        let (verb, place) = (run.verb, Place::whole(run.chart.path.display()));
        let outcome = match causes().find_map(|cause| cause.outcome.clone().err()).filter(|_| !has_failed_row) {
            Some(NotPassed::Skipped(skip)) => {
                NotPassed::Skipped(skip.context(format!("helm {verb} could not finish here")))
            }
            Some(fault) => fault,
            None if self.is_owned_by_others(error) => NotPassed::Skipped(would_replace(error)),
            None => run.failure(format!("helm {verb} fails: {error}")).at(&place),
        };
        Some(Refusal { outcome, is_explained: has_failed_row || failed_to_render })
    }

    fn is_owned_by_others(&self, error: &str) -> bool {
        self.capabilities.is_shared() && NAME_TAKEN.iter().any(|sign| error.contains(sign))
    }
}

fn would_replace(error: &str) -> Skip {
    Rule::SharedCluster.skip(format!("it would replace what this run did not create: {error}"))
}

/// To work out an upgrade, helm must map every object of the release that it has stored.
fn blame_stored_release(error: &str, previous: Option<&Installation>, objects: &mut Vec<ChartRow>) {
    let Some(previous) = previous.filter(|_| error.contains("current release manifest")) else { return };
    for old in previous.rows.iter().filter(|old| blame::cannot_map(error, &old.manifest.header)) {
        let stored_as = format!("{} {}", old.manifest.header.api_version(), old.manifest.header.kind());
        let mut row = Row { stored_at: None, ..old.clone() };
        row.fail(Failure::new(format!(
            "helm cannot upgrade the release, which has it stored as {stored_as}; that is no longer served"
        )));
        let one = ChartRow { row, key: None, role: HelmRole::Template, is_decided: true, is_cause: true };
        match objects.iter_mut().find(|one| one.row.result.name == old.result.name) {
            Some(same) => *same = one,
            None => objects.push(one),
        }
    }
}
