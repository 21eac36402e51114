//! What each account has used, as a mean that forgets the past at the rate of a half-life.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::State;
use crate::model::{Account, AccountId, Consumed, GangId, Time};

/// Beyond this, the idle accounts that have used least are forgotten.
const MAX_ACCOUNTS: usize = 10_000;
/// In accelerators.
const NEGLIGIBLE: f64 = 1e-9;
/// What runs counts as if it went on for this part of a half-life. By the past alone, all room would go to one account
/// until it had drawn level, and then all to the next.
const LOOKAHEADS_PER_HALF_LIFE: u32 = 14;
/// How often the accounts that have something running are put in order again. Between two ticks, a total moves by less
/// than a thousandth of what runs.
const TICKS_PER_HALF_LIFE: u32 = 1000;
const SHORTEST_TICK: Duration = Duration::from_mins(1);

/// Whole accelerators, and thousandths of CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InUse {
    pub accelerators: i64,
    pub cpus: i64,
}

#[derive(Clone, Default)]
struct AccountUsage {
    consumed: Consumed,
    as_of: Time,
    in_use: InUse,
}

impl AccountUsage {
    fn at(&self, time: Time, half_life: Duration) -> Consumed {
        let kept = (-time.since(self.as_of).div_duration_f64(half_life)).exp2();
        let mix = |past: f64, present: f64| past * kept + present * (1.0 - kept);
        Consumed {
            accelerators: mix(self.consumed.accelerators, self.in_use.accelerators as f64),
            cpus: mix(self.consumed.cpus, self.in_use.cpus as f64 / 1000.0),
        }
    }

    /// A logarithm with the decay taken out, so an idle total's is the same at any time.
    fn standing(&self, time: Time, half_life: Duration, weight: u64) -> u64 {
        const STEPS_PER_DOUBLING: f64 = (1 << 24) as f64;
        const ABOVE_ZERO: f64 = 2048.0;
        let used = self.at(time, half_life).in_accelerators() / weight as f64;
        ((used.log2() + time.since(Time(0)).div_duration_f64(half_life) + ABOVE_ZERO) * STEPS_PER_DOUBLING) as u64
    }

    fn is_idle(&self) -> bool {
        self.in_use == InUse::default()
    }
}

#[derive(Clone)]
pub struct UsageTotals {
    pub half_life: Duration,
    totals: BTreeMap<AccountId, AccountUsage>,
    /// Those that have something running.
    busy: BTreeSet<AccountId>,
    /// The others, by their standing without a weight.
    idle: BTreeSet<(u64, AccountId)>,
    /// Those whose gangs may have to move in line.
    changed: BTreeSet<AccountId>,
    next_tick: Time,
    revision: u64,
}

impl Default for UsageTotals {
    fn default() -> Self {
        let (totals, busy, idle, changed, next_tick, revision) = Default::default();
        UsageTotals { half_life: Duration::MAX, totals, busy, idle, changed, next_tick, revision }
    }
}

impl UsageTotals {
    pub fn of(&self, account: AccountId, now: Time) -> Consumed {
        self.totals.get(&account).map(|total| total.at(now, self.half_life)).unwrap_or_default()
    }

    pub fn all(&self, now: Time) -> impl Iterator<Item = (AccountId, Consumed)> {
        self.totals.iter().map(move |(&account, total)| (account, total.at(now, self.half_life)))
    }

    /// While it stays the same and nothing runs, the totals only decay.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn has_running(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Adds what an earlier scheduler had counted by `as_of`.
    pub fn recover(&mut self, account: AccountId, consumed: Consumed, as_of: Time, now: Time) {
        let left = AccountUsage { consumed, as_of, in_use: InUse::default() }.at(now, self.half_life);
        self.update(account, now, |total| {
            total.consumed.accelerators += left.accelerators;
            total.consumed.cpus += left.cpus;
        });
    }

    /// The least goes first. An idle account's never changes.
    pub fn standing(&self, Account { id, weight }: Account, now: Time) -> u64 {
        if weight == 0 {
            return u64::MAX;
        }
        let Some(total) = self.totals.get(&id) else { return 0 };
        let time = if total.is_idle() { total.as_of } else { now + self.half_life / LOOKAHEADS_PER_HALF_LIFE };
        total.standing(time, self.half_life, weight)
    }

