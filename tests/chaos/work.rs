//! What is submitted.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tutti_testbed::manifests::{GANG_LABEL, Objects, coscheduling_group, job, pod, volcano_group};

use crate::audit::view::{MINIMUM_LABEL, QUEUE_LABEL};
use crate::layout::{HERO_PODS, HERO_QUEUE, KUEUE_QUEUES, PRIORITIES, VOLCANO_QUEUES};

/// The start of the name of whatever needs several binds, so that a fault can be aimed between them.
pub const SEVERAL: &str = "gang";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Job,
    PodGroup,
    LonePod,
    Hero,
    /// A pod of kube-scheduler's.
    Rival,
}

pub struct Work {
    pub name: String,
    pub kind: Kind,
    /// The Job, PodGroup or pod.
    pub head: Objects,
    /// What a PodGroup's pods are like, and how many its operator keeps.
    pub members: Option<(Objects, usize)>,
    pub minimum: usize,
    /// For how much longer it must run whole.
    pub left: Duration,
}

#[derive(Clone, Copy)]
pub enum Queue {
    Kueue(&'static str),
    Volcano(&'static str),
    BuiltIn,
}

pub fn seconds(rng: &mut Rng, least: u64, most: u64) -> Duration {
    Duration::from_millis(rng.u64(least * 1000..=most * 1000))
}

impl Work {
    pub fn draw(rng: &mut Rng, number: usize) -> Self {
        let kueue = Queue::Kueue(KUEUE_QUEUES[rng.usize(..KUEUE_QUEUES.len())].0);
        let volcano = Queue::Volcano(VOLCANO_QUEUES[rng.usize(..VOLCANO_QUEUES.len())].0);
        let (size, dice) = (rng.usize(2..=3), rng.u8(..20));
        let name = format!("{SEVERAL}-{number}");
        let mut work = match dice {
            // Any failure at all ends half of the Jobs. The others live to replace a pod.
            0..8 => Self::job(name, size, kueue, rng.u32(..2) * 2).suspended(),
            8..10 => Self::job(name, size, kueue, rng.u32(..2) * 2),
            10 => Self::job(name, size, Queue::BuiltIn, rng.u32(..2) * 2),
            11..15 => Self::group(name, size, size + usize::from(rng.u8(..4) == 0), volcano),
            15..17 => Self::group(name, size, size, kueue),
            _ => Self::lone(format!("lone-{number}"), Kind::LonePod, if rng.bool() { kueue } else { volcano }),
        };
        let priority = json!({"priorityClassName": PRIORITIES[usize::from(rng.u8(..4) == 0)].0});
        if matches!(dice, 11..15) {
            work.head = work.head.spec(priority.clone());
        }
        let gpus = if rng.bool() { 4 } else { 8 };
        work.edit_pods(|pods| pods.gpus(gpus).pod_spec(priority.clone())).lasting(seconds(rng, 2, 6))
    }

    /// A small gang that should start soon, however busy the cluster is.
    pub fn urgent(rng: &mut Rng, number: usize) -> Self {
        let (name, queue) = (format!("urgent-{number}"), Queue::Kueue(KUEUE_QUEUES[0].0));
        let work = if rng.bool() { Self::job(name, 2, queue, 0) } else { Self::group(name, 2, 2, queue) };
        work.edit_pods(|pods| pods.gpus(1).pod_spec(json!({"priorityClassName": PRIORITIES[1].0})))
    }

    pub fn hero(rng: &mut Rng, number: usize) -> Self {
        let job = Self::job(format!("{SEVERAL}-{number}-hero"), HERO_PODS, Queue::Kueue(HERO_QUEUE), 2).suspended();
        Work { kind: Kind::Hero, ..job }.lasting(seconds(rng, 3, 6))
    }

    pub fn rival(rng: &mut Rng, number: usize) -> Self {
        let (work, gpus) = (Self::lone(format!("rival-{number}"), Kind::Rival, Queue::BuiltIn), rng.u32(1..=2) * 4);
        work.edit_pods(|pod| pod.gpus(gpus).foreign()).lasting(seconds(rng, 1, 4))
    }

    pub fn job(name: String, size: usize, queue: Queue, backoff_limit: u32) -> Self {
        let labels = json!({"metadata": {"labels": {MINIMUM_LABEL: size.to_string(), QUEUE_LABEL: queue.name()}}});
        let spec = json!({"backoffLimit": backoff_limit, "template": labels});
        let head = queue.admit(job(&name, size).spec(spec));
        Self::new(name, Kind::Job, head, None, size)
    }

    pub fn group(name: String, minimum: usize, count: usize, queue: Queue) -> Self {
        let member = pod(&name).label(GANG_LABEL, &name).label(MINIMUM_LABEL, &minimum.to_string());
        let (head, member) = match queue {
            Queue::Volcano(queue) => {
                (volcano_group(&name, minimum).in_volcano_queue(queue), member.in_volcano_group(&name))
            }
            _ => (queue.admit(coscheduling_group(&name, minimum)), member.in_coscheduling_group(&name)),
        };
        Self::new(name, Kind::PodGroup, head, Some((member.label(QUEUE_LABEL, queue.name()), count)), minimum)
    }

    fn lone(name: String, kind: Kind, queue: Queue) -> Self {
        let head = queue.admit(pod(&name));
        Self::new(name, kind, head, None, 1)
    }

    fn new(name: String, kind: Kind, head: Objects, members: Option<(Objects, usize)>, minimum: usize) -> Self {
        let work = Work { name, kind, head, members, minimum, left: Duration::ZERO };
        work.edit_pods(|pods| pods.pod_spec(json!({"terminationGracePeriodSeconds": 1})))
    }

    pub fn suspended(self) -> Self {
        Work { head: self.head.spec(json!({"suspend": true})), ..self }
    }

    fn lasting(self, left: Duration) -> Self {
        Work { left, ..self }
    }

    fn edit_pods(self, edit: impl Fn(Objects) -> Objects) -> Self {
        Work { head: edit(self.head), members: self.members.map(|(member, count)| (edit(member), count)), ..self }
    }
}

impl Queue {
    fn name(self) -> &'static str {
        match self {
            Queue::Kueue(name) | Queue::Volcano(name) => name,
            Queue::BuiltIn => "",
        }
    }

    fn admit(self, objects: Objects) -> Objects {
        let objects = objects.label(QUEUE_LABEL, self.name());
        match self {
            Queue::Kueue(name) => objects.in_local_queue(name),
            Queue::Volcano(name) => objects.annotation("scheduling.volcano.sh/queue-name", name),
            Queue::BuiltIn => objects,
        }
    }
}
