//! The ways in which users say the same thing.

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::{job_set, role};
use tutti_testbed::manifests::*;

use crate::api_server::{name, text};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Volcano,
    Coscheduling,
    PlainPods,
    Job,
    JobSet,
}

pub const ALL_FORMS: [Form; 5] = [Form::Volcano, Form::Coscheduling, Form::PlainPods, Form::Job, Form::JobSet];
/// They can have more pods than their minimum.
pub const POD_GROUPS: [Form; 2] = [Form::Volcano, Form::Coscheduling];

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub form: Form,
    /// Or else the queues are Volcano's.
    pub is_kueue: bool,
    pub restarts: bool,
}

/// For a story without queues.
pub fn each_way(forms: &[Form], story: impl Fn(Way)) {
    for (&form, restarts) in forms.iter().flat_map(|form| [(form, false), (form, true)]) {
        let way = Way { form, is_kueue: true, restarts };
        eprintln!("{way:?}");
        story(way);
    }
}

pub fn each_way_with_queues(forms: &[Form], story: impl Fn(Way)) {
    each_way(forms, |way| {
        story(way);
        eprintln!("the same with Volcano's queues");
        story(Way { is_kueue: false, ..way });
    });
}

pub fn of_cpus(count: u32) -> impl Fn(Objects) -> Objects + Copy {
    move |objects| objects.gpus(0).cpus(count)
}

pub fn of_gpus(count: u32) -> impl Fn(Objects) -> Objects + Copy {
    move |objects| objects.gpus(count)
}

pub const LOW: i32 = 1;
pub const MID: i32 = 2;
pub const HIGH: i32 = 3;

/// A Volcano PodGroup has its class's priority, and not its pods'.
pub fn ranked(objects: Objects, priority: i32) -> Objects {
    let class = format!("p{priority}");
    objects
        .pod_spec(json!({"priority": priority, "priorityClassName": class}))
        .spec_of("PodGroup", json!({"priorityClassName": class}))
}

/// The nodes, with what [`ranked`] and Kueue's queues refer to.
pub fn cluster(nodes: Objects) -> Objects {
    let class =
        |value| object("scheduling.k8s.io/v1", "PriorityClass", &format!("p{value}")).with(json!({"value": value}));
    nodes.and(flavor(DEFAULT_FLAVOR)).and([LOW, MID, HIGH].map(class).into_iter().collect())
}

impl Way {
    /// All of its pods are needed. `dress` changes them.
    pub fn gang(self, name: &str, size: usize, dress: impl Fn(Objects) -> Objects) -> Objects {
        match self.form {
            Form::Volcano => dress(volcano_gang(name, size)),
            Form::Coscheduling => dress(coscheduling_gang(name, size)),
            Form::PlainPods => dress(pods(name, size))
                .label("kueue.x-k8s.io/pod-group-name", name)
                .annotation("kueue.x-k8s.io/pod-group-total-count", &size.to_string()),
            Form::Job => dress(job(name, size)),
            Form::JobSet => job_set(name, [dress(role("node", size))]),
        }
    }

    /// A gang in a queue. One that can be is created suspended, as Kueue's users do.
    pub fn queued(self, queue: &str, name: &str, size: usize, dress: impl Fn(Objects) -> Objects) -> Objects {
        let gang = self.gang(name, size, &dress);
        let annotations = json!({"metadata": {"annotations": {"scheduling.volcano.sh/queue-name": queue}}});
        match (self.is_kueue, self.form) {
            (true, Form::Job | Form::JobSet) => gang.in_local_queue(queue).spec(json!({"suspend": true})),
            (true, _) => gang.in_local_queue(queue),
            (false, Form::Volcano) => gang.in_volcano_queue(queue),
            (false, Form::Job | Form::JobSet) => {
                self.gang(name, size, |job| dress(job).spec(json!({"template": annotations})))
            }
            (false, _) => gang.with(annotations),
        }
    }

    /// A lone pod in a queue.
    pub fn queued_pod(self, queue: &str, name: &str) -> Objects {
        match self.is_kueue {
            true => pod(name).in_local_queue(queue),
            false => pod(name).annotation("scheduling.volcano.sh/queue-name", queue),
        }
    }

