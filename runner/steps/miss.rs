use crate::{
    api::{Request, Response},
    expression::EvalError,
    fault::Fault,
    results::{Difference, Exchange, clip},
    secrets,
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
        let is_secret = secrets::is_secrets_path(&request.path);
        let shown = |bytes: &[u8]| {
            if is_secret { secrets::shown_body(bytes) } else { String::from_utf8_lossy(bytes).into_owned() }
        };
        let warnings = response.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let answer = [response.status.to_string()].into_iter().chain(warnings).chain([shown(&response.raw)]);
        self.exchange = Some(Exchange {
            request: clip(&format!("{request}\n{}", shown(&request.body))),
            answer: clip(&answer.collect::<Vec<_>>().join("\n")),
        });
        for difference in
            self.differences.iter_mut().filter(|difference| is_secret && secrets::is_data(&difference.path))
        {
            let told = difference.to_string();
            (difference.expected, difference.actual) =
                (secrets::HIDDEN.into(), difference.actual.as_ref().map(|_| secrets::HIDDEN.into()));
            self.message = self.message.replace(&told, &difference.to_string());
        }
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
