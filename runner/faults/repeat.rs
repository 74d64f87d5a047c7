//! How often a fault is tried, and what its runs say together.

const MOST_RUNS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Passed,
    Failed,
    /// Whether the test passed or not, that says nothing about the fault.
    NeverFired,
    /// It ended as a run does that has slow answers and no fault.
    AsIfSlow,
    /// The runner, the machine or a server failed.
    Broke,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// The last attempt of that kind stands.
    Is(Attempt),
    /// It failed once, and not again.
    Flaky,
}

/// `None` if another run is needed.
pub fn decide(attempts: &[Attempt]) -> Option<Decision> {
    use Attempt::{AsIfSlow, Broke, Failed, NeverFired, Passed};
    let count = |wanted| attempts.iter().filter(|attempt| **attempt == wanted).count();
    Some(match [Passed, Failed, NeverFired, Broke].map(count) {
        [_, (2..), ..] => Decision::Is(Failed),
        [_, 1, ..] if count(AsIfSlow) > 0 && attempts.len() < MOST_RUNS => return None,
        _ if count(AsIfSlow) > 0 => Decision::Is(AsIfSlow),
        [(1..), 0, ..] => Decision::Is(Passed),
        [(2..), 1, ..] => Decision::Flaky,
        [.., (2..)] => Decision::Is(Broke),
        [0, 0, (2..), _] => Decision::Is(NeverFired),
        _ if attempts.len() < MOST_RUNS => return None,
        [(1..), ..] => Decision::Flaky,
        _ => Decision::Is(NeverFired),
    })
}

#[cfg(test)]
mod tests {
    use super::{Attempt::*, Decision::*, *};

    #[test]
    fn a_failure_counts_once_it_is_repeated_and_a_fault_that_never_fired_is_no_pass() {
        let cases: [(&[Attempt], _); 13] = [
            (&[Passed], Some(Is(Passed))),
            (&[Failed], None),
            (&[Failed, Passed], None),
            (&[Failed, Passed, Failed], Some(Is(Failed))),
            (&[Failed, Passed, Passed], Some(Flaky)),
            (&[NeverFired, NeverFired], Some(Is(NeverFired))),
            (&[Failed, NeverFired, NeverFired], None),
            (&[Failed, NeverFired, NeverFired, NeverFired, NeverFired], Some(Is(NeverFired))),
            (&[Broke, Failed, Broke], Some(Is(Broke))),
            (&[AsIfSlow], Some(Is(AsIfSlow))),
            (&[Failed, AsIfSlow], None),
            (&[Failed, AsIfSlow, Failed], Some(Is(Failed))),
            (&[Failed, AsIfSlow, Passed, Passed, Passed], Some(Is(AsIfSlow))),
        ];
        for (attempts, decision) in cases {
            assert_eq!(decide(attempts), decision, "{attempts:?}");
        }
    }
}
