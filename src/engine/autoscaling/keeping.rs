//! Reserves the nodes that came after a gang asked, until the rest have come. Older nodes stay open to all.

use super::ScaleUps;
use crate::engine::queue::SchedulingQueue;
use crate::engine::state::{NodeId, Owner, Reservation, Room, Rooms, State};
use crate::model::{GangId, ProvisioningState};

impl ScaleUps {
    pub(super) fn keep_new_nodes(&mut self, state: &mut State, pending: &mut SchedulingQueue) {
        (self.schedule.kept_at_epoch, self.schedule.next_lapse) = (Some(state.cluster.epoch()), None);
        let mut askers: Vec<_> =
            self.all.iter().filter_map(|(&gang, asker)| Some((gang, &asker.scale_up, asker.plan.as_ref()?))).collect();
        let Some(earliest) = askers.iter().map(|(_, scale_up, _)| scale_up.since).min() else { return };
        // A request that is provisioned has its nodes, while the others' may be yet to come.
        askers.sort_by_cached_key(|&(gang, ..)| {
            (!matches!(self.provisioning_of(gang), Some(ProvisioningState::Provisioned(_))), pending.ticket_of(gang))
        });
        let mut new: Vec<NodeId> =
            state.cluster.nodes().map(|(id, _)| id).filter(|&id| state.cluster[id].joined > earliest).collect();
        new.sort_by_key(|&id| (state.cluster[id].joined, state.cluster[id].name.clone()));

        let mut tx = state.begin();
        tx.open(&askers.iter().map(|&(gang, ..)| Owner::ScaleUp(gang)).collect::<Vec<_>>());
        let (mut reservations, mut lapses) = (Vec::new(), Vec::new());
        for (gang, scale_up, plan) in askers {
            let is_firm = self.provisioning_of(gang).is_some();
            // A request may wait for days, and the nodes that come meanwhile are not its own.
            let kept_for = self.limit.filter(|_| self.provisioning_of(gang) == Some(ProvisioningState::Awaited));
            let mut rooms = Rooms::new();
            let mut kinds: Vec<_> = scale_up.pods.iter().zip(&plan.loads).collect();
            kinds.sort_by_key(|(_, (load, _))| load.request.accelerators() == 0);
            let needs_accelerators =
                kinds.iter().any(|(_, (load, needed))| load.request.accelerators() > 0 && *needed > 0);
            for (pods, (load, needed)) in kinds {
                // A launcher fits on any node, so that is no sign that the nodes asked for are coming.
                if needs_accelerators && !is_firm && rooms.is_empty() && load.request.accelerators() == 0 {
                    break;
                }
                let mut left = if is_firm { pods.count } else { *needed };

                let filter = tx.cluster.filter(&pods.rules);
                for &node in &new {
                    let lapse = kept_for.map(|limit| tx.cluster[node].joined + limit);
                    if left == 0 {
                        break;
                    } else if !filter.allows(node)
                        || tx.cluster[node].joined <= scale_up.since
                        || lapse.is_some_and(|at| at <= tx.now)
                    {
                        continue;
                    }
                    let count = tx.cluster[node].free.holds(&load.request, left);
                    if count > 0 {
                        let mut room = Room::default();
                        room.add(&load.request, count.into());
                        tx.set_aside_on(node, &room, 1);
                        rooms.entry(node).or_default().add_room(&room, 1);
                        left -= count;
                        lapses.extend(lapse);
                    }
                }
            }
            // A hold that it has as a starving gang has its quota already.
            let has_hold = tx.reservations.get(&Owner::Starving(gang)).is_some() || tx.holds(gang) > 0;
            let quota = ((is_firm || !rooms.is_empty()) && !has_hold).then(|| (plan.queue, plan.quota.clone()));
            reservations.push((gang, Reservation { rooms, quota, is_firm, ..Reservation::default() }));
        }
        drop(tx);
        self.schedule.next_lapse = lapses.into_iter().min();
        for (gang, reservation) in reservations {
            reserve(state, pending, gang, reservation);
        }
    }
}

pub(super) fn reserve(state: &mut State, pending: &mut SchedulingQueue, gang: GangId, reservation: Reservation) {
    let (owner, revision) = (Owner::ScaleUp(gang), state.reservations.revision);
    let was_firm = state.reservations.is_firm(gang);
    state.reserve(owner.clone(), reservation);
    // A gang with a request has its turn apart from its equals, whose nodes may come later.
    if was_firm != state.reservations.is_firm(gang) {
        pending.requeue(state, gang);
    }
    if let Some(root) =
        pending.class_of(gang).map(|class| class.root).filter(|_| state.reservations.revision != revision)
    {
        pending.age_index.unsettled.insert(root);
        pending.wake_for_hold(state, &owner, root);
    }
}
