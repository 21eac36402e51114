//! An engine with nodes, and a short way to ask it for room.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Value, json};
use slotmap::SlotMap;
use tutti::api::{Body, Kind, Meta, Object, ObjectKey, decode_manifest};
use tutti::config::Config;
use tutti::engine::{Decision, Effort, Engine, Placement};
use tutti::model::*;
use tutti::scheduler::{Input, Scheduler};

/// GPUs, millicores and MiB.
pub type Size = [i64; 3];

pub fn fits(size: Size, room: Size) -> bool {
    (0..3).all(|at| size[at] <= room[at])
}

pub fn take(room: &mut Size, size: Size) {
    (0..3).for_each(|at| room[at] -= size[at]);
}

fn resources([gpus, millicores, mib]: Size, pods: Amount) -> Resources {
    Resources::from_iter([
        ("nvidia.com/gpu", gpus.into()),
        (CPU, millicores.into()),
        (MEMORY, Amount::from(mib) << 20),
        (PODS, pods),
    ])
}

pub fn shape(size: Size) -> Shape {
    Shape {
        footprint: Arc::new(Footprint { requests: resources(size, 1), ..Footprint::default() }),
        ..Shape::default()
    }
}

pub struct Bench {
    engine: Engine,
    gangs: SlotMap<GangId, ()>,
    pods: SlotMap<PodId, ()>,
}

/// Nodes are in racks of 16, and racks in blocks of 32.
fn node((index, &size): (usize, &Size)) -> Node {
    let labels =
        [("host", index), ("rack", index / 16), ("block", index / 512)].map(|(key, value)| (key, value.to_string()));
    Node {
        name: format!("node-{index}").into(),
        labels: Labels::from_iter(labels),
        allocatable: resources(size, 110),
        ..Node::default()
    }
}

impl Default for Bench {
    fn default() -> Bench {
        let engine = Engine::new(Strategy::Pack, QueueOrder::BestEffort, Default::default(), Default::default());
        Bench { engine, gangs: SlotMap::with_key(), pods: SlotMap::with_key() }
    }
}

impl Bench {
    pub fn new(nodes: &[Size]) -> Bench {
        let mut bench = Bench::default();
        for node in nodes.iter().enumerate().map(node) {
            bench.engine.state.set_node(&node.name.clone(), Some(Arc::new(node)));
        }
        bench
    }

    /// The nodes' GPUs are DRA devices, and the pods have claims for thousandths of one. It gives each pod's shape.
    pub fn with_devices(nodes: &[Size], pods: &[Size], are_shareable: bool) -> (Bench, HashMap<Size, Shape>) {
        let object = |kind, manifest: Value| decode_manifest(kind, &manifest).expect("a valid manifest");
        let mut objects = vec![object(Kind::DeviceClass, json!({"metadata": {"name": "gpu"}}))];
        for (index, &[gpus, millicores, mib]) in nodes.iter().enumerate() {
            let node = node((index, &[0, millicores, mib]));
            let gpu = |number| json!({"name": format!("gpu-{number}"), "allowMultipleAllocations": are_shareable, "capacity": {"share": {"value": 1000}}});
            let pool = json!({"name": node.name, "resourceSliceCount": 1});
            let spec = json!({"driver": "gpu", "nodeName": node.name, "pool": pool, "devices": Value::from_iter((0..gpus).map(gpu))});
            objects.push(object(Kind::ResourceSlice, json!({"metadata": {"name": node.name}, "spec": spec})));
            let meta = Meta { key: ObjectKey::global(&node.name), ..Meta::default() };
            objects.push(Object { meta, body: Body::Node(Arc::new(node)) });
        }
        let sizes: IndexSet<Size> = pods.iter().copied().collect();
        for (index, &[share, millicores, mib]) in sizes.iter().enumerate() {
            let metadata = json!({"namespace": "default", "name": index.to_string(), "uid": index.to_string()});
            let capacity = (share < 1000).then(|| json!({"requests": {"share": share}}));
            let exactly = json!({"deviceClassName": "gpu", "count": (share / 1000).max(1), "capacity": capacity});
            let requests = json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}});
            objects.push(object(Kind::ResourceClaim, json!({"metadata": metadata, "spec": requests})));
            let container =
                json!({"resources": {"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}}});
            let claims = (share > 0).then(|| json!([{"name": "gpu", "resourceClaimName": metadata["name"]}]));
            let spec = json!({"schedulerName": "tutti", "containers": [container], "resourceClaims": claims});
            objects.push(object(Kind::Pod, json!({"metadata": metadata, "spec": spec})));
        }
        // A scheduler that is stopped works the claims in, and places nothing.
        let mut scheduler = Scheduler::new(Config::default());
        scheduler.stop();
        let listed = Kind::ALL.iter().copied().map(Input::Listed);
        scheduler.rehearse(Time(0), objects.into_iter().map(Input::Applied).chain(listed));
        let size_of = |name: &Name| sizes[name.parse::<usize>().expect("a number")];
        let shapes = scheduler.cache().pods().map(|pod| (size_of(&pod.meta.key.name), pod.shape().clone())).collect();
        let mut bench = Bench::default();
        bench.engine.state = scheduler.engine().state.clone();
        (bench, shapes)
    }

    /// Places the pods as one gang, or forgets them.
    pub fn place(
        &mut self,
        shapes: impl IntoIterator<Item = Shape>,
        identity: Identity,
        layout: Layout,
    ) -> Option<Placement> {
        let (gang, identity) = (self.gangs.insert(()), Arc::new(identity));
        let member = |shape| Member {
            count: 1,
            pod: self.pods.insert(()),
            role: Name::default(),
            shape,
            identity: identity.clone(),
            part: 0,
        };
        let members: Vec<Member> = shapes.into_iter().map(member).collect();
        let rank = Rank {
            urgency: Urgency::Normal,
            priority: Reverse(0),
            elastic: false,
            usage: 0,
            created: Time(0),
            arrival: 0,
        };
        let (queue, missing) = (QueueKey::default(), Minimum::of(members.len() as u32));
        let (filler, calling) = Default::default();
        let request = GangRequest {
            account: None,
            borrows: true,
            queue,
            rank,
            missing,
            members,
            layout,
            preempts: false,
            certainty: tutti::model::Certainty::Pods,
            least: None,
            backfill: filler,
            hero_role: calling,
        };
        self.engine.submit(gang, request);
        let decision = self.engine.decide(&mut Effort::default());
        self.engine.withdraw(gang);
        if let Decision::Place(placement) = decision? { Some(placement) } else { None }
    }

    pub fn place_sizes(&mut self, sizes: &[Size]) -> Option<Placement> {
        self.place(sizes.iter().copied().map(shape), Identity::default(), Layout::default())
    }
}
