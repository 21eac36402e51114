//! How large a gang is.

use std::fmt;
use std::ops::RangeInclusive;

use crate::api::Pod;
use crate::simulator::scenario::{GangPlan, Makeup, PartObject};

/// Gangs of up to so many GPUs, which is 0 or a power of two, and of more than half as many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SizeClass(u64);

impl SizeClass {
    pub fn of(gpus: u64) -> Self {
        SizeClass(if gpus == 0 { 0 } else { gpus.checked_next_power_of_two().unwrap_or(u64::MAX) })
    }

    pub fn gpus(self) -> RangeInclusive<u64> {
        (self.0 / 2 + 1).min(self.0)..=self.0
    }
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gpus().into_inner() {
            (least, most) if least == most => write!(f, "{most}"),
            (least, most) => write!(f, "{least}-{most}"),
        }
    }
}

/// What a gang asks for at once.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub pods: u64,
    pub gpus: u64,
}

impl Size {
    pub fn of(plan: &GangPlan) -> Size {
        let parts = match &plan.makeup {
            Makeup::Trace(job) => return Size::default().and(job.pods - 1, &job.full).and(1, &job.last),
            Makeup::Parts(parts) => parts,
        };
        parts.iter().fold(Size::default(), |size, part| match &part.object {
            PartObject::Pod(pod) => size.and(1, &pod.fresh),
            PartObject::Job(plan) => {
                let pods = plan.job.parallelism.min(plan.job.completions.unwrap_or(u32::MAX));
                plan.pod(0).map_or(size, |pod| size.and(pods, &pod.fresh))
            }
            PartObject::Group(..) | PartObject::Owner(..) => size,
        })
    }

    fn and(self, pods: u32, pod: &Pod) -> Size {
        let gpus = u64::try_from(pod.template.shape.footprint.requests.accelerators()).unwrap_or(u64::MAX);
        Size { pods: self.pods + u64::from(pods), gpus: self.gpus.saturating_add(gpus.saturating_mul(pods.into())) }
    }
}
