//! The fields with which Kubernetes itself describes a gang: the spec of its PodGroup, and a Job's `spec.scheduling`.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Terms;
use super::terms::unsupported;
use crate::messages::Reason;
use crate::model::Name;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scheduling {
    pub scheduling_policy: Policy,
    pub priority_class_name: Name,
    scheduling_constraints: Constraints,
    /// A word in 1.36, and a map since.
    disruption_mode: Value,
    resource_claims: Vec<IgnoredAny>,
    parent_composite_pod_group_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Policy {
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
    topology: Vec<TopologyConstraint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyConstraint {
    key: Name,
}

impl Policy {
    /// How many pods must start together, if it says so.
    pub fn min_members(&self, parallelism: u32) -> Option<u32> {
        match &self.gang {
            Some(gang) => Some(gang.min_count.unwrap_or(parallelism).max(1)),
            None => self.basic.map(|_| 1),
        }
    }
}

impl Scheduling {
    pub fn add_to(&self, terms: Terms) -> Terms {
        Terms {
            domain: self.scheduling_constraints.topology.first().map(|constraint| constraint.key.clone()),
            goes_whole: self.disruption_mode == "PodGroup" || !self.disruption_mode["all"].is_null(),
            ..terms
        }
    }

    /// Its first field that Tutti can't honour. It is at `field`, in a Job that `is_part` of a larger gang or not.
    pub fn unsupported(&self, field: &str, is_part: bool) -> Option<Reason> {
        let levels = self.scheduling_constraints.topology.len();
        let fields = [
            (levels > 1, "schedulingConstraints.topology with more than one key"),
            (levels > 0 && is_part, "schedulingConstraints.topology in a Job that is only a part of its gang"),
            (!self.resource_claims.is_empty(), "resourceClaims"),
            (!self.parent_composite_pod_group_name.is_empty(), "parentCompositePodGroupName"),
        ];
        let (_, name) = fields.into_iter().find(|(used, _)| *used)?;
        Some(unsupported(&format!("{field}.{name}")))
    }
}
