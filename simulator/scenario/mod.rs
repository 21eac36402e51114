//! What is to be played: the cluster's objects, and when each of them comes. Times count from second 0.

mod defaults;
mod devices;
mod job;
mod pod;
mod queue_names;
mod trace_job;
mod volumes;

pub use defaults::{Defaulting, Defaults};
pub use devices::ClaimedGpus;
pub use job::JobPlan;
pub use pod::{PodPlan, decode_pod};
pub use queue_names::QueueNames;
pub use trace_job::TraceJob;
pub use volumes::{EphemeralClaim, as_claim, claim_body, provisioned_volume};

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use crate::api::{Body, HeroObject, Meta, Object, ObjectKey, Pod, PodGroup, QueueName, Workload};
use crate::model::{Accelerators, Name, Node, Time};

/// The creation time of an object that is created when it is submitted.
pub const ON_SUBMISSION: Time = Time(i64::MAX);

pub struct Scenario {
    /// The date of second 0.
    pub start: Time,
    /// Whether it begins with a snapshot.
    pub is_saved: bool,
    /// The length of its record, if it has one.
    pub recorded_for: Option<Duration>,
    /// What its figures count as GPUs.
    pub accelerators: Accelerators,
    pub queue_names: QueueNames,
    /// Objects that are there from the start.
    pub fixtures: Vec<Object>,
    /// What a fixture or a node of a record is from each time on. Those of one object are in order.
    pub versions: Vec<(Duration, Object)>,
    pub claimed_gpus: ClaimedGpus,
    pub nodes: Vec<NodePlan>,
    /// In input order.
    pub gangs: Vec<GangPlan>,
}

impl Scenario {
    /// Whether an autoscaler may add nodes.
    pub fn has_pools(&self) -> bool {
        self.nodes.iter().any(|plan| plan.rent.is_some())
    }

    pub fn hero_policies(&self) -> impl Iterator<Item = (&Name, &HeroObject)> {
        self.fixtures.iter().filter_map(|Object { meta, body }| match body {
            Body::HeroPolicy(hero_object) => Some((&meta.key.name, &**hero_object)),
            _ => None,
        })
    }
}

pub struct NodePlan {
    pub meta: Meta,
    pub node: Arc<Node>,
    /// The node of the input that it is a copy of, or its own name.
    pub model: Name,
    /// With the devices that it reaches, and their cards among its resources.
    pub equipped: Arc<Node>,
    /// In the order of their beginnings.
    pub outages: Vec<Outage>,
    /// Of all kinds together.
    pub gpus: f64,
    /// Set if it is there only while the autoscaler has a use for it.
    pub rent: Option<Rent>,
    /// For an hour.
    pub price: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Rent {
    pub start_up: Duration,
    pub scale_down_after: Duration,
}

impl Default for Rent {
    /// The second is Cluster Autoscaler's `scale-down-unneeded-time`.
    fn default() -> Self {
        Rent { start_up: Duration::from_mins(5), scale_down_after: Duration::from_mins(10) }
    }
}

#[derive(Clone, Copy)]
pub struct Outage {
    pub from: Duration,
    pub until: Option<Duration>,
    /// Whether its pods may finish. A cordon among the versions then keeps new ones away.
    pub is_drained: bool,
}

pub struct GangPlan {
    pub key: ObjectKey,
    pub submit_at: Duration,
    pub work: Work,
    pub makeup: Makeup,
}

#[derive(Clone, Copy)]
pub struct Work {
    /// Without one, it runs for ever.
    pub duration: Option<Duration>,
    pub checkpoint_every: Option<Duration>,
}

pub enum Makeup {
    /// In order of submission.
    Parts(Box<[Part]>),
    /// Its parts are made only when it is submitted, which keeps a long trace small.
    Trace(TraceJob),
}

/// One of the objects that make a gang.
#[derive(Clone)]
pub struct Part {
    pub submit_at: Duration,
    pub object: PartObject,
}

#[derive(Clone)]
pub enum PartObject {
    Group(Meta, Box<PodGroup>),
    /// A TrainJob or a JobSet. They come in this order, and before their Jobs.
    Owner(Meta, Box<Workload>),
    Job(Arc<JobPlan>),
    Pod(Box<PodPlan>),
}

impl GangPlan {
    fn written_parts(&self) -> &[Part] {
        match &self.makeup {
            Makeup::Parts(parts) => parts,
            Makeup::Trace(_) => &[],
        }
    }

    pub fn ends_one_by_one(&self) -> bool {
        let has_lead = |part: &Part| matches!(&part.object, PartObject::Pod(pod) if !pod.lead.is_zero());
        matches!(&self.makeup, Makeup::Trace(job) if !job.leads.is_empty()) || self.written_parts().iter().any(has_lead)
    }

    /// The parts that are submitted at `now`.
    pub fn parts_at(&self, now: Duration) -> Cow<'_, [Part]> {
        match &self.makeup {
            Makeup::Parts(parts) => {
                let rest = &parts[parts.partition_point(|part| part.submit_at < now)..];
                Cow::Borrowed(&rest[..rest.partition_point(|part| part.submit_at == now)])
            }
            Makeup::Trace(job) => {
                job.parts(&self.key, self.work).map(|object| Part { submit_at: now, object }).collect()
            }
        }
    }

    pub fn next_submission(&self, after: Duration) -> Option<Duration> {
        let parts = self.written_parts();
        parts.get(parts.partition_point(|part| part.submit_at <= after)).map(|part| part.submit_at)
    }

    /// The times at which some of it is submitted.
    pub fn submissions(&self) -> impl Iterator<Item = Duration> {
        std::iter::successors(Some(self.submit_at), |after| self.next_submission(*after))
    }

    /// The queue that its first object to name one names.
    pub fn queue(&self) -> Option<&QueueName> {
        match &self.makeup {
            Makeup::Trace(job) => job.pods.first()?.0.template.queue.as_ref(),
            Makeup::Parts(parts) => parts.iter().find_map(|part| match &part.object {
                PartObject::Group(_, group) => group.queue.as_ref(),
                PartObject::Owner(_, job) => job.queue.as_ref(),
                PartObject::Job(plan) => plan.job.queue.as_ref(),
                PartObject::Pod(pod) => pod.fresh.template.queue.as_ref(),
            }),
        }
    }

    /// Whether the input has a pod of it on a node.
    pub fn comes_placed(&self) -> bool {
        let is_placed = |pod: &PodPlan| pod.as_written().occupies().is_some();
        self.written_parts().iter().any(|part| match &part.object {
            PartObject::Group(..) | PartObject::Owner(..) => false,
            PartObject::Job(plan) => plan.pods.iter().any(|(pod, _)| is_placed(pod)),
            PartObject::Pod(pod) => is_placed(pod),
        })
    }

    pub fn asks_for(&self, resource: &str) -> bool {
        let asks = |pod: &Pod| pod.template.shape.footprint.requests.get(resource) > 0;
        match &self.makeup {
            Makeup::Trace(job) => job.pods.iter().any(|(pod, _)| asks(pod)),
            Makeup::Parts(parts) => parts.iter().any(|part| match &part.object {
                PartObject::Group(..) | PartObject::Owner(..) => false,
                PartObject::Job(plan) => plan.pod(0).is_ok_and(|pod| asks(&pod.fresh)),
                PartObject::Pod(pod) => asks(&pod.fresh),
            }),
        }
    }

    pub fn has_separate_tasks(&self) -> bool {
        self.written_parts().iter().any(|part| matches!(&part.object, PartObject::Job(job) if job.has_separate_tasks()))
    }
}
