//! ResourceSlices: the devices that drivers publish.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{DeviceObject, read_spec};
use crate::api::decode::Wire;
use crate::api::meta::Metadata;
use crate::api::node::taint_effect;
use crate::api::quantity::Quantity;
use crate::api::selector::NodeSelector;
use crate::api::{Body, FieldError, Kind};
use crate::model::{
    Amount, Attribute, DeviceCapacity, DeviceReach, DeviceSpec, Name, PoolKey, RequestPolicy, Taint, TaintEffect,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceSlice {
    pub pool: PoolKey,
    pub generation: i64,
    /// How many slices of this generation its pool has.
    pub slice_count: i64,
    /// `None` if each device has its own.
    pub reach: Option<DeviceReach>,
    pub devices: Vec<Arc<DeviceSpec>>,
    pub counter_sets: Vec<(Name, BTreeMap<Name, Amount>)>,
    /// A field that Tutti doesn't honour.
    pub unsupported: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SliceWire {
    metadata: Metadata,
    spec: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: Name,
    pool: Pool,
    node_name: Name,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    per_device_node_selection: bool,
    devices: Vec<DeviceWire>,
    shared_counters: Vec<CounterSet>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pool {
    name: Name,
    generation: i64,
    resource_slice_count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CounterSet {
    #[serde(alias = "counterSet")]
    name: Name,
    counters: BTreeMap<Name, Counter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counter {
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceWire {
    name: Name,
    attributes: BTreeMap<Name, AttributeWire>,
    capacity: BTreeMap<Name, CapacityWire>,
    consumes_counters: Vec<CounterSet>,
    node_name: Name,
    node_selector: Option<NodeSelector>,
    all_nodes: bool,
    taints: Vec<DeviceTaint>,
    binds_to_node: bool,
    binding_conditions: Vec<Name>,
    binding_failure_conditions: Vec<Name>,
    allow_multiple_allocations: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AttributeWire {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<Name>,
    version: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CapacityWire {
    value: Quantity,
    request_policy: PolicyWire,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicyWire {
    default: Option<Quantity>,
    valid_values: Vec<Quantity>,
    valid_range: Range,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    min: Quantity,
    max: Option<Quantity>,
    step: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DeviceTaint {
    key: Name,
    value: Name,
    effect: Name,
    /// Only the controller that evicts goes by it.
    #[serde(rename = "timeAdded")]
    _time_added: Option<Name>,
}

impl DeviceTaint {
    /// Kubernetes asks that other effects are taken as none.
    pub fn if_repelling(self) -> Option<Taint> {
        let effect = taint_effect(&self.effect).ok().filter(|effect| *effect != TaintEffect::PreferNoSchedule)?;
        Some(Taint { key: self.key, value: self.value, effect })
    }
}

fn reach_of(node: Name, selector: Option<NodeSelector>, all_nodes: bool) -> Result<DeviceReach, String> {
    match (node.is_empty(), selector, all_nodes) {
        (false, None, false) => Ok(DeviceReach::Node(node)),
        (true, Some(selector), false) => match <[_; 1]>::try_from(selector.terms()?) {
            Ok([term]) => Ok(DeviceReach::Selected(term)),
            Err(_) => Err("a nodeSelector must have exactly one term".into()),
        },
        (true, None, true) => Ok(DeviceReach::AllNodes),
        _ => Err("needs exactly one of nodeName, nodeSelector and allNodes".into()),
    }
}

impl CapacityWire {
    fn named(self, name: Name) -> DeviceCapacity {
        let PolicyWire { default, valid_values, valid_range: Range { min, max, step } } = self.request_policy;
        let mut values: Vec<Amount> = valid_values.into_iter().map(|value| value.0).collect();
        values.sort_unstable();
        let policy = match values.is_empty() {
            true => RequestPolicy::Range { min: min.0, max: max.map_or(Amount::MAX, |max| max.0), step: step.0.max(1) },
            false => RequestPolicy::Values(values),
        };
        DeviceCapacity { name, value: self.value.0, default: default.unwrap_or(self.value).0, policy }
    }
}

/// A name without a domain is in the driver's.
pub fn qualified(driver: &str, name: &Name) -> Name {
    if name.contains('/') { name.clone() } else { smol_str::format_smolstr!("{driver}/{name}") }
}

impl DeviceWire {
    fn into_spec(self, driver: &str, reach: Option<&DeviceReach>) -> Result<Arc<DeviceSpec>, String> {
        let attributes =
            self.attributes.into_iter().filter_map(|(name, AttributeWire { int, bool, string, version })| {
                let value = int.map(Attribute::Int).or(bool.map(Attribute::Bool)).or(string.map(Attribute::String));
                Some((qualified(driver, &name), value.or(version.map(Attribute::Version))?))
            });
        let consumes = self.consumes_counters.iter().flat_map(|set| {
            set.counters.iter().map(|(counter, taken)| (set.name.clone(), counter.clone(), taken.value.0))
        });
        Ok(Arc::new(DeviceSpec {
            name: self.name,
            attributes: attributes.collect::<BTreeMap<_, _>>().into_iter().collect(),
            capacities: self.capacity.into_iter().map(|(name, capacity)| capacity.named(name)).collect(),
            allows_multiple: self.allow_multiple_allocations,
            consumes: consumes.collect(),
            taints: self.taints.into_iter().filter_map(DeviceTaint::if_repelling).collect(),
            reach: reach.cloned().map_or_else(|| reach_of(self.node_name, self.node_selector, self.all_nodes), Ok)?,
            binds_to_node: self.binds_to_node,
            binding_conditions: self.binding_conditions,
            binding_failure_conditions: self.binding_failure_conditions,
        }))
    }
}

impl Wire for SliceWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let (spec, unsupported) = read_spec::<Spec>(&self.spec, "spec")?;
        for (field, is_missing) in [
            ("spec.driver", spec.driver.is_empty()),
            ("spec.pool.name", spec.pool.name.is_empty()),
            ("spec.pool.resourceSliceCount", spec.pool.resource_slice_count < 1),
        ] {
            if is_missing {
                return Err(FieldError::at(field)("is missing".into()));
            }
        }
        let reach =
            (!spec.per_device_node_selection).then(|| reach_of(spec.node_name, spec.node_selector, spec.all_nodes));
        let reach = reach.transpose().map_err(FieldError::at("spec"))?;
        let devices = spec.devices.into_iter().enumerate().map(|(index, device)| {
            device
                .into_spec(&spec.driver, reach.as_ref())
                .map_err(|problem| FieldError::at(format!("spec.devices[{index}]"))(problem))
        });
        let amounts =
            |set: CounterSet| (set.name, set.counters.into_iter().map(|(name, all)| (name, all.value.0)).collect());
        let slice = ResourceSlice {
            devices: devices.collect::<Result<_, _>>()?,
            pool: PoolKey { driver: spec.driver, name: spec.pool.name },
            generation: spec.pool.generation,
            slice_count: spec.pool.resource_slice_count,
            reach,
            counter_sets: spec.shared_counters.into_iter().map(amounts).collect(),
            unsupported,
        };
        Ok(DeviceObject::Slice(Arc::new(slice)).into_body())
    }
}
