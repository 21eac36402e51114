//! The annotations and the priority with which a gang would pass those that it waits behind.

use std::cmp::Reverse;
use std::time::Duration;

use super::patience;
use super::rehearsal::Rehearsal;
use crate::engine::Engine;
use crate::model::{Demand, GangId, Remedy, format_duration};

impl Engine {
    /// None of them evicts anybody.
    pub fn better_terms(&self, gang: GangId) -> Vec<Remedy> {
        let Some(demand) = self.demand_to_advise_on(gang) else { return Vec::new() };
        let (mut remedies, mut effort) = (Vec::new(), patience());
        let mut suggest = |remedy: Remedy, change: &dyn Fn(&mut Demand)| {
            let mut changed = Demand { preempts: false, ..demand.clone() };
            change(&mut changed);
            let starts =
                Rehearsal::start_after(self, gang, &mut effort, |engine| engine.submit(gang, changed)).is_some();
            remedies.extend(starts.then_some(remedy));
            starts
        };
        let root = self.line.lane_of(gang).map(|lane| lane.root);
        let (rights, holds) = (self.rights(gang), root.into_iter().flat_map(|root| self.reserves.binding(root)));
        let holds: Vec<_> = holds.filter(|(holder, _)| !rights.contains(holder)).collect();

        let mut minutes: Vec<u64> =
            holds.iter().filter_map(|(_, own)| Some(own.until?.since(self.now).as_secs() / 60)).collect();
        minutes.sort_unstable_by_key(|own| Reverse(*own));
        minutes.dedup();
        for runtime in minutes.into_iter().filter(|own| *own > 0).map(|own| Duration::from_secs(own * 60)) {
            let remedy = Remedy::DeclareRuntime { runtime: format_duration(runtime) };
            if suggest(remedy, &|demand| demand.filler.runtime = Some(runtime)) {
                break;
            }
        }
        if holds.iter().any(|(_, own)| own.lends) && !demand.filler.preemptible {
            suggest(Remedy::Preemptible, &|demand| demand.filler.preemptible = true);
        }
        let seniors = holds.iter().filter_map(|(holder, _)| self.starver_of(holder)).chain(self.line.blocker_of(gang));
        let highest = seniors.filter_map(|other| Some(self.line.get(other)?.demand.rank.priority.0)).max();
        if let Some(priority) = highest.and_then(|own| own.checked_add(1)).filter(|own| *own > demand.rank.priority.0) {
            suggest(Remedy::HigherPriority { priority }, &|demand| demand.rank.priority = Reverse(priority));
        }
        remedies
    }
}
