//! The promises, checked after every step of seeded random histories against a slow and obvious oracle.
//!
//! That no node is overcommitted is checked by the API server model, at every bind.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use tutti::api::{Kind, SUSPENDED};
use tutti::cache::Stage;
use tutti::scheduler::Action;
use tutti_testbed::manifests::*;

use crate::api_server::{asks, gang_of, has_ended, is_terminating, name};
use crate::chance::{assert_judged, seeds};
use crate::world::World;

struct History {
    world: World,
    seed: u64,
    rng: Rng,
    minimums: BTreeMap<String, usize>,
    serial: usize,
    loses_members: bool,
    preemption_policy: &'static str,
    whole_gangs: usize,
    waits: usize,
}

const HISTORIES: u64 = 60;

fn play(story: impl Fn(&mut History)) {
    let (mut whole_gangs, mut waits) = (0, 0);
    for seed in seeds(HISTORIES) {
        let mut history = History::new(seed);
        story(&mut history);
        whole_gangs += history.whole_gangs;
        waits += history.waits;
    }
    assert_judged("gangs that run", whole_gangs, 50, HISTORIES);
    assert_judged("gangs that wait", waits, 50, HISTORIES);
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay it with TUTTI_SEED={}", self.seed);
        }
    }
}

impl History {
    fn new(seed: u64) -> History {
        let mut rng = Rng::with_seed(seed);
        let settings = json!({"placement": {"strategy": if rng.bool() { "Pack" } else { "Spread" }}, "gangs": {"completeWithin": "20s"}});
        let mut history = History {
            world: World::configured(settings, nodes(0)),
            seed,
            rng,
            minimums: BTreeMap::new(),
            serial: 0,
            loses_members: false,
            preemption_policy: "PreemptLowerPriority",
            whole_gangs: 0,
            waits: 0,
        };
        (0..4).for_each(|_| history.add_node());
        history
    }

    fn fresh_name(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    fn add_node(&mut self) {
        let node = node(&self.fresh_name("n")).gpus(self.rng.u32(0..=8)).cpus(self.rng.u32(4..=16));
        self.world.create_unnoticed(node);
    }

    fn submit(&mut self) {
        let (name, size) = (self.fresh_name("g"), self.rng.usize(1..=5));
        let (gang, minimum) = match self.rng.u8(0..5) {
            0 => (pod(&name), 1),
            1 => (job(&name, size), size),
            2 => (coscheduling_gang(&name, size), size),
            3 => (volcano_group(&name, size).and(pods(&name, size + 2).in_volcano_group(&name)), size),
            _ => (volcano_gang(&name, size), size),
        };
        let priority = json!({"priority": self.rng.i32(0..2), "preemptionPolicy": self.preemption_policy});
        self.world.create_unnoticed(gang.gpus(self.rng.u32(0..=5)).cpus(self.rng.u32(1..=6)).pod_spec(priority));
        self.minimums.insert(name, minimum);
    }

    /// Its owner deletes a gang, whatever state it is in.
    fn delete_gang(&mut self) {
        let Some(gang) = self.rng.choice(self.minimums.keys()).cloned() else { return };
        self.minimums.remove(&gang);
        let api = &mut self.world.api;
        for kind in [Kind::Job, Kind::VolcanoPodGroup, Kind::CoschedulingPodGroup] {
            api.names(kind, |object| name(object) == gang).iter().for_each(|head| api.remove(kind, head));
        }
        api.names(Kind::Pod, |pod| gang_of(pod) == gang).iter().for_each(|pod| api.delete_pod(pod));
    }

    /// Only a Job's, since any other would have no replacement, and its gang would rightly run on without it.
    fn lose_a_member(&mut self) {
        let api = &mut self.world.api;
        let is_running =
            |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["ownerReferences"].is_array();
        match self.rng.choice(api.names(Kind::Pod, is_running)) {
            Some(pod) if self.rng.bool() => api.delete_pod(&pod),
            Some(pod) => api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into()),
            None => {}
        }
    }

    fn change_the_cluster(&mut self) {
        let node = self.rng.choice(self.world.api.names(Kind::Node, |_| true));
        match (self.rng.u8(0..10), node) {
            (0, _) => self.add_node(),
            (1, Some(node)) => {
                let cordoned = self.rng.bool();
                self.world.api.change(Kind::Node, &node, |node| node["spec"] = json!({"unschedulable": cordoned}));
            }
            (2..=4, _) => self.delete_gang(),
            (5, _) if self.loses_members => self.lose_a_member(),
            _ => self.submit(),
        }
    }

