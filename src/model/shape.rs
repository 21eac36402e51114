//! What a pod takes, and where it may go.

use std::sync::Arc;

use super::devices::{DeviceCharge, DeviceNeeds};
use super::{
    Attachable, HostPort, Name, Node, OpenClaim, Operator, PeerRules, PodTerm, Reach, Resources, Selector, Taint,
    TaintEffect,
};

/// All that placement needs to know of a pod. Pods with equal shapes are interchangeable.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    pub footprint: Arc<Footprint>,
    pub rules: Arc<NodeRules>,
    pub peers: Option<Arc<PeerRules>>,
    /// Smallest first.
    pub claims: Option<Arc<[OpenClaim]>>,
}

impl Shape {
    /// Whether more than room and the node itself decides where it may go.
    pub fn has_relations(&self) -> bool {
        self.peers.is_some() || self.claims.is_some() || self.footprint.affects_others()
    }
}

/// What a pod takes from its node once it is there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Footprint {
    /// With one of [`PODS`](super::PODS).
    pub requests: Resources,
    pub ports: Vec<HostPort>,
    /// Its required anti-affinity, which also keeps later pods away.
    pub anti_affinity: Vec<PodTerm>,
    pub volumes: Vec<Attachable>,
    /// The claims that no other pod may use meanwhile.
    pub sole_claims: Vec<Name>,
    pub devices: Option<Arc<DeviceCharge>>,
}

impl Footprint {
    pub fn affects_others(&self) -> bool {
        !(self.ports.is_empty()
            && self.anti_affinity.is_empty()
            && self.volumes.is_empty()
            && self.sole_claims.is_empty())
    }
}

/// The constraints that depend on the node alone, so that their answers can be cached.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeRules {
    pub selector: Selector,
    /// What its flavors, or its Volcano Queue's node groups, ask on top of that.
    pub queue_selector: Selector,
    /// One of these terms must match.
    pub affinity: Option<Vec<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    /// With their weights.
    pub preferred: Vec<(i32, NodeTerm)>,
    /// What the node must declare.
    pub features: Vec<Name>,
    /// Where its volumes can be used.
    pub volumes: Reach,
    /// Why one of its claims can't be used anywhere.
    pub unusable_claim: Option<Name>,
    /// [`NodeRules::filter`] leaves them out, since only the engine knows which devices a selector matches.
    pub devices: Option<Arc<DeviceNeeds>>,
}

/// Why a node is closed to a pod, however much room it has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FilterFailure {
    Cordoned,
    Taint(Name),
    /// The label that differs.
    Selector(Name),
    QueueSelector(Name),
    NodeAffinity,
    /// One that the node doesn't declare.
    Feature(Name),
    Volume,
    Port(u16),
    AntiAffinity(Name),
    /// Another pod's anti-affinity.
    Repelled(Name),
    PodAffinity(Name),
    Spread(Name),
    ClaimInUse(Name),
    NoDriver(Name),
    VolumeLimit(Name),
    NoVolume(Name),
    NoDevices,
}

const CORDON: Taint = Taint {
    key: Name::new_static("node.kubernetes.io/unschedulable"),
    value: Name::new_static(""),
    effect: TaintEffect::NoSchedule,
};

/// kube-scheduler weighs a taint against affinities and spreading in the same ratio.
const TAINT_SCORE: i64 = NodeRules::FULL_SCORE * 3 / 2;

impl NodeRules {
    /// What a node gets for meeting all preferences of one kind.
    pub const FULL_SCORE: i64 = 10_000;

    pub fn filter(&self, node: &Node) -> Option<FilterFailure> {
        self.unmet_selector(node)
            .or_else(|| (node.cordoned && !self.tolerates(&CORDON)).then_some(FilterFailure::Cordoned))
            .or_else(|| self.untolerated_taint(node))
            .or_else(|| {
                self.features.iter().find(|name| !node.features.contains(name)).cloned().map(FilterFailure::Feature)
            })
            .or_else(|| {
                (self.unusable_claim.is_some() || !self.volumes.includes(node)).then_some(FilterFailure::Volume)
            })
    }

    pub fn has_tolerations(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().all(|toleration| self.tolerations.contains(toleration))
    }

    pub fn unmet_selector(&self, node: &Node) -> Option<FilterFailure> {
        if let Some(unmet) = self.queue_selector.0.iter().find(|requirement| !requirement.matches(&node.labels)) {
            return Some(FilterFailure::QueueSelector(unmet.key.clone()));
        }
        if let Some(unmet) = self.selector.0.iter().find(|requirement| !requirement.matches(&node.labels)) {
            return Some(FilterFailure::Selector(unmet.key.clone()));
        }
        self.affinity
            .as_ref()
            .is_some_and(|terms| !terms.iter().any(|term| term.matches(node)))
            .then_some(FilterFailure::NodeAffinity)
    }

    pub fn untolerated_taint(&self, node: &Node) -> Option<FilterFailure> {
        let repels = |taint: &&Taint| taint.effect != TaintEffect::PreferNoSchedule && !self.tolerates(taint);
        node.taints.iter().find(repels).map(|taint| FilterFailure::Taint(taint.key.clone()))
    }

    /// Whether the node has the labels that they ask for, and no taint that keeps them out.
    pub fn suit(&self, node: &Node) -> bool {
        self.unmet_selector(node).or_else(|| self.untolerated_taint(node)).is_none()
    }

    /// How well the node meets the preferences. More is better.
    pub fn score(&self, node: &Node) -> i64 {
        let weight = |(weight, _): &(i32, NodeTerm)| i64::from(*weight);
        let met: i64 = self.preferred.iter().filter(|(_, term)| term.matches(node)).map(weight).sum();
        let shunned =
            node.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule && !self.tolerates(taint));
        met * Self::FULL_SCORE / self.preferred.iter().map(weight).sum::<i64>().max(1)
            - TAINT_SCORE * shunned.count() as i64
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.matches(taint))
    }
}

/// Conditions on a node's labels and name, which must all hold. With none, it matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    pub name: Vec<Operator>,
}

impl NodeTerm {
    /// The engine keeps each list of names for a while, and goes through it for every node.
    pub const MAX_NAMES: usize = 256;

    pub fn by_name(test: Operator) -> NodeTerm {
        NodeTerm { name: vec![test], ..NodeTerm::default() }
    }

    pub fn matches(&self, node: &Node) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(&node.labels)
            && self.name.iter().all(|operator| operator.accepts(Some(&node.name)))
    }
}

/// A field that is `None` matches any taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn matches(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}
