//! Kueue's ResourceFlavor.

use serde::Deserialize;
use serde_json::Value;

use super::FlavorObject;
use super::manifest::{QueueWire, named};
use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::meta::labels;
use crate::api::node::taint_effect;
use crate::api::selector::equal_to;
use crate::api::toleration::TolerationWire;
use crate::model::{Flavor, Labels, Name, Taint};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FlavorSpec {
    #[serde(deserialize_with = "labels")]
    node_labels: Labels,
    node_taints: Vec<TaintWire>,
    tolerations: Vec<TolerationWire>,
    topology_name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaintWire {
    key: Name,
    value: Name,
    effect: Name,
    #[serde(rename = "timeAdded")]
    _time_added: Option<Value>,
}

pub(super) fn flavor(wire: &QueueWire) -> Result<FlavorObject, FieldError> {
    let (spec, mut faults) = wire.read::<FlavorSpec>(&[])?;
    let mut flavor = Flavor { nodes: equal_to(&spec.node_labels), ..Flavor::default() };
    for (index, TaintWire { key, value, effect, .. }) in spec.node_taints.into_iter().enumerate() {
        match taint_effect(&effect) {
            _ if key.is_empty() => faults.invalid(format!("spec.nodeTaints[{index}].key"), "is missing"),
            Ok(effect) => flavor.taints.push(Taint { key, value, effect }),
            Err(problem) => faults.invalid(format!("spec.nodeTaints[{index}].effect"), problem),
        }
    }
    for (index, toleration) in spec.tolerations.iter().enumerate() {
        match toleration.checked() {
            Ok(toleration) => flavor.tolerations.push(toleration),
            Err(problem) => faults.invalid(format!("spec.tolerations[{index}]"), problem),
        }
    }
    let topology = named(&spec.topology_name);
    if topology.is_some() && flavor.nodes.0.is_empty() {
        faults.invalid("spec.nodeLabels", "needs at least one label, since topologyName is set");
    }
    Ok(FlavorObject {
        flavor,
        topology,
        validation_error: faults.into_validation_error(Kind::ResourceFlavor, &wire.metadata),
    })
}
