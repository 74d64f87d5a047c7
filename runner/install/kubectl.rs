//! Applies manifests with the version's own kubectl.

use std::{collections::HashSet, fs, time::Duration};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::StatusCause;
use tokio::process::Command;

use super::{
    Installer, Row,
    direct::WriteMode,
    not_exercised::{CONVERSION_FAILED, no_conversion},
    relay::{Answer, ObjectKey, Relay, Webhooks, WriteLog},
    row::Phase,
};
use crate::{
    binaries::Kubectl,
    host::{csv_quoted, failure_line},
    model::{Fault, FaultContext, Place},
    results::{Exchange, clip},
    session::{Failure, NotPassed, machine},
};

const RUN_LIMIT: Duration = Duration::from_secs(15 * 60);
const DELETE: [&str; 3] = ["delete", "--ignore-not-found", "--wait=false"];
/// The answers of one run are held in memory.
const BATCH_SIZE: usize = 500;
/// No apiserver takes more, and kubectl would need many times the memory to find that out.
const LARGEST_OBJECT: usize = 3 << 20;
const TOO_LARGE: &str = "`kubectl apply` refuses it, since its copy in an annotation would be over 256 KiB; \
                         it needs `--server-side` or `kubectl create`";
const NEWER_CRD_FIELDS: &str = "this version's kubectl needs `--validate=false` for it, since it has newer CRD fields";
/// What an old kubectl says of CRDs that are written for every version: the server drops or ignores these fields.
const HARMLESS_IN_CRDS: [&str; 4] = [
    "x-kubernetes-validations",
    "unknown field \"deprecated\"",
    "unknown field \"deprecationWarning\"",
    "Definition.status",
];

#[derive(Clone, Copy, PartialEq, Eq)]
struct ApplyMode {
    verb: Verb,
    validates: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Apply,
    ApplyServerSide,
    Create,
}

/// A row whose object kubectl is to apply.
struct BatchItem<'a> {
    row: &'a mut Row,
    key: ObjectKey,
    mode: ApplyMode,
    /// What kubectl said, if it refused the object by itself.
    complaint: Option<String>,
}

struct KubectlRun {
    log: WriteLog,
    succeeded: bool,
    errors: String,
}

