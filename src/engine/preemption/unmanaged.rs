//! The policy for an extender's gang, whose victims are kube-scheduler's other pods.

use super::{EvictionUnit, VictimPolicy, VictimSearch};
use crate::engine::placement::{PodSets, solver_for};
use crate::engine::state::{AllocationId, FreedResources, State};
use crate::model::PodId;

struct UnmanagedPolicy;

impl VictimPolicy for UnmanagedPolicy {
    const FREES: FreedResources = FreedResources::Room;

    fn try_take(search: &mut VictimSearch<'_, Self>, unit: usize) -> bool {
        search.take(unit, true);
        true
    }
}

/// As few of the first candidates as give the gang a place. Those that break a disruption budget go last.
pub fn find_unmanaged_victims(
    state: &mut State,
    pod_sets: &PodSets,
    candidates: &[PodId],
) -> Option<Vec<AllocationId>> {
    let candidates = candidates.iter().filter(|&&pod| state.is_staying(pod));
    let units: Vec<_> =
        candidates.filter_map(|&pod| state.allocations.allocation_of(pod)).map(EvictionUnit::lone).collect();
    let mut search = VictimSearch::new(state, units, UnmanagedPolicy);
    let (free, guarded): (Vec<usize>, Vec<usize>) = (0..search.units.len()).partition(|&unit| {
        search.take(unit, true);
        let is_free = search.budgets.are_kept();
        if !is_free {
            search.take(unit, false);
        }
        is_free
    });
    search.take_all(&free, false);
    let is_exact = search.count_places(pod_sets);
    let mut fits = |search: &mut VictimSearch<'_, UnmanagedPolicy>| {
        search.slot_count.missing() == 0 && (is_exact || solver_for(&mut search.tx, pod_sets).check().is_ok())
    };
    let victims =
        if fits(&mut search) { Vec::new() } else { search.take_enough(&[free, guarded].concat(), &mut fits)? };
    let needed = search.give_back(&victims, &mut fits);
    Some(needed.into_iter().map(|unit| search.units[unit].allocations[0]).collect())
}
