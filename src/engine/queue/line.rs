//! Gangs in the order of their turns, kept so that all those of an account change places at the cost of one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Bound::{Excluded, Unbounded};

use super::AgeKey;
use crate::model::{AccountId, Rank};

pub fn with_usage((rank, gang): AgeKey, usage: u64) -> AgeKey {
    (Rank { usage, ..rank }, gang)
}

/// A gang's ticket with its account's standing, and that account.
pub type Place = (AgeKey, Option<AccountId>);

/// The places of one account must all have the same standing.
#[derive(Clone, Default)]
pub struct Line {
    /// Without usage.
    by_age: BTreeSet<AgeKey>,
    /// Once a gang with an account has joined.
    turns: Option<Box<Turns>>,
}

#[derive(Clone, Default)]
struct Turns {
    /// Without usage. Each has a ticket, and `None` is for searching.
    by_account: BTreeSet<(Option<AccountId>, Option<AgeKey>)>,
    /// The first of each account.
    heads: BTreeMap<AgeKey, Option<AccountId>>,
}

impl Turns {
    /// The account's first ticket, or the one after this. Both are without usage.
    fn next_of(&self, account: Option<AccountId>, after: Option<AgeKey>) -> Option<AgeKey> {
        let next = self.by_account.range((Excluded((account, after)), Unbounded)).next();
        next.filter(|(other, _)| *other == account)?.1
    }

    fn insert(&mut self, (ticket, account): Place) {
        let head = self.next_of(account, None).map(|head| with_usage(head, ticket.0.usage));
        self.by_account.insert((account, Some(with_usage(ticket, 0))));
        if head.is_none_or(|head| ticket < head) {
            head.map(|head| self.heads.remove(&head));
            self.heads.insert(ticket, account);
        }
    }

    fn remove(&mut self, (ticket, account): Place) {
        self.by_account.remove(&(account, Some(with_usage(ticket, 0))));
        if self.heads.remove(&ticket).is_some() {
            self.heads.extend(self.next_of(account, None).map(|next| (with_usage(next, ticket.0.usage), account)));
        }
    }

    fn followers(&self, (ticket, account): Place) -> [Option<Place>; 2] {
        let own = self.next_of(account, Some(with_usage(ticket, 0)));
        let mut heads = self.heads.range(ticket..).map(|(&head, &account)| (head, account));
        let next_head = heads.next().filter(|(head, _)| *head == ticket).and_then(|_| heads.next());
        [own.map(|own| (with_usage(own, ticket.0.usage), account)), next_head]
    }

    fn in_order(&self) -> impl Iterator<Item = AgeKey> {
        let first = self.heads.first_key_value().map(|(&head, &account)| Reverse((head, account)));
        let mut open = BinaryHeap::from_iter(first);
        std::iter::from_fn(move || {
            let Reverse(place) = open.pop()?;
            open.extend(self.followers(place).into_iter().flatten().map(Reverse));
            Some(place.0)
        })
    }
}

impl Line {
    pub fn insert(&mut self, place @ (ticket, account): Place) {
        if account.is_some() && self.turns.is_none() {
            let turns = self.turns.insert(Box::default());
            self.by_age.iter().for_each(|&earlier| turns.insert((earlier, None)));
        }
        self.by_age.insert(with_usage(ticket, 0));
        self.turns.iter_mut().for_each(|turns| turns.insert(place));
    }

    pub fn remove(&mut self, place: Place) {
        if self.by_age.remove(&with_usage(place.0, 0)) {
            self.turns.iter_mut().for_each(|turns| turns.remove(place));
        }
    }

    /// The account's first ticket, if it has this standing.
    pub fn head_of(&self, account: AccountId, usage: u64) -> Option<AgeKey> {
        Some(with_usage(self.turns.as_ref()?.next_of(Some(account), None)?, usage))
    }

    /// Gives another standing to the account whose first ticket this is.
    pub fn move_account(&mut self, head: AgeKey, usage: u64) {
        if let Some(turns) = &mut self.turns
            && let Some(account) = turns.heads.remove(&head)
        {
            turns.heads.insert(with_usage(head, usage), account);
        }
    }

