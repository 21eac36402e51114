//! Whole lives of policies and heroes, among everything else that happens to a cluster.

use super::history::History;
use super::spec::Setup;
use crate::chance::{assert_judged, one_in, pick, play};

impl History {
    fn with_busy_teams(seed: u64) -> History {
        let mut history = History::new(seed, ["never", "60s"][seed as usize % 2], |rng| {
            let policies = rng.usize(1..=2);
            let mut setup = Setup::draw(rng, 4..=7, policies);
            setup.policies.iter_mut().for_each(|policy| policy.notice = pick(rng, [0, 20, 60]));
            setup
        });
        (0..history.setup.policies.len()).for_each(|policy| history.edit_policy(policy));
        (0..8).for_each(|_| history.submit_to_a_team());
        history.pass(10);
        history
    }

    fn step(&mut self) {
        (0..pick(&mut self.rng, [1, 1, 3])).for_each(|_| self.change_the_cluster());
        if one_in(&mut self.rng, 8) {
            self.world.restart();
            self.check_evictions();
        }
        self.world.slow_shutdown = one_in(&mut self.rng, 4);
        self.note(format!("slow shutdown: {}", self.world.slow_shutdown));
        let seconds = self.rng.u64(0..50);
        self.pass(seconds);
        let now = self.now();
        let is_in_force = |hero: usize| self.setup.policies[self.setup.gangs[hero].queue.unwrap()].is_in_force(now);
        self.owed.retain(|&hero, _| is_in_force(hero));
        if self.world.slow_shutdown {
            self.owed.values_mut().for_each(|since| *since = now);
        }
        self.assert_no_eviction_was_in_vain();
        self.assert_every_mark_has_a_plan();
    }

    fn step_with_faults(&mut self) {
        self.has_faults = true;
        match self.rng.u8(0..100) {
            0..5 => self.change_the_cluster(),
            5..10 => self.run_owners(),
            _ => drop(self.world.step_with_faults(&mut self.rng)),
        }
        self.check_evictions();
    }

    /// Nothing new happens until all is at rest. Then each policy is deleted, or its heroes end.
    fn wind_down(&mut self) {
        self.world.slow_shutdown = false;
        self.pass(2000);
        let evictions = self.evictions;
        self.pass(4000);
        assert_eq!(self.evictions, evictions, "evictions go on");
        assert!(!self.world.scheduler.is_mid_write());
        self.assert_every_mark_has_a_plan();

        for policy in 0..self.setup.policies.len() {
            if self.rng.bool() {
                self.delete_policy(policy);
            }
        }
        for hero in self.heroes() {
            if !self.setup.policies[self.setup.gangs[hero].queue.unwrap()].is_deleted {
                let finishes = self.rng.bool();
                self.end(hero, finishes);
            }
        }
        (0..self.setup.nodes.len()).for_each(|node| self.set_node(node, false));
        self.pass(1000);
        self.assert_all_is_given_back();
        if !self.holds_for_starving {
            self.assert_nothing_waits_in_vain();
        }
    }
}

#[test]
fn heroes_keep_their_promises_and_leave_nothing_behind() {
    let evictions = play(16, |seed| {
        let mut history = History::with_busy_teams(seed);
        (0..30).for_each(|_| history.step());
        history.wind_down();
        history.evictions
    });
    assert_judged("evictions for heroes", evictions.iter().sum(), 16, 16);
}

#[test]
fn under_faults_notice_is_given_and_in_the_end_nothing_is_left_behind() {
    let evictions = play(10, |seed| {
        let mut history = History::with_busy_teams(seed);
        (0..8).for_each(|_| history.step());
        (0..500).for_each(|_| history.step_with_faults());
        history.wind_down();
        history.evictions
    });
    assert_judged("evictions for heroes", evictions.iter().sum(), 10, 10);
}
