//! Carries out a proposal: its room, its quota and its victims, all together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Proposal;
use crate::engine::placement::NodeAssignment;
use crate::engine::preemption::{EvictionUnit, VictimSet, note_preempted_by};
use crate::engine::queue::{FlavorAssignment, PendingGang};
use crate::engine::state::{Allocation, NodeInfo, UsageScope};
use crate::engine::{Decision, Engine, Placement, Preemption, Victim};
use crate::model::{Certainty, GangId, GangRequest, HashMap, IndexMap, Name, PodId, Time};

impl Engine {
    pub(in crate::engine) fn commit_proposal(
        &mut self,
        gang: GangId,
        mut proposal: Proposal,
        backfilled: bool,
    ) -> Option<Decision> {
        let waiting = self.pending.dequeue(&mut self.state, gang)?;
        self.starvation.end_starving(&mut self.state, &mut self.pending, gang);
        self.drop_warning(gang);
        self.scale_ups.note_start(&mut self.state, gang, proposal.placed.iter().map(|placed| placed.node));
        let request = &waiting.request;
        let count = proposal.count();
        let victims = proposal.victims.take();
        if request.certainty == Certainty::Guess && victims.as_ref().is_some_and(|victims| !victims.units.is_empty()) {
            self.state.give_up_holds(gang);
            return Some(Decision::Confirm(gang, count));
        }
        let more_will_come =
            request.rank.elastic || request.certainty == Certainty::Pods && self.state.holds(gang) > count as usize;
        if more_will_come && victims.is_none() && !self.state.awaits_victims(gang) {
            self.use_up_holds(gang, &proposal)
        } else {
            self.state.give_up_holds(gang)
        }
        let pods = self.allocate_members(gang, &waiting, &mut proposal, victims.is_some());
        let has_evicted = victims.as_ref().is_some_and(|victims| !victims.units.is_empty());
        if let Some(admitted) = self.state.admitted.all.get_mut(gang) {
            admitted.has_evicted = has_evicted
                || admitted.has_evicted && admitted.staying as usize == self.state.reservations.slots(gang).len();
        }
        let Some(victims) = victims else {
            let flavors = proposal.assignment.flavors();
            return Some(Decision::Place(Placement { gang, pods, claims: proposal.claims, backfilled, flavors }));
        };
        let victims = self.nominate(gang, victims);
        self.returning.expect_back(&self.state, &victims);
        self.pending.enqueue(&mut self.state, gang, waiting.request);
        Some(Decision::Preempt(Preemption { gang, pods, victims }))
    }

    /// Members that come one by one each take the place of one slot.
    fn use_up_holds(&mut self, gang: GangId, proposal: &Proposal) {
        if self.state.holds(gang) == 0 {
            return;
        }
        let rooms = proposal.rooms(&self.state);
        for &NodeAssignment { node, mut count, ref devices, .. } in &proposal.placed {
            loop {
                let slots = self.state.reservations.slots(gang);
                let here = slots.iter().filter(|&&slot| self.state.allocations[slot].node == node);
                let here = here.max_by_key(|&&slot| {
                    self.state.allocations[slot].devices.as_ref().is_some_and(|held| devices.contains(held))
                });
                let NodeInfo { free, reserved, .. } = &self.state.cluster[node];
                let is_overfull = free.iter().any(|(id, free)| free + reserved.get(id) < rooms[&node].get(id));
                let Some(&slot) = (if count > 0 { here.or(slots.last()) } else { here.filter(|_| is_overfull) }) else {
                    break;
                };
                self.state.free(slot);
                count = count.saturating_sub(1);
            }
        }
    }

