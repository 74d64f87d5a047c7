//! The machine ran out of a resource. That is never evidence about Kubernetes.

use std::error::Error;

use nix::errno::Errno;

use super::{Fault, FaultKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortage {
    OpenFiles,
    Memory,
    Processes,
}

impl Shortage {
    /// The shortage that an OS error anywhere among the causes of `error` stands for.
    pub fn from_error(error: &(dyn Error + 'static)) -> Option<Self> {
        let mut causes = std::iter::successors(Some(error), |cause| (*cause).source());
        let code = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error())?;
        match Errno::from_raw(code) {
            Errno::EMFILE | Errno::ENFILE => Some(Self::OpenFiles),
            Errno::ENOMEM | Errno::ENOBUFS => Some(Self::Memory),
            Errno::EAGAIN => Some(Self::Processes),
            _ => None,
        }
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
    use crate::model::FaultContext;

    #[test]
    fn any_operation_that_runs_short_gives_the_remedy() {
        let fault = |errno: Errno| Err::<(), _>(std::io::Error::from(errno)).doing("start it").unwrap_err();
        let kinds = [Errno::EMFILE, Errno::ENOMEM, Errno::EAGAIN, Errno::ENOENT].map(|errno| fault(errno).kind);
        assert_eq!(kinds, [FaultKind::Shortage, FaultKind::Shortage, FaultKind::Shortage, FaultKind::Io]);
        let message = fault(Errno::EMFILE).message;
        assert!(message.starts_with("cannot start it: the machine ran out of file descriptors; raise"));
    }
}
