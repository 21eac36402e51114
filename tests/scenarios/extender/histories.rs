//! Random histories, with late watches, failing writes, nodes that are not offered, and restarts of both sides.

use fastrand::Rng;
use tutti::scheduler::Action;

use super::*;
use crate::api_server::{asks, gang_of, has_ended, is_terminating, name};
use crate::chance::{one_in, pick, play};

const NODES: usize = 5;

struct Submitted {
    name: String,
    size: usize,
    gpus: u32,
}

#[test]
fn gangs_end_up_whole_or_without_room_and_no_bind_goes_out_before_all_have_arrived() {
    let started: Vec<usize> = play(60, |seed| {
        let (mut rng, mut rig, mut gangs) = (Rng::with_seed(seed), Rig::new(nodes(NODES)), Vec::new());
        for turn in 0..400 {
            act(&mut rig, &mut rng, &mut gangs, turn);
        }
        rig.hidden.clear();
        rig.late.clear();
        rig.run(700);
        gangs.iter().for_each(|gang| check_the_end(&rig, gang));
        gangs.iter().filter(|gang| rig.bound(&gang.name) > 0).count()
    });
    assert!(started.iter().sum::<usize>() >= started.len());
}

fn act(rig: &mut Rig, rng: &mut Rng, gangs: &mut Vec<Submitted>, turn: usize) {
    let sent = rig.in_flight.len();
    match rng.u8(0..100) {
        0..2 => {
            let new = Submitted { name: format!("g{turn}"), size: rng.usize(1..5), gpus: pick(rng, [2, 4, 8]) };
            rig.create_unnoticed(gang(&new.name, new.size).gpus(new.gpus));
            gangs.push(new);
        }
        2 if one_in(rng, 2) => rig.restart_kube_scheduler(),
        3 => rig.hidden = (0..NODES).filter(|_| one_in(rng, 4)).map(|index| format!("node-{index}")).collect(),
        4 => {
            let whole = gangs.iter().position(|gang| rig.bound(&gang.name) == gang.size);
            for pod in whole.map(|index| rig.bound_pods(&gangs.remove(index).name)).unwrap_or_default() {
                rig.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Succeeded".into());
            }
        }
        5..35 => {
            rng.choice(rig.due()).into_iter().for_each(|pod| rig.try_pod(&pod));
            for (_, action) in &rig.in_flight[sent..] {
                let Action::Bind { pod, .. } = action else { continue };
                let gang = gangs.iter().find(|gang| pod.key.name.starts_with(&format!("{}-", gang.name)));
                let is_first =
                    |gang: &&Submitted| !rig.journal.iter().any(|line| line.contains(&format!("Bind {}-", gang.name)));
                assert!(
                    gang.filter(is_first).is_none_or(|gang| rig.parked(&gang.name) == gang.size),
                    "{} is bound early",
                    pod.key
                );
            }
        }
        _ => {
            let entries = rig.journal.len();
            rig.step_with_faults(rng);
            if rig.journal[entries..].contains(&"killed".to_owned()) {
                rig.lose_calls();
            }
        }
    }
    rig.take_answers();
}

fn check_the_end(rig: &Rig, gang: &Submitted) {
    let members: Vec<_> = rig
        .api
        .all(Kind::Pod)
        .filter(|pod| gang_of(pod) == gang.name && !has_ended(pod) && !is_terminating(pod))
        .collect();
    let bound = rig.bound(&gang.name);
    assert!(bound == 0 || bound == gang.size, "{} has {bound} of {} pods", gang.name, gang.size);
    assert_eq!(rig.parked(&gang.name), 0);
    // A rollback deletes bare pods for good.
    if bound == 0 && members.len() == gang.size {
        let places: i64 =
            rig.api.all(Kind::Node).map(|node| rig.api.free_on(name(node))[0] / asks(members[0])[0] as i64).sum();
        let is_held = rig.object(Kind::VolcanoPodGroup, &gang.name)["status"].to_string().contains("Held");
        assert!(places < gang.size as i64 || is_held, "{} fits, and waits", gang.name);
    }
}
