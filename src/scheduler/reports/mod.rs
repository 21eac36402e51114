//! Answers that change no decision: why a gang waits, its outlook, and the state of every queue.

mod census;
mod outlook;
mod queue_scan;
mod reasons;
mod tree;

pub use census::{
    GangReading, Loss, LossCause, Partial, count_loss, existing_queue, read_gang, read_queues, waiting_since,
};
pub use outlook::{
    all_remedies, break_tie, choose_scale_ups, forecast_starts, obstructions_to, outlook_of, quick_remedies, start_of,
};
pub use queue_scan::QueueScan;
pub use reasons::first_reason;
pub use tree::{Branch, queue_tree};

use std::cmp::Reverse;

use super::Scheduler;
use super::autoscaling::unschedulable_pods;
use super::context::Context;
use crate::api::ObjectKey;
use crate::cache::{
    Gang, GangKey, Health, Stage, charged_queue, gang_priority, is_planned, pods_due, queued_at, readiness_of,
};
use crate::engine::ReasonDetail;
use crate::messages::Reason;
use crate::model::{Amount, Code, GangId, HashSet, Name, PodId, QueueKey, QuotaLine, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueReports {
    /// In the order of their keys. It has those without an object too: built-in ones, named cohorts, and `root`.
    pub queues: Vec<QueueReport>,
    pub local_queues: Vec<LocalQueueReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueReport {
    pub key: QueueKey,
    pub parent: Option<QueueKey>,
    pub health: Health,
    pub lines: Vec<QuotaLine>,
    /// Kueue's `weightedShare`, if fair sharing is on.
    pub weighted_share: Option<i64>,
    /// Its own, without its descendants'.
    pub gangs: GangCounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalQueueReport {
    pub key: ObjectKey,
    pub cluster_queue: Name,
    pub health: Health,
    /// By flavor and resource, for every line of its ClusterQueue.
    pub used: Vec<(Name, Name, Amount)>,
    /// In thousandths by resource, if LocalQueues take turns by that.
    pub consumed: Option<Vec<(Name, Amount)>>,
    pub gangs: GangCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GangCounts {
    /// Their minimum has no room yet.
    pub pending: u32,
    /// Room is held for them, and their pods are not all bound.
    pub starting: u32,
    pub running: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingGang {
    pub key: GangKey,
    /// `None` if the queue that it names doesn't exist.
    pub queue: Option<QueueKey>,
    pub priority: i32,
    pub created: Time,
    /// Its minimum.
    pub pods: u32,
}

impl GangCounts {
    pub fn add(&mut self, other: GangCounts) {
        self.pending += other.pending;
        self.starting += other.starting;
        self.running += other.running;
    }
}

impl Scheduler {
    /// It costs a pass over all gangs.
    pub fn queue_reports(&mut self) -> QueueReports {
        let mut scan = QueueScan::begin(self);
        scan.advance(self, usize::MAX);
        scan.finish(self)
    }

    /// The pending gangs, in the order of their ranks.
    pub fn waiting_gangs(&self) -> Vec<WaitingGang> {
        let describe = |(_, gang): (_, &Gang)| {
            let queue = charged_queue(&self.cx.cache, gang);
            let is_planned = is_planned(&self.cx.cache, gang);
            WaitingGang {
                key: gang.key.clone(),
                priority: gang_priority(&self.cx.cache, gang),
                queue,
                created: queued_at(&self.cx.cache, gang),
                pods: if is_planned { pods_due(&self.cx.cache, gang) } else { readiness_of(&self.cx.cache, gang).size },
            }
        };
        let mut pending: Vec<_> =
            self.cx.cache.gangs().filter(|(id, gang)| counts_of(&self.cx, *id, gang).pending > 0).collect();
        pending.sort_by_key(|(_, gang)| gang.arrival);
        let mut waiting: Vec<WaitingGang> = pending.into_iter().map(describe).collect();
        waiting.sort_by_key(|gang| (Reverse(gang.priority), gang.created));
        waiting
    }

    /// Whether the gang has been admitted, and room is held for the pods that it is making.
    pub fn expects_pods(&self, id: GangId) -> bool {
        self.cx.lifecycles.get(id).is_some_and(|lifecycle| lifecycle.hold.is_on())
    }

    /// The nodes that are being cleared for the gang's pods.
    pub fn nominations(&self, id: GangId) -> &[(PodId, Name)] {
        self.cx
            .lifecycles
            .get(id)
            .filter(|_| self.cx.engine.state.awaits_victims(id))
            .map_or(&[], |lifecycle| &lifecycle.nominations)
    }

    /// Those of the gang's pods for which an autoscaler is to add nodes. With `None`, their reason decides.
    pub fn unschedulable_pods(&self, id: GangId) -> Option<HashSet<PodId>> {
        unschedulable_pods(&self.cx, id)
    }

    /// Why the gang, or some of its members, wait.
    pub fn reason_of(&mut self, id: GangId) -> Option<Reason> {
        first_reason(&mut self.cx, &self.admissions.resource_quotas, &self.heroes, id, ReasonDetail::Full)
    }

    /// Its code, at a cost that doesn't grow with the cluster.
    pub fn code_of(&mut self, id: GangId) -> Option<Code> {
        Some(
            first_reason(&mut self.cx, &self.admissions.resource_quotas, &self.heroes, id, ReasonDetail::CodeOnly)?
                .code,
        )
    }
}

/// One in the count that the gang belongs to, if any.
pub fn counts_of(cx: &Context, id: GangId, gang: &Gang) -> GangCounts {
    let has_holds = cx.engine.state.holds(id) > 0 && !cx.engine.state.awaits_victims(id);
    let is_podless_group =
        gang.members.is_empty() && gang.group.as_deref().is_some_and(|(_, group)| group.has_yet_to_start());
    let mut counts = GangCounts::default();
    if gang.tally[Stage::Binding] > 0 && !readiness_of(&cx.cache, gang).has_min_members {
        counts.starting = 1
    } else if gang.bound() > 0 {
        counts.running = 1
    } else if gang.tally[Stage::Binding] > 0 || has_holds {
        counts.starting = 1
    } else if gang.unbound() > 0 || is_podless_group || is_planned(&cx.cache, gang) {
        counts.pending = 1
    }
    counts
}
