//! The work that Tutti's victims lose, against the least that any allowed set would. `--nocapture` shows the figures.

use std::collections::BTreeMap;

use super::checks::victims_among;
use super::cluster::Cluster;
use super::history::History;
use super::plans::Class;
use super::policy::{Judge, Reading};
use super::spec::Gang;
use crate::chance::{assert_judged, one_in, play};

const LEAST_CASES: usize = 150;

type Loss = BTreeMap<Class, f64>;

struct Case {
    /// Tutti's lost work over the least possible, where any loss in a lower class is preferred to any in a higher one.
    by_class: f64,
    /// The same where classes only rule out the sets that reach higher than they must.
    in_all: f64,
    lacks_quota: bool,
    lacks_place: bool,
    in_one_rack: bool,
}

fn total(loss: &Loss) -> f64 {
    loss.values().sum()
}

impl History {
    /// Draws gangs until one passes the test, which sees the cluster with that gang waiting in it.
    fn draw_gang_that(&mut self, passes: impl Fn(&Cluster, usize) -> bool) -> Option<Gang> {
        let (mut setup, last) = (self.setup.clone(), self.setup.gangs.len());
        let Cluster { now, mut seats, waiting, .. } = self.cluster();
        (0..30).find_map(|_| {
            setup.gangs.truncate(last);
            setup.gangs.push(self.setup.draw_gang(&mut self.rng));
            let waiting = [&waiting[..], &[setup.gangs[last].size]].concat();
            let cluster = Cluster { setup: &setup, now, seats: std::mem::take(&mut seats), waiting };
            let found = passes(&cluster, last).then(|| setup.gangs[last].clone());
            seats = cluster.seats;
            found
        })
    }

    /// Gangs of all ages start, until there is little room or quota left.
    fn fill(&mut self) {
        let fits_whole =
            |cluster: &Cluster, gang| cluster.fits(&cluster.claims(gang)[0].for_pods(cluster.waiting[gang]), 0);
        while self.setup.gangs.len() < 10
            && let Some(gang) = self.draw_gang_that(fits_whole)
        {
            self.submit(gang);
            let seconds = self.rng.u64(10..1000);
            self.settle();
            if one_in(&mut self.rng, 4) {
                let gang = self.rng.usize(..self.setup.gangs.len());
                self.checkpoint(gang);
            }
            self.skip(seconds);
        }
    }

    /// A gang comes that can start only by preempting. Gives `None` if the cluster has no room for such a story.
    fn compare(&mut self) -> Option<Case> {
        self.fill();
        let must_preempt = |cluster: &Cluster, gang: usize| {
            let plan = Judge::new(cluster, cluster.claims(gang)[0], Reading::Plain).any_plan(|_| true);
            plan.is_some_and(|plan| !plan.is_empty())
        };
        let is_undisturbed = self.counts.preemptions == 0 && self.cluster().waiting.iter().all(|&pods| pods == 0);
        let gang = self.draw_gang_that(must_preempt).filter(|_| is_undisturbed)?;
        self.submit(gang);
        self.run_owners();
        self.world.api.run_job_controller();
        self.world.deliver_watches();
        self.check_preemptions(true);
        assert_eq!(self.counts.judged, 1, "there is a plan, and Tutti finds none");

        let cluster = self.cluster();
        let claim = cluster.claims(self.setup.gangs.len() - 1)[0];
        let (judge, mut losses) = (Judge::new(&cluster, claim, Reading::Plain), Vec::new());
        let mut ceiling = None;
        while let Some(plan) = judge.any_plan(|victim| ceiling.is_none_or(|class| judge.class(victim) < class)) {
            ceiling = plan.iter().map(|victim| judge.class(victim)).max();
        }
        judge.each_plan(
            |victim| Some(judge.class(victim)) <= ceiling,
            |plan| {
                losses.push(judge.lost_work(plan));
                true
            },
        );
        let number =
            total(&Judge::new(&cluster, claim, Reading::Generous).lost_work(&victims_among(&cluster, &self.victims)));
        let best = losses.iter().min_by(|a, b| a.iter().rev().partial_cmp(b.iter().rev()).unwrap())?;

        // A set that loses less by breaking the order of classes earns nothing.
        let ratio = |least: f64| (number / least).max(1.0);
        Some(Case {
            lacks_quota: !cluster.short_of(&claim, 0).is_empty(),
            lacks_place: !cluster.has_place(&claim, 0),
            in_one_rack: cluster.gang(claim.gang).in_one_rack,
            by_class: ratio(total(best)),
            in_all: ratio(losses.iter().map(total).fold(f64::MAX, f64::min)),
        })
    }
}

/// Each ratio is Tutti's loss over the least.
fn assert_close_to_the_least(name: &str, ratios: Vec<f64>, most_on_average: f64, most_at_worst: f64) {
    let mean = ratios.iter().sum::<f64>() / ratios.len().max(1) as f64;
    let exact = ratios.iter().filter(|&&ratio| ratio < 1.0001).count();
    let worst = ratios.iter().copied().fold(1.0, f64::max);
    println!(
        "{name}: {:.2}% above the least on average; the least in {exact} of {}; at worst {worst:.2} times it",
        (mean - 1.0) * 100.0,
        ratios.len()
    );
    assert!(worst <= most_at_worst, "{name}: one set of victims loses {worst:.2} times the least");
    // A few cases have no meaningful mean.
    if ratios.len() >= LEAST_CASES {
        assert!(mean <= most_on_average && 10 * exact >= 9 * ratios.len(), "{name}: victims lose too much");
    }
}

#[test]
fn victims_lose_the_least_in_nine_cases_of_ten_a_twentieth_more_on_average_and_never_five_times_as_much() {
    let cases: Vec<Case> = play(200, |seed| History::new(seed, true, true).compare()).into_iter().flatten().collect();
    let count = |wanted: fn(&&Case) -> bool| cases.iter().filter(wanted).count();
    assert_judged("clusters with a plan", cases.len(), LEAST_CASES, 200);
    assert_judged("preemptors that lack quota", count(|case| case.lacks_quota), 30, 200);
    assert_judged("preemptors that lack a place", count(|case| case.lacks_place), 30, 200);
    assert_judged("preemptors that need one rack", count(|case| case.in_one_rack), 10, 200);
    assert_close_to_the_least("in the order of classes", cases.iter().map(|case| case.by_class).collect(), 1.05, 5.0);
    let in_all = cases.iter().map(|case| case.in_all).collect();
    assert_close_to_the_least("with classes only as a ceiling", in_all, 1.05, 5.0);
}
