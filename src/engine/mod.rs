//! Decides which gang starts next, and where. It does no I/O, and the same calls give the same answers.
//!
//! A [`GangRequest`](crate::model::GangRequest) waits in the scheduling queue. When its turn comes, `cycle` takes
//! one flavor assignment after another. It checks the quota, asks `placement` for nodes, and asks `preemption` for
//! victims if either fails. All of that is committed together. Otherwise it is undone, and the gang waits for a requeue
//! condition.
//!
//! `docs/architecture.md` lists the folders, and says which may import which.

mod autoscaling;
mod cycle;
mod explain;
mod hero;
mod placement;
mod preemption;
mod queue;
mod reservation;
mod state;
mod stats;
mod whatif;

pub use autoscaling::{could_grow_for, flavor_choices, is_bounded_by_quota};
pub use explain::{ReasonDetail, overpromises, why_waiting, would_borrow, would_never_fit};
pub use hero::{
    DonorShare, HeroPlan, HeroRequest, HeroVictim, Purpose, close_hero_reservation, hero_pod_counts, heroes_end,
    hold_for_hero, is_taint_evicted, keep_fewer, knows_pattern, name_hero, node_holds, note_taken,
    open_hero_reservation, pause_between_plans, plan_for_hero, plan_upkeep, pods_on_failed_nodes,
    recover_hero_reservation, recover_pattern, release_hero_pod, settle_reclaim, start_hero, stranded_by,
    take_hero_changed, waiting_heroes,
};
pub use preemption::PreemptionReason;
pub use queue::EquivalenceClassId;
pub use state::{HeroPodCounts, PlacedPod};
pub use stats::{
    HeldFor, QueueUsage, Stock, accelerator_stocks, cannot_afford, charges_of, first_in_class, gathered_nodes,
    held_nodes, holds_revision, is_offered, queue_usage, reserved_nodes, shared_class,
};
pub use whatif::{
    Forecast, HeroHold, Obstruction, ahead_of, better_terms, bulk_of, excess_over_quota, first_in_the_way,
    forecast_all, forecast_one, grants_for, has_pending_gangs, move_among_equals, nodes_revision, obstructions_of,
    place_of, smaller_requests, starving_gangs_before, waiting_in, without_pods,
};

use std::collections::BTreeMap;
use std::time::Duration;

use self::autoscaling::ScaleUps;
use self::placement::STEP_BUDGET;
use self::queue::SchedulingQueue;
use self::state::{Quotas, State};
use crate::model::{
    Accelerators, AdmissionTerms, GangId, GangRequest, Name, PodId, QueueOrder, QueueTree, ScaleUpTerms, Source,
    Strategy, Time,
};

use self::cycle::{BackfillScan, DeferredPreemption, ReturningVictims};
use self::reservation::Starvation;

#[derive(Debug)]
pub enum Decision {
    Place(Placement),
    Preempt(Preemption),
    /// So many of the gang's pods could start by preempting, but they are a guess. It has left the line, to come back
    /// with real ones.
    Confirm(GangId, u32),
}

/// Members that have just been given an allocation. For a request that is only planned, the allocations are held.
#[derive(Debug)]
pub struct Placement {
    pub gang: GangId,
    pub pods: Vec<(PodId, Name)>,
    /// The claims that must be bound before any of the pods is.
    pub claims: Vec<(Name, Source)>,
    /// Whether the room is being saved up for another gang.
    pub backfilled: bool,
    /// Of all its pods, sorted.
    pub flavors: Vec<Name>,
}

/// Room and quota are held for the gang, which stays in line, and is placed when the victims have gone.
#[derive(Debug)]
pub struct Preemption {
    pub gang: GangId,
    /// Where its members will go.
    pub pods: Vec<(PodId, Name)>,
    /// Empty if pods that are shutting down anyway make the room.
    pub victims: Vec<Victim>,
}

#[derive(Debug)]
pub struct Victim {
    pub gang: GangId,
    /// To be evicted. A gang that only had room held for it has none.
    pub pods: Vec<PodId>,
    /// If it isn't set, the pods are above the gang's minimum.
    pub entire_gang: bool,
    pub reason: PreemptionReason,
}

/// How much deciding may be done before the caller wants control back.
pub struct Effort(u64);

impl Default for Effort {
    fn default() -> Self {
        Effort(STEP_BUDGET)
    }
}

impl Effort {
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    fn spend(&mut self, steps: u64) {
        self.0 = self.0.saturating_sub(steps);
    }
}

