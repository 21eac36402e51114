//! A hero's victims, against the best that any allowed set would do. `--nocapture` shows the figures.

use std::ops::RangeInclusive;
use std::time::Duration;

use tutti::api::Kind;

use super::best_plan::{Harm, Judge};
use super::cluster::{Cluster, Seat};
use super::history::History;
use super::spec::{Gang, Setup};
use crate::chance::{assert_judged, one_in, play};

struct Case {
    gangs: usize,
    actual: Harm,
    best: Harm,
}

impl History {
    /// Gangs of all ages start, until there is little room left.
    fn fill(&mut self) {
        if one_in(&mut self.rng, 3) {
            self.intrude();
        }
        for _ in 0..4 * self.setup.nodes.len() {
            let gang = self.setup.draw_gang(&mut self.rng);
            let (cluster, whole) = (self.cluster(), Gang { minimum: gang.size, ..gang.clone() });
            if cluster.has_place(&whole) && cluster.has_quota(&whole) {
                self.submit(gang);
                self.settle();
                self.world.api.now = self.now() + Duration::from_secs(self.rng.u64(10..1000));
            }
        }
    }

    /// Gives `None` if the hero needs no victims, or can have none.
    fn compare(&mut self) -> Option<Case> {
        self.fill();
        let (setup, hero) = (self.setup.clone(), self.setup.draw_hero(&mut self.rng, 0));
        let judge = Judge { cluster: Cluster::read(&setup, &self.world.api), hero: &hero, now: self.now() };
        let index = self.submit(hero.clone());
        self.settle();

        let stays = |seat: &&Seat| self.world.api.get(Kind::Pod, &seat.pod).is_some();
        let victims: Vec<&Seat> = judge.cluster.seats.iter().filter(|seat| !stays(seat)).collect();
        if !self.cluster().runs(index) {
            assert!(victims.is_empty(), "{victims:?} are evicted in vain");
            let best = judge.has_quota().then(|| judge.least_harm(None)).flatten();
            assert!(best.is_none(), "the hero waits, though there is a plan with {best:?}");
            assert_eq!(self.world.object(Kind::HeroPolicy, "p0")["status"]["phase"], "Blocked");
            self.assert_every_mark_has_a_plan();
            return None;
        }
        assert!(judge.has_quota(), "the hero takes quota that is not to be taken");
        assert!(judge.keeps_floors(&victims), "{victims:?} break a floor");
        assert_none_can_be_spared(&judge, &victims);
        let harm = judge.harm(&victims);
        let best = judge.least_harm(Some(harm.clone()))?;
        (!victims.is_empty()).then_some(Case { gangs: setup.gangs.len(), actual: harm, best })
    }
}

/// Nor would it do for a gang to lose only some of the members that it has lost.
fn assert_none_can_be_spared(judge: &Judge, victims: &[&Seat]) {
    for gang in victims.iter().map(|seat| seat.gang) {
        let (lost, others): (Vec<&Seat>, Vec<&Seat>) = victims.iter().partition(|seat| seat.gang == gang);
        let is_part = |less: &Vec<&Seat>| less.iter().all(|other| lost.iter().any(|seat| seat.pod == other.pod));
        for less in judge.losses(gang).into_iter().chain([Vec::new()]).filter(is_part) {
            let would_do = less.len() < lost.len() && judge.makes_room(&[&others[..], &less].concat());
            assert!(!would_do, "g{gang} loses {lost:?}, and {less:?} would do");
        }
    }
}

fn mean_and_worst(values: &[f64]) -> (f64, f64) {
    (values.iter().sum::<f64>() / values.len().max(1) as f64, values.iter().copied().fold(0.0, f64::max))
}

fn assert_close_to_the_best(usual: u64, nodes: RangeInclusive<usize>) {
    let compare = |seed| {
        // Ordinary reclaim would take the victims' revenge on others.
        let draw = |rng: &mut _| {
            let mut setup = Setup::draw(rng, nodes.clone(), 1);
            setup.queues.iter_mut().for_each(|queue| queue.reclaims = false);
            setup
        };
        History::new(seed, "never", draw).compare()
    };
    let cases: Vec<Case> = play(usual, compare).into_iter().flatten().collect();
    let as_even: Vec<&Case> = cases.iter().filter(|case| case.actual.shortfalls == case.best.shortfalls).collect();
    let gap = |case: &Case| case.actual.shortfalls[0] - case.best.shortfalls[0];
    let (gap, worst_gap) = mean_and_worst(&Vec::from_iter(cases.iter().map(gap)));
    let excess = |case: &&Case| case.actual.lost as f64 / case.best.lost as f64 - 1.0;
    let (excess, worst_excess) = mean_and_worst(&Vec::from_iter(as_even.iter().map(excess)));
    println!(
        "{nodes:?} nodes, up to {} gangs: of {} plans, {} are the most even, and {} the best. The donor that is hit \
         hardest gives {gap:.4} more of its quota than it must, at worst {worst_gap:.2}. The most even plans lose \
         {excess:.4} more work than they must, at worst {worst_excess:.2}.",
        cases.iter().map(|case| case.gangs).max().unwrap_or(0),
        cases.len(),
        as_even.len(),
        cases.iter().filter(|case| case.actual == case.best).count(),
    );
    assert_judged("plans that are as even as the best", as_even.len(), usual as usize / 3, usual);
    assert!(gap <= 0.02 && excess <= 0.05);
}

#[test]
fn on_a_few_nodes_a_plan_is_found_if_there_is_one_and_is_close_to_the_best() {
    assert_close_to_the_best(120, 3..=6);
}

#[test]
fn on_more_nodes_a_plan_is_found_if_there_is_one_and_is_close_to_the_best() {
    assert_close_to_the_best(20, 7..=9);
}
