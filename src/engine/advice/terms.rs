//! The annotations and the priority with which a gang would pass those that it waits behind.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::rehearsal::Rehearsal;
use super::{least_that_works, patience};
use crate::engine::Engine;
use crate::model::{Demand, GangId, Remedy, format_duration};

/// Those above are Kubernetes' own.
const HIGHEST_PRIORITY: i32 = 1_000_000_000;

impl Engine {
    pub fn better_terms(&mut self, gang: GangId) -> Vec<Remedy> {
        let Some(lane) = self.line.lane_of(gang) else { return Vec::new() };
        if self.never_starts(lane.plea.queue, &lane.offer.clone()).is_some() {
            return Vec::new();
        }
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
        remedies.extend(self.higher_priority(gang, demand));
        remedies
    }

    /// The least priority with which it starts now, if possible without victims; or else that puts it first.
    fn higher_priority(&self, gang: GangId, demand: &Demand) -> Option<Remedy> {
        let waiting = || self.line.all().filter(|(id, _)| *id != gang).map(|(_, other)| other.demand.rank.priority.0);
        let running = self.tenants.all.values().filter_map(|tenant| Some(tenant.terms.as_ref()?.priority));
        let just_above =
            |priority: i32| (demand.rank.priority.0..HIGHEST_PRIORITY).contains(&priority).then(|| priority + 1);
        let least = |rivals: Vec<i32>, preempts: bool| {
            let priorities: BTreeSet<i32> = rivals.into_iter().filter_map(just_above).collect();
            let priorities = Vec::from_iter(priorities);
            let mut effort = patience();
            let count = least_that_works(priorities.len() as u32, |count| {
                let mut changed = Demand { preempts, ..demand.clone() };
                changed.rank.priority = Reverse(priorities[count as usize - 1]);
                Rehearsal::start_after(self, gang, &mut effort, |engine| engine.submit(gang, changed)).map(|_| count)
            })?;
            Some(Remedy::HigherPriority { priority: priorities[count as usize - 1], starts_now: true, preempts })
        };
        let first_in_queue = || {
            let ahead = self.line.ahead_of(gang).filter_map(|(_, other)| self.demand_of(other));
            let priority = just_above(ahead.map(|other| other.rank.priority.0).max()?)?;
            Some(Remedy::HigherPriority { priority, starts_now: false, preempts: false })
        };
        least(waiting().collect(), false)
            .or_else(|| demand.preempts.then(|| least(waiting().chain(running).collect(), true)).flatten())
            .or_else(first_in_queue)
    }
}
