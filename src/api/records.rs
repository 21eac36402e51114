//! What Tutti notes on pods and Jobs about their quota, so that a new scheduler can carry on.

use std::fmt;
use std::time::Duration;

use super::meta::{BindAttempt, Meta, Metadata, field, hash_of};
use crate::model::{CPU, MEMORY, Name, QueueKey, QueueKind, Resources, Time};

/// On a pod, from its Binding. See [`Charge`].
pub const CHARGE: &str = "scheduling.tutti.dev/charge";
/// The type of a pod's condition that repeats its [`Charge`]. Users can edit annotations, but not a pod's status.
pub const CHARGED: &str = "scheduling.tutti.dev/Charged";
/// On a Job or a PodGroup that has started. See [`Admission`].
pub const ADMISSION: &str = "scheduling.tutti.dev/admission";

/// Whose quota a pod uses. It is written as `queue=ClusterQueue/a,flavors=f1+f2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Charge {
    pub queue: QueueKey,
    pub flavors: Vec<Name>,
    /// Only the condition has it, as `cpu=1000,memory=1073741824`.
    pub size: Option<ResizableRequests>,
}

/// The requests that can change while a pod runs: millicores, and bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResizableRequests {
    pub cpu: u64,
    pub memory: u64,
}

impl ResizableRequests {
    pub fn of(requests: &Resources) -> Self {
        let amount = |name| u64::try_from(requests.get(name)).unwrap_or(u64::MAX);
        ResizableRequests { cpu: amount(CPU), memory: amount(MEMORY) }
    }

    /// The resources of which it has more.
    pub fn above(self, other: Self) -> impl Iterator<Item = &'static str> {
        [(self.cpu > other.cpu).then_some(CPU), (self.memory > other.memory).then_some(MEMORY)].into_iter().flatten()
    }
}

impl Charge {
    /// Fields that it doesn't know are ignored.
    pub fn parse(text: &str) -> Option<Charge> {
        let (kind, name) = field(text, "queue")?.split_once('/')?;
        let kinds = [QueueKind::ClusterQueue, QueueKind::Volcano, QueueKind::BuiltIn];
        let amount = |name| field(text, name)?.parse().ok();
        Some(Charge {
            size: amount(CPU).zip(amount(MEMORY)).map(|(cpu, memory)| ResizableRequests { cpu, memory }),
            queue: kinds.into_iter().find(|queue_kind| queue_kind.as_str() == kind)?.named(name),
            flavors: field(text, "flavors").into_iter().flat_map(|list| list.split('+')).map(Name::from).collect(),
        })
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue={}/{}", self.queue.kind.as_str(), self.queue.name)?;
        if !self.flavors.is_empty() {
            write!(f, ",flavors={}", self.flavors.join("+"))?;
        }
        self.size.map_or(Ok(()), |size| write!(f, ",{CPU}={},{MEMORY}={}", size.cpu, size.memory))
    }
}

/// A gang's history in its queue. It is written in whole seconds, as `since=1798188000,ran=120,unready=1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    /// When it was admitted, if it has not been suspended since.
    pub since: Option<Time>,
    /// In earlier admissions.
    pub ran: Duration,
    /// How often its pods did not get ready.
    pub unready: u32,
    pub requeued: Option<Time>,
    /// What its user wrote, if partial admission has lowered it.
    pub parallelism: Option<u32>,
    pub completions: Option<u32>,
    /// The value of the priority class that it names, which may be deleted.
    pub priority: Option<i32>,
    /// Whether it was backfilled and outstayed its declared runtime, which is then no longer believed.
    pub overran: bool,
    /// Set while it still waits, and is resumed only so that an autoscaler sees its pods.
    pub asked: Option<ScaleUpRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScaleUpRecord {
    pub since: Time,
    /// Its `activeDeadlineSeconds` count from then.
    pub resumed: Time,
    /// A hash of their names.
    pub flavors: u32,
}

impl ScaleUpRecord {
    pub fn hash(flavors: &[Name]) -> u32 {
        hash_of(&flavors.join("+"))
    }
}

impl Admission {
    /// As it is written on the Job. The owner keeps a copy of the Job from inheriting it.
    pub fn text_for(&self, job: &Meta) -> String {
        format!("{self},owner={:08x}", BindAttempt::owner_of(job))
    }

    pub(super) fn of(job: &Meta, text: &str) -> Option<Admission> {
        let is_own =
            field(text, "owner").is_none_or(|owner| u32::from_str_radix(owner, 16) == Ok(BindAttempt::owner_of(job)));
        Admission::parse(text).filter(|_| is_own)
    }

    /// Fields that it doesn't know are ignored.
    pub fn parse(text: &str) -> Option<Admission> {
        fn optional<T>(text: Option<&str>, read: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
            text.map_or(Some(None), |text| read(text).map(Some))
        }
        let count = |name| optional(field(text, name), |text| text.parse::<u32>().ok());
        let time = |name| optional(field(text, name), |text| text.parse::<i64>().ok()?.checked_mul(1000).map(Time));
        let asked = time("asked")?.zip(time("resumed")?).zip(count("flavors")?);
        Some(Admission {
            since: time("since")?,
            asked: asked.map(|((since, resumed), flavors)| ScaleUpRecord { since, resumed, flavors }),
            ran: Duration::from_secs(field(text, "ran")?.parse::<u32>().ok()?.into()),
            unready: count("unready")?.unwrap_or(0),
            requeued: time("requeued")?,
            parallelism: count("parallelism")?,
            completions: count("completions")?,
            priority: optional(field(text, "priority"), |value| value.parse().ok())?,
            overran: count("overran")?.is_some_and(|times| times > 0),
        })
    }
}

pub fn admission_of(metadata: &Metadata) -> Option<Admission> {
    Admission::of(&metadata.meta(), metadata.annotations.admission.as_deref()?)
}

impl fmt::Display for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [
            ("since", self.since.map(Time::seconds)),
            ("ran", Some(u32::try_from(self.ran.as_secs()).unwrap_or(u32::MAX).into())),
            ("unready", (self.unready > 0).then_some(self.unready.into())),
            ("requeued", self.requeued.map(Time::seconds)),
            ("parallelism", self.parallelism.map(i64::from)),
            ("completions", self.completions.map(i64::from)),
            ("priority", self.priority.map(i64::from)),
            ("overran", self.overran.then_some(1)),
            ("asked", self.asked.map(|asked| asked.since.seconds())),
            ("resumed", self.asked.map(|asked| asked.resumed.seconds())),
            ("flavors", self.asked.map(|asked| asked.flavors.into())),
        ];
        let present = fields.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
        f.write_str(&present.collect::<Vec<_>>().join(","))
    }
}
