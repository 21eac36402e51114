//! Builders for rules, networks and storage, and the volume controller's part.

use serde_json::{Value, json};
use tutti::api::{Kind, SELECTED_NODE};
use tutti_testbed::manifests::*;

use crate::api_server::{name, text};
use crate::world::World;

pub const HOST: &str = "kubernetes.io/hostname";
pub const DRIVER: &str = "disk.example.com";
pub const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
pub const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
pub const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Pods with this label, in the same domain of `key`.
pub fn term((label, value): (&str, &str), key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {label: value}}, "topologyKey": key})
}

/// `field` is `podAffinity` or `podAntiAffinity`.
pub fn requiring(field: &str, terms: impl IntoIterator<Item = Value>) -> Value {
    json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": Vec::from_iter(terms)}}})
}

pub fn spread(mut term: Value, max_skew: u32, when_unsatisfiable: &str) -> Value {
    (term["maxSkew"], term["whenUnsatisfiable"]) = (max_skew.into(), when_unsatisfiable.into());
    term
}

pub fn with_host_port(pods: Objects, port: u16) -> Objects {
    let ports = [json!({"containerPort": port, "hostPort": port})];
    pods.pod_spec(json!({"initContainers": [{"name": "proxy", "restartPolicy": "Always", "ports": ports}]}))
}

pub fn hyper_node(name: &str, tier: u32, members: Value) -> Objects {
    object("topology.volcano.sh/v1alpha1", "HyperNode", name).with(json!({"spec": {"tier": tier, "members": members}}))
}

pub fn hyper_member(name: &str) -> Value {
    json!({"type": "HyperNode", "selector": {"exactMatch": {"name": name}}})
}

