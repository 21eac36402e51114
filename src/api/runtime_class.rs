//! RuntimeClasses, which add to the pods that name them.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::{Metadata, labels};
use super::quantity::ResourceList;
use super::selector::equal_to;
use super::toleration::TolerationWire;
use super::{Body, Kind, Queueing};
use crate::model::{Labels, NodeRules, Selector, Toleration};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeClass {
    pub(super) overhead: ResourceList,
    nodes: Selector,
    tolerations: Vec<Toleration>,
}

impl RuntimeClass {
    /// Adds its rules to a pod's, or gives the label on which they disagree.
    pub(super) fn constrain(&self, rules: &mut NodeRules) -> Result<(), String> {
        for wanted in &self.nodes.0 {
            match rules.selector.0.iter().find(|requirement| requirement.key == wanted.key) {
                None => rules.selector.0.push(wanted.clone()),
                Some(requirement) if requirement == wanted => {}
                Some(requirement) => return Err(requirement.key.to_string()),
            }
        }
        rules.selector.0.sort();
        for toleration in &self.tolerations {
            if !rules.tolerations.contains(toleration) {
                rules.tolerations.push(toleration.clone());
            }
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RuntimeClassWire {
    metadata: Metadata,
    overhead: Overhead,
    scheduling: Scheduling,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scheduling {
    #[serde(deserialize_with = "labels")]
    node_selector: Labels,
    tolerations: Vec<TolerationWire>,
}

impl Wire for RuntimeClassWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let tolerations: Result<_, _> = self.scheduling.tolerations.iter().map(TolerationWire::toleration).collect();
        Ok(Body::Queueing(Box::new(Queueing::RuntimeClass(RuntimeClass {
            overhead: self.overhead.pod_fixed,
            nodes: equal_to(&self.scheduling.node_selector),
            tolerations: tolerations.map_err(FieldError::at("scheduling.tolerations"))?,
        }))))
    }
}
