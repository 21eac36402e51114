use tutti::api::ATTEMPT;
use tutti::scheduler::{Action, Input, Outcome};
use tutti_testbed::manifests::sets::{job_set, role};

use super::*;
use crate::world::Fate;

#[test]
fn binds_are_parked_until_the_last_member_arrives() {
    let mut rig = Rig::new(nodes(4));
    rig.ignored.insert("train-3".into());
    rig.submit(gang("train", 4));
    assert_eq!((rig.parked("train"), rig.bound("train")), (3, 0));
    rig.ignored.clear();
    rig.run(0);
    assert_eq!((rig.parked("train"), rig.bound("train")), (0, 4));
}

#[test]
fn a_gang_holds_nothing_before_kube_scheduler_has_tried_it() {
    let mut rig = Rig::new(nodes(2).and(gang("unseen", 2)));
    rig.ignored.extend(["unseen-0".into(), "unseen-1".into()]);
    rig.submit(gang("train", 2));
    assert_eq!(rig.bound("train"), 2);
}

#[test]
fn a_refused_gang_says_why_and_is_woken_when_it_can_start() {
    let mut rig = Rig::new(nodes(6));
    rig.submit(gang("a", 4).interleaved(gang("b", 4)));
    assert_eq!((rig.bound("a"), rig.bound("b"), rig.parked("b")), (4, 0, 0));
    assert_mentions(&rig.says("b"), &["0 nodes are available: NoFit: 2 of 4 pods fit"]);
    rig.finish("a");
    rig.run(0);
    assert_eq!(rig.bound("b"), 4);
}

#[test]
fn all_are_let_go_together_when_a_member_stays_away_and_the_room_goes_to_the_next() {
    let mut rig = Rig::new(nodes(3));
    rig.ignored.insert("stuck-2".into());
    rig.submit(gang("stuck", 3));
    rig.submit(gang("next", 3));
    rig.run(59);
    assert_eq!((rig.parked("stuck"), rig.parked("next")), (2, 0));
    rig.run(2);
    assert_eq!((rig.parked("stuck"), rig.bound("stuck"), rig.bound("next")), (0, 0, 3));
    assert_mentions(&rig.told("stuck", "RolledBack"), &["BindFailed", "didn't ask to bind 1 pod"]);
}

#[test]
fn the_minimum_starts_without_a_further_member_that_stays_away() {
    let mut rig = Rig::new(nodes(3));
    rig.ignored.insert("train-0".into());
    rig.submit(volcano_group("train", 2).and(pods("train", 3).in_volcano_group("train").foreign()));
    assert_eq!(rig.bound_pods("train"), ["train-1", "train-2"]);
    rig.run(70);
    assert_eq!((rig.bound("train"), rig.api.evicted.len()), (2, 0));
}

#[test]
fn the_minimum_of_each_role_must_arrive() {
    let member = |name, role| pod(name).label(GANG_LABEL, "train").annotation("volcano.sh/task-spec", role);
    let members = member("chief", "chief").and(member("w-0", "worker")).and(member("w-1", "worker"));
    let group = volcano_group("train", 2).spec(json!({"minTaskMember": {"chief": 1, "worker": 1}}));
    let mut rig = Rig::new(nodes(3));
    rig.ignored.insert("chief".into());
    rig.submit(group.and(members.in_volcano_group("train").foreign()));
    assert_eq!((rig.parked("train"), rig.bound("train")), (2, 0));
}

#[test]
fn a_restart_of_either_side_with_binds_parked_leaves_no_gang_partial() {
    for restart in [Rig::restart_tutti, Rig::restart_kube_scheduler] {
        let mut rig = Rig::new(team(4, 32));
        rig.ignored.insert("train-3".into());
        rig.submit(gang("train", 4).in_local_queue("a"));
        restart(&mut rig);
        rig.settle();
        assert_eq!((rig.parked("train"), rig.bound("train")), (0, 0));
        rig.ignored.clear();
        rig.run(12);
        assert_eq!((rig.bound("train"), rig.gpus_used("a")), (4, 32));
    }
}