/// Racks `r0` to `r3`, two to each of the zones `z0` and `z1`, in both dialects. Nodes join by their labels.
pub fn network() -> Objects {
    let rack = |name: &str| {
        hyper_node(name, 1, json!([{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": name}}}}]))
            .with(json!({"spec": {"tierName": "rack"}}))
    };
    let zone = |name, racks: [&str; 2]| {
        racks.map(rack).into_iter().chain([hyper_node(name, 2, json!(racks.map(hyper_member)))]).collect::<Objects>()
    };
    let levels = ["zone", "rack", HOST].map(|label| json!({"nodeLabel": label}));
    let topology = object("kueue.x-k8s.io/v1beta2", "Topology", "network").with(json!({"spec": {"levels": levels}}));
    zone("z0", ["r0", "r1"]).and(zone("z1", ["r2", "r3"])).and(topology)
}

pub fn in_rack(nodes: Objects, rack: usize) -> Objects {
    nodes.label("rack", &format!("r{rack}")).label("zone", &format!("z{}", rack / 2))
}

pub fn hard(tier: u32) -> Value {
    json!({"mode": "hard", "highestTierAllowed": tier})
}

pub fn sliced(pods: Objects, level: &str, size: usize) -> Objects {
    pods.annotation("kueue.x-k8s.io/podset-slice-required-topology", level)
        .annotation("kueue.x-k8s.io/podset-slice-size", &size.to_string())
}

/// The class of every claim and volume that is built here.
pub fn storage_class(provisioner: &str) -> Objects {
    object("storage.k8s.io/v1", "StorageClass", "disks")
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

pub fn claim(name: &str, gibibytes: u32, mode: &str) -> Objects {
    let resources = json!({"requests": {"storage": format!("{gibibytes}Gi")}});
    object("v1", "PersistentVolumeClaim", name)
        .with(json!({"spec": {"storageClassName": "disks", "accessModes": [mode], "resources": resources}}))
}

/// A free volume, which the nodes with the label can reach.
pub fn volume(name: &str, gibibytes: u32, reach: Option<(&str, &str)>) -> Objects {
    let mut spec = json!({
        "storageClassName": "disks",
        "accessModes": ["ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"],
        "capacity": {"storage": format!("{gibibytes}Gi")},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    });
    if let Some((key, value)) = reach {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
    }
    object("v1", "PersistentVolume", name).with(json!({"spec": spec, "status": {"phase": "Available"}}))
}

pub fn volume_limit(node: &str, count: usize) -> Objects {
    let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": count}});
    object("storage.k8s.io/v1", "CSINode", node).with(json!({"spec": {"drivers": [driver]}}))
}

pub fn mounting(claims: impl IntoIterator<Item = String>) -> Value {
    let mount = |claim: String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    json!({"volumes": claims.into_iter().map(mount).collect::<Vec<_>>()})
}

impl World {
    /// Binds the claim if the scheduler has chosen a volume or a node for it.
    pub fn bind_claim(&mut self, claim: &str) {
        let value = self.object(Kind::Claim, claim).clone();
        if !value["metadata"]["annotations"][SELECTED_NODE].is_null() {
            let reference = json!({"namespace": "default", "name": claim, "uid": value["metadata"]["uid"]});
            self.create_unnoticed(
                volume(&format!("new-{claim}"), 99, None).with(json!({"spec": {"claimRef": reference}})),
            );
        }
        for volume in self.api.names(Kind::Volume, |volume| volume["spec"]["claimRef"]["name"] == claim) {
            self.api.change(Kind::Claim, claim, |claim| {
                claim["spec"]["volumeName"] = volume.into();
                claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
            });
        }
    }

    /// Goes on until the scheduler makes no more choices.
    pub fn bind_claims(&mut self) {
        let unbound = |world: &World| world.api.names(Kind::Claim, |claim| claim["spec"]["volumeName"].is_null());
        loop {
            let before = unbound(self);
            before.iter().for_each(|claim| self.bind_claim(claim));
            self.settle();
            if unbound(self) == before {
                return;
            }
        }
    }

    pub fn volume_of(&self, claim: &str) -> &str {
        text(&self.object(Kind::Claim, claim)["spec"]["volumeName"])
    }

    /// Creates, changes and removes objects as far as the two lists differ.
    pub fn replace(&mut self, old: &Objects, new: &Objects) {
        let key = |value: &Value| {
            (Kind::of(text(&value["apiVersion"]), text(&value["kind"])).unwrap(), name(value).to_owned())
        };
        for (kind, name) in old.iter().map(key).filter(|gone| new.iter().all(|new| key(new) != *gone)) {
            self.api.remove(kind, &name);
        }
        for changed in new.iter().filter(|new| old.iter().all(|old| old != *new)) {
            let (kind, name) = key(changed);
            if self.api.get(kind, &name).is_none() {
                self.api.create(changed);
                continue;
            }
            self.api.change(kind, &name, |api| {
                if let labels @ Value::Object(_) = &changed["metadata"]["labels"] {
                    api["metadata"]["labels"] = labels.clone();
                }
                for field in ["spec", "status"].into_iter().filter(|field| !changed[field].is_null()) {
                    api[field] = changed[field].clone();
                }
            });
        }
        self.settle();
    }
}

/// The network, with so many nodes in each rack: `r0-0`, `r0-1` and so on.
pub fn racks(sizes: &[usize]) -> Objects {
    let rack = |(rack, &size)| (0..size).map(move |index| in_rack(node(&format!("r{rack}-{index}")), rack));
    sizes.iter().enumerate().flat_map(rack).chain([network()]).collect()
}

pub fn tiered_gang(name: &str, size: usize, rule: Value) -> Objects {
    volcano_group(name, size)
        .with(json!({"spec": {"networkTopology": rule}}))
        .and(pods(name, size).in_volcano_group(name))
}

/// A pod that joins a Volcano PodGroup.
pub fn member(gang: &str, name: &str) -> Objects {
    pod(name).label(GANG_LABEL, gang).in_volcano_group(gang)
}

impl World {
    /// For nodes that [`racks`] has named, in the order of the pods' names.
    pub fn racks_of(&self, gang: &str) -> Vec<&str> {
        self.nodes_of(gang).into_iter().map(|node| node.split_once('-').unwrap().0).collect()
    }
}
