//! Steers a JobSet's early stage to nodes whose volumes its later stages can reach.

use std::collections::BTreeSet;

use super::{Cache, Gang};
use crate::model::{GangRequest, Name, Node, NodeTerm, Operator, Requirement, Selector, Shape, natural_order};

const ZONE: &str = "topology.kubernetes.io/zone";

/// A volume is made where its first pod runs. A download on a CPU node could leave the trainers unable to reach it.
pub fn keep_volumes_in_reach(cache: &Cache, gang: &Gang, request: &mut GangRequest) {
    let makes_volume = |shape: &Shape| shape.claims.is_some();
    let Some(active_roles) =
        gang.active_roles.as_ref().filter(|_| request.members.iter().any(|member| makes_volume(&member.shape)))
    else {
        return;
    };
    let later = active_roles
        .roles
        .iter()
        .filter(|role| !role.is_on && !active_roles.pod_sets[role.index].after_complete.is_empty());
    let accelerators = |shape: &&Shape| cache.config.accelerators.count(&shape.footprint.requests);
    let Some(choosiest) = later.filter_map(|role| Some(&role.template.as_ref().ok()?.shape)).max_by_key(accelerators)
    else {
        return;
    };
    let suits = |node: &&Node| {
        choosiest.rules.suit(node)
            && choosiest.footprint.requests.iter().all(|(resource, amount)| node.allocatable.get(resource) >= amount)
    };
    let mut nodes: Vec<&Node> = cache.nodes.values().map(|node| &**node).filter(suits).collect();
    if nodes.is_empty() || nodes.len() == cache.nodes.len() {
        return;
    }
    nodes.sort_by(|a, b| natural_order(&a.name, &b.name));
    let zones: BTreeSet<Name> = nodes.iter().filter_map(|node| node.labels.get(ZONE)).cloned().collect();
    let in_zone = Requirement { key: ZONE.into(), operator: Operator::In(zones.into_iter().collect()) };
    let names = nodes.iter().take(NodeTerm::MAX_NAMES).map(|node| node.name.clone()).collect();
    let terms =
        [NodeTerm::by_name(Operator::In(names)), NodeTerm { labels: Selector(vec![in_zone]), name: Vec::new() }];
    request.prefer(&terms, makes_volume);
}
