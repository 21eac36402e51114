//! Gangs with ResourceClaims, and the real claim controller.

use serde_json::json;
use tutti_testbed::manifests::devices::*;
use tutti_testbed::manifests::*;
use tutti_testbed::*;

use crate::simulation::{Simulation, simulator};
use crate::stage::*;

/// So many nodes of 8 devices, and the templates `gpus-1` and `gpus-8`.
pub fn cluster(count: usize) -> Objects {
    let slices = (0..count).map(|index| slice(&format!("node-{index}"), 8));
    let templates = [1, 8].map(|count| claim_template(&format!("gpus-{count}"), DRIVER, count));
    slices.chain(templates).chain([device_class(DRIVER), nodes(count).gpus(0)]).collect()
}

#[test]
fn after_kill_9_between_allocation_and_bind_a_gang_that_cannot_run_keeps_no_device() {
    let stage = Stage::with_devices();
    let (mut tutti, proxy) = stage.start_tutti_behind_proxy(defaults());
    proxy.inject(Fault::Hang, Requests::binds("train"));
    stage.create(&cluster(2).and(volcano_gang("train", 2).claiming("gpus-8")));
    wait_until("the gang has its devices", || stage.allocated_devices().len() == 16);
    tutti.kill();

    stage.patch(&node("node-1"), json!({"spec": {"unschedulable": true}}));
    let _successor = stage.start_tutti(defaults());
    stage.waits_whole("train", "NoFit");
    wait_until("its devices are free", || stage.allocated_devices().is_empty());
    stage.patch(&node("node-1"), json!({"spec": {"unschedulable": false}}));
    stage.runs("train", 2);
    assert_eq!(stage.allocated_devices().len(), 16);
}

#[test]
fn a_gang_that_is_rolled_back_leaves_its_devices_to_the_next() {
    let stage = Stage::with_devices();
    let (_tutti, proxy) = stage.start_tutti_behind_proxy(impatient());
    proxy.inject(Fault::Refuse(403), Requests::binds("train").after(1));
    stage.create(&cluster(2).and(volcano_gang("train", 2).claiming("gpus-8")));
    stage.runs("train", 1);
    stage.create(&volcano_gang("next", 2).claiming("gpus-8"));
    stage.runs("next", 2);
    assert_eq!((stage.placed("train").len(), stage.allocated_devices().len()), (0, 16));
}

#[test]
fn a_snapshot_has_the_devices_that_are_taken_and_an_idle_one_frees_them() {
    let stage = Stage::with_devices();
    let tutti = stage.start_tutti(defaults());
    stage.create(&cluster(2).and(pod("small").claiming("gpus-1")));
    stage.runs("small", 1);
    stage.create(&volcano_gang("train", 2).claiming("gpus-8"));
    stage.waits_whole("train", "NoFit");
    tutti.measures(&[
        (r#"tutti_devices{driver="gpu.example.com",state="allocated"}"#, 1.0),
        (r#"tutti_devices{state="free"}"#, 15.0),
        (r#"tutti_gpus{resource="deviceclass/gpu.example.com",state="used"}"#, 1.0),
    ]);
    let save = |flags: &[&str]| {
        let file = stage.sandbox().new_path("cluster.json");
        stage
            .sandbox()
            .output(simulator().arg("snapshot").arg(&file).arg("--kubeconfig").arg(stage.kubeconfig()).args(flags))
            .unwrap();
        file
    };
    let seating = Simulation::of(&save(&[])).seating_at(f64::MAX);
    assert_eq!((seating["small"].len(), seating.get("train").map_or(0, |pods| pods.len())), (1, 0));

    let trace = stage.sandbox().new_path("jobs.csv");
    std::fs::write(&trace, "job_id,submission_time,duration,num_gpu\nall,0,100,16\n").unwrap();
    assert_eq!(Simulation::with(&save(&["--idle"]), &[trace.to_str().unwrap()]).seating_at(1.0)["all"].len(), 2);
}
