//! Every set of victims that would do, by brute force, and the work that each loses.

use std::collections::BTreeMap;

use tutti::model::Time;

use super::policy::{Ground, Judge, Victim, seats_of};
use super::spec::Form;
use super::spec::RESOURCES;

/// The policy's order: by ground, the queue's priority, the gang's, bare pods last, and members before whole gangs.
pub type Class = (Ground, i32, i32, bool, bool);

impl Judge<'_> {
    /// Hands over all plans, apart from those that have another in them, for as long as `visit` asks for more.
    pub fn each_plan(&self, may_take: impl Fn(&Victim) -> bool, mut visit: impl FnMut(&[Victim]) -> bool) {
        let mut candidates = Vec::new();
        for gang in (0..self.grounds.len()).filter(|gang| self.grounds[*gang].is_some()) {
            let seats = self.cluster.running(gang);
            if self.surplus(gang) > 0 {
                let members = (0..self.cluster.seats.len()).map(|index| 1 << index).filter(|seat| seats & seat != 0);
                candidates.extend(members.map(|seats| Victim { gang, seats, whole: false }));
            }
            candidates.push(Victim { gang, seats, whole: true });
        }
        candidates.retain(may_take);
        // With the queue's own gangs first, no plan begins with a set that the policy forbids.
        candidates.sort_by_key(|victim| (self.grounds[victim.gang] != Some(Ground::InQueue), self.likeness(victim)));
        self.extend(&mut Vec::new(), &candidates, &mut visit);
    }

    /// Members that are alike in this can stand for each other.
    fn likeness(&self, victim: &Victim) -> (usize, bool, usize, Time) {
        let seat = &self.cluster.seats[victim.seats.trailing_zeros() as usize];
        (victim.gang, victim.whole, seat.node, seat.since)
    }

    fn surplus(&self, gang: usize) -> usize {
        (self.cluster.running(gang).count_ones() as usize).saturating_sub(self.cluster.gang(gang).minimum)
    }

    fn extend(&self, taken: &mut Vec<Victim>, rest: &[Victim], visit: &mut impl FnMut(&[Victim]) -> bool) -> bool {
        if self.fits_without(seats_of(taken)) {
            // A victim in its own queue must not go only to bring that within its share.
            let elsewhere = self
                .cluster
                .seats_where(|seat| self.grounds[seat.gang].is_some_and(|ground| ground != Ground::InQueue));
            let is_own_spare = |victim: &Victim| {
                self.grounds[victim.gang] == Some(Ground::InQueue)
                    && self.fits_without((seats_of(taken) | elsewhere) & !victim.seats)
            };
            let settles = taken.iter().any(|victim| self.grounds[victim.gang] == Some(Ground::ReclaimWithinShare));
            return settles && taken.iter().any(is_own_spare) || visit(taken);
        }
        for (index, next) in rest.iter().enumerate() {
            if !self.fits_without(seats_of(taken) | seats_of(&rest[index..])) {
                break;
            }
            if index > 0 && self.likeness(&rest[index - 1]) == self.likeness(next) {
                continue;
            }
            let siblings = taken.iter().filter(|victim| victim.gang == next.gang).count();
            let is_possible = if next.whole { siblings == 0 } else { siblings < self.surplus(next.gang) };
            taken.push(*next);
            if is_possible && self.allows(taken) && !self.extend(taken, &rest[index + 1..], visit) {
                return false;
            }
            taken.pop();
        }
        true
    }

    pub fn any_plan(&self, may_take: impl Fn(&Victim) -> bool) -> Option<Vec<Victim>> {
        let mut found = None;
        self.each_plan(may_take, |plan| found.replace(plan.to_vec()).is_some());
        found
    }

    pub fn class(&self, victim: &Victim) -> Class {
        let gang = self.cluster.gang(victim.gang);
        (
            self.grounds[victim.gang].unwrap(),
            self.cluster.setup.queues[gang.queue].priority,
            gang.priority,
            gang.form == Form::Pod,
            victim.whole,
        )
    }

    /// By class: each pod's dominant share of the cluster, times the seconds since its start or checkpoint.
    pub fn lost_work(&self, victims: &[Victim]) -> BTreeMap<Class, f64> {
        let (mut work, setup) = (BTreeMap::new(), self.cluster.setup);
        for victim in victims {
            let gang = self.cluster.gang(victim.gang);
            let [gpus, cpus] = RESOURCES.map(|index| gang.ask[index] as f64 / setup.capacity(index) as f64);
            let saved = self.cluster.each(victim.seats).map(|seat| gang.checkpoint.unwrap_or_default().max(seat.since));
            let seconds: f64 = saved.map(|time| self.cluster.now.since(time).as_secs_f64()).sum();

            *work.entry(self.class(victim)).or_default() += gpus.max(cpus) * seconds;
        }
        work
    }
}
