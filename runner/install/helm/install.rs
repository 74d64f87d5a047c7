//! From what helm did with a release, a row for each object.

use std::{collections::HashSet, sync::Arc};

use http::StatusCode;

use super::{
    Chart, OUTSIDE_KUBE_VERSION, Operation, blame,
    render::Rendered,
    run::{Ending, HelmCommand},
    watch::{Cause, Stop},
};
use crate::{
    host::Instant,
    input::Manifest,
    install::{
        Installation, Installer, Row,
        direct::WriteMode,
        relay::{Answer, Key},
        row::Refusal,
    },
    judge::{Rule, Skip},
    model::{Fault, Object, Place},
    session::{Failure, NotPassed, RowResult},
};

const RENDERS: &str = "the chart renders";
/// How helm says that a name is taken.
const NAME_TAKEN: [&str; 2] = ["cannot be imported into the current release", "name that is still in use"];

/// A row, with what is known of it before any verdict.
pub(super) struct Part {
    pub row: Row,
    /// `None` if its kind was not served when helm ended.
    key: Option<Key>,
    pub role: Role,
    pub is_decided: bool,
    /// Whether helm's refusal is about it.
    is_cause: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Template,
    /// One that this operation has.
    Hook,
    OtherHook,
    /// In `crds/`.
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
        let operation = if previous.is_some() { Operation::Upgrade } else { Operation::Install };
        let (run, objects, rendering) = loop {
            let run = self.start_helm(chart, namespace, operation).await?;
            let (objects, rendering) = match self.objects_of(&run).await? {
                Ok(objects) => (objects, Ok(())),
                Err(failure) => (Rendered::default(), Err(failure.at(&Place::whole(chart.path.display())))),
            };
            // helm refuses to take an object over before it stores the release.
            if run.log.release.is_some() || !self.yield_storage_class(&objects.templates).await? {
                break (run, objects, rendering);
            }
        };
        let mut parts = self.parts(&run, objects).await?;
        self.read_writes(&run, &mut parts).await?;
        if let Ending::Failed { error, .. } = &run.ending {
            self.find_causes(&run, error, &mut parts).await?;
            self.blame_stored_release(error, previous, &mut parts);
        }
        self.send_the_rest(&run, &mut parts).await?;
        let refusal = self
            .refusal(&run, &parts)
            .map(|refusal| Refusal { is_explained: refusal.is_explained || rendering.is_err(), ..refusal });
        let said =
            if let Ending::Failed { error, .. } = &run.ending { error.split_once(OUTSIDE_KUBE_VERSION) } else { None };
        let range = said.and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).split(" which is").next());
        Ok(Installation {
            unmet_range: range.map(str::to_owned),
            rendering: Some(RowResult {
                warnings: run.warnings,
                ..RowResult::new(RENDERS, rendering, began.elapsed())
            }),
            refusal,
            rows: parts.into_iter().map(|part| part.row).collect(),
        })
    }

    /// From the stored release, which has the very names that helm used. It lacks `crds/`, so those come from the writes.
    async fn objects_of(&self, run: &HelmCommand<'_>) -> Result<Result<Rendered, Box<Failure>>, Fault> {
        let render = || run.chart.render(self.session, run.namespace, run.operation);
        let Some(release) = &run.log.release else { return render().await };
        let stored = run.chart.objects_of_release(release)?;
        let early = || run.log.writes.iter().filter(|write| write.precedes_release);
        if run.operation == Operation::Upgrade || early().any(|write| matches!(write.answer, Answer::Pretended(_))) {
            return Ok(Ok(Rendered { crds: render().await?.unwrap_or_default().crds, ..stored }));
        }
        let place = Place::whole(run.chart.path.join("crds").display());
        let mut keys = HashSet::new();
        let sent = early().filter(|write| keys.insert(&write.key)).filter_map(|write| {
            let Answer::Server(call) = &write.answer else { return None };
            Object::try_from(serde_json::from_slice::<serde_json::Value>(&call.request.body).ok()?).ok()
        });
        let crds = sent.filter(|object| (object.kind(), object.name()) != ("Namespace", Some(run.namespace)));
        Ok(Ok(Rendered { crds: crds.map(|object| Manifest::of(&object, place.clone())).collect(), ..stored }))
    }

    async fn parts(
        &self,
        run: &HelmCommand<'_>,
        Rendered { crds, templates, hooks }: Rendered,
    ) -> Result<Vec<Part>, Fault> {
        // A CRD that helm has just installed may not be known yet, and what was known may be gone.
        self.session.api().forget_kinds();
        let is_among =
            |list: &[Manifest], row: &Row| list.iter().any(|one| Arc::ptr_eq(&one.header, &row.manifest.header));
        let mut parts = Vec::new();
        for mut row in self.rows([&crds[..], &templates, &hooks].concat(), run.namespace) {
            let role = match &is_among(&hooks, &row).then(|| row.manifest.object()) {
                Some(Ok(hook)) if run.operation.includes(hook) => Role::Hook,
                Some(Ok(_)) => Role::OtherHook,
                _ if is_among(&crds, &row) => Role::Crd,
                _ => Role::Template,
            };
            row.is_hook = matches!(role, Role::Hook | Role::OtherHook);
            let is_served_by_pod = self.inventory.api_service_of(row.manifest.header.api_version()).is_some();
            let key = match is_served_by_pod && !self.session.testbed.capabilities.runs_containers() {
                true => None,
                false => Key::of_row(self.session.api(), &row).await?,
            };
            parts.push(Part { row, key, role, is_decided: false, is_cause: false });
        }
        Ok(parts)
    }

    async fn read_writes(&mut self, run: &HelmCommand<'_>, parts: &mut [Part]) -> Result<(), Fault> {
        let succeeded = matches!(run.ending, Ending::Succeeded);
        for Part { row, key, role, is_decided, is_cause } in parts.iter_mut() {
            let is_helms = match role {
                Role::Template => true,
                Role::Hook => run.runs_hooks,
                Role::Crd => run.operation == Operation::Install,
                Role::OtherHook => false,
            };
            let Some(key) = key.as_ref().filter(|_| is_helms) else { continue };
            match run.log.decisive(key, succeeded) {
                Some(write) => {
                    row.finding.took = write.took;
                    match &write.answer {
                        Answer::Pretended(reason) => row.skip(reason.clone()),
                        // helm leaves a CRD that is there already as it is.
                        Answer::Server(call) if *role == Role::Crd && call.response.status == StatusCode::CONFLICT => {
                            self.read_back(row).await?
                        }
                        Answer::Server(call) => {
                            self.judge(row, call)?;
                            *is_cause = !call.response.is_success();
                        }
                    }
                }
                None if succeeded && *role == Role::Hook => continue,
                None if succeeded => self.read_back(row).await?,
                None => continue,
            }
            *is_decided = true;
            self.settle(row).await?;
            // helm does not wait for the CRDs among its templates.
            if succeeded
                && !self.options.wait
                && let Some(failure) = row.failure()
            {
                let message = failure.message.clone();
                row.finding.outcome = Ok(());
                row.warn(message);
            }
            *is_cause |= run.explain_wait(key, row);
        }
        self.inventory.add(parts.iter().map(|part| &part.row));
        Ok(())
    }

    /// Marks the objects that helm has refused by itself, or has waited for in vain.
    async fn find_causes(&mut self, run: &HelmCommand<'_>, error: &str, parts: &mut [Part]) -> Result<(), Fault> {
        if parts.iter().any(|part| part.is_cause) {
            return Ok(());
        }
        let own_crds: Vec<Object> = parts
            .iter()
            .filter(|part| part.row.manifest.header.is_crd())
            .filter_map(|part| part.row.manifest.object().ok())
            .collect();
        for part in parts
            .iter_mut()
            .filter(|part| matches!(part.role, Role::Template | Role::Hook | Role::Crd))
        {
            let Ok(object) = part.row.manifest.object() else { continue };
            // helm 4 words a kind that it cannot map in several ways.
            let is_unmapped = part.key.is_none()
                && (blame::misses_kind_of(error, &object)
                    || (part.role == Role::Template && run.log.release.is_none()));
            if is_unmapped {
                self.send(&mut part.row, WriteMode::DryRun { strict: false }).await?;
                if let Some(failure) =
                    part.row.failure().filter(|_| own_crds.iter().any(|crd| crd.defines_kind_of(&object)))
                {
                    failure.message += match run.operation {
                        Operation::Install => {
                            "; helm looks up every kind before it creates any template, so its CRD must be in crds/"
                        }
                        Operation::Upgrade => "; helm looks up every kind first, and an upgrade does not install crds/",
                    };
                    part.row.lacks_crd = false;
                }
            } else if let Some(complaint) = blame::complaint_about(error, &object) {
                match self.is_anothers(error) {
                    true => part.row.skip(would_replace(&complaint)),
                    false => part.row.fail(run.failure(format!("helm refuses it: {complaint}"))),
                }
            } else {
                continue;
            }
            part.is_decided = true;
            part.is_cause = part.row.finding.outcome.is_err();
        }
        Ok(())
    }

    /// To work out an upgrade, helm must map every object of the release that it has stored.
    fn blame_stored_release(&self, error: &str, previous: Option<&Installation>, parts: &mut Vec<Part>) {
        let earlier = previous
            .iter()
            .filter(|_| error.contains("current release manifest"))
            .flat_map(|previous| &previous.rows);
        for old in earlier.filter(|old| blame::misses_kind_of(error, &old.manifest.header)) {
            let header = &old.manifest.header;
            let mut row = Row { stored: None, ..old.clone() };
            row.fail(Failure::new(format!(
                "helm cannot upgrade the release, which has it stored as {} {}; that is no longer served",
                header.api_version(),
                header.kind()
            )));
            let part = Part { row, key: None, role: Role::Template, is_decided: true, is_cause: true };
            match parts.iter_mut().find(|part| part.row.finding.name == old.finding.name) {
                Some(same) => *same = part,
                None => parts.push(part),
            }
        }
    }

    fn refusal(&self, run: &HelmCommand<'_>, parts: &[Part]) -> Option<Refusal> {
        let causes = || parts.iter().filter(|part| part.is_cause).map(|part| &part.row.finding);
        let is_explained = causes().any(RowResult::has_failed);
        let excuse = causes().find_map(|cause| match &cause.outcome {
            Err(stopped @ (NotPassed::Skipped(_) | NotPassed::Fault(_))) => Some(stopped.clone()),
            _ => None,
        });
        let said = match &run.ending {
            Ending::Succeeded => return None,
            Ending::Failed { error, .. } => error,
            Ending::Aborted(Stop {
                cause: Cause::Never(reason) | Cause::NotExercised(Skip { reason, .. }), ..
            }) => reason,
        };
        let verb = run.operation.verb();
        let stopped = match excuse.filter(|_| !is_explained) {
            Some(NotPassed::Skipped(skip)) => {
                NotPassed::Skipped(skip.context(format_args!("helm {verb} could not finish here")))
            }
            Some(fault) => fault,
            None if self.is_anothers(said) => NotPassed::Skipped(would_replace(said)),
            None => run
                .failure(format!("helm {verb} fails: {said}"))
                .at(&Place::whole(run.chart.path.display())),
        };
        Some(Refusal { stopped, is_explained })
    }

    fn is_anothers(&self, error: &str) -> bool {
        self.session.testbed.capabilities.is_shared() && NAME_TAKEN.iter().any(|sign| error.contains(sign))
    }
}

fn would_replace(said: &str) -> Skip {
    Rule::SharedCluster.skip(format!("it would replace what this run did not create: {said}"))
}
