//! Placement alone: from a gang's demand to its seats.

use std::iter::repeat_n;
use std::sync::Arc;

use divan::Bencher;
use divan::counter::ItemsCount;
use tutti::model::*;

use crate::bench::{Bench, Size, fits, shape, take};

const NODE: Size = [8, 96_000, 1 << 20];
const POD: Size = [1, 8_000, 1 << 16];
const NODES: usize = 5_000;
const GANG_SIZE: usize = 20;

/// Each sample takes a new cluster from `prepare`, in the form of a function that places the gang with a given number.
fn place_gangs<F: FnMut(usize) -> bool>(bencher: Bencher, gangs: usize, prepare: impl Fn() -> F) {
    let warmed_up = || {
        let mut place_gang = prepare();
        // The first gang pays for building the indexes.
        assert!(place_gang(gangs));
        place_gang
    };
    let bencher = bencher.counter(ItemsCount::new(gangs * GANG_SIZE)).with_inputs(warmed_up);
    bencher.bench_local_refs(|place_gang| assert!((0..gangs).all(place_gang)));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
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

fn alike(bencher: Bencher, nodes: &[Size], gangs: usize, rule: Rule) {
    place_gangs(bencher, gangs, || {
        let (mut bench, plain) = (Bench::new(nodes), shape(POD));
        let layout = if rule == Rule::InOneRack { in_one_rack(true) } else { Layout::default() };
        move |gang: usize| {
            let (mut pod, mut identity) = (plain.clone(), Identity::default());
            if rule == Rule::OneToANode {
                identity.labels = Labels::from_iter([("gang", gang.to_string())]);
                let labels = Some(Selector(vec![Requirement::equals("gang".into(), gang.to_string().into())]));
                let pods = PodSelector { labels, namespaces: vec![Name::default()], namespace_labels: None };
                Arc::make_mut(&mut pod.footprint).anti_affinity.push(PodTerm { pods, key: "host".into() });
            }
            bench.place(repeat_n(pod, GANG_SIZE), identity, layout.clone()).is_some()
        }
    });
}

#[divan::bench(consts = [1_000, 100_000], args = [Rule::None, Rule::OneToANode, Rule::InOneRack], sample_count = 3)]
fn growth<const NODE_COUNT: usize>(bencher: Bencher, rule: Rule) {
    alike(bencher, &vec![NODE; NODE_COUNT], 300, rule);
}

/// No engine: the best fit among all nodes.
#[divan::bench(sample_count = 3)]
fn scan(bencher: Bencher) {
    let place_pod =
        |rooms: &mut [Size]| rooms.iter_mut().filter(|room| fits(POD, **room)).min().map(|room| take(room, POD));
    place_gangs(bencher, 1_500, || {
        let mut rooms = vec![NODE; NODES];
        move |_| (0..GANG_SIZE).all(|_| place_pod(&mut rooms).is_some())
    });
}

#[divan::bench(sample_count = 3)]
fn uniform(bencher: Bencher) {
    alike(bencher, &[NODE; NODES], 1_500, Rule::None);
}

/// As `uniform`, but each GPU is a DRA device, and each pod has a claim for one.
#[divan::bench(sample_count = 3)]
fn whole_devices(bencher: Bencher) {
    place_gangs(bencher, 1_500, || {
        let pod = [1000 * POD[0], POD[1], POD[2]];
        let (mut bench, shapes) = Bench::with_devices(&[NODE; NODES], &[pod], false);
        move |_| {
            bench.place(repeat_n(shapes[&pod].clone(), GANG_SIZE), Identity::default(), Layout::default()).is_some()
        }
    });
}

#[divan::bench(sample_count = 3)]
fn different_shapes(bencher: Bencher) {
    place_gangs(bencher, 500, || {
        let mut bench = Bench::new(&[NODE; NODES]);
        move |gang: usize| {
            let sizes = (gang * GANG_SIZE..).take(GANG_SIZE).map(|pod| [1, 1_000 + pod as i64, (1 << 15) + pod as i64]);
            bench.place_sizes(&sizes.collect::<Vec<_>>()).is_some()
        }
    });
}

#[divan::bench(sample_count = 3)]
fn different_nodes(bencher: Bencher) {
    let nodes: Vec<Size> = (0..NODES as i64).map(|node| [8, 90_000 + node, (1 << 20) - node]).collect();
    alike(bencher, &nodes, 1_500, Rule::None);
}

#[divan::bench(sample_count = 3)]
fn anti_affinity(bencher: Bencher) {
    alike(bencher, &[NODE; NODES], 1_500, Rule::OneToANode);
}

/// Four nodes in five have a GPU and enough CPU left, but too little memory.
#[divan::bench(sample_count = 3)]
fn fragmented(bencher: Bencher) {
    let left = |node: i64| [1 + node % 2, 16_000 + node, if node % 5 == 0 { 1 << 18 } else { 1 << 15 }];
    alike(bencher, &(0..NODES as i64).map(left).collect::<Vec<_>>(), 60, Rule::None);
}

#[divan::bench(sample_count = 3)]
fn large_gang(bencher: Bencher) {
    let place = |bench: &mut Bench, pods| {
        let shapes = repeat_n(shape([8, 8_000, 1 << 16]), pods);
        assert!(bench.place(shapes, Identity::default(), in_one_rack(false)).is_some());
    };
    let warmed_up = || {
        let mut bench = Bench::new(&vec![NODE; 100_000]);
        place(&mut bench, 2);
        bench
    };
    bencher.with_inputs(warmed_up).bench_local_refs(|bench| place(bench, 16_384));
}
