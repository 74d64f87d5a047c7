use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// Something that not every cluster has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    /// Pods' containers really run.
    Pods,
    /// Pods are scheduled and get ready, on real or simulated nodes.
    Nodes,
    /// kube-controller-manager runs.
    Controllers,
    /// The apiserver can be restarted.
    Restart,
    /// The apiserver can call webhooks served by the runner.
    Webhooks,
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pods => "pods",
            Self::Nodes => "nodes",
            Self::Controllers => "controllers",
            Self::Restart => "restart",
            Self::Webhooks => "webhooks",
        })
    }
}
