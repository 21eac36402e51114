//! A ResourceClaim's status: its devices, who uses them, and what their drivers report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::qualified;
use crate::api::quantity::Quantity;
use crate::api::selector::NodeSelector;
use crate::api::{FieldError, Meta};
use crate::model::{Amount, DeviceShare, DeviceSpec, DeviceUse, Name, NodeTerm, PoolKey, node_term_for};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocationResult {
    pub devices: Vec<AllocatedDevice>,
    /// `None` is every node.
    pub nodes: Option<Vec<NodeTerm>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocatedDevice {
    pub request: Name,
    pub pool: PoolKey,
    pub device: Name,
    pub is_admin: bool,
    /// For a share, what it takes of each capacity.
    pub consumed: Option<BTreeMap<Name, Amount>>,
    /// Only the binder gives a share one.
    pub share_id: Option<Name>,
    pub binding_conditions: Vec<Name>,
    pub binding_failure_conditions: Vec<Name>,
}

impl AllocatedDevice {
    pub fn share_of(&self, device: &DeviceSpec) -> DeviceShare {
        let Some(consumed) = &self.consumed else { return DeviceShare::Sole };
        let driver = &self.pool.driver;
        let taken = |name: &Name| {
            consumed.iter().find(|(other, _)| *other == name || qualified(driver, other) == qualified(driver, name))
        };
        let capacities = device.capacities.iter().filter(|_| device.allows_multiple);
        DeviceShare::Part(capacities.map(|capacity| taken(&capacity.name).map_or(0, |(_, amount)| *amount)).collect())
    }
}

impl AllocationResult {
    /// For a pod on that node.
    pub fn of(uses: &[DeviceUse], node: &Name) -> AllocationResult {
        let result = |DeviceUse { request, device, share, is_admin, .. }: &DeviceUse| {
            let names = device.spec.capacities.iter().map(|capacity| capacity.name.clone());
            AllocatedDevice {
                request: request.clone(),
                pool: PoolKey::clone(&device.pool),
                device: device.spec.name.clone(),
                is_admin: *is_admin,
                consumed: (*share != DeviceShare::Sole).then(|| names.zip(share.amounts().iter().copied()).collect()),
                share_id: None,
                binding_conditions: device.spec.binding_conditions.clone(),
                binding_failure_conditions: device.spec.binding_failure_conditions.clone(),
            }
        };
        AllocationResult {
            devices: uses.iter().map(result).collect(),
            nodes: node_term_for(uses, node).map(|term| vec![term]),
        }
    }

    /// Whether both give the same devices to the same nodes.
    pub fn is_like(&self, other: &AllocationResult) -> bool {
        let are_alike = |(a, b): (&AllocatedDevice, &AllocatedDevice)| {
            (&a.request, &a.pool, &a.device, &a.consumed) == (&b.request, &b.pool, &b.device, &b.consumed)
        };
        (self.devices.len(), &self.nodes) == (other.devices.len(), &other.nodes)
            && self.devices.iter().zip(&other.devices).all(are_alike)
    }
}

/// An entry of `reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub api_group: Name,
    pub resource: Name,
    pub name: Name,
    pub uid: Name,
}

impl Consumer {
    pub fn pod(pod: &Meta) -> Consumer {
        Consumer {
            api_group: Name::default(),
            resource: "pods".into(),
            name: pod.key.name.clone(),
            uid: pod.uid.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceCondition {
    pool: PoolKey,
    device: Name,
    share_id: Option<Name>,
    name: Name,
}

impl DeviceCondition {
    pub fn new(of: &AllocatedDevice, name: Name) -> DeviceCondition {
        DeviceCondition { pool: of.pool.clone(), device: of.device.clone(), share_id: of.share_id.clone(), name }
    }

    pub fn is(&self, of: &AllocatedDevice, name: &Name) -> bool {
        (&self.name, &self.device, &self.pool) == (name, &of.device, &of.pool)
            && self.share_id.as_ref().is_none_or(|id| Some(id) == of.share_id.as_ref())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StatusWire {
    pub allocation: Option<AllocationWire>,
    pub reserved_for: Vec<Consumer>,
    devices: Vec<ResultWire>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AllocationWire {
    devices: Results,
    node_selector: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: Vec<ResultWire>,
}

/// A device in the allocation, or in what its driver reports.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResultWire {
    request: Name,
    driver: Name,
    pool: Name,
    device: Name,
    admin_access: bool,
    #[serde(rename = "shareID")]
    share_id: Option<Name>,
    consumed_capacity: BTreeMap<Name, Quantity>,
    binding_conditions: Vec<Name>,
    binding_failure_conditions: Vec<Name>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Name,
    status: Name,
}

impl ResultWire {
    fn translate(&self) -> AllocatedDevice {
        let consumed = || self.consumed_capacity.iter().map(|(name, amount)| (name.clone(), amount.0)).collect();
        AllocatedDevice {
            request: self.request.clone(),
            pool: PoolKey { driver: self.driver.clone(), name: self.pool.clone() },
            device: self.device.clone(),
            is_admin: self.admin_access,
            consumed: self.share_id.is_some().then(consumed),
            share_id: self.share_id.clone(),
            binding_conditions: self.binding_conditions.clone(),
            binding_failure_conditions: self.binding_failure_conditions.clone(),
        }
    }
}

impl StatusWire {
    pub fn true_conditions(&self) -> Vec<DeviceCondition> {
        let all =
            self.devices.iter().flat_map(|device| device.conditions.iter().map(move |condition| (device, condition)));
        let those = all.filter(|(_, condition)| condition.status == "True");
        those.map(|(device, condition)| DeviceCondition::new(&device.translate(), condition.r#type.clone())).collect()
    }
}

impl AllocationWire {
    pub fn translate(self) -> Result<AllocationResult, FieldError> {
        let nodes = self.node_selector.map(|selector| selector.terms()).transpose();
        let nodes = nodes.map_err(FieldError::at("status.allocation.nodeSelector"))?;
        Ok(AllocationResult { devices: self.devices.results.iter().map(ResultWire::translate).collect(), nodes })
    }
}
