//! The objects that quota and preemption depend on.

use std::collections::BTreeMap;

use super::{Cache, put};
use crate::api::{Kind, Meta, ObjectKey, Queueing};

#[derive(Default)]
pub(super) struct Queues {
    objects: BTreeMap<(Kind, ObjectKey), (Meta, Queueing)>,
}

impl Cache {
    pub fn queueing(&self, kind: Kind, key: &ObjectKey) -> Option<&(Meta, Queueing)> {
        self.queues.objects.get(&(kind, key.clone()))
    }

    /// Every object of the kind, in the order of their keys.
    pub fn all_queueing(&self, kind: Kind) -> impl Iterator<Item = &(Meta, Queueing)> {
        let from_first = self.queues.objects.range((kind, ObjectKey::default())..);
        from_first.take_while(move |((own, _), _)| *own == kind).map(|(_, object)| object)
    }

    pub(super) fn set_queueing(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Queueing)>) {
        put(&mut self.queues.objects, &(kind, key.clone()), new);
    }
}