    fn allocate_members(
        &mut self,
        gang: GangId,
        waiting: &PendingGang,
        proposal: &mut Proposal,
        is_nomination: bool,
    ) -> Vec<(PodId, Name)> {
        let Proposal { assignment: FlavorAssignment { pod_sets, origins, charges, .. }, placed, .. } = proposal;
        let GangRequest { members, hero_role, .. } = &waiting.request;
        // Members come in the order of their ranks, so neighbours in a ring become neighbours in the network.
        if let Some(rule) = pod_sets.layout.parts.iter().find_map(|part| part.topology_request.as_ref()) {
            let levels = self.state.cluster.levels(&rule.topology);
            placed.sort_by_key(|placed| levels.position(placed.node));
        }
        let mut counts = vec![0; pod_sets.batches.len()];
        for placed in placed.iter() {
            counts[placed.batch] += placed.count as usize;
        }
        // Roles that differ in nothing else share one order of ranks.
        let pool = |batch: usize| (pod_sets.batches[batch].part, pod_sets.batches[batch].pod_set);
        let mut pools: HashMap<_, BinaryHeap<Reverse<usize>>> = HashMap::default();
        for (batch, &origin) in origins.iter().enumerate() {
            let each_pod = |&index: &usize| std::iter::repeat_n(Reverse(index), members[index].count as usize);
            pools
                .entry(pool(batch))
                .or_default()
                .extend(waiting.members[origin].iter().flat_map(each_pod).take(counts[batch]));
        }
        for charge in charges.iter_mut().filter(|_| hero_role.hero().is_some()) {
            *charge = charge.waived();
        }
        let mut pods = Vec::new();
        for &NodeAssignment { batch, node, count, ref devices } in placed.iter() {
            let mut devices = devices.iter().cloned();
            let (load, charge) = (&pod_sets.of_batch(batch).load, &charges[pod_sets.batches[batch].pod_set]);
            let pool = pools.entry(pool(batch)).or_default();
            for member in (0..count).filter_map(|_| pool.pop()).map(|Reverse(index)| &members[index]) {
                self.state.insert_allocation(Allocation {
                    pod: Some(member.pod).filter(|pod| !is_nomination && !pod.is_expected()),
                    devices: devices.next(),
                    gang: Some(gang),
                    role: member.role.clone(),
                    charge: Some(charge.clone()),
                    usage_scope: if is_nomination { UsageScope::After } else { UsageScope::Both },
                    ..Allocation::new(
                        node,
                        load.clone(),
                        member.identity.clone(),
                        charge.flavors.clone(),
                        self.state.now,
                    )
                });
                pods.push((member.pod, self.state.cluster[node].name.clone()));
            }
        }
        pods
    }

    /// Marks the victims' allocations as being left, and has the gang's slots wait for them.
    fn nominate(&mut self, by: GangId, set: VictimSet) -> Vec<Victim> {
        let mut awaited = set.allocations();
        let mut victims = IndexMap::<GangId, Victim>::default();
        for EvictionUnit { gang, allocations, class, .. } in set.units {
            let victim = Victim { gang, pods: Vec::new(), entire_gang: false, reason: class.reason };
            let victim = victims.entry(gang).or_insert(victim);
            victim.entire_gang |= class.entire_gang;
            for id in allocations {
                if let Allocation { pod: Some(pod), leaves_by: None, .. } = self.state.allocations[id] {
                    self.state.set_leaving(pod, Time(i64::MAX), false);
                    victim.pods.push(pod);
                }
            }
        }
        for victim in victims.values() {
            if victim.entire_gang {
                let admitted = &mut self.state.admitted.all[victim.gang];
                (admitted.preempted_at, admitted.has_evicted) = (Some(self.state.now), false);
                self.state.give_up_holds(victim.gang);
                self.pending.requeue(&mut self.state, victim.gang);
            }
            note_preempted_by(&mut self.state, victim.gang, by);
        }
        awaited.retain(|&id| self.state.allocations.get(id).is_some());
        for &id in &awaited {
            self.state.set_usage_scope(id, UsageScope::Now);
        }
        self.state.reservations.set_awaited(by, Some(awaited));
        victims.into_values().collect()
    }
}
