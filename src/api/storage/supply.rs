//! StorageClasses, and what CSI drivers publish.

use serde::Deserialize;

use super::{MIGRATED, Storage};
use crate::api::decode::{FieldError, Wire};
use crate::api::meta::Metadata;
use crate::api::quantity::Quantity;
use crate::api::selector::LabelSelector;
use crate::api::{Body, Kind};
use crate::model::{Amount, Name, NodeTerm, Operator, Requirement, Selector};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageClass {
    /// The CSI driver that makes its volumes, if any does.
    pub provisioner: Option<Name>,
    pub waits_for_consumer: bool,
    /// With none, volumes can be made anywhere.
    pub allowed: Vec<NodeTerm>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub class: Name,
    /// `None` is no node.
    pub nodes: Option<Selector>,
    pub largest_volume: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub node: Name,
    pub volume: Name,
}

macro_rules! wire {
    ($name:ident { $($field:ident: $type:ty),* } => $translate:expr) => {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            metadata: Metadata,
            $($field: $type),*
        }

        impl Wire for $name {
            fn metadata(&self) -> &Metadata {
                &self.metadata
            }

            fn translate(self, _: Kind) -> Result<Body, FieldError> {
                let $name { $($field,)* .. } = self;
                Ok($translate.into_body())
            }
        }
    };
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyTerm {
    match_label_expressions: Vec<TopologyExpression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyExpression {
    key: Name,
    values: Vec<Name>,
}

fn storage_class(provisioner: Name, mode: &str, topologies: Vec<TopologyTerm>) -> Storage {
    let term = |term: TopologyTerm| {
        let requirements = term
            .match_label_expressions
            .into_iter()
            .map(|expression| Requirement { key: expression.key, operator: Operator::In(expression.values) });
        NodeTerm { labels: Selector(requirements.collect()), name: Vec::new() }
    };
    let driver = MIGRATED.iter().find(|(old, _)| *old == provisioner).map_or(provisioner, |&(_, driver)| driver.into());
    Storage::Class(StorageClass {
        provisioner: Some(driver).filter(|driver| !driver.is_empty() && driver != "kubernetes.io/no-provisioner"),
        waits_for_consumer: mode == "WaitForFirstConsumer",
        allowed: topologies.into_iter().map(term).collect(),
    })
}

wire! {
    StorageClassWire { provisioner: Name, volume_binding_mode: Name, allowed_topologies: Vec<TopologyTerm> }
        => storage_class(provisioner, &volume_binding_mode, allowed_topologies)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Vec<NodeDriver>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeDriver {
    name: Name,
    allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
struct Allocatable {
    count: Option<u32>,
}

wire! {
    CsiNodeWire { spec: CsiNodeSpec }
        => Storage::NodeDrivers(spec.drivers.into_iter().map(|driver| (driver.name, driver.allocatable.count)).collect())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiDriver {
    /// Whether it publishes its capacity.
    pub storage_capacity: bool,
    pub prevent_pod_scheduling_if_missing: bool,
}

wire! { CsiDriverWire { spec: CsiDriver } => Storage::Driver(spec) }

wire! {
    CapacityWire {
        storage_class_name: Name,
        node_topology: Option<LabelSelector>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>
    } => Storage::Capacity(Capacity {
        class: storage_class_name,
        nodes: node_topology.map(|selector| selector.0),
        largest_volume: maximum_volume_size.or(capacity).map_or(0, |milli| milli.0 / 1000),
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: Name,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Name,
}

wire! {
    AttachmentWire { spec: AttachmentSpec }
        => Storage::Attachment(Attachment { node: spec.node_name, volume: spec.source.persistent_volume_name })
}