    /// Without looking ahead, and by its weight.
    pub fn past_share(&self, Account { id, weight }: Account, now: Time) -> f64 {
        if weight == 0 { f64::INFINITY } else { self.of(id, now).in_accelerators() / weight as f64 }
    }

    pub(in crate::engine) fn note_change(&mut self, account: AccountId) {
        self.changed.insert(account);
    }

    /// The accounts whose standing may be another than when they were last taken.
    pub(in crate::engine) fn take_changed(&mut self, now: Time) -> BTreeSet<AccountId> {
        if now >= self.next_tick && !self.totals.is_empty() {
            self.next_tick = now + (self.half_life / TICKS_PER_HALF_LIFE).max(SHORTEST_TICK);
            self.changed.extend(&self.busy);
            self.forget_least(now);
        }
        std::mem::take(&mut self.changed)
    }

    fn forget_least(&mut self, now: Time) {
        while let Some(&(_, account)) = self.idle.first()
            && (self.totals.len() > MAX_ACCOUNTS || self.of(account, now).in_accelerators() < NEGLIGIBLE)
        {
            self.idle.pop_first();
            self.totals.remove(&account);
            self.changed.insert(account);
        }
    }

    fn count(&mut self, (account, in_use): (AccountId, InUse), sign: i64, now: Time) {
        self.update(account, now, |total| {
            total.in_use.accelerators = total.in_use.accelerators.saturating_add(sign * in_use.accelerators).max(0);
            total.in_use.cpus = total.in_use.cpus.saturating_add(sign * in_use.cpus).max(0);
        });
        self.revision += 1;
    }

    /// Brings the total up to date, and then changes it.
    fn update(&mut self, account: AccountId, now: Time, change: impl FnOnce(&mut AccountUsage)) {
        let as_idle = |total: &AccountUsage| (total.standing(total.as_of, self.half_life, 1), account);
        let total = self.totals.entry(account).or_default();
        if total.is_idle() {
            self.idle.remove(&as_idle(total));
        }
        (total.consumed, total.as_of) = (total.at(now, self.half_life), now);
        change(total);
        if total.is_idle() {
            self.busy.remove(&account);
            self.idle.insert(as_idle(total));
        } else {
            self.busy.insert(account);
        }
        self.changed.insert(account);
    }
}

impl State {
    /// Counts the gang's allocations against its account. That stays the same for as long as it has any.
    pub(super) fn count_usage(&mut self, gang: GangId) {
        let Some(admitted) = self.admitted.all.get_mut(gang) else { return };
        let terms = admitted.terms.as_ref().filter(|_| !admitted.allocations.is_empty());
        let account = terms.and_then(|terms| {
            admitted.counted.as_ref().map(|counted| counted.0).or(terms.account.map(|account| account.id))
        });
        let new = account.map(|account| (account, admitted.in_use));
        let old = std::mem::replace(&mut admitted.counted, new.map(Box::new)).map(|old| *old);
        if old != new {
            old.into_iter().for_each(|old| self.usage.count(old, -1, self.now));
            new.into_iter().for_each(|new| self.usage.count(new, 1, self.now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const START: Time = Time(1_800_000_000_000);

    fn run(usage: &mut UsageTotals, account: u64, accelerators: i64, from: Time, until: Time) {
        let entry = (AccountId(account), InUse { accelerators, cpus: 0 });
        usage.count(entry, 1, from);
        usage.count(entry, -1, until);
    }

    #[test]
    fn usage_halves_with_each_half_life() {
        let mut usage = UsageTotals { half_life: DAY, ..UsageTotals::default() };
        run(&mut usage, 1, 8, START, START + DAY);
        assert_eq!([1, 2, 3].map(|days| usage.of(AccountId(1), START + DAY * days).accelerators), [4.0, 2.0, 1.0]);
    }

    #[test]
    fn of_too_many_accounts_those_that_used_least_are_forgotten() {
        let mut usage = UsageTotals { half_life: DAY, ..UsageTotals::default() };
        (1..=12_000).for_each(|account| run(&mut usage, account, account as i64, START, START + SHORTEST_TICK));
        usage.take_changed(START + SHORTEST_TICK);
        assert!(usage.all(START + SHORTEST_TICK).map(|(account, _)| account.0).eq(2_001..=12_000));
        usage.take_changed(START + DAY * 60);
        assert_eq!(usage.all(START + DAY * 60).count(), 0);
    }
}
