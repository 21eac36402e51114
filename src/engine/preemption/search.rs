//! The search for the victims that lose the least work.
//!
//! Candidates are taken in some order until the gang fits, and then all that it can do without are given back. That is
//! done for a few orders, and a bounded search over the cheapest candidates improves on the best of them.

use std::cmp::Reverse;

use super::budgets::Budgets;
use super::candidates::PreemptionReason;
use super::requeue::Lack;
use super::rules::Pass;
use super::units::{EvictionUnit, VictimClass};
use crate::engine::placement::STEP_BUDGET;
use crate::engine::placement::slot_count::SlotCount;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::transaction::{Extent, Transaction};
use crate::engine::{Effort, Engine};
use crate::model::{Amount, GangId, HashMap, Name};

/// What removing an allocation is taken to cost, and a probe for each pod, in the solver's steps.
const STEPS_PER_ALLOCATION: u64 = 100;
/// For a gang of more pods, a probe for each victim would take too long, so its places are counted first.
const PROBED_PODS: u32 = 64;

/// The work that is lost in each class, the highest class first. The least is the best.
pub type Loss = Vec<(VictimClass, Amount)>;

type SortKey = (Option<VictimClass>, Amount, u32);

pub struct Search<'a> {
    pub tx: Transaction<'a>,
    pub preemptor: &'a AttemptContext,
    pub assignment: &'a FlavorAssignment,
    /// The cheapest first.
    pub units: Vec<EvictionUnit>,
    pub pass: Pass,
    pub budgets: Budgets,
    /// See [`Engine::shares_with`].
    pub shares: Vec<Amount>,
    /// How many members have been taken singly: of each gang, and of each of its roles.
    pub members_taken: HashMap<(GangId, Option<Name>), u32>,
    /// How many of the units that are taken oblige the gang to end within its queue's share.
    obliging: u32,
    /// A large gang's places, and whether their number says all.
    slot_count: Option<(SlotCount, bool)>,
    effort: &'a mut Effort,
    pub steps: u64,
}

impl<'a> Search<'a> {
    pub fn new(
        engine: &'a mut Engine,
        preemptor: &'a AttemptContext,
        assignment: &'a FlavorAssignment,
        mut units: Vec<EvictionUnit>,
        effort: &'a mut Effort,
    ) -> Self {
        units.sort_by_key(|unit| {
            (unit.class, unit.work, Reverse(unit.queued), Reverse(unit.allocations.first().copied()))
        });
        let budgets = Budgets::new(engine, &units);
        let steps = STEPS_PER_ALLOCATION * units.len() as u64;
        let (pass, members_taken) = Default::default();
        let shares = engine.shares_with(preemptor, &assignment.total);
        let pod_sets = engine.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let slot_count = (pod_sets.pods() > PROBED_PODS).then(|| engine.slot_count_for(&pod_sets)).flatten();
        Search {
            tx: engine.begin(),
            preemptor,
            assignment,
            units,
            pass,
            budgets,
            shares,
            members_taken,
            obliging: 0,
            slot_count,
            effort,
            steps,
        }
    }

    /// It leaves nothing taken.
    pub fn run(&mut self, pass: Pass) -> Option<Vec<EvictionUnit>> {
        self.pass = pass;
        let best = if self.fits() { Some(Vec::new()) } else { self.best_set() };
        self.effort.spend(std::mem::take(&mut self.steps));
        Some(best?.into_iter().map(|unit| self.units[unit].clone()).collect())
    }

