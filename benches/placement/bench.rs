//! An engine with nodes, and a short way to ask it for room.

use std::cmp::Reverse;
use std::sync::Arc;

use slotmap::SlotMap;
use tutti::engine::{Decision, Effort, Engine, Placement};
use tutti::model::*;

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

impl Bench {
    /// Nodes are in racks of 16, and racks in blocks of 32.
    pub fn new(nodes: &[Size]) -> Bench {
        let mut engine = Engine::new(Strategy::Pack, QueueOrder::BestEffort, Default::default(), Default::default());
        for (index, &size) in nodes.iter().enumerate() {
            let name = Name::from(format!("node-{index}"));
            let labels = [("host", index), ("rack", index / 16), ("block", index / 512)]
                .map(|(key, value)| (key, value.to_string()));
            let node = Node {
                name: name.clone(),
                labels: Labels::from_iter(labels),
                allocatable: resources(size, 110),
                ..Node::default()
            };
            engine.state.set_node(&name, Some(Arc::new(node)));
        }
        Bench { engine, gangs: SlotMap::with_key(), pods: SlotMap::with_key() }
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
        let rank =
            Rank { urgency: Urgency::Normal, priority: Reverse(0), elastic: false, created: Time(0), arrival: 0 };
        let (queue, missing) = (QueueKey::default(), Minimum::of(members.len() as u32));
        let (filler, calling) = Default::default();
        let request = GangRequest {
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
