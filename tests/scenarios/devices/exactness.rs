//! On small clusters, a gang starts exactly when trying every choice of nodes and devices finds one.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use serde_json::{Value, json};
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::*;

use super::*;
use crate::chance::assert_judged;
use crate::property::check;
use crate::world::World;

const CASES: u64 = 1000;
/// Each device's memory, and each node's counter.
const WHOLE: u32 = 4;

#[derive(Clone, Debug)]
struct Gpu {
    /// Without one, every node reaches it.
    node: Option<usize>,
    model: u32,
    numa: u32,
    is_shareable: bool,
    /// What it takes of its pool's counter.
    draw: u32,
}

#[derive(Clone, Debug)]
struct Request {
    model: Option<u32>,
    count: usize,
    memory: Option<u32>,
}

#[derive(Clone, Debug)]
struct Claim {
    /// Each with its alternatives.
    requests: Vec<Vec<Request>>,
    /// Whether its devices' `numa` must be distinct, or must match.
    is_distinct: Option<bool>,
}

/// A device's number, and the memory that is taken of it.
type Use = (usize, u32);

fn cases() -> impl Strategy<Value = (Vec<Gpu>, Vec<Claim>, Vec<Claim>)> {
    let draw = prop_oneof![4 => Just(0), 1 => 1..=WHOLE];
    let gpu = (option::weighted(0.9, 0..3_usize), 0..2_u32, 0..2_u32, prop::bool::weighted(0.3), draw)
        .prop_map(|(node, model, numa, is_shareable, draw)| Gpu { node, model, numa, is_shareable, draw });
    let request = (option::of(0..2_u32), prop_oneof![3 => Just(1), 1 => Just(2)], option::of(1..=3_u32))
        .prop_map(|(model, count, memory)| Request { model, count, memory });
    let alternatives = prop_oneof![4 => vec(request.clone(), 1), 1 => vec(request, 2)];
    let requests = prop_oneof![2 => vec(alternatives.clone(), 1), 1 => vec(alternatives, 2)];
    let claim = (requests, option::weighted(0.25, proptest::bool::ANY))
        .prop_map(|(requests, is_distinct)| Claim { requests, is_distinct });
    (vec(gpu, 4..=10), vec(claim.clone(), 0..=1), vec(claim, 1..=4))
}

fn cluster(gpus: &[Gpu]) -> Objects {
    let pool = |node: Option<usize>| {
        let device = |(number, gpu): (usize, &Gpu)| {
            let consumes =
                (gpu.draw > 0).then(|| json!([{"counterSet": "card", "counters": {"parts": {"value": gpu.draw}}}]));
            json!({
                "name": number.to_string(), "attributes": {"model": {"string": gpu.model.to_string()}, "numa": {"int": gpu.numa}},
                "capacity": {"memory": {"value": WHOLE}}, "allowMultipleAllocations": gpu.is_shareable, "consumesCounters": consumes,
            })
        };
        let devices: Value = gpus.iter().enumerate().filter(|(_, gpu)| gpu.node == node).map(device).collect();
        let name = node.map_or("fabric".into(), |node| format!("node-{node}"));
        object(VERSION, "ResourceSlice", &name).spec(json!({
            "driver": DRIVER, "pool": {"name": name, "resourceSliceCount": 1}, "nodeName": node.map(|_| &name), "allNodes": node.is_none(),
            "devices": devices, "sharedCounters": [{"name": "card", "counters": {"parts": {"value": WHOLE}}}],
        }))
    };
    [None, Some(0), Some(1), Some(2)]
        .map(pool)
        .into_iter()
        .collect::<Objects>()
        .and(nodes(3).gpus(0))
        .and(device_class(CLASS))
}

fn gang(name: &str, claims: &[Claim]) -> Objects {
    let alternative = |(index, request): (usize, &Request)| {
        let count = request.count as u32;
        let mut written = request.model.map_or(super::any(count), |model| of_model(&model.to_string(), count));
        written["capacity"] = json!(request.memory.map(|memory| json!({"requests": {"memory": memory}})));
        written["name"] = index.to_string().into();
        written
    };
    let member = |(index, claim): (usize, &Claim)| {
        let request = |(index, all): (usize, &Vec<Request>)| json!({"name": index.to_string(), "firstAvailable": Value::from_iter(all.iter().enumerate().map(alternative))});
        let key = |is_distinct| if is_distinct { "distinctAttribute" } else { "matchAttribute" };
        let constraints = claim.is_distinct.map(|is_distinct| json!([{key(is_distinct): format!("{DRIVER}/numa")}]));
        let devices = json!({"requests": Value::from_iter(claim.requests.iter().enumerate().map(request)), "constraints": constraints});
        let own = format!("{name}-{index}");
        template_of(&own, devices).and(pod(&own).claiming(&own).label(GANG_LABEL, name).in_volcano_group(name))
    };
    claims.iter().enumerate().map(member).collect::<Objects>().and(volcano_group(name, claims.len().max(1)))
}

