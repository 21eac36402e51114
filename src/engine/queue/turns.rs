//! Turns by past usage. Accounts share equivalence classes, so no look at those grows with the number of accounts.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::bypass::bypassable_reservations;
use super::line::{Place, with_usage};
use super::{AgeKey, EquivalenceClassId, OPEN, SchedulingQueue};
use crate::engine::state::{AllocationId, Owner, QueueId, State};
use crate::model::{Account, AccountId, GangId, GangRequest, HashMap};

/// So many accounts of an equivalence class are looked at for what is not worth a long search.
const ACCOUNTS_LOOKED_AT: usize = 32;

/// An account that has gangs in line.
#[derive(Clone)]
pub struct WaitingAccount {
    account: Account,
    /// The standing that its gangs are ordered by.
    usage: u64,
    classes: SmallVec<[EquivalenceClassId; 2]>,
}

/// A waiting gang's own account, and those of its queue that have had nearer to as little as it than to the most.
#[derive(Clone, Copy)]
pub struct OwedAccounts {
    account: AccountId,
    queue: QueueId,
    /// A past share.
    up_to: f64,
}

impl OwedAccounts {
    pub fn has(self, state: &State, allocation: AllocationId) -> bool {
        let allocation = &state.allocations[allocation];
        let is_in_queue = allocation.charge.as_ref().is_some_and(|charge| charge.queue == self.queue);
        allocation.gang.and_then(|gang| state.terms_of(gang)?.account).is_some_and(|account| {
            account.id == self.account || is_in_queue && state.usage.past_share(account, state.now) <= self.up_to
        })
    }
}

impl SchedulingQueue {
    /// A gang must join it at once.
    pub(super) fn open_account(&mut self, state: &mut State, account: Account) {
        let waiting = self.accounts.entry(account.id).or_insert_with(|| WaitingAccount {
            account,
            usage: state.usage.standing(account, state.now),
            classes: SmallVec::new(),
        });
        if std::mem::replace(&mut waiting.account, account) != account {
            state.usage.note_change(account.id);
        }
    }

    pub(super) fn place_for(&self, ticket: AgeKey, request: &GangRequest) -> Place {
        let waiting = request.account.and_then(|account| self.accounts.get(&account.id));
        waiting.map_or((ticket, None), |waiting| (with_usage(ticket, waiting.usage), Some(waiting.account.id)))
    }

    /// It comes before the place is taken.
    pub(super) fn note_joining(&mut self, class: EquivalenceClassId, (_, account): Place) {
        let is_new = |account: &AccountId| self.classes[class].line.head_of(*account, 0).is_none();
        if let Some(waiting) = account.filter(is_new).and_then(|account| self.accounts.get_mut(&account)) {
            waiting.classes.push(class);
        }
    }

    /// It comes after the place is given up.
    pub(super) fn note_leaving(&mut self, class: EquivalenceClassId, (_, account): Place) {
        if let Some(account) = account.filter(|account| self.classes[class].line.head_of(*account, 0).is_none())
            && let Some(waiting) = self.accounts.get_mut(&account)
        {
            waiting.classes.retain(|other| *other != class);
            if waiting.classes.is_empty() {
                self.accounts.remove(&account);
            }
        }
    }

    pub fn waiting_accounts(&self) -> usize {
        self.accounts.len()
    }

    pub fn account_of(&self, gang: GangId) -> Option<Account> {
        self.request_of(gang)?.account
    }

    pub fn follow_usage(&mut self, state: &mut State) {
        let mut former = HashMap::default();
        let mut queues = BTreeSet::new();
        let mut risen = Vec::new();
        for account in state.usage.take_changed(state.now) {
            let Some(waiting) = self.accounts.get_mut(&account) else { continue };
            let new = state.usage.standing(waiting.account, state.now);
            let old = std::mem::replace(&mut waiting.usage, new);
            if old == new {
                continue;
            }
            former.insert(account, old);
            for id in waiting.classes.clone() {
                queues.insert(self.classes[id].key.queue);
                if self.move_account(id, account, old, new) && new < old {
                    risen.push(id);
                }
            }
        }
        if former.is_empty() {
            return;
        }
        state.revision += 1;
        for queue in queues {
            self.move_up(queue);
            let root = state.quotas[queue].root;
            if self.age_index.overdue(root).next().is_some() {
                self.age_index.unsettled.insert(root);
            }
        }
        // Those that have moved up may use what is held for the others now, which their requeue conditions don't see.
        risen.extend(self.classes_past_holders(state, &former));
        for id in risen {
            let may_pass = |gang| !bypassable_reservations(state, self, gang).is_empty();
            if self.classes[id].is_deaf_to_holds() && self.classes[id].first().is_some_and(may_pass) {
                self.send(id, [OPEN]);
            }
        }
    }

