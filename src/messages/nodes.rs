//! Clauses about nodes: how many pods fit, and what stands in the way of the rest.

use std::collections::BTreeMap;
use std::fmt;

use super::{joined, nodes, pods};
use crate::model::{
    Amount, CLIQUE, Code, FilterFailure, Name, Resources, Topology, TopologyMiss, count_of, format_amount,
};

/// The rarer causes are summed up, to keep the message short.
const MAX_CAUSES: usize = 4;

messages! {
    /// Which cluster refused.
    #[derive(Copy)]
    When {
        Now => "";
        Ever => ", even on the empty cluster";
    }
}

impl When {
    pub(super) fn code(self, now: Code) -> Code {
        if self == When::Ever { Code::NeverFits } else { now }
    }
}

messages! {
    Fit {
        Minimum { fit: u32, of: u32, role: Option<Name> } => "{fit} of {of} {}{} {}",
            role.as_ref().map(|role| format!("{role} ")).unwrap_or_default(), if *of == 1 { "pod" } else { "pods" },
            if *fit == 1 || *of == 1 { "fits" } else { "fit" };
        Elastic { fit: u32, of: u32 } =>
            "{fit} of {} above the minimum {}", pods(*of), if *fit == 1 { "fits" } else { "fit" };
    }
}

messages! {
    /// What a new node needs.
    NodeSize {
        PodSlots { count: u32 } => "room for {}", pods(*count);
        Resources { resources: Resources } => "{resources}";
    }
}

messages! {
    /// The remedy for pods of several sizes.
    MixedPods {
        Total { total: Resources } => "more nodes would help, or smaller pods. The waiting pods ask for {total}.";
        LeftOut { total: Resources, size: Resources, census: Diagnosis } =>
            "{} If the largest go first, one with {size} finds no node. {census}",
            MixedPods::Total { total: total.clone() };
    }
}

/// What stands in the way of one kind of pod, as counts of nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Diagnosis {
    pub nodes: u32,
    pub busy: u32,
    /// By resource, with the most of it that such a node has.
    pub too_small: BTreeMap<Name, (u32, Amount)>,
    pub filtered: BTreeMap<FilterFailure, u32>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let too_small = self.too_small.iter().map(|(name, &(count, most))| match most {
            1.. => (count, format!("{} too little {name} (at most {})", verbs(count).1, format_amount(name, most))),
            _ => (count, format!("{} no {name}", verbs(count).1)),
        });
        let filtered = self.filtered.iter().map(|(failure, &count)| (count, filtered_by(failure, count)));
        let busy = (self.busy > 0).then(|| (self.busy, format!("{} busy", verbs(self.busy).0)));
        let mut causes: Vec<_> = too_small.chain(filtered).chain(busy).collect();
        causes.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(&b.1)));
        let others: u32 = causes.iter().skip(MAX_CAUSES).map(|(count, _)| count).sum();
        causes.truncate(MAX_CAUSES);
        causes.extend((others > 0).then(|| (others, format!("{} ruled out otherwise", verbs(others).0))));
        let causes: Vec<String> = causes.iter().map(|(count, cause)| format!("{count} {cause}")).collect();
        match causes.split_last() {
            None => write!(f, "The cluster has {}.", nodes(self.nodes)),
            Some((last, [])) => write!(f, "Of {}, {last}.", nodes(self.nodes)),
            Some((last, rest)) => write!(f, "Of {}, {} and {last}.", nodes(self.nodes), joined(rest, ", ")),
        }
    }
}

fn verbs(count: u32) -> (&'static str, &'static str, &'static str) {
    if count == 1 { ("is", "has", "doesn't") } else { ("are", "have", "don't") }
}

