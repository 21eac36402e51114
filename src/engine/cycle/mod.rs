//! One attempt to start a gang: `evaluate` makes a proposal, and here it is committed or the gang goes back to wait.
//!
//! `elastic` adds members above the minimum. `unmanaged` makes an attempt for an extender's gang, at the cost of
//! kube-scheduler's other pods.

pub mod elastic;
pub mod evaluate;
mod unmanaged;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::evaluate::Proposal;
use super::queue::attempt::AttemptContext;
use super::queue::conditions::{QueueSignal, RequeueCondition, RequeueSignal};
use super::queue::flavors::FlavorAssignments;
use super::queue::{EquivalenceClassId, PendingGang};
use super::state::allocations::{Allocation, AllocationId};
use super::state::cluster::NodeId;
use super::state::quota::UsageScope;
use super::state::reservations::ReservationOwner;
use super::state::trial::NodeAssignment;
use super::{Decision, Effort, Engine, Placement, Preemption};
use crate::model::{Basis, GangId, HashMap, Name, PodId};

impl Engine {
    pub(super) fn attempt(&mut self, gang: GangId, effort: &mut Effort) -> Option<Decision> {
        let class = self.scheduling_queue.get(gang)?.class;
        let attempt = self.attempt_context(gang)?;
        let assignments = self.scheduling_queue.classes[class].assignments.clone();
        if attempt.key.hero_role.hero().is_some() {
            // Its policy plans for it.
            self.scheduling_queue.send(class, []);
            return None;
        }
        let bypassable = self.bypassable_reservations(gang);
        // The first member above the minimum to be placed would give up the nomination for the rest.
        let verdict = if attempt.rank.elastic && self.awaited_by(gang).next().is_some() {
            Err(Vec::new())
        } else {
            self.begin_for(gang).evaluate_with_bypass(&attempt, &assignments, &bypassable, effort)
        };
        match verdict {
            Ok(proposal) => return self.commit_proposal(gang, proposal, false),
            Err(_) if attempt.is_nominated && self.awaited_by(gang).next().is_none() => self.drop_nomination(gang),
            Err(conditions) if attempt.is_nominated => {
                self.scheduling_queue.send(class, conditions.into_iter().chain([(RequeueSignal::Vacated(gang), 1)]))
            }
            Err(conditions) if self.holds(gang) > 0 || !bypassable.is_empty() => {
                self.wait_for_any_change(&attempt, class, conditions)
            }
            Err(mut conditions) => {
                conditions.sort_unstable();
                conditions.dedup_by_key(|(signal, _)| *signal);
                self.scheduling_queue.send(class, conditions);
            }
        }
        None
    }

    /// A gang leaves others' reservations alone if it can.
    fn evaluate_with_bypass(
        &mut self,
        attempt: &AttemptContext,
        assignments: &FlavorAssignments,
        bypassable: &[ReservationOwner],
        effort: &mut Effort,
    ) -> Result<Proposal, Vec<RequeueCondition>> {
        if bypassable.is_empty() {
            return self.evaluate(attempt, assignments, effort);
        }
        let modest = AttemptContext { may_preempt: false, ..attempt.clone() };
        if !self.is_starving(attempt.gang)
            && let Ok(proposal) = self.evaluate(&modest, assignments, effort)
        {
            return Ok(proposal);
        }
        let proposal = self.begin().open(bypassable).evaluate(
            &AttemptContext { bypasses_reservations: true, ..attempt.clone() },
            assignments,
            effort,
        )?;
        for owner in bypassable {
            self.invalidate_reservation(owner);
            self.note_passed(owner, attempt.gang);
        }
        Ok(proposal)
    }

