use tutti_testbed::{Fault, Requests};

use super::*;
use crate::stage::HOME;

/// A second extender that can't be reached stops the one pod that asks for its resource.
fn with_a_straggler(settings: &mut Value, closed: &Port) {
    let url = format!("http://{}", closed.address());
    let entry = json!({"urlPrefix": url, "filterVerb": "filter", "managedResources": [{"name": "example.com/late"}]});
    settings["extenders"].as_array_mut().unwrap().insert(0, entry);
}

/// Three pods that get as far as their binds, and one that kube-scheduler can't schedule.
fn straggling_gang(name: &str) -> Objects {
    let late = json!({"example.com/late": "1"});
    let containers = json!([{"name": "main", "image": "trainer", "resources": {"limits": late}}]);
    let last = pod(&format!("{name}-late")).label(GANG_LABEL, name).pod_spec(json!({"containers": containers}));
    volcano_group(name, 4).and(pods(name, 3).and(last).in_volcano_group(name).foreign())
}

fn late_nodes(count: usize) -> Objects {
    let late = json!({"example.com/late": "1"});
    nodes(count).with(json!({"status": {"capacity": late, "allocatable": late}}))
}

/// kube-scheduler counts parked pods on their nodes, and so has no room for another.
#[track_caller]
fn wait_until_parked(stage: &Stage) {
    let (mut tries, is_full) =
        (0, |pod: &tutti_testbed::Pod| pod.why_it_waits().is_some_and(|why| why.message.contains("3 Insufficient")));
    wait_until("three binds are parked", || {
        tries += 1;
        let probe = format!("probe-{tries}");
        stage.create(&pod(&probe).in_volcano_group("absent").foreign());
        wait_until("the probe is tried", || stage.pods(&probe)[0].why_it_waits().is_some());
        let is_full = is_full(&stage.pods(&probe)[0]);
        stage.delete(&pod(&probe));
        is_full
    });
}

#[test]
fn with_binds_parked_either_side_can_be_killed() {
    let (stage, closed) = (Stage::new(), Port::reserve().unwrap());
    let (mut tutti, mut kube_scheduler) = stage.start_both(|settings| with_a_straggler(settings, &closed));
    stage.create(&late_nodes(3).and(straggling_gang("train")));
    wait_until_parked(&stage);
    tutti.kill();
    stage.is_refused("train", "/extender/");
    let tutti = stage.start_extender(tutti.port(), &[]);
    wait_until_parked(&stage);

    kube_scheduler.kill();
    wait_until("the gang gives up its room", || {
        stage.told("PodGroup", "train", "RolledBack").concat().contains("stopped waiting")
    });
    assert_eq!(stage.kubelets().ever_bound("train"), 0);
    let _kube_scheduler = stage.start_kube_scheduler(kube_scheduler_settings(tutti.port().address(), None));
    stage.runs("train", 4);
    stage.nobody_was_evicted();
}

#[test]
fn a_gang_that_is_half_bound_at_a_kill_is_completed_before_another_starts() {
    let (stage, port) = (Stage::new(), Arc::new(Port::reserve().unwrap()));
    let (proxy, mut command) = (stage.proxy(), program());
    command.arg("extender");
    let mut tutti = Tutti::spawn_on(stage.sandbox(), command, proxy.kubeconfig(), &defaults(), port.clone()).unwrap();
    let _hanging = proxy.inject(Fault::Hang, Requests::binds("train").after(2));
    let _kube_scheduler = stage.start_kube_scheduler(kube_scheduler_settings(port.address(), None));
    stage.create(&nodes(4).and(gang("train", 4)));
    stage.runs("train", 2);
    tutti.kill();
    stage.create(&gang("small", 2));
    let _tutti = stage.start_extender(port, &[]);
    stage.runs("train", 4);
    stage.is_refused("small", "");
    stage.nobody_was_evicted();
}

#[test]
fn a_standby_sends_kube_scheduler_to_the_leader_and_then_takes_over() {
    let stage = Stage::new();
    let replica = || stage.start_extender(Port::reserve().unwrap().into(), &["--leader-elect", "--namespace", HOME]);
    let mut leader = replica();
    wait_until("the first leads", || leader.log().contains("scheduling"));
    let standby = replica();
    let _kube_scheduler = stage.start_kube_scheduler(kube_scheduler_settings(standby.port().address(), None));
    stage.create(&nodes(5).and(gang("first", 2)).and(pod("plain").foreign()));
    stage.runs("first", 2);
    stage.runs("plain", 1);
    leader.terminate();
    assert!(leader.wait().success());
    stage.create(&gang("second", 2));
    stage.runs("second", 2);
}
