//! The flags of `run` that inject faults.

use crate::{
    faults::FaultOptions,
    model::{InjectionKinds, InjectionSpec, Timeout},
    project::MatrixFile,
};

const DEFAULT_BUDGET: usize = 100;

#[derive(Clone, Default, clap::Args)]
pub(super) struct FaultFlags {
    /// Run each test again for each fault that its controller could meet: crash, conflict, lost, throttle, expire, stale; or none
    #[arg(long, value_name = "KINDS", num_args = 0..=1, require_equals = true, default_missing_value = "all", value_delimiter = ',')]
    faults: Vec<InjectionKinds>,
    /// Inject this fault, such as crash:delete:statefulsets:1; may be repeated
    #[arg(long, value_name = "SPEC")]
    fault: Vec<InjectionSpec>,
    /// The most faults for each test and column [default: 100]
    #[arg(long, value_name = "N")]
    fault_budget: Option<usize>,
    /// How long a controller has, after a test with a fault, to reach the clean end state [default: 45s]
    #[arg(long, value_name = "TIME")]
    fault_timeout: Option<Timeout>,
}

impl FaultFlags {
    /// `None` unless a flag or the file asks for faults. Either of `--faults` and `--fault` replaces both keys.
    pub fn options(&self, file: &MatrixFile) -> Option<FaultOptions> {
        let (kinds, named) =
            if self.is_asked_for() { (&self.faults, &self.fault) } else { (&file.faults.0, &file.fault.0) };
        (kinds.iter().any(|kinds| !kinds.0.is_empty()) || !named.is_empty()).then(|| FaultOptions {
            kinds: kinds.iter().flat_map(|kinds| kinds.0.clone()).collect(),
            named: named.iter().map(|spec| spec.0.clone()).collect(),
            budget: self.fault_budget.or(file.fault_budget).unwrap_or(DEFAULT_BUDGET),
            timeout: self
                .fault_timeout
                .or(file.fault_timeout)
                .map_or(FaultOptions::DEFAULT_TIMEOUT, |time| time.0),
            ignored: file.diff.ignore.clone(),
        })
    }

    pub fn is_asked_for(&self) -> bool {
        !self.faults.is_empty() || !self.fault.is_empty()
    }
}