#[test]
fn a_hang_up_frees_the_room_and_the_quota_at_once() {
    let mut rig = Rig::new(team(4, 32));
    rig.ignored.insert("train-3".into());
    rig.submit(gang("train", 4).in_local_queue("a"));
    rig.restart_kube_scheduler();
    assert_eq!(rig.gpus_used("a"), 0);
    assert_mentions(&rig.told("train", "RolledBack"), &["httpTimeout"]);
}

#[test]
fn a_gang_that_was_half_bound_is_completed_after_a_restart() {
    let mut rig = Rig::new(nodes(4));
    rig.set_fate(|action| match action {
        Action::Bind { pod, .. } if pod.key.name.as_str() > "train-1" => {
            Fate::Answered(Outcome::Unknown("timeout".into()))
        }
        _ => Fate::Performed,
    });
    rig.submit(gang("train", 4).pod_spec(json!({"schedulerName": "batch"})).and(gang("wait", 2)));
    assert_eq!((rig.bound("train"), rig.parked("train")), (2, 2));
    rig.set_fate(|_| Fate::Performed);
    rig.restart_tutti();
    rig.run(2);
    assert_eq!((rig.bound("train"), rig.bound("wait")), (4, 0));
}

#[test]
fn a_member_whose_node_is_not_offered_moves_and_the_others_stay_parked() {
    let mut rig = Rig::new(nodes(6));
    rig.hidden.extend(["node-1".into(), "node-2".into()]);
    rig.submit(gang("train", 4));
    let mut nodes = rig.nodes_of("train");
    nodes.sort();
    assert_eq!(nodes, ["node-0", "node-3", "node-4", "node-5"]);
}

#[test]
fn equal_members_take_the_planned_nodes_in_the_order_in_which_they_are_offered() {
    let mut rig = Rig::new(nodes(3).and(gang("train", 3)));
    for (pod, node) in [("train-0", "node-2"), ("train-1", "node-0"), ("train-2", "node-1")] {
        assert_eq!(rig.filter(pod, &[node]), Some(Answer::Node(node.into())));
    }
}

#[test]
fn a_gang_moves_to_another_rack_if_a_node_of_its_own_is_never_offered() {
    let rack =
        |name: &str| (0..2).map(|index| node(&format!("{name}-{index}")).label("rack", name)).collect::<Objects>();
    let mut rig = Rig::new(rack("a").and(rack("b")));
    rig.hidden.insert("a-1".into());
    rig.submit(gang("train", 2).annotation("kueue.x-k8s.io/podset-required-topology", "rack"));
    rig.run(5);
    assert_eq!(rig.nodes_of("train"), ["b-0", "b-1"]);
}

#[test]
fn a_gang_that_the_offered_nodes_cannot_take_backs_off_and_holds_nothing() {
    let mut rig = Rig::new(nodes(2));
    rig.hidden.insert("node-1".into());
    rig.submit(gang("train", 2).gpus(4).pod_spec(json!({"nodeSelector": {"kubernetes.io/hostname": "node-1"}})));
    rig.run(8);
    assert_mentions(&rig.told("train", "RolledBack"), &["BindFailed", "doesn't offer node node-1"]);
    assert_eq!((rig.bound("train"), rig.parked("train")), (0, 0));
}

#[test]
fn a_gang_whose_room_another_pod_takes_is_let_go_at_once() {
    let mut rig = Rig::new(nodes(2));
    rig.ignored.insert("train-1".into());
    rig.submit(gang("train", 2));
    rig.submit(pod("plain").foreign());
    rig.run(1);
    assert_eq!((rig.bound("plain"), rig.parked("train")), (1, 0));
}

#[test]
fn a_call_for_a_pod_or_a_node_that_was_not_planned_binds_nothing() {
    let mut rig = Rig::new(nodes(2).and(gang("one", 1)).and(gang("large", 3)).and(pod("plain").foreign()));
    assert_eq!(rig.filter("one-0", &["node-0", "node-1"]), Some(Answer::Node("node-0".into())));
    for (pod, was_passed) in
        [("one-0", false), ("one-0", true), ("large-0", false), ("large-0", true), ("plain", false)]
    {
        assert!(matches!(rig.bind(pod, "node-1", was_passed), Some(Answer::Retry(_))), "{pod}");
    }
    assert!(rig.api.all(Kind::Pod).all(|pod| pod["spec"]["nodeName"].is_null()));
}

