//! One node with its pools, and the pods that ask for its devices. All names begin with the pair's.

use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};
use tutti_testbed::manifests::devices::{DRIVER, VERSION};
use tutti_testbed::manifests::{GANG_LABEL, Objects, merge, node, object, pod};

use super::classes::ANY;
use super::draw::Feature;

/// Every pair's pods are in this gang, for the test alone.
pub const SUBJECT: &str = "subject";
/// The label that only this pair's node has.
pub const PAIR: &str = "pair";
pub const MOST_DEVICES: usize = 6;

/// Adds to a list that may be absent.
pub fn push(list: &mut Value, element: Value) {
    match list.as_array_mut() {
        Some(list) => list.push(element),
        None => *list = json!([element]),
    }
}

pub fn pick<T: Clone>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())].clone()
}

#[derive(Clone, Default)]
pub struct Pool {
    pub name: String,
    /// The fields that say which nodes its slices are for.
    pub reach: Value,
    pub devices: Vec<Value>,
    pub counter_sets: Vec<Value>,
    /// The devices are spread over two slices.
    pub is_split: bool,
    pub is_incomplete: bool,
}

#[derive(Default)]
pub struct Pair {
    pub name: String,
    pub features: Vec<Feature>,
    /// Of Kubernetes.
    pub minor: u32,
    pub pools: Vec<Pool>,
    /// The `spec.devices` of each claim.
    pub claims: Vec<Value>,
    /// What another claim has been allocated.
    pub taken: Vec<Value>,
    /// Taint rules, and slices that must be of no use.
    pub others: Vec<Value>,
    pub pod_spec: Option<Value>,
    /// What the node's device plugin serves.
    pub plugin: Option<Value>,
    /// The driver will report a binding failure condition.
    pub driver_fails: bool,
}

impl Pair {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Whether kube-scheduler may lack what Tutti does as 1.37 does.
    pub fn is_old(&self) -> bool {
        self.minor < 37
    }

    pub fn devices(&mut self) -> impl Iterator<Item = &mut Value> {
        self.pools.iter_mut().flat_map(|pool| &mut pool.devices)
    }

    /// Every exact request and every alternative.
    pub fn asks(&mut self) -> impl Iterator<Item = &mut Value> {
        self.claims.iter_mut().flat_map(asks_of)
    }

    pub fn pod_names(&self) -> impl Iterator<Item = String> {
        (0..=usize::from(self.has(Feature::SharedClaim))).map(|index| format!("{}-pod-{index}", self.name))
    }

    /// All but the pods, and the status of the other claim.
    pub fn setting(&self) -> Objects {
        let room = self.plugin.clone().unwrap_or(json!({}));
        let node = node(&self.name).label(PAIR, &self.name).label("zone", "east");
        let node = node.with(json!({"status": {"capacity": room, "allocatable": room}}));
        let claims = self.claims.iter().enumerate().map(|(index, devices)| {
            let (name, spec) = (self.claim_name(index), json!({"devices": devices}));
            if self.has(Feature::Template) {
                object(VERSION, "ResourceClaimTemplate", &name).spec(json!({"spec": spec}))
            } else {
                object(VERSION, "ResourceClaim", &name).spec(spec)
            }
        });
        let slices = self.pools.iter().flat_map(|pool| self.slices(pool));
        let others = self.others.iter().cloned().map(Objects::from);
        [node].into_iter().chain(slices).chain(others).chain(claims).chain(self.other_claim()).collect()
    }

    /// With its status, which takes a second write.
    pub fn other_claim(&self) -> Option<Objects> {
        let request = |result: &Value| {
            let ask = json!({"deviceClassName": ANY, "adminAccess": result["adminAccess"]});
            json!({"name": result["request"], "exactly": ask})
        };
        let requests: Vec<_> = self.taken.iter().map(request).collect();
        let status = json!({"allocation": {"devices": {"results": self.taken}}});
        let claim = object(VERSION, "ResourceClaim", &format!("{}-other", self.name));
        (!requests.is_empty())
            .then(|| claim.with(json!({"spec": {"devices": {"requests": requests}}, "status": status})))
    }

