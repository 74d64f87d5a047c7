//! The machine's running out of something. That is never evidence about Kubernetes.

use std::error::Error;

use nix::errno::Errno;

use super::{Fault, FaultKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortage {
    OpenFiles,
    Memory,
    Processes,
}

/// How libc, shells and Go say it, in lower case.
const PHRASES: [(&str, Shortage); 9] = [
    ("too many open files", Shortage::OpenFiles),
    ("cannot allocate memory", Shortage::Memory),
    ("runtime: out of memory", Shortage::Memory),
    ("cannot fork", Shortage::Processes),
    ("can't fork", Shortage::Processes),
    ("fork: retry:", Shortage::Processes),
    ("fork: resource temporarily unavailable", Shortage::Processes),
    ("failed to create new os thread", Shortage::Processes),
    ("pthread_create failed", Shortage::Processes),
];

impl Shortage {
    /// From an error of the operating system anywhere among the causes of `error`.
    pub fn behind(error: &(dyn Error + 'static)) -> Option<Self> {
        let mut causes = std::iter::successors(Some(error), |cause| (*cause).source());
        let code = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())?;
        match Errno::from_raw(code) {
            Errno::EMFILE | Errno::ENFILE => Some(Self::OpenFiles),
            Errno::ENOMEM | Errno::ENOBUFS => Some(Self::Memory),
            Errno::EAGAIN => Some(Self::Processes),
            _ => None,
        }
    }

    /// From the words of another program that has failed.
    pub fn reported_in(said: &str) -> Option<Self> {
        let said = said.to_lowercase();
        PHRASES.iter().find(|(phrase, _)| said.contains(phrase)).map(|(_, shortage)| *shortage)
    }

    pub fn fault(self) -> Fault {
        let (what, remedy) = match self {
            Self::OpenFiles => ("file descriptors", "raise `ulimit -Hn`"),
            Self::Memory => ("memory", "free some"),
            Self::Processes => ("processes", "raise `ulimit -u` or the container's limit"),
        };
        let message = format!("the machine ran out of {what}; {remedy}, or lower --parallel and --jobs");
        Fault::new(FaultKind::Shortage, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Doing;

    #[test]
    fn any_operation_that_runs_short_gives_the_remedy() {
        let fault = |errno: Errno| Err::<(), _>(std::io::Error::from(errno)).doing("start it").unwrap_err();
        let kinds = [Errno::EMFILE, Errno::ENOMEM, Errno::EAGAIN, Errno::ENOENT].map(|errno| fault(errno).kind);
        assert_eq!(kinds, [FaultKind::Shortage, FaultKind::Shortage, FaultKind::Shortage, FaultKind::Io]);
        assert!(
            fault(Errno::EMFILE)
                .message
                .starts_with("cannot start it: the machine ran out of file descriptors; raise")
        );
    }
}
