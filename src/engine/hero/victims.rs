//! From the units of a search to the gangs that lose them.

use super::{HeroVictim, Purpose};
use crate::engine::preemption::EvictionUnit;
use crate::engine::state::State;
use crate::model::{Amount, GangId, IndexMap, Time};

/// With the work that each would lose at that time.
pub fn hero_victims<'a>(
    state: &State,
    units: impl Iterator<Item = &'a EvictionUnit>,
    at: Time,
    purpose: Purpose,
) -> Vec<HeroVictim> {
    let mut victims = IndexMap::<GangId, HeroVictim>::default();
    let (wholes, singles): (Vec<&EvictionUnit>, Vec<&EvictionUnit>) = units.partition(|unit| unit.class.entire_gang);
    for &EvictionUnit { gang, queue, class, ref allocations, .. } in wholes.into_iter().chain(singles) {
        let victim = victims.entry(gang).or_insert_with(|| HeroVictim {
            gang,
            queue: state.quotas[queue].key.clone(),
            pods: Vec::new(),
            entire_gang: class.entire_gang,
            lost: 0,
            purpose,
            is_backfilled: false,
        });
        if victim.entire_gang && !class.entire_gang {
            continue;
        }
        let checkpoint = state.terms_of(gang).and_then(|terms| terms.checkpoint);
        for allocation in state.allocations.each(allocations).filter(|allocation| allocation.is_staying()) {
            let Some(pod) = allocation.pod else { continue };
            let millis = at.since(allocation.since.max(checkpoint.unwrap_or(allocation.since))).as_millis() as Amount;
            victim.lost += allocation.load.request.accelerators().saturating_mul(millis);
            victim.pods.push(pod);
        }
    }
    victims.into_values().collect()
}
