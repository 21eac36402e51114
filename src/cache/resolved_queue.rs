//! Which queue a gang is in, and whether that queue lets it in.

use super::terms::was_placed_by_another;
use super::tree::Health;
use super::{Cache, Gang, Stage};
use crate::api::{Kind, LocalQueue, ObjectKey, QueueName, QueueObject, QueueSource, Queueing, StopPolicy};
use crate::config::Unqueued;
use crate::messages::{Reason, Why};
use crate::model::{GangId, Labels, Name, QueueKey, QueueKind};

static DEFAULT_QUEUE: Name = Name::new_static("default");

pub struct ResolvedQueue {
    pub queue: QueueKey,
    /// The LocalQueue through which it came.
    pub local: Option<ObjectKey>,
}

/// The name by which its user knows the gang's queue.
pub fn queue_name(cache: &Cache, gang: &Gang) -> Name {
    chosen_queue(cache, gang).map_or(&DEFAULT_QUEUE, |queue| &queue.name).clone()
}

/// The queue that the gang names, or else its namespace.
fn chosen_queue<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<&'a QueueName> {
    named_queue(cache, gang).or_else(|| cache.namespace_queues.get(gang.namespace()))
}

fn named_queue<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<&'a QueueName> {
    let of_group = gang.group.as_deref().and_then(|(_, group)| group.queue.as_ref());
    let of_pods = || gang.templates().find_map(|template| template.queue.as_ref());
    let roles = gang.active_roles.iter().flat_map(|active_roles| active_roles.pod_sets.iter());
    let mut of_owners = cache.owners(gang).map(|(_, job)| &job.queue).chain(roles.map(|role| &role.queue)).flatten();
    let is_copy = gang.group.as_deref().is_some_and(|(_, group)| group.is_copy());
    let named = of_group.filter(|_| !is_copy).or_else(|| of_owners.next()).or(of_group).or_else(of_pods);
    named.filter(|queue_name| queue_name.source == QueueSource::Kueue || queue_name.name != DEFAULT_QUEUE)
}

pub fn local_queue<'a>(cache: &'a Cache, key: &ObjectKey) -> Option<&'a LocalQueue> {
    match cache.queueing(Kind::LocalQueue, key)? {
        (_, Queueing::LocalQueue(queue)) => Some(queue),
        _ => None,
    }
}

pub fn queue_object<'a>(cache: &'a Cache, key: &QueueKey) -> Option<&'a QueueObject> {
    match cache.queueing(Kind::of_queue(key.kind)?, &ObjectKey::global(&key.name))? {
        (_, Queueing::Queue(queue)) => Some(queue),
        _ => None,
    }
}

pub fn has_default_queue(cache: &Cache, beside: &ObjectKey) -> bool {
    cache.namespace_queues.contains_key(&beside.namespace)
        || local_queue(cache, &beside.sibling(&DEFAULT_QUEUE)).is_some()
}

/// Whether Tutti acts in the object's namespace, and a queue label there could name anything.
pub fn has_local_queues(cache: &Cache, beside: &ObjectKey) -> bool {
    cache.manages(&beside.namespace) && cache.queueing_beside(Kind::LocalQueue, beside).next().is_some()
}

/// The queue that the gang names, or that it has by default.
pub fn resolved_queue(cache: &Cache, gang: &Gang) -> Result<ResolvedQueue, Reason> {
    let named = chosen_queue(cache, gang);
    let (source, name) = named.map_or((None, &DEFAULT_QUEUE), |queue_name| (Some(queue_name.source), &queue_name.name));
    let local = gang.key.key.sibling(name);
    if let Some(reason) = cache.unreadable_queue(source, &local) {
        return Err(reason);
    }
    if let Some(local_queue) = local_queue(cache, &local).filter(|_| source != Some(QueueSource::Volcano)) {
        let queue = QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone());
        return if cache.queues.health.contains_key(&queue) || local_queue.validation_error.is_some() {
            Ok(ResolvedQueue { queue, local: Some(local) })
        } else {
            Err(Why::ClusterQueueNotFound { local: local.name, queue }.into())
        };
    }
    let kinds: &[QueueKind] = match source {
        Some(QueueSource::Kueue) => &[],
        Some(QueueSource::Trace) => &[QueueKind::ClusterQueue, QueueKind::Volcano],
        Some(QueueSource::Volcano) | None => &[QueueKind::Volcano],
    };
    let mut queues = kinds.iter().map(|kind| kind.named(name.clone()));
    if let Some(queue) = queues.find(|queue| cache.queues.health.contains_key(queue)) {
        return Ok(ResolvedQueue { queue, local: None });
    }
    let built_in = Ok(ResolvedQueue { queue: QueueKind::BuiltIn.named(name.clone()), local: None });
    let ObjectKey { name, namespace } = local;
    Err(Reason::from(match source {
        None if cache.config.queueing.unqueued == Unqueued::Allow => return built_in,
        Some(QueueSource::Trace) if cache.queues.health.is_empty() => return built_in,
        None => Why::NoQueueNamed,
        Some(QueueSource::Kueue) => Why::LocalQueueNotFound { name, namespace },
        Some(_) if named_queue(cache, gang).is_none() => Why::NamespaceQueueNotFound { name, namespace },
        Some(_) => Why::QueueNotFound { name },
    }))
}

