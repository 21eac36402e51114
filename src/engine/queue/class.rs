//! Waiting gangs that would all get the same answer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::flavors::AssignedFlavors;
use super::line::Line;
use super::reclaim_backoff::ReclaimBackoff;
use super::{
    AgeKey, FlavorAssignments, OrderKey, PodSetsId, QueueRank, QueueSignal, RequeueCondition, RequeueSignal, with_usage,
};
use crate::engine::state::QueueId;
use crate::messages::Reason;
use crate::model::{GangId, HeroRole, Time, Urgency};

/// All that the answer to a gang depends on, but for its rank.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct EquivalenceKey {
    pub queue: QueueId,
    pub sets_id: PodSetsId,
    pub urgency: Urgency,
    pub preempts: bool,
    pub borrows: bool,
    pub least: Option<u32>,
    pub assigned_flavors: AssignedFlavors,
    pub hero_role: HeroRole,
    /// Whether it waits for its minimum like any new gang. Only such a gang can starve, or be backfilled.
    pub is_initial_admission: bool,
    pub is_preemptible: bool,
}

#[derive(Clone)]
pub struct EquivalenceClass {
    pub key: EquivalenceKey,
    pub assignments: Arc<FlavorAssignments>,
    pub root: QueueId,
    pub(super) line: Line,
    /// Of the gangs that declare one.
    pub(super) runtimes: BTreeSet<(Duration, GangId)>,
    pub queue_rank: QueueRank,
    /// Why its gangs wait beside reservations, as of that revision.
    pub explained: Option<(u64, Option<Reason>)>,
    /// Why its first gang doesn't preempt yet, though it could, and that gang's priority.
    pub postponed: Option<(Postponement, i32)>,
    /// While its first gang waits for room in place of preempting, it goes before those that don't, or the room would
    /// never reach it.
    pub patient_until: Option<Time>,
    /// Since when its first gang has had victims, without a break.
    pub may_preempt_since: Option<Time>,
    pub reclaim_backoff: ReclaimBackoff,
    /// Any of them lets it through. It has none while it is behind another gang.
    pub(super) conditions: SmallVec<[RequeueCondition; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Postponement {
    /// Room was likely to come by itself at that time. Each gang that was there waits from when it could first preempt.
    Patience(Time),
    /// Its victims have had their minimum runtime by then.
    MinRuntime(Time),
    /// The room of an eviction is still being handed out.
    Settling(Time),
}

impl EquivalenceClass {
    /// In the order of their turns.
    pub fn tickets(&self) -> impl Iterator<Item = AgeKey> {
        self.line.iter()
    }

    pub fn size(&self) -> usize {
        self.line.len()
    }

    pub fn first(&self) -> Option<GangId> {
        self.line.first().map(|(_, gang)| gang)
    }

    /// Of its gangs with the lowest priority.
    pub fn youngest(&self) -> Option<GangId> {
        self.line.youngest().map(|(_, gang)| gang)
    }

    /// The tickets, without usage, that may get a hold. Newcomers who go first by usage mustn't hide the oldest's wait.
    pub(super) fn contenders(&self) -> [Option<AgeKey>; 2] {
        let (first, oldest) = (self.line.first().map(|first| with_usage(first, 0)), self.line.oldest());
        if self.key.is_initial_admission { [first, oldest.filter(|_| oldest != first)] } else { [None; 2] }
    }

    /// The gang that declares the shortest runtime.
    pub fn shortest(&self) -> Option<GangId> {
        self.runtimes.first().map(|(_, gang)| *gang)
    }

    /// Whether it would not hear of what comes free where that is gathered for another gang.
    pub(super) fn is_deaf_to_holds(&self) -> bool {
        use RequeueSignal::{HeldRoom, PlacesWithHeld, Queue};
        let waits_for = |is_such: fn(RequeueSignal) -> bool| self.conditions.iter().any(|(signal, _)| is_such(*signal));
        waits_for(|signal| matches!(signal, Queue(_, QueueSignal::Headroom(_))))
            || waits_for(RequeueSignal::is_about_room)
                && !waits_for(|signal| matches!(signal, HeldRoom | PlacesWithHeld(_)))
    }

    pub(super) fn order_key(&self) -> Option<OrderKey> {
        Some(OrderKey {
            urgency: self.key.urgency,
            patient_until: self.patient_until.unwrap_or(Time(i64::MAX)),
            queue_rank: self.queue_rank.clone(),
            ticket: self.line.oldest()?,
        })
    }
}
