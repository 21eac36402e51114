//! Which queue a gang is in, and whether that queue lets it in.

use super::tree::Health;
use super::{Cache, Gang, Stage};
use crate::api::{Kind, LocalQueue, ObjectKey, QueueName, QueueObject, QueueSource, Queueing, StopPolicy};
use crate::config::Unqueued;
use crate::model::{Code, GangId, Labels, Name, QueueKey, QueueKind, Reason};

static DEFAULT_QUEUE: Name = Name::new_static("default");

pub struct ResolvedQueue {
    pub queue: QueueKey,
    /// The LocalQueue through which it came.
    pub local: Option<ObjectKey>,
}

impl Cache {
    /// The name by which its user knows the gang's queue.
    pub fn queue(&self, gang: &Gang) -> Name {
        self.chosen_queue(gang).map_or(&DEFAULT_QUEUE, |queue| &queue.name).clone()
    }

    /// The queue that the gang names, or else its namespace.
    fn chosen_queue<'a>(&'a self, gang: &'a Gang) -> Option<&'a QueueName> {
        self.named_queue(gang).or_else(|| self.namespace_queues.get(&gang.key.key.namespace))
    }

    fn named_queue<'a>(&'a self, gang: &'a Gang) -> Option<&'a QueueName> {
        let of_group = gang.group.as_deref().and_then(|(_, group)| group.queue.as_ref());
        let of_pods = || gang.templates().find_map(|template| template.queue.as_ref());
        let of_roles = gang.active_roles.iter().flat_map(|active_roles| &active_roles.spec.roles).map(|role| &role.job);
        let mut of_owners = self.owners(gang).map(|(_, job)| job).chain(of_roles).filter_map(|job| job.queue.as_ref());
        let named = of_group.or_else(|| of_owners.next()).or_else(of_pods);
        named.filter(|queue_name| queue_name.source == QueueSource::Kueue || queue_name.name != DEFAULT_QUEUE)
    }

    pub(super) fn local_queue(&self, key: &ObjectKey) -> Option<&LocalQueue> {
        match self.queueing(Kind::LocalQueue, key)? {
            (_, Queueing::LocalQueue(queue)) => Some(queue),
            _ => None,
        }
    }

    pub(super) fn queue_object(&self, key: &QueueKey) -> Option<&QueueObject> {
        match self.queueing(Kind::of_queue(key.kind)?, &ObjectKey::global(&key.name))? {
            (_, Queueing::Queue(queue)) => Some(queue),
            _ => None,
        }
    }

    pub(super) fn has_default_queue(&self, beside: &ObjectKey) -> bool {
        self.namespace_queues.contains_key(&beside.namespace)
            || self.local_queue(&beside.sibling(&DEFAULT_QUEUE)).is_some()
    }