    pub fn len(&self) -> usize {
        self.by_age.len()
    }

    pub fn takes_turns(&self) -> bool {
        self.turns.is_some()
    }

    pub fn first(&self) -> Option<AgeKey> {
        self.turns.as_ref().map_or_else(|| self.oldest(), |turns| turns.heads.keys().next().copied())
    }

    /// The one that would be first but for usage. It is without that.
    pub fn oldest(&self) -> Option<AgeKey> {
        self.by_age.first().copied()
    }

    /// The one that would be last but for usage. It is without that.
    pub fn youngest(&self) -> Option<AgeKey> {
        self.by_age.last().copied()
    }

    /// Whether the ticket is the first or the oldest, or would be.
    pub fn is_at_front(&self, ticket: AgeKey) -> bool {
        self.first().zip(self.oldest()).is_none_or(|(first, oldest)| ticket <= first || with_usage(ticket, 0) <= oldest)
    }

    pub fn iter(&self) -> impl Iterator<Item = AgeKey> {
        let by_age = self.turns.is_none().then(|| self.by_age.iter().copied());
        by_age.into_iter().flatten().chain(self.turns.iter().flat_map(|turns| turns.in_order()))
    }

    /// Every place but the first follows exactly one earlier place. So a heap of followers goes through the line.
    pub fn followers(&self, place: Place) -> impl Iterator<Item = AgeKey> + use<> {
        let by_age = || [self.by_age.range((Excluded(place.0), Unbounded)).next().map(|&next| (next, None)), None];
        let followers = self.turns.as_ref().map_or_else(by_age, |turns| turns.followers(place));
        followers.into_iter().flatten().map(|(ticket, _)| ticket)
    }

    /// The first place of each account, in order.
    pub fn heads(&self) -> impl DoubleEndedIterator<Item = Place> {
        self.turns.iter().flat_map(|turns| &turns.heads).map(|(&head, &account)| (head, account))
    }

    /// The next ticket of the place's account that would come after this one but for usage.
    pub fn next_younger(&self, (head, account): Place, than: AgeKey) -> Option<AgeKey> {
        Some(with_usage(self.turns.as_ref()?.next_of(account, Some(with_usage(than, 0)))?, head.0.usage))
    }
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;

    use super::*;
    use crate::model::{GangId, Time, Urgency};

    #[test]
    fn a_line_is_in_the_order_that_sorting_gives() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut gangs = SlotMap::<GangId, ()>::default();
        for _ in 0..200 {
            let (mut line, mut places, mut standings) = (Line::default(), Vec::<Place>::new(), [0; 5]);
            for arrival in 0..60 {
                let index = rng.usize(0..standings.len());
                let account = (index > 0).then_some(AccountId(index as u64));
                match (rng.u8(0..4), account) {
                    (0, _) if !places.is_empty() => line.remove(places.remove(rng.usize(0..places.len()))),
                    (1, Some(id)) => {
                        let usage = rng.u64(0..3);
                        let head = line.head_of(id, std::mem::replace(&mut standings[index], usage));
                        head.into_iter().for_each(|head| line.move_account(head, usage));
                        places.iter_mut().filter(|place| place.1 == account).for_each(|place| place.0.0.usage = usage);
                    }
                    _ => {
                        let (priority, created) = (Reverse(rng.i32(0..2)), Time(rng.i64(0..20)));
                        let (urgency, usage) = (Urgency::Normal, standings[index]);
                        let rank = Rank { urgency, priority, elastic: false, usage, created, arrival };
                        places.push(((rank, gangs.insert(())), account));
                        line.insert(places[places.len() - 1]);
                    }
                }
                places.sort_unstable();
                assert!(line.iter().eq(places.iter().map(|place| place.0)));
                assert_eq!(line.first(), places.first().map(|place| place.0));
                let mut followers: Vec<_> = places.iter().flat_map(|&place| line.followers(place)).collect();
                followers.sort_unstable();
                assert!(line.iter().skip(1).eq(followers));
            }
        }
    }
}
