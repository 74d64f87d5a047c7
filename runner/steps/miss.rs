use crate::{
    api::{Request, Response},
    expression::EvalError,
    fault::Fault,
    results::{Difference, Exchange, clip},
    suite::Place,
};

/// Why a step did not succeed.
#[derive(Debug)]
pub(super) enum Halt {
    Missed(Box<Miss>),
    OutOfTime,
    Forbidden(String),
    Fault(Fault),
}

/// An outcome other than the expected one.
#[derive(Debug, Clone, Default)]
pub(super) struct Miss {
    pub message: String,
    pub exchange: Option<Exchange>,
    pub differences: Vec<Difference>,
    /// The part of a step that it is about, and where that is written.
    pub about: Option<(String, Place)>,
    /// Something is there that should not be.
    pub lingers: bool,
}

impl Miss {
    pub fn new(message: impl Into<String>) -> Box<Self> {
        Box::new(Self { message: message.into(), ..Self::default() })
    }

    pub fn seen_in(mut self: Box<Self>, request: &Request, response: &Response) -> Box<Self> {
        let warnings = response.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let answer = [response.status.to_string()].into_iter().chain(warnings).chain([response.text().into_owned()]);
        self.exchange = Some(Exchange {
            request: clip(&format!("{request}\n{}", String::from_utf8_lossy(&request.body))),
            answer: clip(&answer.collect::<Vec<_>>().join("\n")),
        });
        self
    }
}

impl From<Box<Miss>> for Halt {
    fn from(miss: Box<Miss>) -> Self {
        Self::Missed(miss)
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<EvalError> for Box<Miss> {
    fn from(error: EvalError) -> Self {
        Miss::new(error.to_string())
    }
}

impl From<EvalError> for Halt {
    fn from(error: EvalError) -> Self {
        Self::Missed(error.into())
    }
}
