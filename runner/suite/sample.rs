//! Suites for the tests of planning and scheduling.

use std::sync::Arc;

use super::{ClusterNeed, Isolation, Steps, Suite, Test};
use crate::{
    model::{Place, Timeout},
    steps::{Action, Step},
};

/// A name that begins with `!` makes an exclusive test, and one with `^` a test with an `upgrade` step.
pub fn suite(name: &str, tests: &[&str]) -> Suite {
    Suite { tests: tests.iter().map(|name| Arc::new(test(name))).collect(), ..Suite::new(name.to_owned()) }
}

/// A suite with a cluster of its own.
pub fn isolated(name: &str, parallel: usize, tests: &[&str]) -> Suite {
    Suite {
        isolation: Some(Isolation { cluster: ClusterNeed::Any, parallel, clean_up: true, is_shardable: false }),
        ..suite(name, tests)
    }
}

pub fn test(name: &str) -> Test {
    let upgrade = Step::new(Place::whole("s.yaml"), Action::Upgrade { from: None }, Timeout::LONGEST);
    let steps = if name.contains('^') { vec![upgrade] } else { Vec::new() };
    Test { exclusive: name.starts_with('!'), ..Test::new(name, Steps { steps, ..Steps::default() }) }
}