    fn best_set(&mut self) -> Option<Vec<usize>> {
        let cheapest: Vec<usize> =
            (0..self.units.len()).filter(|&unit| self.pass.admits(self.units[unit].class.reason)).collect();
        let mut best = self.follow(&cheapest);
        if best.is_none() && !self.with_taken(&cheapest, Search::fits) {
            return None;
        }
        // Nothing beats the one cheapest candidate.
        if best.as_deref() == cheapest.get(..1) {
            return best;
        }
        let highest = best.as_ref().and_then(|best| best.iter().map(|&unit| self.units[unit].class).max());
        let mut pool = cheapest;
        pool.retain(|&unit| self.is_fair() || highest.is_none_or(|highest| self.units[unit].class <= highest));
        for order in self.other_orders(&pool, best.is_none()) {
            if best.is_none() || self.steps < STEP_BUDGET {
                let found = self.follow(&order);
                best = best.into_iter().chain(found).min_by_key(|set| self.loss(set));
            }
        }
        self.improve(pool, best)
    }

    pub(super) fn is_fair(&self) -> bool {
        self.tx.quotas.is_fair(self.preemptor.key.queue)
    }

    fn other_orders(&self, pool: &[usize], is_desperate: bool) -> Vec<Vec<usize>> {
        let sorted = |key: &dyn Fn(&EvictionUnit) -> SortKey| {
            let mut order = pool.to_vec();
            order.sort_by_cached_key(|&unit| key(&self.units[unit]));
            order
        };
        let nodes = |unit: &EvictionUnit| {
            unit.allocations.iter().map(|&allocation| self.tx.allocations[allocation].node).collect::<Vec<_>>()
        };
        let mut work_on = HashMap::default();
        for unit in pool.iter().map(|&unit| &self.units[unit]) {
            for node in nodes(unit) {
                *work_on.entry(node).or_insert(0) += unit.work / unit.allocations.len() as Amount;
            }
        }
        let by_node = |unit: &EvictionUnit| {
            let (work, node) = nodes(unit).into_iter().map(|node| (work_on[&node], node.0)).min().unwrap_or_default();
            (Some(unit.class), work, node)
        };
        let mut orders = vec![sorted(&|unit| (Some(unit.class), unit.work / unit.size.max(1), 0)), sorted(&by_node)];
        // Small victims can bring a queue within its share before the large one that is needed has its turn.
        if is_desperate {
            orders.push(sorted(&|unit| (None, -unit.size, 0)));
        }
        orders
    }

    fn follow(&mut self, order: &[usize]) -> Option<Vec<usize>> {
        if !self.is_fair() {
            return self.take_enough(order.to_vec());
        }
        // Working out whose turn it is costs more than the rest, so it is done only as far as needed.
        let mut most = 16;
        loop {
            let order = self.interleave(order, most);
            let is_all = order.len() < most;
            match self.take_enough(order) {
                None if !is_all => most *= 8,
                found => return found,
            }
        }
    }

    /// Takes ever longer stretches of the order until the gang fits, and gives back what it can.
    fn take_enough(&mut self, order: Vec<usize>) -> Option<Vec<usize>> {
        let mut taken = Vec::new();
        let mut rest = order.into_iter();
        loop {
            let before = taken.len();
            while taken.len() <= 2 * before
                && let Some(unit) = rest.next()
            {
                taken.extend(self.try_take(unit).then_some(unit));
            }
            if taken.len() == before {
                self.take_all(&taken, false);
                return None;
            }
            if self.fits() {
                return Some(self.needed_of(&taken));
            }
        }
    }

    /// The units are taken, and the gang fits. It gives those that can't be spared, and leaves nothing taken.
    pub(super) fn needed_of(&mut self, taken: &[usize]) -> Vec<usize> {
        let mut needed = Vec::new();
        let was_obliged = self.obliging > 0;
        self.give_back(taken, &mut needed);
        needed.reverse();
        // Victims that only kept the gang within its share are needless once no other victim obliges it to be.
        if was_obliged && self.obliging == 0 {
            return self.needed_of(&needed);
        }
        self.take_all(&needed, false);
        needed
    }

    /// The later ones first, and by halves, so that few victims among many candidates cost few trials.
    fn give_back(&mut self, units: &[usize], needed: &mut Vec<usize>) {
        self.take_all(units, false);
        if self.fits() {
            return;
        }
        self.take_all(units, true);
        if units.len() <= 1 {
            return needed.extend(units);
        }
        let (earlier, later) = units.split_at(units.len() / 2);
        self.give_back(later, needed);
        self.give_back(earlier, needed);
    }

