//! What a gang asks an autoscaler for.

use std::sync::Arc;

use super::{Name, NodeRules, PodId, Shape, Time, Toleration};

/// The most pods that one queue's workloads are resumed for, only so that an autoscaler sees them. Such pods load the
/// API server and the controllers that all queues share.
pub const MAX_ASKING_PODS: u32 = 5_000;

/// Nodes for some of a gang's pods, in one choice of flavors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScaleUp {
    pub since: Time,
    /// Sorted. There are none in a Volcano Queue.
    pub flavors: Vec<Name>,
    pub pods: Vec<WantedPods>,
    /// How many of those pods are of no use without each other.
    pub needed: u32,
}

/// Equal pods for which nodes are asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedPods {
    pub role: Name,
    pub count: u32,
    /// Those of them that exist, unless the gang is in line with its template.
    pub members: Vec<PodId>,
    pub shape: Shape,
    pub flavors: Arc<[Name]>,
    /// With what their flavors add.
    pub rules: Arc<NodeRules>,
    /// Their flavors'.
    pub tolerations: Vec<Toleration>,
}

impl ScaleUp {
    pub fn count(&self) -> u32 {
        self.pods.iter().map(|pods| pods.count).fold(0, u32::saturating_add)
    }
}

impl WantedPods {
    /// What their flavors require, and their own `nodeSelector` doesn't mention.
    pub fn node_labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let is_own = |key: &Name| self.shape.rules.selector.0.iter().any(|own| own.key == *key);
        self.rules.queue_selector.equalities().filter(move |(key, _)| !is_own(key))
    }
}

/// What the engine has to know of how a gang asks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScaleUpTerms {
    /// It has no way to ask.
    pub is_barred: bool,
    /// The choices of flavors in which it may not ask until then.
    pub closed: Vec<(Vec<Name>, Time)>,
    /// Set if it asks through a ProvisioningRequest.
    pub request: Option<ProvisioningState>,
    /// For how many pods that request is, once it exists.
    pub requested: Option<u32>,
}

/// How far a ProvisioningRequest has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProvisioningState {
    /// A provider may keep a request in a queue of its own for days.
    Awaited,
    /// The request could not be made, or the autoscaler finds no capacity and goes on trying.
    Doubtful,
    Provisioned(Time),
}

/// Why a gang that lacks nodes asks for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoScaleUp {
    QuotaAskedFor,
    /// It would take its queue past [`MAX_ASKING_PODS`].
    TooManyPods,
    Backoff {
        flavors: Vec<Name>,
        until: Time,
    },
}