impl Installer<'_> {
    pub(super) async fn apply(&mut self, rows: &mut [Row]) -> Result<(), Fault> {
        let kubectl = self.kubectl()?;
        let count = rows.iter().take_while(|row| Phase::of(&row.manifest.header) <= Phase::Kinds).count();
        let (prerequisites, rest) = rows.split_at_mut(count);
        for stage in [prerequisites, rest] {
            if stage.iter().any(|row| row.manifest.header.is_custom()) {
                self.until_schemas_are_current().await?;
            }
            self.apply_stage(&kubectl, stage).await?;
            for row in stage {
                self.until_usable(row).await?;
            }
        }
        Ok(())
    }

    /// Deletes the objects in the reverse of the order in which they were applied.
    pub(super) async fn delete(&self, rows: &[Row], place: &Place) -> Result<(), NotPassed> {
        let stored = rows
            .iter()
            .rev()
            .filter(|row| row.stored_at.is_some() && row.manifest.header.name().is_some());
        let stored: Vec<&Row> = stored.collect();
        if stored.is_empty() {
            return Ok(());
        }
        let keys = self.keys_of(rows).await?;
        let run = self.run_kubectl(&self.kubectl()?, &DELETE, &stored).await?;
        run.log.check_deletions(&keys, run.succeeded)?;
        if run.succeeded {
            return Ok(());
        }
        let failure = Failure::new(format!("kubectl delete fails: {}", failure_line(&run.errors).unwrap_or_default()));
        Err(failure
            .with_exchange(Exchange::command(format!("kubectl {}", DELETE.join(" ")), clip(&run.errors)))
            .at(place))
    }

    fn kubectl(&self) -> Result<Kubectl, Fault> {
        self.session.testbed.kubectl().cloned().ok_or_else(|| machine::missing_program("kubectl"))
    }

    async fn apply_stage(&mut self, kubectl: &Kubectl, rows: &mut [Row]) -> Result<(), Fault> {
        let mut batch: Vec<BatchItem<'_>> = Vec::new();
        let mut keys = HashSet::new();
        for row in rows {
            if let Some(reason) = self.skip_for_unserved_kind(row).await? {
                row.skip(reason);
                continue;
            }
            let key = ObjectKey::of_row(self.session.api(), row).await?;
            // The server's own refusal says more than kubectl's.
            let Some(key) = key.filter(|_| row.manifest.json.len() <= LARGEST_OBJECT) else {
                self.send(row, WriteMode::Apply { strict: true }).await?;
                continue;
            };
            let verb = match row.manifest.header.name() {
                None => Verb::Create,
                Some(_) if self.options.server_side => Verb::ApplyServerSide,
                Some(_) => Verb::Apply,
            };
            let has_other_verb = batch.last().is_some_and(|last| last.mode.verb != verb);
            if batch.len() == BATCH_SIZE || keys.contains(&key) || has_other_verb {
                self.apply_batch(kubectl, std::mem::take(&mut batch)).await?;
                keys.clear();
            }
            keys.insert(key.clone());
            batch.push(BatchItem { row, key, mode: ApplyMode { verb, validates: true }, complaint: None });
        }
        self.apply_batch(kubectl, batch).await
    }

    async fn apply_batch(&mut self, kubectl: &Kubectl, batch: Vec<BatchItem<'_>>) -> Result<(), Fault> {
        let mut groups = vec![batch];
        while let Some(group) = groups.pop() {
            let Some(mode) = group.first().map(|item| item.mode) else { continue };
            let (group, mut again): (Vec<_>, Vec<_>) = group.into_iter().partition(|item| item.mode == mode);
            let run = self
                .run_kubectl(kubectl, &mode.arguments(), &Vec::from_iter(group.iter().map(|item| &*item.row)))
                .await?;
            let size = group.len();
            let mut unreached = Vec::new();
            for (index, mut item) in group.into_iter().enumerate() {
                if !self.read_outcome(&mut item, &run, (size > 1).then(|| file_name(index))).await? {
                    unreached.push(item);
                } else if item.switch_mode() {
                    again.push(item);
                }
            }
            groups.push(again);
            // kubectl gave up without naming a file, so each gets a run of its own.
            match unreached.len() == size {
                true => groups.extend(unreached.into_iter().rev().map(|item| vec![item])),
                false => groups.push(unreached),
            }
        }
        Ok(())
    }

    async fn run_kubectl(&self, kubectl: &Kubectl, arguments: &[&str], rows: &[&Row]) -> Result<KubectlRun, Fault> {
        let dir = tempfile::tempdir_in(&self.session.testbed.dirs.scratch).doing("make a directory for manifests")?;
        let files = dir.path().join("manifests");
        fs::create_dir(&files).doing("make a directory for manifests")?;
        for (index, row) in rows.iter().enumerate() {
            fs::write(files.join(file_name(index)), &row.manifest.json).doing("write a manifest")?;
        }
        let mut command = Command::new(&kubectl.path);
        command.args(arguments).args(["--filename", &csv_quoted(&files)]);
        command.arg("--cache-dir").arg(dir.path().join("cache"));
        if kubectl.needs_own_home {
            command.env("HOME", dir.path());
        }
        let namespace = rows.first().map(|row| &*row.namespace).unwrap_or_default();
        let relay = Relay::new(self.session, Webhooks::DisarmAll);
        let captured = relay.run(&mut command, namespace, RUN_LIMIT).await?;
        Ok(KubectlRun {
            log: relay.log.into_inner(),
            succeeded: captured.status.is_some_and(|status| status.success()),
            errors: String::from_utf8_lossy(&captured.stderr).replace(&format!("{}/", files.display()), ""),
        })
    }

    /// Returns false if the run says nothing about the item. With no `file`, the run had no other item.
    async fn read_outcome(
        &mut self,
        item: &mut BatchItem<'_>,
        run: &KubectlRun,
        file: Option<String>,
    ) -> Result<bool, Fault> {
        let row = &mut *item.row;
        let complaint = match &file {
            Some(file) => run.errors.lines().find(|line| line.contains(file)),
            // When it cannot read an object, the server's reason is on a later line.
            None => run
                .errors
                .lines()
                .find(|line| line.starts_with("from server for: "))
                .or(failure_line(&run.errors))
                .or(Some("kubectl failed")),
        };
        match (run.log.last_relevant(&item.key, run.succeeded), complaint) {
            (Some(write), _) => {
                row.result.took += write.took;
                match &write.answer {
                    Answer::Server(call) => self.record_answer(row, call)?,
                    Answer::Faked(reason) => row.skip(reason.clone()),
                }
            }
            (None, _) if run.succeeded => self.read_back(row).await?,
            (None, Some(line)) if line.contains(CONVERSION_FAILED) => row.skip(no_conversion()),
            (None, Some(line)) => {
                item.complaint = Some(line.to_owned());
                let without_advice = line.split("; if you choose to ignore these errors").next().unwrap_or(line);
                let message = without_advice.replace(&file.unwrap_or_else(|| file_name(0)), &row.manifest.place.file);
                let request = format!("kubectl {}", item.mode.arguments().join(" "));
                let exchange = Exchange::command(request, clip(&message));
                let cause = message.split_once("error validating data: ").map_or(&*message, |(_, cause)| cause);
                row.fail(Failure::new(format!("kubectl refuses it: {cause}")).with_exchange(exchange));
            }
            (None, None) => return Ok(false),
        }
        Ok(true)
    }
}