    pub(super) fn loss(&self, set: &[usize]) -> Loss {
        let mut loss: Loss = set.iter().map(|&unit| (self.units[unit].class, self.units[unit].work)).collect();
        loss.sort_unstable_by_key(|(class, _)| Reverse(*class));
        loss.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
        loss
    }

    pub(super) fn fits(&mut self) -> bool {
        let queue = self.preemptor.key.queue;
        let total = &self.assignment.total;
        self.tx.shortage(self.preemptor, total).is_none()
            && (self.obliging == 0 || self.tx.quotas.is_entitled(queue, total))
            && self.has_place()
    }

    fn has_place(&mut self) -> bool {
        if let Some((slot_count, _)) =
            self.slot_count.as_ref().filter(|(slot_count, is_exact)| *is_exact || slot_count.missing() > 0)
        {
            return slot_count.missing() == 0;
        }
        let pod_sets = self.tx.pod_sets_table.pod_sets(self.assignment.sets_id).clone();
        let mut solver = self.tx.solver(&pod_sets);
        let fits = solver.probe();
        self.steps += solver.steps_spent() + STEPS_PER_ALLOCATION * u64::from(pod_sets.pods());
        fits
    }

    /// Takes a unit, or gives it back, whatever the rules say.
    pub(super) fn take(&mut self, index: usize, is_taken: bool) {
        let unit = &self.units[index];
        for &allocation in &unit.allocations {
            self.tx.set_removed(allocation, Extent::RoomAndQuota, is_taken);
        }
        self.steps += STEPS_PER_ALLOCATION * unit.allocations.len() as u64;
        for &allocation in unit
            .allocations
            .iter()
            .filter(|&&allocation| self.tx.allocations[allocation].removals == u8::from(is_taken))
        {
            self.budgets.spend(allocation, if is_taken { 1 } else { -1 });
            if let Some((slot_count, _)) = &mut self.slot_count {
                slot_count.recount(self.tx.allocations[allocation].node, &self.tx.cluster);
            }
        }
        if unit.class.reason == PreemptionReason::ReclaimWithinShare {
            self.obliging = if is_taken { self.obliging + 1 } else { self.obliging - 1 };
        }
        if !unit.class.entire_gang {
            for role in [None, Some(self.tx.allocations[unit.allocations[0]].role.clone())] {
                let count = self.members_taken.entry((unit.gang, role)).or_default();
                *count = if is_taken { *count + 1 } else { *count - 1 };
            }
        }
    }

    pub(super) fn take_all(&mut self, units: &[usize], is_taken: bool) {
        for &unit in units.iter() {
            self.take(unit, is_taken);
        }
    }

    fn with_taken<T>(&mut self, units: &[usize], trial: impl FnOnce(&mut Self) -> T) -> T {
        self.take_all(units, true);
        let result = trial(self);
        self.take_all(units, false);
        result
    }

    /// What the gang lacks even without all the candidates.
    pub fn lack(&mut self) -> Option<Lack> {
        let wholes: Vec<usize> = (0..self.units.len()).filter(|&unit| self.units[unit].class.entire_gang).collect();
        let allocations: Vec<_> = wholes.iter().flat_map(|&unit| &self.units[unit].allocations).copied().collect();
        let preemptor = self.preemptor;
        let assignment = self.assignment;
        let of_quota = self.tx.begin().refund(&allocations).lack_of_quota(preemptor, assignment);
        of_quota.or_else(|| {
            if self.tx.pod_sets_table.pod_sets(assignment.sets_id).is_uniform() {
                self.tx.lack_of_places(assignment, &allocations)
            } else {
                self.with_taken(&wholes, |search| (!search.has_place()).then(|| search.tx.lack_of_room(assignment)))
            }
        })
    }
}
