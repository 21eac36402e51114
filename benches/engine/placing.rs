//! Placement alone: from a gang's demand to its seats.

use std::iter::repeat_n;
use std::sync::Arc;

use tutti::model::*;

use crate::bench::{Bench, Size, fits, shape, take};
use crate::stopwatch::Stopwatch;

const NODE: Size = [8, 96_000, 1 << 20];
const POD: Size = [1, 8_000, 1 << 16];
const NODES: usize = 5_000;
const GANG_SIZE: usize = 20;

fn pods_per_second(gangs: usize, mut place_gang: impl FnMut(usize) -> bool) -> f64 {
    // The first gang pays for building the indexes.
    assert!(place_gang(gangs));
    let began = Stopwatch::start();
    assert!((0..gangs).all(place_gang));
    (gangs * GANG_SIZE) as f64 / began.elapsed().as_secs_f64()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    None,
    OneToANode,
    InOneRack,
}

/// One rack, required or preferred.
fn in_one_rack(is_required: bool) -> Layout {
    let ladder = Topology::Labels { keys: ["rack".into(), "block".into()].into(), sparse: false };
    let closeness = Some(TopologyRequest { topology: ladder, from: 0, limit: is_required.then_some(0) });
    Layout { parts: vec![Part { topology_request: closeness, ..Part::default() }], families: Vec::new() }
}

fn alike(nodes: &[Size], gangs: usize, rule: Rule) -> f64 {
    let (mut bench, plain) = (Bench::new(nodes), shape(POD));
    let layout = if rule == Rule::InOneRack { in_one_rack(true) } else { Layout::default() };
    pods_per_second(gangs, |gang| {
        let (mut pod, mut identity) = (plain.clone(), Identity::default());
        if rule == Rule::OneToANode {
            identity.labels = Labels::from_iter([("gang", gang.to_string())]);
            let labels = Some(Selector(vec![Requirement::equals("gang".into(), gang.to_string().into())]));
            let pods = PodSelector { labels, namespaces: vec![Name::default()], namespace_labels: None };
            Arc::make_mut(&mut pod.footprint).anti_affinity.push(PodTerm { pods, key: "host".into() });
        }
        bench.place(repeat_n(pod, GANG_SIZE), identity, layout.clone()).is_some()
    })
}

pub fn growing(nodes: usize, rule: Rule) -> f64 {
    1e9 / alike(&vec![NODE; nodes], 300, rule)
}

pub fn scan() -> f64 {
    let mut rooms = vec![NODE; NODES];
    let mut place_pod =
        || rooms.iter_mut().filter(|room| fits(POD, **room)).min().map(|room| take(room, POD)).is_some();
    pods_per_second(1_500, |_| (0..GANG_SIZE).all(|_| place_pod()))
}

pub fn uniform() -> f64 {
    alike(&[NODE; NODES], 1_500, Rule::None)
}

pub fn different_shapes() -> f64 {
    let mut bench = Bench::new(&[NODE; NODES]);
    pods_per_second(500, |gang| {
        let sizes = (gang * GANG_SIZE..).take(GANG_SIZE).map(|pod| [1, 1_000 + pod as i64, (1 << 15) + pod as i64]);
        bench.place_sizes(&sizes.collect::<Vec<_>>()).is_some()
    })
}

pub fn different_nodes() -> f64 {
    let nodes: Vec<Size> = (0..NODES as i64).map(|node| [8, 90_000 + node, (1 << 20) - node]).collect();
    alike(&nodes, 1_500, Rule::None)
}

pub fn anti_affinity() -> f64 {
    alike(&[NODE; NODES], 1_500, Rule::OneToANode)
}

/// Four nodes in five have a GPU and enough CPU left, but too little memory.
pub fn fragmented() -> f64 {
    let left = |node: i64| [1 + node % 2, 16_000 + node, if node % 5 == 0 { 1 << 18 } else { 1 << 15 }];
    alike(&(0..NODES as i64).map(left).collect::<Vec<_>>(), 60, Rule::None)
}

pub fn large_gang() -> f64 {
    let mut bench = Bench::new(&vec![NODE; 100_000]);
    let mut place = |pods| {
        let (layout, began) = (in_one_rack(false), Stopwatch::start());
        assert!(bench.place(repeat_n(shape([8, 8_000, 1 << 16]), pods), Identity::default(), layout).is_some());
        began.elapsed().as_secs_f64() * 1e3
    };
    place(2);
    place(16_384)
}