impl BatchItem<'_> {
    /// Prepares a retry after either of the two refusals that users get round with a flag, and warns of that flag.
    fn switch_mode(&mut self) -> bool {
        let complaint = self.complaint.take().unwrap_or_default();
        let errors: Vec<&str> = complaint.split("ValidationError(").skip(1).collect();
        let is_harmless = |error: &&str| HARMLESS_IN_CRDS.iter().any(|sign| error.contains(sign));
        let has_only_newer_fields = !errors.is_empty() && errors.iter().all(is_harmless);
        let is_too_long = |cause: &StatusCause| {
            cause.reason.as_deref() == Some("FieldValueTooLong")
                && cause.field.as_deref() == Some("metadata.annotations")
        };
        let too_large = self.row.refusal().filter(|call| call.response.causes().iter().any(is_too_long));
        if let Some(call) = too_large.filter(|_| self.mode.verb == Verb::Apply) {
            let is_new = call.request.method == Method::POST;
            self.mode.verb = if is_new { Verb::Create } else { Verb::ApplyServerSide };
            self.row.warn(TOO_LARGE.to_owned());
        } else if self.mode.validates && self.row.manifest.header.is_crd() && has_only_newer_fields {
            self.mode.validates = false;
            self.row.warn(NEWER_CRD_FIELDS.to_owned());
        } else {
            return false;
        }
        true
    }
}

impl ApplyMode {
    fn arguments(self) -> Vec<&'static str> {
        let verb: &[&str] = match self.verb {
            Verb::Apply => &["apply"],
            Verb::ApplyServerSide => &["apply", "--server-side", "--force-conflicts"],
            Verb::Create => &["create"],
        };
        verb.iter().copied().chain((!self.validates).then_some("--validate=false")).collect()
    }
}

/// kubectl reads a directory in the order of the names.
fn file_name(index: usize) -> String {
    format!("kubematrix-{index:04}.json")
}
