//! Devices that are given out through Dynamic Resource Allocation.
//!
//! - `device` is what a node can reach, and `needs` what a pod's claims ask of it.
//! - `allocation` is what a claim has been given, and `usage` adds that up.

mod allocation;
mod device;
mod needs;
mod usage;

pub use allocation::{ClaimAllocation, DeviceCharge, DeviceCost, DeviceShare, DeviceUse, PodDevices, node_term_for};
pub use device::{
    Attribute, Card, CounterId, Device, DeviceCapacity, DeviceReach, DeviceSpec, Draw, NodeDevices, PoolKey,
    RequestPolicy,
};
pub use needs::{ClaimNeed, Constraint, DeviceClaim, DeviceNeeds, DeviceRequest, MAX_DEVICES_PER_CLAIM, Selection};
pub use usage::{DeviceUsage, Ledger};

/// The node label whose value is the same where GPUs are joined by NVLink.
pub const CLIQUE: &str = "nvidia.com/gpu.clique";
/// Begins Volcano's key for the devices of a class. A class that has no other resource name goes by that too.
pub const DEVICE_CLASS_KEY: &str = "deviceclass/";
