//! Plain types that every other module shares. Nothing here knows Kubernetes' wire format.

mod accelerators;
mod backoff;
mod compact;
mod devices;
mod eviction;
mod gang;
mod hero;
mod labels;
mod names;
mod node;
mod outlook;
mod peers;
mod queue;
mod reason;
mod resources;
mod scale_up;
mod shape;
mod time;
mod topology;
mod usage;
mod volumes;

pub use accelerators::Accelerators;
pub use backoff::{Backoff, backoff};
pub(crate) use compact::static_default;
pub use compact::{SmallSet, Sparse, StaticDefault};
pub use gang::{
    AdmissionTerms, BackfillTerms, Certainty, GangId, GangRequest, Member, Minimum, PodId, PreemptionDelays, Rank,
    Urgency,
};
pub use hero::{Ceiling, Cut, Floor, HeroPolicy, HeroRole, NodeHold};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use names::{Name, fnv_1a, is_dns_label, natural_order, printable};
pub use node::{Node, Taint, TaintEffect};
pub use outlook::{ExtraNodes, ExtraQuota, NoEstimate, Outlook, Remedy, Start};
pub use peers::{HostPort, Identity, PeerRules, PodSelector, PodTerm, Spread};
pub use queue::{
    Allowance, DisruptionBudget, FairRule, Flavor, Fungibility, Limits, PreemptionPolicy, Queue, QueueKey, QueueKind,
    QueueTree, Quota, QuotaLine, ResourceGroup, Share, Victims,
};
pub use reason::{Code, count_of};
pub use resources::{Amount, CPU, MEMORY, PODS, Resources, format_amount, format_thousandths, is_extended_resource};
pub use scale_up::{MAX_ASKING_PODS, NoScaleUp, ProvisioningState, ScaleUp, ScaleUpTerms, WantedPods};
pub use shape::{FilterFailure, Footprint, NodeRules, NodeTerm, Shape, Toleration};
pub use time::{Time, format_duration, format_time, parse_duration};
pub use topology::{Layout, Network, NetworkDomain, NodeMatcher, Part, Topology, TopologyMiss, TopologyRequest};
pub use usage::{Account, AccountId, Consumed, ShareAmong};
pub use volumes::{Attachable, NodeStorage, OpenClaim, Reach, Source, Supply};

pub use devices::{
    Attribute, CLIQUE, Card, ClaimAllocation, ClaimNeed, Constraint, CounterId, DEVICE_CLASS_KEY, Device,
    DeviceCapacity, DeviceCharge, DeviceClaim, DeviceCost, DeviceNeeds, DeviceReach, DeviceRequest, DeviceShare,
    DeviceSpec, DeviceUsage, DeviceUse, Draw, Ledger, MAX_DEVICES_PER_CLAIM, NodeDevices, PodDevices, PoolKey,
    RequestPolicy, Selection, node_term_for,
};
pub use eviction::EvictionCause;

/// A hash map with a fast, randomly seeded hasher. No decision may follow its order.
pub type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
/// A hash set with a fast, randomly seeded hasher. No decision may follow its order.
pub type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;
/// A set that iterates in order of insertion.
pub type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
/// A map that iterates in order of insertion.
pub type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// Which of the nodes that have room a pod goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Strategy {
    /// The fullest, so that whole nodes stay free for large pods.
    #[default]
    Pack,
    /// The emptiest.
    Spread,
}

/// What a queue does when its first gang can't start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum QueueOrder {
    /// Later gangs may pass it.
    #[default]
    #[serde(rename = "BestEffortFIFO")]
    BestEffort,
    /// Later gangs wait behind it.
    #[serde(rename = "StrictFIFO")]
    Strict,
}