#[test]
fn pods_in_no_gang_and_no_queue_pass_even_beside_a_default_queue() {
    let queues = flavor(DEFAULT_FLAVOR).and(kueue_queue("default", 0));
    let mut rig = Rig::new(nodes(2).and(queues));
    rig.submit(pod("plain").foreign().and(job("wide", 3).foreign()));
    assert_eq!((rig.bound("plain"), rig.bound("wide")), (1, 1));
    assert!(rig.api.all(Kind::Pod).all(|pod| pod["metadata"]["annotations"][ATTEMPT].is_null()));
    assert!(rig.api.events.is_empty());
}

#[test]
fn a_pod_waits_for_the_job_that_may_name_its_queue() {
    let mut rig = Rig::new(team(2, 0));
    rig.create_unnoticed(job("step", 1).foreign().in_local_queue("a"));
    rig.api.run_job_controller();
    let pods = rig.api.watches.remove(&Kind::Pod).unwrap();
    rig.step(pods);
    let pod = rig.due().remove(0);
    rig.try_pod(&pod);
    assert_eq!(rig.parked("step"), 0);
    rig.run(1);
    assert_mentions(&rig.says("step"), &["NeverFits", "ClusterQueue a"]);
}

#[test]
fn a_suspended_job_and_a_job_set_are_admitted_within_quota() {
    let mut rig = Rig::new(team(4, 16));
    rig.submit(queued_job("first", 2, "a").foreign());
    rig.submit(job_set("second", [role("worker", 2).foreign()]).in_local_queue("a"));
    assert_eq!(rig.bound("first"), 2);
    assert_eq!(rig.api.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"].is_string()).count(), 2);
    rig.finish("first");
    rig.run(1);
    assert_eq!(rig.gpus_used("a"), 16);
    assert_eq!(rig.api.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"].is_null()).count(), 0);
}

#[test]
fn any_profile_of_kube_scheduler_gets_gangs() {
    let mut rig = Rig::new(nodes(3));
    rig.submit(volcano_gang("a", 2).and(volcano_gang("b", 2)).pod_spec(json!({"schedulerName": "batch"})));
    assert_eq!((rig.bound("a"), rig.bound("b")), (2, 0));
}

#[test]
fn while_the_watches_are_down_only_plain_pods_get_an_answer() {
    let mut rig = Rig::new(nodes(2).and(gang("train", 1)).and(pod("plain").foreign()));
    rig.step([Input::Relisting(Kind::Pod)]);
    assert_eq!(rig.filter("plain", &["node-0"]), Some(Answer::Pass(Vec::new())));
    assert!(matches!(rig.filter("train-0", &["node-0"]), Some(Answer::Retry(_))));
}

#[test]
fn a_hero_policy_says_that_it_needs_the_scheduler() {
    let rig = Rig::new(team(2, 8).and(hero_policy("a")));
    assert_mentions(&rig.object(Kind::HeroPolicy, "a")["status"].to_string(), &["Unsupported", "tutti run"]);
}

#[test]
fn a_missing_job_is_waited_for_once_and_its_pods_pass_in_the_end() {
    let orphans = pods("orphan", 2)
        .label("batch.kubernetes.io/job-name", "gone")
        .label("batch.kubernetes.io/controller-uid", "1");
    let mut rig = Rig::new(nodes(2).and(orphans.foreign()));
    rig.try_pod("orphan-0");
    assert!(matches!(rig.filter("orphan-1", &["node-0"]), Some(Answer::Retry(_))));
    rig.run(31);
    assert_eq!(rig.bound("orphan"), 2);
}

#[test]
fn a_pod_with_an_old_reason_is_tried_again_once() {
    let mut rig = Rig::new(nodes(1));
    rig.submit(volcano_group("train", 2).and(pods("train", 1).in_volcano_group("train").foreign()));
    rig.run(2);
    rig.submit(pod("train-1").label(GANG_LABEL, "train").in_volcano_group("train").foreign());
    rig.run(2);
    assert_mentions(&rig.says("train"), &["NeverFits"]);
    let version = rig.api.version;
    rig.run(60);
    assert_eq!(rig.api.version, version);
}
