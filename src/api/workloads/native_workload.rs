//! The Workload of Kubernetes 1.35, which gives the size of each group of pods that refers to it. In later versions
//! a Workload is only a template for PodGroups.

use serde::Deserialize;
use serde_json::Value;

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary};
use super::{Adapter, GangGrouping, SetMember};
use crate::api::decode::FieldError;
use crate::api::scheduling::Policy;
use crate::api::{Kind, PlainGroup};
use crate::model::Name;

pub const ADAPTER: Adapter = Adapter {
    framework: "scheduling.k8s.io/workload",
    short_names: &[],
    grouping: GangGrouping::Replicas,
    suspend: None,
    templates: &[],
    scheduler: None,
    member_of: |_| None,
    reader: Reader::Roles(read),
};

/// A pod's `spec.workloadRef`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadRef {
    name: Name,
    pod_group: Name,
    pod_group_replica_key: Name,
}

impl WorkloadRef {
    pub fn member(&self) -> SetMember {
        SetMember {
            kind: Kind::NativeWorkload,
            set: self.name.clone(),
            uid: None,
            role: self.pod_group.clone(),
            run: 0,
        }
    }

    /// Its total is the Workload's to give.
    pub fn group(&self) -> PlainGroup {
        let name = format!("{}.{}.{}", self.name, self.pod_group, self.pod_group_replica_key);
        PlainGroup { name: name.trim_end_matches('.').into(), total: 1, is_implied: false }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    name: Name,
    policy: Policy,
}

fn read(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let role = |group: Group| Role::new(&group.name, "spec", Value::Null, group.policy.min_members(1).unwrap_or(1));
    Ok(WorkloadSummary {
        roles: source.spec::<Spec>()?.pod_groups.into_iter().map(role).collect(),
        ..WorkloadSummary::default()
    })
}