    /// Says whether the account then leads the equivalence class.
    fn move_account(&mut self, id: EquivalenceClassId, account: AccountId, old: u64, new: u64) -> bool {
        let Some(head) = self.classes[id].line.head_of(account, old) else { return false };
        if let Some(queue) = self.queues.get_mut(&self.classes[id].key.queue)
            && let Some(blocker) = queue.blockers.head_of(account, old)
        {
            queue.blockers.move_account(blocker, new);
        }
        self.change_line(id, with_usage(head, old.min(new)), |line| line.move_account(head, new));
        self.classes[id].first() == Some(head.1)
    }

    /// The equivalence classes that a gang with held room has fallen behind, since the accounts had these standings.
    fn classes_past_holders(&self, state: &State, former: &HashMap<AccountId, u64>) -> Vec<EquivalenceClassId> {
        let passed = |gang| {
            let (new, account) = self.place_of(gang)?;
            let old = with_usage(new, *former.get(&account?)?);
            let queue = self.queues.get(&self.class_of(gang)?.key.queue)?;
            Some(queue.classes.range(old.min(new)..new).map(|(_, &class)| class))
        };
        let holders = state.reservations.gathering().filter_map(Owner::waiting_gang);
        holders.filter_map(passed).flatten().collect()
    }

    /// Of these gangs, which are by queue and then in line, keeps those that have had no more than any behind them.
    ///
    /// One that is ahead only because of what the others have running would fall behind again as that drains, so room
    /// would be held for it in vain.
    pub fn keep_those_owed_room(&self, state: &State, gangs: &mut Vec<(QueueId, AgeKey)>) {
        let mut least = None;
        gangs.reverse();
        gangs.retain(|&(queue, (rank, gang))| {
            let Some(account) = self.account_of(gang) else { return true };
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
            let queue = self.class_of(gang).filter(|class| class.line.takes_turns())?.key.queue;
            Some(((queue, place), (queue, self.ticket_of(gang)?)))
        });
        let (mut places, mut tickets): (Vec<_>, Vec<_>) = shared.unzip();
        places.sort_unstable();
        tickets.sort_unstable();
        for ((_, place), (_, (_, gang))) in places.into_iter().zip(tickets) {
            gangs[place] = gang;
        }
    }

    /// If an account that has used more than the gang's waits behind it, the accounts that are owed room.
    pub fn owed_beside(&self, state: &State, gang: GangId) -> Option<OwedAccounts> {
        let (account, class, ticket) = (self.account_of(gang)?, self.class_of(gang)?, self.ticket_of(gang)?);
        let lines = self.classes_of(class.key.queue).map(|other| &self.classes[other].line);
        let last = lines.flat_map(|line| line.heads().rev().take(ACCOUNTS_LOOKED_AT));
        let behind = last.filter(|(other, _)| *other > ticket && other.0.usage > ticket.0.usage);
        let share = |account| state.usage.past_share(account, state.now);
        let most = behind.filter_map(|((_, other), _)| self.account_of(other)).map(share).reduce(f64::max)?;
        Some(OwedAccounts { account: account.id, queue: class.key.queue, up_to: share(account).midpoint(most) })
    }

    /// Whether a younger gang of its queue and priority is among the first that are ahead of it.
    pub fn is_behind_by_usage(&self, gang: GangId) -> bool {
        let ticket = self.ticket_of(gang).filter(|(rank, _)| rank.usage > 0);
        let Some((class, ticket)) = self.class_of(gang).zip(ticket) else { return false };
        let ahead = self.queues.get(&class.key.queue).into_iter().flat_map(|queue| queue.classes.range(..ticket));
        ahead.map(|(_, &other)| &self.classes[other].line).any(|line| {
            let heads = line.heads().take(ACCOUNTS_LOOKED_AT).take_while(|(head, _)| *head < ticket);
            heads.filter_map(|head| line.next_younger(head, ticket)).any(|younger| younger < ticket)
        })
    }
}