/// The queue that pays for the gang's pods. Another scheduler's pods have one only if they ask for it.
pub fn charged_queue(cache: &Cache, gang: &Gang) -> Option<QueueKey> {
    let is_unmanaged_pod = (gang.ours == 0 && gang.jobs.is_empty() && gang.sets.is_empty()
        || was_placed_by_another(cache, gang))
        && gang.group.is_none()
        && named_queue(cache, gang).is_none();
    gang.admitted_to.clone().or_else(|| {
        let home = resolved_queue(cache, gang).ok().filter(|_| !is_unmanaged_pod).map(|resolved| resolved.queue);
        if gang.tally.sum(&[Stage::Bound, Stage::Leaving]) == 0 {
            return home;
        }
        // Its user can put a pod on a node by hand, which must not spend a queue that would have refused it.
        recorded_queue(cache, gang, home.as_ref()).or_else(|| home.filter(|queue| queue_admits(cache, queue, gang)))
    })
}

/// The queue that its bound pods are on record in. Its user can edit the annotation, so that is believed only of a
/// queue that the gang could have named.
fn recorded_queue(cache: &Cache, gang: &Gang, home: Option<&QueueKey>) -> Option<QueueKey> {
    let bound = || cache.members(gang).map(|(_, entry)| &entry.pod).filter(|pod| pod.occupies().is_some());
    if gang.charged == 0 {
        return None;
    }
    let confirmed = bound().find_map(|pod| pod.confirmed_charge()).map(|charge| &charge.queue);
    let annotated = || {
        let queue = &bound().find_map(|pod| pod.charge.as_deref())?.queue;
        ((Some(queue) == home || can_name(cache, gang, queue)) && queue_admits(cache, queue, gang)).then_some(queue)
    };
    confirmed.or_else(annotated).cloned()
}

fn can_name(cache: &Cache, gang: &Gang, queue: &QueueKey) -> bool {
    let leads_there = |object| matches!(object, &Queueing::LocalQueue(LocalQueue { ref cluster_queue, .. }) if *cluster_queue == queue.name);
    cache.queues.health.contains_key(queue)
        && (queue.kind == QueueKind::Volcano
            || queue.kind == QueueKind::ClusterQueue
                && cache.queueing_beside(Kind::LocalQueue, &gang.key.key).any(leads_there))
}

/// Whether the queue's `namespaceSelector` lets the gang in. A trace has no namespaces.
fn queue_admits(cache: &Cache, queue: &QueueKey, gang: &Gang) -> bool {
    let Some(object) = queue_object(cache, queue).filter(|object| object.validation_error.is_none()) else {
        return true;
    };
    let none = Labels::default();
    let labels = cache.namespaces.get(gang.namespace()).unwrap_or(&none);
    object.namespaces.as_ref().is_some_and(|selector| selector.matches(labels))
        || named_queue(cache, gang).is_some_and(|named| named.source == QueueSource::Trace)
}

/// A gang stays in the queue that admitted it for as long as it has room there, whatever it names by then.
pub fn set_admitted_to(cache: &mut Cache, id: GangId, queue: Option<&QueueKey>) {
    let queue = queue.filter(|queue| queue.kind != QueueKind::BuiltIn);
    if let Some(gang) = cache.gangs.get_mut(id).filter(|gang| gang.admitted_to.as_ref() != queue) {
        gang.admitted_to = queue.cloned();
        gang.revision += 1;
    }
}

pub fn health_of(cache: &Cache, queue: &QueueKey) -> Health {
    cache.queues.health.get(queue).cloned().unwrap_or_else(Health::ready)
}

pub fn local_health(cache: &Cache, key: &ObjectKey, local_queue: &LocalQueue) -> Health {
    let queue = QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone());
    match (&local_queue.validation_error, cache.queues.health.get(&queue)) {
        (Some(validation_error), _) => Health::flawed(validation_error),
        _ if local_queue.stop != StopPolicy::None => Health::inactive(
            "Stopped",
            format!(
                "LocalQueue {} has stopPolicy {:?}. Set it to None to start its gangs.",
                key.name, local_queue.stop
            ),
        ),
        (_, None) => Health::inactive("ClusterQueueDoesNotExist", format!("{queue} doesn't exist. Create it.")),
        (_, Some(health)) if health.active => Health::ready(),
        (_, Some(health)) => Health::inactive("ClusterQueueIsInactive", health.message.clone()),
    }
}

/// Why the gang's queue doesn't let it in.
pub fn queue_inadmissible_reason(cache: &Cache, gang: &Gang) -> Option<Reason> {
    let ResolvedQueue { queue, local } = match resolved_queue(cache, gang) {
        Ok(resolved) if resolved.queue.kind == QueueKind::BuiltIn => return None,
        Ok(resolved) => resolved,
        Err(reason) => return Some(reason),
    };
    if !queue_admits(cache, &queue, gang) {
        return Some(Reason::from(match queue_object(cache, &queue)?.namespaces {
            None => Why::NoNamespaceSelector { queue },
            Some(_) => Why::NamespaceNotSelected { queue, namespace: gang.key.key.namespace.clone() },
        }));
    }
    if cache.queues.parents.contains(&queue) {
        return Some(Why::QueueIsParent { queue }.into());
    }
    let of_local = local.and_then(|key| Some(local_health(cache, &key, local_queue(cache, &key)?)));
    let health = of_local.unwrap_or_else(|| health_of(cache, &queue));
    (!health.active).then(|| Why::QueueInactive { condition: health.message }.into())
}

/// The queue that wants the gang out, if one does.
pub fn draining_queue(cache: &Cache, gang: &Gang) -> Option<String> {
    let queue = gang.admitted_to.as_ref()?;
    if queue_object(cache, queue)?.stop == StopPolicy::HoldAndDrain {
        return Some(queue.to_string());
    }
    let local = resolved_queue(cache, gang).ok()?.local?;
    (local_queue(cache, &local)?.stop == StopPolicy::HoldAndDrain).then(|| format!("LocalQueue {}", local.name))
}
