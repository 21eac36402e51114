//! Kueue's and Volcano's topology annotations on a pod, and the labels that give its rank.

use serde::Deserialize;

use super::meta::Metadata;
use super::{NetworkRule, SET_ROLE, WORKER_INDEX};
use crate::messages::Reason;
use crate::model::Name;

pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const MAX_SLICE_LEVELS: usize = 3;
const INDEX_LABELS: [&str; 6] = [
    WORKER_INDEX,
    COMPLETION_INDEX,
    "kueue.x-k8s.io/pod-group-pod-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
    "volcano.sh/task-index",
];

/// A level is the key of a node label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSetTopology {
    /// Volcano's rule, which is for the whole gang.
    pub network: Option<NetworkRule>,
    pub level: Option<PodSetLevel>,
    /// Widest first.
    pub slices: Vec<Slicing>,
    /// Pod sets with the same name share a domain.
    pub group: Option<Name>,
    /// What the workload calls the pod set, if it does.
    pub name: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodSetLevel {
    Required(Name),
    Preferred(Name),
    Unconstrained,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slicing {
    #[serde(rename = "topology")]
    pub level: Name,
    pub size: u32,
}

/// A pod's place in its pod set: which of its Jobs it is in, and which pod of that Job it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodIndex {
    pub job: u32,
    pub pod: u32,
}

impl Metadata {
    pub(super) fn index(&self) -> Option<PodIndex> {
        let number = |key: &str| self.labels.get(key)?.parse().ok();
        let chosen = self.annotations.index_label.as_deref();
        let index: u32 = chosen.into_iter().chain(INDEX_LABELS).find_map(number)?;
        Some(PodIndex { job: self.job_index(), pod: index.checked_sub(self.index_offset().ok()?)? })
    }

    /// The index of the first pod of its set.
    fn index_offset(&self) -> Result<u32, String> {
        let Some(text) = &self.annotations.index_offset else { return Ok(0) };
        text.parse().map_err(|_| format!("pod-index-offset is {text:?}, and must be a whole number from 0"))
    }

    pub(super) fn topology(&self) -> Result<Option<PodSetTopology>, Reason> {
        let invalid = |prefix, problem| Reason::invalid(format!("in the annotations {prefix}/*, {problem}."));
        let pod_set = self.pod_set_topology().map_err(|problem| invalid("kueue.x-k8s.io", problem))?;
        match self.network_rule().map_err(|problem| invalid("volcano.sh", problem))? {
            Some(rule) => Ok(Some(PodSetTopology { network: Some(rule), ..pod_set.unwrap_or_default() })),
            None => Ok(pod_set),
        }
    }

    /// Volcano copies the rule into the PodGroup that it makes for a pod without one, and reads it nowhere else.
    fn network_rule(&self) -> Result<Option<NetworkRule>, String> {
        let mode = &self.annotations.network_mode;
        let tier = &self.annotations.highest_tier;
        if mode.is_none() && tier.is_none()
            || self.annotations.volcano_group.as_ref().is_some_and(|name| !name.is_empty())
        {
            return Ok(None);
        }
        let hard = match mode.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("hard") => true,
            Some("soft") => false,
            Some(other) => return Err(format!("network-topology-mode is {other:?}, and must be hard or soft")),
        };
        let number = |text: &Name| {
            text.parse().map_err(|_| format!("network-topology-highest-tier is {text:?}, and must be a whole number"))
        };
        Ok(Some(NetworkRule { hard, tier: tier.as_ref().map(number).transpose()?, tier_name: None }))
    }

    fn pod_set_topology(&self) -> Result<Option<PodSetTopology>, String> {
        self.index_offset()?;
        let annotations = &self.annotations;
        let unconstrained = match annotations.unconstrained_topology.as_deref() {
            Some("true") => Some(PodSetLevel::Unconstrained),
            None | Some("false") => None,
            Some(other) => {
                return Err(format!("podset-unconstrained-topology is {other:?}, and must be \"true\" or \"false\""));
            }
        };
        let named = [
            annotations.required_topology.clone().map(PodSetLevel::Required),
            annotations.preferred_topology.clone().map(PodSetLevel::Preferred),
        ];
        let mut levels = named.into_iter().chain([unconstrained]).flatten();
        let level = levels.next();
        let slices = self.slices()?;
        if levels.next().is_some() {
            return Err(
                "only one of podset-required-topology, -preferred-topology and -unconstrained-topology may be set"
                    .into(),
            );
        }
        if annotations.pod_set_group.is_some()
            && !matches!(level, Some(PodSetLevel::Required(_) | PodSetLevel::Preferred(_)))
        {
            return Err("podset-group-name needs podset-required-topology or podset-preferred-topology".into());
        }
        let name = self.labels.get(SET_ROLE).cloned();
        Ok((level.is_some() || !slices.is_empty()).then(|| PodSetTopology {
            network: None,
            level,
            slices,
            group: annotations.pod_set_group.clone(),
            name,
        }))
    }

    fn slices(&self) -> Result<Vec<Slicing>, String> {
        const NESTED: &str = "podset-slice-required-topology-constraints";
        let annotations = &self.annotations;
        let slices: Vec<Slicing> =
            match (&annotations.slice_topology, &annotations.slice_size, &annotations.slice_constraints) {
                (None, None, None) => Vec::new(),
                (Some(level), Some(size), None) => {
                    vec![Slicing {
                        level: level.clone(),
                        size: size
                            .parse()
                            .map_err(|_| format!("podset-slice-size is {size:?}, and must be a number"))?,
                    }]
                }
                (None, None, Some(json)) => serde_json::from_str(json)
                    .map_err(|error| format!("{NESTED} must be a list of topology and size: {error}"))?,
                (_, _, None) => {
                    return Err("podset-slice-required-topology and podset-slice-size must be set together".into());
                }
                _ => {
                    return Err(format!(
                        "{NESTED} can't be set beside podset-slice-required-topology or podset-slice-size"
                    ));
                }
            };
        if slices.len() > MAX_SLICE_LEVELS {
            return Err(format!("{NESTED} has more than {MAX_SLICE_LEVELS} levels"));
        }
        if slices.iter().any(|slicing| slicing.size == 0)
            || slices.windows(2).any(|pair| pair[0].size % pair[1].size != 0)
        {
            return Err("a slice's size must be at least 1, and must divide the size of the slice around it".into());
        }
        Ok(slices)
    }
}
