//! A Job's `spec.scheduling`, with which Kubernetes itself describes a gang.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::terms::unsupported;
use crate::messages::Reason;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scheduling {
    scheduling_policy: Policy,
    scheduling_constraints: Constraints,
    disruption_mode: DisruptionMode,
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    basic: Option<IgnoredAny>,
    gang: Option<GangPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GangPolicy {
    min_count: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Constraints {
    topology: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DisruptionMode {
    all: Option<IgnoredAny>,
}

impl Scheduling {
    /// How many pods must start together, if it says so.
    pub fn min_members(&self, parallelism: u32) -> Option<u32> {
        match &self.scheduling_policy.gang {
            Some(gang) => Some(gang.min_count.unwrap_or(parallelism).max(1)),
            None => self.scheduling_policy.basic.map(|_| 1),
        }
    }

    /// Its first field that Tutti can't honour. The Job runs `pods` at once, and `minimum` of them must start together.
    pub fn unsupported(&self, pods: u32, minimum: u32) -> Option<Reason> {
        let fields = [
            (!self.scheduling_constraints.topology.is_empty(), "schedulingConstraints.topology"),
            (!self.resource_claims.is_empty(), "resourceClaims"),
            // Pods above the minimum are evicted singly.
            (self.disruption_mode.all.is_some() && minimum < pods, "disruptionMode.all with pods above the minimum"),
        ];
        let (_, field) = fields.into_iter().find(|(used, _)| *used)?;
        Some(unsupported(&format!("spec.scheduling.{field}")))
    }
}
