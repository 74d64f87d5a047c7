//! Applies manifests with the version's own kubectl.

use std::{collections::HashSet, convert::Infallible, fs, time::Duration};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::StatusCause;
use tokio::process::Command;

use super::{
    Installer, Row,
    direct::WriteMode,
    not_exercised::{CONVERSION_FAILED, no_conversion},
    relay::{Answer, Ended, Key, Log, Relay, Webhooks},
    row::Phase,
};
use crate::{
    binaries::Kubectl,
    host::{failure_line, list_item},
    model::{Fault, FaultContext},
    results::{Exchange, clip},
    session::Failure,
    session::machine,
};

const RUN_LIMIT: Duration = Duration::from_secs(15 * 60);
/// The answers of one run are held in memory.
const BATCH_SIZE: usize = 500;
/// No apiserver takes more, and kubectl would need many times the memory to find that out.
const LARGEST_OBJECT: usize = 3 << 20;
const TOO_LARGE: &str = "`kubectl apply` refuses it, since its copy in an annotation would be over 256 KiB; \
                         it needs `--server-side` or `kubectl create`";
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

/// A row that kubectl is to decide.
struct Entry<'a> {
    row: &'a mut Row,
    key: Key,
    way: ApplyMode,
    /// What kubectl said, if it refused the object by itself.
    complaint: Option<String>,
}

struct KubectlOutput {
    log: Log,
    succeeded: bool,
    errors: String,
}

impl Installer<'_> {
    pub(super) async fn apply(&mut self, rows: &mut [Row]) -> Result<(), Fault> {
        let kubectl = self.session.testbed.kubectl().cloned().ok_or_else(|| machine::lack_of("kubectl"))?;
        let count = rows.iter().take_while(|row| Phase::of(&row.manifest.header) <= Phase::Kinds).count();
        let (foundations, rest) = rows.split_at_mut(count);
        for stage in [foundations, rest] {
            if stage.iter().any(|row| row.manifest.header.is_custom()) {
                self.until_schemas_are_current().await?;
            }
            self.apply_stage(&kubectl, stage).await?;
            for row in stage {
                self.settle(row).await?;
            }
        }
        Ok(())
    }

    async fn apply_stage(&mut self, kubectl: &Kubectl, rows: &mut [Row]) -> Result<(), Fault> {
        let mut batch: Vec<Entry<'_>> = Vec::new();
        let mut keys = HashSet::new();
        for row in rows {
            if let Some(reason) = self.excuse_kind(row).await? {
                row.skip(reason);
                continue;
            }
            let key = Key::of_row(self.session.api(), row)
                .await?
                .filter(|_| row.manifest.json.len() <= LARGEST_OBJECT);
            // The server's own refusal says more than kubectl's.
            let Some(key) = key else {
                self.send(row, WriteMode::Apply { strict: true }).await?;
                continue;
            };
            let verb = match row.manifest.header.name() {
                None => Verb::Create,
                Some(_) if self.options.server_side => Verb::ApplyServerSide,
                Some(_) => Verb::Apply,
            };
            if batch.len() == BATCH_SIZE
                || keys.contains(&key)
                || batch.last().is_some_and(|last| last.way.verb != verb)
            {
                self.apply_batch(kubectl, std::mem::take(&mut batch)).await?;
                keys.clear();
            }
            keys.insert(key.clone());
            batch.push(Entry { row, key, way: ApplyMode { verb, validates: true }, complaint: None });
        }
        self.apply_batch(kubectl, batch).await
    }

    async fn apply_batch(&mut self, kubectl: &Kubectl, batch: Vec<Entry<'_>>) -> Result<(), Fault> {
        let mut groups = vec![batch];
        while let Some(group) = groups.pop() {
            let Some(way) = group.first().map(|entry| entry.way) else { continue };
            let (group, others): (Vec<_>, Vec<_>) = group.into_iter().partition(|entry| entry.way == way);
            let run = self.run_kubectl(kubectl, way, &group).await?;
            let size = group.len();
            let mut again = others;
            let mut unreached = Vec::new();
            for (index, mut entry) in group.into_iter().enumerate() {
                if !self.read_verdict(&mut entry, &run, (size > 1).then(|| file_name(index))).await? {
                    unreached.push(entry);
                } else if entry.try_another_way() {
                    again.push(entry);
                }
            }
            groups.push(again);
            // kubectl gave up without naming a file, so each gets a run of its own.
            match unreached.len() == size {
                true => groups.extend(unreached.into_iter().rev().map(|entry| vec![entry])),
                false => groups.push(unreached),
            }
        }
        Ok(())
    }

    async fn run_kubectl(
        &self,
        kubectl: &Kubectl,
        way: ApplyMode,
        entries: &[Entry<'_>],
    ) -> Result<KubectlOutput, Fault> {
        let dir = tempfile::tempdir_in(&self.session.testbed.dirs.scratch).doing("make a directory for manifests")?;
        let files = dir.path().join("manifests");
        fs::create_dir(&files).doing("make a directory for manifests")?;
        for (index, entry) in entries.iter().enumerate() {
            fs::write(files.join(file_name(index)), &entry.row.manifest.json).doing("write a manifest")?;
        }
        let mut command = Command::new(&kubectl.path);
        command.args(way.arguments()).args(["--filename", &list_item(&files)]);
        command.arg("--cache-dir").arg(dir.path().join("cache"));
        if kubectl.needs_own_home {
            command.env("HOME", dir.path());
        }
        let namespace = entries.first().map(|entry| &*entry.row.namespace).unwrap_or_default();
        let relay = Relay::new(self.session);
        let never = std::future::pending::<Result<Infallible, Fault>>();
        let Ended::Exited(captured) = relay.run(&mut command, namespace, Webhooks::DisarmAll, RUN_LIMIT, never).await?;
        Ok(KubectlOutput {
            log: relay.into_log(),
            succeeded: captured.status.is_some_and(|status| status.success()),
            errors: String::from_utf8_lossy(&captured.stderr).replace(&format!("{}/", files.display()), ""),
        })
    }

    /// Gives false if the run says nothing about the entry. With no `file`, the run was for it alone.
    async fn read_verdict(
        &mut self,
        entry: &mut Entry<'_>,
        run: &KubectlOutput,
        file: Option<String>,
    ) -> Result<bool, Fault> {
        let row = &mut *entry.row;
        let complaint = match &file {
            Some(file) => run.errors.lines().find(|line| line.contains(file)),
            None => failure_line(&run.errors).or(Some("kubectl failed")),
        };
        match (run.log.decisive(&entry.key, run.succeeded), complaint) {
            (Some(write), _) => {
                row.finding.took += write.took;
                match &write.answer {
                    Answer::Server(call) => self.judge(row, call)?,
                    Answer::Pretended(reason) => row.skip(reason.clone()),
                }
            }
            (None, _) if run.succeeded => self.read_back(row).await?,
            (None, Some(line)) if line.contains(CONVERSION_FAILED) => row.skip(no_conversion()),
            (None, Some(line)) => {
                entry.complaint = Some(line.to_owned());
                let message =
                    without_advice(line).replace(&file.unwrap_or_else(|| file_name(0)), &row.manifest.place.file);
                let request = format!("kubectl {}", entry.way.arguments().join(" "));
                let exchange = Exchange::command(request, clip(&message));
                let cause = message.split_once("error validating data: ").map_or(&*message, |(_, cause)| cause);
                row.fail(Failure::new(format!("kubectl refuses it: {cause}")).with_exchange(exchange));
            }
            (None, None) => return Ok(false),
        }
        Ok(true)
    }
}

