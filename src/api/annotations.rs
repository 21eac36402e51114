//! The annotations that Tutti reads.

use serde::Deserialize;
use serde::de::value::Error;
use serde::de::{Deserializer, Error as _, IgnoredAny, Visitor};

use crate::model::Name;

/// Only the annotations that matter are kept: others can be very large.
#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "scheduling.k8s.io/group-name")]
    pub volcano_group: Option<Name>,
    #[serde(rename = "volcano.sh/task-spec")]
    pub volcano_role: Option<Name>,
    #[serde(rename = "scheduling.volcano.sh/queue-name")]
    pub volcano_queue: Option<Name>,
    #[serde(rename = "scheduling.volcano.sh/group-min-member")]
    pub volcano_min_member: Option<Name>,
    #[serde(rename = "volcano.sh/network-topology-mode")]
    pub network_mode: Option<Name>,
    #[serde(rename = "volcano.sh/network-topology-highest-tier")]
    pub highest_tier: Option<Name>,
    #[serde(rename = "volcano.sh/numa-topology-policy")]
    pub numa_policy: Option<Name>,
    #[serde(rename = "scheduling.k8s.io/group-template-name")]
    pub group_template: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-required-topology")]
    pub required_topology: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-slice-required-topology")]
    pub slice_topology: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-slice-required-topology-constraints")]
    pub slice_constraints: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/podset-preferred-topology")]
    pub preferred_topology: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-unconstrained-topology")]
    pub unconstrained_topology: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-slice-size")]
    pub slice_size: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-group-name")]
    pub pod_set_group: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-pod-index-label")]
    pub index_label: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-index-offset")]
    pub index_offset: Option<Name>,
    #[serde(rename = "alpha.jobset.sigs.k8s.io/exclusive-topology")]
    pub exclusive_topology: Option<Name>,
    #[serde(rename = "alpha.jobset.sigs.k8s.io/node-selector")]
    pub node_selector: Option<IgnoredAny>,
    #[serde(rename = "leaderworkerset.sigs.k8s.io/size")]
    pub replica_size: Option<Name>,
    #[serde(rename = "leaderworkerset.sigs.k8s.io/exclusive-topology")]
    pub replica_topology: Option<Name>,
    #[serde(rename = "pv.kubernetes.io/bind-completed")]
    pub bind_completed: Option<IgnoredAny>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    pub selected_node: Option<Name>,
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    pub storage_class: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/attempt")]
    pub attempt: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/suspended")]
    pub suspended: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/paused")]
    pub paused: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/waiting")]
    pub waiting: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/evicting")]
    pub evicting: Option<Name>,
    #[serde(rename = "volcano.sh/preemptable")]
    pub preemptable: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/checkpoint-at")]
    pub checkpoint: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/user")]
    pub user: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/max-runtime")]
    pub max_runtime: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/min-members")]
    pub min_members: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/preemptible")]
    pub preemptible: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/evict-at")]
    pub evict_at: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/plan")]
    pub plan: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/hold")]
    pub hold: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/protected")]
    pub protected: Option<IgnoredAny>,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/scale-down-disabled")]
    pub scale_down_disabled: Option<IgnoredAny>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    pub do_not_disrupt: Option<IgnoredAny>,
    #[serde(rename = "scheduling.tutti.dev/node-selector")]
    pub added_selector: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/requested-for")]
    pub requested_for: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/paused-for")]
    pub paused_for: Option<String>,
    #[serde(rename = "scheduling.tutti.dev/charge")]
    pub charge: Option<Name>,
    #[serde(rename = "scheduling.tutti.dev/admission")]
    pub admission: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-name")]
    pub plain_group: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-total-count")]
    pub plain_group_total: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/job-min-parallelism")]
    pub min_parallelism: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/job-completions-equal-parallelism")]
    pub completions_follow: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/elastic-job")]
    pub elastic_job: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/prebuilt-workload-name")]
    pub prebuilt: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/admission-gated-by")]
    pub gated_by: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-fast-admission")]
    pub fast_admission: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-serving")]
    pub serving: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/podset-topology-spreading")]
    pub topology_spreading: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/wait-for-pods-ready")]
    pub wait_for_pods_ready: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/priority-boost")]
    pub priority_boost: Option<Name>,
    #[serde(rename = "kueue.x-k8s.io/preemption-config-name")]
    pub preemption_config: Option<Name>,
}

/// The keys of all annotations that Tutti reads.
pub fn annotation_keys() -> &'static [&'static str] {
    /// Serde tells a deserializer which fields a struct has.
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Listener<'_> {
        type Error = Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            Err(Error::custom(""))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    let _ = Annotations::deserialize(Listener(&mut keys));
    keys
}
