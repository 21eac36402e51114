//! A HeroPolicy's status. It is written as a merge patch, so a field that is not set is `null`.

use serde::{Deserialize, Serialize};

use crate::model::Name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HeroStatus {
    // `None` until Tutti has written it.
    pub phase: Option<HeroPhase>,
    pub observed_generation: i64,
    // What is happening, or what is in the way.
    pub message: String,
    pub plan: Option<PlanStatus>,
    // How many heroes in a row have crashed, and not come back while their nodes were held.
    pub failed_runs: u32,
    // After several of those, nobody is evicted until then.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub backoff_until: Option<Name>,
    /// As JSON, the spec under which the policy holds its nodes. A running hero keeps it after a faulty edit.
    // It is text, since a merge patch would mix two objects.
    pub last_good_spec: Option<String>,
    #[cfg_attr(test, schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"])))]
    pub conditions: Vec<HeroCondition>,
}

impl HeroStatus {
    /// All victims or donors of a large plan would pass the limit on an object's size.
    pub const MOST_LISTED: usize = 100;

    pub fn abridged(mut self) -> HeroStatus {
        if let Some(plan) = &mut self.plan {
            plan.victims.truncate(Self::MOST_LISTED);
            plan.by_donor.truncate(Self::MOST_LISTED);
        }
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum HeroPhase {
    Idle,
    Planned,
    Draining,
    Running,
    Recovering,
    Blocked,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PlanStatus {
    // It stays the same for as long as the policy holds any node.
    pub id: Name,
    // The gang that waits, such as `Job default/frontier`.
    pub hero: Option<String>,
    // Without the spares.
    pub nodes: u32,
    pub spares: u32,
    // For how many pods room is kept, also while they are missing.
    pub kept_pods: u32,
    // When the last notice ends.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub evict_at: Option<Name>,
    // When the room of missing pods is given up.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub hold_until: Option<Name>,
    // With those that this plan has evicted already.
    pub victim_count: u32,
    pub lost_gpu_hours: u64,
    /// The first 100.
    pub victims: Vec<VictimStatus>,
    /// The 100 that give most.
    pub by_donor: Vec<DonorStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct VictimStatus {
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub queue: Name,
    pub pods: u32,
    // If it is false, the gang loses only pods above its minimum.
    pub whole: bool,
    pub lost_gpu_hours: u64,
    pub evicted: bool,
}

// Amounts are quantities of `resource`, which is the one that the hero needs most. A donor has one for each flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DonorStatus {
    pub kind: Name,
    pub queue: Name,
    // Empty where the queue has no flavors.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub flavor: Name,
    pub resource: Name,
    pub quota: String,
    pub quota_after: String,
    pub floor: String,
    pub victims: u32,
    pub lost_gpu_hours: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("required" = ["type", "status"])))]
pub struct HeroCondition {
    pub r#type: Name,
    #[cfg_attr(test, schemars(extend("enum" = ["True", "False", "Unknown"])))]
    pub status: Name,
    pub reason: Name,
    pub message: String,
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_transition_time: Name,
}