    /// Signals were read without its holds or without reservations, and so would mislead. Only those that count events
    /// don't.
    fn wait_for_any_change(
        &mut self,
        attempt: &AttemptContext,
        class: EquivalenceClassId,
        mut conditions: Vec<RequeueCondition>,
    ) {
        let root = self.quotas[attempt.key.queue].root;
        let owner = ReservationOwner::Starving(root);
        let lacks_room = conditions.iter().any(|(signal, _)| !matches!(signal, RequeueSignal::Queue(..)));
        let holds_only_quota = self.reservations.get(&owner).is_some_and(|reservation| reservation.rooms.is_empty());
        if self.is_starving(attempt.gang)
            && holds_only_quota
            && conditions.iter().any(|(signal, _)| matches!(signal, RequeueSignal::Room(_)))
        {
            self.invalidate_reservation(&owner);
        }
        conditions.retain(|(signal, _)| {
            matches!(signal, RequeueSignal::Room(_) | RequeueSignal::Queue(_, QueueSignal::Candidates(_)))
        });
        conditions.extend(
            (lacks_room || self.holds(attempt.gang) > 0).then(|| self.requeue_condition(RequeueSignal::Releases, 1)),
        );
        conditions.push(self.requeue_condition(RequeueSignal::Queue(root, QueueSignal::Changes), 1));
        self.scheduling_queue.send(class, conditions);
    }

    /// The allocations of all nominations.
    pub(super) fn nominations(&self) -> impl Iterator<Item = AllocationId> {
        self.admitted_gangs.nominated.iter().flat_map(|&gang| self.admitted_gangs.holds(gang).iter().copied())
    }

    pub(super) fn awaited_by(&self, gang: GangId) -> impl Iterator<Item = AllocationId> {
        self.admitted_gangs.awaited_by(gang, &self.allocations, self.now)
    }

    /// The node has changed, so those who have room nominated on it prove their place again.
    pub(super) fn invalidate_nominations_on(&mut self, node: NodeId) {
        for &gang in &self.admitted_gangs.nominated {
            let admitted_gang = &mut self.admitted_gangs.all[gang];
            if admitted_gang.holds.iter().any(|&allocation| self.allocations[allocation].node == node) {
                admitted_gang.nomination = Some(Vec::new());
            }
        }
    }

    /// Whether room is promised to the gang, which others have yet to leave.
    pub fn awaits_victims(&self, gang: GangId) -> bool {
        self.admitted_gangs.nominated.contains(&gang)
    }

    pub(super) fn drop_nomination(&mut self, gang: GangId) {
        if self.admitted_gangs.nominated.contains(&gang) {
            self.give_up_holds(gang);
            self.requeue(gang);
        }
    }

    pub(super) fn give_up_holds(&mut self, gang: GangId) {
        if self.admitted_gangs.nominated.remove(&gang) {
            self.admitted_gangs.all[gang].nomination = None;
        }
        self.release_holds(gang, 0);
    }

    /// Members that come one by one each take the place of one hold.
    fn use_up_holds(&mut self, gang: GangId, node_assignments: &[NodeAssignment]) {
        for NodeAssignment { node, count, .. } in node_assignments.iter().copied() {
            let mut left = count;
            while let Some(&last) = self.admitted_gangs.holds(gang).last() {
                let here = self
                    .admitted_gangs
                    .holds(gang)
                    .iter()
                    .copied()
                    .rfind(|&allocation| self.allocations[allocation].node == node);
                let node_info = &self.cluster[node];
                let is_overfull =
                    node_info.free.iter().any(|(resource, free)| free + node_info.reserved.get(resource) < 0);
                let Some(allocation) = (if left > 0 { here.or(Some(last)) } else { here.filter(|_| is_overfull) })
                else {
                    break;
                };
                self.free(allocation);
                left = left.saturating_sub(1);
            }
        }
    }

