//! Carries the totals of usage over from an earlier scheduler.

use serde_json::Value;

use super::Scheduler;
use super::context::Context;
use crate::api::{FairShareUsage, Kind, ObjectKey, Queueing};
use crate::cache::{local_queue_holder, share_among, stored_usage};
use crate::model::{AccountId, Consumed, QueueKey, QueueKind, ShareAmong, Time};

/// The account of a LocalQueue, if its ClusterQueue is shared among those.
fn account_of(cx: &Context, key: &ObjectKey, queue: &QueueKey) -> Option<AccountId> {
    (share_among(&cx.cache, queue) == ShareAmong::LocalQueue).then(|| AccountId::new(queue, &local_queue_holder(key)))
}

pub(super) fn consumed_by(cx: &Context, key: &ObjectKey, queue: &QueueKey) -> Option<Consumed> {
    Some(cx.engine.state.usage.of(account_of(cx, key, queue)?, cx.now))
}

/// A LocalQueue that has no stored total brings its own, which Kueue may have written. Says whether it could look.
pub(super) fn recover_usage(cx: &mut Context) -> bool {
    if !(cx.cache.reads(Kind::FairShareUsage) && cx.cache.reads(Kind::LocalQueue)) {
        return false;
    }
    let stored = stored_usage(&cx.cache);
    let of_stored = stored.into_iter().flat_map(|usage| usage.accounts().map(|total| (total, usage.last_update)));
    let of_local_queues = cx.cache.all_queueing(Kind::LocalQueue).filter_map(|(meta, object)| {
        let Queueing::LocalQueue(local) = object else { return None };
        let account = account_of(cx, &meta.key, &QueueKind::ClusterQueue.named(local.cluster_queue.clone()));
        let account = account.filter(|account| stored.is_none_or(|usage| !usage.has(*account)))?;
        let (consumed, as_of) = local.consumed(&cx.config.accelerators)?;
        Some(((account, consumed), as_of))
    });
    for ((account, consumed), as_of) in of_stored.chain(of_local_queues).collect::<Vec<_>>() {
        cx.engine.state.usage.recover(account, consumed, as_of, cx.now);
    }
    true
}

impl Scheduler {
    /// Whether the stored totals are out of date, if they were last written at this revision.
    pub fn has_usage_to_store(&self, revision: u64) -> bool {
        let usage = &self.cx.engine.state.usage;
        let has_other_setting = || {
            stored_usage(&self.cx.cache).is_some_and(|stored| stored.share_among != self.cx.config.queueing.share_among)
        };
        self.has_recovered_usage && (usage.has_running() || usage.revision() != revision || has_other_setting())
    }

    /// The path and the manifest of its FairShareUsage.
    pub fn usage_to_store(&self, now: Time) -> Option<(String, Value)> {
        let (name, among) = (self.cx.config.scheduler_names.first()?, self.cx.config.queueing.share_among);
        let manifest = FairShareUsage::manifest(name, among, now, self.cx.engine.state.usage.all(now));
        Some((Kind::FairShareUsage.object_path(&ObjectKey::global(name)), manifest))
    }
}
