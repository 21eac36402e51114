//! What waits in the cluster when a contestant starts. Gangs are `gang-0`, `gang-1` and so on.

use std::num::NonZeroUsize;

use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue, queued_job};
use tutti_testbed::manifests::{Objects, nodes, pods, volcano_group};
use tutti_testbed::{Cluster, Condition, LIFTED_RATE, wait_until};

use crate::{Case, Options, devices, realistic, writers};

/// A pod asks for one of a node's GPUs, and those run out before anything else.
pub const PODS_PER_NODE: usize = 8;
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
/// How many gangs a heat completes, one at a time, for its median latency.
const LATENCY_SAMPLES: usize = 41;

#[derive(Clone, Copy)]
pub struct Backlog {
    pub case: Case,
    pub nodes: usize,
    pub gangs: usize,
    pub gang_size: usize,
    queues: usize,
}

impl Backlog {
    pub fn new(case: Case, options: &Options) -> Self {
        let gang_size = options.gang_size.get();
        let (nodes, pods) = if case == Case::Devices { (1000, 5000) } else { (5000, 10_000) };
        let nodes = options.nodes.map_or(nodes, NonZeroUsize::get);
        let gangs = options.pods.map_or(pods, NonZeroUsize::get).div_ceil(gang_size);
        let gangs = if case == Case::Latency { gangs.min(LATENCY_SAMPLES) } else { gangs };
        Backlog { case, nodes, gangs, gang_size, queues: options.queues.get() }
    }

    pub fn pod_count(&self) -> usize {
        self.gangs * self.gang_size
    }

    pub fn gang_names(&self) -> impl Iterator<Item = String> + use<> {
        (0..self.gangs).map(|index| format!("gang-{index}"))
    }

    /// Not for Jobs, whose pods have random names.
    pub fn member_names(&self, gang: &str) -> impl Iterator<Item = String> {
        (0..self.gang_size).map(move |index| format!("{gang}-{index}"))
    }

    /// The member that a gang lacks in the latency case.
    pub fn last_member(&self, gang: &str) -> Objects {
        self.members(gang, self.gang_size).iter().last().expect("a gang has members").clone().into()
    }

    pub fn submit(&self, cluster: &Cluster) {
        let nodes = if self.case == Case::Devices { devices::cluster(self.nodes) } else { nodes(self.nodes) };
        writers::create(cluster.api(), &nodes);
        if self.case == Case::Jobs {
            return self.submit_jobs(cluster);
        }
        let present = self.gang_size - usize::from(self.case == Case::Latency);
        let gang = |name: String| volcano_group(&name, self.gang_size).and(self.members(&name, present));
        writers::create(cluster.api(), &self.gang_names().map(gang).collect());
        if self.case == Case::Devices {
            devices::make_claims(cluster.api());
        }
        if let Ok(pod) = cluster.api().get(&format!("{PODS}/gang-0-0")) {
            println!("{:?}: a pod is served as {} bytes of JSON.\n", self.case, pod.to_string().len());
        }
    }

    fn members(&self, gang: &str, count: usize) -> Objects {
        let members = pods(gang, count).in_volcano_group(gang);
        match self.case {
            Case::Realistic => realistic::dress(members, gang).gpus(1),
            Case::Devices => members.claiming(devices::TEMPLATE),
            _ => members.gpus(1),
        }
    }

    /// Each queue has just the quota for its Jobs.
    fn submit_jobs(&self, cluster: &Cluster) {
        let queue = |index: usize| format!("queue-{}", index % self.queues);
        let quota = self.gangs.div_ceil(self.queues) * self.gang_size;
        let queues = (0..self.queues).map(|index| kueue_queue(&queue(index), quota as i64));
        let jobs =
            self.gang_names().enumerate().map(|(at, name)| queued_job(&name, self.gang_size, &queue(at)).gpus(1));
        writers::create(cluster.api(), &queues.chain(jobs).chain([flavor(DEFAULT_FLAVOR)]).collect());
        // This is only preparation, and is not measured.
        let _controller = cluster.start_job_controller(LIFTED_RATE);
        wait_until("the Job controller has marked every Job as suspended", || {
            cluster.api().list(JOBS).unwrap().iter().all(|job| Condition::of(job, "Suspended").is_some())
        });
    }
}
