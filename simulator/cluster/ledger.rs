//! Books every moment of every wait to the reason that the scheduler would give.
//!
//! Gangs that stand in one lane wait for the same reason, so they share a pool, with a clock for each code. A gang
//! reads the clocks as it comes and as it goes, and a change of reason costs one question however many gangs wait.

use std::time::Duration;

use slotmap::SecondaryMap;

use super::Cluster;
use super::gangs::GangId;
use crate::engine::{EquivalenceClassId, first_in_class, shared_class};
use crate::model::{self, Code, HashMap, IndexMap, IndexSet};

/// How often a run may ask for a reason again: so often from the start, so often spread over its gangs' comings and
/// goings, and a little more in each instant. A run that needs more leaves some instants out.
const QUESTIONS_AT_FIRST: f64 = 50_000.0;
const QUESTIONS_SPREAD: f64 = 500_000.0;
const MOST_SPREAD_PER_INSTANT: f64 = 16.0;
const QUESTIONS_PER_INSTANT: f64 = 0.25;
/// A quiet stretch of more than this part of the time so far is never left out.
const LONG_STRETCH: u32 = 100;

/// Milliseconds, by code.
type Clocks = [u64; Code::ALL.len()];

#[derive(Default)]
pub struct Ledger {
    /// The gangs that something happened to in this instant.
    stirred: Vec<GangId>,
    waiters: HashMap<GangId, Waiter>,
    by_schedulers_id: SecondaryMap<model::GangId, GangId>,
    pools: IndexMap<PoolKey, Pool>,
    /// How many gangs wait with each code.
    pub backlog: [u32; Code::ALL.len()],
    questions_left: f64,
    questions_per_instant: f64,
    /// The scheduler's revision when all pools were last asked about.
    reviewed_at: u64,
    pub has_left_instants_out: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PoolKey {
    Lane(EquivalenceClassId),
    Alone(GangId),
}

struct Pool {
    code: Code,
    since: Duration,
    /// As they were at `since`.
    clocks: Clocks,
    members: IndexSet<GangId>,
}

struct Waiter {
    schedulers_id: Option<model::GangId>,
    pool: PoolKey,
    clocks_on_entry: Clocks,
}

impl Pool {
    fn clocks_at(&self, now: Duration) -> Clocks {
        let mut clocks = self.clocks;
        let clock = &mut clocks[self.code as usize];
        // The scheduler's timers may go on after the last change, so the end of a run can lie before `since`.
        *clock = (*clock + now.as_millis() as u64).saturating_sub(self.since.as_millis() as u64);
        clocks
    }
}

impl Ledger {
    pub fn new(gangs: usize) -> Self {
        let questions_per_instant =
            QUESTIONS_PER_INSTANT + (QUESTIONS_SPREAD / (2 * gangs.max(1)) as f64).min(MOST_SPREAD_PER_INSTANT);
        Ledger { questions_left: QUESTIONS_AT_FIRST, questions_per_instant, ..Ledger::default() }
    }

    pub fn stir(&mut self, gang: GangId) {
        if self.stirred.last() != Some(&gang) {
            self.stirred.push(gang);
        }
    }

    /// For the gangs that a step of the scheduler has looked at.
    pub fn stir_waiters(&mut self, changed: &[model::GangId]) {
        self.stirred.extend(changed.iter().filter_map(|&id| self.by_schedulers_id.get(id)));
    }

    fn set_code(&mut self, key: PoolKey, code: Code, now: Duration) {
        let Some(pool) = self.pools.get_mut(&key).filter(|pool| pool.code != code) else { return };
        self.backlog[pool.code as usize] -= pool.members.len() as u32;
        self.backlog[code as usize] += pool.members.len() as u32;
        pool.clocks = pool.clocks_at(now);
        pool.since = now;
        pool.code = code;
    }

    fn enter(&mut self, gang: GangId, schedulers_id: Option<model::GangId>, key: PoolKey, now: Duration) {
        let new = || Pool { code: Code::NoFit, since: now, clocks: Clocks::default(), members: IndexSet::default() };
        let pool = self.pools.entry(key).or_insert_with(new);
        pool.members.insert(gang);
        self.backlog[pool.code as usize] += 1;
        self.waiters.insert(gang, Waiter { schedulers_id, pool: key, clocks_on_entry: pool.clocks_at(now) });
        schedulers_id.map(|id| self.by_schedulers_id.insert(id, gang));
    }

