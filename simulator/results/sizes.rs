//! How large a gang is.

use std::fmt;
use std::ops::RangeInclusive;

use crate::api::Pod;
use crate::simulator::scenario::{GangPlan, Makeup, PartObject, Scenario};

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
    pub fn of(plan: &GangPlan, scenario: &Scenario) -> Size {
        let mut size = Size::default();
        let mut add = |pods: u32, pod: &Pod| {
            let gpus = scenario.gpus_asked_by(&plan.key.namespace, pod);
            size.pods += u64::from(pods);
            size.gpus = size.gpus.saturating_add(gpus.saturating_mul(pods.into()));
        };
        match &plan.makeup {
            Makeup::Trace(job) => job.pods.iter().for_each(|(pod, count)| add(*count, pod)),
            Makeup::Parts(parts) => {
                for part in parts {
                    match &part.object {
                        PartObject::Pod(pod) => add(1, &pod.fresh),
                        PartObject::Job(plan) => {
                            if let Ok(pod) = plan.pod(0) {
                                add(
                                    plan.job.pods().parallelism.min(plan.job.pods().completions.unwrap_or(u32::MAX)),
                                    &pod.fresh,
                                );
                            }
                        }
                        PartObject::Group(..) | PartObject::Owner(..) => {}
                    }
                }
            }
        }
        size
    }
}
