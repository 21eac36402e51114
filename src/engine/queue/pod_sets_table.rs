//! The pod sets of all waiting gangs, each once. One refusal answers for every gang that has the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use slotmap::SlotMap;

use crate::engine::placement::{PodSets, Refusal};
use crate::engine::state::{Cluster, Filter, NodeId, Room, State, narrow};
use crate::messages::Reason;
use crate::model::{Amount, HashMap};

slotmap::new_key_type! {
    pub struct PodSetsId;
}

#[derive(Clone)]
pub struct PodSetsEntry {
    pub pod_sets: Arc<PodSets>,
    /// While it is set, these pod sets are not tried.
    pub refusal: Option<Refusal>,
    /// Why it would not fit an empty cluster, as of that epoch.
    pub never_fits: Option<(u64, Option<Reason>)>,
    /// Why it doesn't fit, as of that revision.
    pub explained: Option<(u64, Reason)>,
    /// The nodes that its pods may use, once a gang waits for places on them.
    pub filter: Option<Arc<Filter>>,
    users: usize,
}

impl PodSetsEntry {
    /// How many of its pods, which must all be alike, have a place.
    pub fn places(&self, cluster: &Cluster) -> u32 {
        let (Some(filter), [batch]) = (&self.filter, &self.pod_sets.batches[..]) else { return 0 };
        let request = &self.pod_sets.sets[batch.pod_set].load.request;
        let mut nodes = cluster.nodes_that_may_fit(request).filter(|&node| filter.allows(node));
        let mut places = 0;
        while places < batch.count
            && let Some(node) = nodes.next()
        {
            places += cluster[node].free.holds(request, batch.count - places);
        }
        places
    }

    /// The same if the room that starving gangs gather were free.
    pub fn places_with_held(&self, state: &State) -> u32 {
        let (Some(filter), [batch]) = (&self.filter, &self.pod_sets.batches[..]) else { return 0 };
        let request = &self.pod_sets.sets[batch.pod_set].load.request;
        let more_on = |(&node, held): (&NodeId, &Room)| {
            let mut room = state.cluster[node].free.clone();
            let before = room.holds(request, batch.count);
            room.add_room(held, 1);
            if filter.allows(node) { room.holds(request, batch.count) - before } else { 0 }
        };
        let held = state.reservations.starving().filter_map(|owner| state.reservations.get(owner));
        held.flat_map(|reservation| &reservation.rooms)
            .map(more_on)
            .fold(self.places(&state.cluster), u32::saturating_add)
            .min(batch.count)
    }
}

#[derive(Clone, Default)]
pub struct PodSetsTable {
    pub all: SlotMap<PodSetsId, PodSetsEntry>,
    ids: HashMap<Arc<PodSets>, PodSetsId>,
    /// By the accelerators that their smallest member needs.
    unschedulable: BTreeSet<(i64, PodSetsId)>,
    /// The waiters that more than new room can help: those with relations, devices or topology.
    sensitive: BTreeSet<PodSetsId>,
    /// Those that have woken, until they are taken.
    pub woken: Vec<PodSetsId>,
}

impl PodSetsTable {
    pub fn pod_sets(&self, sets_id: PodSetsId) -> &Arc<PodSets> {
        &self.all[sets_id].pod_sets
    }

    pub fn is_refused(&self, sets_id: PodSetsId) -> bool {
        self.all.get(sets_id).is_some_and(|entry| entry.refusal.is_some())
    }

    /// Has the places of the pod sets counted from now on, and says whether they are all alike, so that this can be.
    pub fn count_places(&mut self, state: &mut State, sets_id: PodSetsId) -> bool {
        let Some(entry) = self.all.get_mut(sets_id).filter(|entry| entry.pod_sets.is_uniform()) else { return false };
        entry.filter = Some(state.cluster.filter(&entry.pod_sets.of_batch(0).shape.rules));
        true
    }

    /// The entry lasts until each call has been matched by [`PodSetsTable::release`].
    pub fn acquire(&mut self, pod_sets: PodSets) -> PodSetsId {
        let sets_id = *self.ids.entry(Arc::new(pod_sets)).or_insert_with_key(|pod_sets| {
            self.all.insert(PodSetsEntry {
                pod_sets: pod_sets.clone(),
                refusal: None,
                never_fits: None,
                explained: None,
                filter: None,
                users: 0,
            })
        });
        self.share(sets_id)
    }

    /// Acquires an entry that exists.
    pub fn share(&mut self, sets_id: PodSetsId) -> PodSetsId {
        self.all[sets_id].users += 1;
        sets_id
    }

    pub fn release(&mut self, id: PodSetsId) {
        self.all[id].users -= 1;
        if self.all[id].users == 0
            && let Some(entry) = self.all.remove(id)
        {
            self.unschedulable.remove(&(least_accelerators(&entry.pod_sets), id));
            self.sensitive.remove(&id);
            self.ids.remove(&entry.pod_sets);
        }
    }

    pub fn refuse(&mut self, sets_id: PodSetsId, refusal: Refusal) {
        let pod_sets = self.pod_sets(sets_id);
        if pod_sets.has_relations || pod_sets.has_devices || !pod_sets.layout.parts.is_empty() {
            self.sensitive.insert(sets_id);
        }
        self.all[sets_id].refusal = Some(refusal);
        self.unschedulable.insert((least_accelerators(self.pod_sets(sets_id)), sets_id));
    }

    /// Wakes the entries that new room could help. `accelerators` is the most that a node with new room has free.
    pub fn wake_within(&mut self, accelerators: Amount, helps: impl Fn(&PodSets) -> bool) {
        let within_reach = self.unschedulable.iter().take_while(|(least, _)| *least <= narrow(accelerators));
        let woken: Vec<_> = within_reach.filter(|(_, sets_id)| helps(self.pod_sets(*sets_id))).copied().collect();
        for (_, sets_id) in woken {
            self.wake(sets_id);
        }
    }

    pub fn wake_sensitive(&mut self, helps: impl Fn(&PodSets) -> bool) {
        let woken: Vec<_> = self.sensitive.iter().copied().filter(|&sets_id| helps(self.pod_sets(sets_id))).collect();
        for sets_id in woken {
            self.wake(sets_id);
        }
    }

    pub fn wake(&mut self, sets_id: PodSetsId) {
        if self.all[sets_id].refusal.take().is_some() {
            self.unschedulable.remove(&(least_accelerators(self.pod_sets(sets_id)), sets_id));
            self.sensitive.remove(&sets_id);
            self.woken.push(sets_id);
        }
    }
}

fn least_accelerators(pod_sets: &PodSets) -> i64 {
    narrow(pod_sets.sets.iter().map(|pod_set| pod_set.load.request.accelerators()).min().unwrap_or(0))
}
