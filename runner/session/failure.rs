//! The ways in which a step, and then a test, can fail to pass.

use std::{fmt, time::Duration};

use derive_more::From;
use http::StatusCode;

use super::{PodHistory, diagnostics::container_need, machine};
use crate::{
    api::Call,
    expression::EvalError,
    host::NotStarted,
    input::TooLarge,
    judge::{Evidence, Skip},
    matching::Mismatch,
    model::{Fault, Place},
    results::{Difference, Exchange, FailureReport, Peer, StepFailure, clip},
    secrets,
};

/// Why a step did not succeed.
#[derive(Debug, From)]
pub enum StepError {
    #[from]
    Failed(Box<Failure>),
    TimedOut,
    /// The step must not or cannot run on this cluster.
    Skipped(Skip),
    #[from]
    Fault(Fault),
}

/// Why a test, or one of its rows, did not pass.
#[derive(Debug, Clone, From)]
pub enum NotPassed {
    Failed(Box<FailureReport>),
    Skipped(Skip),
    #[from]
    Fault(Fault),
}

/// An answer other than the expected one.
#[derive(Debug, Clone, Default)]
pub struct Failure {
    pub message: String,
    pub exchange: Option<Exchange>,
    pub differences: Vec<Difference>,
    /// The expressions about the answer that are false, as written.
    pub expressions: Vec<String>,
    /// Set if the failure is about one part of a step.
    pub origin: Option<StepOrigin>,
    /// An object is there that should not be.
    pub still_exists: bool,
    /// A time limit ran out: the step's, the server's or another test runner's.
    pub timed_out: bool,
    pub source: Source,
    /// The Pods that existed, if another tool has removed the test's objects.
    pub pod_history: Option<PodHistory>,
    pub evidence: Vec<Evidence>,
    pub hints: Vec<String>,
    /// Set if the machine is the cause, and not what is tested.
    pub machine_fault: Option<Fault>,
}

/// What gave the answer.
#[derive(Debug, Clone, Default)]
pub enum Source {
    #[default]
    Other,
    Server {
        path: String,
        status: StatusCode,
    },
    /// A command. Its last request, if it made any, is the last in the audit log under the test's credentials.
    Command,
}

/// What was being done, and where that is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepOrigin {
    pub activity: String,
    pub place: Place,
}

impl StepError {
    pub fn cannot_start(command: &tokio::process::Command, cause: &NotStarted) -> Self {
        let program = command.as_std().get_program();
        let context = format!("cannot start `{}`", program.display());
        match machine::fault_of_start(program, cause) {
            Some(fault) => fault.context(context).into(),
            None => Failure::new(format!("{context}: {cause}")).into(),
        }
    }
}

impl NotPassed {
    /// How long the step waited, if it may have timed out.
    pub fn waited(&self) -> Option<Duration> {
        if let Self::Failed(failure) = self { failure.waited } else { None }
    }
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Box<Self> {
        Box::new(Self { message: message.into(), ..Self::default() })
    }

    pub fn unless_success(call: &Call) -> Result<(), Box<Self>> {
        if call.response.is_success() { Ok(()) } else { Err(Self::new(format!("got {}", call.response)).seen_in(call)) }
    }

    /// A command has time limits of its own, and a server reports most of its own as a plain 500.
    pub(super) fn may_be_time_out(&self) -> bool {
        match self.source {
            Source::Command => true,
            Source::Server { status, .. } => self.timed_out || status.is_server_error(),
            Source::Other => self.timed_out,
        }
    }

    pub fn context(mut self: Box<Self>, context: impl fmt::Display) -> Box<Self> {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub fn with_exchange(mut self: Box<Self>, exchange: Exchange) -> Box<Self> {
        self.exchange = Some(exchange);
        self
    }

    /// Adds the request and its answer, without the data of any Secret.
    pub fn seen_in(mut self: Box<Self>, Call { request, response }: &Call) -> Box<Self> {
        let is_secret = secrets::is_secrets_path(&request.path);
        let shown = |bytes: &[u8]| {
            if is_secret { secrets::redact_body(bytes) } else { String::from_utf8_lossy(bytes).into_owned() }
        };
        let mut answer = vec![response.status.to_string()];
        answer.extend(response.warnings.iter().map(|warning| format!("Warning: {warning}")));
        answer.push(shown(&response.raw));
        if is_secret {
            self.hide_secret_data();
        }
        self.timed_out |= response.timed_out();
        self.source = Source::Server { path: request.bare_path().to_owned(), status: response.status };
        self.evidence.extend(container_need(request, response).map(Evidence::NeededContainer));
        let request = clip(&format!("{request}\n{}", shown(&request.body)));
        self.with_exchange(Exchange { peer: Peer::Server, request, answer: clip(&answer.join("\n")) })
    }

    pub fn at(self, place: &Place) -> NotPassed {
        let Self { message, exchange, differences, mut evidence, mut hints, timed_out, machine_fault, .. } = self;
        if let Some(fault) = machine_fault {
            return fault.context(message).with_log(exchange.map(|exchange| exchange.answer)).into();
        }
        evidence.extend(timed_out.then_some(Evidence::TimedOut));
        hints.extend(exchange.as_ref().and_then(|exchange| machine::hint_from(&exchange.answer)));
        let step = StepFailure { file: place.file.to_string(), line: place.line, exchange, differences };
        let report = FailureReport { message, step, denials: Vec::new(), log: None, waited: None, evidence, hints };
        NotPassed::Failed(Box::new(report))
    }

    fn hide_secret_data(&mut self) {
        for difference in self.differences.iter_mut().filter(|difference| secrets::is_data_field(&difference.path)) {
            let revealing = difference.to_string();
            difference.expected = secrets::HIDDEN.into();
            difference.actual = difference.actual.as_ref().map(|_| secrets::HIDDEN.into());
            self.message = self.message.replace(&revealing, &difference.to_string());
        }
    }
}

impl From<Mismatch> for Box<Failure> {
    fn from(Mismatch { message, differences, expressions }: Mismatch) -> Self {
        Box::new(Failure { message, differences, expressions, ..Failure::default() })
    }
}

impl From<EvalError> for Box<Failure> {
    fn from(error: EvalError) -> Self {
        Failure::new(error.to_string())
    }
}

impl From<TooLarge> for StepError {
    fn from(error: TooLarge) -> Self {
        Failure::new(error.to_string()).into()
    }
}

impl From<EvalError> for StepError {
    fn from(error: EvalError) -> Self {
        Self::Failed(error.into())
    }
}
