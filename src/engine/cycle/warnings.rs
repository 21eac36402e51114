//! A preemptor while its victims have their notice. Its room is held, and its place is proven again before they go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Proposal;
use super::among_holds::HoldsAroundGang;
use super::delays::{TurnOutcome, units_of};
use crate::engine::queue::{Attempt, QueueSignal, RequeueSignal, VictimFilter, at_time};
use crate::engine::state::{AllocationId, Owner, Reservation, State};
use crate::engine::{Effort, Engine};
use crate::model::{GangId, PodId, Time};

/// A victim that is starting a pod is no candidate for a moment. That must not begin its notice anew.
const UNPROVEN_FOR: Duration = Duration::from_secs(10);

/// The victims that a preemptor has chosen, and that run on until their notice is over.
#[derive(Clone, Default)]
pub struct DeferredPreemption {
    /// Each goes whole, or else with these pods.
    victims: Arc<BTreeMap<GangId, Option<BTreeSet<PodId>>>>,
    /// When their notices end, once all are written.
    ends: Option<Time>,
    is_over: bool,
    /// The gangs that were let into its room, to end by then.
    pub(super) guests: BTreeSet<GangId>,
    /// Since when these victims have not made it room.
    unproven_since: Option<Time>,
}

impl DeferredPreemption {
    /// Those that are owed a notice, each with its pods, and whether it goes whole.
    pub fn notified<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (GangId, Vec<PodId>, bool)> {
        let owed = self.victims.iter().filter(|(gang, _)| is_owed_notice(state, **gang));
        owed.map(|(&gang, listed)| {
            let pods =
                state.allocations_of(gang).filter(|pod| pod.is_working() && !pod.is_foreign).filter_map(|pod| pod.pod);
            (
                gang,
                pods.filter(|pod| listed.as_ref().is_none_or(|listed| listed.contains(pod))).collect(),
                listed.is_none(),
            )
        })
    }

    pub(super) fn allocations(&self, state: &State) -> Vec<AllocationId> {
        let of_victim = |(&gang, listed): (&GangId, &Option<BTreeSet<PodId>>)| match listed {
            Some(pods) => pods.iter().filter_map(|&pod| state.allocations.allocation_of(pod)).collect::<Vec<_>>(),
            None => state.allocation_ids(gang).copied().collect(),
        };
        self.victims.iter().flat_map(of_victim).collect()
    }
}

/// A preemptible gang took held room knowing that it may have to go at once.
fn is_owed_notice(state: &State, gang: GangId) -> bool {
    let gets_one = !state.delays.notice.is_zero() && !state.reservations.backfilled.contains(&gang);
    (gets_one || state.admitted.get(gang).is_some_and(|admitted| admitted.was_hero)) && state.has_staying_pods(gang)
}

pub(super) fn needs_notice(state: &State, proposal: &Proposal) -> bool {
    units_of(proposal).iter().any(|unit| is_owed_notice(state, unit.gang))
}

fn victims_of(state: &State, proposal: &Proposal) -> BTreeMap<GangId, Option<BTreeSet<PodId>>> {
    let mut victims = BTreeMap::new();
    for unit in units_of(proposal) {
        match victims.entry(unit.gang).or_insert(Some(BTreeSet::new())) {
            listed if unit.class.entire_gang => *listed = None,
            Some(pods) => {
                pods.extend(state.allocations.each(&unit.allocations).filter_map(|allocation| allocation.pod))
            }
            None => {}
        }
    }
    victims
}

impl Engine {
    /// By preemptor.
    pub fn warnings(&self) -> impl Iterator<Item = (GangId, &DeferredPreemption)> {
        self.warnings.iter().map(|(gang, warning)| (*gang, warning))
    }

    pub fn warning_of(&self, preemptor: GangId) -> Option<&DeferredPreemption> {
        self.warnings.get(&preemptor)
    }

    /// Says when the notices to all the gang's victims end, and gives whether they have just done so.
    pub fn set_notice_end(&mut self, gang: GangId, ends: Option<Time>) -> bool {
        let Some(warning) = self.warnings.get_mut(&gang) else { return false };
        let is_over = ends.is_some_and(|ends| ends <= self.state.now);
        let has_ended = !std::mem::replace(&mut warning.is_over, is_over) && is_over;
        let owner = Owner::Preemptor(gang);
        if std::mem::replace(&mut warning.ends, ends) != ends
            && let Some(reservation) = self.state.reservations.get(&owner).cloned()
        {
            self.state.reserve(owner, Reservation { until: ends, ..reservation });
        }
        if has_ended {
            self.pending.requeue(&mut self.state, gang);
        }
        has_ended
    }

