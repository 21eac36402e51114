//! Room for a gang at the cost of pods that are in no gang. It frees no quota, so only the place is in question.

use crate::engine::preemption::{Budgets, VictimSet};
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::AllocationId;
use crate::engine::{Effort, Engine};
use crate::model::{GangId, HashSet, PodId, Time};

/// With victims on more nodes than this, no trial is made for each whether it could be spared.
const MAX_NODES_TO_RETRY: usize = 64;

impl Engine {
    /// `candidates` has a list for each node, and the most expendable come first. If the whole gang has quota, and a
    /// place without some of them, that room is nominated to it, and they must be evicted.
    pub fn clear_room(&mut self, gang: GangId, candidates: &[Vec<PodId>]) -> Option<Vec<PodId>> {
        let preemptor =
            self.attempt_context(gang).filter(|preemptor| !preemptor.is_nominated && !preemptor.rank.elastic)?;
        let assignments = self.scheduling_queue.class_of(gang)?.assignments.clone();
        let mut effort = Effort::default();
        let stays = |allocation: &AllocationId| self.allocations[*allocation].leaves_by.is_none();
        let allocations = |pods: &Vec<PodId>| {
            pods.iter().filter_map(|&pod| self.allocations.allocation_of(pod)).filter(stays).collect()
        };
        let candidates = self.guarded_last(candidates.iter().map(allocations).collect());
        let proposal = {
            let mut tx = self.begin_for(gang);
            assignments.full.iter().filter(|assignment| !assignment.includes_elastic).find_map(|assignment| {
                tx.shortage(&preemptor, &assignment.total).is_none().then_some(())?;
                let mut leaving = tx.room_that_is_coming(assignment);
                let victims = tx.begin().remove(&leaving).fewest_of(&candidates, assignment)?;
                leaving.extend(victims);
                tx.solve_without(&preemptor, VictimSet { units: Vec::new(), leaving }, assignment, &mut effort)
            })
        }?;
        let needed = proposal
            .victim_set
            .iter()
            .flat_map(|victim_set| &victim_set.leaving)
            .map(|&allocation| &self.allocations[allocation]);
        let victims: Vec<PodId> = needed
            .filter(|allocation| allocation.leaves_by.is_none())
            .filter_map(|allocation| allocation.pod)
            .collect();
        for &pod in victims.iter() {
            self.set_leaving(pod, Time(i64::MAX), false);
        }
        self.commit_proposal(gang, proposal, false).map(|_| victims)
    }

    /// Moves the pods for which a disruption budget has nothing left into lists of their own, at the end.
    fn guarded_last(&self, candidates: Vec<Vec<AllocationId>>) -> Vec<Vec<AllocationId>> {
        let mut budgets = Budgets::of_allocations(self, candidates.iter().flatten());
        let mut may_go = |&allocation: &AllocationId| {
            budgets.spend(allocation, 1);
            let is_kept = budgets.are_kept();
            budgets.spend(allocation, if is_kept { 0 } else { -1 });
            is_kept
        };
        let (free, guarded): (Vec<Vec<_>>, Vec<Vec<_>>) =
            candidates.into_iter().map(|allocations| allocations.into_iter().partition(&mut may_go)).unzip();
        free.into_iter().chain(guarded).filter(|allocations| !allocations.is_empty()).collect()
    }

    fn fewest_of(
        &mut self,
        candidates: &[Vec<AllocationId>],
        assignment: &FlavorAssignment,
    ) -> Option<Vec<AllocationId>> {
        if !self.fits_without(&candidates.concat(), assignment) {
            return None;
        }
        let counts: Vec<usize> = (0..candidates.len()).collect();
        let enough = counts.partition_point(|&count| !self.fits_without(&candidates[..count].concat(), assignment));
        let mut victims = self.in_the_way(candidates[..enough].concat(), assignment);
        let mut nodes: Vec<_> = victims.iter().rev().map(|&allocation| self.allocations[allocation].node).collect();
        nodes.dedup();
        for &node in nodes.iter().filter(|_| nodes.len() <= MAX_NODES_TO_RETRY) {
            let rest: Vec<_> =
                victims.iter().copied().filter(|&allocation| self.allocations[allocation].node != node).collect();
            if self.fits_without(&rest, assignment) {
                victims = rest;
            }
        }
        Some(victims)
    }

    /// Places the gang without all of them, and gives back those that fit beside it.
    fn in_the_way(&mut self, allocations: Vec<AllocationId>, assignment: &FlavorAssignment) -> Vec<AllocationId> {
        let Ok(proposal) = self.begin().remove(&allocations).solve(assignment, &mut Effort::default()) else {
            return allocations;
        };
        let nodes: HashSet<_> = proposal.node_assignments.iter().map(|node_assignment| node_assignment.node).collect();
        let near: Vec<_> = allocations
            .iter()
            .copied()
            .filter(|&allocation| nodes.contains(&self.allocations[allocation].node))
            .collect();
        let mut tx = self.begin();
        tx.remove(&near);
        let mut needed = Vec::new();
        for &id in near.iter().rev() {
            let allocation = &tx.allocations[id];
            if tx.cluster[allocation.node].free.fits(&allocation.load.request) {
                tx.restore(&[id])
            } else {
                needed.push(id)
            }
        }
        drop(tx);
        self.revoke(proposal);
        needed.reverse();
        // A pod may be in the way by its port or its labels, and not by its size.
        [needed, near].into_iter().find(|fewer| self.fits_without(fewer, assignment)).unwrap_or(allocations)
    }

    fn fits_without(&mut self, allocations: &[AllocationId], assignment: &FlavorAssignment) -> bool {
        let mut tx = self.begin();
        tx.remove(allocations);
        tx.solve(assignment, &mut Effort::default()).map(|proposal| tx.revoke(proposal)).is_ok()
    }
}
