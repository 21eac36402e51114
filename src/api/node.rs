//! Nodes and their taints.

use std::sync::Arc;

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::hero::{is_hold_taint, read_hold};
use super::meta::Metadata;
use super::quantity::{Quantity, ResourceList};
use super::{Body, Kind};
use crate::model::{Name, Node, Taint, TaintEffect, is_extended_resource};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeWire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<TaintWire>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaintWire {
    key: Name,
    value: Name,
    effect: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    capacity: ResourceList,
    allocatable: ResourceList,
    declared_features: Vec<Name>,
}

pub(super) fn taint_effect(text: &str) -> Result<TaintEffect, String> {
    match text {
        "NoSchedule" => Ok(TaintEffect::NoSchedule),
        "PreferNoSchedule" => Ok(TaintEffect::PreferNoSchedule),
        "NoExecute" => Ok(TaintEffect::NoExecute),
        _ => Err(format!("{text:?} is not an effect; use NoSchedule, PreferNoSchedule or NoExecute")),
    }
}

impl Wire for NodeWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let is_held = |taint: &TaintWire| is_hold_taint(&taint.key);
        let annotations = &self.metadata.annotations;
        let has_marks = annotations.scale_down_disabled.is_some() && annotations.do_not_disrupt.is_some();
        let hold = read_hold(self.metadata.annotations.hold.as_deref(), self.spec.taints.iter().any(is_held));
        let taints = self.spec.taints.into_iter().enumerate().filter(|(_, taint)| !is_held(taint));
        let taints = taints.map(|(index, TaintWire { key, value, effect })| {
            let effect = taint_effect(&effect).map_err(FieldError::at(format!("spec.taints[{index}].effect")))?;
            Ok(Taint { key, value, effect })
        });
        // The API server defaults it the same way.
        let Status { capacity, allocatable, declared_features } = self.status;
        let is_unhealthy = |(name, all): &(&Name, Quantity)| {
            is_extended_resource(name) && (all.0 == 0 || allocatable.get(name).is_some_and(|offered| offered < *all))
        };
        let unhealthy = capacity.iter().filter(is_unhealthy).map(|(name, all)| (name.clone(), all.amount_of(name)));
        Ok(Body::Node(Arc::new(Node {
            unhealthy: unhealthy.collect(),
            created: self.metadata.meta().created,
            protection: self.metadata.annotations.protected.map(|_| has_marks),
            name: self.metadata.name,
            labels: self.metadata.labels,
            taints: taints.collect::<Result<_, _>>()?,
            cordoned: self.spec.unschedulable,
            allocatable: if allocatable.is_empty() { capacity } else { allocatable }.rounded(),
            features: declared_features,
            hold: hold.map(Box::new),
            devices: None,
        })))
    }
}
