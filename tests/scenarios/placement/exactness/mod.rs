//! "If it fits, it starts", against brute force on small random cases.
//!
//! `TUTTI_PLACEMENTS=20000` tries more of them, and `TUTTI_PLACEMENTS=17..18` one seed.

mod case;
mod draw;
mod oracle;

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;
use tutti::api::Kind;
use tutti_testbed::manifests::{Objects, object};

use self::case::{Case, Division, PodSet};
use self::draw::{Draw, Features};
use self::oracle::{Source, State};
use crate::api_server::text;
use crate::world::World;

const CHANGES: usize = 4;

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

fn seeds() -> Range<u64> {
    let setting = std::env::var("TUTTI_PLACEMENTS").unwrap_or("60".into());
    let (first, end) = setting.split_once("..").unwrap_or(("0", &setting));
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    assert!(!seeds.is_empty(), "TUTTI_PLACEMENTS names no seed");
    seeds
}

fn agrees_with_brute_force(features: Features) {
    let faults: Vec<_> = seeds().filter_map(|seed| Some((seed, play(seed, features).err()?))).collect();
    let list: Vec<_> = faults.iter().take(12).map(|(seed, (fault, _))| format!("seed {seed}: {fault}")).collect();
    assert!(faults.is_empty(), "{} faults\n{}\nThe first is {:?}", faults.len(), list.join("\n"), faults[0].1.1);
}

/// Changes the cluster under a gang that waits, which must start as soon as it fits.
fn play(seed: u64, features: Features) -> Result<(), (String, Box<Case>)> {
    let mut draw = Draw { rng: Rng::with_seed(seed), features };
    let mut case = draw.case();
    let mut manifests = case.manifests();
    let (mut world, mut twin) = (World::new(manifests.clone()), World::new(shuffled(&manifests, &mut draw.rng)));
    if state_of(&mut world, &case) != state_of(&mut twin, &case) {
        return Err(("the order of creation matters".into(), case.into()));
    }
    for changes in 0..=CHANGES {
        let state = state_of(&mut world, &case);
        let started = state.hosts != case.start().hosts;
        let verdict = if started { judge_start(&case, &state) } else { judge_wait(&case, &world.says("gang")) };
        verdict.map_err(|fault| (format!("after {changes} changes, {fault}"), case.clone().into()))?;
        if started {
            break;
        }
        draw.change(&mut case);
        let old = std::mem::replace(&mut manifests, case.manifests());
        world.replace(&old, &manifests);
    }
    Ok(())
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