fn filtered_by(failure: &FilterFailure, count: u32) -> String {
    use FilterFailure::*;
    let (is, has, does) = verbs(count);
    match failure {
        Cordoned => format!("{is} cordoned"),
        Taint(key) => format!("{has} taint {key}"),
        Selector(key) => format!("{does} match nodeSelector {key}"),
        QueueSelector(key) if key == "volcano.sh/nodegroup-name" => format!("{is} outside the queue's node groups"),
        QueueSelector(key) => format!("{does} match the flavor's label {key}"),
        NodeAffinity => format!("{does} match the node affinity"),
        Feature(name) => format!("{does} declare the feature {name}"),
        Volume => "can't reach the pod's volumes".into(),
        Port(port) => format!("{has} hostPort {port} in use"),
        AntiAffinity(key) => format!("{is} ruled out by pod anti-affinity on {key}"),
        Repelled(key) => format!("{is} ruled out by another pod's anti-affinity on {key}"),
        PodAffinity(key) => format!("{does} meet the pod affinity on {key}"),
        Spread(key) => format!("would break the topology spread on {key}"),
        ClaimInUse(claim) => format!("can't share ReadWriteOncePod claim {claim}"),
        VolumeLimit(driver) => format!("{is} at the volume limit of {driver}"),
        NoDriver(driver) => format!("{does} run the CSI driver {driver}"),
        NoVolume(claim) => format!("{has} no volume for claim {claim}"),
        NoDevices => format!("{has} no free, untainted devices that suit the pod"),
    }
}

pub(super) fn more_nodes(count: u32, size: &NodeSize, census: &Diagnosis, when: When) -> String {
    let mut failures = census.filtered.keys();
    // A new node is neither cordoned nor tainted, but it must get past every other filter.
    let has_rules =
        failures.clone().any(|failure| !matches!(failure, FilterFailure::Cordoned | FilterFailure::Taint(_)));
    let more = if has_rules { "more suitable" } else { "more" };
    let (noun, verb) = if count == 1 { ("node", "is") } else { ("nodes", "are") };
    let beside = failures.find_map(|failure| match failure {
        FilterFailure::PodAffinity(key) => Some(format!(", beside a pod that its affinity on {key} asks for")),
        _ => None,
    });
    let otherwise = if when == When::Ever { ", or the gang must ask for less" } else { "" };
    format!("{count} {more} {noun} with {size} {verb} needed{}{otherwise}", beside.unwrap_or_default())
}

pub(super) fn topology_miss(miss: &TopologyMiss, when: When) -> String {
    let TopologyMiss { rule, sets, domains, best, anchored, .. } = miss;
    let limit = rule.limit.unwrap_or_default();
    let domain = match &rule.topology {
        Topology::Network => format!("HyperNode of tier {limit} or lower"),
        Topology::Labels { keys, .. } => format!("domain of {}", keys.get(limit as usize).map_or("", Name::as_str)),
    };
    let size = pods(miss.pods);
    let need = match sets.0 {
        _ if *anchored => format!("{size} must join the gang's other members in their {domain}"),
        1 => format!("{size} must share one {domain}"),
        count => format!("each of {count} sets of {size} must share one {domain}"),
    };
    let all = |one, many| count_of(*domains, one, many);
    let found = match best {
        None => "there is none".to_owned(),
        Some((name, fit)) if *fit < miss.pods && *anchored => format!("{name} has room for {fit}"),
        Some((name, fit)) if *fit < miss.pods => format!("the best of {domains}, {name}, has room for {fit}"),
        Some(_) if sets.1.max(1) < sets.0 => {
            format!("the {} room for {}", all("domain has", "domains have"), count_of(sets.1, "set", "sets"))
        }
        Some(_) => format!("no arrangement over the {} takes all the pods at once", all("domain", "domains")),
    };
    let is_clique = matches!(&rule.topology, Topology::Labels { keys, .. } if keys[..] == [CLIQUE]);
    let remedy = match when {
        When::Now if is_clique => "a ComputeDomain needs one NVLink clique. Wait for room.",
        When::Ever if is_clique => "a ComputeDomain needs one NVLink clique. Ask for less, or add nodes to a clique.",
        When::Now => "the gang would fit without that rule. Wait for room, or allow a wider level.",
        When::Ever if *domains > 0 => "allow a wider level, ask for less, or add nodes to a domain.",
        When::Ever if rule.topology == Topology::Network => {
            "create HyperNodes for the nodes, or allow a tier that has some."
        }
        When::Ever => "give the nodes that label, or ask for a level that they have.",
    };
    format!("{need}, and {found}{when}; {remedy}")
}
