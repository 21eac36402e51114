//! Plays a cluster with heroes, step by step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tutti::api::Kind;
use tutti::model::Time;

use super::cluster::Cluster;
use super::spec::{Gang, Setup, index_of};
use crate::api_server::{gang_of, has_ended, is_terminating};
use crate::world::{Fate, World};

pub struct History {
    pub world: World,
    pub setup: Setup,
    pub rng: Rng,
    seed: u64,
    pub pods_made: usize,
    /// How much of the journal has been checked.
    pub checked: usize,
    /// Since when each pod has had a notice.
    pub warned: BTreeMap<String, Time>,
    /// Those that have run as a hero's.
    pub pods_of_heroes: BTreeSet<String>,
    /// The pods of gangs that are evicted whole. The API server shows that a little later.
    pub doomed: BTreeSet<String>,
    /// The heroes that have evicted and have yet to start, each with the time from which nothing has held it up.
    pub owed: BTreeMap<usize, Time>,
    /// Those for heroes.
    pub evictions: usize,
    /// The scheduler may act on what is no longer so.
    pub has_faults: bool,
    pub holds_for_starving: bool,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Setup { is_volcano, nodes, queues, policies, .. } = &self.setup;
            eprintln!("Volcano: {is_volcano}\n{nodes:?}\n{queues:?}\n{policies:?}");
            self.cluster().seats.iter().for_each(|seat| eprintln!("{seat:?}"));
            self.world.api.all(Kind::HeroPolicy).for_each(|policy| eprintln!("{}", policy["status"]));
            eprintln!("replay it with TUTTI_SEED={}", self.seed);
        }
    }
}

impl History {
    pub fn new(seed: u64, hold_after: &str, draw: impl FnOnce(&mut Rng) -> Setup) -> History {
        let mut rng = Rng::with_seed(seed);
        let setup = draw(&mut rng);
        let settings = json!({
            "gangs": {"completeWithin": "20s"},
            "queueing": {"holdAfter": hold_after},
            "placement": {"strategy": if rng.bool() { "Pack" } else { "Spread" }},
        });
        let world = World::configured(settings, setup.manifests());
        let (pods_made, checked, warned, doomed, owed, evictions, has_faults) = Default::default();
        History {
            world,
            setup,
            rng,
            seed,
            pods_made,
            checked,
            warned,
            pods_of_heroes: BTreeSet::new(),
            doomed,
            owed,
            evictions,
            has_faults,
            holds_for_starving: hold_after != "never",
        }
    }

    pub fn cluster(&self) -> Cluster<'_> {
        Cluster::read(&self.setup, &self.world.api)
    }

    pub fn now(&self) -> Time {
        self.world.api.now
    }

    pub fn note(&mut self, what: String) {
        self.world.journal.push(format!("> {what}"));
    }

    /// The gangs that have not left.
    pub fn present(&self) -> Vec<usize> {
        (0..self.setup.gangs.len()).filter(|&gang| !self.setup.gangs[gang].has_left).collect()
    }

    /// Gives its index.
    pub fn submit(&mut self, gang: Gang) -> usize {
        let (index, queue) = (self.setup.gangs.len(), gang.queue.expect("a gang of Tutti's"));
        self.note(format!("g{index} is {gang:?}"));
        self.setup.gangs.push(gang);
        self.world.create_unnoticed(self.setup.gang_manifest(index, queue));
        index
    }

    /// Another scheduler puts a pod on a node, if that has room. No hold may be on it.
    pub fn intrude(&mut self) {
        let (node, gpus, index) =
            (self.rng.usize(..self.setup.nodes.len()), self.rng.i64(1..=2), self.setup.gangs.len());
        if self.world.api.free_on(&format!("n{node}"))[0] >= gpus {
            self.note(format!("g{index} is another scheduler's, with {gpus} GPUs on n{node}"));
            self.setup.gangs.push(Gang { minimum: 1, size: 1, gpus, ..Gang::default() });
            self.world.create_unnoticed(self.setup.member_manifest(index, 0).on_node(&format!("n{node}")));
        }
    }

    /// Its pods succeed if all run and it `finishes`. Otherwise it is deleted, whatever state it is in.
    pub fn end(&mut self, index: usize, finishes: bool) {
        let (name, gang) = (format!("g{index}"), &mut self.setup.gangs[index]);
        let (running, api) = (self.world.bound_pods(&name), &mut self.world.api);
        let finishes = finishes && running.len() == gang.size;
        if finishes {
            running
                .iter()
                .for_each(|pod| api.change(Kind::Pod, pod, |pod| pod["status"]["phase"] = "Succeeded".into()));
        } else {
            gang.queue.into_iter().for_each(|_| api.remove(gang.head(), &name));
            let pods = api.names(Kind::Pod, |pod| gang_of(pod) == name && !is_terminating(pod));
            pods.iter().for_each(|pod| api.delete_pod(pod));
        }
        gang.has_left = true;
        self.owed.remove(&index);
        self.note(format!("{name} {}", if finishes { "finishes" } else { "is deleted" }));
    }

    /// The owners of PodGroups replace every pod that fails or is evicted.
    pub fn run_owners(&mut self) {
        let mut alive = vec![0; self.setup.gangs.len()];
        let pods = self.world.api.names(Kind::Pod, |pod| !has_ended(pod) && !is_terminating(pod));
        pods.iter().for_each(|pod| alive[index_of(pod)] += 1);
        for (index, gang) in self.setup.gangs.iter().enumerate() {
            for _ in (alive[index]..gang.size).filter(|_| gang.queue.is_some() && !gang.is_job && !gang.has_left) {
                self.pods_made += 1;
                self.world.create_unnoticed(self.setup.member_manifest(index, self.pods_made));
            }
        }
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
            self.world.deliver_watches();
            self.check_evictions();
            if was_quiet && self.world.in_flight.is_empty() && self.world.wake_at.is_none_or(|at| at > self.now()) {
                return;
            }
            for _ in 0..self.world.in_flight.len() {
                let flight = self.world.in_flight.remove(0);
                self.world.answer(flight, Fate::Performed);
                self.check_evictions();
            }
            self.note_starts();
        }
        panic!("the scheduler never comes to rest");
    }

    pub fn pass(&mut self, seconds: u64) {
        let end = self.now() + Duration::from_secs(seconds);
        self.settle();
        while self.now() < end {
            self.world.api.now = self.world.wake_at.map_or(end, |at| at.min(end));
            self.settle();
        }
    }
}
