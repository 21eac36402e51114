//! The best victims for the hero of the first policy, found by trying every set.

use tutti::model::Time;

use super::cluster::{Cluster, Seat};
use super::spec::Gang;

/// The least is the best.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub struct Harm {
    /// For each donor, the part that it lacks of its quota above its floor. The greatest comes first.
    pub shortfalls: Vec<f64>,
    /// In GPU-seconds.
    pub lost: i64,
}

pub struct Judge<'a> {
    pub cluster: Cluster<'a>,
    pub hero: &'a Gang,
    pub now: Time,
}

impl<'a> Judge<'a> {
    fn donors(&self) -> impl Iterator<Item = usize> {
        self.cluster.setup.teams().filter(|&team| self.cluster.setup.is_donor(0, team))
    }

    fn without(&self, victims: &[&Seat]) -> Cluster<'a> {
        let Cluster { setup, free, used, .. } = &self.cluster;
        let mut after = Cluster { setup, seats: Vec::new(), free: free.clone(), used: used.clone() };
        victims.iter().for_each(|seat| after.charge(seat, -1));
        after
    }

    /// Floors and the quota of others than donors are kept for them, used or not.
    pub fn has_quota(&self) -> bool {
        let setup = self.cluster.setup;
        let kept = |team| if setup.is_donor(0, team) { setup.floor(0, team) } else { setup.queues[team].nominal };
        self.hero.need() <= setup.capacity() - setup.teams().map(kept).sum::<i64>()
    }

    pub fn makes_room(&self, victims: &[&Seat]) -> bool {
        self.without(victims).has_place(self.hero)
    }

    pub fn keeps_floors(&self, victims: &[&Seat]) -> bool {
        let (setup, after) = (self.cluster.setup, self.without(victims));
        self.donors().all(|donor| after.used[donor] >= setup.floor(0, donor).min(self.cluster.used[donor]))
    }

    pub fn harm(&self, victims: &[&Seat]) -> Harm {
        let (setup, after) = (self.cluster.setup, self.without(victims));
        let shortfall = |donor: usize| {
            let (nominal, floor) = (setup.queues[donor].nominal, setup.floor(0, donor));
            (nominal - after.used[donor].clamp(floor, nominal)) as f64 / (nominal - floor).max(1) as f64
        };
        let mut shortfalls: Vec<f64> = self.donors().map(shortfall).collect();
        shortfalls.sort_by(|a, b| b.total_cmp(a));
        let lost = |seat: &&Seat| setup.gangs[seat.gang].gpus * self.now.since(seat.since).as_secs() as i64;
        Harm { shortfalls, lost: victims.iter().map(lost).sum() }
    }

    /// What a donor's gang can lose: some of the members above its minimum, or all.
    pub fn losses(&self, gang: usize) -> Vec<Vec<&Seat>> {
        let (spec, seats) = (&self.cluster.setup.gangs[gang], Vec::from_iter(self.cluster.seats_of(gang)));
        let is_allowed = |lost: &Vec<&Seat>| lost.len() == seats.len() || seats.len() - lost.len() >= spec.minimum;
        let subset =
            |bits: u32| (0..seats.len()).filter(|index| bits >> index & 1 == 1).map(|index| seats[index]).collect();
        let is_donors = spec.queue.is_some_and(|queue| self.cluster.setup.is_donor(0, queue));
        (1..1 << seats.len()).filter(|_| is_donors).map(subset).filter(is_allowed).collect()
    }

    /// A plan that is `known` cuts the search short.
    pub fn least_harm(&self, known: Option<Harm>) -> Option<Harm> {
        let losses: Vec<_> = (0..self.cluster.setup.gangs.len()).map(|gang| self.losses(gang)).collect();
        let mut best = known;
        self.try_all(&losses, Vec::new(), &mut best);
        best
    }

    /// More victims never do less harm, or mend a floor.
    fn try_all<'s>(&self, gangs: &[Vec<Vec<&'s Seat>>], victims: Vec<&'s Seat>, best: &mut Option<Harm>) {
        let harm = self.harm(&victims);
        if !self.keeps_floors(&victims) || best.as_ref().is_some_and(|best| *best <= harm) {
            return;
        }
        if self.makes_room(&victims) {
            return *best = Some(harm);
        }
        for (index, losses) in gangs.iter().enumerate().filter(|(_, losses)| !losses.is_empty()) {
            let all_the_rest = gangs[index..].iter().filter_map(|losses| losses.last()).flatten();
            if !self.makes_room(&Vec::from_iter(victims.iter().chain(all_the_rest).copied())) {
                return;
            }

            losses.iter().for_each(|lost| self.try_all(&gangs[index + 1..], [&victims[..], lost].concat(), best));
        }
    }
}
