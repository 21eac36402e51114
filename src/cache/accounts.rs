//! Whom a gang's usage is counted against, where gangs take turns by it.

use super::resolved_queue::{local_queue, resolved_queue};
use super::{Cache, Gang};
use crate::api::{FairShareUsage, Kind, ObjectKey, Queueing};
use crate::config::Config;
use crate::model::{Account, AccountId, Amount, Name, Queue, QueueKey, ShareAmong};

/// Kubernetes' prefix for its own parts and for service accounts.
const SYSTEM: &str = "system:";

pub fn share_among(cache: &Cache, queue: &QueueKey) -> ShareAmong {
    share_among_in(&cache.config, cache.queues.tree.queues.get(queue))
}

/// What the queue states overrides the configuration.
pub(super) fn share_among_in(config: &Config, queue: Option<&Queue>) -> ShareAmong {
    queue.and_then(|queue| queue.share_among).unwrap_or(config.queueing.share_among)
}

pub fn gang_account(cache: &Cache, gang: &Gang, queue: &QueueKey) -> Option<Account> {
    let (holder, weight) = account_holder(cache, gang, queue)?;
    Some(Account { id: AccountId::new(queue, &holder), weight: weight.try_into().unwrap_or(u64::MAX) })
}

pub fn local_queue_holder(key: &ObjectKey) -> String {
    format!("LocalQueue {}/{}", key.namespace, key.name)
}

/// Its name, such as `user ada`, and its weight in thousandths.
pub fn account_holder(cache: &Cache, gang: &Gang, queue: &QueueKey) -> Option<(String, Amount)> {
    let namespace = || format!("namespace {}", gang.namespace());
    Some(match share_among(cache, queue) {
        ShareAmong::None => return None,
        ShareAmong::LocalQueue => {
            let key = resolved_queue(cache, gang).ok()?.local?;
            (local_queue_holder(&key), local_queue(cache, &key)?.weight)
        }
        ShareAmong::Namespace => (namespace(), 1000),
        ShareAmong::User => (user_of(cache, gang).map_or_else(namespace, |user| format!("user {user}")), 1000),
    })
}

/// Whoever created its top object. A person who makes a lower one answers for it, since anybody can claim any owner.
///
/// Templates and PodGroups don't count, as the webhook doesn't vouch for them.
pub fn user_of<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<&'a Name> {
    let owners = cache.submitted_as(gang).into_iter().chain(cache.owners(gang)).chain(cache.jobs_of(gang));
    let of_pods = gang.member_templates().map(|template| &template.terms);
    let terms = owners.map(|(_, workload)| &workload.terms).chain(of_pods);
    terms
        .filter_map(|terms| terms.user.as_ref())
        .reduce(|above, below| if below.starts_with(SYSTEM) { above } else { below })
}

/// What this scheduler, or the one before it, has last stored.
pub fn stored_usage(cache: &Cache) -> Option<&FairShareUsage> {
    cache.config.scheduler_names.iter().find_map(|name| {
        match cache.queueing(Kind::FairShareUsage, &ObjectKey::global(name))? {
            (_, Queueing::Usage(usage)) => Some(&**usage),
            _ => None,
        }
    })
}