    pub fn pods(&self) -> Objects {
        let source = if self.has(Feature::Template) { "resourceClaimTemplateName" } else { "resourceClaimName" };
        let entry = |index| json!({"name": format!("claim-{index}"), source: self.claim_name(index)});
        let mut spec = json!({
            "nodeSelector": {PAIR: self.name},
            "containers": [{"name": "main", "image": "trainer"}],
            "resourceClaims": (0..self.claims.len()).map(entry).collect::<Vec<_>>(),
        });
        self.pod_spec.iter().for_each(|patch| merge(&mut spec, patch));
        self.pod_names().map(|name| pod(&name)).collect::<Objects>().label(GANG_LABEL, SUBJECT).pod_spec(spec)
    }

    fn claim_name(&self, index: usize) -> String {
        format!("{}-claim-{index}", self.name)
    }

    /// Generation 2, which leaves room for a stale one.
    fn slices(&self, pool: &Pool) -> Vec<Objects> {
        // In 1.34, devices draw on the counters of their own slice. Later, a slice has either.
        let (has_counters, is_1_34) = (!pool.counter_sets.is_empty(), self.minor == 34);
        let is_split = pool.is_split && !(has_counters && is_1_34);
        let part = |(index, devices): (usize, &[Value])| {
            let padding = if is_1_34 { pool.padding(index) } else { Vec::new() };
            json!({"devices": ([&padding, devices].concat())})
        };
        let size = pool.devices.len().div_ceil(1 + usize::from(is_split));
        let mut parts: Vec<_> = pool.devices.chunks(size).enumerate().map(part).collect();
        if has_counters && is_1_34 {
            parts[0]["sharedCounters"] = json!(pool.counter_sets);
        } else if has_counters {
            parts.push(json!({"sharedCounters": pool.counter_sets}));
        }
        let count = parts.len() + usize::from(pool.is_incomplete);
        let slice = |(index, part)| pool.slice(&format!("{index}"), 2, count).spec(part);
        parts.into_iter().enumerate().map(slice).collect()
    }
}

impl Pool {
    /// For a request's nth device, 1.34 also checks the capacity of the slice's nth, and panics if there is none. So
    /// its slices begin with large devices that no class selects.
    fn padding(&self, slice: usize) -> Vec<Value> {
        let capacity = json!({"memory": {"value": "1Ti"}, "cores": {"value": "100"}});
        let node = (self.reach["perDeviceNodeSelection"] == true).then_some("elsewhere");
        let device =
            |index| json!({"name": format!("padding-{slice}-{index}"), "capacity": capacity, "nodeName": node});
        (0..MOST_DEVICES).map(device).collect()
    }

    /// Without devices.
    pub fn slice(&self, suffix: &str, generation: u32, count: usize) -> Objects {
        let pool = json!({"name": self.name, "generation": generation, "resourceSliceCount": count});
        let slice = object(VERSION, "ResourceSlice", &format!("{}-{suffix}", self.name));
        slice.spec(json!({"driver": DRIVER, "pool": pool})).spec(self.reach.clone())
    }
}

pub fn asks_of(claim: &mut Value) -> impl Iterator<Item = &mut Value> {
    claim["requests"].as_array_mut().into_iter().flatten().flat_map(|request| {
        if request["exactly"].is_object() {
            vec![&mut request["exactly"]]
        } else {
            request["firstAvailable"].as_array_mut().into_iter().flatten().collect()
        }
    })
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} has {:?}; its driver fails: {}", self.name, self.features, self.driver_fails)?;
        self.setting().and(self.pods()).iter().try_for_each(|manifest| writeln!(f, "---\n{manifest}"))
    }
}
