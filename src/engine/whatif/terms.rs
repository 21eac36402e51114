//! The annotations and the priority with which a gang would pass those that it waits behind.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::copy::WhatIf;
use super::{generous_effort, least_that_works};
use crate::engine::Engine;
use crate::model::{GangId, GangRequest, Remedy, format_duration};

/// Those above are Kubernetes' own.
const HIGHEST_PRIORITY: i32 = 1_000_000_000;

impl Engine {
    pub fn better_terms(&mut self, gang: GangId) -> Vec<Remedy> {
        let Some(class) = self.scheduling_queue.class_of(gang) else { return Vec::new() };
        if self.never_starts(class.key.queue, &class.assignments.clone()).is_some() {
            return Vec::new();
        }
        let Some(request) = self.request_to_advise_on(gang) else { return Vec::new() };
        let mut remedies = Vec::new();
        let mut effort = generous_effort();
        let mut suggest = |remedy: Remedy, change: &dyn Fn(&mut GangRequest)| {
            let mut changed = GangRequest { preempts: false, ..request.clone() };
            change(&mut changed);
            let starts = WhatIf::start_after(self, gang, &mut effort, |engine| engine.submit(gang, changed)).is_some();
            remedies.extend(starts.then_some(remedy));
            starts
        };
        let root = self.scheduling_queue.class_of(gang).map(|class| class.root);
        let bypassable = self.bypassable_reservations(gang);
        let holds = root.into_iter().flat_map(|root| self.reservations.binding(root));
        let holds: Vec<_> = holds.filter(|(owner, _)| !bypassable.contains(owner)).collect();

        let mut minutes: Vec<u64> = holds
            .iter()
            .filter_map(|(_, reservation)| Some(reservation.until?.since(self.now).as_secs() / 60))
            .collect();
        minutes.sort_unstable_by_key(|count| Reverse(*count));
        minutes.dedup();
        for runtime in minutes.into_iter().filter(|count| *count > 0).map(|count| Duration::from_secs(count * 60)) {
            let remedy = Remedy::DeclareRuntime { runtime: format_duration(runtime) };
            if suggest(remedy, &|request| request.backfill.runtime = Some(runtime)) {
                break;
            }
        }
        if holds.iter().any(|(_, reservation)| reservation.lends) && !request.backfill.preemptible {
            suggest(Remedy::Preemptible, &|request| request.backfill.preemptible = true);
        }
        remedies.extend(self.higher_priority(gang, request));
        remedies
    }

    /// The least priority with which it starts now, if possible without victims; or else that puts it first.
    fn higher_priority(&self, gang: GangId, request: &GangRequest) -> Option<Remedy> {
        let waiting = || {
            self.scheduling_queue.all().filter(|(id, _)| *id != gang).map(|(_, other)| other.request.rank.priority.0)
        };
        let running =
            self.admitted_gangs.all.values().filter_map(|admitted_gang| Some(admitted_gang.terms.as_ref()?.priority));
        let just_above =
            |priority: i32| (request.rank.priority.0..HIGHEST_PRIORITY).contains(&priority).then(|| priority + 1);
        let least = |rivals: Vec<i32>, preempts: bool| {
            let priorities: BTreeSet<i32> = rivals.into_iter().filter_map(just_above).collect();
            let priorities = Vec::from_iter(priorities);
            let mut effort = generous_effort();
            let count = least_that_works(priorities.len() as u32, |count| {
                let mut changed = GangRequest { preempts, ..request.clone() };
                changed.rank.priority = Reverse(priorities[count as usize - 1]);
                WhatIf::start_after(self, gang, &mut effort, |engine| engine.submit(gang, changed)).map(|_| count)
            })?;
            Some(Remedy::HigherPriority { priority: priorities[count as usize - 1], starts_now: true, preempts })
        };
        let first_in_queue = || {
            let ahead = self.scheduling_queue.ahead_of(gang).filter_map(|(_, other)| self.request_of(other));
            let priority = just_above(ahead.map(|other| other.rank.priority.0).max()?)?;
            Some(Remedy::HigherPriority { priority, starts_now: false, preempts: false })
        };
        least(waiting().collect(), false)
            .or_else(|| request.preempts.then(|| least(waiting().chain(running).collect(), true)).flatten())
            .or_else(first_in_queue)
    }
}
