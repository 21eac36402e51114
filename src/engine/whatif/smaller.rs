//! What a gang's user can change in what it asks for.

use std::collections::BTreeMap;

use super::{least_that_works, request_to_advise_on};
use crate::engine::Engine;
use crate::engine::explain::would_never_fit;
use crate::engine::queue::{SchedulingQueue, bypassable_reservations, has_place};
use crate::engine::state::State;
use crate::model::{GangId, GangRequest, IndexSet, Name, Remedy, Topology, TopologyRequest};

/// Slices and subgroups repeat a few rules many times.
const MAX_RULES: usize = 4;

/// Each costs a few probes of the cluster as it is. None evicts anybody.
pub fn smaller_requests(engine: &mut Engine, gang: GangId) -> Vec<Remedy> {
    let can_shrink = |request: &&GangRequest| request.missing.total > 1;
    let Some(request) = request_to_advise_on(&engine.state, &engine.pending, gang).filter(can_shrink).cloned() else {
        return Vec::new();
    };
    let request = GangRequest { least: None, ..request };
    let has_turn = engine.pending.blocker_of(gang).is_none();
    let now = has_turn.then(|| {
        fewer_pods(engine, &request, true, |engine, request| {
            would_start(&mut engine.state, &mut engine.pending, gang, request)
        })
    });
    let ever = |engine: &mut Engine| {
        would_never_fit(engine, gang, &request)?;
        fewer_pods(engine, &request, false, |engine, request| would_never_fit(engine, gang, request).is_none())
    };
    let now = now.flatten();
    let mut ever = ever(engine);
    let pods = |remedy: &Remedy| if let Remedy::FewerPods { pods, .. } = remedy { *pods } else { 0 };
    ever.take_if(|ever| now.as_ref().is_some_and(|now| pods(now) >= pods(ever)));
    let looser = has_turn.then(|| looser_topology(&mut engine.state, &mut engine.pending, gang, &request)).flatten();
    [looser, now, ever].into_iter().flatten().collect()
}

fn would_start(state: &mut State, pending: &mut SchedulingQueue, gang: GangId, request: &GangRequest) -> bool {
    let bypassable = bypassable_reservations(state, pending, gang);
    let starts = pending.with_assignments(state, gang, request, |state, _, queue, assignments| {
        let mut tx = state.begin();
        tx.open(&bypassable);
        assignments
            .least()
            .any(|assignment| tx.quotas.can_pay(queue, &assignment.total) && has_place(&mut tx, assignment))
    });
    starts == Some(true)
}

/// It takes from the most numerous role, or only lowers the minimum of a gang that has pods above it.
fn fewer_pods(
    engine: &mut Engine,
    request: &GangRequest,
    starts_now: bool,
    mut works: impl FnMut(&mut Engine, &GangRequest) -> bool,
) -> Option<Remedy> {
    // Slices and subgroups can't lose single pods.
    if !request.layout.families.is_empty() || request.layout.parts.iter().any(|part| part.at_once > 0) {
        return None;
    }
    let mut roles = BTreeMap::<&Name, u32>::new();
    for member in &request.members {
        *roles.entry(&member.role).or_default() += member.count;
    }
    let (role, present) = roles.iter().map(|(role, count)| (*role, *count)).max_by_key(|(_, count)| *count)?;
    let has_surplus = request.pods() > request.missing.total;
    let (of, counts_role) = match request.missing.roles.get(role) {
        Some(&needed) => (needed, true),
        None if has_surplus => (request.missing.total, false),
        None => (present, true),
    };
    let of_others: u32 =
        request.missing.roles.iter().filter(|(other_role, _)| *other_role != role).map(|(_, count)| count).sum();
    let most = of.min(request.missing.total.saturating_sub(of_others)).saturating_sub(1);
    let fewer = least_that_works(most, |fewer| {
        let mut smaller = request.clone();
        smaller.missing.total -= fewer;
        if let Some(needed) = smaller.missing.roles.get_mut(role) {
            *needed -= fewer;
        }
        let mut to_keep = if has_surplus { present } else { present.saturating_sub(fewer) };
        smaller.members.retain_mut(|member| {
            if member.role == *role {
                member.count = member.count.min(to_keep);
                to_keep -= member.count;
            }
            member.count > 0
        });
        works(engine, &smaller).then_some(most / 2)
    })?;
    let role = (counts_role && roles.len() > 1 && !role.is_empty()).then(|| role.clone());
    Some(Remedy::FewerPods { pods: of - fewer, of, role, starts_now })
}

/// The smallest widening of one rule.
fn looser_topology(
    state: &mut State,
    pending: &mut SchedulingQueue,
    gang: GangId,
    request: &GangRequest,
) -> Option<Remedy> {
    let rules = request.layout.parts.iter().filter_map(|part| part.topology_request.as_ref());
    let rules: IndexSet<&TopologyRequest> = rules.filter(|rule| rule.limit.is_some()).collect();
    for rule in rules.into_iter().take(MAX_RULES) {
        let levels = state.cluster.levels(&rule.topology);
        let wider = levels.by_height.iter().map(|level| Some(level.height)).filter(|height| *height > rule.limit);
        for limit in wider.chain([None]) {
            let mut looser = request.clone();
            let filter_map = looser.layout.parts.iter_mut().filter_map(|part| part.topology_request.as_mut());
            for rule in filter_map.filter(|other| **other == *rule) {
                rule.limit = limit;
            }
            if would_start(state, pending, gang, &looser) {
                let level = |height| level_in_words(&rule.topology, height);
                return Some(Remedy::LooserTopology { from: level(rule.limit?), to: limit.map(level) });
            }
        }
    }
    None
}

fn level_in_words(topology: &Topology, height: i64) -> String {
    match topology {
        Topology::Network => format!("tier {height}"),
        Topology::Labels { keys, .. } => keys.get(height as usize).map(Name::to_string).unwrap_or_default(),
    }
}
