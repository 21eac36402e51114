//! The state of every queue, for its status and for `tutti queues`.

pub mod census;
pub mod outlook;
pub mod reasons;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Scheduler;
use crate::api::{Kind, ObjectKey, Queueing};
use crate::cache::{Gang, GangKey, Health, Stage};
use crate::engine::QueueUsage;
use crate::model::{Amount, GangId, Name, QueueKey, QueueKind, QuotaLine, Time};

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
        let report = |QueueUsage { key, parent, lines, weighted_share }| {
            let health = self.cache.health(&key);
            let gangs = GangCounts::default();
            (key.clone(), QueueReport { key, parent, health, lines, weighted_share, gangs })
        };
        let mut queues: BTreeMap<QueueKey, QueueReport> = self.engine.usage().into_iter().map(report).collect();
        let mut locals = BTreeMap::new();
        for (meta, object) in self.cache.all_queueing(Kind::LocalQueue) {
            let Queueing::LocalQueue(local_queue) = object else { continue };
            let lines =
                queues.get(&QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone())).map(|queue| &queue.lines);
            let report = LocalQueueReport {
                key: meta.key.clone(),
                cluster_queue: local_queue.cluster_queue.clone(),
                health: self.cache.local_health(&meta.key, local_queue),
                used: lines.into_iter().flatten().map(|line| (line.flavor.clone(), line.resource.clone(), 0)).collect(),
                gangs: GangCounts::default(),
            };
            locals.insert(&meta.key, report);
        }
        for (id, gang) in self.cache.gangs() {
            let counts = self.counts(id, gang);
            let charged_queue = self.cache.charged_queue(gang);
            if let Some(queue) = charged_queue.as_ref().and_then(|key| queues.get_mut(key)) {
                queue.gangs.add(counts);
            }
            let resolved =
                self.cache.resolved_queue(gang).ok().filter(|resolved| Some(&resolved.queue) == charged_queue.as_ref());
            let Some(local) = resolved.and_then(|resolved| locals.get_mut(&resolved.local?)) else { continue };
            local.gangs.add(counts);
            for (flavor, resource, amount) in self.engine.charges(id) {
                let lines = local.used.iter_mut().filter(|line| (&line.0, &line.1) == (&flavor, &resource));
                for line in lines {
                    line.2 += amount;
                }
            }
        }
        QueueReports { queues: queues.into_values().collect(), local_queues: locals.into_values().collect() }
    }

    /// One in the count that the gang belongs to, if any.
    pub(super) fn counts(&self, id: GangId, gang: &Gang) -> GangCounts {
        let has_holds = self.engine.holds(id) > 0 && !self.engine.awaits_victims(id);
        let is_podless_group =
            gang.members.is_empty() && gang.group.as_deref().is_some_and(|(_, group)| group.has_yet_to_start());
        let mut counts = GangCounts::default();
        if gang.tally[Stage::Binding] > 0 && !self.cache.readiness(gang).has_min_members {
            counts.starting = 1
        } else if gang.tally[Stage::Bound] > 0 {
            counts.running = 1
        } else if gang.tally[Stage::Binding] > 0 || has_holds {
            counts.starting = 1
        } else if gang.unbound() > 0 || is_podless_group || self.cache.is_planned(gang) {
            counts.pending = 1
        }
        counts
    }

    /// The pending gangs, in the order of their ranks.
    pub fn waiting_gangs(&self) -> Vec<WaitingGang> {
        let describe = |(_, gang): (_, &Gang)| {
            let queue = self.cache.charged_queue(gang);
            let is_planned = self.cache.is_planned(gang);
            WaitingGang {
                key: gang.key.clone(),
                priority: self.cache.priority(gang),
                queue,
                created: self.cache.queued_at(gang),
                pods: if is_planned { self.cache.pods_due(gang) } else { self.cache.readiness(gang).size },
            }
        };
        let mut pending: Vec<_> = self.cache.gangs().filter(|(id, gang)| self.counts(*id, gang).pending > 0).collect();
        pending.sort_by_key(|(_, gang)| gang.arrival);
        let mut waiting: Vec<WaitingGang> = pending.into_iter().map(describe).collect();
        waiting.sort_by_key(|gang| (Reverse(gang.priority), gang.created));
        waiting
    }
}