    /// The queue that the gang names, or that it has by default.
    pub fn resolved_queue(&self, gang: &Gang) -> Result<ResolvedQueue, Reason> {
        let named = self.chosen_queue(gang);
        let namespace = &gang.key.key.namespace;
        let (source, name) =
            named.map_or((None, &DEFAULT_QUEUE), |queue_name| (Some(queue_name.source), &queue_name.name));
        let not_found = |detail| Err(Reason::new(Code::QueueNotFound, detail));
        let local = gang.key.key.sibling(name);
        if let Some(reason) = self.unreadable_queue(source, &local) {
            return Err(reason);
        }
        if let Some(local_queue) = self.local_queue(&local).filter(|_| source != Some(QueueSource::Volcano)) {
            let queue = QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone());
            return if self.queues.health.contains_key(&queue) || local_queue.validation_error.is_some() {
                Ok(ResolvedQueue { queue, local: Some(local) })
            } else {
                not_found(format!("LocalQueue {name} points to {queue}, which doesn't exist. Create it."))
            };
        }
        let kinds: &[QueueKind] = match source {
            Some(QueueSource::Kueue) => &[],
            Some(QueueSource::Trace) => &[QueueKind::ClusterQueue, QueueKind::Volcano],
            Some(QueueSource::Volcano) | None => &[QueueKind::Volcano],
        };
        let mut queues = kinds.iter().map(|kind| kind.named(name.clone()));
        if let Some(queue) = queues.find(|queue| self.queues.health.contains_key(queue)) {
            return Ok(ResolvedQueue { queue, local: None });
        }
        let built_in = Ok(ResolvedQueue { queue: QueueKind::BuiltIn.named(name.clone()), local: None });
        match source {
            None if self.config.queueing.unqueued == Unqueued::Allow => built_in,
            None => not_found(
                "the gang names no queue, and this cluster requires one. \
                 Set the label kueue.x-k8s.io/queue-name, or the PodGroup's spec.queue."
                    .into(),
            ),
            Some(QueueSource::Trace) if self.queues.health.is_empty() => built_in,
            Some(QueueSource::Kueue) => not_found(format!(
                "LocalQueue {name} doesn't exist in namespace {namespace}. Create it, or correct the label kueue.x-k8s.io/queue-name."
            )),
            Some(_) if self.named_queue(gang).is_none() => not_found(format!(
                "Queue {name} doesn't exist. Create it, or correct the annotation scheduling.volcano.sh/queue-name of namespace {namespace}."
            )),
            Some(_) => not_found(format!("Queue {name} doesn't exist. Create it, or name another.")),
        }
    }

    /// The queue that pays for the gang's pods. Another scheduler's pods have one only if they ask for it.
    pub fn charged_queue(&self, gang: &Gang) -> Option<QueueKey> {
        let is_unmanaged_pod = (gang.ours == 0 && gang.jobs.is_empty() && gang.sets.is_empty()
            || self.was_placed_by_another(gang))
            && gang.group.is_none()
            && self.named_queue(gang).is_none();
        gang.admitted_to.clone().or_else(|| {
            let home = self.resolved_queue(gang).ok().filter(|_| !is_unmanaged_pod).map(|resolved| resolved.queue);
            if gang.tally.sum(&[Stage::Bound, Stage::Leaving]) == 0 {
                return home;
            }
            // Its user can put a pod on a node by hand, which must not spend a queue that would have refused it.
            self.recorded_queue(gang, home.as_ref()).or_else(|| home.filter(|queue| self.admits(queue, gang)))
        })
    }

    /// The queue that its bound pods are on record in. Its user can edit the annotation, so that is believed only of a
    /// queue that the gang could have named.
    fn recorded_queue(&self, gang: &Gang, home: Option<&QueueKey>) -> Option<QueueKey> {
        let bound = || self.members(gang).map(|(_, entry)| &entry.pod).filter(|pod| pod.occupies().is_some());
        if gang.charged == 0 {
            return None;
        }
        let confirmed = bound().find_map(|pod| pod.confirmed_charge()).map(|charge| &charge.queue);
        let annotated = || {
            let queue = &bound().find_map(|pod| pod.charge.as_deref())?.queue;
            ((Some(queue) == home || self.can_name(gang, queue)) && self.admits(queue, gang)).then_some(queue)
        };
        confirmed.or_else(annotated).cloned()
    }

    fn can_name(&self, gang: &Gang, queue: &QueueKey) -> bool {
        let leads_there = |object| matches!(object, &Queueing::LocalQueue(LocalQueue { ref cluster_queue, .. }) if *cluster_queue == queue.name);
        self.queues.health.contains_key(queue)
            && (queue.kind == QueueKind::Volcano
                || queue.kind == QueueKind::ClusterQueue
                    && self.queueing_beside(Kind::LocalQueue, &gang.key.key).any(leads_there))
    }

    /// Whether the queue's `namespaceSelector` lets the gang in. A trace has no namespaces.
    fn admits(&self, queue: &QueueKey, gang: &Gang) -> bool {
        let Some(object) = self.queue_object(queue).filter(|object| object.validation_error.is_none()) else {
            return true;
        };
        let none = Labels::default();
        let labels = self.namespaces.get(&gang.key.key.namespace).unwrap_or(&none);
        object.namespaces.as_ref().is_some_and(|selector| selector.matches(labels))
            || self.named_queue(gang).is_some_and(|named| named.source == QueueSource::Trace)
    }

    /// A gang stays in the queue that admitted it for as long as it has room there, whatever it names by then.
    pub fn set_admitted_to(&mut self, id: GangId, queue: Option<&QueueKey>) {
        let queue = queue.filter(|queue| queue.kind != QueueKind::BuiltIn);
        if let Some(gang) = self.gangs.get_mut(id).filter(|gang| gang.admitted_to.as_ref() != queue) {
            gang.admitted_to = queue.cloned();
            gang.revision += 1;
        }
    }

    pub fn health(&self, queue: &QueueKey) -> Health {
        self.queues.health.get(queue).cloned().unwrap_or_else(Health::ready)
    }

    pub fn local_health(&self, key: &ObjectKey, local_queue: &LocalQueue) -> Health {
        let queue = QueueKind::ClusterQueue.named(local_queue.cluster_queue.clone());
        match (&local_queue.validation_error, self.queues.health.get(&queue)) {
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
    pub(super) fn queue_inadmissible_reason(&self, gang: &Gang) -> Option<Reason> {
        let ResolvedQueue { queue, local } = match self.resolved_queue(gang) {
            Ok(resolved) if resolved.queue.kind == QueueKind::BuiltIn => return None,
            Ok(resolved) => resolved,
            Err(reason) => return Some(reason),
        };
        let namespace = &gang.key.key.namespace;
        let problem = if self.admits(&queue, gang) {
            let is_parent = self.queues.parents.contains(&queue);
            is_parent.then(|| format!("{queue} has child queues, and gangs run only in those. Name one of them."))
        } else if self.queue_object(&queue).is_some_and(|object| object.namespaces.is_none()) {
            Some(format!("{queue} has no namespaceSelector, and so admits no namespace. Set it; {{}} admits all."))
        } else {
            Some(format!(
                "the namespaceSelector of {queue} doesn't match namespace {namespace}. Use another queue, or label the namespace."
            ))
        };
        problem.map(|problem| Reason::new(Code::NotPermitted, problem)).or_else(|| {
            let of_local = local.and_then(|key| Some(self.local_health(&key, self.local_queue(&key)?)));
            let health = of_local.unwrap_or_else(|| self.health(&queue));
            (!health.active).then(|| Reason::new(Code::QueueStopped, health.message))
        })
    }

    /// The queue that wants the gang out, if one does.
    pub fn draining_queue(&self, gang: &Gang) -> Option<String> {
        let queue = gang.admitted_to.as_ref()?;
        if self.queue_object(queue)?.stop == StopPolicy::HoldAndDrain {
            return Some(queue.to_string());
        }
        let local = self.resolved_queue(gang).ok()?.local?;
        (self.local_queue(&local)?.stop == StopPolicy::HoldAndDrain).then(|| format!("LocalQueue {}", local.name))
    }
}
