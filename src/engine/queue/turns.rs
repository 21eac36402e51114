//! Turns by past usage. Each account's gangs are in equivalence classes of their own, which move as a whole.

use super::bypass::bypassable_reservations;
use super::{AgeKey, EquivalenceClassId, OPEN, SchedulingQueue};
use crate::engine::state::{QueueId, State};
use crate::model::{GangId, Rank};

pub fn with_usage((rank, gang): AgeKey, usage: u64) -> AgeKey {
    (Rank { usage, ..rank }, gang)
}

impl SchedulingQueue {
    pub fn follow_usage(&mut self, state: &mut State) {
        for account in state.usage.take_changed(state.now) {
            for id in self.by_account.get(&account).cloned().unwrap_or_default() {
                let usage = self.classes[id].key.account.map_or(0, |account| state.usage.standing(account, state.now));
                if usage != self.classes[id].usage {
                    self.move_class(state, id, usage);
                }
            }
        }
    }

    fn move_class(&mut self, state: &mut State, id: EquivalenceClassId, usage: u64) {
        let class = &self.classes[id];
        let (queue, Some(old)) = (class.key.queue, class.tickets().next()) else { return };
        let entry = self.queues.entry(queue).or_default();
        for ticket in class.tickets().take(if entry.blockers.is_empty() { 0 } else { usize::MAX }) {
            if entry.blockers.remove(&ticket) {
                entry.blockers.insert(with_usage(ticket, usage));
            }
        }
        let (new, was_behind) = (with_usage(old, usage), entry.behind.contains(&old));
        self.change(id, |class| class.usage = usage);
        let Some(entry) = self.queues.get_mut(&queue) else { return };
        if was_behind {
            entry.behind.insert(new);
        }
        let passed =
            || entry.classes.range(old.min(new)..old.max(new)).map(|(_, &class)| class).filter(|&class| class != id);
        if passed().next().is_none() {
            return;
        }
        // Those that have moved up may use what is held for the others now, which their requeue conditions don't see.
        let risen: Vec<_> = match new < old {
            true => vec![id],
            false => passed().take(if state.reservations.gathers_for(new.1) { usize::MAX } else { 0 }).collect(),
        };
        state.revision += 1;
        self.move_up(queue, &old);
        for id in risen {
            let may_pass = |gang| !bypassable_reservations(state, self, gang).is_empty();
            if self.classes[id].is_deaf_to_holds() && self.classes[id].first().is_some_and(may_pass) {
                self.send(id, [OPEN]);
            }
        }
    }

    /// Of these gangs, which are by queue and then in line, keeps those that have had no more than any behind them.
    ///
    /// One that is ahead only because of what the others have running would fall behind again as that drains, so room
    /// would be held for it in vain.
    pub fn keep_those_owed_room(&self, state: &State, gangs: &mut Vec<(QueueId, AgeKey)>) {
        let mut least = None;
        gangs.reverse();
        gangs.retain(|&(queue, (rank, gang))| {
            let Some(account) = self.class_of(gang).and_then(|class| class.key.account) else { return true };
            let (line, share) = ((queue, rank.priority), state.usage.past_share(account, state.now));
            let is_owed = least.is_none_or(|(other, least)| other != line || share <= least);
            if is_owed {
                least = Some((line, share));
            }
            is_owed
        });
        gangs.reverse();
    }

    /// Puts each queue's gangs in the order of their turns, in the places that they have among all.
    pub fn order_within_queues(&self, gangs: &mut [GangId]) {
        let shared = gangs.iter().enumerate().filter_map(|(place, &gang)| {
            let queue = self.class_of(gang).filter(|class| class.key.account.is_some())?.key.queue;
            Some(((queue, place), (queue, self.ticket_of(gang)?)))
        });
        let (mut places, mut tickets): (Vec<_>, Vec<_>) = shared.unzip();
        places.sort_unstable();
        tickets.sort_unstable();
        for ((_, place), (_, (_, gang))) in places.into_iter().zip(tickets) {
            gangs[place] = gang;
        }
    }

    /// Whether an account that has used more than the gang's waits behind it.
    pub fn is_ahead_by_usage(&self, gang: GangId) -> bool {
        let Some((class, ticket)) = self.class_of(gang).zip(self.ticket_of(gang)) else { return false };
        let mut behind = self.queues.get(&class.key.queue).into_iter().flat_map(|queue| queue.classes.range(ticket..));
        behind
            .any(|((rank, _), &other)| rank.usage > class.usage && self.classes[other].key.account != class.key.account)
    }

    /// Whether a younger gang of its queue and priority is ahead of it.
    pub fn is_behind_by_usage(&self, gang: GangId) -> bool {
        let class = self.class_of(gang).filter(|class| class.usage > 0);
        let Some((class, ticket)) = class.zip(self.ticket_of(gang)) else { return false };
        let ahead = self.queues.get(&class.key.queue).into_iter().flat_map(|queue| queue.classes.range(..ticket));
        ahead.map(|(_, &other)| &self.classes[other]).filter(|other| other.usage < class.usage).any(|other| {
            let younger = other.tickets.range(with_usage(ticket, 0)..).next();
            younger.is_some_and(|&younger| with_usage(younger, other.usage) < ticket)
        })
    }
}
