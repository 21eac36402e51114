//! Plays a cluster with queues, step by step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tutti::model::Time;

use fastrand::Rng;
use serde_json::json;
use tutti::scheduler::Action;

use super::cluster::Cluster;
use super::spec::{Setup, index_of};

use crate::chance::one_in;
use crate::world::{Fate, World};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub preemptions: usize,
    /// Those that were decided on a cluster which the oracle knew in full: nothing else was held or being bound.
    pub judged: usize,
    /// Those whose preemptor was itself preempted before it could start.
    pub overtaken: usize,
    /// Waits that were shown to be needed: the gang had no quota or no place, and nobody that it could evict.
    pub waits: usize,
    /// Those of them in which usage had put the gang ahead of an older one.
    pub waits_ahead_by_usage: usize,
}

pub struct History {
    pub world: World,
    pub setup: Setup,
    pub rng: Rng,
    pub pods_made: usize,
    /// The preemptors that have yet to start.
    pub owed: BTreeSet<usize>,
    /// The gangs that may have been promised the room of pods which are shutting down.
    pub nominees: BTreeSet<usize>,
    /// Victims, each with a gang that took its place, and that it needn't take it back from.
    pub takers: BTreeSet<(usize, usize)>,
    /// Each victim, its preemptor and the time.
    pub losses: Vec<(usize, usize, Time)>,
    pub changed_at: Time,
    /// By gang, as of the last check.
    pub reasons: BTreeMap<usize, String>,
    pub counts: Counts,
    /// The pods that the last preemption to be judged took.
    pub victims: Vec<String>,
    pub has_faults: bool,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let cluster = self.cluster();
            self.setup.queues.iter().for_each(|queue| eprintln!("{queue:?}"));
            eprintln!("{:?}\n{:?}", self.setup.fair_rules, self.setup.nodes);
            cluster.seats.iter().for_each(|seat| eprintln!("{seat:?}"));
            eprintln!("waiting: {:?}", cluster.waiting);
        }
    }
}

impl History {
    pub fn new(seed: u64, is_plain: bool, holds_for_starving: bool) -> History {
        let mut rng = Rng::with_seed(seed);
        History::of(seed, Setup { holds_for_starving, ..Setup::draw(&mut rng, is_plain) }, rng)
    }

    pub fn with_turns(seed: u64) -> History {
        let mut rng = Rng::with_seed(seed);
        History::of(seed, Setup { holds_for_starving: true, has_turns: true, ..Setup::draw(&mut rng, false) }, rng)
    }

    fn of(seed: u64, setup: Setup, mut rng: Rng) -> History {
        let mut settings = setup.settings();
        settings["placement"] = json!({"strategy": if rng.bool() { "Pack" } else { "Spread" }});
        let mut world = World::configured(settings, setup.manifests());
        for queue in world.scheduler.queue_reports().queues {
            assert!(queue.health.active, "seed {seed} draws a faulty queue: {}", queue.health.message);
        }
        History {
            world,
            setup,
            rng,
            pods_made: 0,
            owed: BTreeSet::new(),
            nominees: BTreeSet::new(),
            takers: BTreeSet::new(),
            losses: Vec::new(),
            changed_at: Time::default(),
            reasons: BTreeMap::new(),
            counts: Counts::default(),
            victims: Vec::new(),
            has_faults: false,
        }
    }

    pub fn cluster(&self) -> Cluster<'_> {
        Cluster::read(&self.setup, &self.world.api)
    }

    pub fn skip(&mut self, seconds: u64) {
        self.world.api.now = self.world.api.now + Duration::from_secs(seconds);
    }

    pub fn note(&mut self, what: String) {
        self.changed_at = self.world.api.now;
        self.world.journal.push(format!("> {what}"));
    }

    /// Runs until nothing more happens without time passing, and checks every step.
    pub fn settle(&mut self) {
        for _ in 0..200 {
            self.run_owners();
            self.world.api.run_job_controller();
            if !self.world.slow_shutdown {
                self.world.api.stop_terminating_pods();
            }
            let was_quiet = self.world.api.watches.is_empty() && self.world.in_flight.is_empty();
            // After faults, writes may be owed that are not under way.
            let is_all_known = !(self.has_faults && self.world.scheduler.is_mid_write());
            self.note_nominees();
            self.world.deliver_watches();
            self.check_preemptions(is_all_known);
            // A bind whose outcome is unknown keeps its quota too.
            let has_news = !(was_quiet && self.world.in_flight.is_empty());
            if has_news && !(self.has_faults && self.world.scheduler.is_mid_write()) {
                self.assert_usage_is_reported();
            }
            for _ in 0..self.world.in_flight.len() {
                let flight = self.world.in_flight.remove(0);
                if let Action::Bind { pod, .. } = &flight.1 {
                    self.owed.remove(&index_of(&pod.key.name));
                }
                self.world.answer(flight, Fate::Performed);
                self.check_preemptions(false);
            }
            if has_news {
                self.assert_no_limit_is_passed();
            } else if self.world.wake_at.is_none_or(|at| at > self.world.api.now) {
                return;
            }
        }
        panic!("evictions never stop");
    }

    pub fn pass(&mut self, seconds: u64) {
        let end = self.world.api.now + Duration::from_secs(seconds);
        self.settle();
        while self.world.api.now < end {
            self.world.api.now = self.world.wake_at.map_or(end, |at| at.min(end));
            self.settle();
        }
    }

    pub fn step(&mut self) {
        let changes = if self.setup.gangs.len() < 6 || one_in(&mut self.rng, 4) { 3 } else { 1 };
        (0..changes).for_each(|_| self.change_the_cluster());
        self.world.slow_shutdown = one_in(&mut self.rng, 3);
        self.note(format!("slow shutdown: {}", self.world.slow_shutdown));
        let seconds = self.rng.u64(0..30);
        self.pass(seconds);
    }

    pub fn step_with_faults(&mut self) {
        self.has_faults = true;
        match self.rng.u8(0..100) {
            0..6 => self.change_the_cluster(),
            6..10 => self.run_owners(),
            _ => drop(self.world.step_with_faults(&mut self.rng)),
        }
        self.check_preemptions(false);
        self.assert_no_limit_is_passed();
    }
}
