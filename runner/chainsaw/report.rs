//! Reads what one run of `chainsaw test` says. Its summary gives the verdict: its JSON report leaves out skipped tests,
//! and shows no failure for a test that fails outside an operation.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use crate::model::Object;

/// What follows the field's path in each mismatch of an assertion.
const MISMATCHES: [&str; 3] = [": Invalid value", ": Required value", ": Internal error"];

/// The indent of the lines below an entry of the log.
const INDENT: &str = "        ";

pub(super) enum ChainsawOutcome {
    Passed,
    NotRun,
    Failed(TestFailure),
}

#[derive(Default)]
pub(super) struct TestFailure {
    /// Such as `step "scale", operation 2 (assert)`.
    pub operation: String,
    pub message: String,
    /// Set if time ran out, or may have.
    pub awaited: Option<Awaited>,
    /// The log of the operation, and of the step's `catch`.
    pub output: String,
}

pub(super) enum Awaited {
    /// `fields` are those that did not match. With none, the object did not exist.
    Object {
        object: Object,
        fields: Vec<String>,
    },
    /// A command failed, for whatever cause, and no other ran after it.
    Command,
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonReport {
    tests: Vec<TestReport>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TestReport {
    steps: Vec<StepReport>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StepReport {
    name: String,
    operations: Vec<OperationReport>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperationReport {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    failure: Option<OperationFailure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperationFailure {
    error: String,
}

/// One entry of the log: `| TIME | TEST | STEP | OPERATION | STATUS | RESOURCE`, and the lines below it.
struct LogEntry<'a> {
    header: &'a str,
    step: &'a str,
    operation: &'a str,
    status: &'a str,
    resource: &'a str,
    text: Vec<&'a str>,
}

impl ChainsawOutcome {
    /// `None` if Chainsaw stopped before it gave a result, as it does for a test that it cannot load.
    pub fn read(output: &str, succeeded: bool, report: &[u8]) -> Option<Self> {
        let (run, summary) = output.rsplit_once("Tests Summary...")?;
        let count = |label: &str| {
            let mut counts = summary.lines().filter_map(|line| line.strip_prefix(label)?.split(' ').next_back());
            counts.find_map(|count| count.parse::<u32>().ok())
        };
        // The cleanup of a namespace that all tests share is not counted.
        let has_failed = count("- Failed")? > 0 || run.lines().any(|line| line == "FAIL");
        match (has_failed, succeeded) {
            (true, _) => {
                let run = run.split_once("Running tests...").map_or(run, |(_, run)| run);
                Some(Self::Failed(TestFailure::read(run.trim(), &serde_json::from_slice(report).unwrap_or_default())))
            }
            (false, true) if count("- Passed")? > 0 => Some(Self::Passed),
            (false, true) => Some(Self::NotRun),
            (false, false) => None,
        }
    }
}

impl TestFailure {
    fn read(output: &str, report: &JsonReport) -> Self {
        let log = entries(output);
        let first_error = log.iter().position(|entry| entry.status == "ERROR");
        let (before, error) = first_error.map_or((&[][..], None), |index| (&log[..index], log.get(index)));
        let excerpt = first_error.map_or_else(|| output.to_owned(), |index| excerpt(&log, index));
        let Some((step, operation, cause)) = report.first_failure() else {
            return Self {
                operation: error.map_or_else(|| "chainsaw".to_owned(), |entry| format!("step \"{}\"", entry.step)),
                message: error.map_or_else(|| "it failed".to_owned(), |entry| condensed(entry.text.iter().copied())),
                output: excerpt,
                ..Self::default()
            };
        };
        let mut message = condensed(cause.lines());
        if let Some(resource) = error.map(|entry| entry.resource).filter(|resource| !resource.is_empty())
            && !cause.starts_with("--")
        {
            message = format!("{resource}: {message}");
        }
        let awaited = match operation.kind.as_str() {
            "assert" => Some(error.and_then(|entry| awaited_object(entry.resource, cause)).unwrap_or(Awaited::Other)),
            "script" | "command" => {
                let stderr = before.iter().rev().take(2).find_map(|entry| entry.section("STDERR")).unwrap_or_default();
                if let Some(last_line) = stderr.last() {
                    message = format!("{message}: {last_line}");
                }
                let ran_cleanup = log.iter().any(|entry| ["CATCH", "FINALLY"].contains(&entry.operation));
                (!ran_cleanup).then_some(Awaited::Command)
            }
            kind => (kind == "error").then_some(Awaited::Other),
        };
        let step = if step.name.starts_with("step ") { step.name.clone() } else { format!("step \"{}\"", step.name) };
        let operation = format!("{step}, {} ({})", operation.name, operation.kind);
        Self { operation, message, awaited, output: excerpt }
    }
}

impl JsonReport {
    /// The first operation that failed, with its error.
    fn first_failure(&self) -> Option<(&StepReport, &OperationReport, &str)> {
        self.tests.iter().flat_map(|test| &test.steps).find_map(|step| {
            let operation = step.operations.iter().find(|operation| operation.failure.is_some())?;
            Some((step, operation, operation.failure.as_ref()?.error.as_str()))
        })
    }
}

impl<'a> LogEntry<'a> {
    /// The lines below `=== NAME`.
    fn section(&self, name: &str) -> Option<Vec<&'a str>> {
        let start = self.text.iter().position(|line| line.strip_prefix("=== ") == Some(name))?;
        let lines = self.text.iter().skip(start + 1).copied();
        Some(lines.take_while(|line| !line.starts_with("=== ")).collect())
    }
}

fn entries(output: &str) -> Vec<LogEntry<'_>> {
    let mut entries = Vec::<LogEntry<'_>>::new();
    for line in output.lines() {
        let is_continued = line.starts_with(INDENT);
        match (&line.split('|').map(str::trim).collect::<Vec<_>>()[..], entries.last_mut()) {
            ([_, _, .., step, operation, status, resource], _) if !is_continued => {
                entries.push(LogEntry { header: line, step, operation, status, resource, text: Vec::new() });
            }
            (_, Some(entry)) if is_continued && !line.trim().is_empty() => {
                entry.text.push(line.strip_prefix(INDENT).unwrap_or(line))
            }
            _ => {}
        }
    }
    entries
}

/// The log of the operation that failed, and of the `catch` after it. A command's entry comes two before its error,
/// and its output one before.
fn excerpt(log: &[LogEntry<'_>], error: usize) -> String {
    let own = log.iter().take(error + 1).skip(error.saturating_sub(2));
    let catch = log.iter().skip(error).skip_while(|entry| entry.operation != "CATCH").skip(1);
    let catch = catch.take_while(|entry| entry.operation != "CATCH");
    let mut lines = Vec::new();
    for entry in own.chain(catch).filter(|entry| !entry.text.is_empty()) {
        let header = entry.header.split_once('|').map_or(entry.header, |(_, rest)| rest);
        lines.push(header.split_whitespace().join(" "));
        lines.extend(entry.text.iter().map(|line| format!("  {line}")));
    }
    lines.join("\n")
}

/// An error on one line, without its separator lines and without the diff that repeats it.
fn condensed<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines = lines.map(str::trim).take_while(|line| *line != "--- expected");
    let text = lines.filter(|line| !line.starts_with("=== ") && line.contains(|c| c != '-')).join(" ");
    text.replacen(" * ", ": ", 1).replace(" * ", "; ")
}

/// `resource` is such as `apps/v1/Deployment @ NAMESPACE/NAME`, with `*` for any name. Chainsaw has filled in the test's
/// namespace by then, which its report lacks from 0.2.13.
fn awaited_object(resource: &str, cause: &str) -> Option<Awaited> {
    let (typed, named) = resource.split_once(" @ ")?;
    let (api_version, kind) = typed.rsplit_once('/')?;
    let (namespace, name) = named.split_once('/').map_or((None, named), |(namespace, name)| (Some(namespace), name));
    let metadata = json!({"namespace": namespace, "name": (name != "*").then_some(name)});
    let object = Object::try_from(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})).ok()?;
    let field = |line: &str| {
        let parts = MISMATCHES.iter().find_map(|words| line.split_once(words));
        parts.map_or(line, |(field, _)| field).to_owned()
    };
    let fields = cause.lines().filter_map(|line| line.strip_prefix("* ")).map(field).collect();
    Some(Awaited::Object { object, fields })
}