    fn assert_whole_or_waiting(&mut self) {
        for (gang, &minimum) in &self.minimums {
            let bound = self.world.bound(gang);
            assert!(bound == 0 || bound >= minimum, "{gang} has {bound} of {minimum} pods bound");
            self.whole_gangs += usize::from(bound > 0);
        }
    }

    /// No room is lost or forgotten: whatever waits, and has its pods, really doesn't fit.
    fn assert_nothing_waits_in_vain(&mut self) {
        let api = &self.world.api;
        for (gang, &minimum) in &self.minimums {
            let waits = |pod: &&Value| {
                gang_of(pod) == gang && pod["spec"]["nodeName"].is_null() && !has_ended(pod) && !is_terminating(pod)
            };
            let waiting: Vec<_> = api.all(Kind::Pod).filter(waits).collect();
            let needed = minimum.saturating_sub(self.world.bound(gang)).max(1);
            let Some(ask) = waiting.get(needed - 1).map(|pod| asks(pod)) else { continue };
            let fit = self.room_for(ask);
            assert!(fit < needed, "{gang} needs {needed} pods placed and {fit} fit, yet it waits");
            self.waits += 1;
        }
    }

    fn room_for(&self, ask: [u64; 2]) -> usize {
        let open = self.world.api.names(Kind::Node, |node| node["spec"]["unschedulable"] != true);
        let holds =
            |free: [i64; 2]| (0..2).map(|at| (free[at] as u64).checked_div(ask[at]).unwrap_or(99)).min().unwrap();
        open.iter().map(|node| holds(self.world.api.free_on(node)) as usize).sum()
    }

    /// Only a victim stays suspended, and only while it doesn't fit.
    fn assert_no_job_is_stranded(&self) {
        for job in self.world.api.all(Kind::Job).filter(|job| job["spec"]["suspend"] == true) {
            let is_victim = job["metadata"]["annotations"][SUSPENDED] == "Preempted";
            let fits = self.room_for(asks(&job["spec"]["template"])) >= self.minimums[name(job)];
            assert!(is_victim && !fits, "Job {} is stranded", name(job));
        }
    }

    /// Since `sent` actions were in flight: no bind went out unless its gang's whole minimum had seats.
    fn assert_binds_are_backed(&self, sent: usize) {
        let cache = self.world.scheduler.cache();
        for (_, action) in self.world.in_flight.iter().skip(sent) {
            let Action::Bind { pod, .. } = action else { continue };
            let gang = pod.key.name.split('-').next().unwrap();
            let Some(&minimum) = self.minimums.get(gang) else { continue };
            let seated = cache.pods().filter(|entry| entry.meta.key.name.split('-').next() == Some(gang));
            let seated = seated.filter(|entry| matches!(entry.stage(), Stage::Binding | Stage::Bound)).count();
            assert!(seated >= minimum, "{} is bound while only {seated} of {minimum} members have a seat", pod.key);
        }
    }

    fn step_with_faults(&mut self) {
        if self.rng.u8(0..100) < 8 {
            return self.change_the_cluster();
        }
        let sent = self.world.step_with_faults(&mut self.rng);
        self.assert_binds_are_backed(sent);
    }
}

#[test]
fn without_faults_every_gang_is_whole_or_has_no_place() {
    play(|history| {
        history.preemption_policy = "Never";
        for _ in 0..30 {
            history.change_the_cluster();
            history.world.pass(history.rng.u64(0..30));
            history.assert_whole_or_waiting();
            history.assert_nothing_waits_in_vain();
        }
        assert!(history.world.api.evicted.is_empty());
    });
}

#[test]
fn under_faults_no_node_is_overcommitted_and_every_gang_ends_up_whole_or_waiting() {
    play(|history| {
        history.loses_members = true;
        (0..400).for_each(|_| history.step_with_faults());
        history.world.pass(900);
        history.assert_whole_or_waiting();
        history.assert_nothing_waits_in_vain();
        history.assert_no_job_is_stranded();
        assert!(!history.world.scheduler.is_mid_write());
    });
}

#[test]
fn the_same_history_gives_the_same_cluster() {
    let outcome = |seed| {
        let mut history = History::new(seed);
        (0..400).for_each(|_| history.step_with_faults());
        history.world.api.all(Kind::Pod).cloned().collect::<Vec<_>>()
    };
    for seed in 0..10 {
        let pods = outcome(seed);
        assert!(!pods.is_empty() && pods == outcome(seed), "seed {seed}");
    }
}
