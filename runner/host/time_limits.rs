//! The time limits that a variable can replace: longer for a slow machine, shorter for a test that would wait one out.

use std::{env, time::Duration};

use crate::model::{Problem, Timeout};

pub struct TimeLimit {
    variable: &'static str,
    default_seconds: u64,
}

/// A server that takes longer to answer the runner counts as hung.
pub const SERVER_TIMEOUT: TimeLimit = TimeLimit { variable: "KUBEMATRIX_SERVER_TIMEOUT", default_seconds: 30 };
/// Between SIGTERM and SIGKILL, for a user's command.
pub const STOP_TIMEOUT: TimeLimit = TimeLimit { variable: "KUBEMATRIX_STOP_TIMEOUT", default_seconds: 5 };

impl TimeLimit {
    pub fn get(&self) -> Duration {
        self.parse()
            .and_then(Result::ok)
            .map_or(Duration::from_secs(self.default_seconds), |limit| limit.0)
    }

    pub fn check_all() -> Result<(), Problem> {
        let invalid = [SERVER_TIMEOUT, STOP_TIMEOUT]
            .iter()
            .find_map(|limit| Some((limit.variable, limit.parse()?.err()?)));
        invalid.map_or(Ok(()), |(name, problem)| {
            Err(Problem { message: format!("{name}: {}", problem.message), ..problem })
        })
    }

    fn parse(&self) -> Option<Result<Timeout, Problem>> {
        env::var_os(self.variable)
            .filter(|text| !text.is_empty())
            .map(|text| text.to_string_lossy().parse())
    }
}
