//! What a gang's user can change in what it asks for.

use std::collections::BTreeMap;

use super::least_that_works;
use crate::engine::Engine;
use crate::model::{GangId, GangRequest, IndexSet, Name, Remedy, Topology, TopologyRequest};

/// Slices and subgroups repeat a few rules many times.
const MAX_RULES: usize = 4;

impl Engine {
    /// Each costs a few probes of the cluster as it is. None evicts anybody.
    pub fn smaller_requests(&mut self, gang: GangId) -> Vec<Remedy> {
        let can_shrink = |request: &&GangRequest| request.missing.total > 1;
        let Some(request) = self.request_to_advise_on(gang).filter(can_shrink).cloned() else { return Vec::new() };
        let request = GangRequest { least: None, ..request };
        let has_turn = self.scheduling_queue.blocker_of(gang).is_none();
        let now =
            has_turn.then(|| self.fewer_pods(&request, true, |engine, request| engine.would_start(gang, request)));
        let ever = |engine: &mut Engine| {
            engine.would_never_fit(gang, &request)?;
            engine.fewer_pods(&request, false, |engine, request| engine.would_never_fit(gang, request).is_none())
        };
        let now = now.flatten();
        let mut ever = ever(self);
        let pods = |remedy: &Remedy| if let Remedy::FewerPods { pods, .. } = remedy { *pods } else { 0 };
        ever.take_if(|ever| now.as_ref().is_some_and(|now| pods(now) >= pods(ever)));
        let looser = has_turn.then(|| self.looser_topology(gang, &request)).flatten();
        [looser, now, ever].into_iter().flatten().collect()
    }

    fn would_start(&mut self, gang: GangId, request: &GangRequest) -> bool {
        let Some((key, _)) = self.equivalence_key_of(gang, request) else { return false };
        let assignments = self.flavor_assignments(&key);
        let bypassable = self.bypassable_reservations(gang);
        let starts = {
            let mut tx = self.begin();
            tx.open(&bypassable);
            assignments.least().any(|assignment| {
                tx.quotas.shortages(key.queue, &assignment.total).next().is_none() && tx.has_place(assignment)
            })
        };
        self.release_assignments(&assignments);
        self.pod_sets_table.release(key.sets_id);
        starts
    }

    /// It takes from the most numerous role, or only lowers the minimum of a gang that has pods above it.
    fn fewer_pods(
        &mut self,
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
            works(self, &smaller).then_some(most / 2)
        })?;
        let role = (counts_role && roles.len() > 1 && !role.is_empty()).then(|| role.clone());
        Some(Remedy::FewerPods { pods: of - fewer, of, role, starts_now })
    }

    /// The smallest widening of one rule.
    fn looser_topology(&mut self, gang: GangId, request: &GangRequest) -> Option<Remedy> {
        let rules = request.layout.parts.iter().filter_map(|part| part.topology_request.as_ref());
        let rules: IndexSet<&TopologyRequest> = rules.filter(|rule| rule.limit.is_some()).collect();
        for rule in rules.into_iter().take(MAX_RULES) {
            let levels = self.cluster.levels(&rule.topology);
            let wider = levels.by_height.iter().map(|level| Some(level.height)).filter(|height| *height > rule.limit);
            for limit in wider.chain([None]) {
                let mut looser = request.clone();
                let filter_map = looser.layout.parts.iter_mut().filter_map(|part| part.topology_request.as_mut());
                for rule in filter_map.filter(|other| **other == *rule) {
                    rule.limit = limit;
                }
                if self.would_start(gang, &looser) {
                    let level = |height| level_in_words(&rule.topology, height);
                    return Some(Remedy::LooserTopology { from: level(rule.limit?), to: limit.map(level) });
                }
            }
        }
        None
    }
}

fn level_in_words(topology: &Topology, height: i64) -> String {
    match topology {
        Topology::Network => format!("tier {height}"),
        Topology::Labels { keys, .. } => keys.get(height as usize).map(Name::to_string).unwrap_or_default(),
    }
}
