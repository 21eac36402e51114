//! The state of every queue. It takes a pass over all gangs, which can be made a few gangs at a time.

use std::collections::BTreeMap;

use super::{GangCounts, LocalQueueReport, QueueReport, QueueReports, counts_of};
use crate::api::{Kind, LocalQueue, ObjectKey, Queueing};
use crate::cache::{charged_queue, health_of, local_health, resolved_queue};
use crate::engine::{QueueUsage, charges_of, queue_usage};
use crate::model::{Amount, CPU, Consumed, GangId, HashMap, Name, QueueKey, QueueKind, QuotaLine};
use crate::scheduler::Scheduler;
use crate::scheduler::usage::consumed_by;

/// Each gang is counted as it is when its turn comes.
pub struct QueueScan {
    left: Vec<GangId>,
    queues: HashMap<QueueKey, GangCounts>,
    locals: HashMap<ObjectKey, LocalUse>,
}

#[derive(Default)]
struct LocalUse {
    gangs: GangCounts,
    /// By flavor and resource.
    used: BTreeMap<(Name, Name), Amount>,
}

impl QueueScan {
    pub fn begin(scheduler: &Scheduler) -> QueueScan {
        let left = scheduler.cx.cache.gangs().map(|(id, _)| id).collect();
        QueueScan { left, queues: HashMap::default(), locals: HashMap::default() }
    }

    /// Counts up to so many gangs, and says whether all are counted.
    pub fn advance(&mut self, Scheduler { cx, .. }: &Scheduler, most: usize) -> bool {
        for id in self.left.drain(self.left.len().saturating_sub(most)..) {
            let Some(gang) = cx.cache.gang(id) else { continue };
            let Some(queue) = charged_queue(&cx.cache, gang) else { continue };
            let counts = counts_of(cx, id, gang);
            let resolved = resolved_queue(&cx.cache, gang).ok().filter(|resolved| resolved.queue == queue);
            self.queues.entry(queue).or_default().add(counts);
            let Some(local) = resolved.and_then(|resolved| resolved.local) else { continue };
            let LocalUse { gangs, used } = self.locals.entry(local).or_default();
            gangs.add(counts);
            for (flavor, resource, amount) in charges_of(&cx.engine.state, id) {
                *used.entry((flavor, resource)).or_default() += amount;
            }
        }
        self.left.is_empty()
    }

    pub fn finish(mut self, scheduler: &mut Scheduler) -> QueueReports {
        let report = |QueueUsage { key, parent, lines, weighted_share }| {
            let health = health_of(&scheduler.cx.cache, &key);
            let gangs = self.queues.remove(&key).unwrap_or_default();
            (key.clone(), QueueReport { key, parent, health, lines, weighted_share, gangs })
        };
        let queues: BTreeMap<QueueKey, QueueReport> =
            queue_usage(&mut scheduler.cx.engine.state).into_iter().map(report).collect();
        let mut local_queues = Vec::new();
        for (meta, object) in scheduler.cx.cache.all_queueing(Kind::LocalQueue) {
            let Queueing::LocalQueue(local_queue) = object else { continue };
            let queue = queues.get(&QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone()));
            let lines = queue.map_or(&[][..], |queue| &queue.lines);
            let LocalUse { gangs, used } = self.locals.remove(&meta.key).unwrap_or_default();
            let with_use = |QuotaLine { flavor, resource, .. }: &QuotaLine| {
                let amount = used.get(&(flavor.clone(), resource.clone())).copied().unwrap_or(0);
                (flavor.clone(), resource.clone(), amount)
            };
            local_queues.push(LocalQueueReport {
                consumed: consumed_in(scheduler, &meta.key, local_queue, lines),
                key: meta.key.clone(),
                cluster_queue: local_queue.cluster_queue.clone(),
                health: local_health(&scheduler.cx.cache, &meta.key, local_queue),
                used: lines.iter().map(with_use).collect(),
                gangs,
            });
        }
        QueueReports { queues: queues.into_values().collect(), local_queues }
    }
}

/// In thousandths by resource.
fn consumed_in(
    scheduler: &Scheduler,
    key: &ObjectKey,
    local_queue: &LocalQueue,
    lines: &[QuotaLine],
) -> Option<Vec<(Name, Amount)>> {
    let queue = QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone());
    let Consumed { accelerators, cpus } =
        consumed_by(&scheduler.cx, key, &queue).filter(|_| scheduler.has_recovered_usage)?;
    let mut resources = lines.iter().map(|line| &line.resource);
    let accelerator = resources.find(|resource| scheduler.cx.config.accelerators.contains(resource));
    let amounts = accelerator.map(|name| (name.clone(), accelerators)).into_iter().chain([(CPU.into(), cpus)]);
    Some(amounts.map(|(name, amount)| (name, (amount * 1000.0).round() as Amount)).collect())
}
