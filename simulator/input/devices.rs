//! The nodes' devices: those of the input's ResourceSlices, and those that stand for GPUs which a trace shares.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::DEFAULT_NAMESPACE;
use crate::api::{Body, DeviceObject, Kind, Meta, Object, ObjectKey, ResourceSlice, decode_manifest};
use crate::cache::Cache;
use crate::config::{self, Config};
use crate::model::{DeviceReach, HashMap, Name, Node, Resources};
use crate::simulator::scenario::NodePlan;

/// The driver and the DeviceClass of shared GPUs.
const SHARED: &str = "gpu.tutti.dev";

fn as_slice(object: &Object) -> Option<&ResourceSlice> {
    let Body::Devices(object) = &object.body else { return None };
    if let DeviceObject::Slice(slice) = &**object { Some(slice) } else { None }
}

/// A copy of a node has copies of the ResourceSlices that name it.
pub fn slices_of_copies<'a>(nodes: &[NodePlan], objects: impl Iterator<Item = &'a Object>) -> Vec<Object> {
    let mut by_node = HashMap::<&Name, Vec<_>>::default();
    for (object, slice) in objects.filter_map(|object| Some((object, as_slice(object)?))) {
        if let Some(node) = slice.reach.as_ref().and_then(DeviceReach::node) {
            by_node.entry(node).or_default().push((&object.meta.key.name, slice));
        }
    }
    let mut copies = Vec::new();
    for plan in nodes.iter().filter(|plan| plan.model != plan.node.name) {
        let (node, reach) = (&plan.node.name, DeviceReach::Node(plan.node.name.clone()));
        for &(name, slice) in by_node.get(&plan.model).into_iter().flatten() {
            let mut slice = ResourceSlice { reach: Some(reach.clone()), ..slice.clone() };
            let pool = &mut slice.pool.name;
            *pool = if *pool == plan.model { node.clone() } else { format!("{node}/{pool}").into() };
            slice.devices.iter_mut().for_each(|device| Arc::make_mut(device).reach = reach.clone());
            let meta = Meta { key: ObjectKey::global(&format!("{node}/{name}").into()), ..Meta::default() };
            copies.push(Object { meta, body: DeviceObject::Slice(Arc::new(slice)).into_body() });
        }
    }
    copies
}

/// Works out what the scheduler will count on each node. The cache has nothing but nodes and devices.
pub fn equip<'a>(
    nodes: &mut [NodePlan],
    objects: impl Iterator<Item = &'a Object>,
    resources: &config::Resources,
) -> Cache {
    let mut config = Config::default();
    config.resources = resources.clone();
    let mut cache = Cache::new(Arc::new(config));
    let objects: Vec<_> =
        objects.filter(|object| matches!(object.kind(), Kind::ResourceSlice | Kind::DeviceClass)).collect();
    if objects.is_empty() {
        return cache;
    }
    objects.into_iter().for_each(|object| cache.apply(object.clone()));
    for plan in nodes.iter() {
        cache.apply(Object { meta: plan.meta.clone(), body: Body::Node(plan.node.clone()) });
    }
    cache.catch_up();
    for plan in nodes {
        plan.equipped = cache.node_with_devices(&plan.node.name).unwrap_or_else(|| plan.node.clone());
    }
    cache
}

pub fn share_template(thousandths: u16) -> String {
    format!("gpu-share-{thousandths}")
}

/// Replaces the resource's device plugin by a driver whose GPUs can be shared, and gives a template for each share.
pub fn share_gpus(nodes: &mut [NodePlan], resource: &Name, shares: &BTreeSet<u16>) -> Vec<Object> {
    let object = |kind, name: &str, spec: Value| {
        let namespace = if kind == Kind::ResourceClaimTemplate { DEFAULT_NAMESPACE } else { "" };
        decode_manifest(kind, &json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).ok()
    };
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{SHARED}'")}}]);
    let mut all =
        vec![object(Kind::DeviceClass, SHARED, json!({"selectors": selectors, "extendedResourceName": resource}))];
    for &share in shares {
        let exactly = json!({"deviceClassName": SHARED, "capacity": {"requests": {"share": share}}});
        let spec = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}});
        all.push(object(Kind::ResourceClaimTemplate, &share_template(share), spec));
    }
    for plan in nodes.iter_mut().filter(|plan| plan.node.allocatable.get(resource) > 0) {
        let Node { name, allocatable, .. } = &*plan.node;
        let gpu = |number| json!({"name": format!("gpu-{number}"), "allowMultipleAllocations": true, "capacity": {"share": {"value": 1000}}});
        let gpus: Value = (0..allocatable.get(resource).min(super::limits::GPUS_PER_NODE.into())).map(gpu).collect();
        let pool = json!({"name": name, "resourceSliceCount": 1});
        let spec = json!({"driver": SHARED, "nodeName": name, "pool": pool, "devices": gpus});
        all.push(object(Kind::ResourceSlice, &format!("{name}-{SHARED}"), spec));
        let others = allocatable.iter().filter(|(other, _)| *other != resource);
        let allocatable: Resources = others.map(|(name, amount)| (name.clone(), amount)).collect();
        Arc::make_mut(&mut plan.node).allocatable = allocatable;
    }
    all.into_iter().flatten().collect()
}
