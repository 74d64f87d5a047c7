//! Runs a user's test command, and turns its JUnit files into findings.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use super::{Finding, Session, Stopped, miss::Miss};
use crate::{
    fault::{Doing, Fault},
    host::{Process, describe_exit, file_name_for},
    results::{Case, CaseResult, Exchange, clip, read_junit},
    suite::{Exec, Place},
};

/// Taken as the length of a quicker command, so that only a long pause counts against it.
const SHORTEST_DOUBT: Duration = Duration::from_secs(10);

impl Session {
    /// The finding named `own` is for the command itself.
    pub(super) async fn exec(&mut self, exec: &Exec, own: &str) -> Result<Vec<Finding>, Fault> {
        let stem = self.stage.folders.logs.join(file_name_for(&exec.name));
        let out = std::path::absolute(stem.with_added_extension("out")).doing("find the output folder")?;
        let _ = fs::remove_dir_all(&out);
        fs::create_dir_all(&out).doing(format_args!("create {}", out.display()))?;
        let version = self.stage.version().to_string();
        let mut words = exec.words.iter().map(|word| match exec.is_script {
            true => word.clone(),
            false => word.replace("{version}", &version).replace("{out}", &out.to_string_lossy()),
        });
        let mut command = self.command_for(&words.next().unwrap_or_default(), &exec.folder, "default", None)?;
        command.args(words).env("USE_EXISTING_CLUSTER", "true").env("KUBEMATRIX_OUT", &out);
        command.env("KUBEBUILDER_ASSETS", &self.stage.folders.programs).envs(&exec.env);

        let _turn = match &exec.turns {
            Some(turns) => Some(turns.lock().await),
            None => None,
        };
        let earlier = reports(exec, &out);
        let began = Instant::now();
        let (problem, timed_out, output) = match Process::capture(&mut command, (began + exec.timeout.0).into()).await {
            Err(cause) => (Some(format!("cannot start it: {cause}")), true, String::new()),
            Ok(captured) => {
                let cut = if captured.truncated { "\n[the rest of the output was left out]\n" } else { "" };
                let output = captured.text() + cut;
                let problem = match captured.status {
                    None => Some(format!("timed out after {}", exec.timeout)),
                    Some(status) => (!status.success()).then(|| describe_exit(status)),
                };
                (problem, captured.status.is_none(), output)
            }
        };
        let log = stem.with_added_extension("log");
        fs::write(&log, &output).doing(format_args!("write {}", log.display()))?;

        let mut files = reports(exec, &out);
        files.retain(|path, written| earlier.get(path) != Some(written));
        let (mut findings, unreadable) = read_all(exec, files.keys(), problem.is_none());
        let explained = !timed_out && findings.iter().any(|finding| matches!(finding.outcome, Err(Stopped::Failed(_))));
        let missing = (files.is_empty() && !exec.junit.is_empty()).then(|| {
            "it wrote no JUnit file that matches; write them to $KUBEMATRIX_OUT, or begin the pattern with ./"
                .to_owned()
        });
        let mut outcome = match problem.or(unreadable).or(missing) {
            Some(problem) => Err(failed(exec, problem, &output, &log)),
            None if findings.is_empty() && !exec.junit.is_empty() => Err(Stopped::Skipped("it ran no tests".into())),
            None => Ok(()),
        };
        // There is no telling whether a command failed by waiting, so a pause of the server casts doubt on any failure.
        for stopped in findings.iter_mut().map(|finding| &mut finding.outcome).chain([&mut outcome]) {
            if let Err(Stopped::Failed(failure)) = stopped {
                failure.waited = Some(began.elapsed().max(SHORTEST_DOUBT));
            }
        }
        findings.push(Finding {
            incidental: explained || (outcome.is_ok() && !findings.is_empty()),
            ..Finding::new(own, outcome, began.elapsed())
        });
        Ok(findings)
    }
}

/// The files that match, each with the time at which it was last written.
fn reports(exec: &Exec, out: &Path) -> BTreeMap<PathBuf, Option<SystemTime>> {
    let matches = exec.junit.iter().filter_map(|pattern| {
        let base = if pattern.is_shared() { &exec.folder } else { out };
        let whole = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&pattern.0);
        glob::glob(&whole.to_string_lossy()).ok()
    });
    let files = matches.flatten().flatten().filter(|path| path.is_file());
    files.map(|path| (path.clone(), path.metadata().and_then(|about| about.modified()).ok())).collect()
}

/// Also gives what is wrong with a file, if anything is.
fn read_all<'a>(
    exec: &Exec,
    files: impl Iterator<Item = &'a PathBuf>,
    succeeded: bool,
) -> (Vec<Finding>, Option<String>) {
    let (mut findings, mut unreadable) = (Vec::<Finding>::new(), None);
    let mut rows = BTreeMap::new();
    for file in files {
        let text = fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let cases =
            text.map_err(|cause| cause.to_string()).and_then(|text| read_junit(&text)).unwrap_or_else(|cause| {
                unreadable = Some(format!("{} is not JUnit: {cause}", file.display()));
                Vec::new()
            });
        for Case { name, took, result } in cases {
            let flaky = result == CaseResult::Flaky;
            let outcome = match result {
                CaseResult::Passed | CaseResult::Flaky => Ok(()),
                CaseResult::Skipped(reason) => Err(Stopped::Skipped(reason)),
                CaseResult::Failed { message, details } => Err(failed(exec, message, &details, file)),
            };
            let new = Finding { flaky, ..Finding::new(&name, outcome, took) };
            let row = *rows.entry(name).or_insert(findings.len());
            let Some(old) = findings.get_mut(row) else {
                findings.push(new);
                continue;
            };
            // A name that comes twice is a rerun if the command then succeeded. Otherwise the worse result stands.
            match (&old.outcome, &new.outcome) {
                (Err(Stopped::Failed(_)), Ok(())) if succeeded => *old = Finding { flaky: true, ..new },
                (Err(Stopped::Skipped(_)), _) | (Ok(()), Err(Stopped::Failed(_))) => *old = new,
                _ => {}
            }
        }
    }
    (findings, unreadable)
}

fn failed(exec: &Exec, message: String, output: &str, file: &Path) -> Stopped {
    let exchange = Some(Exchange { request: exec.shown.clone(), answer: clip(output) });
    Miss { message, exchange, ..Miss::default() }.at(&Place { file: file.display().to_string().into(), line: 0 })
}