impl Entry<'_> {
    /// For the two refusals that users get round with a flag. The row then says so in a warning.
    fn try_another_way(&mut self) -> bool {
        let complaint = self.complaint.take().unwrap_or_default();
        let mut complaints = complaint.split("ValidationError(").skip(1).peekable();
        let is_harmless = |complaint: &str| HARMLESS_IN_CRDS.iter().any(|sign| complaint.contains(sign));
        let is_too_long = |cause: &StatusCause| {
            (cause.reason.as_deref(), cause.field.as_deref())
                == (Some("FieldValueTooLong"), Some("metadata.annotations"))
        };
        let too_large = self.row.refusal().filter(|call| call.response.causes().iter().any(is_too_long));
        if let Some(call) = too_large.filter(|_| self.way.verb == Verb::Apply) {
            let is_new = call.request.method == Method::POST;
            self.way.verb = if is_new { Verb::Create } else { Verb::ApplyServerSide };
            self.row.warn(TOO_LARGE.to_owned());
        } else if self.way.validates
            && self.row.manifest.header.is_crd()
            && complaints.peek().is_some()
            && complaints.all(is_harmless)
        {
            self.way.validates = false;
            self.row.warn(
                "this version's kubectl needs `--validate=false` for it, since it has newer CRD fields".to_owned(),
            );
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

fn without_advice(line: &str) -> &str {
    line.split("; if you choose to ignore these errors").next().unwrap_or(line)
}