#[derive(Clone)]
pub struct Engine {
    pub state: State,
    pub pending: SchedulingQueue,
    pub scale_ups: ScaleUps,
    starvation: Starvation,
    backfill_scan: BackfillScan,
    /// By preemptor.
    warnings: BTreeMap<GangId, DeferredPreemption>,
    returning: ReturningVictims,
}

impl Engine {
    /// `order` is for queues that state none. A gang waits for `hold_after` before room is gathered for it.
    pub fn new(
        strategy: Strategy,
        order: QueueOrder,
        hold_after: Option<Duration>,
        accelerators: Accelerators,
    ) -> Self {
        let pending = SchedulingQueue::new(order, hold_after);
        Engine {
            state: State::new(strategy, accelerators),
            pending,
            scale_ups: ScaleUps::default(),
            starvation: Starvation::default(),
            backfill_scan: BackfillScan::default(),
            warnings: BTreeMap::new(),
            returning: ReturningVictims::default(),
        }
    }

    pub fn table_sizes(&self) -> [(&'static str, usize); 8] {
        [
            ("gangs that ask for nodes", self.scale_ups.table_size()),
            ("allocations", self.state.allocations.len()),
            ("leaving allocations", self.state.leaving.len()),
            ("admitted gangs", self.state.admitted.all.len()),
            ("reservations", self.state.reservations.gangs().count()),
            ("equivalence classes", self.pending.classes.len()),
            ("waiting accounts", self.pending.waiting_accounts()),
            ("pod sets", self.pending.pod_sets.all.len()),
        ]
    }

    /// When to decide again though nothing has happened, such as when a preemptor stops waiting for a pod.
    pub fn next_deadline(&self) -> Option<Time> {
        let overstay = self.state.leaving.first().map(|(by, _)| *by).filter(|by| {
            by.0 < i64::MAX && !(self.state.reservations.nominated.is_empty() && self.state.heroes.is_empty())
        });
        let starvation = self.starvation.next_starvation(&self.state, &self.pending);
        let scale_up = self.scale_ups.next_choice();
        [overstay, starvation, scale_up, self.next_backfill(), self.pending.conditions.next_time(self.state.now)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Replaces all queues. Allocations and holds stay, but the line is emptied: waiting gangs must be submitted again.
    pub fn set_queues(&mut self, tree: QueueTree) {
        self.state.drop_gathered_quota();
        for reservation in self.state.heroes.values_mut() {
            reservation.waiting.clear();
        }
        self.pending = SchedulingQueue::new(self.pending.order, self.pending.age_index.hold_after);
        let old = std::mem::replace(&mut self.state.quotas, Quotas::new(tree, &mut self.state.catalog));
        self.state.quotas.keep_turnover(&old);
        self.state.charge_all_admitted_gangs();
        self.starvation.follow_queues(&mut self.state, &mut self.pending);
        self.scale_ups.follow_queues();
        self.state.reshaped();
    }

    /// Puts the gang in line, in place of what it asked for before. It must have the members that it says are missing,
    /// and its queue must exist.
    pub fn submit(&mut self, gang: GangId, request: GangRequest) {
        self.returning.stop_expecting(&mut self.state, gang);
        self.pending.enqueue(&mut self.state, gang, request);

        self.state.revision += 1;
    }

    pub fn withdraw(&mut self, gang: GangId) {
        self.state.revision += u64::from(self.pending.dequeue(&mut self.state, gang).is_some());
        self.pending.drop_nomination(&mut self.state, gang);
        self.drop_warning(gang);
        self.starvation.end_starving(&mut self.state, &mut self.pending, gang);
        self.scale_ups.interrupt(&mut self.state, gang);
    }

    pub fn set_scale_up_terms(&mut self, gang: GangId, terms: ScaleUpTerms) {
        // It may have been waiting for nothing but the word that its nodes are all there.
        if self.scale_ups.set_terms(gang, terms) && self.state.reservations.has_scale_up(gang) {
            self.pending.requeue(&mut self.state, gang);
            self.state.revision += 1;
        }
    }

    pub fn set_admission_terms(&mut self, gang: GangId, terms: AdmissionTerms) {
        if self.state.set_terms(gang, terms) {
            self.pending.drop_nomination(&mut self.state, gang);
        }
    }

    /// Nothing is left of the gang.
    pub fn forget(&mut self, gang: GangId) {
        self.withdraw(gang);
        self.returning.stop_expecting(&mut self.state, gang);
        self.starvation.forget(gang);
        self.scale_ups.forget(gang);
        self.state.remove_gang(gang);
    }
}
