use std::fmt;

use miette::{Diagnostic, NamedSource, SourceSpan};

use crate::model::{Fault, Problem};

/// A mistake in a file or on the command line.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct InputError {
    pub message: String,
    #[help]
    pub hint: Option<String>,
    #[source_code]
    pub(super) code: Option<NamedSource<std::sync::Arc<str>>>,
    #[label]
    pub(super) span: Option<SourceSpan>,
}

impl InputError {
    /// A problem with a file or directory as a whole.
    pub fn about(name: impl fmt::Display, problem: Problem) -> Box<Self> {
        let message = format!("{name}: {}", problem.message);
        Problem { message, hint: problem.hint }.into()
    }

    pub fn unreadable(path: &std::path::Path, cause: &std::io::Error) -> Box<Self> {
        Self::about(path.display(), Problem::new(format!("cannot read it: {cause}")))
    }
}

impl From<Problem> for Box<InputError> {
    fn from(Problem { message, hint }: Problem) -> Self {
        Box::new(InputError { message, hint, code: None, span: None })
    }
}

/// Why a command cannot go on: a mistake in its input, or a fault of the infrastructure.
#[derive(Debug, thiserror::Error)]
pub enum Abort {
    #[error(transparent)]
    Input(#[from] Box<InputError>),
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl From<Problem> for Abort {
    fn from(problem: Problem) -> Self {
        Self::Input(problem.into())
    }
}
