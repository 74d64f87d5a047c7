use derive_more::Display;
use schemars::JsonSchema;
use serde::Deserialize;

/// Something that not every cluster has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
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

/// What a cluster can do. Nothing above `cluster/` asks which provider it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capabilities {
    /// etcd and an apiserver, as envtest starts them. Its namespaces get no ServiceAccount.
    Bare,
    /// A cluster with no controller-manager, and the reason for that.
    ApiOnly(&'static str),
    /// Controllers, and no node.
    ControlPlane,
    /// Pods are scheduled and get ready, and no container runs.
    SimulatedNodes,
    RealNodes,
    /// An existing cluster: other people use it, and it outlives the run.
    Shared,
}

impl Capabilities {
    /// Why the cluster cannot meet `requirement`, or `None` if it can.
    pub fn lacks(self, requirement: Requirement) -> Option<&'static str> {
        use Requirement::{Controllers, Nodes, Pods, Restart, Webhooks};
        match (self, requirement) {
            (Self::Shared, Restart) => Some("an existing cluster is never restarted"),
            (Self::Shared, Webhooks) => Some("an existing cluster cannot reach the runner"),
            (Self::Shared | Self::RealNodes, _) | (_, Restart | Webhooks) => None,
            (_, Pods) => Some("Pods do not run on a native cluster"),
            (Self::Bare, Nodes | Controllers) => Some("`startControlPlane` starts none"),
            (Self::ApiOnly(reason), Controllers) => Some(reason),
            (Self::ApiOnly(_) | Self::ControlPlane, Nodes) => Some("this column has none; pass --nodes 1"),
            (Self::ControlPlane | Self::SimulatedNodes, _) => None,
        }
    }

    pub fn has_controllers(self) -> bool {
        self.lacks(Requirement::Controllers).is_none()
    }

    pub fn runs_containers(self) -> bool {
        self.lacks(Requirement::Pods).is_none()
    }

    pub fn simulates_nodes(self) -> bool {
        self == Self::SimulatedNodes
    }

    pub fn is_shared(self) -> bool {
        self == Self::Shared
    }

    /// Whether an input's own webhooks and operators get to run. On a shared cluster, what they need may be skipped.
    pub fn runs_backends(self) -> bool {
        self == Self::RealNodes
    }

    /// Whether the Pod of a chart's hook can complete.
    pub fn runs_hooks(self) -> bool {
        matches!(self, Self::SimulatedNodes | Self::RealNodes)
    }
}
