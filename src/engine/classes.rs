//! The asks of all waiting gangs, each once. One refusal answers for every gang that has the ask.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotmap::SlotMap;

use super::ask::Ask;
use super::cluster::Cluster;
use super::filters::Filter;
use super::index::narrow;
use super::solve::Refusal;
use crate::model::{Amount, HashMap, Reason};

slotmap::new_key_type! {
    pub struct ClassId;
}

#[derive(Clone)]
pub struct Class {
    pub ask: Arc<Ask>,
    /// While it is set, the class sleeps.
    pub refusal: Option<Refusal>,
    /// Why it would not fit an empty cluster, as of that epoch.
    pub never_fits: Option<(u64, Option<Reason>)>,
    /// Why it doesn't fit, as of that revision.
    pub explained: Option<(u64, Reason)>,
    /// The nodes that its pods may use, once a gang waits for places on them.
    pub filter: Option<Arc<Filter>>,
    users: usize,
}

impl Class {
    /// How many of its pods, which must all be alike, have a place.
    pub fn places(&self, cluster: &Cluster) -> u32 {
        let (Some(filter), [batch]) = (&self.filter, &self.ask.batches[..]) else { return 0 };
        let request = &self.ask.kinds[batch.kind].load.request;
        let mut nodes = cluster.nodes_that_may_fit(request).filter(|&node| filter.allows(node));
        let mut places = 0;
        while places < batch.count
            && let Some(node) = nodes.next()
        {
            places += cluster[node].free.holds(request, batch.count - places);
        }
        places
    }
}

#[derive(Clone, Default)]
pub struct Classes {
    pub all: SlotMap<ClassId, Class>,
    ids: HashMap<Arc<Ask>, ClassId>,
    /// By the accelerators that their smallest member needs.
    asleep: BTreeSet<(i64, ClassId)>,
    /// The sleepers that more than new room can help: those with relations or topology.
    sensitive: BTreeSet<ClassId>,
    /// Those that have woken, until they are taken.
    pub woken: Vec<ClassId>,
}

impl Classes {
    pub fn ask(&self, class: ClassId) -> &Arc<Ask> {
        &self.all[class].ask
    }

    pub fn is_refused(&self, class: ClassId) -> bool {
        self.all.get(class).is_some_and(|class| class.refusal.is_some())
    }

    /// The class lasts until each call has been matched by [`Classes::release`].
    pub fn acquire(&mut self, ask: Ask) -> ClassId {
        let class = *self.ids.entry(Arc::new(ask)).or_insert_with_key(|ask| {
            self.all.insert(Class {
                ask: ask.clone(),
                refusal: None,
                never_fits: None,
                explained: None,
                filter: None,
                users: 0,
            })
        });
        self.share(class)
    }

    /// Acquires a class that exists.
    pub fn share(&mut self, class: ClassId) -> ClassId {
        self.all[class].users += 1;
        class
    }

    pub fn release(&mut self, id: ClassId) {
        self.all[id].users -= 1;
        if self.all[id].users == 0
            && let Some(class) = self.all.remove(id)
        {
            self.asleep.remove(&(least_accelerators(&class.ask), id));
            self.sensitive.remove(&id);
            self.ids.remove(&class.ask);
        }
    }

    pub fn refuse(&mut self, class: ClassId, refusal: Refusal) {
        if self.ask(class).has_relations || !self.ask(class).layout.parts.is_empty() {
            self.sensitive.insert(class);
        }
        self.all[class].refusal = Some(refusal);
        self.asleep.insert((least_accelerators(self.ask(class)), class));
    }

    /// Wakes the classes that new room could help. `accelerators` is the most that a node with new room has free.
    pub fn wake_within(&mut self, accelerators: Amount, helps: impl Fn(&Ask) -> bool) {
        let within_reach = self.asleep.iter().take_while(|(least, _)| *least <= narrow(accelerators));
        let woken: Vec<_> = within_reach.filter(|(_, class)| helps(self.ask(*class))).copied().collect();
        woken.into_iter().for_each(|(_, class)| self.wake(class));
    }

    pub fn wake_sensitive(&mut self, helps: impl Fn(&Ask) -> bool) {
        let woken: Vec<ClassId> = self.sensitive.iter().copied().filter(|&class| helps(self.ask(class))).collect();
        woken.into_iter().for_each(|class| self.wake(class));
    }

    pub fn wake(&mut self, class: ClassId) {
        if self.all[class].refusal.take().is_some() {
            self.asleep.remove(&(least_accelerators(self.ask(class)), class));
            self.sensitive.remove(&class);
            self.woken.push(class);
        }
    }
}

fn least_accelerators(ask: &Ask) -> i64 {
    narrow(ask.kinds.iter().map(|kind| kind.load.request.accelerators()).min().unwrap_or(0))
}
