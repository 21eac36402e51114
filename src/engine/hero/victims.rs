//! From the units of a search to the gangs that lose them.

use super::{HeroVictim, Purpose};
use crate::engine::Engine;
use crate::engine::preempt::Unit;
use crate::model::{Amount, GangId, IndexMap, Time};

impl Engine {
    /// With the work that each would lose at that time.
    pub(super) fn hero_victims<'a>(
        &self,
        units: impl Iterator<Item = &'a Unit>,
        at: Time,
        purpose: Purpose,
    ) -> Vec<HeroVictim> {
        let mut victims = IndexMap::<GangId, HeroVictim>::default();
        let (wholes, singles): (Vec<&Unit>, Vec<&Unit>) = units.partition(|unit| unit.class.whole);
        for &Unit { gang, queue, class, ref seats, .. } in wholes.into_iter().chain(singles) {
            let victim = victims.entry(gang).or_insert_with(|| HeroVictim {
                gang,
                queue: self.quotas[queue].key.clone(),
                pods: Vec::new(),
                whole: class.whole,
                lost: 0,
                purpose,
                is_guest: false,
            });
            if victim.whole && !class.whole {
                continue;
            }
            let checkpoint = self.tenants.all[gang].terms.as_ref().and_then(|terms| terms.checkpoint);
            for resident in seats.iter().map(|&seat| &self.residents[seat]).filter(|own| own.leaves_by.is_none()) {
                let Some(pod) = resident.pod else { continue };
                let millis = at.since(resident.since.max(checkpoint.unwrap_or(resident.since))).as_millis() as Amount;
                victim.lost += resident.seat.load.request.accelerators().saturating_mul(millis);
                victim.pods.push(pod);
            }
        }
        victims.into_values().collect()
    }
}
