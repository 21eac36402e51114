//! The nodes, from manifests and from `--nodes`.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde_json::{Value, json};

use super::manifests::{Manifest, Names, copy_name};
use super::{NodeModel, limits};
use crate::api::json::set_field;
use crate::api::{Body, FieldError, Kind, Meta, ObjectKey, decode_manifest};
use crate::files::InputError;
use crate::model::{Accelerators, HashSet, Name, Node, PODS, is_extended_resource};
use crate::simulator::scenario::{GangPlan, NodePlan, Outage};

const HOSTNAME: &str = "kubernetes.io/hostname";
/// What every kubelet reports, and people leave out: its default number of pods, and a disk.
const UNSTATED: [(&str, &str); 2] = [(PODS, "110"), ("ephemeral-storage", "10Ti")];
/// AWS's plugin lists the same chips under each of these names.
const NEURON_NAMES: [&str; 3] = ["aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "aws.amazon.com/neurondevice"];

/// The value of one `--nodes`.
#[derive(Clone, Copy)]
pub struct NodeBatch {
    count: u64,
    gpus: u32,
}

impl FromStr for NodeBatch {
    type Err = String;

    fn from_str(text: &str) -> Result<NodeBatch, String> {
        let numbers = text
            .split_once(['x', 'X', '×'])
            .and_then(|(count, gpus)| Some((count.trim().parse::<u128>().ok()?, gpus.trim().parse::<u128>().ok()?)));
        match numbers {
            None | Some((0, _)) => Err("write a number of nodes and the GPUs of each, such as 96x8".into()),
            Some((count, _)) if count > limits::NODES.into() => Err(format!("the limit is {} nodes", limits::NODES)),
            Some((_, gpus)) if gpus > limits::GPUS_PER_NODE.into() => {
                Err(format!("the limit is {} GPUs on a node", limits::GPUS_PER_NODE))
            }
            Some((count, gpus)) => Ok(NodeBatch { count: count as u64, gpus: gpus as u32 }),
        }
    }
}

/// Beside a snapshot, whose names the user didn't choose, new nodes get those that are free.
pub fn plan(
    manifests: &[Manifest<'_>],
    batches: &[NodeBatch],
    has_snapshot: bool,
) -> Result<Vec<NodePlan>, InputError> {
    let flag = Path::new("--nodes");
    let too_many = || format!("there would be more than the limit of {} nodes", limits::NODES);
    let mut total: u64 = batches.iter().map(|batch| batch.count).sum();
    if total > limits::NODES {
        return Err(InputError::new(flag, too_many()));
    }
    for manifest in manifests {
        total += manifest.annotations.copy_count();
        if total > limits::NODES {
            return Err(manifest.error(too_many()));
        }
    }

    let mut names = Names::default();
    let mut nodes = Vec::new();
    for manifest in manifests {
        if let Some(node) = manifest.saved_node() {
            let meta = Meta { key: ObjectKey::global(&node.name), ..Meta::default() };
            names.claim(Kind::Node, &meta.key, manifest)?;
            nodes.push(NodePlan {
                meta,
                node: node.clone(),
                model: node.name.clone(),
                equipped: node.clone(),
                outages: Vec::from_iter(manifest.annotations.outage),
                gpus: 0.0,
                rent: None,
                price: manifest.annotations.price,
            });
            continue;
        }
        let node = decode(manifest.value.clone()).map_err(|error| manifest.error(error))?;
        for copy in manifest.annotations.copies() {
            let plan = named(&node, copy_name(&node.name, copy), manifest.annotations.outage_of(copy));
            let plan = NodePlan { rent: manifest.annotations.rent_of(copy), price: manifest.annotations.price, ..plan };
            names.claim(Kind::Node, &plan.meta.key, manifest)?;
            nodes.push(plan);
        }
    }
    let is_free = |name: &Name| !has_snapshot || names.holder(Kind::Node, &ObjectKey::global(name)).is_none();
    let mut new_names = (0..).map(|number| copy_name(&"node".into(), Some(number))).filter(is_free);
    for batch in batches {
        let node = plain_node(batch.gpus);
        for name in new_names.by_ref().take(batch.count as usize) {
            let plan = named(&node, name, None);
            if let Some(other) = names.holder(Kind::Node, &plan.meta.key) {
                return Err(other.error(format!("metadata.name: --nodes makes a node {} too", plan.meta.key)));
            }
            nodes.push(plan);
        }
    }
    Ok(nodes)
}

fn plain_node(gpus: u32) -> Arc<Node> {
    let room = json!({"cpu": 96, "memory": "1Ti", "nvidia.com/gpu": gpus});
    decode(json!({"status": {"allocatable": room}})).expect("these are valid quantities")
}

/// A model from the input is copied without its cordon and its troubles.
pub fn add_more(nodes: &mut Vec<NodePlan>, model: &NodeModel, count: u64) -> Result<(), InputError> {
    let mut price = None;
    let model = match model {
        NodeModel::Gpus(gpus) => plain_node(*gpus),
        NodeModel::Like(name) => {
            let found = nodes.iter().find(|plan| plan.node.name == *name).ok_or_else(|| {
                let other = nodes.first().map(|plan| format!("; name one such as {}", plan.node.name));
                InputError::new(
                    Path::new("--like"),
                    format!("the input has no node {name}{}", other.unwrap_or_default()),
                )
            })?;
            price = found.price;
            Arc::new(Node { name: found.model.clone(), ..found.node.at_its_best() })
        }
    };
    let taken: HashSet<Name> = nodes.iter().map(|plan| plan.node.name.clone()).collect();
    let names = (0..).map(|number| copy_name(&"new".into(), Some(number))).filter(|name| !taken.contains(name));
    nodes.extend(names.take(count as usize).map(|name| NodePlan { price, ..named(&model, name, None) }));
    Ok(())
}

/// A chip that has several names counts by the one that the gangs ask for.
pub fn count_gpus(nodes: &mut [NodePlan], accelerators: &Accelerators, gangs: &[GangPlan]) {
    let is_offered = |name: &&str| nodes.iter().any(|plan| plan.node.allocatable.get(name) > 0);
    let mut aliases: Vec<&str> = NEURON_NAMES.into_iter().filter(is_offered).collect();
    let counted = aliases.iter().find(|name| gangs.iter().any(|gang| gang.asks_for(name))).or(aliases.first()).copied();
    aliases.retain(|name| Some(*name) != counted);
    for plan in nodes {
        let allocatable = &plan.equipped.allocatable;
        let repeated: f64 = aliases.iter().map(|name| allocatable.get(name) as f64).sum();
        plan.gpus = plan.equipped.count_of(accelerators) as f64 - repeated;
    }
}

/// On nodes without GPUs, a device that gangs ask for may be an accelerator whose name doesn't show it.
pub fn unknown_device<'a>(nodes: &'a [NodePlan], gangs: &[GangPlan]) -> Option<&'a Name> {
    if nodes.iter().any(|plan| plan.gpus > 0.0) {
        return None;
    }
    let resources = nodes.iter().flat_map(|plan| plan.node.allocatable.iter().map(|(name, _)| name));
    let devices: BTreeSet<&Name> = resources.filter(|name| is_extended_resource(name)).collect();
    devices.into_iter().find(|device| gangs.iter().any(|gang| gang.asks_for(device)))
}