    pub(super) fn commit_proposal(
        &mut self,
        gang: GangId,
        mut proposal: Proposal,
        backfilled: bool,
    ) -> Option<Decision> {
        let waiting = self.dequeue(gang)?;
        self.end_starving(gang);
        let placed: usize =
            proposal.node_assignments.iter().map(|node_assignment| node_assignment.count as usize).sum();
        if waiting.request.basis == Basis::Guess
            && proposal.victim_set.as_ref().is_some_and(|victim_set| !victim_set.units.is_empty())
        {
            self.revoke(proposal);
            self.give_up_holds(gang);
            return Some(Decision::Confirm(gang, placed as u32));
        }
        let more_will_come =
            waiting.request.rank.elastic || waiting.request.basis == Basis::Pods && self.holds(gang) > placed;
        if more_will_come && proposal.victim_set.is_none() && !self.awaits_victims(gang) {
            self.use_up_holds(gang, &proposal.node_assignments)
        } else {
            self.give_up_holds(gang)
        }
        let claims = std::mem::take(&mut proposal.claims);
        let victim_set = proposal.victim_set.take();
        let pods = self.allocate_members(gang, &waiting, proposal, victim_set.is_some())?;
        let Some(victim_set) = victim_set else {
            return Some(Decision::Place(Placement { gang, pods, claims, backfilled }));
        };
        let (victims, awaited) = self.evict_victims(gang, victim_set);
        self.admitted_gangs.get_or_add(gang)?.nomination = Some(awaited);
        self.admitted_gangs.nominated.insert(gang);
        self.enqueue(gang, waiting.request);
        Some(Decision::Preempt(Preemption { gang, pods, victims }))
    }

    fn allocate_members(
        &mut self,
        gang: GangId,
        waiting: &PendingGang,
        proposal: Proposal,
        is_nomination: bool,
    ) -> Option<Vec<(PodId, Name)>> {
        let Proposal { assignment, mut node_assignments, .. } = proposal;
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        self.pod_sets_table.release(assignment.sets_id);
        // Members come in the order of their ranks, so neighbours in a ring become neighbours in the network.
        if let Some(rule) = pod_sets.layout.parts.iter().find_map(|part| part.topology_request.as_ref()) {
            let levels = self.cluster.levels(&rule.topology);
            node_assignments.sort_by_key(|node_assignment| levels.position(node_assignment.node));
        }
        let mut placed = vec![0; pod_sets.batches.len()];
        node_assignments
            .iter()
            .for_each(|node_assignment| placed[node_assignment.batch] += node_assignment.count as usize);
        // Roles that differ in nothing else share one order of ranks.
        let pool = |batch: usize| (pod_sets.batches[batch].part, pod_sets.batches[batch].pod_set);
        let mut pools: HashMap<_, BinaryHeap<Reverse<usize>>> = HashMap::default();
        for (batch, &origin) in assignment.origins.iter().enumerate() {
            let each_pod = |&index: &usize| std::iter::repeat_n(index, waiting.request.members[index].count as usize);
            let members = waiting.members[origin].iter().flat_map(each_pod).take(placed[batch]);
            pools.entry(pool(batch)).or_default().extend(members.map(Reverse));
        }
        let is_hero = waiting.request.hero_role.hero().is_some();
        let charges: Vec<_> =
            assignment.charges.iter().map(|charge| if is_hero { charge.waived() } else { charge.clone() }).collect();
        let mut pods = Vec::new();
        for NodeAssignment { batch, node, count } in node_assignments {
            let pool = pools.get_mut(&pool(batch))?;
            let pod_set = pod_sets.batches[batch].pod_set;
            for member in (0..count).filter_map(|_| pool.pop()).map(|Reverse(index)| &waiting.request.members[index]) {
                self.insert_allocation(Allocation {
                    node,
                    load: pod_sets.sets[pod_set].load.clone(),
                    identity: member.identity.clone(),
                    pod: Some(member.pod).filter(|pod| !is_nomination && !pod.is_expected()),
                    gang: Some(gang),
                    is_foreign: false,
                    is_long_running: false,
                    role: member.role.clone(),
                    since: self.now,
                    flavors: assignment.charges[pod_set].flavors.clone(),
                    charge: Some(charges[pod_set].clone()),
                    usage_scope: if is_nomination { UsageScope::After } else { UsageScope::Both },
                    leaves_by: None,
                    removals: 0,
                });
                pods.push((member.pod, self.cluster[node].name.clone()));
            }
        }
        Some(pods)
    }
}
