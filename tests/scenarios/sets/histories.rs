//! Random JobSets of every kind, in a queue that preempts, with lagging watches and restarts of all sorts.

use fastrand::Rng;

use super::exclusive::racks;
use super::*;
use crate::api_server::{gang_of, has_ended, holds, is_terminating};
use crate::world::Fate;

const GPUS: i64 = 40;

fn draw(rng: &mut Rng, name: &str) -> Objects {
    let size = rng.usize(1..=3);
    let roles: Vec<Objects> = match rng.u8(..5) {
        0 => torchtune(size).into(),
        1 => mpi(size).into(),
        2 => vec![role("node", size.min(2)).replicas(2).exclusive("rack")],
        3 => vec![
            role("init", 1).gpus(4),
            role("node", size).after("Complete", &["init"]),
            role("launcher", 1).gpus(0).after("Ready", &["node"]),
        ],
        _ => vec![role("big", size), role("half", 1).gpus(4).replicas(2)],
    };
    let level = rng.i32(0..3);
    let set = job_set(name, roles.into_iter().map(|role| priority(role, level))).in_local_queue("a");
    set.spec(json!({"suspend": rng.bool()}))
}

/// Controllers and the scheduler each take a few turns, and hear only of some kinds.
fn stumble(world: &mut World, rng: &mut Rng) {
    for _ in 0..rng.usize(..12) {
        match rng.u8(..5) {
            0 => world.api.run_set_controllers(),
            1 => world.api.run_job_controller(),
            2 => std::mem::take(&mut world.in_flight).into_iter().for_each(|take| world.answer(take, Fate::Performed)),
            _ => {
                let inputs = world.api.watches.remove(&[Kind::Pod, Kind::Job, Kind::JobSet][rng.usize(..3)]);
                world.step(inputs.into_iter().flatten());
            }
        }
    }
    if rng.u8(..8) == 0 {
        world.restart();
    }
}

fn check(world: &mut World, names: &[String]) {
    let live = |pod: &&Value| !has_ended(pod) && !is_terminating(pod);
    for name in names {
        let waiting = world
            .api
            .all(Kind::Pod)
            .filter(live)
            .filter(|pod| gang_of(pod) == name && pod["spec"]["nodeName"].is_null());
        assert!(world.bound(name) == 0 || waiting.count() == 0, "{name} is partly bound");
    }
    let bound = world.api.all(Kind::Pod).filter(live).filter(|pod| pod["spec"]["nodeName"].is_string());
    let gpus: u64 = bound.map(|pod| crate::api_server::asks(pod)[0]).sum();
    assert_eq!(world.gpus_used("a"), i128::from(gpus), "quota is held for nobody");
    assert!(gpus <= GPUS as u64);
    assert_eq!(world.api.evicted, Vec::<String>::new());
}

#[test]
fn every_job_set_runs_whole_and_ends_and_no_quota_leaks() {
    for seed in crate::chance::seeds(40) {
        let rng = &mut Rng::with_seed(seed);
        let queue = preempting(kueue_queue("a", GPUS), json!({"withinClusterQueue": "LowerPriority"}));
        let mut world = World::new(racks(&[2, 2, 2]).and(flavor(DEFAULT_FLAVOR)).and(queue));
        world.journal.push(format!("seed {seed}"));
        let mut names: Vec<String> = Vec::new();
        for _ in 0..10 {
            let running: Vec<String> = names.iter().filter(|name| world.bound(name) > 0).cloned().collect();
            match (rng.u8(..6), rng.choice(running)) {
                (0, Some(name)) => world.api.change(Kind::JobSet, &name, |api| {
                    api["status"]["restarts"] = (api["status"]["restarts"].as_u64().unwrap_or(0) + 1).into()
                }),
                (1, Some(name)) => {
                    let pod = rng.choice(world.bound_pods(&name)).unwrap();
                    world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into());
                }
                (2 | 3, Some(name)) => {
                    for pod in world.bound_pods(&name) {
                        world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Succeeded".into());
                    }
                }
                _ => {
                    names.push(format!("set{}", names.len()));
                    world.create_unnoticed(draw(rng, &names[names.len() - 1]));
                }
            }
            stumble(&mut world, rng);
            world.pass(130);
            check(&mut world, &names);
        }
        for _ in 0..2 * names.len() {
            names.iter().for_each(|name| world.finish(name));
            world.pass(30);
        }
        for name in &names {
            assert!(holds(world.object(Kind::JobSet, name), "Completed").is_some(), "{name} never ends");
        }
        assert_eq!(world.gpus_used("a"), 0);
    }
}