fn decode(mut manifest: Value) -> Result<Arc<Node>, FieldError> {
    let has_allocatable = manifest["status"]["allocatable"].as_object().is_some_and(|room| !room.is_empty());
    let room = if has_allocatable { "allocatable" } else { "capacity" };
    if manifest["status"][room].is_null() {
        return Err(FieldError::at("status.allocatable")("is missing; state the node's cpu, memory and GPUs".into()));
    }
    for (resource, amount) in UNSTATED {
        if manifest["status"][room][resource].is_null() {
            set_field(&mut manifest, &["status", room, resource], amount);
        }
    }
    match decode_manifest(Kind::Node, &manifest)?.body {
        Body::Node(node) => Ok(node),
        _ => unreachable!("an object is decoded as the kind that was asked for"),
    }
}

/// As a kubelet would register it. A host name that the input states holds for the original, not for its copies.
fn named(node: &Node, name: Name, outage: Option<Outage>) -> NodePlan {
    let hostname = node.labels.get(HOSTNAME).filter(|_| name == node.name).unwrap_or(&name);
    let labels = node.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
    let labels = [(HOSTNAME.into(), hostname.clone())].into_iter().chain(labels).collect();
    let meta = Meta { key: ObjectKey { namespace: Name::default(), name: name.clone() }, ..Meta::default() };
    let (model, node) = (node.name.clone(), Arc::new(Node { name, labels, ..node.clone() }));
    NodePlan {
        meta,
        equipped: node.clone(),
        node,
        model,
        outages: Vec::from_iter(outage),
        gpus: 0.0,
        rent: None,
        price: None,
    }
}
