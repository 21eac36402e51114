//! "If it fits, it starts", against brute force on small random cases.

mod case;
mod draw;
mod oracle;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;
use tutti::api::Kind;
use tutti_testbed::manifests::{Objects, object};

use self::case::{Case, Division, PodSet};
use self::draw::{Change, Features};
use self::oracle::{Source, State};
use crate::api_server::text;
use crate::chance::assert_judged;
use crate::property::check;
use crate::world::World;

const CASES: u64 = 60;
const MOST_CHANGES: usize = 10;

#[test]
fn by_room_alone() {
    agrees_with_brute_force(Features { rules: 0, topology: false, volumes: false });
}

#[test]
fn with_rules_between_pods() {
    agrees_with_brute_force(Features { rules: 30, topology: false, volumes: false });
}

#[test]
fn with_topology() {
    agrees_with_brute_force(Features { rules: 0, topology: true, volumes: false });
}

#[test]
fn with_topology_and_rules_between_pods() {
    agrees_with_brute_force(Features { rules: 20, topology: true, volumes: false });
}

#[test]
fn with_volumes() {
    agrees_with_brute_force(Features { rules: 0, topology: false, volumes: true });
}

#[test]
fn with_everything() {
    agrees_with_brute_force(Features { rules: 10, topology: true, volumes: true });
}

fn agrees_with_brute_force(features: Features) {
    let cases = (draw::case(features), vec(draw::change(features), 0..=MOST_CHANGES), any::<u64>().no_shrink());
    let plays = check(CASES, cases, |(case, changes, order)| play(case, changes, order));
    assert_judged("starts", plays.iter().filter(|(started, _)| *started).count(), 15, CASES);
    assert_judged("waits", plays.iter().map(|(_, waits)| waits).sum(), 60, CASES);
}

/// Changes the cluster under a gang that waits, which must start as soon as it fits. It gives whether the gang
/// started, and how often it was seen waiting.
fn play(mut case: Case, changes: Vec<Change>, order: u64) -> (bool, usize) {
    let mut manifests = case.manifests();
    let mut twin = World::new(shuffled(&manifests, &mut Rng::with_seed(order)));
    let mut world = World::new(manifests.clone());
    assert_eq!(state_of(&mut world, &case), state_of(&mut twin, &case), "the order of creation matters");
    let (mut changes, mut waits) = (changes.into_iter(), 0);
    loop {
        let state = state_of(&mut world, &case);
        let started = state.hosts != case.start().hosts;
        let verdict = if started { judge_start(&case, &state) } else { judge_wait(&case, &world.says("gang")) };
        verdict.unwrap_or_else(|fault| panic!("after {waits} changes, {fault}"));
        waits += usize::from(!started);
        match changes.next() {
            Some(change) if !started => case.apply(change),
            _ => return (started, waits),
        }
        let old = std::mem::replace(&mut manifests, case.manifests());
        world.replace(&old, &manifests);
    }
}

fn shuffled(objects: &Objects, rng: &mut Rng) -> Objects {
    let mut all: Vec<&Value> = objects.iter().collect();
    rng.shuffle(&mut all);
    all.into_iter().map(|manifest| object("", "", "").with(manifest.clone())).collect()
}

fn state_of(world: &mut World, case: &Case) -> State {
    world.bind_claims();
    let number = |name: &str| name.get(1..)?.parse().ok();
    let host = |member| number(text(&world.object(Kind::Pod, &format!("gang-{member}"))["spec"]["nodeName"]));
    let source = |claim| {
        let volume = world.volume_of(&format!("c{claim}"));
        (!volume.is_empty()).then(|| number(volume).map_or(Source::Provisioned, Source::Volume))
    };
    State { hosts: (0..case.members.len()).map(host).collect(), sources: (0..case.claims.len()).map(source).collect() }
}

fn judge_start(case: &Case, state: &State) -> Result<(), String> {
    // Once a claim is bound, other rules hold for it than those that the oracle knows.
    let is_judged = case.claims.is_empty() || case.minimum == case.members.len();
    if is_judged && !case.allows(state) || !case.fits() {
        return Err(format!("it must not start as {state:?}"));
    }
    if is_judged && case.can_grow(state) {
        return Err(format!("one more member fits beside {state:?}"));
    }
    Ok(())
}

fn judge_wait(case: &Case, reason: &str) -> Result<(), String> {
    let is_true = !case.fits()
        && match reason.split(':').next() {
            Some("NeverFits") => !emptied(case).fits(),
            Some("NoTopologyFit") => without_topology(case).fits(),
            Some("NoFit") => !without_topology(case).fits(),
            _ => false,
        };
    if is_true { Ok(()) } else { Err(format!("it fits: {}, and says {reason}", case.fits())) }
}

fn emptied(case: &Case) -> Case {
    Case { residents: Vec::new(), ..case.clone() }
}

fn without_topology(case: &Case) -> Case {
    let division = match &case.division {
        &Division::SubGroups { size, at_least, .. } => Division::SubGroups { size, at_least, level: None },
        Division::PodSets(sets) => {
            let anywhere = |set: &PodSet| PodSet { level: None, slices: set.slices.map(|(_, size)| (None, size)) };
            Division::PodSets(sets.iter().map(anywhere).collect())
        }
        Division::None => Division::None,
    };
    Case { level: None, division, ..case.clone() }
}
