//! How many more pods each PodDisruptionBudget lets go.

use smallvec::SmallVec;

use super::EvictionUnit;
use crate::engine::state::{Allocation, AllocationId, State};
use crate::model::{Allowance, DisruptionBudget, HashMap, Name};

#[derive(Default)]
pub struct Budgets {
    /// The budgets that cover each candidate's allocation, if there are any.
    of_allocation: HashMap<AllocationId, SmallVec<[usize; 1]>>,
    left: Vec<i64>,
    overdrawn: usize,
}

impl Budgets {
    pub fn new(state: &State, units: &[EvictionUnit]) -> Budgets {
        let mut budgets = Budgets::default();
        let mut by_namespace = HashMap::<&Name, Vec<(&DisruptionBudget, Option<usize>)>>::default();
        for (namespace, budget) in
            state.budgets.iter().flat_map(|budget| budget.pods.namespaces.first().zip(Some(budget)))
        {
            by_namespace.entry(namespace).or_default().push((budget, None));
        }
        for &allocation in units.iter().filter(|unit| unit.class.entire_gang).flat_map(|unit| &unit.allocations) {
            let allocated = &state.allocations[allocation];
            for (budget, index) in by_namespace.get_mut(&allocated.identity.namespace).into_iter().flatten() {
                if covers(state, budget, allocated) {
                    let index = *index.get_or_insert_with(|| {
                        budgets.left.push(allowed(state, budget));
                        budgets.left.len() - 1
                    });
                    budgets.of_allocation.entry(allocation).or_default().push(index);
                }
            }
        }
        budgets
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    pub fn are_kept(&self) -> bool {
        self.overdrawn == 0
    }

    /// Counts the allocation's pod as evicted (`1`), or no longer (`-1`).
    pub fn spend(&mut self, allocation: AllocationId, sign: i64) {
        for &budget in self.of_allocation.get(&allocation).into_iter().flatten() {
            self.overdrawn -= usize::from(self.left[budget] < 0);
            self.left[budget] -= sign;
            self.overdrawn += usize::from(self.left[budget] < 0);
        }
    }
}

fn covers(state: &State, budget: &DisruptionBudget, allocation: &Allocation) -> bool {
    allocation.is_working() && state.namespaces.selects(&budget.pods, &allocation.identity)
}

fn allowed(state: &State, budget: &DisruptionBudget) -> i64 {
    let pods = || {
        state.allocations.candidates(&budget.pods).filter(|allocation| covers(state, budget, allocation)).count() as u64
    };
    let allowed = match budget.allowance {
        Allowance::Pods(count) => count.into(),
        Allowance::AllBut(count) => pods().saturating_sub(count.into()),
        Allowance::Percent(percent) => (pods() * u64::from(percent)).div_ceil(100),
        Allowance::AllButPercent(percent) => pods() * u64::from(100_u32.saturating_sub(percent)) / 100,
    };
    allowed as i64
}