    /// A queue that can never have more than so much of one resource, and in which priority preempts.
    pub fn queue(self, name: &str, resource: &str, amount: &str) -> Objects {
        if !self.is_kueue {
            return volcano_queue(name).spec(json!({"capability": {resource: amount}}));
        }
        let covered = [GPU, "cpu", "memory"];
        let quotas = covered
            .map(|covered| json!({"name": covered, "nominalQuota": if covered == resource { amount } else { "1P" }}));
        let group = json!({"coveredResources": covered, "flavors": [{"name": DEFAULT_FLAVOR, "resources": quotas}]});
        let preemption = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
        kueue_queue(name, 0).spec_of("ClusterQueue", json!({"resourceGroups": [group], "preemption": preemption}))
    }

    /// The queues `a` and `b`, which have equal rights to so many CPUs, and reclaim them.
    pub fn equal_queues(self, cpus: u32) -> Objects {
        let queue = |name| match self.is_kueue {
            true => self.queue(name, "cpu", &format!("{}m", cpus * 500)).in_cohort("all"),
            false => volcano_queue(name).spec(json!({"reclaimable": true})),
        };
        queue("a").and(queue("b"))
    }

    /// Whether a controller makes and replaces its pods.
    pub fn has_owner(self) -> bool {
        matches!(self.form, Form::Job | Form::JobSet)
    }

    pub fn group_kind(self) -> Option<Kind> {
        match self.form {
            Form::Volcano => Some(Kind::VolcanoPodGroup),
            Form::Coscheduling => Some(Kind::CoschedulingPodGroup),
            _ => None,
        }
    }

    /// The middle of the story.
    pub fn midway(self, world: &mut World) {
        if self.restarts {
            world.restart();
            world.settle();
        }
    }
}

pub fn with_minimum(gang: Objects, minimum: usize) -> Objects {
    gang.spec_of("PodGroup", json!({"minMember": minimum}))
}

pub fn reversed(objects: &Objects) -> Objects {
    objects.iter().cloned().map(Objects::from).collect::<Vec<_>>().into_iter().rev().collect()
}

impl World {
    /// The scheduler decides after each.
    pub fn create_one_by_one(&mut self, objects: &Objects) {
        objects.iter().for_each(|object| self.create(object.clone().into()));
    }

    /// Makes those of the objects again that have gone, as an operator does with its pods.
    pub fn make_again(&mut self, objects: &Objects) {
        let is_gone = |value: &&Value| {
            self.api.get(Kind::of(text(&value["apiVersion"]), text(&value["kind"])).unwrap(), name(value)).is_none()
        };
        self.create(objects.iter().filter(is_gone).cloned().map(Objects::from).collect());
    }

    /// CPUs are in thousandths.
    pub fn used(&mut self, queue: &str, resource: &str) -> i128 {
        let reports = self.scheduler.queue_reports().queues;
        let report = reports.iter().find(|report| report.key.name == queue).expect("a queue");
        report.lines.iter().filter(|line| line.resource == resource).map(|line| line.used).sum()
    }

    /// How many pods were preempted, by deleting them or by suspending their owner.
    pub fn evictions(&self) -> usize {
        self.preemptions.iter().map(|preempted| preempted.pods).sum::<usize>().max(self.api.evicted.len())
    }

    /// What its waiting pods say. A suspended gang has only its Events.
    pub fn why(&mut self, gang: &str) -> String {
        let waits = |pod: &Value| crate::api_server::gang_of(pod) == gang && pod["spec"]["nodeName"].is_null();
        if self.api.all(Kind::Pod).any(waits) { self.says(gang) } else { self.told(gang, "FailedScheduling") }
    }

    #[track_caller]
    pub fn waits_whole(&mut self, gang: &str, code: &str) {
        let why = self.why(gang);
        assert!(self.bound(gang) == 0 && why.starts_with(code), "{} of {gang} run; {why}", self.bound(gang));
    }

    pub fn cordon(&mut self, node: &str, is_cordoned: bool) {
        self.change(Kind::Node, node, |node| node["spec"]["unschedulable"] = is_cordoned.into());
    }
}
