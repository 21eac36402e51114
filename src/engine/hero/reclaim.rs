//! Gives a queue back what a hero has taken beyond that queue's part.
//!
//! A hero takes room where it is idle or close together, but cuts quota in proportion. So one donor can be left above
//! its cut quota, and another below. The second reclaims the difference as it would from a borrower, but its
//! victims are within the quota that they were promised, and so get the policy's notice.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::donors::Donors;
use super::{HeroRequest, HeroVictim, Purpose};
use crate::engine::cycle::evaluate::Proposal;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::attempt::DonorReclaim;
use crate::engine::state::quota::{QueueId, Sum, UsageScope};
use crate::engine::{Decision, Effort, Engine, Victim};
use crate::model::{GangId, Victims};

/// So many gangs are tried in one plan. The others' turn comes when these have started.
const MAX_TRIES: usize = 32;

impl Engine {
    /// The victims of all reclaims that can be met together. It changes nothing.
    pub(super) fn plan_reclaims(&mut self, request: &HeroRequest<'_>, donors: &Donors) -> Vec<HeroVictim> {
        let mut tx = self.begin();
        let mut proposals: Vec<(GangId, Proposal)> = Vec::new();
        let mut victims = Vec::<HeroVictim>::new();
        let mut tries = 0;
        let donor_queues: Vec<QueueId> = donors.list.iter().map(|donor| donor.queue).collect();
        let queues = donor_queues.iter().chain(&donors.bystanders);
        let classes: Vec<_> = queues.flat_map(|&queue| tx.scheduling_queue.classes_of(queue)).collect();
        for class in classes {
            let gangs: Vec<GangId> =
                tx.scheduling_queue.classes[class].tickets().take(MAX_TRIES).map(|(_, gang)| gang).collect();
            for gang in gangs {
                let is_next = tx
                    .scheduling_queue
                    .blocker_of(gang)
                    .is_none_or(|head| proposals.iter().any(|(gang, _)| *gang == head));
                let is_donor = donor_queues.contains(&tx.scheduling_queue.classes[class].key.queue);
                if !is_next || tries >= MAX_TRIES || !tx.may_reclaim(gang, is_donor) {
                    break;
                }
                tries += 1;
                let is_open = |gang: &GangId| victims.iter().all(|victim| victim.gang != *gang);
                let over = donor_queues.iter().filter(|&&queue| tx.quotas.is_above_cut(queue));
                let all: BTreeSet<GangId> = over
                    .flat_map(|&queue| tx.admitted_gangs.preemptible(queue))
                    .map(|(_, gang)| gang)
                    .filter(is_open)
                    .collect();
                let chosen = all.intersection(request.chosen).copied().collect();
                let Some(proposal) = [chosen, all].into_iter().find_map(|among| tx.try_reclaim(gang, is_donor, among))
                else {
                    break;
                };
                let queue = tx.scheduling_queue.classes[class].key.queue;
                let victim_set = proposal.victim_set.as_ref();
                let allocations = victim_set.map(|victim_set| victim_set.allocations()).unwrap_or_default();
                let purpose = Purpose::Reclaim { gang, is_donor };
                victims.extend(tx.hero_victims(
                    victim_set.into_iter().flat_map(|victim_set| &victim_set.units),
                    request.at,
                    purpose,
                ));
                tx.remove(&allocations).charge(queue, &proposal.assignment.total, UsageScope::Both);
                proposals.push((gang, proposal));
            }
        }
        for (_, proposal) in proposals {
            tx.revoke(proposal);
        }
        victims
    }

    /// Proves the reclaim again with these gangs alone, and nominates their room. It gives those that must go.
    pub fn settle_reclaim(&mut self, gang: GangId, is_donor: bool, victims: BTreeSet<GangId>) -> Vec<Victim> {
        let proposal = self.try_reclaim(gang, is_donor, victims);
        match proposal.and_then(|proposal| self.commit_proposal(gang, proposal, false)) {
            Some(Decision::Preempt(preemption)) => preemption.victims,
            _ => Vec::new(),
        }
    }

    fn may_reclaim(&self, gang: GangId, is_donor: bool) -> bool {
        let Some(class) =
            self.scheduling_queue.class_of(gang).filter(|class| class.key.is_initial_admission && class.key.preempts)
        else {
            return false;
        };
        let has_right = |total: &Sum| self.right_to_reclaim(class.key.queue, total, is_donor).is_some();
        class.key.hero_role.hero().is_none()
            && self.holds(gang) == 0
            && class.assignments.full.iter().any(|assignment| has_right(&assignment.total))
    }

    /// Whether the sum is promised to the queue whatever happens, or `None` if it may not reclaim at all.
    fn right_to_reclaim(&self, queue: QueueId, total: &Sum, is_donor: bool) -> Option<bool> {
        let is_promised = !is_donor || self.quotas.is_within_floor(queue, total);
        let reclaims = self.quotas[queue].spec.preemption.reclaim != Victims::Never;
        (self.quotas.is_entitled(queue, total) && (is_promised || reclaims)).then_some(is_promised)
    }

    fn try_reclaim(&mut self, gang: GangId, is_donor: bool, among: BTreeSet<GangId>) -> Option<Proposal> {
        let attempt = self.attempt_context(gang).filter(|_| !among.is_empty())?;
        let assignments = self.scheduling_queue.class_of(gang)?.assignments.clone();
        let among = Arc::new(among);
        let effort = &mut Effort::default();
        let mut tx = self.begin();
        tx.open(&tx.bypassable_reservations(gang));
        assignments.full.iter().filter(|assignment| !assignment.includes_elastic).find_map(|assignment| {
            let is_promised = tx.right_to_reclaim(attempt.key.queue, &assignment.total, is_donor)?;
            let reclaim = Some(DonorReclaim { among: among.clone(), is_promised });
            let attempt = AttemptContext { reclaim, evicts_backfilled: false, ..attempt.clone() };
            let victim_set = tx.find_victims(&attempt, assignment, effort).ok()?;
            tx.solve_without(&attempt, victim_set, assignment, effort)
        })
    }
}