    /// Says whether there was one.
    pub(in crate::engine) fn drop_warning(&mut self, gang: GangId) -> bool {
        let had_one = self.warnings.remove(&gang).is_some();
        if had_one {
            self.state.reserve(Owner::Preemptor(gang), Reservation::default());
        }
        had_one
    }

    /// A gang keeps to the victims that it has warned, for as long as they make it room.
    pub(super) fn follow_warning(
        &mut self,
        attempt: &Attempt,
        holds: &HoldsAroundGang,
        effort: &mut Effort,
    ) -> Option<TurnOutcome> {
        let DeferredPreemption { victims, is_over, .. } = self.warnings.get(&attempt.gang)?.clone();
        let attempt = Attempt {
            victim_filter: VictimFilter { among: Some(victims), ..VictimFilter::default() },
            ..attempt.clone()
        };
        // A starving gang may have been given the same nodes since.
        let proposal = self.propose_in_victims_place(&attempt, holds, effort).ok().or_else(|| {
            let wider = holds.passing(|owner| matches!(owner, Owner::Starving(_)));
            self.on_its_own_nodes(&attempt, &wider, effort).filter(|proposal| proposal.victims.is_some())
        });
        let Some(proposal) = proposal else { return self.keep_unproven(&attempt) };
        let needs_notice = needs_notice(&self.state, &proposal);
        let is_due = (is_over || !needs_notice) && !proposal.counts_on_others;
        Some(if is_due { TurnOutcome::Start(proposal) } else { self.warn_again(&attempt, &proposal, is_over) })
    }

    /// The notices run on while what is in the way is about to pass. Nobody is evicted without a new proof.
    fn keep_unproven(&mut self, attempt: &Attempt) -> Option<TurnOutcome> {
        let (warning, now) = (self.warnings.get_mut(&attempt.gang)?, self.state.now);
        warning.guests.retain(|&guest| self.state.has_allocations(guest));
        let mut conditions = Vec::new();
        if warning.guests.is_empty() {
            let until = *warning.unproven_since.get_or_insert(now) + UNPROVEN_FOR;
            conditions.push((until > now).then(|| at_time(until))?);
        }
        let changes = QueueSignal::Changes.of(self.state.quotas[attempt.key.queue].root);
        conditions
            .extend([changes, RequeueSignal::Releases].map(|signal| self.pending.after_rise(&self.state, signal, 1)));
        Some(TurnOutcome::Wait(conditions))
    }

    pub(super) fn warn(&mut self, attempt: &Attempt, proposal: &Proposal) -> TurnOutcome {
        let is_new = !self.warnings.contains_key(&attempt.gang);
        let verdict = self.warn_again(attempt, proposal, false);
        if !is_new {
            return verdict;
        }
        self.starvation.end_starving(&mut self.state, &mut self.pending, attempt.gang);
        if attempt.is_nominated {
            self.state.give_up_holds(attempt.gang);
        }
        TurnOutcome::Requeue
    }

    /// Keeps the proposal's room and quota for the gang, on top of its victims'.
    fn warn_again(&mut self, attempt: &Attempt, proposal: &Proposal, is_over: bool) -> TurnOutcome {
        let victims = Arc::new(victims_of(&self.state, proposal));
        let warning = self.warnings.entry(attempt.gang).or_default();
        (warning.victims, warning.is_over, warning.unproven_since) = (victims, is_over, None);
        let ends = warning.ends;
        let (owner, revision) = (Owner::Preemptor(attempt.gang), self.state.reservations.revision);
        let rooms = proposal.rooms(&self.state);
        let quota = Some((attempt.key.queue, proposal.assignment.total.clone()));
        self.state.reserve(owner.clone(), Reservation { rooms, quota, until: ends, ..Reservation::default() });
        if self.state.reservations.revision != revision {
            self.pending.wake_for_hold(&self.state, &owner, self.state.quotas[attempt.key.queue].root);
        }
        TurnOutcome::Wait(vec![self.pending.after_rise(&self.state, RequeueSignal::Releases, 1)])
    }
}
