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

fn alike(bench: &mut Bench, gangs: usize) -> f64 {
    let pod = shape(POD);
    pods_per_second(gangs, |_| {
        bench.place(repeat_n(pod.clone(), GANG_SIZE), Identity::default(), Layout::default()).is_some()
    })
}

pub fn scan() -> f64 {
    let mut rooms = vec![NODE; NODES];
    let mut place_pod =
        || rooms.iter_mut().filter(|room| fits(POD, **room)).min().map(|room| take(room, POD)).is_some();
    pods_per_second(1_500, |_| (0..GANG_SIZE).all(|_| place_pod()))
}

pub fn uniform() -> f64 {
    alike(&mut Bench::new(&[NODE; NODES]), 1_500)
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
    alike(&mut Bench::new(&nodes), 1_500)
}

pub fn anti_affinity() -> f64 {
    let mut bench = Bench::new(&[NODE; NODES]);
    pods_per_second(1_500, |gang| {
        let identity = Identity { labels: Labels::from_iter([("gang", gang.to_string())]), ..Identity::default() };
        let labels = Selector(vec![Requirement::equals("gang".into(), gang.to_string().into())]);
        let pods = PodSelector { labels: Some(labels), namespaces: vec![Name::default()], namespace_labels: None };
        let mut pod = shape(POD);
        Arc::make_mut(&mut pod.footprint).repels.push(PodTerm { pods, key: "host".into() });
        bench.place(repeat_n(pod, GANG_SIZE), identity, Layout::default()).is_some()
    })
}

/// Four nodes in five have a GPU and enough CPU left, but too little memory.
pub fn fragmented() -> f64 {
    let left = |node: i64| [1 + node % 2, 16_000 + node, if node % 5 == 0 { 1 << 18 } else { 1 << 15 }];
    alike(&mut Bench::new(&(0..NODES as i64).map(left).collect::<Vec<_>>()), 60)
}

pub fn large_gang() -> f64 {
    let mut bench = Bench::new(&vec![NODE; 100_000]);
    let mut place = |pods| {
        let ladder = Ladder::Labels { keys: ["rack".into(), "block".into()].into(), sparse: false };
        let part = Part { closeness: Some(Closeness { ladder, from: 0, limit: None }), ..Part::default() };
        let (layout, began) = (Layout { parts: vec![part], families: Vec::new() }, Stopwatch::start());
        assert!(bench.place(repeat_n(shape([8, 8_000, 1 << 16]), pods), Identity::default(), layout).is_some());
        began.elapsed().as_secs_f64() * 1e3
    };
    place(2);
    place(16_384)
}