fn fit_together(gpus: &[Gpu], uses: &[Use]) -> bool {
    let taken = |number: usize| uses.iter().filter(|used| used.0 == number).map(|used| used.1).sum::<u32>();
    let drawn = |node| {
        (0..gpus.len()).filter(|&at| gpus[at].node == node && taken(at) > 0).map(|at| gpus[at].draw).sum::<u32>()
    };
    uses.iter().all(|&(number, _)| taken(number) <= WHOLE && drawn(gpus[number].node) <= WHOLE)
}

/// Every way to meet the claim on the node, each in the order of its requests and devices.
fn ways(gpus: &[Gpu], claim: &Claim, node: usize) -> Vec<Vec<Use>> {
    let of_request = |request: &Request| -> Vec<Vec<Use>> {
        let matches =
            |gpu: &Gpu| gpu.node.is_none_or(|own| own == node) && request.model.is_none_or(|model| model == gpu.model);
        let memory = |at: usize| request.memory.filter(|_| gpus[at].is_shareable).unwrap_or(WHOLE);
        let sets = (0..1_u32 << gpus.len()).filter(|set| set.count_ones() as usize == request.count);
        let sets = sets
            .map(|set| (0..gpus.len()).filter(|at| set >> at & 1 == 1).map(|at| (at, memory(at))).collect::<Vec<_>>());
        sets.filter(|uses| uses.iter().all(|used| matches(&gpus[used.0]))).collect()
    };
    let mut all = vec![Vec::new()];
    for alternatives in &claim.requests {
        let options: Vec<_> = alternatives.iter().flat_map(of_request).collect();
        all = all.iter().flat_map(|before| options.iter().map(move |more| [&before[..], more].concat())).collect();
    }
    all.retain(|uses| {
        let mut pairs = (0..uses.len()).flat_map(|a| (0..a).map(move |b| gpus[uses[a].0].numa != gpus[uses[b].0].numa));
        claim.is_distinct.is_none_or(|is_distinct| pairs.all(|differ| differ == is_distinct))
    });
    all
}

fn can_start(gpus: &[Gpu], members: &[Vec<Vec<Use>>], taken: &[Use]) -> bool {
    let Some((first, rest)) = members.split_first() else { return true };
    first.iter().map(|way| [taken, way].concat()).any(|all| fit_together(gpus, &all) && can_start(gpus, rest, &all))
}

/// What the gang's bound pods have. It panics unless that is one of the ways to meet their claims.
fn uses_of(world: &World, name: &str, gpus: &[Gpu], claims: &[Claim]) -> Vec<Use> {
    let mut all = Vec::new();
    for ((pod, node), claim) in world.bound_pods(name).iter().zip(world.nodes_of(name)).zip(claims) {
        let used = |result: &Value| {
            let memory = result["consumedCapacity"]["memory"].as_str().map_or(WHOLE, |memory| memory.parse().unwrap());
            (text(&result["request"]).to_owned(), (text(&result["device"]).parse::<usize>().unwrap(), memory))
        };
        let mut uses: Vec<_> = results(world.claim_of(pod)).iter().map(used).collect();
        uses.sort();
        let uses: Vec<Use> = uses.into_iter().map(|(_, used)| used).collect();
        assert!(
            ways(gpus, claim, node["node-".len()..].parse().unwrap()).contains(&uses),
            "{pod} has {uses:?} on {node}"
        );
        all.extend(uses);
    }
    all
}

#[test]
fn a_gang_starts_exactly_when_there_are_devices_for_all_its_members() {
    let started = check(CASES, cases(), |(gpus, earlier, claims)| {
        let mut world = World::new(cluster(&gpus).and(gang("earlier", &earlier)));
        let taken = uses_of(&world, "earlier", &gpus, &earlier);
        world.create(gang("train", &claims));
        let members: Vec<_> =
            claims.iter().map(|claim| (0..3).flat_map(|node| ways(&gpus, claim, node)).collect()).collect();
        let is_possible = can_start(&gpus, &members, &taken);
        assert_eq!(world.bound("train"), if is_possible { claims.len() } else { 0 });
        let all = [taken, uses_of(&world, "train", &gpus, &claims)].concat();
        assert!(fit_together(&gpus, &all) && world.allocated_devices() == all.len(), "{all:?} are given out");
        (is_possible, claims.len())
    });
    assert_judged("gangs that start", started.iter().filter(|(starts, size)| *starts && *size > 1).count(), 200, CASES);
    assert_judged("gangs that can't", started.iter().filter(|(starts, size)| !starts && *size > 1).count(), 200, CASES);
}
