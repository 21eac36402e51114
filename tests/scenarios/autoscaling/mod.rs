//! Clusters that grow, beside an imitation of Cluster Autoscaler.

mod by_pods;
mod by_request;
mod held_nodes;
mod histories;

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::model::format_time;
use tutti_testbed::autoscaler::{Autoscaler, POOL, Sight, Step, is_unschedulable};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::{gang_of, text};
use crate::queues::assert_mentions;
use crate::world::{Fate, World};

const SCAN_SECONDS: u64 = 10;

struct Cloud {
    world: World,
    autoscaler: Autoscaler,
}

/// Its nodes come a minute apart, and go after ten.
fn autoscaler(pools: &[(&str, usize)]) -> Autoscaler {
    pools.iter().fold(Autoscaler::new(6, 60), |autoscaler, (name, size)| autoscaler.with_pool(name, *size, json!([])))
}

/// A node without GPUs, and the queue `a` with so many nodes' worth of quota in each pool.
fn team(pools: &[(&str, i64)]) -> Objects {
    let quota: Vec<_> = pools.iter().map(|(name, nodes)| (*name, 8 * nodes)).collect();
    let flavors: Objects = pools.iter().map(|(name, _)| pool_flavor(name)).collect();
    node("system").gpus(0).and(flavors).and(kueue_queue("a", 0).quota(&quota))
}

impl Cloud {
    fn new(pools: &[(&str, usize)], objects: Objects) -> Cloud {
        Cloud { world: World::new(objects), autoscaler: autoscaler(pools) }
    }

    fn scan(&mut self) {
        let api = &mut self.world.api;
        let [nodes, pods, requests] =
            [Kind::Node, Kind::Pod, Kind::ProvisioningRequest].map(|kind| api.all(kind).cloned().collect());
        let sight = Sight { nodes, pods, requests, templates: api.pod_templates.values().cloned().collect() };
        for step in self.autoscaler.scan(&format_time(api.now), &sight) {
            match step {
                Step::AddNode(node) => api.create(node.first()),
                Step::RemoveNode(name) => api.remove(Kind::Node, &name),
                Step::Answer(name, status) => {
                    api.change(Kind::ProvisioningRequest, &name, |request| request["status"] = status)
                }
            }
        }
    }

    /// `check` is called after every scan.
    fn run_checking(&mut self, seconds: u64, mut check: impl FnMut(&mut Cloud)) {
        for _ in 0..seconds / SCAN_SECONDS {
            self.world.pass(SCAN_SECONDS);
            self.scan();
            self.world.settle();
            check(self);
        }
    }

    fn run(&mut self, seconds: u64) {
        self.run_checking(seconds, |_| {});
    }

    fn asking(&self, gang: &str) -> usize {
        self.api.names(Kind::Pod, |pod| gang_of(pod) == gang && is_unschedulable(pod)).len()
    }

    fn pool(&self, name: &str) -> Vec<String> {
        self.api.names(Kind::Node, |node| node["metadata"]["labels"][POOL] == name)
    }

    fn requests(&self) -> Vec<String> {
        self.api.names(Kind::ProvisioningRequest, |_| true)
    }

    /// What the Job's annotation says.
    fn waits(&mut self, job: &str) -> String {
        self.pass(3);
        text(&self.object(Kind::Job, job)["metadata"]["annotations"]["scheduling.tutti.dev/waiting"]).to_owned()
    }

    fn a_pod_of(&self, gang: &str) -> &Value {
        self.api.all(Kind::Pod).find(|pod| gang_of(pod) == gang).expect("a pod")
    }
}

impl Deref for Cloud {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Cloud {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