    /// Gives the time that the gang has spent in its pool.
    fn leave(&mut self, gang: GangId, now: Duration) -> Option<Clocks> {
        let waiter = self.waiters.remove(&gang)?;
        waiter.schedulers_id.map(|id| self.by_schedulers_id.remove(id));
        let pool = self.pools.get_mut(&waiter.pool)?;
        let clocks = pool.clocks_at(now);
        self.backlog[pool.code as usize] -= 1;
        pool.members.swap_remove(&gang);
        if pool.members.is_empty() {
            self.pools.swap_remove(&waiter.pool);
        }
        Some(std::array::from_fn(|code| clocks[code].saturating_sub(waiter.clocks_on_entry[code])))
    }
}

/// At the end of an instant, when all is decided.
pub fn book_waits(cluster: &mut Cluster<'_>) {
    let Some(mut ledger) = cluster.ledger.take() else { return };
    let mut stirred = std::mem::take(&mut ledger.stirred);
    stirred.sort_unstable();
    stirred.dedup();
    for gang in stirred.drain(..) {
        sort_into_pool(cluster, &mut ledger, gang);
    }
    ledger.stirred = stirred;

    ledger.questions_left += ledger.questions_per_instant;
    if !ledger.pools.is_empty() && ledger.reviewed_at != cluster.scheduler.revision() {
        let now = cluster.api.now;
        let questions = ledger.pools.len() as f64;
        if questions <= ledger.questions_left
            || cluster.next_instant().is_none_or(|next| next - now > now / LONG_STRETCH)
        {
            ledger.questions_left -= questions;
            review_pools(cluster, &mut ledger);
        } else {
            ledger.has_left_instants_out = true;
        }
    }
    cluster.ledger = Some(ledger);
}

/// Ends the waits that last until the end of the run, and says whether any instant was left out.
pub fn close_ledger(cluster: &mut Cluster<'_>, end: Duration) -> bool {
    let Some(mut ledger) = cluster.ledger.take() else { return false };
    for gang in ledger.waiters.keys().copied().collect::<Vec<_>>() {
        end_wait(cluster, &mut ledger, gang, end);
    }
    ledger.has_left_instants_out
}

fn review_pools(cluster: &mut Cluster<'_>, ledger: &mut Ledger) {
    ledger.reviewed_at = cluster.scheduler.revision();
    for key in ledger.pools.keys().copied().collect::<Vec<_>>() {
        // Nothing happens to a gang when it comes to lead a strict queue, and yet its reason is then its own.
        let first = match key {
            PoolKey::Lane(lane) => first_in_class(&cluster.scheduler.engine().pending, lane),
            PoolKey::Alone(_) => None,
        };
        let first = first.and_then(|id| ledger.by_schedulers_id.get(id)).copied();
        let last = ledger.pools.get(&key).and_then(|pool| pool.members.last()).copied();
        for gang in first.into_iter().chain(last) {
            let Some(waiter) = ledger.waiters.get(&gang) else { continue };
            if waiter.pool != pool_for(cluster, gang, waiter.schedulers_id) {
                sort_into_pool(cluster, ledger, gang);
            }
        }
        ask_for_code(cluster, ledger, key);
    }
}

fn pool_for(cluster: &Cluster<'_>, gang: GangId, schedulers_id: Option<model::GangId>) -> PoolKey {
    schedulers_id
        .and_then(|id| shared_class(&cluster.scheduler.engine().pending, id))
        .map_or(PoolKey::Alone(gang), PoolKey::Lane)
}

fn sort_into_pool(cluster: &mut Cluster<'_>, ledger: &mut Ledger, gang: GangId) {
    let now = cluster.api.now;
    let Some(live) = cluster.gangs.get(&gang).filter(|live| !live.is_running()) else {
        return end_wait(cluster, ledger, gang, now);
    };
    let schedulers_id = live.key.as_ref().and_then(|key| cluster.scheduler.cache().find_gang(key));
    let key = pool_for(cluster, gang, schedulers_id);
    if ledger.waiters.get(&gang).is_none_or(|waiter| (waiter.pool, waiter.schedulers_id) != (key, schedulers_id)) {
        end_wait(cluster, ledger, gang, now);
        ledger.enter(gang, schedulers_id, key, now);
    }
    if ledger.pools[&key].members.len() == 1 {
        ask_for_code(cluster, ledger, key);
    }
}

fn ask_for_code(cluster: &mut Cluster<'_>, ledger: &mut Ledger, key: PoolKey) {
    let Some(gang) = ledger.pools.get(&key).and_then(|pool| pool.members.last()) else { return };
    let code = ledger.waiters[gang].schedulers_id.and_then(|id| cluster.scheduler.code_of(id));
    // As in the results, a gang that asks nothing of the scheduler is waiting for its pods.
    let code = code.or(matches!(key, PoolKey::Alone(_)).then_some(Code::WaitingForPods));
    if let Some(code) = code {
        ledger.set_code(key, code, cluster.api.now);
    }
}

fn end_wait(cluster: &mut Cluster<'_>, ledger: &mut Ledger, gang: GangId, now: Duration) {
    for (&code, millis) in Code::ALL.iter().zip(ledger.leave(gang, now).into_iter().flatten()) {
        cluster.records[gang].waited_for.add(Some(code), millis);
    }
}
