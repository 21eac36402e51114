//! Pod affinity, anti-affinity and topology spread.

use serde::Deserialize;

use super::decode::FieldError;
use super::meta::Metadata;
use super::selector::LabelSelector;
use crate::model::{Name, Operator, PeerRules, PodSelector, PodTerm, Requirement, Selector, Spread};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    weight: u8,
    pod_affinity_term: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<LabelSelector>,
    topology_key: Name,
    match_label_keys: Vec<Name>,
    mismatch_label_keys: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SpreadConstraint {
    label_selector: Option<LabelSelector>,
    topology_key: Name,
    match_label_keys: Vec<Name>,
    max_skew: u32,
    min_domains: Option<u32>,
    when_unsatisfiable: Unsatisfiable,
    node_affinity_policy: Option<Policy>,
    node_taints_policy: Option<Policy>,
}

#[derive(Default, PartialEq, Deserialize)]
enum Unsatisfiable {
    #[default]
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(PartialEq, Deserialize)]
enum Policy {
    Honor,
    Ignore,
}

/// Adds the owner's own values of some labels. The API server has done so on a pod, but not on a template.
fn with_own_labels(
    selector: &Option<LabelSelector>,
    owner: &Metadata,
    same: &[Name],
    different: &[Name],
) -> Option<Selector> {
    let mut selector = selector.clone()?.0;
    for (key, is_same) in same.iter().map(|key| (key, true)).chain(different.iter().map(|key| (key, false))) {
        if let Some(value) =
            owner.labels.get(key).filter(|_| selector.0.iter().all(|requirement| requirement.key != *key))
        {
            let operator =
                if is_same { Operator::In(vec![value.clone()]) } else { Operator::NotIn(vec![value.clone()]) };
            selector.0.push(Requirement { key: key.clone(), operator });
        }
    }
    Some(selector)
}

fn key(key: &Name, field: &str) -> Result<Name, FieldError> {
    if key.is_empty() { Err(FieldError::at(field)("topologyKey is missing".into())) } else { Ok(key.clone()) }
}

impl Term {
    fn term(&self, owner: &Metadata, field: &str) -> Result<PodTerm, FieldError> {
        let is_local = self.namespaces.is_empty() && self.namespace_selector.is_none();
        let pods = PodSelector {
            labels: with_own_labels(&self.label_selector, owner, &self.match_label_keys, &self.mismatch_label_keys),
            namespaces: if is_local { vec![owner.namespace.clone()] } else { self.namespaces.clone() },
            namespace_labels: self.namespace_selector.clone().map(|selector| selector.0),
        };
        Ok(PodTerm { pods, key: key(&self.topology_key, field)? })
    }
}

impl SpreadConstraint {
    fn spread(&self, owner: &Metadata) -> Result<Spread, FieldError> {
        const FIELD: &str = "spec.topologySpreadConstraints";
        if self.max_skew == 0 {
            return Err(FieldError::at(FIELD)("maxSkew must be at least 1".into()));
        }
        let labels = with_own_labels(&self.label_selector, owner, &self.match_label_keys, &[]);
        let pods = PodSelector { labels, namespaces: vec![owner.namespace.clone()], namespace_labels: None };
        Ok(Spread {
            term: PodTerm { pods, key: key(&self.topology_key, FIELD)? },
            max_skew: self.max_skew,
            min_domains: self.min_domains.unwrap_or(1),
            required: self.when_unsatisfiable == Unsatisfiable::DoNotSchedule,
            honours_affinity: self.node_affinity_policy != Some(Policy::Ignore),
            honours_taints: self.node_taints_policy == Some(Policy::Honor),
        })
    }
}

pub(super) const AFFINITY: &str = "spec.affinity.podAffinity";
pub(super) const ANTI_AFFINITY: &str = "spec.affinity.podAntiAffinity";

impl PodAffinity {
    pub fn required(&self, owner: &Metadata, field: &str) -> Result<Vec<PodTerm>, FieldError> {
        self.required.iter().map(|term| term.term(owner, field)).collect()
    }

    fn preferred(&self, owner: &Metadata, field: &str, sign: i32) -> Result<Vec<(i32, PodTerm)>, FieldError> {
        self.preferred
            .iter()
            .map(|weighted_term| {
                Ok((sign * i32::from(weighted_term.weight), weighted_term.pod_affinity_term.term(owner, field)?))
            })
            .collect()
    }
}

pub(super) fn peer_rules(
    owner: &Metadata,
    affinity: &PodAffinity,
    anti_affinity: &PodAffinity,
    spread: &[SpreadConstraint],
) -> Result<Option<PeerRules>, FieldError> {
    let rules = PeerRules {
        affinity: affinity.required(owner, AFFINITY)?,
        spread: spread.iter().map(|constraint| constraint.spread(owner)).collect::<Result<_, _>>()?,
        preferred: [affinity.preferred(owner, AFFINITY, 1)?, anti_affinity.preferred(owner, ANTI_AFFINITY, -1)?]
            .concat(),
    };
    Ok(Some(rules).filter(|rules| *rules != PeerRules::default()))
}
